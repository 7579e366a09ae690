//! Turns values into something to print, using only what the tape's schema says about them.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use gputape_core::record::{Data, Value};
use gputape_core::schema::{Field, Format};
use serde_json::Value as Json;

use crate::{Contents, Record, Schema, text};

/// How much of a text, a list and raw bytes a line shows. JSON has more, up to [`JSON_BYTES`].
const LINE_TEXT: usize = 120;
const LINE_ITEMS: usize = 16;
const LINE_BYTES: usize = 32;
const JSON_BYTES: usize = 16 << 20;

const MAX_STRUCT_DEPTH: usize = 3;

/// A decoded value. `Display` gives it on one short line that is safe for a terminal.
#[derive(Clone, Debug, PartialEq)]
pub enum Shown {
    Null,
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Bool(bool),
    /// A name or address, which is safe as it is.
    Symbol(Cow<'static, str>),
    Text(Vec<u8>),
    List(Vec<Shown>),
    Struct(Vec<(Cow<'static, str>, Shown)>),
    /// A value, and a remark for people that is safe as it is. JSON has the value alone.
    Noted(Box<Shown>, String),
}

/// A call or a note, ready to print.
#[derive(Clone, Debug, Default)]
pub struct Line {
    pub name: &'static str,
    pub args: Vec<(&'static str, Shown)>,
    /// `None` for a note, and for a call that has not returned.
    pub result: Option<Shown>,
    /// The error code, for a call that has one.
    pub status: Option<i64>,
    pub failed: bool,
    /// The kernels that it is about.
    pub kernels: Vec<std::rc::Rc<str>>,
    /// What the compiler said, if it is a build that failed.
    pub log: Vec<u8>,
}

impl Shown {
    pub fn symbol(name: impl Into<Cow<'static, str>>) -> Shown {
        Shown::Symbol(name.into())
    }

    pub fn noted(self, remark: impl Into<String>) -> Shown {
        Shown::Noted(Box::new(self), remark.into())
    }

    /// Decodes a number that had `size` bytes, in a format that needs no schema.
    pub fn number(format: Format, word: u64, size: usize) -> Shown {
        match format {
            Format::Unsigned => Shown::Unsigned(word),
            Format::Signed => Shown::Signed(sign_extended(word, size)),
            Format::Bool => Shown::Bool(word != 0),
            Format::Float if size == 8 => Shown::Float(f64::from_bits(word)),
            Format::Float => {
                let single = if size == 2 {
                    half::f16::from_bits(word as u16).to_f32()
                } else {
                    f32::from_bits(word as u32)
                };
                // Through its shortest digits, so that 0.1 does not become 0.10000000149011612.
                Shown::Float(single.to_string().parse().unwrap_or(f64::NAN))
            }
            _ => Shown::hex(word),
        }
    }

    pub fn hex(value: u64) -> Shown {
        if value == 0 { Shown::Null } else { Shown::symbol(format!("{value:#x}")) }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Shown::Null => Json::Null,
            Shown::Noted(value, _) => value.to_json(),
            Shown::Unsigned(value) => (*value).into(),
            Shown::Signed(value) => (*value).into(),
            Shown::Float(value) if value.is_finite() => (*value).into(),
            Shown::Float(value) => value.to_string().into(),
            Shown::Bool(value) => (*value).into(),
            Shown::Symbol(name) => name.as_ref().into(),
            Shown::Text(bytes) => String::from_utf8_lossy(bytes).into(),
            Shown::List(items) => items.iter().map(Shown::to_json).collect(),
            Shown::Struct(members) => {
                members.iter().map(|(name, value)| (name.clone(), value.to_json())).collect()
            }
        }
    }
}

impl Display for Shown {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { ", " };
        match self {
            Shown::Null => f.write_str("NULL"),
            Shown::Noted(value, remark) => write!(f, "{value} ({remark})"),
            Shown::Unsigned(value) => value.fmt(f),
            Shown::Signed(value) => value.fmt(f),
            Shown::Float(value) => write!(f, "{value:?}"),
            Shown::Bool(value) => value.fmt(f),
            Shown::Symbol(name) => f.write_str(name),
            Shown::Text(bytes) => f.write_str(&text::quote(bytes, LINE_TEXT)),
            Shown::List(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().take(LINE_ITEMS).enumerate() {
                    write!(f, "{}{item}", comma(index))?;
                }
                match items.len().saturating_sub(LINE_ITEMS) {
                    0 => f.write_str("]"),
                    more => write!(f, ", ... {more} more]"),
                }
            }
            Shown::Struct(members) => {
                f.write_str("{")?;
                for (index, (name, value)) in members.iter().enumerate() {
                    write!(f, "{}{name}={value}", comma(index))?;
                }
                f.write_str("}")
            }
        }
    }
}

/// Decodes the values of one tape.
#[derive(Clone, Copy)]
pub struct Viewer<'a> {
    pub schema: &'a Schema,
    pub contents: Contents<'a>,
    /// Names the object of a class that has a handle, if a backend knows it.
    pub objects: &'a dyn Fn(&str, u64) -> Option<String>,
}

impl<'a> Viewer<'a> {
    /// One that shows handles as numbers, for records that no backend's model follows.
    pub fn plain(schema: &'a Schema, contents: Contents<'a>) -> Viewer<'a> {
        Viewer { schema, contents, objects: &|_, _| None }
    }

