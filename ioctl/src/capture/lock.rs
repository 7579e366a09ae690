//! The one lock over all that is known of descriptors and memory, and what a fork does to it.

use core::cell::RefCell;
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize, Ordering::*};

use gputape_runtime::sys;

/// A lock whose waiters sleep, because a scan of GPU memory can hold it for a long time.
pub(super) struct Latch(AtomicU32);

impl Latch {
    const FREE: u32 = 0;
    const HELD: u32 = 1;
    const WANTED: u32 = 2;

    pub const fn new() -> Latch {
        Latch(AtomicU32::new(Self::FREE))
    }

    /// Takes the latch, unless `gives_up` says so first.
    pub fn take(&self, gives_up: impl Fn() -> bool) -> bool {
        if self.0.compare_exchange(Self::FREE, Self::HELD, Acquire, Relaxed).is_ok() {
            return true;
        }
        while self.0.swap(Self::WANTED, Acquire) != Self::FREE {
            if gives_up() {
                return false;
            }
            sys::wait(&self.0, Self::WANTED, 100_000_000);
        }
        true
    }

    pub fn release(&self) {
        if self.0.swap(Self::FREE, Release) == Self::WANTED {
            sys::wake(&self.0);
        }
    }
}

static LATCH: Latch = Latch::new();
static OWNER: AtomicUsize = AtomicUsize::new(0);
/// How many times the owner has taken the lock. Only the owner touches it.
static DEPTH: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);
static GENERATION: AtomicU32 = AtomicU32::new(0);
static PID: AtomicI32 = AtomicI32::new(0);

fn this_thread() -> usize {
    // SAFETY: no arguments.
    unsafe { libc::pthread_self() as usize }
}

/// Whether the calling thread has the lock, as when an allocator or a signal handler re-enters.
pub(super) fn is_held_here() -> bool {
    OWNER.load(Relaxed) == this_thread()
}

/// Whether the lock is changing hands, so that the code which a signal has interrupted may have it.
pub(super) fn is_changing_hands() -> bool {
    let is_nameless = || LATCH.0.load(Relaxed) != Latch::FREE && OWNER.load(Relaxed) == 0;
    // Another thread is done with that in a moment.
    (0..100).all(|_| is_nameless() && (sys::sleep(10_000), true).1)
}

fn take() {
    if !is_held_here() {
        LATCH.take(|| false);
        OWNER.store(this_thread(), Relaxed);
    }
    DEPTH.store(DEPTH.load(Relaxed) + 1, Relaxed);
}

extern "C" fn release() {
    let depth = DEPTH.load(Relaxed) - 1;
    DEPTH.store(depth, Relaxed);
    if depth == 0 {
        OWNER.store(0, Relaxed);
        LATCH.release();
    }
}

/// State that is whole in the child of a fork. Every `Guarded` shares one lock, so one may be used
/// within another, though not within itself. Never make a driver call while using one.
pub struct Guarded<T>(RefCell<T>);

// SAFETY: the value is reached only with the lock held.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Guarded(RefCell::new(value))
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        take();
        let result = work(&mut self.0.borrow_mut());
        release();
        result
    }
}

/// Starts to follow forks, if that has not happened yet.
pub(super) fn watch_forks() {
    extern "C" fn forking() {
        take();
        FORKS.fetch_add(1, Relaxed);
    }
    extern "C" fn forked() {
        PID.store(pid(), Relaxed);
        GENERATION.fetch_add(1, Relaxed);
        super::guard::forked();
        super::turn::forked();
        release();
    }
    if PID.load(Relaxed) == 0 && PID.swap(pid(), Relaxed) == 0 {
        gputape_runtime::sys::at_fork(Some(forking), Some(release), Some(forked));
    }
}

/// How many times this process and its forebears have forked.
pub(super) fn forks() -> u32 {
    FORKS.load(Relaxed)
}

/// How many forks this process is away from the one that began to follow them.
pub(super) fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

pub(super) fn is_first_process() -> bool {
    generation() == 0
}

/// Whether this is the child of a `vfork`, whose descriptors are its own and whose memory is not.
pub(super) fn is_borrowing_memory() -> bool {
    PID.load(Relaxed) != pid()
}

fn pid() -> i32 {
    // SAFETY: no arguments. Bionic's `getpid` is cached, so ask the kernel.
    unsafe { libc::syscall(libc::SYS_getpid) as i32 }
}
