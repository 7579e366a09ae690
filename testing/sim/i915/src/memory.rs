//! Buffer objects and their bytes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::scheduler::Fence;
use crate::{Result, require, sys};

/// The address space that objects take their bytes from. None of it is used twice.
const SIZE: u64 = 1 << 40;

pub struct Memory {
    base: usize,
    used: u64,
}

pub struct Object {
    pub size: u64,
    pages: Pages,
    pub read_only: bool,
    /// The offset for `mmap`, once the program has asked for one.
    pub map_offset: Cell<Option<u64>>,
    /// The mode and the stride.
    pub tiling: Cell<(u32, u32)>,
    pub caching: Cell<u32>,
    pub writers: RefCell<Fence>,
    /// Includes the writers.
    pub users: RefCell<Fence>,
}

enum Pages {
    Device(usize),
    User { pid: i32, address: u64 },
}

impl Memory {
    pub fn new() -> Self {
        Self { base: sys::shared_memory(SIZE), used: 0 }
    }

    pub fn allocate(&mut self, size: u64) -> Result<Rc<Object>> {
        require(size != 0, libc::EINVAL)?;
        require(size <= (SIZE - self.used).min(16 << 30), libc::E2BIG)?;
        let (size, start) = (size.next_multiple_of(4096), self.base + self.used as usize);
        self.used += size;
        Ok(Object::new(size, Pages::Device(start), false))
    }

    /// An offset for `mmap` that no other object has.
    pub fn map_offset(&self, object: &Object) -> Option<u64> {
        object.device_address().map(|address| (address - self.base) as u64 + (1 << 32))
    }
}

impl Object {
    fn new(size: u64, pages: Pages, read_only: bool) -> Rc<Self> {
        Rc::new(Self {
            size,
            pages,
            read_only,
            map_offset: Cell::new(None),
            tiling: Cell::new((0, 0)),
            caching: Cell::new(1),
            writers: RefCell::default(),
            users: RefCell::default(),
        })
    }

    pub fn of_user_memory(address: u64, size: u64, read_only: bool) -> Rc<Self> {
        Self::new(size, Pages::User { pid: sys::pid(), address }, read_only)
    }

    /// Where the simulator has the bytes, unless they are the program's own.
    pub fn device_address(&self) -> Option<usize> {
        match self.pages {
            Pages::Device(address) => Some(address),
            Pages::User { .. } => None,
        }
    }

    pub fn holds(&self, offset: u64, len: u64) -> bool {
        offset <= self.size && len <= self.size - offset
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result {
        require(self.holds(offset, bytes.len() as u64), libc::EINVAL)?;
        match self.pages {
            Pages::User { pid, address } => return sys::read_process(pid, address + offset, bytes),
            // SAFETY: the range is within the object, whose memory stays mapped.
            Pages::Device(start) => unsafe {
                bytes.as_mut_ptr().copy_from((start + offset as usize) as _, bytes.len());
            },
        }
        Ok(())
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result {
        require(self.holds(offset, bytes.len() as u64) && !self.read_only, libc::EINVAL)?;
        match self.pages {
            Pages::User { pid, address } => {
                return sys::write_process(pid, address + offset, bytes);
            }
            // SAFETY: the range is within the object, whose memory stays mapped.
            Pages::Device(start) => unsafe {
                bytes.as_ptr().copy_to((start + offset as usize) as _, bytes.len());
            },
        }
        Ok(())
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        if let Pages::Device(start) = self.pages {
            // SAFETY: no handle, mapping or submission refers to these pages any more.
            unsafe { libc::madvise(start as _, self.size as usize, libc::MADV_REMOVE) };
        }
    }
}
