//! Category 0: branches and the like.

use super::{JP, SS, SY};
use crate::word::Word;
use crate::{Instruction, Operand};

const MARKS: [(u32, &str); 4] = [SY, SS, (48, "(eq)"), JP];

fn predicate(word: Word, low: u32) -> Operand {
    Operand::Predicate { component: word.field(low + 1, low + 2), inverted: word.bit(low) }
}

pub fn plain(it: &mut Instruction, word: Word) -> Option<()> {
    (it.remarks[0], it.repeat) = (word.texts(&MARKS), word.field(40, 42));
    Some(())
}

pub fn kill(it: &mut Instruction, word: Word) -> Option<()> {
    (it.remarks[0], it.operands) = (word.texts(&MARKS), vec![predicate(word, 52)]);
    Some(())
}

pub fn jump(it: &mut Instruction, word: Word) -> Option<()> {
    it.remarks[0] = word.texts(&[SY, SS, JP]);
    if it.name == "getlast" {
        it.suffix = format!(".w{}", 2 << word.field(52, 54));
    }
    it.operands.push(Operand::Target(word.signed(0, 31)));
    Some(())
}

pub fn branch(it: &mut Instruction, word: Word) -> Option<()> {
    it.remarks[0] = word.texts(&MARKS);
    match it.name {
        "brac" => it.suffix = format!(".{}", word.field(32, 36)),
        "brao" | "braa" => it.operands = vec![predicate(word, 52), predicate(word, 45)],
        _ => it.operands = vec![predicate(word, 52)],
    }
    it.operands.push(Operand::Target(word.signed(0, 31)));
    Some(())
}
