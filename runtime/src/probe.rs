//! Reads memory that a program names without faulting where the driver would have returned an error.

use core::cell::Cell;
use core::ffi::c_void;

use crate::Thread;
use crate::sys::Errno;

/// No supported machine has smaller pages.
const PAGE: usize = 4096;

/// The pages that this thread found readable lately, so that an ordinary call asks the kernel nothing.
pub(crate) struct ReadablePages([Cell<usize>; 256]);

impl ReadablePages {
    pub fn new() -> Self {
        ReadablePages([const { Cell::new(usize::MAX) }; 256])
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|page| page.set(usize::MAX));
    }

    #[inline]
    fn check(&self, page: usize) -> bool {
        let slot = &self.0[page % self.0.len()];
        if slot.get() != page {
            if !is_readable(page * PAGE) {
                return false;
            }
            slot.set(page);
        }
        true
    }
}

/// The kernel copies a new signal mask in before it looks at what to do with it, so a meaningless
/// request tells whether the address is readable and changes nothing. Every sandbox allows it.
#[cold]
fn is_readable(address: usize) -> bool {
    // SAFETY: the call fails either way, and writes nothing.
    let status = unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0usize, 8) };
    status != 0 && Errno::get().0 != libc::EFAULT
}

impl Thread {
    /// The `len` bytes at `address`, if they can be read. It costs a system call for each new page.
    ///
    /// # Safety
    /// The program passed this memory to the running call, and the result does not outlive that.
    #[inline(always)]
    pub unsafe fn peek<'a>(&self, address: usize, len: usize) -> Option<&'a [u8]> {
        if len == 0 {
            return Some(&[]);
        }
        let last = address.checked_add(len - 1)?;
        // A long range is likely to be a wrong size, and may cover pages that have gone since.
        let check =
            |page| if len > PAGE { is_readable(page * PAGE) } else { self.pages.check(page) };
        let readable = (address / PAGE..last / PAGE + 1).all(check);
        // SAFETY: every page is readable, and the program keeps it so during its call.
        readable.then(|| unsafe { core::slice::from_raw_parts(address as *const u8, len) })
    }

    /// The items of `size` bytes at `address` before the first that is all zeros, looking only at
    /// every `stride`th item.
    ///
    /// # Safety
    /// As for [`Thread::peek`].
    pub unsafe fn peek_until_zero<'a>(
        &self,
        address: usize,
        size: usize,
        stride: usize,
    ) -> Option<&'a [u8]> {
        let mut len = 0;
        // SAFETY: the caller's promise.
        unsafe {
            while self.peek(address.checked_add(len)?, size)?.iter().any(|&byte| byte != 0) {
                len += size * stride;
            }
            self.peek(address, len)
        }
    }
}

/// Whether a range that the program named in an earlier call is still in the address space.
pub fn is_mapped(address: usize, len: usize) -> bool {
    // SAFETY: no memory is passed.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let start = address & !(page - 1);
    // SAFETY: an asynchronous `msync` only checks the range.
    let status =
        unsafe { libc::msync(start as *mut c_void, address - start + len, libc::MS_ASYNC) };
    // An allocator may also give freed memory back by taking its permissions away.
    (status == 0 || Errno::get().0 != libc::ENOMEM)
        && (len == 0 || [address, address + len - 1].iter().all(|at| is_readable(at & !7)))
}
