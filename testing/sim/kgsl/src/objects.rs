//! The ioctls that make, describe and free memory objects.

use std::sync::Arc;

use libc::{EBADF, EFAULT, EINVAL, ENOMEM, EOPNOTSUPP};

use crate::argument::Argument;
use crate::device::State;
use crate::memory::{Backing, Binding, CACHE_MODE, USE_CPU_MAP, VBO};
use crate::settings::Fault;
use crate::sync::{Condition, Effect};
use crate::sys::{self, File, Result, require};

impl State {
    fn create(&mut self, size: u64, flags: u64, backing: Backing) -> Result<u32> {
        self.allocations += 1;
        require(!self.settings.strikes(Fault::NoMemory, self.allocations - 1), ENOMEM)?;
        self.memory.create(size, flags, backing)
    }

    pub fn allocate_object(&mut self, argument: &mut Argument) -> Result {
        let flags = argument.u64(8);
        let backing = if flags & VBO != 0 { Backing::Virtual(Vec::new()) } else { Backing::Own };
        let id = self.create(argument.u64(0), flags, backing)?;
        let object = self.memory.get(id)?;
        argument.set_u64(0, object.size);
        argument.set_u64(8, object.flags);
        argument.set_u64(24, object.footprint());
        argument.set_u32(32, id);
        Ok(())
    }

    pub fn allocate_with_id(&mut self, argument: &mut Argument) -> Result {
        let id = self.create(argument.u64(8), argument.u32(4).into(), Backing::Own)?;
        let object = self.memory.get(id)?;
        argument.set_u32(0, id);
        argument.set_u32(4, object.flags as u32);
        argument.set_u64(8, object.size);
        argument.set_u64(16, object.footprint());
        argument.set_u64(24, object.address);
        Ok(())
    }

    fn import_address(&mut self, address: u64, len: u64, flags: u64) -> Result<u32> {
        let page = sys::page();
        require(len != 0 && len.is_multiple_of(page) && address.is_multiple_of(page), EINVAL)?;
        let last = address.checked_add(len - 1).ok_or(EFAULT)?;
        [address, last].into_iter().try_for_each(|at| self.memory.program.read(at, &mut [0]))?;
        // The driver cannot pin pages that are its own.
        self.memory.look_at_mappings();
        let known = self.memory.id_at(address).and_then(|id| self.memory.get(id));
        require(!known.is_ok_and(|object| matches!(object.backing, Backing::Own)), EFAULT)?;
        self.create(len, flags & !VBO, Backing::Program(address))
    }

    /// Any file that can be mapped passes for a dma-buf.
    fn import_file(&mut self, fd: u32, flags: u64) -> Result<u32> {
        let size = sys::status(fd as i32).ok_or(EBADF)?.st_size as u64;
        self.create(size, flags & !VBO, Backing::Foreign(Arc::new(File::copy_of(fd as i32)?)))
    }

    pub fn map_user_memory(&mut self, argument: &mut Argument) -> Result {
        // The driver drops the cache mode, so its cache operations then do nothing.
        let flags = u64::from(argument.u32(44)) & !CACHE_MODE;
        require(argument.u64(24) == 0, EINVAL)?;
        let id = match argument.u32(40) {
            2 => self.import_address(argument.u64(32), argument.u64(16), flags)?,
            3 => self.import_file(argument.u32(0), flags)?,
            _ => return Err(EOPNOTSUPP),
        };
        let object = self.memory.get(id)?;
        argument.set_u64(8, object.address);
        argument.set_u32(44, object.flags as u32);
        Ok(())
    }

    pub fn import_object(&mut self, argument: &mut Argument) -> Result {
        let (pointer, len, flags) = (argument.u64(0), argument.u64(8), argument.u64(16));
        require(flags & VBO == 0, EINVAL)?;
        let id = match argument.u32(24) {
            2 => self.import_address(self.record(pointer, 8)?.u64(0), len, flags)?,
            3 => self.import_file(self.record(pointer, len.min(4))?.u32(0), flags)?,
            _ => return Err(EOPNOTSUPP),
        };
        argument.set_u64(16, self.memory.get(id)?.flags);
        argument.set_u32(28, id);
        Ok(())
    }

    pub fn record(&self, address: u64, len: u64) -> Result<Argument> {
        Argument::read(&self.memory.program, address, len)
    }

    pub fn free_object(&mut self, argument: &Argument) -> Result {
        let id = argument.u32(16);
        self.memory.get(id)?;
        if argument.u64(0) & 1 == 0 {
            return self.memory.free(id);
        }
        let event = self.record(argument.u64(8), argument.u32(24).into())?;
        let condition = match argument.u32(20) {
            1 => self.timestamp(event.u32(0), event.u32(4))?,
            2 => Condition::fence(event.u32(0))?,
            _ => return Err(EINVAL),
        };
        self.deferred.push((condition, Effect::Free(id)));
        Ok(())
    }

