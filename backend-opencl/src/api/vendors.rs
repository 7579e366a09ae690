//! What phones' vendors do in their own ways. Android has no OpenCL loader, so each keeps its library
//! in a place of its own.

use alloc::ffi::CString;
use core::ffi::{CStr, c_char};

use super::info::{CL_CONTEXT_PERF_HINT_QCOM, CL_CONTEXT_PRIORITY_HINT_QCOM};

/// The 64-bit libraries, in the order to try them.
pub const LIBRARIES: &[&CStr] = &[
    c"/vendor/lib64/libOpenCL.so",
    c"/system/vendor/lib64/libOpenCL.so",
    c"/system/lib64/libOpenCL.so",
    c"/odm/lib64/libOpenCL.so",
    c"/vendor/lib64/libOpenCL-pixel.so",
    c"/vendor/lib64/libOpenCL-car.so",
    c"/vendor/lib64/egl/libGLES_mali.so",
    c"/vendor/lib64/libPVROCL.so",
];

/// A Pixel's library hands its functions out through this one, after a call of `enableOpenCL`.
pub const LOAD_POINTER: &str = "loadOpenCLPointer";

pub type LoadPointer = unsafe extern "C" fn(*const c_char) -> usize;

/// Finds OpenCL's functions in a library, given a way to find its symbols.
///
/// # Safety
/// `symbol` finds those of an OpenCL library that stays loaded.
pub unsafe fn functions(symbol: &dyn Fn(&str) -> Option<usize>) -> impl Fn(&str) -> Option<usize> {
    // SAFETY: the two functions have these types.
    let load = symbol("enableOpenCL").zip(symbol(LOAD_POINTER)).map(|(enable, load)| unsafe {
        core::mem::transmute::<usize, unsafe extern "C" fn()>(enable)();
        core::mem::transmute::<usize, LoadPointer>(load)
    });
    move |name| match load {
        Some(load) => {
            // SAFETY: the name ends with a zero.
            Some(unsafe { load(CString::new(name).ok()?.as_ptr()) }).filter(|&at| at != 0)
        }
        None => symbol(name),
    }
}

/// Whether a context's property is one of Qualcomm's hints, which change its speed and nothing else.
pub fn is_hint(key: u64) -> bool {
    [CL_CONTEXT_PERF_HINT_QCOM, CL_CONTEXT_PRIORITY_HINT_QCOM].map(u64::from).contains(&key)
}

/// What the `memory` of a `clImportMemoryARM` points to.
#[derive(PartialEq)]
pub enum ArmImport {
    Host,
    /// A descriptor.
    DmaBuf,
    Other,
}

impl ArmImport {
    pub fn of(mut properties: impl Iterator<Item = u64>) -> ArmImport {
        const CL_IMPORT_TYPE_ARM: u64 = 0x40B2;
        let mut pairs = core::iter::from_fn(|| properties.next().zip(properties.next()));
        match pairs.find(|pair| pair.0 == CL_IMPORT_TYPE_ARM).map(|pair| pair.1) {
            None | Some(0x40B3) => ArmImport::Host,
            Some(0x40B4) => ArmImport::DmaBuf,
            Some(_) => ArmImport::Other,
        }
    }
}
