//! Performance counters: few registers, and values that depend only on the work.

use std::collections::BTreeMap;

use libc::{EBUSY, EINVAL};

use crate::argument::Argument;
use crate::sys::{Program, Result, require};

/// Each group's id, and how many registers it has: CP, RBBM, HLSQ, UCHE, TP and SP.
const GROUPS: [(u32, u32); 6] = [(0x00, 4), (0x01, 2), (0x04, 2), (0x08, 4), (0x09, 4), (0x0a, 4)];

/// What the GPU did.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub submissions: u64,
    pub buffers: u64,
    pub packets: u64,
    pub words: u64,
    pub registers: u64,
    pub launches: u64,
    pub groups: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

impl Work {
    /// How long it takes, as the profiling buffer tells it.
    pub fn ticks(&self) -> u64 {
        100 * self.submissions + self.words + self.groups + self.bytes_written / 16
    }

    fn measures(&self) -> [u64; 10] {
        [
            self.ticks(),
            self.submissions,
            self.buffers,
            self.packets,
            self.words,
            self.registers,
            self.launches,
            self.groups,
            self.bytes_read,
            self.bytes_written,
        ]
    }
}

struct Register {
    countable: u32,
    users: u32,
    value: u64,
}

/// The registers in use, by group and index.
pub struct Counters {
    registers: BTreeMap<(u32, u32), Register>,
    /// How many of each group's first registers other processes have.
    taken: u32,
}

fn registers(group: u32) -> Result<u32> {
    GROUPS.iter().find(|(id, _)| *id == group).map(|&(_, registers)| registers).ok_or(EINVAL)
}

/// Where a register is among the GPU's. The next one has its high half.
fn offset((group, index): (u32, u32)) -> u32 {
    0x400 + group * 0x20 + index * 2
}

impl Counters {
    pub fn new(taken: u32) -> Counters {
        Counters { registers: BTreeMap::new(), taken }
    }

    /// What the command processor reads from one of the GPU's registers, if it is a counter's.
    pub fn register(&self, number: u32) -> Option<u32> {
        let (_, register) = self.registers.iter().find(|(at, _)| offset(**at) == number & !1)?;
        Some((register.value >> (number % 2 * 32)) as u32)
    }

    /// Countable `c` of group `g` counts measure `c % 10`, times `1 + g + c / 10`.
    pub fn add(&mut self, work: &Work) {
        for (&(group, _), register) in &mut self.registers {
            let scale = u64::from(1 + group + register.countable / 10);
            let counted = work.measures()[register.countable as usize % 10].wrapping_mul(scale);
            register.value = register.value.wrapping_add(counted);
        }
    }

    pub fn release_all(&mut self) {
        self.registers.clear();
    }

    fn find(&self, group: u32, countable: u32) -> Option<(u32, u32)> {
        self.registers
            .iter()
            .find(|(at, r)| at.0 == group && r.countable == countable)
            .map(|(at, _)| *at)
    }

    pub fn get(&mut self, argument: &mut Argument) -> Result {
        let (group, countable) = (argument.u32(0), argument.u32(4));
        // The driver takes any countable, known or not.
        let registers = registers(group)?;
        let free = || {
            (self.taken..registers).map(|n| (group, n)).find(|at| !self.registers.contains_key(at))
        };
        let at = self.find(group, countable).or_else(free).ok_or(EBUSY)?;
        let offset = offset(at);
        // A register starts from whatever it held, so only differences mean anything.
        let value = u64::from(offset) * 1_000_003;
        self.registers.entry(at).or_insert(Register { countable, users: 0, value }).users += 1;
        argument.set_u32(8, offset);
        argument.set_u32(12, offset + 1);
        Ok(())
    }

    pub fn put(&mut self, argument: &Argument) -> Result {
        let at = self.find(argument.u32(0), argument.u32(4)).ok_or(EINVAL)?;
        self.registers.entry(at).and_modify(|register| register.users -= 1);
        self.registers.retain(|_, register| register.users != 0);
        Ok(())
    }

    pub fn query(&self, program: &Program, argument: &mut Argument) -> Result {
        let group = argument.u32(0);
        let registers = registers(group)?;
        argument.set_u32(20, registers);
        let countable =
            |index| self.registers.get(&(group, index)).map_or(u32::MAX, |r| r.countable);
        let countables = (0..registers.min(argument.u32(16))).map(countable);
        match argument.u64(8) {
            0 => Ok(()),
            to => program.write(to, &countables.flat_map(u32::to_le_bytes).collect::<Vec<_>>()),
        }
    }

    /// A countable that has no register reads as 0, with no error.
    pub fn read(&self, program: &Program, argument: &Argument) -> Result {
        let (address, count) = (argument.u64(0), argument.u32(8));
        require((1..=100).contains(&count), EINVAL)?;
        let reads = Argument::list(program, address, count, 16, 16)?;
        reads.iter().zip((address + 8..).step_by(16)).try_for_each(|(read, to)| {
            registers(read.u32(0))?;
            let value =
                self.find(read.u32(0), read.u32(4)).map_or(0, |at| self.registers[&at].value);
            program.write(to, &value.to_le_bytes())
        })
    }
}
