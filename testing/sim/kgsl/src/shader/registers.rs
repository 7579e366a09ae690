//! The registers of a wave, and reading and writing operands.

use std::array::from_fn;

use gputape_ir3::{ADDRESS, FLOATS, Place, SHARED, Value};
use half::f16;

use super::{LANES, Launch, Mask, Row, lanes};

const COUNT: usize = 256;

/// How an instruction takes a source. It says how a half is widened, and what negating means.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Float,
    Signed,
    Unsigned,
    /// Negating inverts every bit.
    Bits,
    /// It is only passed on. Negating flips the top bit, as for a float.
    Opaque,
}

pub struct Registers {
    /// The whole registers, and then the half ones, each in the low bits.
    rows: Vec<Row>,
    /// How many lanes in a row belong to one work group.
    group: usize,
}

pub fn widen(half: u32) -> u32 {
    f16::from_bits(half as u16).to_f32().to_bits()
}

pub fn narrow(float: u32) -> u32 {
    f16::from_f32(f32::from_bits(float)).to_bits().into()
}

fn slot(index: u32, half: bool) -> usize {
    index as usize % COUNT + if half && index < ADDRESS { COUNT } else { 0 }
}

pub fn change(row: &mut Row, to: impl Fn(u32) -> u32) {
    row.iter_mut().for_each(|value| *value = to(*value));
}

impl Registers {
    pub fn new(group_size: usize) -> Registers {
        Registers { rows: vec![[0; LANES]; 2 * COUNT], group: group_size.min(LANES) }
    }

    /// Which of the wave's work groups a lane belongs to.
    pub fn group_of(&self, lane: usize) -> usize {
        lane / self.group
    }

    pub fn seed(&mut self, first: u32, lane: usize, values: &[u32]) {
        (first..).zip(values).for_each(|(index, &value)| self.set(index, false, lane, value));
    }

    pub fn row(&self, index: u32, half: bool) -> &Row {
        &self.rows[slot(index, half)]
    }

    pub fn set(&mut self, index: u32, half: bool, lane: usize, value: u32) {
        self.rows[slot(index, half)][lane] = value;
    }

    fn relative(&self, lane: usize, by: i32, step: u32) -> u32 {
        (i32::from(self.row(ADDRESS, false)[lane] as i16) + by) as u32 % 2048 + step
    }

    /// A source's bits as they would be in a register. `step` counts repeats.
    pub fn fetch(&self, launch: &Launch, value: Value, is_float: bool, step: u32) -> Row {
        let step = if value.advances { step } else { 0 };
        let fitted = |whole: u32| match (value.half, is_float) {
            (false, _) => whole,
            (true, true) => narrow(whole),
            (true, false) => whole & 0xffff,
        };
        let whole = |index: u32| launch.constants[index as usize % launch.constants.len()];
        let constant = |index: u32| match value.half && !launch.narrows_constants {
            true => whole(index / 2) >> (index % 2 * 16) & 0xffff,
            false => fitted(whole(index)),
        };
        match value.place {
            Place::Register(index) => *self.row(index + step, value.half),
            Place::Constant(index) => [constant(index + step); LANES],
            Place::RelativeRegister(by) => {
                from_fn(|lane| self.row(self.relative(lane, by, step), value.half)[lane])
            }
            Place::RelativeConstant(by) => from_fn(|lane| constant(self.relative(lane, by, step))),
            Place::Integer(number) => [fitted(number as u32); LANES],
            Place::Float(index) => [fitted(FLOATS[index as usize].0.to_bits()); LANES],
            Place::Bits(bits) => [if value.half { bits & 0xffff } else { bits }; LANES],
        }
    }

    /// A source as 32 bits, with its sign changed as the instruction asks.
    pub fn read(&self, launch: &Launch, value: Value, kind: Kind, step: u32) -> Row {
        let mut row = self.fetch(launch, value, kind == Kind::Float, step);
        match (value.half, kind) {
            (true, Kind::Float) => change(&mut row, widen),
            (true, Kind::Signed) => change(&mut row, |it| it as i16 as u32),
            _ => {}
        }
        match (value.absolute, kind) {
            (false, _) => {}
            (true, Kind::Float) => change(&mut row, |it| it & !(1 << 31)),
            (true, _) => change(&mut row, |it| (it as i32).unsigned_abs()),
        }
        let all = if value.half { 0xffff } else { u32::MAX };
        match (value.negated, kind) {
            (false, _) => {}
            (true, Kind::Float) => change(&mut row, |it| it ^ 1 << 31),
            (true, Kind::Opaque) => change(&mut row, |it| it ^ (all - all / 2)),
            (true, Kind::Bits) => change(&mut row, |it| it ^ all),
            (true, Kind::Signed | Kind::Unsigned) => change(&mut row, u32::wrapping_neg),
        }
        row
    }

    pub fn write(&mut self, to: Value, step: u32, row: &Row, active: Mask) {
        let index = match to.place {
            Place::Register(index) => index + step,
            Place::RelativeRegister(by) => {
                for lane in lanes(active) {
                    self.set(self.relative(lane, by, step), to.half, lane, row[lane]);
                }
                return;
            }
            _ => unreachable!("a destination is a register"),
        };
        let (group, target) = (self.group, &mut self.rows[slot(index, to.half)]);
        if (SHARED..ADDRESS).contains(&index) {
            for lane in lanes(active) {
                target
                    .chunks_mut(group)
                    .nth(lane / group)
                    .into_iter()
                    .for_each(|it| it.fill(row[lane]));
            }
        } else if active == Mask::MAX {
            *target = *row;
        } else if active & active.wrapping_add(1) == 0 {
            let count = active.count_ones() as usize;
            target[..count].copy_from_slice(&row[..count]);
        } else {
            lanes(active).for_each(|lane| target[lane] = row[lane]);
        }
    }
}
