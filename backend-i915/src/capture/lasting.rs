//! The calls whose effect a flight recorder must carry from one stretch to the next.
//!
//! A replay makes a syncobj when it first meets one, and waits for no fence that it has not seen.

use gputape_ioctl::capture::{Ioctl, flight};

use crate::uapi::*;

pub const ALIAS: u64 = flight::FIRST_CLASS;
const HANDLE: u64 = ALIAS + 1;
const CONTEXT: u64 = ALIAS + 2;
const VM: u64 = ALIAS + 3;

/// Runs before any ioctl but a submission.
pub fn before(call: &Ioctl, id: Option<Id>) {
    use Id::*;
    match id {
        None
        | Some(
            VERSION
            | GET_CAP
            | I915_GETPARAM
            | I915_QUERY
            | I915_GEM_BUSY
            | I915_GEM_WAIT
            | I915_REG_READ
            | I915_GET_RESET_STATS
            | I915_GEM_GET_APERTURE
            | I915_GEM_SET_DOMAIN
            | SYNCOBJ_WAIT
            | SYNCOBJ_TIMELINE_WAIT
            | SYNCOBJ_QUERY,
        ) => flight::idle(call.thread),
        _ => flight::work(call.thread, false),
    }
    // Another thread can be given the number as soon as the driver has the call.
    let (class, number) = match id {
        Some(GEM_CLOSE | MODE_DESTROY_DUMB) => (HANDLE, call.argument()),
        Some(I915_GEM_CONTEXT_DESTROY) => (CONTEXT, call.argument()),
        Some(I915_GEM_VM_DESTROY) => (VM, call.argument::<VmControl>().vm_id),
        _ => return,
    };
    flight::forget(&[call.file.id.0, class, number.into()]);
}

/// Runs just after the exit of a call that succeeded.
pub fn after(call: &Ioctl, id: Id) {
    let ContextParam { ctx_id, param, value, .. } = call.argument();
    let (class, number, part) = match id {
        Id::I915_GEM_USERPTR => (HANDLE, call.argument::<Userptr>().handle, 0),
        Id::I915_GEM_CREATE_EXT => (HANDLE, call.argument::<CreateExt>().handle, 0),
        Id::I915_GEM_SET_TILING => (HANDLE, call.argument(), 1),
        Id::I915_GEM_SET_CACHING => (HANDLE, call.argument(), 2),
        Id::I915_GEM_CONTEXT_CREATE | Id::I915_GEM_CONTEXT_CREATE_EXT => (CONTEXT, ctx_id, 0),
        Id::I915_GEM_CONTEXT_SETPARAM => (CONTEXT, ctx_id, param.wrapping_add(1)),
        Id::I915_GEM_CONTEXT_GETPARAM if param == context_param::VM => (VM, value as u32, 0),
        Id::I915_GEM_VM_CREATE => (VM, call.argument::<VmControl>().vm_id, 0),
        _ => return,
    };
    flight::keep(call.thread, [call.file.id.0, class, number.into(), part]);
}
