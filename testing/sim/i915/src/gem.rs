//! The ioctls on buffer objects.

use std::rc::Rc;

use libc::{EACCES, EINVAL, ENODEV, ENOENT, ENXIO};

use crate::device::Shared;
use crate::ioctl::Call;
use crate::memory::Object;
use crate::scheduler::Fence;
use crate::uapi::{self, *};
use crate::{Result, require, sys};

impl Call {
    fn object(&mut self, handle: u32) -> Result<Rc<Object>> {
        self.file().objects.get(handle).cloned()
    }

    pub fn create(&mut self, args: &mut Create) -> Result {
        let object = self.device.memory.allocate(args.size)?;
        (args.size, args.handle) = (object.size, self.file().objects.add(object));
        Ok(())
    }

    pub fn create_ext(&mut self, args: &mut Create) -> Result {
        require(args.flags == 0, EINVAL)?;
        for (name, body) in uapi::extensions(args.extensions)? {
            // Only system memory exists, and no protected content.
            require(name == 0, if name == 1 { ENODEV } else { EINVAL })?;
            let regions: List = sys::get(body)?;
            require(regions.flags == 1 && sys::get::<u32>(regions.items)? == 0, EINVAL)?;
        }
        self.create(args)
    }

    pub fn userptr(&mut self, args: &mut Userptr) -> Result {
        let aligned = (args.address | args.size).is_multiple_of(4096);
        require(args.size != 0 && aligned && args.flags & !3 == 0, EINVAL)?;
        require(args.address.saturating_add(args.size) < 1 << 56, libc::EFAULT)?;
        let object = Object::of_user_memory(args.address, args.size, args.flags & 1 != 0);
        if args.flags & 2 != 0 {
            (0..args.size).step_by(4096).try_for_each(|page| object.read(page, &mut [0]))?;
        }
        args.handle = self.file().objects.add(object);
        Ok(())
    }

    pub fn close(&mut self, args: &mut Pair) -> Result {
        self.file().objects.remove(args.handle, EINVAL)
    }

    fn name(&mut self, handle: u32) -> Result<u32> {
        require(self.file().minor < 128, EACCES)?;
        let (object, names) = (Rc::downgrade(&self.object(handle)?), &mut self.device.names);
        let index = names.iter().position(|named| named.ptr_eq(&object)).unwrap_or_else(|| {
            names.push(object);
            names.len() - 1
        });
        Ok(index as u32 + 1)
    }

    /// A new handle each time, and the object's size.
    fn open_name(&mut self, name: u32) -> Result<(u32, u64)> {
        require(self.file().minor < 128, EACCES)?;
        let named = self.device.names.get((name as usize).wrapping_sub(1));
        let object = named.and_then(|object| object.upgrade()).ok_or(ENOENT)?;
        Ok((self.file().objects.add(object.clone()), object.size))
    }

    pub fn flink(&mut self, args: &mut Pair) -> Result {
        self.name(args.handle).map(|name| args.value = name)
    }

    pub fn open(&mut self, args: &mut Flink) -> Result {
        self.open_name(args.name).map(|found| (args.handle, args.size) = found)
    }

    pub fn add_framebuffer(&mut self, args: &mut Framebuffer) -> Result {
        self.name(args.handle).map(|name| args.id = name)
    }

    pub fn get_framebuffer(&mut self, args: &mut Framebuffer) -> Result {
        let (handle, size) = self.open_name(args.id)?;
        (args.handle, args.shape) = (handle, [1024, (size / 4096) as u32, 4096, 32, 24]);
        Ok(())
    }

    pub fn export(&mut self, args: &mut Prime) -> Result {
        let flags = args.flags as i32;
        require(flags & !(libc::O_CLOEXEC | libc::O_RDWR) == 0, EINVAL)?;
        let object = self.object(args.handle)?;
        let fd = sys::marked_file(object.size, flags & libc::O_CLOEXEC != 0)?;
        self.device.share(fd, Shared::DmaBuf(object)).map(|fd| args.fd = fd)
    }

    pub fn import(&mut self, args: &mut Prime) -> Result {
        let Shared::DmaBuf(object) = self.device.behind(args.fd)? else { return Err(EINVAL) };
        let objects = &mut self.file().objects;
        let known = objects.0.iter().find(|(_, known)| Rc::ptr_eq(known, &object));
        args.handle = known.map(|(handle, _)| *handle).unwrap_or_else(|| objects.add(object));
        Ok(())
    }

