//! The calls through which a replay reaches the device.

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::sync::OnceLock;

/// They are the C library's, unless a program that has a simulator linked in installs that one's.
pub struct System {
    pub open: unsafe extern "C" fn(*const c_char, c_int, c_uint) -> c_int,
    pub close: unsafe extern "C" fn(c_int) -> c_int,
    pub ioctl: unsafe extern "C" fn(c_int, c_ulong, *mut c_void) -> c_int,
    pub mmap: unsafe extern "C" fn(*mut c_void, usize, c_int, c_int, c_int, i64) -> *mut c_void,
}

static SYSTEM: OnceLock<System> = OnceLock::new();

impl System {
    /// It has no effect once a device has been opened.
    pub fn install(self) {
        let _ = SYSTEM.set(self);
    }

    pub(super) fn get() -> &'static System {
        SYSTEM.get_or_init(|| System { open, close: libc::close, ioctl, mmap: libc::mmap })
    }
}

unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: as for the C function.
    unsafe { libc::open(path, flags, mode) }
}

unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: as for the C function.
    unsafe { libc::ioctl(fd, request as _, argument) }
}
