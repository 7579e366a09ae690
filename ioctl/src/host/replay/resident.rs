//! Runs a tape's submissions on new inputs, again and again.

use std::ops::Range;
use std::time::{Duration, Instant};

use gputape_engine::{Observer, Tally};

use super::plan::{Doubt, Feedback, Plan};
use super::{Player, Replay, Stop};
use crate::host::Ports;

pub struct Resident {
    pub ports: Ports,
    /// That of the first run, on the recorded inputs.
    pub tally: Tally,
    player: Box<dyn Player>,
    plan: Plan,
    feedback: Feedback,
    limit: Duration,
    /// The new bytes for the start of each input, and what the last run left in each output.
    inputs: Vec<Vec<u8>>,
    outputs: Vec<Vec<u8>>,
}

#[derive(Debug, thiserror::Error)]
pub enum PortError {
    #[error("there is no {kind} {index}: the tape has {count}")]
    NoSuchPort { kind: &'static str, index: usize, count: usize },
    #[error("input {index} takes at most {size} bytes, not {given}")]
    InputSize { index: usize, size: u64, given: usize },
    #[error("output {index} cannot be computed: {cause}")]
    Withheld { index: usize, cause: Doubt },
}

impl Resident {
    /// Replays the tape once, which makes its objects. A process can hold only one such tape.
    pub fn load(replay: &Replay, observer: &mut dyn Observer) -> Result<Resident, Stop> {
        let mut working =
            replay.parts().iter().enumerate().filter(|(_, part)| part.submissions != 0);
        let (Some((part, _)), None) =
            (working.next().filter(|(_, part)| part.can_loop), working.next())
        else {
            return Err(Stop::Refused("new inputs need a tape on which one process made submissions, and each finished before the next".into()));
        };
        let (mut player, limit) = (replay.player(part)?, replay.options.limit);
        let (mut tally, plan) = replay.first_run(part, &mut *player, true, observer);
        let Some(plan) = plan else {
            return Err(tally
                .stop
                .take()
                .unwrap_or(Stop::Refused("the tape has no submissions".into())));
        };
        let ports = Ports::of(&replay.tape);
        let (inputs, outputs) =
            (vec![Vec::new(); ports.inputs.len()], vec![Vec::new(); ports.outputs.len()]);
        Ok(Resident {
            ports,
            tally,
            player,
            feedback: Feedback::of(&plan),
            plan,
            limit,
            inputs,
            outputs,
        })
    }

    /// The bytes go at the start of the object, whose size is rounded up to whole pages.
    pub fn set_input(&mut self, index: usize, bytes: &[u8]) -> Result<(), PortError> {
        let none = PortError::NoSuchPort { kind: "input", index, count: self.inputs.len() };
        let size = self.ports.inputs.get(index).ok_or(none)?.size;
        if bytes.len() as u64 > size {
            return Err(PortError::InputSize { index, size, given: bytes.len() });
        }
        self.inputs[index].clear();
        self.inputs[index].extend_from_slice(bytes);
        Ok(())
    }

    pub fn run(&mut self) -> Result<(), Stop> {
        let inputs = self
            .ports
            .inputs
            .iter()
            .zip(&self.inputs)
            .map(|(port, bytes)| (port.object, &bytes[..]));
        self.feedback.run(
            &self.plan,
            &mut *self.player,
            self.limit,
            inputs.filter(|input| !input.1.is_empty()),
        )?;
        let mut outputs = self.ports.outputs.iter().zip(&mut self.outputs);
        outputs.try_for_each(|(port, bytes)| self.plan.read(&mut *self.player, port.object, bytes))
    }

    /// Makes `runs` runs on these inputs, and gives these outputs.
    pub fn run_all(
        mut self,
        runs: u64,
        inputs: &[(usize, Vec<u8>)],
        outputs: &[usize],
    ) -> Result<Tally, Stop> {
        let refused = |error: PortError| Stop::Refused(error.to_string());
        inputs
            .iter()
            .try_for_each(|(index, bytes)| self.set_input(*index, bytes))
            .map_err(refused)?;
        self.tally.runs.clear();
        for _ in 0..runs {
            let start = Instant::now();
            self.run()?;
            self.tally.runs.push(start.elapsed().as_nanos() as u64);
        }
        self.tally.submissions *= runs + 1;
        if let Some(doubt) = self.feedback.doubt(&self.plan, None).filter(|_| outputs.is_empty()) {
            return Err(Stop::Refused(doubt.to_string()));
        }
        let outputs = outputs.iter().map(|&index| self.output(index).map(Vec::from));
        self.tally.outputs = outputs.collect::<Result<_, _>>().map_err(refused)?;
        self.tally
            .remarks
            .insert("only a first run, on the recorded inputs, is checked against the tape".into());
        Ok(self.tally)
    }

    /// Takes the user's word that the program computed nothing for these calls from a result.
    pub fn assume_independent(&mut self, calls: Range<u64>) {
        self.feedback.trust(&self.plan, &calls);
    }

    pub fn output(&self, index: usize) -> Result<&[u8], PortError> {
        let none = PortError::NoSuchPort { kind: "output", index, count: self.outputs.len() };
        let object = self.ports.outputs.get(index).ok_or(none)?.object;
        match self.feedback.doubt(&self.plan, Some(object)) {
            Some(cause) => Err(PortError::Withheld { index, cause }),
            None => Ok(&self.outputs[index]),
        }
    }
}
