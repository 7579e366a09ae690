//! Records OpenCL calls from inside the program.
//!
//! Every way in ([`route`]) leads to [`intercept`]. [`call`] records what the table describes, and
//! [`hooks`] sends each irregular call to the module that knows it.

mod addresses;
mod call;
mod callbacks;
mod creation;
mod describe;
pub mod extensions;
mod flight;
mod foreign;
mod hooks;
mod imports;
mod in_flight;
mod includes;
mod leftovers;
mod loader;
mod pending;
mod reach;
mod reading;
mod recordings;
mod rescan;
pub mod route;
mod set_arg;
mod shadow;
mod thunks;
mod times;
mod transfers;
mod unknown;
mod views;
mod whole;
mod window;

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gputape_core::builtin;
use gputape_runtime::{Keep, Running, Thread, level, missed, sys};

use self::route::Route;
use crate::api::names::{CL_INVALID_OPERATION, CL_PLATFORM_NOT_FOUND_KHR};
use crate::api::{Id, Returns, Role, Signature};

/// Runs in the child of a fork.
pub fn forked() {
    addresses::forked();
    shadow::forked();
    window::forked();
    flight::forked();
}

/// Runs a call on the program's behalf, and records it.
///
/// # Safety
/// `args` are the arguments that the program passed to the function.
#[inline(always)]
pub unsafe fn intercept(id: Id, route: Route, args: &[u64]) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match (id, args) {
            (Id::clSetKernelArg, &[kernel, index, size, value]) => {
                set_arg::intercept(route, [kernel, index, size, value])
            }
            _ => intercept_any(id, route, args),
        }
    }
}

#[inline(never)]
unsafe fn intercept_any(id: Id, route: Route, args: &[u64]) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { intercept_as(id.signature(), route.next(id), route, args) }
}

/// `next` is the real function, if there is one.
#[inline(never)]
unsafe fn intercept_as(
    signature: &'static Signature,
    next: Option<usize>,
    route: Route,
    args: &[u64],
) -> u64 {
    let Some(next) = next else {
        // SAFETY: the caller's promise.
        return unsafe { missing(signature, args) };
    };
    if !level::uses_opencl() {
        if !level::records_opencl() {
            // SAFETY: `next` is the real function, and the caller vouches for the arguments.
            return unsafe { (signature.invoke)(next, args) };
        } else if signature.name.starts_with("clEnqueue") {
            level::turn_to_opencl();
        }
    }
    // SAFETY: `next` is the real function, and the caller vouches for the arguments.
    let record =
        |thread, may_lock| unsafe { call::record(thread, signature, route, next, args, may_lock) };
    let is_free = |thread: &Thread| thread.running.get() == Running::Program;
    match Thread::current() {
        Some(thread)
            if is_free(thread) && !(thread.in_system_call.get() && thread.in_signal_handler()) =>
        {
            let is_launch = signature.id == Id::clEnqueueNDRangeKernel;
            let Some(recording) = is_launch.then(|| recordings::open_on(args[0])).flatten() else {
                return record(thread, true);
            };
            let (signature, args) =
                (Id::clEnqueueNDRangeKernel_recorded.signature(), [&[recording], args].concat());
            // SAFETY: as above. `record` passes on all but the first argument.
            unsafe { call::record(thread, signature, route, next, &args, true) }
        }
        // The code that the signal interrupted may hold any lock of ours, unless it is the driver's.
        Some(thread) if (is_free(thread) || !route.is_layer()) && thread.in_signal_handler() => {
            thread.with_spare(|spare| record(spare, thread.running.get() != Running::Recorder))
        }
        // A call that is already being recorded has reached a second way in, or the driver is
        // calling itself.
        // SAFETY: as above.
        _ => unsafe { (signature.invoke)(next, args) },
    }
}

/// Answers a program that found our export of a function for which we find no real one.
#[cold]
unsafe fn missing(signature: &Signature, args: &[u64]) -> u64 {
    static IS_SAID: AtomicBool = AtomicBool::new(false);
    let what =
        [b"calls to ", signature.name.as_bytes(), b", for which gputape found no real function"];
    if missed::add(&what).is_some() && !IS_SAID.swap(true, Relaxed) {
        sys::say(&[b"the program gets an error from its ", &what.concat()]);
    }
    let status = if signature.id == Id::clGetPlatformIDs {
        CL_PLATFORM_NOT_FOUND_KHR
    } else {
        CL_INVALID_OPERATION
    };
    // SAFETY: the program passed null or room for a status.
    let errcode = signature
        .find(Role::Errcode)
        .and_then(|index| unsafe { (args[index] as *mut i32).as_mut() });
    if let Some(errcode) = errcode {
        *errcode = status as i32;
    }
    if signature.returns == Returns::Status { status as u64 } else { 0 }
}

fn keeps_contents() -> bool {
    gputape_runtime::options() & builtin::CALLS_ONLY == 0
}

/// How much to keep of what the program reads back.
fn results() -> Keep {
    if gputape_runtime::options() & builtin::KEEP_RESULTS == 0 { Keep::Hashes } else { Keep::Bytes }
}

/// Says that the program did something which no replay can reproduce.
fn unreplayable(thread: &Thread, what: &str) {
    thread.note(builtin::UNREPLAYABLE.id, &[what.as_bytes().into()]);
}
