//! On a Pixel, programs get OpenCL's functions from `loadOpenCLPointer` and not from `dlsym`.

use alloc::ffi::CString;
use core::ffi::{CStr, c_char};

use gputape_backend_opencl::api::vendors::LoadPointer;
use gputape_backend_opencl::capture::{extensions, route};
use gputape_runtime::linker;
use spin::Once;

static REAL: Once<usize> = Once::new();

/// What to give a program for which `dlsym` found that function at `address`, if not that.
pub fn wrap(address: usize) -> Option<usize> {
    (address != 0 && *REAL.call_once(|| address) == address).then(|| {
        linker::pin(address);
        load_pointer as LoadPointer as usize
    })
}

unsafe extern "C" fn load_pointer(name: *const c_char) -> usize {
    crate::attach();
    // SAFETY: `wrap` has stored the real function, and each name ends with a zero.
    unsafe {
        let real = core::mem::transmute::<usize, LoadPointer>(*REAL.wait());
        let address = real(name);
        // The library may have asked `dlsym`, and got a thunk already.
        if address == 0 || linker::is_ours(address) {
            return address;
        }
        let find = |name: &str| {
            Some(real(CString::new(name).ok()?.as_ptr()))
                .filter(|&at| at != 0 && !linker::is_ours(at))
        };
        let name = CStr::from_ptr(name);
        match route::library_function(name) {
            Some(function) => route::wrap_library(function, address, &find),
            None => extensions::wrap(name.to_bytes(), address),
        }
    }
}
