//! Which lanes of a wave run which instruction next.

use gputape_ir3::PREDICATE;

use super::program::{Step, Test};
use super::registers::Registers;
use super::{LANES, Launch, Mask, Result};

/// A wave that runs more instructions than this counts as hung, as the driver's watchdog would have it.
const PATIENCE: u64 = 1 << 28;

pub struct Wave {
    pub registers: Registers,
    /// The private memory of each lane, one after another.
    pub private: Vec<u8>,
    /// Lanes that can go on, by their next instruction, the highest first. Running the lowest
    /// first brings lanes that took different branches together again.
    ready: Vec<(usize, Mask)>,
    at_barrier: Vec<(usize, Mask)>,
    /// The lanes that predication leaves on.
    enabled: Mask,
    steps: u64,
}

impl Wave {
    pub fn new(launch: &Launch) -> Wave {
        Wave {
            registers: Registers::new(launch.group_size),
            private: vec![0; launch.private_size * LANES],
            ready: Vec::new(),
            at_barrier: Vec::new(),
            enabled: !0,
            steps: 0,
        }
    }

    pub fn start(&mut self, lanes: usize, first: usize) {
        (self.enabled, self.steps) = (!0, 0);
        self.queue(first, Mask::MAX >> (LANES - lanes));
    }

    pub fn is_running(&self) -> bool {
        !(self.ready.is_empty() && self.at_barrier.is_empty())
    }

    fn queue(&mut self, next: usize, lanes: Mask) {
        match self.ready.binary_search_by(|(known, _)| next.cmp(known)) {
            _ if lanes == 0 => {}
            Ok(index) => self.ready[index].1 |= lanes,
            Err(index) => self.ready.insert(index, (next, lanes)),
        }
    }

    /// Runs until every lane has ended, or has reached its next barrier.
    pub fn run_to_barrier(&mut self, launch: &mut Launch) -> Result {
        while let Some((next, lanes)) = self.at_barrier.pop() {
            self.queue(next, lanes);
        }
        while let Some((mut at, lanes)) = self.ready.pop() {
            let others = self.ready.last().map_or(usize::MAX, |(next, _)| *next);
            let program = launch.program;
            let failed = |at, why| format!("{}: {why}", program.describe(at));
            while self.step(launch, at, lanes).map_err(|why| failed(at, why))? {
                at += 1;
                if at == others {
                    self.queue(at, lanes);
                    break;
                }
            }
        }
        Ok(())
    }

    fn passing(&self, (component, inverted): Test) -> Mask {
        let row = self.registers.row(PREDICATE + component, false);
        let set = row.iter().rev().fold(0, |mask, &value| mask << 1 | Mask::from(value != 0));
        if inverted { !set } else { set }
    }

    /// Returns whether the lanes go straight on to the next instruction.
    fn step(&mut self, launch: &mut Launch, at: usize, lanes: Mask) -> Result<bool> {
        self.steps += 1;
        let active = lanes & self.enabled;
        match launch.program.steps.get(at).ok_or("it is past the end of the shader")? {
            Step::Unknown => return Err("this is not simulated".into()),
            Step::Nothing => {}
            Step::End => return Ok(false),
            Step::Barrier => {
                self.at_barrier.push((at + 1, lanes));
                return Ok(false);
            }
            Step::Branch { .. } if self.steps > PATIENCE => {
                return Err(format!("it hangs: one wave has run {PATIENCE} instructions"));
            }
            Step::Branch { tests, any, by } => {
                let passing = tests.iter().map(|&test| self.passing(test));
                let taken = match any {
                    true => passing.fold(0, |some, mask| some | mask),
                    false => passing.fold(!0, |all, mask| all & mask),
                };
                self.queue(at.wrapping_add_signed(*by as isize), lanes & taken);
                self.queue(at + 1, lanes & !taken);
                return Ok(false);
            }
            Step::Predicate(wanted) => {
                let on = wanted.map_or(!0, |wanted| self.passing((0, !wanted)));
                self.enabled = self.enabled & !lanes | on & lanes;
            }
            _ if active == 0 => {}
            Step::Move(it) => it.run(&mut self.registers, launch, active),
            Step::Calculate(it) => it.run(&mut self.registers, launch, active),
            Step::Transfer(it) => it.run(self, launch, active)?,
            Step::Image(it) => it.run(&mut self.registers, launch, active)?,
        }
        Ok(true)
    }
}
