//! Finds real functions through the dynamic linker, past our own exports.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_void};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The `dlsym` that ours hides. Bionic's hands its return address to the loader, which takes the
/// caller's linker namespace from it.
#[cfg(target_os = "android")]
pub fn real_dlsym() -> Dlsym {
    #[unsafe(naked)]
    unsafe extern "C" fn dlsym(_: *mut c_void, _: *const c_char) -> *mut c_void {
        // Weak, because the NDK's libraries do not list it. Every loader since Android 8 has it.
        #[cfg(target_arch = "aarch64")]
        core::arch::naked_asm!(".weak __loader_dlsym", "mov x2, x30", "b __loader_dlsym");
        #[cfg(target_arch = "x86_64")]
        core::arch::naked_asm!(".weak __loader_dlsym", "mov rdx, [rsp]", "jmp __loader_dlsym@PLT");
    }
    dlsym
}

/// The `dlsym` that ours hides.
#[cfg(not(target_os = "android"))]
pub fn real_dlsym() -> Dlsym {
    use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    unsafe extern "C" {
        // The static build has none, and never comes here.
        fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
    }
    static REAL: AtomicUsize = AtomicUsize::new(0);
    if REAL.load(Relaxed) == 0 {
        // SAFETY: the names end with a zero.
        let find = |version: &CStr| unsafe {
            dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), version.as_ptr())
        } as usize;
        let found = [c"GLIBC_2.34", c"GLIBC_2.2.5", c"GLIBC_2.17"]
            .into_iter()
            .map(find)
            .find(|&address| address != 0);
        // SAFETY: without `dlsym` the program cannot go on.
        REAL.store(found.unwrap_or_else(|| unsafe { libc::abort() }), Relaxed);
    }
    // SAFETY: that is the address of `dlsym`.
    unsafe { core::mem::transmute::<usize, Dlsym>(REAL.load(Relaxed)) }
}

/// Looks a name up without leaving an error for the program's `dlerror` to find.
///
/// # Safety
/// `handle` is valid for `dlsym`.
pub unsafe fn find(handle: *mut c_void, name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: the caller's promise, and the name ends with a zero.
    let address = unsafe { real_dlsym()(handle, name.as_ptr()) } as usize;
    if address == 0 {
        // SAFETY: no arguments.
        unsafe { libc::dlerror() };
    }
    Some(address).filter(|&address| address != 0 && !is_ours(address))
}

/// The path of the library or executable that holds `address`.
pub fn library_of(address: usize) -> Option<&'static CStr> {
    // SAFETY: all zeros is a valid `Dl_info`. The name lasts while the library is loaded.
    unsafe {
        let mut info = core::mem::zeroed::<libc::Dl_info>();
        libc::dladdr(address as *const c_void, &mut info);
        info.dli_fname.as_ref().map(|name| CStr::from_ptr(name))
    }
}

/// Whether `address` is in the injected library.
pub fn is_ours(address: usize) -> bool {
    let library = |address: usize| {
        // SAFETY: all zeros is a valid `Dl_info`, and the call writes only to that.
        unsafe {
            let mut info = core::mem::zeroed::<libc::Dl_info>();
            libc::dladdr(address as *const c_void, &mut info);
            info.dli_fbase
        }
    };
    library(address) == library(is_ours as *const () as usize)
}

pub fn is_in_executable(address: usize) -> bool {
    // SAFETY: no memory is passed.
    library_of(address) == library_of(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize)
}

/// Keeps the library that holds `address` loaded, because a route is about to point into it.
pub fn pin(address: usize) {
    if let Some(path) = library_of(address) {
        with_library(path, libc::RTLD_NODELETE, |_| Some(()));
    }
}

/// Gives `work` a handle of a library that is loaded already.
pub fn with_library<R>(
    path: &CStr,
    flags: c_int,
    work: impl FnOnce(*mut c_void) -> Option<R>,
) -> Option<R> {
    // SAFETY: with RTLD_NOLOAD no code runs, and the handle is not used once it is closed.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | flags);
        if handle.is_null() {
            libc::dlerror();
            return None;
        }
        let result = work(handle);
        // Bionic heeds RTLD_NODELETE only when it first loads a library.
        if flags & libc::RTLD_NODELETE == 0 {
            libc::dlclose(handle);
        }
        result
    }
}

/// Loads a library for good.
pub fn open(path: &CStr) -> Option<*mut c_void> {
    // SAFETY: the path ends with a zero. A failure must not be left for the program's `dlerror`.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
        if handle.is_null() {
            libc::dlerror();
        }
        (!handle.is_null()).then_some(handle)
    }
}

pub fn in_global_scope(name: &str) -> Option<usize> {
    // SAFETY: RTLD_NEXT is always valid.
    unsafe { find(libc::RTLD_NEXT, name) }
}

pub fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the linker passes a valid entry, and our own vector.
        let (path, paths) = unsafe {
            let path = (*info).dlpi_name.as_ref().map(|name| CStr::from_ptr(name));
            (path, &mut *paths.cast::<Vec<CString>>())
        };
        paths.extend(path.filter(|path| !path.is_empty()).map(CString::from));
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: `add` treats its last argument as this vector.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    paths
}
