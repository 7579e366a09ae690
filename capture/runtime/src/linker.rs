//! Finds real functions through the dynamic linker, past our own exports.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_void};

/// `PF_X`, which the libc crate lacks for Android.
const EXECUTABLE: u32 = 1;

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
    // Bionic heeds RTLD_NODELETE only when it first loads a library, so the handle is never closed.
    library_of(address).and_then(|path| reopen(path, address, libc::RTLD_NODELETE));
}

/// Gives `work` a handle of the library that holds `address`.
pub fn with_library_of<R>(
    address: usize,
    work: impl FnOnce(*mut c_void) -> Option<R>,
) -> Option<R> {
    with_handle(reopen(library_of(address)?, address, 0)?, work)
}

fn with_handle<R>(handle: *mut c_void, work: impl FnOnce(*mut c_void) -> R) -> R {
    let result = work(handle);
    // SAFETY: the handle is ours, and is not used again.
    unsafe { libc::dlclose(handle) };
    result
}

/// A new handle of a library that is loaded already, and that holds the address `inside`.
fn reopen(path: &CStr, inside: usize, flags: c_int) -> Option<*mut c_void> {
    // SAFETY: with RTLD_NOLOAD no code runs. A failure must not be left for the program's `dlerror`.
    unsafe {
        let handle =
            dlopen_from(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | flags, inside);
        if handle.is_null() {
            libc::dlerror();
        }
        (!handle.is_null()).then_some(handle)
    }
}

/// On Android, a library is visible only from some linker namespaces. This asks from that of `caller`.
#[cfg(all(target_os = "android", target_arch = "aarch64"))]
#[unsafe(naked)]
unsafe extern "C" fn dlopen_from(path: *const c_char, flags: c_int, caller: usize) -> *mut c_void {
    core::arch::naked_asm!(".weak __loader_dlopen", "b __loader_dlopen");
}

#[cfg(not(all(target_os = "android", target_arch = "aarch64")))]
unsafe fn dlopen_from(path: *const c_char, flags: c_int, _: usize) -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { libc::dlopen(path, flags) }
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

/// The executable or a library, as it was loaded when it was listed.
pub struct Library {
    /// Glibc gives the executable an empty one.
    pub path: CString,
    pub(crate) base: usize,
    headers: *const [libc::Elf64_Phdr],
}

impl Library {
    /// Gives `work` a handle of it, if it is still loaded and has a path.
    pub fn with<R>(&self, work: impl FnOnce(*mut c_void) -> Option<R>) -> Option<R> {
        (!self.path.is_empty()).then_some(())?;
        with_handle(reopen(&self.path, self.headers.addr(), 0)?, work)
    }

    /// # Safety
    /// It stays loaded for as long as the result is used.
    pub(crate) unsafe fn headers(&self) -> &[libc::Elf64_Phdr] {
        // SAFETY: the caller's promise.
        unsafe { &*self.headers }
    }
}

/// Shows each one while the linker keeps it loaded. `see` must not call the linker.
fn each_library(mut see: &mut dyn FnMut(Library)) {
    unsafe extern "C" fn one(info: *mut libc::dl_phdr_info, _: usize, see: *mut c_void) -> c_int {
        // SAFETY: the linker passes a valid entry, and our own closure.
        unsafe {
            let info = &*info;
            let path = info.dlpi_name.as_ref().map(|name| CStr::from_ptr(name));
            let headers = core::ptr::slice_from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let (path, base) = (path.unwrap_or_default().into(), info.dlpi_addr as usize);
            if !headers.is_null() {
                (*see.cast::<&mut dyn FnMut(Library)>())(Library { path, base, headers });
            }
        }
        0
    }
    // SAFETY: `one` treats its last argument as this closure.
    unsafe { libc::dl_iterate_phdr(Some(one), (&raw mut see).cast()) };
}

pub fn loaded() -> Vec<Library> {
    let mut all = Vec::new();
    each_library(&mut |library| all.push(library));
    all
}

/// Those that link a library whose name `is_wanted`.
pub fn linking(is_wanted: fn(&[u8]) -> bool) -> Vec<Library> {
    let mut all = Vec::new();
    each_library(&mut |library| {
        // SAFETY: the linker keeps it loaded meanwhile.
        if unsafe { library.links(is_wanted) } {
            all.push(library)
        }
    });
    all
}

/// How often a library has been loaded. Before Android 11 it is always 0.
pub fn load_count() -> u64 {
    unsafe extern "C" fn first(
        info: *mut libc::dl_phdr_info,
        size: usize,
        to: *mut c_void,
    ) -> c_int {
        if size > core::mem::offset_of!(libc::dl_phdr_info, dlpi_adds) {
            // SAFETY: the linker's entry has that field, and `to` is our number.
            unsafe { to.cast::<u64>().write((*info).dlpi_adds) };
        }
        1
    }
    let mut count = 0u64;
    // SAFETY: `first` treats its last argument as this number.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut count).cast()) };
    count
}

pub fn is_code(address: usize) -> bool {
    let mut found = false;
    each_library(&mut |library| {
        // SAFETY: the linker keeps it loaded meanwhile.
        found |= unsafe { library.headers() }.iter().any(|header| {
            let offset = address.wrapping_sub(library.base + header.p_vaddr as usize);
            header.p_flags & EXECUTABLE != 0 && (offset as u64) < header.p_memsz
        });
    });
    found
}
