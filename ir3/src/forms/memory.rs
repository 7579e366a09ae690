//! Category 6: loads, stores and atomics.

use super::{JP, SY, require};
use crate::text::{component, offset, register};
use crate::word::Word;
use crate::{Address, Index, Instruction, Operand, Space, Type};

fn marks(it: &mut Instruction, word: Word) {
    it.remarks[0] = word.texts(&[SY, JP]);
}

fn typed(it: &mut Instruction, word: Word) {
    marks(it, word);
    it.from = Type::numbered(word.field(49, 51));
    it.suffix = format!(".{}", it.from);
}

/// The whole register whose number starts at bit `low`.
fn whole(word: Word, low: u32) -> Operand {
    Operand::register(word.field(low, low + 7), false)
}

/// The register whose number starts at bit `low`, in the size of the instruction's type.
fn sized(it: &Instruction, word: Word, low: u32) -> Operand {
    Operand::register(word.field(low, low + 7), it.from.is_half())
}

fn number_or_register(word: Word, low: u32, is_number: bool) -> Operand {
    if is_number { Operand::Number(word.field(low, low + 7)) } else { whole(word, low) }
}

fn text_of(word: Word, low: u32, is_number: bool) -> String {
    let field = word.field(low, low + 7);
    if is_number { field.to_string() } else { component('r', field) }
}

fn plain(space: Space, base: u32, offset: i32) -> Operand {
    Operand::Address(Address { space, base, offset, index: None })
}

fn store_offset(word: Word) -> i32 {
    word.signed(9, 13) << 8 | word.field(32, 39) as i32
}

/// A global address with an index. `byte_offset` is where 7xx has its offset.
fn indexed(
    it: &Instruction,
    word: Word,
    base: u32,
    index: u32,
    byte_offset: u32,
) -> Option<Operand> {
    if word.generation >= 7 {
        let base = component(if word.bit(13) { 'c' } else { 'r' }, base);
        let offset = word.field(byte_offset, byte_offset + 7);
        return Some(Operand::Text(format!("g[{base}+{}+{offset}]", register(index))));
    }
    require(!word.bit(11))?;
    let index = Index { register: index, shift: word.field(12, 13), unit: it.from.bytes().ilog2() };
    let offset = word.field(9, 10) as i32;
    Some(Operand::Address(Address { space: Space::Global, base, offset, index: Some(index) }))
}

pub fn load_global(it: &mut Instruction, word: Word) -> Option<()> {
    typed(it, word);
    let address = match it.name {
        "ldg" => plain(Space::Global, word.field(14, 21), word.signed(1, 13)),
        _ => indexed(it, word, word.field(14, 21), word.field(1, 8), 41)?,
    };
    it.operands = vec![sized(it, word, 32), address, Operand::Number(word.field(24, 26))];
    Some(())
}

pub fn store_global(it: &mut Instruction, word: Word) -> Option<()> {
    typed(it, word);
    require(it.name == "stg" || word.generation == 6 || !word.bit(22))?;
    let address = match it.name {
        "stg" => plain(Space::Global, word.field(41, 48), store_offset(word)),
        _ => indexed(it, word, word.field(41, 48), word.field(32, 39), 14)?,
    };
    it.operands = vec![address, sized(it, word, 1), Operand::Number(word.field(24, 26))];
    Some(())
}

fn space(it: &Instruction) -> Space {
    if it.name.ends_with('p') { Space::Private } else { Space::Local }
}

/// Mesa prints most of these with a whole register, whatever their type.
pub fn load(it: &mut Instruction, word: Word) -> Option<()> {
    typed(it, word);
    let destination = if it.name == "ldp" { sized(it, word, 32) } else { whole(word, 32) };
    let address = plain(space(it), word.field(14, 21), word.signed(1, 13));
    it.operands = vec![destination, address, Operand::Number(word.field(24, 31))];
    Some(())
}

pub fn store(it: &mut Instruction, word: Word) -> Option<()> {
    typed(it, word);
    let address = plain(space(it), word.field(41, 48), store_offset(word));
    it.operands = vec![address, whole(word, 1), Operand::Number(word.field(24, 31))];
    Some(())
}

pub fn load_varying(it: &mut Instruction, word: Word) -> Option<()> {
    typed(it, word);
    let address = Operand::Text(format!("l[{}]", word.field(1, 13)));
    it.operands = vec![whole(word, 32), address, Operand::Number(word.field(24, 31))];
    Some(())
}

fn constants(word: Word) -> Operand {
    Operand::Text(match (word.bit(40), word.field(32, 39)) {
        (false, first) => format!("c[{first}]"),
        (true, by) => format!("c[a1.x{}]", offset(by as i32)),
    })
}

pub fn load_constants(it: &mut Instruction, word: Word) -> Option<()> {
    typed(it, word);
    let address = plain(Space::Global, word.field(14, 21), word.signed(1, 13));
    it.operands = vec![constants(word), address, Operand::Number(word.field(23, 26))];
    Some(())
}

