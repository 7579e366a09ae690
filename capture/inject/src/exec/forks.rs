//! `_Fork` and `clone`, which copy a process and run no fork handlers. Without ours, the child would
//! write into its parent's lanes.

use core::ffi::{c_int, c_void};
use core::mem::transmute;

use gputape_runtime::fork_handlers;
use gputape_runtime::sys::Errno;

use super::next;

type Pointer = *mut c_void;
type Body = unsafe extern "C" fn(Pointer) -> c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn _Fork() -> c_int {
    // SAFETY: the function has this type.
    unsafe {
        let Some(real) = transmute::<usize, Option<unsafe extern "C" fn() -> c_int>>(next("_Fork"))
        else {
            Errno(libc::ENOSYS).restore();
            return -1;
        };
        fork_handlers::before();
        let pid = real();
        fork_handlers::after(pid == 0);
        pid
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clone(
    body: Option<Body>,
    stack: Pointer,
    flags: c_int,
    argument: Pointer,
    parent_tid: Pointer,
    tls: Pointer,
    child_tid: Pointer,
) -> c_int {
    type Clone = unsafe extern "C" fn(Option<Body>, Pointer, c_int, Pointer, ...) -> c_int;
    unsafe extern "C" fn in_child(job: Pointer) -> c_int {
        // SAFETY: it is the child's copy of the pair below.
        unsafe {
            let (body, argument) = *job.cast::<(Body, Pointer)>();
            fork_handlers::after(true);
            body(argument)
        }
    }
    // SAFETY: the function has this type, and these are the program's arguments.
    unsafe {
        let real = transmute::<usize, Clone>(next("clone"));
        let Some(body) = body.filter(|_| flags & (libc::CLONE_VM | libc::CLONE_SETTLS) == 0) else {
            return real(body, stack, flags, argument, parent_tid, tls, child_tid);
        };
        let mut job = (body, argument);
        fork_handlers::before();
        let pid =
            real(Some(in_child), stack, flags, (&raw mut job).cast(), parent_tid, tls, child_tid);
        fork_handlers::after(false);
        pid
    }
}
