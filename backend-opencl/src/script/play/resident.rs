//! Keeps a script's objects on the device and its bytes in memory, so that a run allocates nothing.
//!
//! Only steps that pass bytes through the host, from a map or from an unfinished read, still do.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use gputape_tape::Ranges;

use crate::api::info::CL_DEVICE_GLOBAL_MEM_SIZE;
use crate::script::feedback::{self, Feedback};
use crate::script::ports::Ports;
use crate::script::runner::{Runner, Staged};
use crate::script::{Access, Action, Error, Kind, MemoryId, Script, Step};

/// More than this of uploads and results is not held in memory unless the user asks for it.
const MAX_HOST_BYTES: u64 = 2 << 30;

pub struct Resident {
    /// First, so that it waits for the device before the staged bytes go.
    runner: Runner,
    pub ports: Ports,
    script: Rc<Script>,
    /// What each step uploads or reads back.
    staged: Vec<Staged>,
    /// The index of the first launch, or 0.
    first_launch: usize,
    /// The objects that start blank, and that some step writes.
    blanks: Vec<MemoryId>,
    /// Whether a run must repeat each step, because the bytes that it leaves do not last.
    is_repeated: Vec<bool>,
    /// Whether each step is an upload that the device does not have yet.
    is_stale: Vec<bool>,
    /// Whether the user has given each step's bytes.
    is_given: Vec<bool>,
    /// Whether the user has said that each step rests on no result.
    is_trusted: Vec<bool>,
    /// The number of steps whose results later work may rest on.
    horizon: usize,
    /// Known once a run on the recorded inputs has shown what those results are.
    feedback: Option<Feedback>,
    has_inputs: bool,
    has_run: bool,
}

impl Resident {
    pub fn fits(runner: &Runner) -> bool {
        let script = &runner.script;
        let (mut on_device, mut on_host) = (0u64, 0u64);
        for step in &script.steps {
            match &step.action {
                Action::Create { memory, .. } if script[*memory].parent.is_none() => {
                    on_device = on_device.saturating_add(script[*memory].size)
                }
                Action::Write(place, _) | Action::Read(crate::script::Read { place, .. }) => {
                    on_host = on_host.saturating_add(place.size())
                }
                _ => {}
            }
        }
        on_host <= MAX_HOST_BYTES
            && on_device <= runner.device.answers.number(CL_DEVICE_GLOBAL_MEM_SIZE) / 2
    }

    /// Builds every kernel, and loads every upload from the tape.
    pub fn new(mut runner: Runner) -> Result<Resident, Error> {
        let script = runner.script.clone();
        runner.resident = true;
        runner.build_all()?;
        let count = script.steps.len();
        let blanks = script.steps.iter().filter_map(|step| match step.action {
            Action::Create { memory, blank: true } => Some(memory),
            _ => None,
        });
        Ok(Resident {
            ports: Ports::of(&script),
            staged: (0..count).map(|index| runner.stage(index)).collect::<Result<_, _>>()?,
            first_launch: script.steps.iter().position(|step| step.launch().is_some()).unwrap_or(0),
            blanks: blanks.collect(),
            is_repeated: repeated(&script),
            is_stale: vec![true; count],
            is_given: vec![false; count],
            is_trusted: vec![false; count],
            horizon: feedback::horizon(&script),
            feedback: None,
            has_inputs: false,
            has_run: false,
            runner,
            script,
        })
    }

    pub fn into_runner(self) -> Runner {
        self.runner
    }

    /// Makes each [timed run](Self::timed_run) move the bytes of maps as quickly as the program did.
    /// No input may be set afterwards.
    pub(super) fn pin_maps(&mut self) {
        // Addresses among the bytes would have to be translated.
        if self.script.memories.iter().all(|it| !matches!(it.kind, Kind::Svm { .. })) {
            self.staged.iter_mut().enumerate().for_each(|(index, it)| self.runner.pin(index, it));
        }
    }

    /// Gives an input new bytes for every later run.
    pub fn set_input(&mut self, index: usize, bytes: &[u8]) -> Result<(), Error> {
        let count = self.ports.inputs.len();
        let port = self.ports.inputs.get(index).ok_or(Error::NoSuchPort {
            kind: "input",
            index,
            count,
        })?;
        let (step, size) = (port.step, port.place.size());
        if bytes.len() as u64 != size {
            return Err(Error::InputSize { index, size, given: bytes.len() });
        }
        self.staged[step].load(bytes);
        (self.is_stale[step], self.is_given[step], self.has_inputs) = (true, true, true);
        self.feedback.iter_mut().for_each(|feedback| feedback.replace(step));
        Ok(())
    }