pub fn store_constants(it: &mut Instruction, word: Word) -> Option<()> {
    typed(it, word);
    it.operands = vec![constants(word), whole(word, 1), Operand::Number(word.field(24, 26))];
    Some(())
}

pub fn store_shared_constants(it: &mut Instruction, word: Word) -> Option<()> {
    typed(it, word);
    let first = Operand::Text(format!("c[{}]", word.field(9, 13) << 8 | word.field(32, 39)));
    let [from, count] = [1, 24].map(|low| number_or_register(word, low, true));
    it.operands = vec![first, from, count];
    Some(())
}

pub fn old_size(it: &mut Instruction, word: Word) -> Option<()> {
    typed(it, word);
    it.suffix += &format!(".{}d", word.field(9, 10) + 1);
    let image = Operand::Text(format!("g[{}]", text_of(word, 41, word.bit(53))));
    it.operands = vec![whole(word, 32), image];
    Some(())
}

/// Reads what kind of memory it is, its dimensions, its type and its components.
fn layout(it: &mut Instruction, word: Word, can_be_long: bool) {
    typed(it, word);
    let kind = if word.bit(11) { "typed" } else { "untyped" };
    let of = if can_be_long && it.from == Type::U8 { "u64".into() } else { it.from.to_string() };
    let count = word.field(12, 13) + 1;
    it.components = (1 << count) - 1;
    it.suffix = format!(".{kind}.{}d.{of}.{count}", word.field(9, 10) + 1);
}

pub fn atomic(it: &mut Instruction, word: Word) -> Option<()> {
    let is_global = word.bit(52);
    layout(it, word, is_global);
    it.suffix += if is_global { ".g" } else { ".l" };
    let address = text_of(word, 14, word.bit(22));
    let address = Operand::Text(if is_global { address } else { format!("l[{address}]") });
    it.operands = vec![whole(word, 32), address, number_or_register(word, 24, word.bit(23))];
    Some(())
}

pub fn ray(it: &mut Instruction, word: Word) -> Option<()> {
    marks(it, word);
    let tree = component(if word.bit(13) { 'c' } else { 'r' }, word.field(14, 21));
    it.operands = vec![whole(word, 32), Operand::Text(format!("[{tree}]"))];
    it.operands.extend([1, 24, 41].map(|low| whole(word, low)));
    Some(())
}

/// Says how the descriptor is found, and gives the operand that names it.
fn descriptor(it: &mut Instruction, word: Word) -> Option<Operand> {
    let mode = word.field(6, 7);
    it.suffix += [".imm", ".uniform", ".nonuniform"].get(mode as usize)?;
    if word.bit(8) {
        it.suffix += &format!(".base{}", word.field(1, 3));
    }
    Some(number_or_register(word, 41, mode == 0))
}

pub fn load_uniform(it: &mut Instruction, word: Word) -> Option<()> {
    marks(it, word);
    let destination = if word.bit(52) {
        it.suffix = format!(".{}.k", word.field(32, 39) + 1);
        Operand::Text("c[a1.x]".into())
    } else {
        let (first, count) = (word.field(9, 10), word.field(12, 13) + 1);
        it.suffix = format!("{}.offset{first}.{count}", word.texts(&[(11, ".u")]));
        whole(word, 32)
    };
    it.operands =
        vec![destination, number_or_register(word, 24, word.bit(23)), descriptor(it, word)?];
    Some(())
}

pub fn identity(it: &mut Instruction, word: Word) -> Option<()> {
    typed(it, word);
    it.operands = vec![whole(word, 32)];
    Some(())
}

pub fn ask_image(it: &mut Instruction, word: Word) -> Option<()> {
    layout(it, word, false);
    it.operands = vec![whole(word, 32), descriptor(it, word)?];
    Some(())
}

pub fn transfer_image(it: &mut Instruction, word: Word) -> Option<()> {
    layout(it, word, false);
    let position = match word.field(4, 5) << 5 | word.field(54, 58) {
        0 => whole(word, 24),
        by if word.bit(23) => Operand::Text(format!("{}+{by}", register(word.field(24, 31)))),
        _ => return None,
    };
    it.operands = vec![sized(it, word, 32), position, descriptor(it, word)?];
    Some(())
}

pub fn atomic_image(it: &mut Instruction, word: Word) -> Option<()> {
    layout(it, word, true);
    it.operands = vec![whole(word, 32), whole(word, 24), descriptor(it, word)?];
    Some(())
}

pub fn shuffle(it: &mut Instruction, word: Word) -> Option<()> {
    typed(it, word);
    let modes = [(1, ".xor"), (2, ".up"), (3, ".down"), (6, ".rup"), (7, ".rdown")];
    let (_, mode) = modes.iter().find(|(number, _)| *number == word.field(45, 47))?;
    it.suffix.insert_str(0, mode);
    let lane = number_or_register(word, 24, word.bit(23));
    it.operands = vec![sized(it, word, 32), sized(it, word, 1), lane];
    Some(())
}
