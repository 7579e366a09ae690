//! Runs work in a forked child, whose drivers, addresses and environment are its own.

use std::io::{self, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use gputape_tape::{Ending, text};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn run<R: Serialize + DeserializeOwned>(
    work: impl FnOnce() -> Result<R, String>,
) -> Result<R, String> {
    let cannot = |error| format!("cannot start a process: {}", text::cause(&error));
    let (mut reader, mut writer) = io::pipe().map_err(cannot)?;
    // SAFETY: no memory is passed. The child never returns, and `_exit` skips the drivers' destructors.
    let pid = unsafe {
        libc::fflush(std::ptr::null_mut());
        let pid = libc::fork();
        if pid == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            // What kernels print stays out of the caller's output.
            libc::dup2(2, 1);
            let sent = catch_unwind(AssertUnwindSafe(|| postcard::to_stdvec(&work()).ok()));
            let sent = sent.ok().flatten().is_some_and(|bytes| writer.write_all(&bytes).is_ok());
            libc::fflush(std::ptr::null_mut());
            libc::_exit(i32::from(!sent));
        }
        pid
    };
    if pid < 0 {
        return Err(cannot(io::Error::last_os_error()));
    }
    drop(writer);
    let (mut bytes, mut status) = (Vec::new(), 0);
    let _ = reader.read_to_end(&mut bytes);
    // SAFETY: the pid is our child's, and the call writes only to `status`.
    unsafe { libc::waitpid(pid, &mut status, 0) };
    postcard::from_bytes(&bytes).unwrap_or_else(|_| {
        let ending = match libc::WIFSIGNALED(status) {
            true => Ending::Killed(libc::WTERMSIG(status) as u8),
            false => Ending::Exited(libc::WEXITSTATUS(status) as u8),
        };
        Err(format!("the replay {ending}; `gputape replay` names the call"))
    })
}
