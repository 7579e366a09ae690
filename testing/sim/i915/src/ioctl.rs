//! From an ioctl's number to its handler.

use libc::{EINVAL, ENOTTY};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::device::{File, Shared};
use crate::kernel::{self, Guard, settings};
use crate::sys::{self, Inode};
use crate::uapi::{Pair, SyncInfo, SyncMerge};
use crate::{Result, require};

/// An ioctl in progress.
pub struct Call {
    pub device: Guard,
    inode: Inode,
    request: u32,
    argument: u64,
}

/// Returns `None` if the descriptor is not the simulator's.
pub fn handle(fd: i32, request: u32, argument: u64) -> Option<Result<i32>> {
    let [number, family, ..] = request.to_le_bytes();
    if !matches!(family, b'd' | b'b' | b'>') {
        return None;
    }
    if (family, number) == (b'd', 0x69) && settings().faults.discard {
        return Some(Ok(0));
    }
    let inode = sys::candidate(fd)?;
    let mut call = Call { device: kernel::lock(), inode, request, argument };
    if let Some(shared) = call.device.shared.get(&inode).cloned() {
        return Some(call.on_shared(shared, family, number).map(|()| 0));
    }
    call.device.files.contains_key(&inode).then(|| {
        require(family == b'd', ENOTTY)?;
        if number == 0x76 { call.open_stream(argument) } else { call.on_device(number).map(|()| 0) }
    })
}

impl Call {
    pub fn file(&mut self) -> &mut File {
        self.device.file(self.inode)
    }

    /// As in DRM, the request's size says how much is copied, and the rest counts as zeros.
    fn with<T>(&mut self, handler: impl FnOnce(&mut Self, &mut T) -> Result) -> Result
    where
        T: FromBytes + IntoBytes + Immutable,
    {
        let len = size_of::<T>().min(self.request as usize >> 16 & 0x3fff);
        let mut args = T::new_zeroed();
        if self.request & 1 << 30 != 0 {
            sys::read_process(sys::pid(), self.argument, &mut args.as_mut_bytes()[..len])?;
        }
        let result = handler(self, &mut args);
        if self.request & 1 << 31 != 0 {
            sys::put(self.argument, &args.as_bytes()[..len])?;
        }
        result
    }

    fn on_device(&mut self, number: u8) -> Result {
        let faults = &settings().faults;
        // Submissions and waits fail at every first try.
        if faults.eintr && matches!(number, 0x69 | 0x6c | 0xc3) {
            self.file().interrupted ^= true;
            require(!self.file().interrupted, libc::EINTR)?;
        }
        match number {
            0x00 => self.with(Self::version),
            0x09 => self.with(Self::close),
            0x0a => self.with(Self::flink),
            0x0b => self.with(Self::open),
            0x0c => self.with(Self::capability),
            0x2d => self.with(Self::export),
            0x2e => self.with(Self::import),
            0x40..0xa0 if settings().driver != "i915" => Err(EINVAL),
            0x46 => self.with(Self::param),
            0x57 => self.with(Self::busy),
            0x58 => Ok(()), // GEM_THROTTLE
            0x5b => self.with(Self::create),
            0x5c => self.with(Self::pread),
            0x5d => self.with(Self::pwrite),
            0x5e => self.with(Self::legacy_map),
            0x5f => self.with(Self::set_domain),
            0x60 => self.with(Self::sw_finish),
            0x61 => self.with(Self::set_tiling),
            0x62 => self.with(Self::get_tiling),
            0x63 => self.with(Self::aperture),
            0x64 if faults.no_mmap_offset && self.request >> 16 & 0x3fff > 16 => Err(EINVAL),
            0x64 => self.with(Self::map_offset),
            0x66 => self.with(Self::advise),
            0x69 => self.with(Self::execute),
            0x6c => self.with(Self::wait),
            0x6d => self.with(Self::create_context),
            0x6e => self.with(Self::destroy_context),
            0x6f => self.with(Self::set_caching),
            0x70 => self.with(Self::get_caching),
            0x71 => self.with(Self::read_register),
            0x72 => self.with(Self::reset_stats),
            0x73 => self.with(Self::userptr),
            0x74 => self.with(Self::get_context_param),
            0x75 => self.with(Self::set_context_param),
            0x79 => self.with(Self::query),
            0x7a => self.with(Self::create_vm),
            0x7b => self.with(Self::destroy_vm),
            0x7c => self.with(Self::create_ext),
            // PRELIM_GEM_VM_BIND and its opposite. Batches here still reach only what they list.
            0x9c | 0x9d if faults.vm_bind => Ok(()),
            0xad => self.with(Self::get_framebuffer),
            0xae => self.with(Self::add_framebuffer),
            0xbf => self.with(Self::create_syncobj),
            0xc0 => self.with(Self::destroy_syncobj),
            0xc1 => self.with(Self::export_syncobj),
            0xc2 => self.with(Self::import_syncobj),
            0xc3 => self.with(Self::wait_syncobjs),
            0xc4 => self.with(Self::reset_syncobjs),
            0xc5 => self.with(Self::signal_syncobjs),
            0xca => self.with(Self::wait_timelines),
            0xcb => self.with(Self::query_timelines),
            0xcc => self.with(Self::transfer),
            0xcd => self.with(Self::signal_timelines),
            _ => Err(EINVAL),
        }
    }

    fn on_shared(&mut self, shared: Shared, family: u8, number: u8) -> Result {
        const WRITE: u32 = 2;
        match (shared, family, number) {
            // SYNC_IOC_MERGE
            (Shared::SyncFile(mut fence), b'>', 3) => self.with(|call, args: &mut SyncMerge| {
                fence.extend(call.device.fence_of(args.other)?);
                call.device.sync_file(fence).map(|fd| args.merged = fd)
            }),
            // SYNC_IOC_FILE_INFO
            (Shared::SyncFile(fence), b'>', 4) => self.with(|call, args: &mut SyncInfo| {
                (args.status, args.count) = (call.device.has_signalled(&fence).into(), 1);
                Ok(())
            }),
            // DMA_BUF_IOCTL_SYNC
            (Shared::DmaBuf(object), b'b', 0) => self.with(|call, flags: &mut u32| {
                call.settle(&object, *flags & WRITE != 0);
                Ok(())
            }),
            // DMA_BUF_IOCTL_EXPORT_SYNC_FILE
            (Shared::DmaBuf(object), b'b', 2) => self.with(|call, args: &mut Pair| {
                let fence = if args.handle & WRITE != 0 { &object.users } else { &object.writers };
                call.device.sync_file(fence.borrow().clone()).map(|fd| args.value = fd as u32)
            }),
            // DMA_BUF_IOCTL_IMPORT_SYNC_FILE
            (Shared::DmaBuf(object), b'b', 3) => self.with(|call, args: &mut Pair| {
                let fence = call.device.fence_of(args.value as i32)?;
                if args.handle & WRITE != 0 {
                    object.writers.borrow_mut().extend(&fence);
                }
                object.users.borrow_mut().extend(fence);
                Ok(())
            }),
            _ => Err(ENOTTY),
        }
    }
}
