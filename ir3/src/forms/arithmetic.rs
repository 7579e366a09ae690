//! Categories 2 to 4: arithmetic.

use super::{JP, SS, SY, UL, require};
use crate::word::Word;
use crate::{Condition, FLOATS, Instruction, Operand, PREDICATE, Place, Value};

/// Bit 46 gives the destination the size that the sources do not have.
fn destination(word: Word, sources_are_half: bool) -> Operand {
    let index = word.field(32, 39);
    Operand::register(index, sources_are_half != word.bit(46) && index < PREDICATE)
}

/// Reads the marks. With no repeat, the two bits that would advance the sources count idle cycles.
/// Returns whether each of those sources advances.
fn marks(it: &mut Instruction, word: Word, advance_bits: [u32; 2]) -> [bool; 2] {
    let advances = advance_bits.map(|at| word.bit(at));
    let idle = u32::from(advances[0]) + 2 * u32::from(advances[1]);
    it.repeat = word.field(40, 41);
    (it.remarks[0], it.remarks[1]) = (word.texts(&[SY, SS, JP]), word.texts(&[UL]));
    if it.repeat == 0 && idle != 0 {
        it.remarks[1].insert_str(0, &format!("(nop{idle}) "));
        return [false; 2];
    }
    advances
}

/// A source of category 2 or 4, from the low 16 bits of `word`.
fn source(word: Word, half: bool, advances: bool) -> Option<Operand> {
    let value = match word.field(11, 13) {
        0 if word.field(8, 9) == 0 => {
            Value { last: word.bit(10), ..Value::new(Place::Register(word.field(0, 7)), half) }
        }
        1 if word.bit(10) => Value::new(Place::RelativeConstant(word.signed(0, 9)), half),
        1 => Value::new(Place::RelativeRegister(word.signed(0, 9)), half),
        2 | 6 => Value::new(Place::Constant(word.field(0, 10)), half),
        4 => Value::new(Place::Integer(word.signed(0, 10)), half),
        5 if (word.field(0, 9) as usize) < FLOATS.len() => {
            Value::new(Place::Float(word.field(0, 9)), word.bit(10))
        }
        _ => return None,
    };
    Some(Operand::Value(Value { negated: word.bit(14), absolute: word.bit(15), advances, ..value }))
}

fn second_category(it: &mut Instruction, word: Word, sources: u32) -> Option<()> {
    let (half, advances) = (!word.bit(52), marks(it, word, [43, 51]));
    (it.saturates, it.halves) = (word.bit(42), word.bit(47));
    it.operands.push(destination(word, half));
    for index in 0..sources {
        it.operands.push(source(word.from(16 * index), half, advances[index as usize])?);
    }
    Some(())
}

pub fn one(it: &mut Instruction, word: Word) -> Option<()> {
    second_category(it, word, 1)
}

pub fn two(it: &mut Instruction, word: Word) -> Option<()> {
    second_category(it, word, 2)
}

pub fn comparison(it: &mut Instruction, word: Word) -> Option<()> {
    use Condition::*;
    let conditions = [Less, LessOrEqual, Greater, GreaterOrEqual, Equal, NotEqual];
    it.condition = Some(*conditions.get(word.field(48, 50) as usize)?);
    two(it, word)
}

pub fn function(it: &mut Instruction, word: Word) -> Option<()> {
    (it.remarks[0], it.remarks[1]) = (word.texts(&[SY, SS, JP]), word.texts(&[UL]));
    (it.repeat, it.saturates) = (word.field(40, 41), word.bit(42));
    let half = !word.bit(52);
    it.operands = vec![destination(word, half), source(word, half, word.bit(43))?];
    Some(())
}

/// The first or last source of category 3, from the low 13 bits of `word`. `is_integer` says what
/// takes the place of a constant.
fn outer_source(word: Word, half: bool, is_integer: bool) -> Option<Value> {
    let place = match word.field(11, 12) {
        0 => {
            require(word.field(8, 9) == 0)?;
            let value = Value::new(Place::Register(word.field(0, 7)), half);
            return Some(Value { last: word.bit(10), ..value });
        }
        1 if word.bit(10) => Place::RelativeConstant(word.signed(0, 9)),
        1 => Place::RelativeRegister(word.signed(0, 9)),
        _ if is_integer => Place::Integer(word.field(0, 11) as i32),
        2 => Place::Constant(word.field(0, 10)),
        _ => return None,
    };
    Some(Value::new(place, half))
}

/// `integers` says which of the outer sources can be one, and `signs` which sources can be negated.
fn third_category(
    it: &mut Instruction,
    word: Word,
    half: bool,
    integers: [bool; 2],
    signs: [bool; 3],
) -> Option<()> {
    let [first, second] = marks(it, word, [43, 15]);
    let idles = it.remarks[1].starts_with("(nop") && !it.name.starts_with("dp");
    let sources = [
        (outer_source(word, half, integers[0])?, first, 14),
        (Value::new(Place::Register(word.field(47, 54)), half), second, 30),
        (outer_source(word.from(16), half, integers[1])?, word.bit(29) && !idles, 31),
    ];
    it.operands.push(destination(word, half));
    for ((value, advances, sign), has_sign) in sources.into_iter().zip(signs) {
        let negated = has_sign && word.bit(sign);
        it.operands.push(Operand::Value(Value { advances, negated, ..value }));
    }
    Some(())
}

pub fn three(it: &mut Instruction, word: Word) -> Option<()> {
    it.saturates = word.bit(42);
    third_category(it, word, false, [false; 2], [true; 3])
}

pub fn three_halves(it: &mut Instruction, word: Word) -> Option<()> {
    it.saturates = word.bit(42);
    third_category(it, word, true, [false; 2], [true; 3])
}

pub fn bitwise(it: &mut Instruction, word: Word) -> Option<()> {
    third_category(it, word, !word.bit(42), [true; 2], [true; 3])
}

pub fn dot(it: &mut Instruction, word: Word) -> Option<()> {
    third_category(it, word, false, [false; 2], [false, false, true])?;
    (it.repeat, it.saturates) = (0, word.bit(42));
    let signs = if word.bit(14) { ".mixed" } else { ".unsigned" };
    it.suffix = format!("{signs}{}", if word.bit(30) { ".high" } else { ".low" });
    it.operands[0] = Operand::register(word.field(32, 39), false);
    Some(())
}

pub fn matrix(it: &mut Instruction, word: Word) -> Option<()> {
    third_category(it, word, !word.bit(31), [false, true], [true, true, false])?;
    it.operands[0] = Operand::register(word.field(32, 39), !word.bit(46));
    Some(())
}
