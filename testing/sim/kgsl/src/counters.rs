//! Performance counters: few registers, and values that depend only on the work.

use std::collections::BTreeMap;

use libc::{EBUSY, EINVAL};

use crate::argument::Argument;
use crate::sys::{Program, Result, require};

/// Each group's id, and how many registers and countables it has.
const GROUPS: [(u32, u32, u32); 6] = [
    (0x00, 4, 64),  // CP
    (0x01, 2, 16),  // RBBM
    (0x04, 2, 32),  // HLSQ
    (0x08, 4, 48),  // UCHE
    (0x09, 4, 64),  // TP
    (0x0a, 4, 128), // SP
];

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
#[derive(Default)]
pub struct Counters(BTreeMap<(u32, u32), Register>);

fn limits(group: u32) -> Result<(u32, u32)> {
    let found = GROUPS.iter().find(|(id, ..)| *id == group);
    found.map(|&(_, registers, countables)| (registers, countables)).ok_or(EINVAL)
}

impl Counters {
    /// Countable `c` of group `g` counts measure `c % 10`, times `1 + g + c / 10`.
    pub fn add(&mut self, work: &Work) {
        for (&(group, _), register) in &mut self.0 {
            let scale = u64::from(1 + group + register.countable / 10);
            register.value += work.measures()[register.countable as usize % 10] * scale;
        }
    }

    pub fn release_all(&mut self) {
        self.0.clear();
    }

    fn find(&self, group: u32, countable: u32) -> Option<(u32, u32)> {
        self.0.iter().find(|(at, r)| at.0 == group && r.countable == countable).map(|(at, _)| *at)
    }

    pub fn get(&mut self, argument: &mut Argument) -> Result {
        let (group, countable) = (argument.u32(0), argument.u32(4));
        let (registers, countables) = limits(group)?;
        require(countable < countables, EINVAL)?;
        let free = || (0..registers).map(|n| (group, n)).find(|at| !self.0.contains_key(at));
        let at = self.find(group, countable).or_else(free).ok_or(EBUSY)?;
        let offset = 0x400 + group * 0x20 + at.1 * 2;
        // A register starts from whatever it held, so only differences mean anything.
        let value = u64::from(offset) * 1_000_003;
        self.0.entry(at).or_insert(Register { countable, users: 0, value }).users += 1;
        argument.set_u32(8, offset);
        argument.set_u32(12, offset + 1);
        Ok(())
    }

    pub fn put(&mut self, argument: &Argument) -> Result {
        let at = self.find(argument.u32(0), argument.u32(4)).ok_or(EINVAL)?;
        self.0.entry(at).and_modify(|register| register.users -= 1);
        self.0.retain(|_, register| register.users != 0);
        Ok(())
    }

    pub fn query(&self, program: &Program, argument: &mut Argument) -> Result {
        let group = argument.u32(0);
        let (registers, _) = limits(group)?;
        argument.set_u32(20, registers);
        let countable = |index| self.0.get(&(group, index)).map_or(u32::MAX, |r| r.countable);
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
            limits(read.u32(0))?;
            let value = self.find(read.u32(0), read.u32(4)).map_or(0, |at| self.0[&at].value);
            program.write(to, &value.to_le_bytes())
        })
    }
}
