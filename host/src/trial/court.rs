//! Starts workers, and keeps the user informed while they work.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use gputape_tape::Tape;

use super::Job;
use super::service::{Request, serve};
use crate::remote::{self, Machine, Manner};
use crate::worker::{Position, Worker};

/// Hears how work is going. `()` ignores it all.
pub trait Audience {
    /// The first pass is about to run on these devices.
    fn started(&mut self, _devices: &[String]) {}

    /// A pass, counted from 1, has been at one place for `waited`.
    fn waiting(&mut self, _pass: usize, _position: &Position, _waited: Duration) {}

    /// A line that the driver or a kernel printed.
    fn printed(&mut self, _line: &[u8]) {}

    fn is_interrupted(&self) -> bool {
        false
    }
}

impl Audience for () {}

/// Shows nothing of work that repeats what the user has seen.
pub(crate) struct Quiet<'a>(pub &'a dyn Audience);

impl Audience for Quiet<'_> {
    fn is_interrupted(&self) -> bool {
        self.0.is_interrupted()
    }
}

/// Where workers come from.
pub struct Court<'a> {
    /// A `gputape` to run with the argument `worker`. Without one, every worker is a fork.
    pub program: Option<PathBuf>,
    /// If that is an interpreter, the arguments that make it run a worker.
    pub script: Vec<OsString>,
    /// Variables for the workers alone.
    pub environment: Vec<(OsString, OsString)>,
    pub audience: &'a mut dyn Audience,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// The quickest, since a fork has the tape open already.
    Fork,
    /// A new program, which has other addresses and other leftovers on its stack.
    Fresh,
    /// The same, with its libraries away from where a program usually has its mappings.
    Elsewhere,
}

impl<'a> Court<'a> {
    pub fn new(program: Option<PathBuf>, audience: &'a mut dyn Audience) -> Court<'a> {
        Court { program, script: Vec::new(), environment: Vec::new(), audience }
    }

    /// The same with another audience.
    pub(crate) fn before<'b>(&self, audience: &'b mut dyn Audience) -> Court<'b> {
        let (program, script) = (self.program.clone(), self.script.clone());
        Court { program, script, environment: self.environment.clone(), audience }
    }

    /// Starts a worker, and asks it to open a job.
    pub(crate) fn start(&self, tape: &Rc<Tape>, job: &Job, start: Start) -> io::Result<Worker> {
        self.start_with(&[], tape, job, start)
    }

    /// The same, with `arguments` for a worker that is not a fork.
    pub(crate) fn start_with(
        &self,
        arguments: &[&str],
        tape: &Rc<Tape>,
        job: &Job,
        start: Start,
    ) -> io::Result<Worker> {
        let mut job = Box::new(job.clone());
        let manner = Manner {
            arguments: arguments.iter().map(ToString::to_string).collect(),
            environment: self.environment.clone(),
            is_elsewhere: start == Start::Elsewhere,
        };
        let program =
            self.program.as_ref().filter(|_| start != Start::Fork || !self.environment.is_empty());
        let mut worker = match (Machine::named_by(job.device.as_deref()), program) {
            (Some((machine, device)), _) => {
                job.device = device;
                remote::start(&machine, tape, &mut job, manner)?
            }
            (None, None) => Worker::fork(|channel| serve(Some(tape.clone()), channel))?,
            (None, Some(program)) => {
                // A name such as /dev/stdin means something else to the worker.
                job.file = std::fs::canonicalize(&job.file)?.into();
                Worker::spawn(manner.command(program, &self.script))?
            }
        };
        worker.send(&Request::Open(job));
        Ok(worker)
    }
}

/// Takes the whole lines off the front of some output, or with `all`, everything.
pub(crate) fn take_lines(output: &mut Vec<u8>, all: bool, mut see: impl FnMut(&[u8])) {
    /// A longer line is given in pieces.
    const MAX_LINE: usize = 64 << 10;
    let whole = || output.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
    let len = if all || output.len() > MAX_LINE { output.len() } else { whole() };
    output[..len]
        .split_inclusive(|&byte| byte == b'\n')
        .for_each(|line| see(line.strip_suffix(b"\n").unwrap_or(line)));
    output.drain(..len);
}
