//! What a backend gives to `gputape model` and to the runtime. All that they decide is in the host library.
//!
//! A backend shows a recording as a list of [`Op`]s, which a [`Recording`] runs. It turns a [`Plan`] into a
//! model's tape, and runs that with a [`Stepper`].

mod manifest;

use std::fs::File;
use std::ops::Range;
use std::rc::Rc;

pub use self::manifest::{Argument, MANIFEST, Manifest, Passed, Port, Slot, State};
use crate::{Element, Stop};

/// One thing that the program had the device do.
#[derive(Clone)]
pub struct Op {
    /// The index and the name of its call.
    pub call: u64,
    pub name: &'static str,
    pub kind: Kind,
    /// Equal for launches of one kernel, and for other ops of one kind.
    pub family: u64,
    /// Equal for ops that differ only in their memory, in the bytes that they move, and in their values.
    pub form: u64,
    /// A transfer has one.
    pub operands: Vec<Operand>,
    /// A launch's arguments that are plain bytes.
    pub values: Vec<Rc<[u8]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It can be cut into parts if its bytes lie in one row.
    Upload {
        is_linear: bool,
    },
    Download,
    /// With its number.
    Launch(u64),
    /// A copy or a fill.
    Other,
}

#[derive(Clone, Copy)]
pub struct Operand {
    /// Objects that share bytes have the same number.
    pub memory: usize,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Reads,
    /// It may also read, and may leave any part as it was.
    MayWrite,
    /// It reads the memory and writes it.
    Updates,
    /// It writes all of the memory, whatever that held.
    Replaces,
}

/// One operand of one op, by their indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub op: usize,
    pub operand: usize,
}

/// What people know an op by.
#[derive(Default)]
pub struct Details {
    pub kernel: Option<String>,
    /// A transfer's number among the inputs or the outputs that `gputape info` lists.
    pub listed: Option<usize>,
    pub operands: Vec<About>,
    pub values: Vec<About>,
    /// The bytes that a fill repeats.
    pub pattern: Option<Rc<[u8]>>,
}

/// An operand or a value. A transfer's operand is only the bytes that it moves.
#[derive(Clone, Default)]
pub struct About {
    /// Such as `buffer#3`.
    pub object: Option<String>,
    /// Its index among a kernel's parameters, and its name.
    pub parameter: Option<(usize, String)>,
    pub size: u64,
    /// If the backend has only inferred that size, the most that it can be.
    pub room: Option<u64>,
    /// Whether it is all of its memory.
    pub is_whole: bool,
    pub element: Option<Element>,
    /// Only an image has one.
    pub shape: Option<Vec<u64>>,
    /// For a value, the first call that gave it to this parameter, if the backend knows.
    pub since: Option<u64>,
}

/// A recording on a device. Its ops run in their order.
pub trait Recording {
    fn details(&self, op: usize) -> Details;

    /// Runs all that comes before an op, so that its memory can be looked at.
    fn reach(&mut self, op: usize) -> Result<(), Stop>;

    /// Runs the op that was last reached, which may be done again. A transfer gives its bytes.
    fn run(&mut self) -> Result<Vec<u8>, Stop>;

    /// What an operand of that op holds.
    fn read_operand(&mut self, operand: usize) -> Result<Vec<u8>, Stop>;

    /// All of the memory of one of those.
    fn read(&mut self, memory: usize) -> Result<Vec<u8>, Stop>;

    /// Replaces it. Bytes that are missing are zeros, and those that do not fit are left out.
    fn write(&mut self, memory: usize, bytes: Vec<u8>) -> Result<(), Stop>;

    /// Writes a model's tape to an empty file.
    fn save(&mut self, plan: Plan, file: File) -> Result<(), Stop>;
}

/// A model, in terms of the recording that it is cut from.
#[derive(Default)]
pub struct Plan {
    /// What memory holds before the first step, as for [`Recording::write`]. All other memory has zeros.
    pub contents: Vec<(usize, Vec<u8>)>,
    /// Uploads that follow those, and that no step need repeat.
    pub once: Vec<Upload>,
    pub step: Vec<Part>,
    /// At its end, all at once, the second memory of each pair gets what the first holds.
    pub moves: Vec<(usize, usize)>,
    /// The text of the [`MANIFEST`] note.
    pub manifest: String,
}

pub enum Part {
    Upload(Upload),
    /// With its size, which is the operand's own unless that has [room](About::room).
    Download(Site, u64),
    /// Any other op, with these values.
    Work(usize, Vec<Rc<[u8]>>),
}

pub struct Upload {
    pub site: Site,
    /// Which of the operand's bytes it writes.
    pub range: Range<u64>,
    pub bytes: Vec<u8>,
}

/// A model on a device. Its step's uploads, downloads and launches are each counted from 0.
pub trait Stepper {
    /// The bytes that an upload sends. At first they are the tape's. They stay at one address.
    fn upload(&mut self, upload: usize) -> Option<&mut [u8]>;

    /// The bytes that a download last brought. They stay at one address too.
    fn download(&self, download: usize) -> Option<&[u8]>;

    /// Gives an upload its part of a download. The caller has seen that it fits.
    fn pass(&mut self, passed: &Passed);

    /// The bytes that a launch gets for an argument from now on.
    fn argument(&mut self, argument: Argument) -> Option<&mut [u8]>;

    /// Runs the step on to just before an upload, or else to its end, and waits for the device.
    fn run(&mut self, until: Option<usize>) -> Result<(), Stop>;

    /// Gives the device's memory its first contents again.
    fn reset(&mut self) -> Result<(), Stop>;
}

/// A backend's part of a model in C.
pub struct CBody {
    /// The text of `model.c`, to which `model_step` is yet to be added.
    pub code: String,
    /// Lines of a Makefile that set `LIBRARIES`.
    pub libraries: &'static str,
}
