//! Moves, conversions and arithmetic.

use gputape_ir3::{Condition, Instruction, Place, Type, Value};

use super::registers::{Kind, Registers, change, narrow, widen};
use super::{LANES, Launch, Mask, Row};

/// Computes in place of the first source. The flag says whether the sources are halves.
type Function = fn(&mut [Row; 3], bool);

#[derive(Clone)]
pub struct Calculation {
    name: &'static str,
    function: Function,
    sources: Vec<Value>,
    kind: Kind,
    destination: Value,
    /// How the result is fitted to the destination.
    result: Kind,
    repeat: u32,
    saturates: bool,
}

/// A function of up to three 32-bit values, and of the highest shift, for every lane.
macro_rules! integers {
    (|$a:pat_param, $b:pat_param, $c:pat_param, $shifts:pat_param| $result:expr) => {
        |[first, second, third]: &mut [Row; 3], half: bool| {
            let $shifts: u32 = if half { 15 } else { 31 };
            for lane in 0..LANES {
                let ($a, $b, $c) = (first[lane], second[lane], third[lane]);
                first[lane] = $result;
            }
        }
    };
}

macro_rules! floats {
    (|$a:pat_param, $b:pat_param, $c:pat_param| $result:expr) => {
        integers!(|a, b, c, _| {
            let [$a, $b, $c] = [f32::from_bits(a), f32::from_bits(b), f32::from_bits(c)];
            f32::to_bits($result)
        })
    };
}

macro_rules! comparing {
    ($condition:expr, $convert:expr) => {
        match $condition {
            Condition::Less => integers!(|a, b, _, _| u32::from($convert(a) < $convert(b))),
            Condition::LessOrEqual => integers!(|a, b, _, _| u32::from($convert(a) <= $convert(b))),
            Condition::Greater => integers!(|a, b, _, _| u32::from($convert(a) > $convert(b))),
            Condition::GreaterOrEqual => {
                integers!(|a, b, _, _| u32::from($convert(a) >= $convert(b)))
            }
            Condition::Equal => integers!(|a, b, _, _| u32::from($convert(a) == $convert(b))),
            Condition::NotEqual => integers!(|a, b, _, _| u32::from($convert(a) != $convert(b))),
        }
    };
}

fn of_floats(name: &str) -> Option<Function> {
    Some(match name {
        "add.f" => floats!(|a, b, _| a + b),
        "mul.f" => floats!(|a, b, _| a * b),
        // Mesa says that 6xx rounds the product.
        "mad.f32" | "mad.f16" => floats!(|a, b, c| a * b + c),
        "min.f" => floats!(|a, b, _| a.min(b)),
        "max.f" => floats!(|a, b, _| a.max(b)),
        "absneg.f" => floats!(|a, _, _| a),
        "sign.f" => floats!(|a, _, _| if a == 0.0 || a.is_nan() { 0.0 } else { a.signum() }),
        "floor.f" => floats!(|a, _, _| a.floor()),
        "ceil.f" => floats!(|a, _, _| a.ceil()),
        "trunc.f" => floats!(|a, _, _| a.trunc()),
        "rndne.f" => floats!(|a, _, _| a.round_ties_even()),
        "rndaz.f" => floats!(|a, _, _| a.round()),
        "rcp" => floats!(|a, _, _| a.recip()),
        "sqrt" => floats!(|a, _, _| a.sqrt()),
        "rsq" | "hrsq" => floats!(|a, _, _| a.sqrt().recip()),
        "log2" | "hlog2" => floats!(|a, _, _| a.log2()),
        "exp2" | "hexp2" => floats!(|a, _, _| a.exp2()),
        "sin" => floats!(|a, _, _| a.sin()),
        "cos" => floats!(|a, _, _| a.cos()),
        _ => return None,
    })
}

fn low_24(value: u32) -> u32 {
    ((value << 8) as i32 >> 8) as u32
}

