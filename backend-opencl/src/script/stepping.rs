//! A [`Runner`] as a [`Stepper`].

use std::ops::Range;
use std::rc::Rc;

use gputape_engine::work::Work;
use gputape_engine::{Cut, Observer, Resources, Setting, Stepper, Stop, Twist};

use super::play::{announce, set_conditions};
use super::runner::Runner;
use super::{Action, Error, Kind, Launch, MemoryId, Place};
use crate::replay::Space;

/// Where the first SVM allocation lies once addresses are hidden, and how far each is from the last.
const HIDDEN_BASE: u64 = 0x6770_0000_0000_0000;
const HIDDEN_STRIDE: u64 = 1 << 36;

pub struct Stepping {
    runner: Runner,
    setting: Setting,
    /// The last step that was started, and its event if it is timed.
    last: usize,
    event: u64,
    /// From hidden addresses to the program's, and how many allocations have had one.
    hidden: Space,
    allocations: u64,
    /// What the next start is to launch instead.
    halved: Option<Launch>,
}

/// A call that the driver refuses is a finding.
fn stop(error: Error) -> Stop {
    match error {
        Error::Status { .. } => Stop::Failed(error.to_string()),
        _ => Stop::Refused(error.to_string()),
    }
}

impl Stepping {
    /// The runner has made no object yet.
    pub fn new(mut runner: Runner, setting: Setting) -> Result<Stepping, Stop> {
        set_conditions(&mut runner, setting.conditions);
        (runner.guard, runner.leaves_fresh) = (setting.guard, setting.leaves_fresh);
        if setting.is_timed {
            runner.time_commands().map_err(stop)?;
        }
        let (last, event, hidden, allocations) = Default::default();
        Ok(Stepping { runner, setting, last, event, hidden, allocations, halved: None })
    }

    fn explain(&self, step: usize, error: Error) -> Stop {
        stop(self.runner.explain(step, error))
    }

    fn place(&self, step: usize, operand: usize) -> Place {
        let (script, step) = (&self.runner.script, &self.runner.script.steps[step]);
        script.place_of(step, &step.uses()[operand])
    }

    fn hide_address(&mut self, id: MemoryId) {
        let memory = &self.runner.script[id];
        if let Kind::Svm { address, .. } = memory.kind {
            let hidden = HIDDEN_BASE + self.allocations * HIDDEN_STRIDE;
            self.hidden.add(hidden, address, memory.size, id.0 as u64, false);
            self.allocations += 1;
        }
    }

    fn hide(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        self.hidden.pointers().to_recorded(&mut bytes, 0);
        bytes
    }
}

impl Stepper for Stepping {
    fn work(&self) -> Rc<dyn Work> {
        self.runner.script.clone()
    }

    fn prepare(&mut self, step: usize, observer: &mut dyn Observer) -> Result<Resources, Stop> {
        let script = self.runner.script.clone();
        let Some(launch) = script.steps[step].launch() else { return Ok(Resources::default()) };
        announce(&script, step, observer);
        observer.call(script.steps[step].call, "clBuildProgram");
        let resources = self.runner.resources(launch).map_err(|error| self.explain(step, error))?;
        announce(&script, step, observer);
        Ok(resources)
    }

    fn start(&mut self, step: usize, observer: &mut dyn Observer) -> Result<Option<Vec<u8>>, Stop> {
        let script = self.runner.script.clone();
        match &script.steps[step].action {
            Action::Launch(launch) if !self.runner.is_built(launch) => {
                self.prepare(step, observer)?;
            }
            Action::Create { memory, .. } if self.setting.hides_addresses => {
                self.hide_address(*memory)
            }
            _ => {}
        }
        announce(&script, step, observer);
        self.runner.release_event(std::mem::take(&mut self.event));
        self.last = step;
        if let Some(halved) = self.halved.take() {
            return self.runner.launch(&halved, None).map(|()| None).map_err(stop);
        }
        let is_timed = self.setting.is_timed && script.steps[step].launch().is_some();
        let bytes = self.runner.step_with_event(step, is_timed.then_some(&mut self.event));
        Ok(bytes.map_err(stop)?.map(|bytes| self.hide(bytes)))
    }

    fn finish(&mut self) -> Result<Option<u64>, Stop> {
        self.runner.finish().map_err(|error| self.explain(self.last, error))?;
        Ok(self.runner.time_of(self.event))
    }

    fn read(&mut self, step: usize, operand: usize) -> Result<Vec<u8>, Stop> {
        let bytes = self.runner.read(self.place(step, operand));
        Ok(self.hide(bytes.map_err(|error| self.explain(step, error))?))
    }

    fn write(&mut self, step: usize, operand: usize, mut bytes: Vec<u8>) -> Result<(), Stop> {
        self.hidden.pointers().to_real(&mut bytes, 0);
        self.runner.write(self.place(step, operand), bytes).map_err(|it| self.explain(step, it))
    }

    fn read_block(&mut self, block: usize, range: Range<u64>) -> Result<Vec<u8>, Stop> {
        self.runner.read_block(MemoryId(block), range).map_err(|it| self.explain(self.last, it))
    }

    fn write_block(&mut self, block: usize, offset: u64, bytes: &[u8]) -> Result<(), Stop> {
        let written = self.runner.write_block(MemoryId(block), offset, bytes);
        written.map_err(|error| self.explain(self.last, error))
    }

    fn guard(&self, block: usize) -> u64 {
        self.runner.guard_size(MemoryId(block))
    }

    fn beside(&self, setting: Setting) -> Result<Option<Box<dyn Stepper>>, Stop> {
        let runner = self.runner.beside(self.runner.script.clone()).map_err(stop)?;
        Ok(Some(Box::new(Stepping::new(runner, setting)?)))
    }

    fn start_twisted(
        &mut self,
        step: usize,
        twist: Twist,
        observer: &mut dyn Observer,
    ) -> Result<bool, Stop> {
        let kernel = self.runner.script.steps[step].launch().map(|it| it.kernel);
        let suits = match twist {
            Twist::Rest if !self.runner.is_gpu() => false,
            _ => !twist.leaves_some_out() || kernel.is_some_and(|it| self.runner.can_thin(it)),
        };
        self.runner.twist = suits.then_some(twist);
        let started = self.start(step, observer);
        let launch = self.runner.script.steps[step].launch();
        let is_twisted = launch.is_some_and(|it| self.runner.variant_of(it) != 0);
        self.runner.twist = None;
        started.map(|_| is_twisted)
    }

    fn halve_next(&mut self, step: usize, cut: Cut) -> bool {
        self.halved =
            self.runner.script.steps[step].launch().and_then(|it| self.runner.halved(it, cut));
        self.halved.is_some()
    }

    fn address(&mut self, block: usize) -> Option<u64> {
        self.runner.address(MemoryId(block)).ok()
    }
}
