//! Runs a tape's submissions on new inputs, again and again.

use std::time::Duration;

use gputape_tape::Tape;

use super::plan::Plan;
use super::{Options, Player, Report, Stop, Survey, Wait, first_run};
use crate::host::{Backend, Ports};

pub struct Resident {
    pub ports: Ports,
    /// That of the first run, on the recorded inputs.
    pub report: Report,
    player: Box<dyn Player>,
    plan: Plan,
    limit: Duration,
    /// The new bytes for the start of each input, and what the last run left in each output.
    inputs: Vec<Vec<u8>>,
    outputs: Vec<Vec<u8>>,
}

impl Resident {
    /// Replays the tape once, which makes its objects. A process can hold only one such tape.
    pub fn load(
        tape: &Tape,
        backends: &[&dyn Backend],
        device: Option<&str>,
        limit: Duration,
    ) -> Result<Resident, Stop> {
        let survey = Survey::of(tape, backends, |kind| kind.name != "opencl.callback");
        let mut working = survey.parts.iter().filter(|part| part.submissions != 0);
        let (Some(part), None) = (working.next().filter(|part| part.can_loop), working.next())
        else {
            return Err(Stop::Refused("new inputs need a tape on which one process made submissions, and each finished before the next".into()));
        };
        let options = Options { device, limit, runs: 2, wait: Wait::Each };
        let (mut report, kept) = first_run(tape, backends, &survey, part, &options, &mut |_, _| ());
        let Some((player, plan)) = kept else {
            return Err(report
                .stop
                .take()
                .unwrap_or(Stop::Refused("the tape has no submissions".into())));
        };
        let ports = Ports::of(tape);
        let (inputs, outputs) =
            (vec![Vec::new(); ports.inputs.len()], vec![Vec::new(); ports.outputs.len()]);
        Ok(Resident { ports, report, player, plan, limit, inputs, outputs })
    }

    /// The bytes go at the start of the object, whose size is rounded up to whole pages.
    pub fn set_input(&mut self, index: usize, bytes: &[u8]) -> Result<(), String> {
        let port = self.ports.inputs.get(index).ok_or_else(|| {
            format!("there is no input {index}: the tape has {}", self.inputs.len())
        })?;
        if bytes.len() as u64 > port.size {
            return Err(format!(
                "input {index} takes at most {} bytes, not {}",
                port.size,
                bytes.len()
            ));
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
        self.plan.run_with(
            &mut *self.player,
            self.limit,
            inputs.filter(|input| !input.1.is_empty()),
        )?;
        let mut outputs = self.ports.outputs.iter().zip(&mut self.outputs);
        outputs.try_for_each(|(port, bytes)| self.plan.read(&mut *self.player, port.object, bytes))
    }

    pub fn output(&self, index: usize) -> Option<&[u8]> {
        self.outputs.get(index).map(Vec::as_slice)
    }
}
