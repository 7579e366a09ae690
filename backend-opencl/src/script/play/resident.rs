//! Keeps a script's objects on the device and its bytes in memory, so that a run allocates nothing.
//!
//! Only steps that pass bytes through the host, from a map or from an unfinished read, still do.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use gputape_tape::Ranges;

use super::Progress;
use crate::api::ask::output;
use crate::api::info::CL_DEVICE_GLOBAL_MEM_SIZE;
use crate::script::ports::Ports;
use crate::script::runner::{Runner, Way, filled_with};
use crate::script::{Access, Action, Error, Kind, MemoryId, Script};

/// More than this of uploads and results is not held in memory unless the user asks for it.
const MAX_HOST_BYTES: u64 = 2 << 30;

pub struct Resident {
    /// First, so that it waits for the device before the buffers go.
    runner: Runner,
    pub ports: Ports,
    script: Rc<Script>,
    buffers: Vec<Buffer>,
    /// The index of the first launch, or 0.
    first_launch: usize,
    /// The objects that start blank, and that some step writes.
    blanks: Vec<MemoryId>,
    /// The steps that a run must repeat, because the bytes that they leave do not last.
    repeated: Vec<usize>,
    /// The other uploads that the device does not have yet.
    stale: Vec<usize>,
    has_run: bool,
    has_pointers: bool,
}

/// What a step uploads or reads back.
#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    /// Whether an upload's bytes are there, and whether their pointers are this process's.
    is_loaded: bool,
    is_real: bool,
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
        let mut buffers = Vec::new();
        for (index, step) in script.steps.iter().enumerate() {
            let bytes = match &step.action {
                Action::Write(_, bytes) => bytes
                    .read(script.tape.contents())
                    .map_err(|missing| runner.explain(index, missing.into()))?,
                Action::Read(read) => filled_with(read.place.size(), 0)?,
                _ => Vec::new(),
            };
            buffers.push(Buffer {
                is_loaded: matches!(step.action, Action::Write(..)),
                bytes,
                is_real: false,
            });
        }
        let blanks = script.steps.iter().filter_map(|step| match step.action {
            Action::Create { memory, blank: true } => Some(memory),
            _ => None,
        });
        let has_pointers =
            script.memories.iter().any(|memory| matches!(memory.kind, Kind::Svm { .. }));
        Ok(Resident {
            ports: Ports::of(&script),
            first_launch: script.steps.iter().position(|step| step.launch().is_some()).unwrap_or(0),
            blanks: blanks.collect(),
            repeated: repeated(&script, has_pointers),
            stale: Vec::with_capacity(buffers.len()),
            has_run: false,
            has_pointers,
            runner,
            script,
            buffers,
        })
    }

    pub fn into_runner(self) -> Runner {
        self.runner
    }

    pub fn set_input(&mut self, index: usize, bytes: &[u8]) -> Result<(), Error> {
        let count = self.ports.inputs.len();
        let port = self.ports.inputs.get(index).ok_or_else(|| {
            Error::Other(format!("there is no input {index}: the tape has {count}"))
        })?;
        if bytes.len() as u64 != port.place.size() {
            return Err(Error::Other(format!(
                "input {index} takes {} bytes, not {}",
                port.place.size(),
                bytes.len()
            )));
        }
        let buffer = &mut self.buffers[port.step];
        buffer.bytes.clear();
        buffer.bytes.extend_from_slice(bytes);
        (buffer.is_loaded, buffer.is_real) = (true, false);
        if self.repeated.binary_search(&port.step).is_err() && !self.stale.contains(&port.step) {
            self.stale.push(port.step);
        }
        Ok(())
    }

    /// What the last run read back.
    pub fn output(&self, index: usize) -> Option<&[u8]> {
        Some(&self.buffers[self.ports.outputs.get(index)?.step].bytes)
    }

    /// The index and the bytes of each read of the last run.
    pub fn reads(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let all = self.script.steps.iter().zip(&self.buffers).enumerate();
        all.filter(|(_, (step, _))| matches!(step.action, Action::Read(_)))
            .map(|(index, (_, buffer))| (index, &buffer.bytes[..]))
    }

    /// Does the least that gives the outputs: it uploads nothing that is still there, and waits once.
    pub fn run(&mut self) -> Result<(), Error> {
        self.runner.reset_variables()?;
        let outcome = match self.has_run {
            false => (0..self.script.steps.len()).try_for_each(|index| self.step(index)),
            true => (0..self.stale.len() + self.repeated.len()).try_for_each(|at| {
                self.step(if at < self.stale.len() {
                    self.stale[at]
                } else {
                    self.repeated[at - self.stale.len()]
                })
            }),
        };
        self.end(outcome)
    }

    /// Restores memory, and then runs the script as it stands. Returns the nanoseconds from its first
    /// launch to its end.
    pub fn timed_run(&mut self, progress: Progress) -> Result<u64, Error> {
        self.runner.reset_variables()?;
        let mut time = 0;
        let mut run = || {
            self.blanks
                .iter()
                .filter(|_| self.has_run)
                .try_for_each(|&memory| self.runner.clear(memory))?;
            for index in 0..self.first_launch {
                progress(index);
                self.step(index)?;
            }
            self.runner.finish()?;
            let start = Instant::now();
            for index in self.first_launch..self.script.steps.len() {
                progress(index);
                self.step(index)?;
            }
            self.runner.finish().map(|()| time = start.elapsed().as_nanos() as u64)
        };
        let outcome = run();
        self.end(outcome).map(|()| time)
    }

    /// Whatever happened, the device must be done with the buffers before anyone touches them.
    fn end(&mut self, outcome: Result<(), Error>) -> Result<(), Error> {
        let finished = self.runner.finish();
        outcome.and(finished)?;
        self.has_run = true;
        self.stale.clear();
        Ok(())
    }

    #[inline]
    fn step(&mut self, index: usize) -> Result<(), Error> {
        let (runner, buffer) = (&mut self.runner, &mut self.buffers[index]);
        let done = match &self.script.steps[index].action {
            Action::Launch(launch) => runner.launch(launch, None),
            Action::Finish => runner.finish(),
            Action::Write(place, _) | Action::Patch { place, .. } if buffer.is_loaded => {
                if !std::mem::replace(&mut buffer.is_real, true) {
                    runner.to_real(*place, &mut buffer.bytes);
                }
                // SAFETY: the buffer has the place's size, and `end` waits before it can change.
                unsafe {
                    runner.transfer(*place, output(&mut buffer.bytes[..]), Way::Write, false, None)
                }
            }
            // SAFETY: as above.
            Action::Read(read) if read.slot.is_none() && !self.has_pointers => unsafe {
                runner.transfer(read.place, output(&mut buffer.bytes[..]), Way::Read, false, None)
            },
            _ => {
                if let Some(bytes) = runner.step(index)? {
                    buffer.bytes = bytes;
                }
                return Ok(());
            }
        };
        done.map_err(|error| runner.explain(index, error))
    }
}

/// The steps that matter once a first run has been made. An upload does not, if nothing else writes
/// those bytes.
fn repeated(script: &Script, has_pointers: bool) -> Vec<usize> {
    let span = |step: &crate::script::Step, memory: MemoryId| match step.action {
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
    let is_needed = |step: &crate::script::Step| match &step.action {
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
    (0..script.steps.len()).filter(|&index| is_needed(&script.steps[index])).collect()
}
