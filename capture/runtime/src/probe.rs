//! Reads memory that a program names without faulting where the driver would have returned an error.

use core::cell::Cell;

use crate::Thread;
use crate::sys::{self, Errno};

/// No supported machine has smaller pages.
const PAGE: usize = 4096;

/// A stack with no limit is said to reach down to the next mapping, and others may appear there.
const MAX_STACK: usize = 128 << 20;

/// The pages that this thread found readable lately, so that an ordinary call asks the kernel nothing.
/// Any other mapping can go without our knowing, so it serves only the thread's stack, the program's
/// static data and the `brk` heap.
pub(crate) struct ReadablePages {
    pages: [Cell<usize>; 256],
    /// The lowest address of the thread's stack, and the end of it.
    stack: Cell<(usize, usize)>,
    /// Where the executable starts. Its data follows, and then the `brk` heap.
    executable: Cell<usize>,
    /// Set until those are known. Finding them allocates, so it waits for a call with a pointer.
    pub may_look: Cell<bool>,
}

impl ReadablePages {
    pub fn new() -> Self {
        ReadablePages {
            pages: [const { Cell::new(usize::MAX) }; 256],
            stack: (0, 0).into(),
            executable: usize::MAX.into(),
            may_look: false.into(),
        }
    }

    pub fn clear(&self) {
        self.pages.iter().for_each(|page| page.set(usize::MAX));
        self.stack.set((0, 0));
        self.may_look.set(false);
    }

    /// Learns where the calling thread's lasting memory is. It may allocate.
    #[cold]
    fn find_lasting(&self) {
        let errno = Errno::get();
        let (end, len) = stack();
        self.stack.set((end.saturating_sub(len.min(MAX_STACK)), end));
        // SAFETY: no memory is passed.
        let headers = unsafe { libc::getauxval(libc::AT_PHDR) } as usize;
        self.executable.set(if headers == 0 { usize::MAX } else { headers });
        errno.restore();
    }

    /// Whether the bytes from `first` to `last` lie where memory is not unmapped.
    #[inline(always)]
    fn is_lasting(&self, first: usize, last: usize) -> bool {
        let marker = 0u8;
        let (here, (bottom, top)) = (&raw const marker as usize, self.stack.get());
        // A coroutine or a signal handler may be on another stack, which says nothing about this one.
        (bottom <= here && here <= first && last < top)
            // SAFETY: with 0 it changes nothing, and the C library answers without the kernel.
            || (self.executable.get() <= first && last < (unsafe { libc::sbrk(0) } as isize).max(0) as usize)
    }

    #[inline]
    fn check(&self, page: usize) -> bool {
        let slot = &self.pages[page % self.pages.len()];
        if slot.get() != page {
            if !is_readable(page * PAGE) {
                return false;
            }
            slot.set(page);
        }
        true
    }
}

/// The end of the calling thread's stack, and its length.
fn stack() -> (usize, usize) {
    // SAFETY: the attributes are used only once they are filled, and the calls write only to locals.
    unsafe {
        // For the main thread, bionic reads /proc and aborts if it cannot, as with no descriptor free.
        if cfg!(target_os = "android") && libc::syscall(libc::SYS_gettid) == libc::getpid().into() {
            let mut limit: libc::rlimit = core::mem::zeroed();
            libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
            return (libc::getauxval(libc::AT_RANDOM) as usize, limit.rlim_cur as usize);
        }
        let (mut attributes, mut start, mut len) = (core::mem::zeroed(), core::ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut len);
            libc::pthread_attr_destroy(&mut attributes);
        }
        (start as usize + len, len)
    }
}

/// Whether the word at `address` can be read.
///
/// The kernel copies a new signal mask in before it looks at what to do with it, so a meaningless
/// request tells whether the address is readable and changes nothing. Every sandbox allows it.
#[cold]
pub fn is_readable(address: usize) -> bool {
    // SAFETY: the call fails either way, and writes nothing.
    let status = unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0usize, 8) };
    status != 0 && Errno::get().0 != libc::EFAULT || OPENER.get().is_some_and(|open| open(address))
}

static OPENER: spin::Once<fn(usize) -> bool> = spin::Once::new();

/// Lets a backend that guards pages open one when it is asked about. `open` says whether it did.
pub fn on_unreadable(open: fn(usize) -> bool) {
    OPENER.call_once(|| open);
}

impl Thread {
    /// The `len` bytes at `address`, if they can be read. It costs a system call for each page, but
    /// only once for those of the stack, static data and the `brk` heap.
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
        let cached = len <= PAGE && self.pages.is_lasting(address, last);
        if !cached && self.pages.may_look.take() {
            self.pages.find_lasting();
        }
        let check = |page| if cached { self.pages.check(page) } else { is_readable(page * PAGE) };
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
        // Everything from `address` up to `checked` is readable.
        let (mut item, mut checked) = (address, address);
        // SAFETY: the caller's promise, and only bytes below `checked` are read.
        unsafe {
            loop {
                let end = item.checked_add(size)?;
                if end > checked {
                    self.peek(checked, end - checked)?;
                    checked = end.checked_next_multiple_of(PAGE)?;
                }
                if core::slice::from_raw_parts(item as *const u8, size)
                    .iter()
                    .all(|&byte| byte == 0)
                {
                    return Some(core::slice::from_raw_parts(address as *const u8, item - address));
                }
                item = item.checked_add(size * stride)?;
            }
        }
    }
}

/// Whether a range that the program named in an earlier call is still in the address space.
pub fn is_mapped(address: usize, len: usize) -> bool {
    // SAFETY: no memory is passed.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let start = address & !(page - 1);
    // An asynchronous `msync` only checks the range.
    let status = sys::sync_memory(start, address - start + len, libc::MS_ASYNC);
    // An allocator may also give freed memory back by taking its permissions away.
    status != Err(Errno(libc::ENOMEM))
        && (len == 0 || [address, address + len - 1].iter().all(|at| is_readable(at & !7)))
}