    pub fn object_info(&mut self, argument: &mut Argument) -> Result {
        self.memory.look_at_mappings();
        let object = self.memory.get(argument.u32(40))?;
        let values = [object.address, object.flags, object.size, object.footprint(), 0];
        values.into_iter().enumerate().for_each(|(index, n)| argument.set_u64(index * 8, n));
        Ok(())
    }

    fn by_id_or_address(&mut self, id: u32, address: u64) -> Result<u32> {
        self.memory.look_at_mappings();
        if id == 0 { self.memory.id_at(address) } else { self.memory.get(id).and(Ok(id)) }
    }

    pub fn memory_info(&mut self, argument: &mut Argument) -> Result {
        let id = self.by_id_or_address(argument.u32(8), argument.u64(0))?;
        let object = self.memory.get(id)?;
        argument.set_u64(0, object.address);
        argument.set_u32(8, id);
        argument.set_u32(12, object.flags as u32);
        argument.set_u64(16, object.size);
        argument.set_u64(24, object.footprint());
        argument.set_u64(32, if object.flags & USE_CPU_MAP != 0 { object.address } else { 0 });
        Ok(())
    }

    pub fn set_object_info(&mut self, argument: &Argument) -> Result {
        let object = self.memory.get_mut(argument.u32(16))?;
        if argument.u64(0) & 2 != 0 {
            object.flags = object.flags & !0xff00 | u64::from(argument.u32(24) & 0xff) << 8;
        }
        Ok(())
    }

    fn cache_operation(&self, id: u32, operation: u32, offset: u64, len: u64) -> Result {
        let size = self.memory.get(id)?.size;
        let offsets =
            if operation >> 31 == 0 { 0..size } else { offset..offset.saturating_add(len) };
        require(offsets.end <= size, libc::ERANGE)?;
        self.memory.sync(id, operation, offsets)
    }

    pub fn sync_cache(&mut self, argument: &Argument) -> Result {
        let id = self.by_id_or_address(argument.u32(8), argument.u64(0))?;
        self.cache_operation(id, argument.u32(12), argument.u64(16), argument.u64(24))
    }

    pub fn sync_cache_in_bulk(&mut self, argument: &Argument) -> Result {
        require((1..=1024).contains(&argument.u32(8)), EINVAL)?;
        let ids = Argument::list(&self.memory.program, argument.u64(0), argument.u32(8), 4, 4)?;
        let mut known = ids.iter().map(|id| id.u32(0)).filter(|&id| self.memory.get(id).is_ok());
        known.try_for_each(|id| self.cache_operation(id, argument.u32(12) & 3, 0, 0))
    }

    pub fn sync_objects(&mut self, argument: &Argument) -> Result {
        let (len, count) = (argument.u32(8).into(), argument.u32(12));
        require((1..=128).contains(&count), EINVAL)?;
        let entries = Argument::list(&self.memory.program, argument.u64(0), count, len, 24)?;
        let known = entries.iter().filter(|entry| self.memory.get(entry.u32(16)).is_ok());
        known.into_iter().try_for_each(|entry| {
            self.cache_operation(entry.u32(16), entry.u32(20), entry.u64(0), entry.u64(8))
        })
    }

    pub fn binding(&self, target: u32, ranges: u64, count: u32, len: u64) -> Result<Effect> {
        let object = self.memory.get(target)?;
        require(object.flags & VBO != 0 && count != 0, EINVAL)?;
        let binding = |range: &Argument| {
            let [from, start, len] = [0, 8, 16].map(|offset| range.u64(offset));
            require((from | start | len).is_multiple_of(sys::page()), EINVAL)?;
            require(len != 0 && start.saturating_add(len) <= object.size, EINVAL)?;
            let child = match range.u32(28) {
                1 => {
                    let child = self.memory.get(range.u32(24))?;
                    require(child.flags & VBO == 0, EINVAL)?;
                    require(from.saturating_add(len) <= child.size, EINVAL)?;
                    Some((range.u32(24), from))
                }
                2 => None,
                _ => return Err(EINVAL),
            };
            Ok(Binding { target: start..start + len, child })
        };
        let ranges = Argument::list(&self.memory.program, ranges, count, len, len)?;
        Ok(Effect::Bind(target, ranges.iter().map(binding).collect::<Result<_>>()?))
    }

    pub fn bind_ranges(&mut self, argument: &mut Argument) -> Result {
        let (count, len) = (argument.u32(8), argument.u32(12));
        if len == 0 {
            argument.set_u32(12, 32);
            return Ok(());
        }
        let binding = self.binding(argument.u32(16), argument.u64(0), count, len.into())?;
        self.apply(binding);
        if argument.u32(20) & 3 == 3 {
            argument.set_u32(24, self.new_fence(Condition::Always)?);
        }
        Ok(())
    }
}