    /// Waits until the CPU may read the object, or write it.
    pub fn settle(&mut self, object: &Object, write: bool) {
        let fence = if write { &object.users } else { &object.writers }.borrow().clone();
        self.finish(&fence, u64::MAX);
    }

    fn finish(&mut self, fence: &Fence, deadline: u64) -> bool {
        self.device.wait(deadline, |device| device.has_signalled(fence).then_some(())).is_some()
    }

    pub fn pread(&mut self, args: &mut Transfer) -> Result {
        let object = self.object(args.handle)?;
        require(object.holds(args.offset, args.size), EINVAL)?;
        self.settle(&object, false);
        let mut bytes = vec![0u8; args.size as usize];
        object.read(args.offset, &mut bytes)?;
        sys::put(args.data, &bytes[..])
    }

    pub fn pwrite(&mut self, args: &mut Transfer) -> Result {
        let object = self.object(args.handle)?;
        require(object.holds(args.offset, args.size), EINVAL)?;
        self.settle(&object, true);
        object.write(args.offset, &sys::get_all(args.data, args.size)?)
    }

    pub fn legacy_map(&mut self, args: &mut Transfer) -> Result {
        let (place, len) = ((self.object(args.handle)?, args.offset), args.size as usize);
        args.data = self.device.map(place, len, libc::PROT_READ | libc::PROT_WRITE, None)? as u64;
        Ok(())
    }

    pub fn map_offset(&mut self, args: &mut MapOffset) -> Result {
        // `FIXED` is for discrete GPUs.
        require(args.kind < 4, if args.kind == 4 { ENODEV } else { EINVAL })?;
        require(args.extensions == 0, EINVAL)?;
        let object = self.object(args.handle)?;
        args.offset = self.device.memory.map_offset(&object).ok_or(ENODEV)?;
        object.map_offset.set(Some(args.offset));
        Ok(())
    }

    pub fn set_domain(&mut self, args: &mut Domain) -> Result {
        const GPU_DOMAINS: u32 = 0x3e;
        require((args.read | args.write) & GPU_DOMAINS == 0, EINVAL)?;
        require(args.write == 0 || args.write == args.read, EINVAL)?;
        let object = self.object(args.handle)?;
        self.settle(&object, args.write != 0);
        object.read(0, &mut [0])
    }

    pub fn sw_finish(&mut self, handle: &mut u32) -> Result {
        self.object(*handle).map(drop)
    }

    pub fn wait(&mut self, args: &mut Wait) -> Result {
        require(args.flags == 0, EINVAL)?;
        let fence = self.object(args.handle)?.users.borrow().clone();
        let deadline = u64::try_from(args.timeout).map_or(u64::MAX, |time| sys::now() + time);
        let done = self.finish(&fence, deadline);
        if args.timeout > 0 {
            args.timeout = deadline.saturating_sub(sys::now()) as i64;
        }
        require(done, libc::ETIME)
    }

    pub fn busy(&mut self, args: &mut Pair) -> Result {
        let object = self.object(args.handle)?;
        let busy = |fence: &Fence| u32::from(!self.device.has_signalled(fence));
        args.value = busy(&object.users.borrow()) << 16 | busy(&object.writers.borrow());
        Ok(())
    }

    pub fn set_tiling(&mut self, args: &mut Tiling) -> Result {
        let object = self.object(args.handle)?;
        require(object.device_address().is_some(), ENXIO)?;
        let tile_width = *[0, 512, 128].get(args.mode as usize).ok_or(EINVAL)?;
        require(
            args.mode == 0 || args.stride != 0 && args.stride.is_multiple_of(tile_width),
            EINVAL,
        )?;
        (args.stride, args.swizzle) = (if args.mode == 0 { 0 } else { args.stride }, 0);
        object.tiling.set((args.mode, args.stride));
        Ok(())
    }

    pub fn get_tiling(&mut self, args: &mut [u32; 4]) -> Result {
        self.object(args[0]).map(|object| *args = [args[0], object.tiling.get().0, 0, 0])
    }

    pub fn set_caching(&mut self, args: &mut Pair) -> Result {
        require(args.value <= 2, EINVAL)?;
        self.object(args.handle).map(|object| object.caching.set(args.value))
    }

    pub fn get_caching(&mut self, args: &mut Pair) -> Result {
        self.object(args.handle).map(|object| args.value = object.caching.get())
    }

    pub fn advise(&mut self, args: &mut Advice) -> Result {
        require(args.advice <= 1, EINVAL)?;
        self.object(args.handle).map(|_| args.retained = 1)
    }
}
