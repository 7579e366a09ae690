//! An array's type and shape, and how a `.npy` file states them.
//!
//! The crates for this need a C compiler for each target, through their parser of Python, and the Android
//! build has none.

use std::fmt;
use std::io::{self, Read, Write};

use gputape_core::schema::Format;
use gputape_engine::Element;
use serde::Deserialize;

use super::{Error, MAGIC};

pub const BYTE: Element = Element { format: Format::Unsigned, size: 1 };
pub const BOOL: Element = Element { format: Format::Bool, size: 1 };

/// NumPy itself reads no longer header than 10,000 bytes.
const MAX_TEXT_LEN: u32 = 16 << 10;

/// Complex numbers are floats, with a last axis of 2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub element: Element,
    pub shape: Vec<u64>,
}

/// How a file's bytes differ from little-endian ones in C order.
pub(super) struct Layout {
    pub is_big_endian: bool,
    /// The shape as it was stored, if its first axis is the one that changes fastest.
    pub fortran_shape: Option<Vec<u64>>,
}

/// As NumPy names a type, such as `float32`.
pub fn type_name(element: Element) -> String {
    let kind = match element.format {
        Format::Bool => return "bool".into(),
        Format::Float => "float",
        Format::Signed => "int",
        _ => "uint",
    };
    format!("{kind}{}", 8 * element.size)
}

impl Header {
    /// That of `size` bytes on one axis. It has bytes if `element` is not known, or does not divide them.
    pub fn flat(size: u64, element: Option<Element>) -> Header {
        let element = element.filter(|it| size.is_multiple_of(it.size as u64)).unwrap_or(BYTE);
        Header { element, shape: vec![size / element.size as u64] }
    }

    /// `descr` is a type as NumPy's `dtype.str` spells it, such as `<f4`.
    pub fn of(descr: &str, shape: &[u64]) -> Result<Header, Error> {
        let refused = || Error::NotNumbers(descr.into());
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let (kind, size) = code.split_at_checked(1).ok_or_else(refused)?;
        let mut shape = shape.to_vec();
        let element = match (kind, size.parse().map_err(|_| refused())?) {
            ("b", 1) => BOOL,
            ("i", size @ (1 | 2 | 4 | 8)) => Element { format: Format::Signed, size },
            ("u", size @ (1 | 2 | 4 | 8)) => Element { format: Format::Unsigned, size },
            ("f", size @ (2 | 4 | 8)) => Element::float(size),
            ("c", size @ (8 | 16)) => {
                shape.push(2);
                Element::float(size / 2)
            }
            _ => return Err(refused()),
        };
        Ok(Header { element, shape })
    }

    /// The number of elements.
    pub fn count(&self) -> u64 {
        self.shape.iter().fold(1, |count, &side| count.saturating_mul(side))
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.count().saturating_mul(self.element.size as u64)
    }

    pub(super) fn read(file: &mut impl Read) -> Result<(Header, Layout), Error> {
        let Stated { descr, fortran_order, shape } = Stated::read(file).map_err(|it| match it {
            Error::Short => Error::Header,
            other => other,
        })?;
        let descr = descr.as_str().ok_or(Error::Compound)?;
        let header = Header::of(descr, &shape)?;
        let is_turned = fortran_order
            && header.count() != 0
            && shape.iter().filter(|&&side| side > 1).count() > 1;
        let is_big_endian = descr.starts_with('>');
        Ok((header, Layout { is_big_endian, fortran_shape: is_turned.then_some(shape) }))
    }

    /// Starts a `.npy` file. The array's bytes follow.
    pub fn write(&self, file: &mut impl Write) -> io::Result<()> {
        file.write_all(&self.bytes(0))
    }

    /// The same start, padded to at least `room` bytes.
    pub fn bytes(&self, room: usize) -> Vec<u8> {
        let order = if self.element.size == 1 { '|' } else { '<' };
        let descr = format!("{order}{}{}", &type_name(self.element)[..1], self.element.size);
        let shape: String = self.shape.iter().map(|side| format!("{side}, ")).collect();
        let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}");
        // The data starts at a multiple of 64 bytes, after a newline.
        let len = (10 + text.len() + 1).max(room).next_multiple_of(64) - 10;
        let text = format!("{text:<0$}\n", len - 1);
        [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat()
    }
}

/// The Python dictionary at the start of a file.
#[derive(Deserialize)]
struct Stated {
    descr: serde_json::Value,
    fortran_order: bool,
    shape: Vec<u64>,
}

/// What turns that dictionary into JSON. Python 2 wrote an `L` after a long integer.
#[rustfmt::skip]
const TO_JSON: [(&str, &str); 8] = [
    ("'", "\""), ("(", "["), (")", "]"), ("L", ""), (",]", "]"), (",}", "}"), ("True", "true"), ("False", "false"),
];

impl Stated {
    fn read(file: &mut impl Read) -> Result<Stated, Error> {
        let (mut start, mut len) = ([0; 8], [0; 4]);
        file.read_exact(&mut start)?;
        match start.strip_prefix(MAGIC) {
            Some([1, _]) => file.read_exact(&mut len[..2])?,
            Some([2 | 3, _]) => file.read_exact(&mut len)?,
            _ => return Err(Error::Header),
        }
        let len = Some(u32::from_le_bytes(len)).filter(|&len| len <= MAX_TEXT_LEN);
        let mut text = vec![0; len.ok_or(Error::Header)? as usize];
        file.read_exact(&mut text)?;
        let text: String = String::from_utf8_lossy(&text).split_whitespace().collect();
        let json = TO_JSON.iter().fold(text, |text, (python, json)| text.replace(python, json));
        serde_json::from_str(&json).map_err(|_| Error::Header)
    }
}

/// Such as `float32[1, 32]`.
impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", type_name(self.element), self.shape)
    }
}