    /// Takes the user's word that the program computed nothing in these calls from a result. What it
    /// copied from one is still passed on.
    pub fn assume_independent(&mut self, calls: Range<u64>) {
        for (index, step) in self.script.steps.iter().enumerate() {
            if calls.contains(&step.call) {
                self.is_trusted[index] = true;
                self.feedback.iter_mut().for_each(|feedback| feedback.trust(index));
            }
        }
    }

    /// What the last run read back. It is refused if it rests on something that the program may have
    /// computed from a result that the new inputs have changed.
    pub fn output(&self, index: usize) -> Result<&[u8], Error> {
        let count = self.ports.outputs.len();
        let port = self.ports.outputs.get(index);
        let step = port.ok_or(Error::NoSuchPort { kind: "output", index, count })?.step;
        match self.refusal(step) {
            Some(cause) => Err(Error::Withheld { index, cause: cause.into() }),
            None => Ok(&self.staged[step].bytes),
        }
    }

    /// Fails if the last run left out a launch, for the same reason.
    pub fn check_complete(&self) -> Result<(), Error> {
        let launches = self.script.steps.iter().enumerate().filter(|it| it.1.launch().is_some());
        launches.filter_map(|(index, _)| self.refusal(index)).next().map_or(Ok(()), Err)
    }

    fn refusal(&self, index: usize) -> Option<Error> {
        let input = |step| self.ports.inputs.iter().position(|port| port.step == step);
        Some(self.feedback.as_ref()?.doubt(index)?.explain(&self.script, input))
    }

    /// The index and the bytes of each read of the last run.
    pub fn reads(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let all = self.script.steps.iter().zip(&self.staged).enumerate();
        all.filter(|(_, (step, _))| matches!(step.action, Action::Read(_)))
            .map(|(index, (_, staged))| (index, &staged.bytes[..]))
    }

    /// Does the least that gives the outputs: it uploads nothing that is still there, and waits only
    /// at the end and for results that later work may rest on.
    pub fn run(&mut self) -> Result<(), Error> {
        // A later run then has nothing left to allocate.
        self.learn_feedback(&mut |_| ())?;
        self.start()?;
        let outcome = (0..self.script.steps.len()).try_for_each(|index| self.step(index, false));
        self.end(outcome)
    }

    /// Restores memory, and then runs the script as it stands. `progress` hears which step is about
    /// to run. Returns the nanoseconds from its first launch to its end.
    pub fn timed_run(&mut self, progress: &mut dyn FnMut(usize)) -> Result<u64, Error> {
        if self.has_inputs {
            self.learn_feedback(progress)?;
        }
        self.whole_run(progress)
    }

    fn whole_run(&mut self, progress: &mut dyn FnMut(usize)) -> Result<u64, Error> {
        self.start()?;
        let mut time = 0;
        let mut run = || {
            self.clear_blanks()?;
            let mut start = Instant::now();
            for index in 0..self.script.steps.len() {
                if index == self.first_launch {
                    start = self.runner.finish().map(|()| Instant::now())?;
                }
                progress(index);
                self.step(index, true)?;
            }
            self.runner.finish().map(|()| time = start.elapsed().as_nanos() as u64)
        };
        let outcome = run();
        self.end(outcome)?;
        let reads = self.script.steps.iter().zip(&mut self.staged);
        for (_, staged) in reads.filter(|(step, _)| matches!(step.action, Action::Read(_))) {
            // SAFETY: our runner has just finished.
            unsafe { staged.collect() };
        }
        Ok(time)
    }

