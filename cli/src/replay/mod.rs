//! Replays one tape at the right level, under a [`supervisor`], and gives a [`Verdict`].

mod elsewhere;
mod kernel;
pub mod nop;
pub mod opencl;
pub mod supervisor;
pub mod verdict;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use gputape_backend_opencl::replay::Tolerance;
use gputape_kernel::host::replay::Wait;
use gputape_kernel::kinds;
use gputape_tape::{Step, Tape};

pub use self::verdict::Verdict;
use crate::backends;
use crate::terminal::Paint;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Level {
    /// The OpenCL calls, through an OpenCL driver
    Opencl,
    /// The ioctls, on the raw KGSL or i915 device
    #[value(aliases = ["kgsl", "i915", "ioctl"])]
    Kernel,
}

/// How to replay a tape.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub file: &'a Path,
    pub level: Option<Level>,
    pub device: Option<&'a str>,
    pub tolerance: Option<Tolerance>,
    pub timeout: Option<Duration>,
    /// What `--loop` says.
    pub runs: Option<u64>,
    pub wait: Wait,
    /// An empty folder.
    pub scratch: &'a Path,
    pub paint: Paint,
}

/// Makes the one pass that a replay has asked this new process for, through the file `asked`.
pub fn later_pass(tape: &Tape, request: &Request, asked: &Path) -> Result<u8> {
    match elsewhere::Pass::asked_in(asked) {
        Some(pass) => kernel::later_pass(tape, request, pass, asked),
        None => opencl::later_pass(tape, request, asked),
    }
}

pub fn run(tape: &Tape, request: &Request) -> Result<Verdict> {
    match request.level.unwrap_or_else(|| level_of(tape)) {
        Level::Opencl => opencl::run(tape, request),
        Level::Kernel => kernel::run(tape, request),
    }
}

/// OpenCL, unless the GPU's work reached a kernel driver some other way.
pub fn level_of(tape: &Tape) -> Level {
    let (mut has_opencl, mut has_ioctls, mut has_submissions) = (false, false, false);
    for step in tape.timeline() {
        let Step::Enter(call) = step else { continue };
        let kind = call.entry.kind;
        if kind.name.starts_with("clEnqueue") {
            return Level::Opencl;
        }
        has_opencl |= kind.name.starts_with("cl");
        has_ioctls |= kinds::is_shared(kind.id)
            || backends::KERNEL.iter().any(|backend| backend.owns(kind.id));
        has_submissions |= backends::submissions(&call) != 0;
    }
    if has_submissions || has_ioctls && !has_opencl { Level::Kernel } else { Level::Opencl }
}
