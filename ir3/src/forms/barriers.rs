//! Category 7: barriers, caches, and 7xx's other names for registers.

use super::{JP, SS, SY, require};
use crate::text::{component, literal};
use crate::word::Word;
use crate::{Instruction, Operand, Place, Type, Value};

pub fn plain(it: &mut Instruction, word: Word) -> Option<()> {
    it.remarks[0] = word.texts(&[SY, SS, JP]);
    Some(())
}

pub fn barrier(it: &mut Instruction, word: Word) -> Option<()> {
    it.suffix = word.texts(&[(54, ".g"), (53, ".l"), (52, ".r"), (51, ".w")]);
    plain(it, word)
}

pub fn sleep(it: &mut Instruction, word: Word) -> Option<()> {
    it.suffix = if word.bit(51) { ".l" } else { ".s" }.into();
    plain(it, word)
}

pub fn cache(it: &mut Instruction, word: Word) -> Option<()> {
    it.suffix = if word.bit(51) { ".all" } else { ".shr" }.into();
    plain(it, word)
}

pub fn alias(it: &mut Instruction, word: Word) -> Option<()> {
    let (half, is_float) = (!word.bit(50), !word.bit(48));
    let scope = if word.bit(49) {
        "mem"
    } else if word.bit(47) {
        "rt"
    } else {
        "tex"
    };
    let (letter, size) = (if is_float { 'f' } else { 'b' }, if half { 16 } else { 32 });
    it.suffix = format!(".{scope}.{letter}{size}.{}", word.field(40, 43));
    let destination = match scope {
        "rt" => Operand::Text(component("rt", word.field(32, 36))),
        _ => Operand::register(word.field(32, 39), half),
    };
    let bits = word.field(0, 31);
    require(word.field(51, 52) != 3)?;
    let source = match (word.field(51, 52), is_float, half) {
        (0, ..) => Operand::register(word.field(0, 7), half),
        (1, ..) => Operand::Value(Value::new(Place::Constant(word.field(0, 10)), half)),
        (_, true, true) => Operand::Text(literal(bits, Type::F16)),
        (_, true, false) => Operand::Text(literal(bits, Type::F32)),
        (_, false, true) => Operand::Text(format!("h({:#x})", bits as u16)),
        (_, false, false) => Operand::Text(format!("({bits:#x})")),
    };
    it.operands = vec![destination, source];
    plain(it, word)
}
