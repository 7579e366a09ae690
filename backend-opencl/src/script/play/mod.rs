//! The engine that runs a whole script: once, in a timed loop, or on new inputs.

mod resident;

use std::ops::Range;
use std::time::Instant;

use gputape_core::content::BLOCK_LEN;
use gputape_engine::{Conditions, Devices, Engine, Observer, Pass, Piece, Recorded, Stop, Tally};
use gputape_tape::MissingContents;

pub use self::resident::Resident;
use super::runner::Runner;
use super::{Action, Blob, Error, Read, Script};
use crate::replay::{describe, shift_objects};

/// Gives a runner that has made no object yet the conditions of a pass.
pub fn set_conditions(runner: &mut Runner, conditions: Conditions) {
    let (platform, context, _) = runner.raw();
    runner.fill = conditions.fill.unwrap_or(0);
    // SAFETY: the runner keeps its context alive.
    unsafe { shift_objects(platform, context, conditions.shift) };
}

/// Tells an observer that step `index` is about to run.
pub fn announce(script: &Script, index: usize, observer: &mut dyn Observer) {
    let step = &script.steps[index];
    observer.call(step.call, step.name);
    if let Some(launch) = step.launch() {
        observer.launch(launch.number, &script.kernels[launch.kernel].name);
    }
}

/// Shows an observer the bytes that step `index` has read, if the tape has a result for it.
pub fn show(
    script: &Script,
    index: usize,
    bytes: &[u8],
    observer: &mut dyn Observer,
) -> Result<(), MissingContents> {
    let (step, contents) = (&script.steps[index], script.tape.contents());
    let (Action::Read(Read { expected: Some(expected), .. }), Some(subject)) =
        (&step.action, &step.subject)
    else {
        return Ok(());
    };
    let recorded: Vec<_> = match expected.whole() {
        Some(_) => expected.hashes(contents)?.into_iter().map(Recorded::Hash).collect(),
        None => expected
            .read(contents)?
            .chunks(BLOCK_LEN)
            .map(|it| Recorded::Bytes(it.into()))
            .collect(),
    };
    let pieces = (0..).step_by(BLOCK_LEN).zip(recorded).zip(bytes.chunks(BLOCK_LEN));
    observer.result(
        subject,
        &mut pieces.map(|((offset, recorded), replayed)| {
            Ok(Piece { offset, recorded, replayed: replayed.into() })
        }),
    )
}

/// If step `index` is a contested patch, shows an observer the words that it is about to write.
pub fn show_contest(
    runner: &Runner,
    index: usize,
    observer: &mut dyn Observer,
) -> Result<(), Error> {
    let (step, contents) = (&runner.script.steps[index], runner.script.tape.contents());
    let (Action::Patch { place, before, after, .. }, Some(subject)) = (&step.action, &step.subject)
    else {
        return Ok(());
    };
    let [before, after] = [before, after].map(|bytes: &Blob| bytes.read(contents));
    let (mut left, before, after) = (runner.read(*place)?, before?, after?);
    for ((ours, before), after) in left.chunks_mut(4).zip(before.chunks(4)).zip(after.chunks(4)) {
        if ours != before {
            ours.copy_from_slice(after);
        }
    }
    let pieces = (0..).step_by(BLOCK_LEN).zip(after.chunks(BLOCK_LEN).zip(left.chunks(BLOCK_LEN)));
    let mut pieces = pieces.filter(|(_, (recorded, left))| recorded != left).peekable();
    if pieces.peek().is_some() {
        observer.result(
            subject,
            &mut pieces.map(|(offset, (recorded, left))| {
                Ok(Piece {
                    offset,
                    recorded: Recorded::Bytes(recorded.into()),
                    replayed: left.into(),
                })
            }),
        )?;
    }
    Ok(())
}

/// Runs step `index` before an observer. A read returns its bytes.
pub fn step(
    runner: &mut Runner,
    index: usize,
    pass: &Pass,
    observer: &mut dyn Observer,
) -> Result<Option<Vec<u8>>, Error> {
    announce(&runner.script, index, observer);
    show_contest(runner, index, observer)?;
    let bytes = runner.step(index)?;
    if let Some(bytes) = &bytes {
        show(&runner.script, index, bytes, observer)?;
    } else if pass.one_by_one {
        runner.finish().map_err(|error| runner.explain(index, error))?;
    }
    Ok(bytes)
}

/// What `runs` runs of the first `len` steps come to.
pub fn tally(runner: &Runner, len: usize, runs: u64) -> Tally {
    let steps = &runner.script.steps[..len];
    Tally {
        devices: vec![runner.device.title()],
        calls: steps.chunk_by(|one, next| one.call == next.call).count() as u64 * runs,
        launches: steps.iter().filter_map(super::Step::launch).count() as u64 * runs,
        limits: runner.script.limits.iter().map(ToString::to_string).collect(),
        ..Tally::default()
    }
}

