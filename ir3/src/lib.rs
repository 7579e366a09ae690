//! Decodes ir3, the shader instructions of Adreno 6xx and 7xx. Internal: it may change at any time.
//!
//! The KGSL backend prints what this decodes, and the simulator runs it. An instruction is printed
//! from the same fields that are run, so comparing the text with Mesa's checks both.

#![forbid(unsafe_code)]

mod encodings;
mod forms;
mod instruction;
mod text;
mod word;

pub use instruction::*;
pub use text::{Line, listing};

use word::Word;

/// Decodes one 64-bit word for Adreno `generation`xx. `None` means that no known encoding fits it.
pub fn decode(word: u64, generation: u32) -> Option<Instruction> {
    let word = Word { bits: word, generation };
    let (name, form) = encodings::find(word)?;
    let category = word.field(61, 63) as u8;
    let mut instruction = Instruction { category, name, ..Instruction::default() };
    form(&mut instruction, word)?;
    Some(instruction)
}

/// The whole words of a shader's bytes.
pub fn words(code: &[u8]) -> impl Iterator<Item = u64> {
    code.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}
