//! Why no model was written.

use std::{fmt, io};

use gputape_engine::Stop;
use gputape_engine::model::Op;
use gputape_tape::text;
use serde::{Deserialize, Serialize};

use crate::model::apart;
use crate::trial;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Trial(#[from] trial::Error),
    #[error(transparent)]
    Apart(#[from] apart::Error),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub(super) cause: Cause,
    /// If the fault lies in frames that may be warm-up, how many to leave out.
    pub(super) warm_up: Option<usize>,
}

/// A call of the recording.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call(u64, String);

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Stopped(String),
    #[error("it launches nothing")]
    NoLaunch,
    #[error("no run of launches repeats")]
    NoRepeat,
    #[error("it has {}, counted from 0, and none of them is among those chosen", text::count(*.0, "launch"))]
    NoneChosen(u64),
    #[error(
        "{one} has other sizes, offsets or bytes to fill with than {other}, which has its place in the frame before"
    )]
    Unlike { one: Call, other: Call },
    #[error("{one} launches another kernel than {other}, which has its place in the frame before")]
    OtherKernel { one: Call, other: Call },
    #[error(
        "{0} launches one of the step's kernels where other frames do not, so the frames are not all alike"
    )]
    Irregular(Call),
    #[error("{0} is not part of the step, and changes {1}, which the step reads")]
    Interrupted(Call, String),
    #[error("{0} reads {1}, which holds what a frame before the last one wrote")]
    Delayed(Call, String),
    #[error(
        "{0} gave the same few bytes in every frame, and the program waited for them before it went on, so its later work may depend on them"
    )]
    Unvaried(Call),
    #[error(
        "{given} was the same in every frame, but the program may have computed it from what {result} gave"
    )]
    Derived { given: String, wish: Option<String>, result: Call },
    #[error(
        "{sent} sent what {got} gave, and that never changed, so it may be state or a constant"
    )]
    Dormant { sent: Call, got: Call },
    #[error("the step reads nothing back")]
    NoOutput { written: String },
    #[error("one frame does not show which of its {0} uploads are inputs")]
    NoInput(usize),
    #[error("{option} {wish}: {problem}")]
    Wish { option: String, wish: String, problem: String },
    #[error("in frame {frame} the model does not give what {call} gave for {output}{}", .suspect.as_ref().map_or(String::new(), |it| format!(", maybe because {it} is not part of the step")))]
    Unproven { frame: usize, output: String, call: Call, suspect: Option<Call> },
}

impl Cause {
    fn advice(&self) -> Option<String> {
        const CHOOSE: &str =
            "if the frames before it are warm-up, choose a later step with --launches";
        Some(match self {
            Cause::Stopped(_) | Cause::NoLaunch | Cause::NoneChosen(_) | Cause::Wish { .. } => return None,
            Cause::NoRepeat => "record two or more frames, or choose the step with --launches".into(),
            Cause::Unlike { .. } | Cause::Irregular(_) => "a model repeats one step exactly, so record frames that are alike, or choose one with --launches".into(),
            Cause::OtherKernel { .. } => "if a number that changes is written into its source, have the program pass that as an argument or in memory".into(),
            Cause::Interrupted(_, object) => format!("make that an input with --input NAME={object}, or {CHOOSE}"),
            Cause::Delayed(..) => "choose a step of several frames with --launches".into(),
            Cause::Unvaried(Call(call, _)) => format!("record frames in which they differ, or if it does not, say so with --independent {call}"),
            Cause::Derived { wish: None, result: Call(call, _), .. } => format!("if so, have the program upload it or pass it as an argument, and if not, say so with --independent {call}"),
            Cause::Derived { wish: Some(wish), result: Call(call, _), .. } => format!("if so, make it an input with --input NAME={wish}, and if not, say so with --independent {call}"),
            Cause::Dormant { got: Call(call, _), .. } => format!("record frames in which it changes, or if it is a constant, say so with --independent {call}"),
            Cause::NoOutput { written } => format!("record two or more whole frames, or name an output, such as --output NAME={written}"),
            Cause::NoInput(_) => "record two or more frames, or name them with --input NAME=NUMBER, as `gputape info` numbers them".into(),
            Cause::Unproven { suspect: Some(_), .. } => CHOOSE.into(),
            Cause::Unproven { .. } => "if its floats vary from run to run, record with --keep-results and give --tolerance".into(),
        })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        self.cause.advice().map_or(Ok(()), |advice| write!(f, "; {advice}"))
    }
}

impl std::error::Error for Refusal {}

impl From<Cause> for Refusal {
    fn from(cause: Cause) -> Refusal {
        Refusal { cause, warm_up: None }
    }
}

impl From<Stop> for Refusal {
    fn from(stop: Stop) -> Refusal {
        Cause::Stopped(stop.to_string()).into()
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Refusal {
        Cause::Stopped(format!("cannot write a file: {}", text::cause(&error))).into()
    }
}

impl From<&Op> for Call {
    fn from(op: &Op) -> Call {
        Call(op.call, op.name.into())
    }
}

impl Call {
    pub fn index(&self) -> u64 {
        self.0
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "call {} ({})", self.0, self.1)
    }
}