pub struct Player {
    devices: Devices,
    /// Until the pass takes it.
    runner: Option<Runner>,
    /// Whether the device and the kernels are the recorded ones, so that a call that fails is a finding.
    pub are_calls_recorded: bool,
    /// How many of the steps to run.
    pub len: usize,
    /// New bytes for some inputs, and the outputs that are wanted, by their indices.
    pub inputs: Vec<(usize, Vec<u8>)>,
    pub outputs: Vec<usize>,
    /// Calls in which, the user says, the program computed nothing from a result.
    pub independent: Vec<Range<u64>>,
}

impl Player {
    pub fn new(runner: Runner) -> Player {
        let devices = describe([(runner.device, &runner.script.device)].into_iter());
        Player {
            are_calls_recorded: devices.are_recorded,
            devices,
            len: runner.script.steps.len(),
            runner: Some(runner),
            inputs: Vec::new(),
            outputs: Vec::new(),
            independent: Vec::new(),
        }
    }

    pub fn take_runner(&mut self) -> Runner {
        self.runner.take().expect("a process makes one pass")
    }

    /// The runner, with every kernel built.
    pub fn start(&mut self, pass: &Pass, observer: &mut dyn Observer) -> Result<Runner, Error> {
        let mut runner = self.take_runner();
        set_conditions(&mut runner, pass.conditions);
        let script = runner.script.clone();
        let mut is_built = vec![false; script.kernels.len()];
        for step in &script.steps[..self.len] {
            if let Some(launch) =
                step.launch().filter(|it| !std::mem::replace(&mut is_built[it.kernel], true))
            {
                observer.call(step.call, "clBuildProgram");
                runner.kernel(launch.kernel)?;
            }
        }
        Ok(runner)
    }

    /// Tells a finding from a refusal.
    pub fn stop(&self, error: Error) -> Stop {
        match error {
            // The recorded driver accepted the same work.
            Error::Status { .. } if self.are_calls_recorded => Stop::Failed(error.to_string()),
            error => Stop::Refused(error.to_string()),
        }
    }

    fn play(&mut self, pass: &Pass, observer: &mut dyn Observer) -> Result<Tally, Error> {
        let mut runner = self.start(pass, observer)?;
        let (script, mut tally) = (runner.script.clone(), tally(&runner, self.len, pass.runs));
        // A contested patch must look at memory between two steps.
        let is_contested =
            |step: &super::Step| matches!(step.action, Action::Patch { contested: true, .. });
        let has_contest = script.steps.iter().any(is_contested);
        let has_ports = !self.inputs.is_empty() || !self.outputs.is_empty();
        let is_whole = self.len == script.steps.len() && !pass.one_by_one;
        if !has_ports && (has_contest || !is_whole || !Resident::fits(&runner)) {
            for run in 0..pass.runs {
                observer.run(run);
                tally.runs.push(self.stream(&mut runner, pass, observer)?);
            }
            if pass.runs > 1 {
                let why = if has_contest {
                    "the program shared memory with a running kernel"
                } else {
                    "the tape's memory does not fit at once"
                };
                tally
                    .remarks
                    .insert(format!("{why}, so the times include loading it and checking results"));
            }
            return Ok(tally);
        } else if has_contest && self.inputs.is_empty() {
            self.stream(&mut runner, pass, observer)?;
            runner.release_all()?;
        }
        let mut resident = Resident::new(runner)?;
        self.independent.iter().for_each(|calls| resident.assume_independent(calls.clone()));
        self.inputs.iter().try_for_each(|(index, bytes)| resident.set_input(*index, bytes))?;
        if pass.runs > 1 && !has_ports {
            resident.pin_maps();
        }
        for run in 0..pass.runs {
            observer.run(run);
            tally.runs.push(resident.timed_run(&mut |index| announce(&script, index, observer))?);
            resident
                .reads()
                .try_for_each(|(index, bytes)| show(&script, index, bytes, observer))?;
        }
        for &index in &self.outputs {
            tally.outputs.push(resident.output(index)?.to_vec());
        }
        if self.outputs.is_empty() {
            resident.check_complete()?;
        }
        Ok(tally)
    }

    /// Makes one run with new objects, loading bytes from the tape as it goes. Returns the nanoseconds
    /// from the first launch on.
    fn stream(
        &self,
        runner: &mut Runner,
        pass: &Pass,
        observer: &mut dyn Observer,
    ) -> Result<u64, Error> {
        runner.release_all()?;
        let mut start = None;
        for index in 0..self.len {
            if start.is_none() && runner.script.steps[index].launch().is_some() {
                start = Some(runner.finish().map(|()| Instant::now())?);
            }
            step(runner, index, pass, observer)?;
        }
        runner.finish()?;
        Ok(start.map_or(0, |start| start.elapsed().as_nanos() as u64))
    }
}

impl Engine for Player {
    fn devices(&self) -> Devices {
        self.devices.clone()
    }

    fn run(&mut self, pass: &Pass, observer: &mut dyn Observer) -> Result<Tally, Stop> {
        self.play(pass, observer).map_err(|error| self.stop(error))
    }
}
