//! Our `dlsym`, which wraps the functions that a program finds in a library it opened.
//!
//! The real one looks at its return address to know who is asking. So ours is a few instructions
//! that either return our answer, or jump there with the stack as the caller left it.

use core::ffi::{CStr, c_char, c_void};

use gputape_backend_opencl::api::vendors;
use gputape_backend_opencl::capture::{extensions, route};
use gputape_runtime::{Running, Thread, linker};

/// Returned in two registers: where to jump, or else 0 and what to return.
#[repr(C)]
struct Decision {
    jump: usize,
    answer: usize,
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    core::arch::naked_asm!(
        "mov rdx, [rsp]", "push rdi", "push rsi", "push rax",
        "call {decide}",
        "pop rcx", "pop rsi", "pop rdi",
        "test rax, rax", "jz 2f",
        "jmp rax",
        "2:", "mov rax, rdx", "ret",
        decide = sym decide,
    );
    #[cfg(target_arch = "aarch64")]
    core::arch::naked_asm!(
        "stp x29, x30, [sp, #-32]!", "stp x0, x1, [sp, #16]",
        "mov x2, x30", "bl {decide}",
        "mov x16, x0", "mov x17, x1",
        "ldp x0, x1, [sp, #16]", "ldp x29, x30, [sp], #32",
        "cbz x16, 2f",
        "br x16",
        "2:", "mov x0, x17", "ret",
        decide = sym decide,
    );
}

unsafe extern "C" fn decide(handle: *mut c_void, name: *const c_char, caller: usize) -> Decision {
    let real = linker::real_dlsym();
    // SAFETY: these are the program's arguments to `dlsym`.
    let answer =
        unsafe { name.as_ref().and_then(|name| answer(handle, CStr::from_ptr(name), caller)) };
    Decision { jump: if answer.is_some() { 0 } else { real as usize }, answer: answer.unwrap_or(0) }
}

/// Our own answer, if the real one will not do.
unsafe fn answer(handle: *mut c_void, name: &CStr, caller: usize) -> Option<usize> {
    // A plug-in that is handed a queue need make no call that would show it, but its host looks it up.
    if handle != libc::RTLD_NEXT
        && handle != libc::RTLD_DEFAULT
        && gputape_runtime::folder().is_some()
    {
        extensions::wrap_linked(false);
    }
    if let Some(hook) = crate::system::named(name) {
        // Only a look-up in a library that the program opened can pass our export by.
        (handle != libc::RTLD_NEXT && handle != libc::RTLD_DEFAULT).then_some(())?;
        // SAFETY: these are the program's arguments.
        return hook.wrap(unsafe { linker::real_dlsym()(handle, name.as_ptr()) } as usize);
    }
    if crate::exec::is_hooked(name) && handle != libc::RTLD_NEXT && handle != libc::RTLD_DEFAULT {
        // SAFETY: the handle is the program's, or one that is always valid.
        let real = |handle| unsafe { linker::real_dlsym()(handle, name.as_ptr()) } as usize;
        let found = real(handle);
        return (found != 0 && found == real(libc::RTLD_NEXT)).then(|| real(libc::RTLD_DEFAULT));
    }
    if name.to_bytes() == vendors::LOAD_POINTER.as_bytes() && handle != libc::RTLD_NEXT {
        // SAFETY: these are the program's arguments.
        return crate::pixel::wrap(unsafe { linker::real_dlsym()(handle, name.as_ptr()) } as usize);
    }
    let text = name.to_str().ok().filter(|it| extensions::is_named_like_opencl(it.as_bytes()))?;
    // Only the executable comes before us, so only for it is the next definition ours.
    let handle = match handle {
        libc::RTLD_NEXT => linker::is_in_executable(caller).then_some(libc::RTLD_DEFAULT)?,
        handle => handle,
    };
    // SAFETY: the handle is the program's, or RTLD_NEXT.
    let real = |handle| unsafe { linker::real_dlsym()(handle, name.as_ptr()) } as usize;
    // The default scope is that of whoever asks, and the caller's can be wider than ours.
    // SAFETY: the handle is open.
    let in_own_scope = || linker::with_library_of(caller, |it| unsafe { linker::find(it, text) });
    let address = match real(handle) {
        0 if handle == libc::RTLD_DEFAULT => in_own_scope()?,
        0 => return None,
        address => address,
    };
    if linker::is_ours(address) {
        // Programs ask this way whether OpenCL is loaded. If it is not, fail as `dlsym` would have.
        let found = linker::in_global_scope(text).or_else(in_own_scope);
        return (route::library_function(name).is_some() && found.is_none())
            .then(|| real(libc::RTLD_NEXT));
    }
    crate::attach();
    // A loader that looks into its drivers does so within a call that is being recorded.
    if Thread::current()?.running.get() != Running::Program {
        return None;
    }
    // SAFETY: the real `dlsym` has just accepted the handle.
    let find = |name: &str| unsafe { linker::find(handle, name) };
    let wrapped = match route::library_function(name) {
        Some(function) if handle != libc::RTLD_DEFAULT => {
            route::wrap_library(function, address, &find)
        }
        Some(function) if function.exported => address,
        _ if extensions::is_opencls(address) => extensions::wrap(name.to_bytes(), address),
        _ => address,
    };
    (wrapped != address).then(|| {
        linker::pin(address);
        wrapped
    })
}
