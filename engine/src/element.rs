//! The type of a result's numbers.

use gputape_core::schema::Format;
use gputape_tape::Shown;
use serde::{Deserialize, Serialize};

/// One of OpenCL C's number types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Element {
    pub format: Format<'static>,
    pub size: usize,
}

impl Element {
    /// What bytes of no known type are compared as.
    pub const WORD: Element = Element { format: Format::Hex, size: 4 };

    pub const fn float(size: usize) -> Element {
        Element { format: Format::Float, size }
    }

    /// The value that has these bits.
    pub fn show(self, bits: u64) -> Shown {
        match self.format {
            Format::Hex => Shown::symbol(format!("{bits:#010x}")),
            format => Shown::number(format, bits, self.size),
        }
    }

    /// As OpenCL C spells it. Bytes of no known type are compared as `word`s.
    pub fn name(self) -> &'static str {
        let names = [
            "char", "short", "int", "long", "uchar", "ushort", "uint", "ulong", "half", "float",
            "double",
        ];
        names.into_iter().find(|name| Element::parse(name) == Some((self, 1))).unwrap_or("word")
    }

    /// The element of a scalar or vector type, and the number of them. `float3` has 3, in room for 4.
    pub fn parse(name: &str) -> Option<(Element, usize)> {
        let scalar = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let count = if scalar == name { 1 } else { name[scalar.len()..].parse().ok()? };
        let (format, size) = match scalar.trim_start_matches("atomic_") {
            "char" => (Format::Signed, 1),
            "short" => (Format::Signed, 2),
            "int" => (Format::Signed, 4),
            "long" => (Format::Signed, 8),
            "uchar" => (Format::Unsigned, 1),
            "ushort" => (Format::Unsigned, 2),
            "uint" => (Format::Unsigned, 4),
            "ulong" => (Format::Unsigned, 8),
            "half" => (Format::Float, 2),
            "float" => (Format::Float, 4),
            "double" => (Format::Float, 8),
            _ => return None,
        };
        Some((Element { format, size }, count))
    }
}

impl From<Element> for String {
    fn from(element: Element) -> String {
        element.name().into()
    }
}

impl From<String> for Element {
    fn from(name: String) -> Element {
        Element::parse(&name).map_or(Element::WORD, |(element, _)| element)
    }
}
