//! The one lock around the device, sleeping until the device changes, and the thread that runs it.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};

use crate::device::Device;
use crate::settings::Settings;
use crate::sys;

struct Kernel {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    changes: AtomicU32,
    settings: Settings,
    device: UnsafeCell<Device>,
}

// SAFETY: the device, with all its `Rc`s, is reached only under the mutex.
unsafe impl Sync for Kernel {}

/// The locked device.
pub struct Guard(&'static Kernel);

fn kernel() -> &'static Kernel {
    static KERNEL: OnceLock<&'static Kernel> = OnceLock::new();
    KERNEL.get_or_init(|| {
        let kernel = Box::leak(Box::new(Kernel {
            mutex: libc::PTHREAD_MUTEX_INITIALIZER.into(),
            changes: AtomicU32::new(0),
            settings: Settings::from_environment(),
            device: Device::new().into(),
        }));
        // SAFETY: the attributes are initialised before use, and the mutex never moves.
        unsafe {
            let mut attributes = std::mem::zeroed();
            libc::pthread_mutexattr_init(&mut attributes);
            libc::pthread_mutexattr_setpshared(&mut attributes, libc::PTHREAD_PROCESS_SHARED);
            libc::pthread_mutexattr_setrobust(&mut attributes, libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutex_init(kernel.mutex.get(), &attributes);
        }
        kernel
    })
}

pub fn settings() -> &'static Settings {
    &kernel().settings
}

pub fn lock() -> Guard {
    let guard = Guard(kernel());
    guard.acquire();
    guard
}

/// Wakes whatever sleeps in [`Guard::wait`].
pub fn announce() {
    kernel().changes.fetch_add(1, SeqCst);
    sys::wake(&kernel().changes);
}

/// Gives this process a thread that runs submissions, whichever process made them.
pub fn start_gpu() {
    extern "C" fn gpu(_: *mut libc::c_void) -> *mut libc::c_void {
        let mut device = lock();
        loop {
            let next = device.run_jobs(sys::now());
            device.ring_sync_files();
            device.sleep(next);
        }
    }
    static STARTED_IN: AtomicI32 = AtomicI32::new(0);
    if STARTED_IN.swap(sys::pid(), SeqCst) == sys::pid() {
        return;
    }
    // SAFETY: every pointer is to a local. The thread takes none of the program's signals.
    unsafe {
        let (mut all, mut before, mut thread) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        libc::pthread_create(&mut thread, null(), gpu, null_mut());
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
    }
}

impl Guard {
    /// Waits until `answer` has one, or until the clock reaches `deadline`.
    pub fn wait<T>(&mut self, deadline: u64, answer: impl Fn(&Device) -> Option<T>) -> Option<T> {
        loop {
            let found = answer(self);
            if found.is_some() || sys::now() >= deadline {
                return found;
            }
            start_gpu();
            self.sleep(deadline);
        }
    }

    fn sleep(&mut self, deadline: u64) {
        let seen = self.0.changes.load(SeqCst);
        self.release();
        sys::sleep_on(&self.0.changes, seen, deadline.saturating_sub(sys::now()).min(1 << 40));
        self.acquire();
    }

    fn acquire(&self) {
        // SAFETY: the mutex is initialised.
        unsafe {
            if libc::pthread_mutex_lock(self.0.mutex.get()) == libc::EOWNERDEAD {
                libc::pthread_mutex_consistent(self.0.mutex.get());
            }
        }
    }

    fn release(&self) {
        // SAFETY: this thread holds the mutex.
        unsafe { libc::pthread_mutex_unlock(self.0.mutex.get()) };
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.release();
    }
}

impl Deref for Guard {
    type Target = Device;

    fn deref(&self) -> &Device {
        // SAFETY: the mutex is held, and releasing it takes the guard mutably.
        unsafe { &*self.0.device.get() }
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut Device {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.0.device.get() }
    }
}