    /// Runs on the recorded inputs, because a tape may have only the hashes of its results.
    fn learn_feedback(&mut self, progress: &mut dyn FnMut(usize)) -> Result<(), Error> {
        if self.horizon == 0 || self.feedback.is_some() {
            return Ok(());
        }
        let given = (0..self.staged.len()).filter(|&index| self.is_given[index]);
        let recorded = given.map(|index| Ok((index, self.runner.stage(index)?)));
        let mut others = recorded.collect::<Result<Vec<_>, Error>>()?;
        let mut swap = |staged: &mut [Staged]| {
            others.iter_mut().for_each(|(index, other)| std::mem::swap(&mut staged[*index], other))
        };
        swap(&mut self.staged);
        let outcome = self.whole_run(progress);
        swap(&mut self.staged);
        outcome?;
        let mut usual = vec![None; self.staged.len()];
        for (index, bytes) in self.reads().filter(|read| read.0 < self.horizon) {
            usual[index] = Some(bytes.to_vec());
        }
        let mut has_variables = vec![false; self.script.programs.len()];
        for program in self.script.launches().map(|it| self.script.kernels[it.kernel].program) {
            has_variables[program] = self.runner.has_variables(program)?;
        }
        let mut feedback = Feedback::new(&self.script, usual, &has_variables)?;
        (0..self.staged.len()).filter(|&it| self.is_trusted[it]).for_each(|it| feedback.trust(it));
        (0..self.staged.len()).filter(|&it| self.is_given[it]).for_each(|it| feedback.replace(it));
        self.feedback = Some(feedback);
        // What a kernel leaves unwritten must not be the recorded answer either.
        self.is_stale.fill(true);
        self.clear_blanks()
    }

    fn clear_blanks(&mut self) -> Result<(), Error> {
        self.blanks.iter().filter(|_| self.has_run).try_for_each(|&id| self.runner.clear(id))
    }

    fn start(&mut self) -> Result<(), Error> {
        self.feedback.iter_mut().for_each(Feedback::start_run);
        self.runner.reset_variables()
    }

    /// Whatever happened, the device must be done with the staged bytes before anyone touches them.
    fn end(&mut self, outcome: Result<(), Error>) -> Result<(), Error> {
        let finished = self.runner.finish();
        outcome.and(finished)?;
        self.has_run = true;
        self.is_stale.fill(false);
        Ok(())
    }

    #[inline]
    fn step(&mut self, index: usize, always: bool) -> Result<(), Error> {
        let is_needed = always || self.is_repeated[index] || self.is_stale[index];
        let (runner, staged) = (&mut self.runner, &mut self.staged);
        let Some(feedback) = self.feedback.as_mut().filter(|_| self.has_inputs) else {
            if is_needed {
                // SAFETY: `end` waits before the bytes can change.
                unsafe { runner.enqueue(index, &mut staged[index]) }?;
            }
            return Ok(());
        };
        let action = &self.script.steps[index].action;
        let is_copy = feedback.is_copy(index);
        // A kernel could run out of bounds, or for ever, on values that do not belong together.
        let is_work = matches!(action, Action::Launch(_) | Action::Command(_));
        if !feedback.admit(index, staged) && is_work {
            return Ok(());
        }
        if is_copy {
            if let Action::Patch { place, .. } = action {
                staged[index].load(&runner.read(*place)?);
            }
            staged[index].reload();
            feedback.pass_on(index, staged);
        }
        if is_needed || is_copy || feedback.watches(index) {
            // SAFETY: as above, and a watched read is waited for before its bytes are looked at.
            unsafe { runner.enqueue(index, &mut staged[index]) }?;
        }
        if feedback.watches(index) {
            runner.finish()?;
            feedback.see(index, &staged[index].bytes);
        }
        Ok(())
    }
}

/// The steps that matter once a first run has been made. An upload does not, if nothing else writes
/// those bytes.
fn repeated(script: &Script) -> Vec<bool> {
    let has_pointers = script.memories.iter().any(|it| matches!(it.kind, Kind::Svm { .. }));
    let span = |step: &Step, memory: MemoryId| match step.action {
        Action::Write(place, _) => place.span(&script[memory]).0,
        _ => script[memory].span.clone(),
    };
    // The bytes of each root that one step writes, and that several do or that a kernel does.
    let (mut once, mut again) =
        (HashMap::<MemoryId, Ranges>::new(), HashMap::<MemoryId, Ranges>::new());
    for step in &script.steps {
        for used in step.uses().iter().filter(|used| used.access == Access::Writes) {
            let (root, span) = (script[used.memory].root, span(step, used.memory));
            let written = once.entry(root).or_default();
            if written.overlaps(&span) {
                again.entry(root).or_default().add(span.clone());
            }
            written.add(span);
        }
    }
    let is_needed = |step: &Step| match &step.action {
        Action::Write(place, _) => {
            again
                .get(&script[place.memory].root)
                .is_some_and(|again| again.overlaps(&span(step, place.memory)))
                || has_pointers
        }
        Action::Create { .. } | Action::Release(_) => has_pointers,
        Action::Read(read) => !read.silent || read.slot.is_some(),
        Action::Finish => false,
        _ => true,
    };
    script.steps.iter().map(is_needed).collect()
}
