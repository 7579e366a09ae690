//! Runs a tape's OpenCL calls on a real driver, and checks what comes back.
//!
//! A [`survey`] reads the tape once without a driver. A [`pass`] then streams it through one.
//! Only if a result differs are there more passes, to tell a wrong result from an unstable one.

mod checks;
mod creation;
mod devices;
mod foreign;
mod host;
mod issue;
mod kernels;
mod lacks;
mod library;
mod pass;
mod programs;
mod report;
mod survey;
mod svm;
mod tolerance;
mod transfers;
mod views;
mod waits;
mod writers;

use std::path::Path;
use std::time::{Duration, Instant};

use gputape_core::builtin;
use gputape_tape::Tape;

use self::checks::Checks;
pub use self::devices::{Device, Machine, title};
use self::pass::{Pass, Tally};
pub use self::report::{Cause, Difference, Mismatch, Outcome, Refusal, Report, Writer};
use self::survey::Survey;
pub use self::tolerance::Tolerance;
use crate::model::Call;

/// What fresh memory holds in each pass after the first, which leaves it as the driver gives it.
/// A repeated byte tells a race from a read of uninitialised memory.
const FILLS: [u8; 11] = [0xa5, 0x5a, 0xa5, 0x00, 0xff, 0xa5, 0x5a, 0x00, 0xff, 0xa5, 0x5a];

/// The first three of those always run. The rest run while they have taken less than this.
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
}

pub fn replay(
    tape: &Tape,
    options: &Options,
    progress: &mut dyn Progress,
) -> Result<Report, Refusal> {
    if options.tolerance.is_some() && tape.facts.options & builtin::KEEP_RESULTS == 0 {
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
    // Never dropped, because a driver's threads may outlive a replay that gave up waiting for them.
    let machine: &Machine = Box::leak(Box::new(Machine::open()?));
    let targets = machine.choose(&survey, options.device)?;
    let mut devices: Vec<_> = targets.iter().map(|target| target.device).collect();
    devices.sort_by_key(|device| device.index);
    devices.dedup_by_key(|device| device.index);

    let mut checks = Checks::new(options.tolerance);
    let mut run = |number: usize, checks: &mut Checks| {
        progress.pass(number + 1, survey.calls, &devices);
        checks.start_pass(number.checked_sub(1).map(|index| FILLS[index]));
        let mut runs = std::iter::once(None).chain(survey.heirs.keys().copied().map(Some));
        runs.try_fold(Tally::default(), |tally, heir| {
            Pass::new(tape, &survey, &targets, checks, options.scratch, tally).run(heir, progress)
        })
    };
    let tally = run(0, &mut checks)?;
    let start = Instant::now();
    for number in 1..=FILLS.len() {
        if !checks.has_suspects()
            || tally.abandoned
            || number > 3 && start.elapsed() > TIME_FOR_MORE_PASSES
        {
            break;
        }
        run(number, &mut checks)?;
    }
    report.devices = devices.iter().map(|device| device.title()).collect();
    tally.add_to(&mut report);
    checks.add_to(&mut report);
    report.differences.sort_by_key(|difference| difference.call);
    Ok(report)
}
