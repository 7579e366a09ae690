//! The functions of libc that the simulator replaces.
//!
//! Variadic ones are declared with their widest arguments, which on Linux are passed alike.

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Result, ioctl, kernel, sys, sysfs};

type Path = *const c_char;
type Pointer = *mut c_void;

/// Whether this process has opened the device, or descends from one that had.
static IN_USE: AtomicBool = AtomicBool::new(false);

/// Exports each function under each of its names. In its body, `$next` is libc's.
macro_rules! hooks {
    ($([$($name:ident)+] $arguments:tt -> $result:ty = |$next:ident| $body:expr;)*) => {
        $($(hooks!(@one $name $arguments $result, $next, $body);)+)*
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) $result:ty, $next:ident, $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            static NEXT: OnceLock<Function> = OnceLock::new();
            // SAFETY: libc's function of this name has this type, and its callers keep its rules.
            unsafe {
                let $next = *NEXT.get_or_init(|| {
                    let name = concat!(stringify!($name), "\0").as_ptr().cast();
                    std::mem::transmute::<Pointer, Function>(libc::dlsym(libc::RTLD_NEXT, name))
                });
                $body
            }
        }
    };
}

hooks! {
    [open open64] (path: Path, flags: c_int, mode: u32) -> c_int =
        |next| opened(path, flags, |path| next(path, flags, mode));
    [__open_2 __open64_2] (path: Path, flags: c_int) -> c_int =
        |next| opened(path, flags, |path| next(path, flags));
    [openat openat64] (at: c_int, path: Path, flags: c_int, mode: u32) -> c_int =
        |next| opened(path, flags, |path| next(at, path, flags, mode));
    [__openat_2 __openat64_2] (at: c_int, path: Path, flags: c_int) -> c_int =
        |next| opened(path, flags, |path| next(at, path, flags));
    [fopen fopen64] (path: Path, mode: Path) -> Pointer =
        |next| redirected(path, |path| next(path, mode));
    [opendir] (path: Path) -> Pointer = |next| redirected(path, |path| next(path));
    [scandir scandir64] (path: Path, list: Pointer, filter: Pointer, order: Pointer) -> c_int =
        |next| redirected(path, |path| next(path, list, filter, order));
    [access] (path: Path, mode: c_int) -> c_int = |next| redirected(path, |path| next(path, mode));
    [readlink] (path: Path, out: Pointer, len: usize) -> isize =
        |next| redirected(path, |path| next(path, out, len));
    [realpath] (path: Path, out: Pointer) -> Pointer =
        |next| redirected(path, |path| next(path, out));
    [__realpath_chk] (path: Path, out: Pointer, len: usize) -> Pointer =
        |next| redirected(path, |path| next(path, out, len));
    [stat stat64] (path: Path, out: *mut libc::stat) -> c_int = |next| {
        let result = redirected(path, |path| next(path, out));
        if let Some(minor) = (result == 0).then(|| sysfs::minor(CStr::from_ptr(path))).flatten() {
            as_node(&mut *out, minor);
        }
        result
    };
    [fstat fstat64] (fd: c_int, out: *mut libc::stat) -> c_int = |next| {
        let result = next(fd, out);
        if result == 0 && sys::is_marked((*out).st_mode)
            && let Some(file) = kernel::lock().files.get(&((*out).st_dev, (*out).st_ino))
        {
            as_node(&mut *out, file.minor);
        }
        result
    };
    // IGT mounts debugfs, which here is a plain folder.
    [mount] (source: Path, target: Path, kind: Path, flags: c_ulong, data: Pointer) -> c_int = |next| {
        let is_debugfs = !kind.is_null() && CStr::from_ptr(kind) == c"debugfs";
        if is_debugfs { 0 } else { next(source, target, kind, flags, data) }
    };
    [ioctl] (fd: c_int, request: c_ulong, argument: Pointer) -> c_int = |next| {
        let errno = sys::errno();
        match ioctl::handle(fd, request as u32, argument as u64) {
            Some(result) => returned(result.map(|value| value as usize), errno) as c_int,
            None => next(fd, request, argument),
        }
    };
    [mmap mmap64] (at: usize, len: usize, access: c_int, flags: c_int, fd: c_int, offset: u64)
        -> isize = |next| {
        let (errno, fixed) = (sys::errno(), (flags & libc::MAP_FIXED != 0).then_some(at));
        let is_file = flags & libc::MAP_ANONYMOUS == 0 && IN_USE.load(Relaxed);
        let mapped = is_file.then(|| sys::candidate(fd)).flatten().and_then(|inode| {
            let mut device = kernel::lock();
            Some(device.mappable(inode, offset)?.and_then(|at| device.map(at, len, access, fixed)))
        });
        match mapped {
            Some(result) => returned(result, errno),
            None => next(at, len, access, flags, fd, offset),
        }
    };
    [munmap] (at: usize, len: usize) -> c_int = |next| {
        if IN_USE.load(Relaxed) {
            let (mappings, key) = (&mut kernel::lock().mappings, (sys::pid(), at));
            if mappings.get(&key).is_some_and(|object| len as u64 >= object.size) {
                mappings.remove(&key);
            }
        }
        next(at, len)
    };
}

fn returned(result: Result<usize>, errno: c_int) -> isize {
    sys::set_errno(result.err().unwrap_or(errno));
    result.map_or(-1, |value| value as isize)
}

fn as_node(found: &mut libc::stat, minor: u32) {
    (found.st_mode, found.st_rdev) = (libc::S_IFCHR | 0o666, libc::makedev(226, minor));
}

/// # Safety
/// The path is null, or ends with a zero byte.
unsafe fn redirected<T>(path: Path, call: impl FnOnce(Path) -> T) -> T {
    // SAFETY: the caller's promise.
    let other = (!path.is_null()).then(|| sysfs::redirect(unsafe { CStr::from_ptr(path) }));
    call(other.as_ref().and_then(Option::as_ref).map_or(path, |other| other.as_ptr()))
}

/// # Safety
/// The path is null, or ends with a zero byte.
unsafe fn opened(path: Path, flags: c_int, call: impl FnOnce(Path) -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    match (!path.is_null()).then(|| sysfs::minor(unsafe { CStr::from_ptr(path) })).flatten() {
        Some(minor) => {
            IN_USE.store(true, Relaxed);
            let errno = sys::errno();
            returned(kernel::lock().open(minor, flags).map(|fd| fd as usize), errno) as c_int
        }
        // SAFETY: the caller's promise.
        None => unsafe { redirected(path, call) },
    }
}

/// Makes the device before the program can fork, so that all its processes have the same one.
extern "C" fn start() {
    kernel::settings();
}

/// A kernel finishes the work of a process that has gone.
extern "C" fn finish() {
    if IN_USE.load(Relaxed) {
        kernel::lock().run_jobs(u64::MAX);
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH: extern "C" fn() = finish;
