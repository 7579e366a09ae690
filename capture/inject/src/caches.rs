//! Makes the kernel caches of common frameworks miss, so that the tape has sources and not only binaries.
//!
//! Each switch is the framework's own. None touches the cache's files, or turns off a cache of tuning
//! results, which could change what the program computes.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gputape_core::builtin::KEEP_CACHES;
use gputape_runtime::{level, linker, sys};

/// A variable and its value.
pub type Switch = (&'static CStr, &'static CStr);

const SWITCHES: [Switch; 7] = [
    (c"OPENCV_OPENCL_CACHE_ENABLE", c"0"),
    (c"PYOPENCL_NO_CACHE", c"1"),
    (c"CLESPERANTO_NO_CACHE", c"1"),
    (c"GGML_OPENCL_KERNEL_CACHE_DIR", c"off"),
    (c"DLPRIM_CACHE_DISABLE", c"1"),
    (c"PYFR_OCL_DISABLE_CACHE", c"1"),
    (c"JAVACL_CACHE_BINARIES", c"0"),
];

/// Today's name and the earlier one. `CACHELEVEL=0` would also lose the results of its beam search.
/// Makefiles use `CCACHE` for the path of a compiler's wrapper, so only Python gets these.
pub const TINYGRAD: [Switch; 2] = [(c"CCACHE", c"0"), (c"DISABLE_COMPILER_CACHE", c"1")];

static IS_DONE: AtomicBool = AtomicBool::new(false);
static HAS_SET_TINYGRAD: AtomicBool = AtomicBool::new(false);

/// Sets each switch that the user has not. Only the first call does anything.
pub fn switch_off() {
    if IS_DONE.swap(true, Relaxed) {
        return;
    }
    crate::attach();
    let is_wanted = gputape_runtime::folder().is_some()
        && gputape_runtime::options() & KEEP_CACHES == 0
        && level::records_opencl();
    if !is_wanted {
        return;
    }
    // A program may have a `setenv` of its own, as bash has, which must not be called before `main`.
    let Some(setenv) = linker::in_global_scope("setenv") else { return };
    type Setenv = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    // SAFETY: it has this type, both strings end with a zero, and the program has yet to start its threads.
    let set = |(name, value): Switch| unsafe {
        core::mem::transmute::<usize, Setenv>(setenv)(name.as_ptr(), value.as_ptr(), 0);
    };
    SWITCHES.into_iter().for_each(set);
    // SAFETY: RTLD_DEFAULT is always valid.
    let is_python = unsafe { linker::find(libc::RTLD_DEFAULT, "Py_IsInitialized") }.is_some();
    if is_python && TINYGRAD.iter().all(|(name, _)| sys::variable(name).is_none()) {
        TINYGRAD.into_iter().for_each(set);
        HAS_SET_TINYGRAD.store(true, Relaxed);
    }
}

/// Whether an entry of an environment is one that was set here, and that a child must not inherit.
pub fn is_only_for_this_process(entry: &[u8]) -> bool {
    let is = |(name, value): &Switch| {
        entry.strip_prefix(name.to_bytes()).and_then(|rest| rest.strip_prefix(b"="))
            == Some(value.to_bytes())
    };
    HAS_SET_TINYGRAD.load(Relaxed) && TINYGRAD.iter().any(is)
}

/// Glibc runs a preloaded library's constructor after those of the libraries that the program links,
/// and OpenCV's reads its switch.
#[cfg(target_env = "gnu")]
pub mod early {
    use core::ffi::c_void;
    use core::sync::atomic::AtomicPtr;

    use super::*;

    type Getenv = unsafe extern "C" fn(*const c_char) -> *mut c_char;

    unsafe extern "C" {
        fn secure_getenv(name: *const c_char) -> *mut c_char;
    }

    /// An allocator that is starting up calls `getenv`, so the next one cannot be looked up until later.
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(secure_getenv as *mut c_void);

    pub fn prepare() {
        linker::in_global_scope("getenv").inspect(|&next| NEXT.store(next as *mut c_void, Relaxed));
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
        // SAFETY: the name is the program's argument, and both functions have this type.
        unsafe {
            if !IS_DONE.load(Relaxed) && SWITCHES.iter().any(|it| it.0 == CStr::from_ptr(name)) {
                switch_off();
            }
            core::mem::transmute::<*mut c_void, Getenv>(NEXT.load(Relaxed))(name)
        }
    }
}
