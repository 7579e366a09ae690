//! What a worker is asked to run.

use std::ffi::OsString;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use gputape_backend_opencl::script::Edits;
use gputape_engine::Subject;
use gputape_ioctl::host::replay::Wait;
use gputape_tape::text;
use serde::{Deserialize, Serialize};

use crate::Level;
use crate::judge::Tolerance;
use crate::remote::Machine;

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// The tape's path, as the user wrote it.
    pub file: OsString,
    /// An empty folder for the headers that builds include.
    pub scratch: OsString,
    pub level: Level,
    pub device: Option<String>,
    pub form: Form,
    pub edits: Edits,
    pub checking: Checking,
    pub tolerance: Option<Tolerance>,
    pub free: Vec<Free>,
    /// The longest that one step may take, if the user has said.
    pub timeout: Option<Duration>,
    /// How many timed runs to make.
    pub runs: Option<u64>,
    pub wait: Wait,
    /// New bytes for some inputs, and the outputs that are wanted, by their indices.
    pub inputs: Vec<(usize, Vec<u8>)>,
    pub outputs: Vec<usize>,
    /// Calls in which, the user says, the program computed nothing from a result.
    pub independent: Vec<Range<u64>>,
    pub trim: Option<Cut>,
}

/// How OpenCL work is run.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// The program's own calls, unless the job needs a script.
    Calls,
    Script,
    /// A script whose programs are built from source where the tape has it, since a binary would hide the compiler.
    FromSource,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Checking {
    /// The job only runs.
    Off,
    On,
    /// The device is trusted, and its results are to become a baseline.
    Learn,
}

/// The first pass also writes some of the script's steps as a tape.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cut {
    pub kept: Vec<bool>,
    /// How many steps each pass runs.
    pub len: usize,
    pub out: OsString,
}

/// Results that the user declares free to hold anything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Free {
    Call(u64),
    Object(String),
}

#[derive(Debug, thiserror::Error)]
#[error("write a call's number, or an object such as buffer#3, as a report names them")]
pub struct BadFree;

impl Job {
    /// One checked replay.
    pub fn new(file: impl Into<OsString>, scratch: impl Into<OsString>, level: Level) -> Job {
        let (
            device,
            edits,
            tolerance,
            free,
            timeout,
            runs,
            wait,
            inputs,
            outputs,
            independent,
            trim,
        ) = Default::default();
        let (file, scratch, form, checking) =
            (file.into(), scratch.into(), Form::Calls, Checking::On);
        Job {
            file,
            scratch,
            level,
            device,
            form,
            edits,
            checking,
            tolerance,
            free,
            timeout,
            runs,
            wait,
            inputs,
            outputs,
            independent,
            trim,
        }
    }

    /// The other machine that it runs on, if its device names one.
    pub fn machine(&self) -> Option<Machine> {
        Machine::named_by(self.device.as_deref()).map(|(machine, _)| machine)
    }

    pub fn has_ports(&self) -> bool {
        !self.inputs.is_empty() || !self.outputs.is_empty()
    }

    /// Loops, ports and edits need a script.
    pub(super) fn form_used(&self) -> Form {
        let needs_script = self.runs.is_some() || self.has_ports() || !self.edits.is_empty();
        if self.form == Form::Calls && needs_script { Form::Script } else { self.form }
    }

    /// An OpenCL run on new inputs has nothing to be checked against. A kernel driver's starts with a run on the recorded ones.
    pub(super) fn is_checked(&self) -> bool {
        self.checking != Checking::Off && (self.inputs.is_empty() || self.level == Level::Kernel)
    }

    /// The tape's path as a word of a shell command.
    pub(crate) fn file_word(&self) -> String {
        text::command(&[self.file.as_encoded_bytes(), b"\0"].concat())
    }
}

impl Free {
    pub fn covers(&self, subject: &Subject) -> bool {
        match self {
            Free::Call(call) => subject.call == *call,
            // A kernel driver's object has its handle after its name.
            Free::Object(name) => {
                subject.object.as_ref().and_then(|it| it.split(' ').next()) == Some(name)
            }
        }
    }
}

impl FromStr for Free {
    type Err = BadFree;

    fn from_str(text: &str) -> Result<Free, BadFree> {
        let text = text.trim().to_lowercase();
        match text.split_once('#') {
            Some((_, id)) if id.parse::<u64>().is_ok() => Ok(Free::Object(text)),
            _ => {
                text.trim_start_matches("call").trim().parse().map(Free::Call).map_err(|_| BadFree)
            }
        }
    }
}

impl fmt::Display for Free {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Free::Call(call) => write!(f, "call {call}"),
            Free::Object(name) => f.write_str(&text::escape(name)),
        }
    }
}
