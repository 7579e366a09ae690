//! Makes each object at the GPU address that it was recorded at.

use std::io;
use std::ptr::NonNull;
use std::rc::Rc;

use super::device::{Device, Mapping, pointer};
use crate::model::Place;
use crate::uapi::*;

/// The most memory, and the most objects, that are spent on steering the driver to an address.
const MOST_FILLER_BYTES: u64 = 1 << 30;
const MOST_FILLERS: usize = 4096;

/// An object on the device. It is freed when it is dropped.
pub struct Allocation {
    pub id: u32,
    pub address: u64,
    pub size: u64,
    /// Its size with any guard page.
    footprint: u64,
    flags: u64,
    made_by: Ioctl,
    mapping: Option<Mapping>,
    device: Rc<Device>,
}

impl Allocation {
    /// The error says what stood in the way.
    pub fn at(device: &Rc<Device>, place: &Place, size: u64) -> io::Result<Allocation> {
        let flags = place.flags & !IMPORTED_MASK;
        let with = |made_by, shared: bool| {
            let (address, flags) = (place.address, flags & !memory_flags::USE_CPU_MAP);
            match shared {
                true => {
                    Allocation::shared(device, made_by, address, size, place.flags & !IMPORTED_MASK)
                }
                false => Allocation::steered(device, made_by, address, size, flags),
            }
        };
        match place.made_by {
            // A file does not say how its buffers came by their addresses.
            None => {
                let flags = memory_flags::USE_CPU_MAP;
                Allocation::shared(device, Ioctl::GPUOBJ_ALLOC, place.address, size, flags)
                    .or_else(|_| with(Ioctl::GPUOBJ_ALLOC, false))
            }
            Some(Ioctl::GPUOBJ_IMPORT | Ioctl::MAP_USER_MEM)
                if flags & memory_flags::SECURE != 0 =>
            {
                with(Ioctl::GPUOBJ_ALLOC, false)
            }
            Some(made_by) => with(made_by, place.is_shared()),
        }
    }

    /// An object wherever the driver puts it.
    pub fn anywhere(device: &Rc<Device>, size: u64) -> io::Result<Allocation> {
        Allocation::new(device, Ioctl::GPUOBJ_ALLOC, size, 0, 0)
    }

    fn shared(
        device: &Rc<Device>,
        made_by: Ioctl,
        address: u64,
        size: u64,
        flags: u64,
    ) -> io::Result<Self> {
        let mut made = Allocation::new(device, made_by, size, flags, address)?;
        if made.mapping.is_none() {
            made.mapping = Some(device.map(made.id, made.footprint, address)?);
            made.address = address;
        }
        match made.address {
            got if got == address => Ok(made),
            got => Err(io::Error::other(format!("the driver put it at {got:#x}"))),
        }
    }

    /// No request names an address. But the driver takes the lowest that is free, or the next above its
    /// highest object, so filling the free ones below leads it there.
    fn steered(
        device: &Rc<Device>,
        made_by: Ioctl,
        address: u64,
        size: u64,
        flags: u64,
    ) -> io::Result<Self> {
        let (mut fillers, mut spent, mut first) = (Vec::new(), 0, None);
        let filler_flags = flags & (memory_flags::FORCE_32BIT | memory_flags::SECURE);
        let filler_maker =
            if made_by == Ioctl::GPUMEM_ALLOC_ID { made_by } else { Ioctl::GPUOBJ_ALLOC };
        while fillers.len() < MOST_FILLERS && spent <= MOST_FILLER_BYTES {
            let made = Allocation::new(device, made_by, size, flags, 0)?;
            let (start, end) = (made.address, made.address.saturating_add(made.footprint));
            if start == address {
                return Ok(made);
            }
            first.get_or_insert(start);
            if start > address || address - start > MOST_FILLER_BYTES {
                break;
            }
            spent += made.footprint;
            // If it lies across the address, only what is below that may stay taken.
            let gap = if end > address { address - start } else { address - end };
            if end <= address {
                fillers.push(made);
            } else {
                drop(made);
            }
            if gap != 0 {
                let filler = Allocation::new(device, filler_maker, gap, filler_flags, 0)?;
                // One that did not fit below has gone elsewhere, and might be in the way.
                if filler.address.saturating_add(filler.footprint) <= address {
                    spent += gap;
                    fillers.push(filler);
                } else if end > address {
                    break;
                }
            }
        }
        Err(io::Error::other(format!("the driver puts it at {:#x}", first.unwrap_or(0))))
    }

