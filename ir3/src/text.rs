//! Prints instructions, in the words of Mesa's disassembler.

use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

use crate::instruction::*;

/// One word of a shader.
pub struct Line {
    pub index: usize,
    pub word: u64,
    /// Whether a branch leads here.
    pub is_target: bool,
    /// `None` for an unknown word.
    pub text: Option<String>,
}

/// Disassembles a shader.
pub fn listing(code: &[u8], generation: u32) -> impl Iterator<Item = Line> {
    let len = code.len() / 8;
    let decoded = move || crate::words(code).map(move |word| crate::decode(word, generation));
    let target = move |index: usize, it: &Instruction| match it.operands.last()? {
        Operand::Target(by) => index.checked_add_signed(*by as isize).filter(|&to| to < len),
        _ => None,
    };
    let targets: HashSet<_> =
        decoded().enumerate().filter_map(|(index, it)| target(index, &it?)).collect();
    crate::words(code).zip(decoded()).enumerate().map(move |(index, (word, instruction))| {
        let text = instruction.map(|mut it| {
            if let (Some(to), Some(last)) = (target(index, &it), it.operands.last_mut()) {
                *last = Operand::Text(format!("#l{to}"));
            }
            it.to_string()
        });
        Line { index, word, is_target: targets.contains(&index), text }
    })
}

impl Display for Line {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let label = if self.is_target { format!("l{}:", self.index) } else { String::new() };
        let (high, low) = (self.word >> 32, self.word as u32);
        let text = self.text.as_deref().unwrap_or("unknown");
        write!(f, "{label:<6} {:04} [{high:08x}_{low:08x}] {text}", self.index)
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [first, before_name, before_operands] = &self.remarks;
        write!(f, "{first}{}", text_if(self.saturates, "(sat)"))?;
        if self.repeat != 0 {
            write!(f, "(rpt{})", self.repeat)?;
        }
        write!(f, "{before_name}{}", self.name)?;
        if let Some(condition) = self.condition {
            write!(f, ".{}", ["lt", "le", "gt", "ge", "eq", "ne"][condition as usize])?;
        }
        f.write_str(&self.suffix)?;
        for (index, operand) in self.operands.iter().enumerate() {
            if index == 0 {
                let rounding = ["", "(even)", "(pos_infinity)", "(neg_infinity)"];
                let halves = text_if(self.halves, "(ei)");
                write!(f, " {}{halves}{before_operands}", rounding[self.rounding as usize])?;
            } else {
                f.write_str(", ")?;
            }
            self.operand(f, operand)?;
        }
        Ok(())
    }
}

impl Instruction {
    fn operand(&self, f: &mut Formatter<'_>, operand: &Operand) -> fmt::Result {
        match operand {
            Operand::Value(value) => f.write_str(&self.value(*value)),
            Operand::Address(address) => address.fmt(f),
            Operand::Target(by) => write!(f, "#{by}"),
            &Operand::Predicate { component, inverted } => {
                write!(f, "{}{}", text_if(inverted, "!"), register(PREDICATE + component))
            }
            Operand::Number(number) => write!(f, "{number}"),
            Operand::Sampler(slot) => write!(f, "s#{slot}"),
            Operand::Texture(slot) => write!(f, "t#{slot}"),
            Operand::Text(text) => f.write_str(text),
        }
    }

    /// Category 3 orders and spells a few things in its own way.
    pub(crate) fn value(&self, value: Value) -> String {
        let has_three = self.category == 3;
        let half = text_if(value.half, "h");
        let relative = |file: char, by: i32| match by {
            0 if !has_three => format!("{half}{file}<a0.x>"),
            _ => format!("{half}{file}<a0.x + {by}>"),
        };
        let place = match value.place {
            Place::Register(index) => format!("{half}{}", register(index)),
            Place::Constant(index) => format!("{half}{}", component('c', index)),
            Place::RelativeRegister(by) => relative('r', by),
            Place::RelativeConstant(by) => relative('c', by),
            Place::Integer(number) if value.half && !has_three => format!("h({number})"),
            Place::Integer(number) => number.to_string(),
            Place::Float(index) => format!("{half}({})", FLOATS[index as usize].1),
            Place::Bits(bits) => literal(bits, self.from),
        };
        let sign = ["", "(neg)", "(abs)", "(absneg)"];
        let sign = sign[usize::from(value.negated) + 2 * usize::from(value.absolute)];
        let (advances, last) = (text_if(value.advances, "(r)"), text_if(value.last, "(last)"));
        match has_three {
            true => format!("{sign}{advances}{last}{place}"),
            false => format!("{last}{sign}{advances}{place}"),
        }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (base, offset) = (register(self.base), offset(self.offset));
        let within = match self.index {
            None => offset,
            Some(Index { register: index, shift, unit }) => match register(index) {
                index if unit == 0 => format!("+{index}{offset}"),
                index if self.offset == 0 => format!("+({index}<<{})", shift + unit),
                index if shift == 0 => format!("+(({index}{offset})<<{unit})"),
                index => format!("+((({index}<<{shift}){offset})<<{unit})"),
            },
        };
        write!(f, "{}[{base}{within}]", ['g', 'l', 'p'][self.space as usize])
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(["f16", "f32", "u16", "u32", "s16", "s32", "u8", "u8_32"][*self as usize])
    }
}

pub(crate) fn text_if(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

/// With its sign, or nothing for 0.
pub(crate) fn offset(by: i32) -> String {
    if by == 0 { String::new() } else { format!("{by:+}") }
}

pub(crate) fn component(file: impl Display, index: u32) -> String {
    format!("{file}{}.{}", index / 4, ['x', 'y', 'z', 'w'][index as usize % 4])
}

pub(crate) fn register(index: u32) -> String {
    match index & !3 {
        ADDRESS => component('a', index % 4),
        PREDICATE => component('p', index % 4),
        _ => component('r', index),
    }
}

pub(crate) fn literal(bits: u32, of: Type) -> String {
    let float = |value: f32| match value.is_nan() {
        true => format!("{}nan", text_if(value.is_sign_negative(), "-")),
        false => format!("{value:.6}"),
    };
    match of {
        Type::F16 => format!("h({})", float(half::f16::from_bits(bits as u16).to_f32())),
        Type::F32 => format!("({})", float(f32::from_bits(bits))),
        Type::U32 if bits > 0x1000 => format!("{bits:#x}"),
        Type::S16 => (bits as i16).to_string(),
        Type::S32 => (bits as i32).to_string(),
        _ => bits.to_string(),
    }
}
