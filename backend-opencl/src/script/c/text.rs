//! Text and numbers from a tape, in forms that stay what they are in C.

use gputape_core::schema::Format;

use crate::api::ask::number;
use crate::api::names::{self, SETS};
use crate::model::Element;

/// The most of a string that stands on one line.
const PIECE: usize = 100;

/// A string literal. A question mark could start a trigraph.
pub fn string(bytes: &[u8]) -> String {
    let character = |&byte: &u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).into(),
        _ => format!("\\{byte:03o}"),
    };
    let pieces: Vec<String> = crate::api::ask::trimmed(bytes)
        .chunks(PIECE)
        .map(|piece| piece.iter().map(character).collect())
        .collect();
    format!("\"{}\"", pieces.join("\"\n        \""))
}

/// Letters, digits and underscores alone, which can be part of a name or of a comment.
pub fn comment(text: &str) -> String {
    text.chars().take(100).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

/// The name of a constant that every `cl.h` has, or its value.
pub fn constant(set: &str, value: u64) -> String {
    let is_core = |name: &&str| {
        !["_KHR", "_EXT", "_INTEL", "_QCOM", "_DEPTH_STENCIL", "_INT24", "_2_101010"]
            .iter()
            .any(|end| name.ends_with(end))
    };
    names::name_of(set, value as i64).filter(is_core).map_or(format!("{value:#x}"), String::from)
}

pub fn flags(set: &str, value: i64) -> String {
    let all = SETS.iter().filter(|names| names.name == set).flat_map(|names| names.values);
    let set: Vec<_> = all
        .filter(|(flag, _)| flag.count_ones() == 1 && value & flag != 0)
        .map(|(_, name)| *name)
        .collect();
    if set.is_empty() { "0".into() } else { set.join(" | ") }
}

pub fn sizes(sizes: &[u64]) -> String {
    format!("SIZES({})", sizes.iter().map(|&size| unsigned(size)).collect::<Vec<_>>().join(", "))
}

pub fn unsigned(value: u64) -> String {
    format!("{value}{}", if value > i32::MAX as u64 { "u" } else { "" })
}

pub fn bytes(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(", ")
}

/// The C type and the values of an argument, if it is made of numbers that C can spell exactly.
pub fn numbers(bytes: &[u8], element: Element) -> Option<String> {
    let literal = |bytes: &[u8]| {
        let (bits, unused) = (number(bytes), 64 - 8 * bytes.len() as u32);
        match (element.format, bytes.len()) {
            (Format::Float, 4) => Some(f32::from_bits(bits as u32))
                .filter(|value| value.is_normal() || *value == 0.0)
                .map(|value| format!("{value:?}f")),
            (Format::Float, 8) => Some(f64::from_bits(bits))
                .filter(|value| value.is_normal() || *value == 0.0)
                .map(|value| format!("{value:?}")),
            (Format::Signed, _) => Some((bits << unused) as i64 >> unused)
                .filter(|&value| value != i64::MIN)
                .map(|value| value.to_string()),
            (Format::Unsigned, _) => Some(unsigned(bits)),
            _ => None,
        }
    };
    let values = bytes.chunks(element.size).map(literal).collect::<Option<Vec<_>>>()?;
    (!values.is_empty() && bytes.len().is_multiple_of(element.size))
        .then(|| format!("cl_{}, {}", element.name(), values.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_string_or_comment() {
        assert_eq!(string(b"a\"b\\??/\n\xff7"), r#""a\"b\\\?\?/\012\3777""#);
        assert_eq!(comment("*/ x; /*\\"), "___x_____");
    }
}