fn of_integers(it: &Instruction) -> Option<(Function, Kind)> {
    use Kind::*;
    let kind = if it.name.contains(".s") { Signed } else { Unsigned };
    let function: Function = match (it.name, it.saturates, it.halves) {
        ("add.u", true, false) => integers!(|a, b, _, n| a.saturating_add(b).min(!0 >> (31 - n))),
        ("sub.u", true, false) => integers!(|a, b, _, _| a.saturating_sub(b)),
        ("add.u", false, true) => integers!(|a, b, _, _| a.midpoint(b)),
        (_, true, _) | (_, _, true) => return None,
        ("add.u" | "add.s", ..) => integers!(|a, b, _, _| a.wrapping_add(b)),
        ("sub.u" | "sub.s", ..) => integers!(|a, b, _, _| a.wrapping_sub(b)),
        ("sad.s32" | "sad.s16", ..) => integers!(|a, b, c, _| a.wrapping_add(b).wrapping_add(c)),
        ("absneg.s", ..) => integers!(|a, _, _, _| a),
        ("min.u", ..) => integers!(|a, b, _, _| a.min(b)),
        ("max.u", ..) => integers!(|a, b, _, _| a.max(b)),
        ("min.s", ..) => integers!(|a, b, _, _| (a as i32).min(b as i32) as u32),
        ("max.s", ..) => integers!(|a, b, _, _| (a as i32).max(b as i32) as u32),
        ("mull.u", ..) => integers!(|a, b, _, _| (a & 0xffff) * (b & 0xffff)),
        ("madsh.m16", ..) => {
            integers!(|a, b, c, _| (((a & 0xffff) * (b >> 16)) << 16).wrapping_add(c))
        }
        ("mul.u24", ..) => integers!(|a, b, _, _| (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff)),
        ("mul.s24", ..) => integers!(|a, b, _, _| low_24(a).wrapping_mul(low_24(b))),
        ("mad.s24", ..) => {
            integers!(|a, b, c, _| low_24(a).wrapping_mul(low_24(b)).wrapping_add(c))
        }
        ("mad.u24" | "mad.u16", ..) => {
            integers!(|a, b, c, _| (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff).wrapping_add(c))
        }
        ("mad.s16", ..) => integers!(|a, b, c, _| a.wrapping_mul(b).wrapping_add(c)),
        ("sel.b32" | "sel.b16", ..) => {
            return Some((integers!(|a, b, c, _| if b != 0 { a } else { c }), Opaque));
        }
        ("ashr.b", ..) => {
            return Some((integers!(|a, b, _, n| (a as i32 >> (b & n)) as u32), Signed));
        }
        (name, ..) => return Some((of_bits(name)?, Bits)),
    };
    Some((function, kind))
}

/// With no bit to find, a search gives all ones.
fn of_bits(name: &str) -> Option<Function> {
    let function: Function = match name {
        "and.b" => integers!(|a, b, _, _| a & b),
        "or.b" => integers!(|a, b, _, _| a | b),
        "xor.b" => integers!(|a, b, _, _| a ^ b),
        "not.b" => integers!(|a, _, _, _| !a),
        "shl.b" => integers!(|a, b, _, n| a << (b & n)),
        "shr.b" => integers!(|a, b, _, n| a >> (b & n)),
        "shlm" => integers!(|a, b, c, n| b << (a & n) & c),
        "shrm" => integers!(|a, b, c, n| b >> (a & n) & c),
        "shlg" => integers!(|a, b, c, n| b << (a & n) | c),
        "shrg" => integers!(|a, b, c, n| b >> (a & n) | c),
        "andg" => integers!(|a, b, c, _| a & b | c),
        "cbits.b" => integers!(|a, _, _, _| a.count_ones()),
        "bfrev.b" => integers!(|a, _, _, n| a.reverse_bits() >> (31 - n)),
        "clz.b" => integers!(|a, _, _, n| a.checked_ilog2().map_or(!0, |top| n - top)),
        "clz.s" => integers!(|a, _, _, n| {
            let unlike_the_sign = if a >> n == 1 { !a << (31 - n) >> (31 - n) } else { a };
            unlike_the_sign.checked_ilog2().map_or(!0, |top| n - top)
        }),
        _ => return None,
    };
    Some(function)
}

impl Calculation {
    pub fn new(it: &Instruction, operands: Vec<Value>) -> Option<Calculation> {
        use Kind::*;
        let (function, kind, result): (Function, _, _) = match (it.name, it.condition) {
            ("cmps.f", Some(test)) => (comparing!(test, f32::from_bits), Float, Unsigned),
            ("cmps.s", Some(test)) => (comparing!(test, u32::cast_signed), Signed, Unsigned),
            ("cmps.u", Some(test)) => (comparing!(test, u32::from), Unsigned, Unsigned),
            (name, _) => match of_floats(name) {
                Some(function) => (function, Float, Float),
                None => {
                    let (function, kind) = of_integers(it)?;
                    (function, kind, if name == "ashr.b" { Unsigned } else { kind })
                }
            },
        };
        let (&destination, sources) = operands.split_first()?;
        // What a float instruction makes of an integer, or a comparison of `(sat)`, is not known.
        let has_integer = sources.iter().any(|source| matches!(source.place, Place::Integer(_)));
        if (kind == Float && has_integer) || (it.condition.is_some() && it.saturates) {
            return None;
        }
        let (name, sources, repeat) = (it.name, sources.to_vec(), it.repeat);
        let saturates = it.saturates && result == Float;
        Some(Calculation { name, function, sources, kind, destination, result, repeat, saturates })
    }

