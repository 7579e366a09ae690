//! Runs a whole script: once, in a timed loop, or on new inputs.

mod resident;
mod results;
mod suspect;

use std::rc::Rc;
use std::time::Instant;

pub use self::resident::Resident;
pub use self::results::Results;
use super::runner::Runner;
use super::{Action, Error, Script};
use crate::replay::{Report, Tolerance};

/// What new memory holds in the runs that tell a wrong result from an unstable one.
const FILLS: [u8; 3] = [0xa5, 0x5a, 0xa5];

/// Hears which step is about to run.
pub type Progress<'a> = &'a mut dyn FnMut(usize);

/// Gets the index and the bytes of each read.
pub type Reads<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Result<(), Error>;

/// Runs the first `len` steps with new memory objects, loading bytes from the tape as it goes.
/// Returns the nanoseconds from the first launch on.
pub fn stream(
    runner: &mut Runner,
    len: usize,
    progress: Progress,
    reads: Reads,
) -> Result<u64, Error> {
    runner.resident = false;
    runner.release_all()?;
    let mut start = None;
    for index in 0..len {
        progress(index);
        if start.is_none() && matches!(runner.script.steps[index].action, Action::Launch(_)) {
            start = Some(runner.finish().map(|()| Instant::now())?);
        }
        runner.step(index)?.map(|bytes| reads(index, &bytes)).transpose()?;
    }
    runner.finish()?;
    Ok(start.map_or(0, |start| start.elapsed().as_nanos() as u64))
}

/// If any result was wrong, runs the first `len` steps a few times more to see whether it stays so.
pub fn look_again(
    runner: &mut Runner,
    len: usize,
    results: &mut Results,
    progress: Progress,
) -> Result<(), Error> {
    for fill in FILLS {
        if results.has_suspects() {
            runner.fill = fill;
            stream(runner, len, progress, &mut |index, bytes| {
                results.see_again(index, bytes, fill);
                Ok(())
            })?;
        }
    }
    runner.fill = 0;
    Ok(())
}

pub struct Options<'a> {
    pub runs: u64,
    pub tolerance: Option<Tolerance>,
    /// New bytes for some inputs, by their index. The results are then not the tape's to check.
    pub inputs: &'a [(usize, Vec<u8>)],
    pub outputs: &'a [usize],
    /// The script as it was recorded, if the runner's has been edited.
    pub original: Option<Rc<Script>>,
}

pub struct Played {
    pub report: Report,
    /// How long each run took from its first launch on, in nanoseconds.
    pub times: Vec<u64>,
    /// Those that were asked for, as the last run left them.
    pub outputs: Vec<Vec<u8>>,
}

pub fn play(mut runner: Runner, options: &Options, progress: Progress) -> Result<Played, Error> {
    let script = runner.script.clone();
    let (mut results, mut report) = (Results::new(&script, options.tolerance), Report::default());
    let (mut times, mut outputs) = (Vec::new(), Vec::new());
    runner.build_all()?;
    let is_checked = options.inputs.is_empty();
    let mut see = |index, bytes: &[u8]| if is_checked { results.see(index, bytes) } else { Ok(()) };
    if Resident::fits(&runner) || !is_checked || !options.outputs.is_empty() {
        let mut resident = Resident::new(runner)?;
        options.inputs.iter().try_for_each(|(index, bytes)| resident.set_input(*index, bytes))?;
        for _ in 0..options.runs {
            times.push(resident.timed_run(progress)?);
            resident.reads().try_for_each(|(index, bytes)| see(index, bytes))?;
        }
        for &index in options.outputs {
            outputs.push(resident.output(index)?.to_vec());
        }
        if outputs.is_empty() {
            resident.check_complete()?;
        }
        runner = resident.into_runner();
    } else {
        for _ in 0..options.runs {
            times.push(stream(&mut runner, script.steps.len(), progress, &mut see)?);
        }
        report.remarks.push("the tape's memory does not fit at once, so the times include loading it and checking results".into());
    }
    look_again(&mut runner, script.steps.len(), &mut results, progress)?;
    if let Some(original) = &options.original {
        results.hold_to_original(|see| {
            let mut runner = runner.beside(original.clone())?;
            [0].into_iter().chain(FILLS).try_for_each(|fill| {
                runner.fill = fill;
                let reads = &mut |index, bytes: &[u8]| {
                    see(index, bytes, fill);
                    Ok(())
                };
                stream(&mut runner, script.steps.len(), progress, reads).map(drop)
            })
        })?;
    }
    results.add_to(&mut report);
    if !is_checked {
        report.remarks.push("with new inputs, no result is checked against the tape".into());
    }
    report.devices = vec![runner.device.title()];
    report.limits = script.limits.iter().cloned().collect();
    let calls = script.steps.chunk_by(|one, next| one.call == next.call).count() as u64;
    (report.calls, report.launches) =
        (calls * options.runs, script.launches().count() as u64 * options.runs);
    Ok(Played { report, times, outputs })
}
