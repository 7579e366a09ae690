//! Makes a pass over a kernel driver's tape in a process whose mappings lie somewhere else.
//!
//! An object that shares its address with the CPU needs the one that it had in the program. A
//! forked worker has our own libraries where we have them, which can be just there.

use std::os::unix::process::CommandExt;
use std::path::Path;

use gputape_ioctl::host::replay::Report;
use serde::{Deserialize, Serialize};

use super::Request;
use super::supervisor::later_pass_command;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pass {
    pub part: usize,
    pub number: usize,
    pub runs: u64,
}

impl Pass {
    pub fn asked_in(file: &Path) -> Option<Pass> {
        serde_json::from_slice(&std::fs::read(file).ok()?).ok()
    }

    pub fn make(self, request: &Request) -> Option<Report> {
        let file = request.scratch.join("pass");
        std::fs::write(&file, serde_json::to_vec(&self).ok()?).ok()?;
        let mut again = later_pass_command(&file, request.file).ok()?;
        // SAFETY: both are plain system calls. The old layout maps upwards from far below the usual
        // one. Where a sandbox forbids it, a new process still gets new random addresses.
        unsafe {
            again.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::personality(libc::ADDR_COMPAT_LAYOUT as _);
                Ok(())
            })
        };
        again.status().ok().filter(|status| status.success())?;
        serde_json::from_slice(&std::fs::read(file).ok()?).ok()
    }
}
