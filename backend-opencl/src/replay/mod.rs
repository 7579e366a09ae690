//! Runs a tape's OpenCL calls on a real driver, as the program made them.
//!
//! A [`survey`] reads the tape once without a driver. A [`pass`] then streams it through one.

mod checks;
mod commands;
mod creation;
mod devices;
mod event;
mod foreign;
mod headers;
mod host;
mod issue;
mod kernels;
mod lacks;
mod library;

mod pass;

mod pointers;
mod programs;
mod queries;
mod recipe;
mod recordings;
mod references;

mod refusal;
mod statuses;
mod survey;
mod svm;
mod tally;

mod transfers;
mod views;
mod waits;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use gputape_engine::{Devices, Engine, Observer, Stop, Tally};
use gputape_tape::Tape;

pub(crate) use self::creation::shift_objects;
pub(crate) use self::devices::describe;
pub use self::devices::{Device, Machine, title};
pub(crate) use self::headers::{include_option, layout};
pub use self::library::Platform;
use self::pass::Pass;
pub(crate) use self::pointers::Space;
pub(crate) use self::recipe::{Builder, Failure, Made};
pub use self::refusal::Refusal;
use self::survey::Survey;
use self::tally::Counts;

pub struct Options {
    /// An index into [`Machine::devices`], or part of a name.
    pub device: Option<String>,
    /// An empty folder for the headers that builds include.
    pub scratch: PathBuf,
    /// How long to wait for each launch that the program did not live to see the end of.
    pub limit: Duration,
}

/// The engine that makes the program's own calls.
pub struct Replay {
    tape: Rc<Tape>,
    options: Options,
    /// Never dropped, because a driver's threads may outlive a replay that gave up waiting for them.
    survey: &'static Survey,
    targets: Vec<devices::Target<'static>>,
}

impl Replay {
    pub fn open(tape: Rc<Tape>, options: Options) -> Result<Replay, Refusal> {
        let survey: &Survey = Box::leak(Survey::of(&tape).into());
        let targets = match survey.calls {
            0 => Vec::new(),
            calls if calls == survey.other_calls => return Err(Refusal::NotOpenCl),
            _ => Box::leak(Box::new(Machine::open()?)).choose(survey, options.device.as_deref())?,
        };
        Ok(Replay { tape, options, survey, targets })
    }
}

impl Engine for Replay {
    fn devices(&self) -> Devices {
        describe(self.targets.iter().map(|target| (target.device, target.recorded)))
    }

    fn run(
        &mut self,
        how: &gputape_engine::Pass,
        observer: &mut dyn Observer,
    ) -> Result<Tally, Stop> {
        let mut counts = Counts::default();
        for child in std::iter::once(None).chain(self.survey.forks.keys().copied().map(Some)) {
            counts = Pass::new(self, how, observer, counts).run(child)?;
        }
        let mut tally = counts.into_tally();
        tally.limits = self
            .survey
            .limits
            .iter()
            .chain(&self.tape.facts.limits)
            .map(ToString::to_string)
            .collect();
        let devices: std::collections::BTreeMap<_, _> =
            self.targets.iter().map(|it| (it.device.index, it.device.title())).collect();
        tally.devices = devices.into_values().collect();
        Ok(tally)
    }
}
