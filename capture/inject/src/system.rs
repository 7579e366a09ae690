//! The C library's calls that can reach a kernel driver.
//!
//! Each has two ways in. Its export hides the next definition, which may be a simulator's. Its
//! `found` twin stands for the address that the program got from `dlsym` on a library's handle.

use core::ffi::{CStr, c_long};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gputape_ioctl::capture::hooks::{self, Call, Real, Setup};
use gputape_ioctl::kinds;
use gputape_runtime::linker;
use gputape_runtime::sys::Errno;

const SETUP: Setup =
    Setup { drivers: crate::DRIVERS, attach: crate::attach, ioctl: || ioctl::HOOK.next() };

pub struct Hook {
    name: &'static CStr,
    /// The next definition, and what `dlsym` gave. Each is 0 until it is known.
    next: AtomicUsize,
    found: AtomicUsize,
    twin: Real,
    /// Makes the system call itself.
    direct: Real,
}

impl Hook {
    #[inline(always)]
    fn next(&self) -> Real {
        match self.next.load(Relaxed) {
            0 => self.resolve(),
            // SAFETY: it is the address of a function of the C library.
            next => unsafe { core::mem::transmute::<usize, Real>(next) },
        }
    }

    /// A look-up can allocate, and an allocator that is starting up maps memory and opens files.
    #[cold]
    fn resolve(&self) -> Real {
        static RESOLVING: AtomicUsize = AtomicUsize::new(0);
        // SAFETY: no arguments.
        let thread = unsafe { libc::syscall(libc::SYS_gettid) } as usize;
        if RESOLVING.swap(thread, Relaxed) == thread {
            return self.direct;
        }
        let errno = Errno::get();
        // SAFETY: the name ends with a zero. A failure must not be left for the program's `dlerror`.
        let next = unsafe {
            match linker::real_dlsym()(libc::RTLD_NEXT, self.name.as_ptr()) as usize {
                0 => (libc::dlerror(), self.direct as usize).1,
                next => next,
            }
        };
        self.next.store(next, Relaxed);
        RESOLVING.store(0, Relaxed);
        errno.restore();
        self.next()
    }

    /// What to give a program for which `dlsym` found `address`, if not that.
    pub fn wrap(&self, address: usize) -> Option<usize> {
        (address != 0 && !linker::is_ours(address)).then_some(())?;
        let earlier = self.found.compare_exchange(0, address, Relaxed, Relaxed);
        (earlier.is_ok() || earlier == Err(address)).then(|| {
            linker::pin(address);
            self.twin as usize
        })
    }
}

unsafe fn system_call(number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> usize {
    // SAFETY: these are the program's arguments.
    unsafe { libc::syscall(number, a, b, c, d, e, f) as usize }
}

unsafe fn open_here([path, flags, mode, ..]: [usize; 6]) -> usize {
    // SAFETY: these are the program's arguments.
    unsafe { system_call(libc::SYS_openat, [libc::AT_FDCWD as usize, path, flags, mode, 0, 0]) }
}

macro_rules! hooks {
    ($($($name:ident)|+: $record:expr, $direct:expr;)*) => {
        $($(mod $name {
            use super::*;

            pub static HOOK: Hook = Hook {
                name: match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                },
                next: AtomicUsize::new(0),
                found: AtomicUsize::new(0),
                twin,
                direct,
            };

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                // SAFETY: these are the program's arguments.
                unsafe { $record(Call { real: HOOK.next(), args: [a, b, c, d, e, f] }) }
            }

            unsafe extern "C" fn twin(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                // SAFETY: as above. The twin is handed out only once `found` is set.
                unsafe {
                    let real = core::mem::transmute::<usize, Real>(HOOK.found.load(Relaxed));
                    $record(Call { real, args: [a, b, c, d, e, f] })
                }
            }

            unsafe extern "C" fn direct(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                // SAFETY: as above.
                unsafe { $direct([a, b, c, d, e, f]) }
            }
        })+)*

        static HOOKS: &[&Hook] = &[$($(&$name::HOOK),+),*];
    };
}

hooks! {
    ioctl: |call| hooks::ioctl(&SETUP, call), |args| system_call(libc::SYS_ioctl, args);
    open | open64 | __open_2 | __open64_2: |call| hooks::open(&SETUP, call, 0), open_here;
    openat | openat64 | __openat_2 | __openat64_2:
        |call| hooks::open(&SETUP, call, 1), |args| system_call(libc::SYS_openat, args);
    close: hooks::close, |args| system_call(libc::SYS_close, args);
    dup: |call| hooks::dup(call, &kinds::DUP), |args| system_call(libc::SYS_dup, args);
    dup2: |call| hooks::dup(call, &kinds::DUP2),
        |[from, to, ..]: [usize; 6]| system_call(libc::SYS_dup3, [from, to, 0, 0, 0, 0]);
    dup3: |call| hooks::dup(call, &kinds::DUP3), |args| system_call(libc::SYS_dup3, args);
    fcntl | fcntl64: |call| hooks::dup(call, &kinds::FCNTL), |args| system_call(libc::SYS_fcntl, args);
    mmap | mmap64: hooks::mmap, |args| system_call(libc::SYS_mmap, args);
    munmap: hooks::munmap, |args| system_call(libc::SYS_munmap, args);
    mremap: hooks::mremap, |args| system_call(libc::SYS_mremap, args);
    mprotect: hooks::mprotect, |args| system_call(libc::SYS_mprotect, args);
}

pub fn named(name: &CStr) -> Option<&'static Hook> {
    HOOKS.iter().copied().find(|hook| hook.name == name)
}

/// Finds every real function now, because a signal handler or the child of a `vfork` cannot.
pub fn prepare() {
    HOOKS.iter().for_each(|hook| _ = hook.next());
}