    /// An import gets new memory of this process's, at `host` unless that is 0.
    fn new(
        device: &Rc<Device>,
        made_by: Ioctl,
        size: u64,
        flags: u64,
        host: u64,
    ) -> io::Result<Self> {
        let (device, mapping) = (device.clone(), None);
        let mut new = Allocation {
            id: 0,
            address: 0,
            size,
            footprint: size,
            flags,
            made_by,
            mapping,
            device,
        };
        let device = &*new.device;
        let mut lend = || {
            let mapping = Mapping::anonymous(host, size, libc::PROT_READ | libc::PROT_WRITE)?;
            // For a read-only import, the driver would pin the kernel's page of zeros, and not ours.
            // SAFETY: the mapping has that size, and nothing else uses it yet.
            unsafe { (mapping.address() as *mut u8).write_bytes(0, size as usize) };
            io::Result::Ok(new.mapping.insert(mapping).address())
        };
        match made_by {
            Ioctl::GPUMEM_ALLOC_ID => {
                let request = AllocateId { size, flags: flags as u32, ..Default::default() };
                let made = device.plain(made_by, request)?;
                (new.id, new.address, new.footprint) = (made.id, made.gpuaddr, made.mmapsize);
            }
            // MAP_USER_MEM drops the cache mode, and then nothing flushes the object.
            Ioctl::GPUOBJ_IMPORT | Ioctl::MAP_USER_MEM => {
                let flags = flags | WRITE_BACK;
                let (host, r#type) = (UserAddress { virtaddr: lend()? }, import_type::ADDR);
                let request =
                    ObjectImport { r#priv: pointer(&host), priv_len: size, flags, r#type, id: 0 };
                // SAFETY: it points to `host`, whose memory is mapped until the object has been freed.
                let made = unsafe { device.ask(Ioctl::GPUOBJ_IMPORT, request) }?;
                (new.id, new.flags) = (made.id, made.flags);
            }
            _ => {
                let request = ObjectAllocate { size, flags, ..Default::default() };
                // SAFETY: its only pointer is null.
                let made = unsafe { device.ask(Ioctl::GPUOBJ_ALLOC, request) }?;
                (new.id, new.footprint) = (made.id, made.mmapsize.max(size));
            }
        }
        let is_placed_later = new.mapping.is_none() && flags & memory_flags::USE_CPU_MAP != 0;
        if new.address == 0 && !is_placed_later {
            let request = ObjectInfo { id: new.id, ..Default::default() };
            new.address = device.plain(Ioctl::GPUOBJ_INFO, request)?.gpuaddr;
        }
        Ok(new)
    }

    pub fn view(&mut self) -> io::Result<NonNull<[u8]>> {
        if self.mapping.is_none() {
            self.mapping = Some(self.device.map(self.id, self.footprint, 0)?);
        }
        self.mapping.as_ref().map(Mapping::bytes).ok_or(io::ErrorKind::NotFound.into())
    }

    pub fn is_shared(&self) -> bool {
        self.mapping.as_ref().is_some_and(|mapping| mapping.address() == self.address)
    }

    /// Cleans and invalidates the CPU's cache of it, if it has one.
    pub fn flush(&self) -> io::Result<()> {
        if !is_cached(self.flags) {
            return Ok(());
        }
        let (id, op) = (self.id, cache_op::CLEAN | cache_op::INVALIDATE);
        if self.made_by == Ioctl::GPUMEM_ALLOC_ID {
            let request = SyncCache { gpuaddr: self.address, id, op, ..Default::default() };
            return self.device.plain(Ioctl::GPUMEM_SYNC_CACHE, request).map(drop);
        }
        let entry = SyncObject { offset: 0, length: self.size, id, op };
        let request =
            ObjectSync { objs: pointer(&entry), obj_len: size_of_val(&entry) as u32, count: 1 };
        // SAFETY: it points to one entry.
        unsafe { self.device.ask(Ioctl::GPUOBJ_SYNC, request) }.map(drop)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let (device, id) = (&self.device, self.id);
        let _ = match self.made_by {
            _ if id == 0 => Ok(()),
            Ioctl::GPUMEM_ALLOC_ID => {
                device.plain(Ioctl::GPUMEM_FREE_ID, FreeId { id, _0: 0 }).map(drop)
            }
            // SAFETY: its only pointer is null.
            _ => unsafe { device.ask(Ioctl::GPUOBJ_FREE, ObjectFree { id, ..Default::default() }) }
                .map(drop),
        };
    }
}
