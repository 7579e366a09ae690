//! The requests that both the recorder and a replay make of the driver.

use core::ffi::c_int;

use gputape_ioctl::Request;
use gputape_runtime::sys::{Errno, Mapping};

use crate::uapi::*;

/// An open device.
pub trait Ask {
    fn fd(&self) -> c_int;

    /// Makes a request once.
    ///
    /// # Safety
    /// Every pointer in the argument is as the driver expects.
    unsafe fn ask_once<T>(&self, request: Request, argument: &mut T) -> Result<(), Errno>;

    /// Makes a request, and again while it is interrupted. Returns the argument as it is then.
    ///
    /// # Safety
    /// As for [`Ask::ask_once`].
    unsafe fn ask_with_pointers<T>(&self, id: Id, mut argument: T) -> Result<T, Errno> {
        const MAX_TRIES: usize = 100_000;
        debug_assert_eq!(size_of::<T>(), id.request().size());
        for _ in 0..MAX_TRIES {
            // SAFETY: the caller's promise.
            match unsafe { self.ask_once(id.request(), &mut argument) } {
                Err(Errno(libc::EINTR | libc::EAGAIN)) => {}
                result => return result.map(|()| argument),
            }
        }
        Err(Errno(libc::EAGAIN))
    }

    fn ask<T: Flat>(&self, id: Id, argument: T) -> Result<T, Errno> {
        // SAFETY: it holds no pointer.
        unsafe { self.ask_with_pointers(id, argument) }
    }

    /// The driver's name, filled up with zeros, if this is a DRM device.
    fn driver(&self) -> Option<[u8; 8]> {
        let mut name = [0; 8];
        let version = Version { name_len: 8, name: name.as_mut_ptr() as u64, ..Default::default() };
        // SAFETY: the name has that much room.
        unsafe { self.ask_with_pointers(Id::VERSION, version) }.ok().map(|_| name)
    }

    fn param(&self, param: i32) -> Option<i32> {
        let mut value = 0i32;
        let argument = GetParam { param, value: &raw mut value as u64, _pad: 0 };
        // SAFETY: the value is writable.
        unsafe { self.ask_with_pointers(Id::I915_GETPARAM, argument) }.ok().map(|_| value)
    }

    /// Fails with `ETIME` if the GPU still uses the object after this many nanoseconds.
    fn wait(&self, bo_handle: u32, nanoseconds: u64) -> Result<(), Errno> {
        let timeout_ns = nanoseconds.min(i64::MAX as u64) as i64;
        self.ask(Id::I915_GEM_WAIT, Wait { bo_handle, flags: 0, timeout_ns }).map(drop)
    }

    /// A linear view of all of an object, which is coherent with the GPU with no flushes.
    fn map(&self, handle: u32, size: u64, protection: c_int) -> Result<Mapping, Errno> {
        let found = self.ask(Id::I915_GEM_GET_CACHING, Caching { handle, caching: 0 });
        let is_cached = found.is_ok_and(|found| found.caching == caching::CACHED);
        let by_offset = |flags| {
            let argument = MmapOffset { handle, flags, ..Default::default() };
            let offset = self.ask(Id::I915_GEM_MMAP_OFFSET, argument)?.offset;
            Mapping::of_device(self.fd(), offset, size as usize, protection)
        };
        let legacy = || {
            let argument = Mmap { handle, size, flags: (!is_cached).into(), ..Default::default() };
            let address = self.ask(Id::I915_GEM_MMAP, argument)?.addr_ptr;
            // SAFETY: the driver has just mapped that much for us.
            unsafe { Mapping::adopt(address as _, size as usize) }
        };
        // An older kernel takes `MMAP_OFFSET` for `MMAP_GTT`, whose view of a tiled object is not linear.
        if self.param(param::MMAP_GTT_VERSION).is_some_and(|version| version < 4) {
            return legacy();
        }
        by_offset(if is_cached { mmap::WB } else { mmap::WC })
            .or_else(|_| by_offset(mmap::FIXED))
            .or_else(|_| legacy())
    }
}

/// An argument through which the driver follows no pointer.
pub trait Flat {}

macro_rules! flat {
    ($($type:ty)*) => { $(impl Flat for $type {})* };
}

flat!(
    Busy Caching Close ContextCreate ContextDestroy Create Mmap MmapOffset Prime ResetStats SetTiling
    SyncobjCreate SyncobjDestroy SyncobjHandle SyncobjTransfer VmControl Wait
);

pub const NAME: [u8; 8] = *b"i915\0\0\0\0";
