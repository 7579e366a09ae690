//! A lock that a signal handler cannot deadlock on.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicUsize, Ordering::*};

use crate::sys;

pub struct Exclusive<T> {
    /// The thread that has it, or 0.
    owner: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only by the owner.
unsafe impl<T: Send> Sync for Exclusive<T> {}

impl<T> Exclusive<T> {
    pub const fn new(value: T) -> Self {
        Exclusive { owner: AtomicUsize::new(0), value: UnsafeCell::new(value) }
    }

    /// Runs `work`, unless this thread is in the middle of some already.
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        take(&self.owner).then(|| {
            // SAFETY: this thread is the owner, and has no other reference.
            let result = work(unsafe { &mut *self.value.get() });
            self.owner.store(0, Release);
            result
        })
    }

    /// Starts afresh. The old value is leaked, because another thread may have been changing it.
    ///
    /// # Safety
    /// The process has one thread, which is not in [`Exclusive::with`]: it is the child of a fork.
    pub unsafe fn reset(&self, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.value.get().write(value) };
        self.owner.store(0, Release);
    }
}

#[inline(never)]
fn take(owner: &AtomicUsize) -> bool {
    // SAFETY: no arguments.
    let (me, mut tries) = (unsafe { libc::pthread_self() } as usize, 0u32);
    loop {
        match owner.compare_exchange(0, me, Acquire, Relaxed) {
            Ok(_) => return true,
            Err(other) if other == me => return false,
            Err(_) if tries < 200 => core::hint::spin_loop(),
            Err(_) => sys::sleep(20_000),
        }
        tries = tries.saturating_add(1);
    }
}
