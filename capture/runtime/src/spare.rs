//! Opens a file although the program has used up its descriptors.

use core::ffi::{c_int, c_void};
use core::ptr;

use crate::sys::{Errno, Mapping};

const STACK_LEN: usize = 256 << 10;

type Work<'a> = &'a mut dyn FnMut() -> Result<(), Errno>;

/// Runs `work`. If that finds no free descriptor, runs it again in a task that shares our memory and has a
/// copy of our descriptors, of which it can close one. So `work` must keep no descriptor, and must not ask
/// for its pid. The program gets no SIGCHLD, and its `wait` does not see the task.
pub fn with_descriptor(work: Work) -> Result<(), Errno> {
    extern "C" fn task(job: *mut c_void) -> c_int {
        // SAFETY: it is the pair below, whose thread is stopped until this returns.
        unsafe {
            let (work, result) = &mut *job.cast::<(Work, Result<(), Errno>)>();
            libc::syscall(libc::SYS_close, 0);
            *result = work();
        }
        0
    }
    let first = work();
    if first != Err(Errno(libc::EMFILE)) {
        return first;
    }
    let (stack, mut job, mut blocked) = (Mapping::anonymous(STACK_LEN)?, (work, first), 0u64);
    // SAFETY: the stack and the job outlive the task. No handler of the program's runs in it.
    unsafe {
        let mask = |new: *const u64, old: *mut u64| {
            libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, new, old, 8)
        };
        mask(&u64::MAX, &mut blocked);
        let (top, flags) = (stack.start().add(STACK_LEN), libc::CLONE_VM | libc::CLONE_VFORK);
        let pid = libc::clone(task, top.as_ptr().cast(), flags, (&raw mut job).cast());
        if pid > 0 {
            libc::syscall(libc::SYS_wait4, pid, 0usize, libc::__WCLONE, 0usize);
        }
        mask(&blocked, ptr::null_mut());
    }
    job.1
}
