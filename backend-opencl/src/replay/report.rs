//! What a replay found, or why it could not run.

use std::ops::Range;
use std::rc::Rc;

use gputape_tape::{Limit, Shown};

use crate::model::Name;

/// A report lists no more differences of one kind than this, and counts the rest.
pub(super) const MAX_LISTED: usize = 1000;

#[derive(Debug, Default)]
pub struct Report {
    pub devices: Vec<String>,
    /// The calls that were issued, and the launches among them that succeeded.
    pub calls: u64,
    pub launches: u64,
    /// Launches that could not be replayed.
    pub launches_left_out: u64,
    /// Results in memory, by outcome. Those within the tolerance are among the matches.
    pub matched: u64,
    pub within_tolerance: u64,
    pub differed: u64,
    pub unstable: u64,
    /// Calls whose status was not the recorded one.
    pub statuses: u64,
    /// The first of those that differ or are unstable.
    pub differences: Vec<Difference>,
    /// What the tape lacks, or says cannot be replayed.
    pub limits: Vec<Limit>,
    pub remarks: Vec<String>,
}

impl Report {
    pub fn differs(&self) -> bool {
        self.differed != 0 || self.statuses != 0
    }
}

#[derive(Clone, Debug)]
pub struct Difference {
    /// The index and name of the call that gave the result.
    pub call: u64,
    pub name: &'static str,
    pub object: Option<Name>,
    /// What last could have written the object.
    pub writer: Option<Writer>,
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
pub struct Writer {
    pub call: u64,
    pub name: &'static str,
    /// The kernel, and its launch counted from 0. A copy passes on those of its source.
    pub kernel: Option<(Rc<str>, u64)>,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Differs(Mismatch),
    /// The result is not a function of the recorded inputs.
    Unstable(Cause),
    Status {
        recorded: Shown,
        replayed: Shown,
        log: Vec<u8>,
    },
}

#[derive(Clone, Debug)]
pub struct Mismatch {
    /// The size of the result.
    pub size: u64,
    /// The first element that differs, or with hashes alone, the first block.
    pub place: Range<u64>,
    /// That element as recorded and as replayed, and how many elements differ.
    pub values: Option<(Shown, Shown, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It changed between two replays that were alike.
    Race,
    /// It changed with what fresh memory held.
    Uninitialised,
    /// The program and a kernel could both write it at once.
    Shared,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "no OpenCL library is installed ({0}); install a loader and a driver, such as Debian's pocl-opencl-icd"
    )]
    NoLibrary(String),
    #[error(
        "this gputape is the static build, which cannot load an OpenCL driver; use the dynamic build: aarch64-linux-android on a phone, or aarch64-unknown-linux-gnu on Linux"
    )]
    StaticBuild,
    #[error(
        "no OpenCL driver here has a device; install one, such as Debian's pocl-opencl-icd, and check OCL_ICD_VENDORS"
    )]
    NoDevice,
    #[error("no device matches \"{0}\"; choose from {1}")]
    UnknownDevice(String, String),
    #[error("\"{0}\" matches several devices; choose by index from {1}")]
    AmbiguousDevice(String, String),
    #[error(
        "--tolerance needs the results themselves, and this tape has only their hashes; record it with --keep-results"
    )]
    NoResultsKept,
    #[error(
        "this tape has no OpenCL calls, and its own calls are not ones that gputape can replay"
    )]
    NotOpenCl,
    #[error(
        "call {call} ({name}) needs {feature}, which {device} lacks; choose another with --device"
    )]
    Lacks { call: u64, name: &'static str, feature: String, device: String },
    #[error(
        "call {call} loads a program binary that was made for {recorded}, not for {device}, and the tape has no source for it; replay on that device, or record with the program's kernel cache empty"
    )]
    Binary { call: u64, recorded: String, device: String },
    #[error("call {call} ({name}) cannot be replayed: {cause}")]
    Cannot { call: u64, name: &'static str, cause: String },
}
