//! Replays one tape at the right level, under a [`supervisor`], and gives a [`Verdict`].

pub mod edits;
mod elsewhere;
pub mod junit;
mod kernel;
pub mod nop;
pub mod opencl;
pub mod plain;
pub mod supervisor;
pub mod verdict;

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use gputape_backend_opencl::replay::Tolerance;
use gputape_backend_opencl::script::Edits;
pub use gputape_host::{Level, level_of};
use gputape_ioctl::host::replay::Wait;
use gputape_tape::Tape;
use tempfile::TempDir;

pub use self::verdict::Verdict;
use crate::ports::{Binding, Output, Ports};
use crate::terminal::Paint;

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
    pub edits: &'a Edits,
    pub inputs: &'a [Binding],
    pub outputs: &'a [Binding],
    /// An empty folder.
    pub scratch: &'a Path,
    pub paint: Paint,
}

impl<'a> Request<'a> {
    /// One plain replay.
    pub fn new(file: &'a Path, scratch: &'a Path) -> Request<'a> {
        static NO_EDITS: Edits =
            Edits { sources: Vec::new(), build_options: None, local_sizes: Vec::new() };
        Request {
            file,
            level: None,
            device: None,
            tolerance: None,
            timeout: None,
            runs: None,
            wait: Wait::Each,
            edits: &NO_EDITS,
            inputs: &[],
            outputs: &[],
            scratch,
            paint: Paint::stdout(),
        }
    }

    fn has_ports(&self) -> bool {
        !self.inputs.is_empty() || !self.outputs.is_empty()
    }

    /// The index and the bytes of each `--input`.
    fn read_inputs(&self, ports: &Ports) -> Result<Vec<(usize, Vec<u8>)>, String> {
        crate::ports::read_inputs(self.inputs, ports).map_err(|error| error.to_string())
    }

    /// Where each `--output` goes.
    fn output_files(&self, ports: &Ports, pid: u32) -> Result<Vec<Output>, String> {
        self.outputs.iter().map(|output| output.destination(ports, pid)).collect()
    }
}

/// A temporary folder that goes even if a signal ends the command.
pub fn scratch() -> Result<TempDir> {
    let scratch = gputape_host::scratch()?;
    crate::output::litter::remove_if_interrupted(scratch.path());
    Ok(scratch)
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("write a number of seconds".into())
}

/// Makes the one pass that a replay has asked this new process for, through the file `asked`.
pub fn later_pass(tape: &Tape, request: &Request, asked: &Path) -> Result<u8> {
    match elsewhere::Pass::asked_in(asked) {
        Some(pass) => kernel::later_pass(tape, request, pass, asked),
        None => opencl::later_pass(tape, request, asked),
    }
}

pub fn run(tape: &Rc<Tape>, request: &Request) -> Result<Verdict> {
    match request.level.unwrap_or_else(|| level_of(tape)) {
        Level::Opencl
            if request.runs.is_some() || request.has_ports() || !request.edits.is_empty() =>
        {
            plain::run(tape, request)
        }
        Level::Opencl => opencl::run(tape, request),
        Level::Kernel => kernel::run(tape, request),
    }
}
