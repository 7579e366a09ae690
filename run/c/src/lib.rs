//! The C interface to a model. `include/gputape_model.h` documents each function, and what its caller promises.

#![allow(clippy::missing_safety_doc)]

mod handle;

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use gputape_host::model::Runtime;

use self::handle::{Failure, Handle, MISUSED, Port};

/// # Safety
/// It is null, or a string that outlives `'a`.
unsafe fn text<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gputape_model_open(
    path: *const c_char,
    device: *const c_char,
    model: Option<&mut *mut Handle>,
) -> c_int {
    let Some(model) = model else { return MISUSED };
    // SAFETY: the caller's promise.
    let (path, device) = unsafe { (text(path), text(device).map(CStr::to_string_lossy)) };
    let (handle, status) = Handle::open(|| {
        let path = OsStr::from_bytes(path.ok_or(Failure::Null("path"))?.to_bytes());
        Ok(Runtime::load(path.as_ref(), device.as_deref())?)
    });
    *model = Box::into_raw(handle.into());
    status
}

#[unsafe(no_mangle)]
pub extern "C" fn gputape_model_close(model: Option<Box<Handle>>) {
    drop(model)
}

#[unsafe(no_mangle)]
pub extern "C" fn gputape_model_error(model: Option<&Handle>) -> *const c_char {
    model.map_or(c"the model is NULL", Handle::error).as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn gputape_model_input_port(model: Option<&Handle>, index: usize) -> Option<&Port> {
    Some(&model?.inputs.get(index)?.port)
}

#[unsafe(no_mangle)]
pub extern "C" fn gputape_model_output_port(model: Option<&Handle>, index: usize) -> Option<&Port> {
    Some(&model?.outputs.get(index)?.port)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gputape_model_input(
    model: Option<&mut Handle>,
    name: *const c_char,
    size: usize,
    bytes: Option<&mut *mut c_void>,
) -> c_int {
    Handle::with(model, |runtime| {
        let bytes = bytes.ok_or(Failure::Null("bytes"))?;
        *bytes = ptr::null_mut();
        // SAFETY: the caller's promise.
        let index = handle::find(&runtime.manifest().inputs, "input", unsafe { text(name) }, size)?;
        *bytes = runtime.input(index)?.as_mut_ptr().cast();
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gputape_model_output(
    model: Option<&mut Handle>,
    name: *const c_char,
    size: usize,
    bytes: Option<&mut *const c_void>,
) -> c_int {
    Handle::with(model, |runtime| {
        let (bytes, ports) = (bytes.ok_or(Failure::Null("bytes"))?, &runtime.manifest().outputs);
        *bytes = ptr::null();
        // SAFETY: the caller's promise.
        let index = handle::find(ports, "output", unsafe { text(name) }, size)?;
        *bytes = runtime.output(index)?.as_ptr().cast();
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gputape_model_set_input(
    model: Option<&mut Handle>,
    name: *const c_char,
    size: usize,
    bytes: *const c_void,
) -> c_int {
    Handle::with(model, |runtime| {
        let bytes = Some(bytes).filter(|it| !it.is_null()).ok_or(Failure::Null("bytes"))?;
        // SAFETY: the caller's promise, and the input has `size` bytes too. The two may overlap.
        unsafe {
            let index = handle::find(&runtime.manifest().inputs, "input", text(name), size)?;
            runtime.input(index)?.as_mut_ptr().copy_from(bytes.cast(), size);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn gputape_model_step(model: Option<&mut Handle>) -> c_int {
    Handle::with(model, |runtime| Ok(runtime.step()?))
}

#[unsafe(no_mangle)]
pub extern "C" fn gputape_model_reset(model: Option<&mut Handle>) -> c_int {
    Handle::with(model, |runtime| Ok(runtime.reset()?))
}
