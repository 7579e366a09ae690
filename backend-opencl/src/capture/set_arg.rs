//! `clSetKernelArg` of a number or a handle, which is most of most programs' calls.
//!
//! This writes the records that [`call`](super::call) would, with no loop over the signature and
//! nothing kept in memory. Anything out of the ordinary goes the general way.

use gputape_core::record::{self, Words};
use gputape_runtime::{Running, Thread};

use super::route::Route;
use super::{reach, shadow};
use crate::api::{Id, schema};

const ID: Id = Id::clSetKernelArg;

type SetKernelArg = unsafe extern "C" fn(u64, u32, u64, u64) -> i32;

/// # Safety
/// As for [`super::intercept`].
#[inline(always)]
pub(super) unsafe fn intercept(route: Route, [kernel, index, size, value]: [u64; 4]) -> u64 {
    // SAFETY: the caller's promise, and a route's target has the function's type.
    unsafe {
        if let (Some(thread), Some(next)) = (Thread::known(), route.known_next(ID)) {
            let next = core::mem::transmute::<usize, SetKernelArg>(next);
            match thread.running.get() {
                Running::Program
                    if size <= 8 && thread.allows_brief_calls() && !shadow::has_views() =>
                {
                    return record(thread, next, route, kernel, index, size, value);
                }
                Running::Driver if route.is_layer() => {
                    return next(kernel, index as u32, size, value) as u64;
                }
                _ => {}
            }
        }
        general(route, kernel, index, size, value)
    }
}

#[inline(never)]
unsafe fn general(route: Route, kernel: u64, index: u64, size: u64, value: u64) -> u64 {
    // SAFETY: as for `intercept`.
    unsafe { super::intercept_any(ID, route, &[kernel, index, size, value]) }
}

#[inline(never)]
unsafe fn record(
    thread: &Thread,
    next: SetKernelArg,
    route: Route,
    kernel: u64,
    index: u64,
    size: u64,
    value: u64,
) -> u64 {
    let errno = thread.errno();
    let before = errno.get();
    // SAFETY: the program passed this memory to the call.
    let Some([tag, word]) =
        unsafe { thread.peek(value as usize, size as usize) }.and_then(record::short_data)
    else {
        errno.set(before);
        // SAFETY: as for `intercept`.
        return unsafe { general(route, kernel, index, size, value) };
    };
    thread.running.set(Running::Recorder);
    let mut after = before;
    let status =
        thread.brief_call(schema::kind(ID), &Words([kernel, index, size, tag, word]), || {
            thread.running.set(Running::Driver);
            errno.set(before);
            // SAFETY: these are the program's arguments.
            let status = unsafe { next(kernel, index as u32, size, value) } as u64;
            after = errno.get();
            thread.running.set(Running::Recorder);
            if status == 0 && size == 8 {
                reach::remember(kernel, index, word);
            }
            status
        });
    thread.running.set(Running::Program);
    errno.set(after);
    status
}