    /// A record of a kind that no backend knows, with its exit if it has one.
    pub fn line(&self, entry: &Record, exit: Option<&Record>) -> Line {
        let mut line =
            Line { name: entry.kind.name, result: exit.map(|_| Shown::Null), ..Line::default() };
        line.args
            .extend(entry.values().map(|(field, value)| (field.name, self.field(field, value))));
        for (field, value) in exit.iter().flat_map(|exit| exit.values()) {
            let shown = self.field(field, value);
            match (field.name, value) {
                ("result", Value::Word(word))
                    if matches!(field.format, Format::Signed | Format::Enum(_)) =>
                {
                    (line.result, line.status, line.failed) =
                        (Some(shown), Some(word as i64), (word as i64) < 0);
                }
                ("result", _) => line.result = Some(shown),
                (name, _) => match line.args.iter_mut().find(|arg| arg.0 == name) {
                    // An argument that the call did not write back stays as it went in.
                    Some(_) if value == Value::Data(Data::Null) => {}
                    Some(arg) => arg.1 = shown,
                    None => line.args.push((name, shown)),
                },
            }
        }
        line
    }

    pub fn field(&self, field: &Field, value: Value) -> Shown {
        match value {
            Value::Word(word) => self.word(field.format, word, 8),
            Value::Data(data) => self.data(field.format, field.element.unwrap_or(1) as usize, data),
        }
    }

    /// Decodes data as elements of `size` bytes.
    pub fn data(&self, format: Format, size: usize, data: Data) -> Shown {
        let summary = |what: &str| Shown::symbol(format!("<{} bytes{what}>", data.len()));
        let bytes = match data {
            Data::Null => return Shown::Null,
            Data::Unreadable(0) => return Shown::symbol("<unreadable>"),
            Data::Unreadable(_) => return summary(", unreadable"),
            Data::Omitted(_) | Data::Digest(..) => return summary(""),
            _ if format == Format::Bytes && data.len() > LINE_BYTES as u64 => return summary(""),
            _ => match self.contents.head(data, JSON_BYTES) {
                Ok(bytes) => bytes,
                Err(_) => return summary(", missing"),
            },
        };
        match format {
            Format::Text | Format::Bytes => self.element(format, &bytes, 0),
            // A struct whose size varies, as an ioctl's argument does between kernels.
            Format::Struct(_) if size == 1 => self.element(format, &bytes, 0),
            _ => Shown::List(
                bytes.chunks_exact(size.max(1)).map(|item| self.element(format, item, 0)).collect(),
            ),
        }
    }

    /// Decodes all of `bytes` as one value.
    pub fn value(&self, format: Format, bytes: &[u8]) -> Shown {
        self.element(format, bytes, 0)
    }

    fn element(&self, format: Format, bytes: &[u8], depth: usize) -> Shown {
        match format {
            Format::Text => Shown::Text(
                bytes[..bytes.iter().rposition(|&b| b != 0).map_or(0, |last| last + 1)].to_vec(),
            ),
            Format::Struct(name) if depth < MAX_STRUCT_DEPTH => {
                let member = |(offset, field): &(u32, Field<'static>)| {
                    let bytes = bytes.get(*offset as usize..)?.get(..field.element? as usize)?;
                    Some((field.name.into(), self.element(field.format, bytes, depth + 1)))
                };
                Shown::Struct(
                    self.schema.layout(name).iter().take(128).filter_map(member).collect(),
                )
            }
            _ if format == Format::Bytes || bytes.is_empty() || bytes.len() > 8 => {
                let digits: String =
                    bytes.iter().take(LINE_BYTES).map(|byte| format!("{byte:02x}")).collect();
                Shown::symbol(format!(
                    "<{digits}{}>",
                    if bytes.len() > LINE_BYTES { "..." } else { "" }
                ))
            }
            _ => {
                let word = bytes.iter().rev().fold(0, |word, &byte| (word << 8) | u64::from(byte));
                self.word(format, word, bytes.len())
            }
        }
    }

    /// Decodes a number that had `size` bytes.
    pub fn word(&self, format: Format, word: u64, size: usize) -> Shown {
        let signed = sign_extended(word, size);
        match format {
            Format::Handle(_) if word == 0 => Shown::Null,
            Format::Handle(class) => {
                (self.objects)(class, word).map_or(Shown::hex(word), Shown::symbol)
            }
            Format::Enum(set) => {
                match self
                    .schema
                    .names(set)
                    .iter()
                    .find(|(value, _)| *value == signed || *value == word as i64)
                {
                    Some(&(_, name)) => Shown::symbol(name),
                    None if signed < 0x100 => Shown::Signed(signed),
                    None => Shown::hex(word),
                }
            }
            Format::Flags(set) => flags(self.schema.names(set), word),
            _ => Shown::number(format, word, size),
        }
    }
}

fn sign_extended(word: u64, size: usize) -> i64 {
    let unused = 64 - 8 * size.clamp(1, 8) as u32;
    ((word << unused) as i64) >> unused
}

fn flags(names: &[(i64, &'static str)], word: u64) -> Shown {
    if let Some(&(_, name)) = names.iter().find(|(value, _)| *value as u64 == word) {
        return Shown::symbol(name);
    }
    let (mut parts, mut rest) = (Vec::new(), word);
    for &(value, name) in names {
        if (value as u64).is_power_of_two() && rest & value as u64 != 0 {
            parts.push(name.to_owned());
            rest &= !(value as u64);
        }
    }
    match rest {
        0 if parts.is_empty() => parts.push("0".into()),
        0 => {}
        _ => parts.push(format!("{rest:#x}")),
    }
    Shown::symbol(parts.join("|"))
}
