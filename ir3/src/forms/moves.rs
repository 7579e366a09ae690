//! Category 1: moves and conversions.

use super::{JP, SS, SY, UL, require};
use crate::word::Word;
use crate::{ADDRESS, Instruction, Operand, Place, Rounding, Type, Value};

/// In a move, both kinds of byte are in half registers.
fn is_half(of: Type) -> bool {
    of.is_half() || of == Type::U8In32
}

fn marks(it: &mut Instruction, word: Word) {
    (it.remarks[0], it.remarks[1]) = (word.texts(&[SY, SS, JP]), word.texts(&[UL]));
}

fn types(it: &mut Instruction, word: Word) {
    use Rounding::*;
    marks(it, word);
    (it.from, it.to) = (Type::numbered(word.field(50, 52)), Type::numbered(word.field(46, 48)));
    it.suffix = format!(".{}{}", it.from, it.to);
    it.rounding = [ToZero, ToEven, Up, Down][word.field(55, 56) as usize];
}

fn destination(word: Word, half: bool) -> Operand {
    let index = word.field(32, 39);
    let place =
        if word.bit(49) { Place::RelativeRegister(index as i32) } else { Place::Register(index) };
    Operand::Value(Value::new(place, half))
}

fn register(word: Word, half: bool) -> Value {
    let value = Value::new(Place::Register(word.field(0, 7)), half);
    Value { advances: word.bit(43), last: word.bit(10), ..value }
}

fn source(word: Word, half: bool) -> Option<Value> {
    let place = match (word.field(53, 54), word.field(11, 31)) {
        (2, _) => return Some(Value::new(Place::Bits(word.field(0, 31)), half)),
        (0, 0) if word.field(8, 9) == 0 => return Some(register(word, half)),
        (1, 0) => Place::Constant(word.field(0, 10)),
        (0, 1) if word.bit(10) => Place::RelativeConstant(word.signed(0, 9)),
        (0, 1) => Place::RelativeRegister(word.signed(0, 9)),
        _ => return None,
    };
    Some(Value { advances: word.bit(43), ..Value::new(place, half) })
}

pub fn single(it: &mut Instruction, word: Word) -> Option<()> {
    types(it, word);
    it.repeat = word.field(40, 41);
    let source = source(word, is_half(it.from))?;
    it.operands = vec![destination(word, is_half(it.to)), Operand::Value(source)];
    match (word.field(32, 39).checked_sub(ADDRESS), it.from, it.to) {
        (Some(0), Type::S16, Type::S16) => {
            (it.name, it.operands[0]) = ("mova", Operand::register(ADDRESS, false));
        }
        (Some(1), Type::U16, Type::U16) => {
            (it.name, it.operands[0]) = ("mova1", Operand::Text("a1.x".into()));
        }
        (_, from, to) => {
            it.name = if from == to { "mov" } else { "cov" };
            return Some(());
        }
    }
    it.suffix.clear();
    if word.bit(43) {
        it.operands[1] = Operand::Text(format!("(r){}", it.value(source)));
    }
    Some(())
}

/// A move from one lane.
pub fn broadcast(it: &mut Instruction, word: Word) -> Option<()> {
    types(it, word);
    it.repeat = word.field(40, 41);
    let lane = match (word.bit(30), word.field(23, 29)) {
        (false, lane) => Operand::Number(lane),
        (true, 0) => Operand::register(ADDRESS, false),
        _ => return None,
    };
    let source = Operand::Value(register(word, is_half(it.from)));
    it.operands = vec![destination(word, is_half(it.to)), source, lane];
    Some(())
}

/// Moves that happen at once. The destinations come first.
pub fn several(it: &mut Instruction, word: Word) -> Option<()> {
    types(it, word);
    require(it.name != "swz" || word.field(24, 31) == 0)?;
    let (destinations, sources): (&[u32], &[u32]) = match it.name {
        "swz" => (&[32, 16], &[0, 8]),
        "gat" => (&[32], &[0, 8, 16, 24]),
        _ => (&[32, 8, 16, 24], &[0]),
    };
    for (fields, of) in [(destinations, it.to), (sources, it.from)] {
        let register = |&low: &u32| Operand::register(word.field(low, low + 7), is_half(of));
        it.operands.extend(fields.iter().map(register));
    }
    Some(())
}

pub fn mask(it: &mut Instruction, word: Word) -> Option<()> {
    marks(it, word);
    it.suffix = format!(".w{}", (word.field(40, 41) + 1) * 32);
    it.operands = vec![destination(word, false)];
    Some(())
}