    /// Negates the first source, if this adds or multiplies floats. Returns whether it did.
    pub fn spoil(&mut self) -> bool {
        let suits = matches!(self.name, "add.f" | "mul.f" | "mad.f32" | "mad.f16");
        self.sources[0].negated ^= suits;
        suits
    }

    pub fn run(&self, registers: &mut Registers, launch: &Launch, active: Mask) {
        let half = self.sources[0].half;
        let mut rows = [[0; LANES]; 3];
        for step in 0..=self.repeat {
            for (row, source) in rows.iter_mut().zip(&self.sources) {
                *row = registers.read(launch, *source, self.kind, step);
            }
            (self.function)(&mut rows, half);
            let row = &mut rows[0];
            if self.saturates {
                // `max` also turns a NaN into 0, which `clamp` would not.
                change(row, |it| f32::from_bits(it).max(0.0).to_bits().min(1f32.to_bits()));
            }
            match (self.result, half, self.destination.half) {
                (Kind::Float, _, true) => change(row, narrow),
                (Kind::Float, true, false) => change(row, |it| widen(narrow(it))),
                (_, true, false) if self.name.ends_with("24") => {}
                (Kind::Signed, true, false) => change(row, |it| it as i16 as u32),
                (_, true, _) | (_, _, true) => change(row, |it| it & 0xffff),
                _ => {}
            }
            registers.write(self.destination, step, row, active);
        }
    }
}

/// Moves that all read before any writes.
#[derive(Clone)]
pub struct Move {
    /// Each destination, and its source.
    pairs: Vec<(Value, Value)>,
    from: Type,
    to: Type,
    repeat: u32,
}

impl Move {
    pub fn new(it: &Instruction, operands: Vec<Value>) -> Option<Move> {
        let pairs = match (it.name, &operands[..]) {
            ("mov" | "cov" | "mova", &[to, from]) => vec![(to, from)],
            ("swz", &[first, second, a, b]) => vec![(first, a), (second, b)],
            _ => return None,
        };
        Some(Move { pairs, from: it.from, to: it.to, repeat: it.repeat })
    }

    pub fn run(&self, registers: &mut Registers, launch: &Launch, active: Mask) {
        let is_float = matches!(self.from, Type::F16 | Type::F32);
        for step in 0..=self.repeat {
            let fetch = |&(_, source): &(Value, Value)| {
                let mut row = registers.fetch(launch, source, is_float, step);
                if self.from != self.to {
                    change(&mut row, |bits| convert(bits, self.from, self.to));
                }
                row
            };
            let (first, second) = (fetch(&self.pairs[0]), self.pairs.get(1).map(fetch));
            registers.write(self.pairs[0].0, step, &first, active);
            if let Some(second) = second {
                registers.write(self.pairs[1].0, step, &second, active);
            }
        }
    }
}

/// A float is rounded to the nearest float, or cut to an integer that fits. A byte has a sign.
#[inline]
fn convert(bits: u32, from: Type, to: Type) -> u32 {
    use Type::*;
    let number: f64 = match from {
        F16 => f32::from_bits(widen(bits)).into(),
        F32 => f32::from_bits(bits).into(),
        U16 | U32 => bits.into(),
        S16 => (bits as i16).into(),
        S32 => (bits as i32).into(),
        U8 | U8In32 => (bits as i8).into(),
    };
    let integer = match (from, to) {
        (_, F32) => return (number as f32).to_bits(),
        (_, F16) => return narrow((number as f32).to_bits()),
        (F16 | F32, U32) => number as u32,
        (F16 | F32, S32) => number as i32 as u32,
        (F16 | F32, S16) => number as i16 as u32,
        (F16 | F32, _) => (number as u16).into(),
        _ => number as i64 as u32,
    };
    integer & u32::MAX >> (32 - 8 * to.bytes())
}
