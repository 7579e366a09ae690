//! A simulated `/dev/kgsl-3d0`, loaded with `LD_PRELOAD`. `docs/kgsl.md` lists its settings.
//! Internal: it may change at any time.
//!
//! It shares only the shader instructions' decoder with the KGSL backend, which Mesa's checks. It reads
//! arguments by offset, so that a mistake in the backend's structs cannot hide behind the same one here.
//!
//! The device is one sparse memfd, and an object's id is its page offset there. So a program that
//! finds `mmap` with `dlsym`, past this library, still maps the right memory.

mod argument;
mod cache;
mod counters;
mod device;
mod gpu;
mod log;
mod memory;
mod objects;
mod properties;
mod queue;
mod settings;
mod shader;
mod submit;
mod sync;
mod sys;

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};

use device::Device;

const PATH: &CStr = c"/dev/kgsl-3d0";

/// Turns a result into what a C function returns.
fn finish(result: sys::Result<i64>) -> i64 {
    result.unwrap_or_else(|errno| {
        sys::set_errno(errno);
        -1
    })
}

/// Exports a function under several names. Variadic ones are declared with all their arguments,
/// which the x86-64 and AArch64 Linux conventions pass in the same registers.
macro_rules! export {
    ($($name:ident)+ => fn $arguments:tt -> $result:ty $body:block) => {$(
        /// # Safety
        /// As for the C function of this name.
        // The static build of gputape links this crate, and calls it only when asked to.
        #[cfg_attr(not(target_env = "musl"), unsafe(no_mangle))]
        pub unsafe extern "C" fn $name $arguments -> $result $body
    )+};
}

export!(open open64 => fn(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: these are the program's arguments.
    unsafe { open_at(libc::AT_FDCWD, path, flags, mode) }
});

export!(__open_2 __open64_2 => fn(path: *const c_char, flags: c_int) -> c_int {
    // SAFETY: these are the program's arguments.
    unsafe { open_at(libc::AT_FDCWD, path, flags, 0) }
});

export!(openat openat64 => fn(at: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: these are the program's arguments.
    unsafe { open_at(at, path, flags, mode) }
});

/// # Safety
/// As for `openat`.
unsafe fn open_at(at: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    let opened = sys::call(libc::SYS_openat, [at as u64, path as u64, flags as u64, mode.into()]);
    // SAFETY: the kernel has read the path to its end, or it would have said EFAULT.
    if opened == Err(libc::EFAULT) || unsafe { CStr::from_ptr(path) } != PATH {
        return finish(opened) as c_int;
    }
    if let Ok(real) = opened {
        sys::close(real as c_int);
    }
    finish(Device::open(flags)) as c_int
}

export!(close => fn(fd: c_int) -> c_int {
    let device = Device::behind(fd);
    let result = sys::call(libc::SYS_close, [fd as u64]);
    if let Some(device) = device {
        device.release_if_unused();
    }
    finish(result) as c_int
});

export!(ioctl => fn(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    finish(match Device::behind(fd) {
        Some(device) => device.ioctl(request as u32, argument as u64).map(|()| 0),
        None => sys::call(libc::SYS_ioctl, [fd as u64, request, argument as u64]),
    }) as c_int
});

export!(mmap mmap64 => fn(
    address: *mut c_void, len: usize, protection: c_int, flags: c_int, fd: c_int, offset: i64
) -> *mut c_void {
    let (address, len, offset) = (address as u64, len as u64, offset as u64);
    let request = sys::Map { address, len, protection, flags, fd, offset };
    let device = (flags & libc::MAP_ANONYMOUS == 0).then(|| Device::behind(fd)).flatten();
    let mapped = match device {
        Some(device) => device.lock().memory.map(request),
        None => request.issue(),
    };
    finish(mapped.map(|address| address as i64)) as *mut c_void
});
