//! What every backend's replay has in common. Internal: it may change at any time.
//!
//! An [`Engine`] steps through a tape's work on a device, and shows each result to an [`Observer`].
//! No engine decides whether a result is right: that is the job of the host library's judge.
//!
//! A [`Stepper`] lets its caller make each step of some [`Work`], and look at memory in between.

#![forbid(unsafe_code)]

mod element;
pub mod model;
mod result;
mod stepper;
mod tally;
pub mod work;

use gputape_tape::MissingContents;
use serde::{Deserialize, Serialize};

pub use self::element::Element;
pub use self::result::{History, Key, Piece, Pieces, Recorded, Retyped, Subject, Writer};
pub use self::stepper::{Cut, Resources, Setting, Stepper, Twist};
pub use self::tally::{MAX_LISTED, Status, Tally};
pub use self::work::Work;

pub trait Engine {
    fn devices(&self) -> Devices;

    /// Makes one pass. A process makes only one, so that nothing is left over from another.
    fn run(&mut self, pass: &Pass, observer: &mut dyn Observer) -> Result<Tally, Stop>;
}

/// Hears what an engine does. `()` ignores it all.
pub trait Observer {
    /// The engine is about to make this call, or to wait as it did. Without a name, it is about to
    /// wait for what is still running after the last call.
    fn call(&mut self, _index: u64, _name: &'static str) {}

    /// It is about to make this launch.
    fn launch(&mut self, _number: u64, _kernel: &str) {}

    /// A loop starts this run, counted from 0.
    fn run(&mut self, _number: u64) {}

    /// The device has given a result. An engine may leave out pieces that it knows to be as recorded.
    fn result(&mut self, _subject: &Subject, _pieces: Pieces) -> Result<(), MissingContents> {
        Ok(())
    }
}

impl Observer for () {}

/// What an engine runs on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Devices {
    /// How to introduce each. A kernel driver's device is not known until a pass has opened it.
    pub titles: Vec<String>,
    /// Whether they are the recorded models, with the recorded drivers.
    pub are_recorded: bool,
    /// Whether one is of another type than the recorded one, and so may be far slower.
    pub are_unlike: bool,
    /// Whether fresh memory can hold anything, so that [`Conditions::fill`] applies. A kernel driver
    /// promises zeros.
    pub can_fill: bool,
    /// How many parts a pass has. Each runs in a process of its own.
    pub parts: usize,
}

/// What may differ between two passes without changing what a correct program computes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    /// The byte that fresh memory is filled with. `None` leaves it as the driver gives it.
    pub fill: Option<u8>,
    /// How many unused objects to make first, so that the tape's lie at other addresses.
    pub shift: u32,
}

/// How to make one pass.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pass {
    pub conditions: Conditions,
    /// Which of [`Devices::parts`] to run.
    pub part: usize,
    /// How often to run the work. An engine that cannot loop makes one run, and [`Tally::runs`] shows that.
    pub runs: u64,
    /// Whether to wait for each launch, so that a crash or a hang happens in the launch at fault.
    pub one_by_one: bool,
}

/// Why a pass could not go on.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Stop {
    /// It cannot be done here: there is no device, or it lacks a feature.
    #[error("{0}")]
    Refused(String),
    /// This process has something of its own at an address that the tape needs. Another may not.
    #[error("{0}")]
    Crowded(String),
    /// The device hung, lost its context or failed a call. That is a finding.
    #[error("{0}")]
    Failed(String),
}

impl Stop {
    /// The same, with a text that says more.
    pub fn reworded(self, reword: impl FnOnce(String) -> String) -> Stop {
        match self {
            Stop::Refused(text) => Stop::Refused(reword(text)),
            Stop::Crowded(text) => Stop::Crowded(reword(text)),
            Stop::Failed(text) => Stop::Failed(reword(text)),
        }
    }
}
