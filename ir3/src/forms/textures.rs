//! Category 5: texture fetches, and moves between the lanes of a quad.

use super::{JP, SY, require};
use crate::text::{offset, text_if};
use crate::word::Word;
use crate::{Instruction, Operand, Place, Type, Value};

pub fn bare(it: &mut Instruction, word: Word) -> Option<()> {
    it.remarks[0] = word.texts(&[SY, JP]);
    Some(())
}

/// Reads the destination, and that many source registers.
fn registers(it: &mut Instruction, word: Word, sources: u32) {
    it.remarks[0] = word.texts(&[SY, JP]);
    (it.from, it.components) = (Type::numbered(word.field(44, 46)), word.field(40, 43));
    let components = word.texts(&[(40, "x"), (41, "y"), (42, "z"), (43, "w")]);
    it.remarks[2] = match it.name.ends_with("pp.1") {
        true => format!("({components})"),
        false => format!("({})({components})", it.from),
    };
    it.operands.push(Operand::register(word.field(32, 39), it.from.is_half()));
    let source = |low: u32| Operand::register(word.field(low, low + 7), !word.bit(0));
    it.operands.extend((sources > 0).then(|| source(1)));
    it.operands.extend((sources > 1 || word.bit(52)).then(|| source(9)));
}

pub fn across(it: &mut Instruction, word: Word) -> Option<()> {
    registers(it, word, if it.name == "quad_shuffle.brcst" { 2 } else { 1 });
    if it.name == "brcst.active" {
        it.suffix = format!(".w{}", 2 << word.field(19, 20));
        it.operands.truncate(2);
    }
    Some(())
}

pub fn fetch<const SOURCES: u32, const SLOTS: u32>(it: &mut Instruction, word: Word) -> Option<()> {
    registers(it, word, SOURCES);
    let is_plain_load = it.name == "isam";
    it.suffix = word.texts(&[(48, ".3d"), (49, ".a"), (52, ".o")]);
    it.suffix += &match is_plain_load {
        true => word.texts(&[(50, ".v")]),
        false => word.texts(&[(53, ".p"), (50, ".s")]),
    };
    if is_plain_load && word.bit(53) && !word.bit(52) {
        let source = it.value(Value::new(Place::Register(word.field(1, 8)), !word.bit(0)));
        it.operands[1] = Operand::Text(source + &offset(word.field(9, 16) as i32));
    }
    let sampler = |low, high| (SLOTS > 1).then(|| Operand::Sampler(word.field(low, high)));
    let texture = |low, high| (SLOTS > 0).then(|| Operand::Texture(word.field(low, high)));
    if word.bit(51) {
        // The slots are in a register, or in a set of descriptors, or partly in a1.x.
        let mode = word.field(29, 31);
        let (in_set, in_a1) = (mode & 3 != 0, matches!(mode, 1 | 3 | 7));
        it.suffix += match mode {
            0 | 1 | 5 => ".s2en.uniform",
            2..=4 => ".s2en.nonuniform",
            _ => "",
        };
        if in_set {
            it.suffix += &format!(".base{}", word.field(19, 20) * 2 + word.field(47, 47));
        }
        match mode {
            ..6 => it.operands.push(Operand::register(word.field(21, 28), !in_set)),
            6 => it.operands.extend(sampler(21, 24).into_iter().chain(texture(25, 28))),
            _ if word.generation == 6 => it.operands.extend(sampler(21, 28)),
            _ => it.operands.extend(texture(21, 28)),
        }
        it.operands.extend(in_a1.then(|| Operand::Text("a1.x".into())));
    } else {
        require(word.field(19, 20) == 0 && !word.bit(47))?;
        it.operands.extend(sampler(21, 24).into_iter().chain(texture(25, 31)));
    }
    it.suffix += text_if(is_plain_load && !word.bit(18), ".1d");
    Some(())
}
