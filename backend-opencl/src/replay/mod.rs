//! Runs a tape's OpenCL calls on a real driver, and checks what comes back.
//!
//! A [`survey`] reads the tape once without a driver. A [`pass`] then streams it through one.
//! Only if a result differs are there more passes, to tell a wrong result from an unstable one.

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
mod observation;
mod pass;
mod plain;
mod pointers;
mod programs;
mod recipe;
mod references;
mod report;
mod statuses;
mod survey;
mod svm;
mod tally;
mod tolerance;
mod transfers;
mod views;
mod waits;
mod writers;

use std::path::Path;
use std::time::{Duration, Instant};

use gputape_tape::Tape;

use self::checks::Checks;
pub use self::devices::{Device, Machine, title};
pub(crate) use self::headers::{include_option, layout};
pub use self::library::Platform;
use self::pass::Pass;
pub(crate) use self::pointers::Space;
pub(crate) use self::recipe::{Builder, Failure, Made};
pub use self::report::{Cause, Difference, Mismatch, Outcome, Refusal, Report, Writer};
use self::survey::Survey;
use self::tally::Tally;
pub use self::tolerance::Tolerance;
use crate::model::Call;

/// What fresh memory holds in each pass after the first, which leaves it as the driver gives it.
/// A repeated byte tells a race from a read of uninitialised memory.
const FILLS: [u8; 11] = [0xa5, 0x5a, 0xa5, 0x00, 0xff, 0xa5, 0x5a, 0x00, 0xff, 0xa5, 0x5a];

/// The fill whose pass runs in a new process. What a kernel leaves in padding comes from its stack
/// or from an address, and is the same in every pass of one process.
const ELSEWHERE: usize = 2;

/// The passes up to that one always run. The rest run while they have taken less than this.
const TIME_FOR_MORE_PASSES: Duration = Duration::from_secs(2);

pub struct Options<'a> {
    /// An index into [`Machine::devices`], or part of a name.
    pub device: Option<&'a str>,
    pub tolerance: Option<Tolerance>,
    /// An empty folder for the headers that builds include.
    pub scratch: &'a Path,
}

/// Hears how far a replay has got.
pub trait Progress {
    /// A pass over `calls` calls starts. The first is number 1.
    fn pass(&mut self, number: usize, calls: u64, devices: &[&Device]);
    /// The replay is about to issue this call, or to wait as it did.
    fn call(&mut self, call: &Call);
    /// It is about to wait for what is still running after the last call.
    fn end(&mut self);
    /// Has a newly started process run [`later_pass`] on the same tape, and returns what that gave.
    fn elsewhere(&mut self, request: &[u8]) -> Option<Vec<u8>>;
}

pub fn replay(
    tape: &Tape,
    options: &Options,
    progress: &mut dyn Progress,
) -> Result<Report, Refusal> {
    if options.tolerance.is_some() && !tape.facts.keeps_results() {
        return Err(Refusal::NoResultsKept);
    }
    let survey = Survey::of(tape);
    let mut report = Report {
        limits: survey.limits.iter().chain(&tape.facts.limits).cloned().collect(),
        ..Report::default()
    };
    if survey.calls == survey.other_calls {
        return if survey.calls == 0 { Ok(report) } else { Err(Refusal::NotOpenCl) };
    }
    let stage = Stage::new(tape, &survey, options)?;
    let mut checks = Checks::new(options.tolerance);
    let tally = stage.run(1, &mut checks, progress)?;
    let start = Instant::now();
    for (index, fill) in FILLS.into_iter().enumerate() {
        if !checks.has_suspects()
            || tally.abandoned
            || index > ELSEWHERE && start.elapsed() > TIME_FOR_MORE_PASSES
        {
            break;
        }
        let wanted = checks.wanted();
        let request = (index == ELSEWHERE).then(|| observation::encode_request(fill, &wanted));
        checks.start_later_pass(fill, wanted);
        match request.and_then(|request| observation::decode(progress.elsewhere(&request)?)) {
            Some(observations) => checks.observations = observations,
            None => drop(stage.run(index + 2, &mut checks, progress)?),
        }
        for seen in std::mem::take(&mut checks.observations) {
            checks.learn(seen);
        }
    }
    report.devices = stage.devices.iter().map(|device| device.title()).collect();
    tally.add_to(&mut report);
    checks.add_to(&mut report);
    report.differences.sort_by_key(|difference| difference.call);
    Ok(report)
}

/// Runs the pass that [`Progress::elsewhere`] asks for.
pub fn later_pass(
    tape: &Tape,
    options: &Options,
    request: Vec<u8>,
    progress: &mut dyn Progress,
) -> Option<Vec<u8>> {
    let (fill, wanted) = observation::decode_request(request)?;
    let (survey, mut checks) = (Survey::of(tape), Checks::new(None));
    checks.start_later_pass(fill, wanted);
    Stage::new(tape, &survey, options).ok()?.run(ELSEWHERE + 2, &mut checks, progress).ok()?;
    Some(observation::encode(&checks.observations))
}

/// What every pass shares.
struct Stage<'a> {
    tape: &'a Tape,
    survey: &'a Survey,
    scratch: &'a Path,
    targets: Vec<devices::Target<'a>>,
    devices: Vec<&'a Device>,
}

impl<'a> Stage<'a> {
    fn new(
        tape: &'a Tape,
        survey: &'a Survey,
        options: &Options<'a>,
    ) -> Result<Stage<'a>, Refusal> {
        // Never dropped, because a driver's threads may outlive a replay that gave up waiting for them.
        let machine: &Machine = Box::leak(Box::new(Machine::open()?));
        let targets = machine.choose(survey, options.device)?;
        let mut devices: Vec<_> = targets.iter().map(|target| target.device).collect();
        devices.sort_by_key(|device| device.index);
        devices.dedup_by_key(|device| device.index);
        Ok(Stage { tape, survey, scratch: options.scratch, targets, devices })
    }

    fn run(
        &self,
        number: usize,
        checks: &mut Checks,
        progress: &mut dyn Progress,
    ) -> Result<Tally, Refusal> {
        progress.pass(number, self.survey.calls, &self.devices);
        let mut runs = std::iter::once(None).chain(self.survey.heirs.keys().copied().map(Some));
        runs.try_fold(Tally::default(), |tally, heir| {
            Pass::new(self.tape, self.survey, &self.targets, checks, self.scratch, tally)
                .run(heir, progress)
        })
    }
}
