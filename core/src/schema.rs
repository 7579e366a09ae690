//! How a tape describes its own records.
//!
//! A schema is lines of text, which the `Display` of [`Kind`], [`Names`] and [`Layout`] writes and
//! [`Line::parse`] reads. Names hold no spaces.

use core::fmt::{self, Display, Formatter};

/// A kind of record: a call, with an entry and an exit, or a note.
///
/// ```
/// use gputape_core::schema::{Field, Format, Kind};
///
/// const RESULT: Field = Field::word("result", Format::Signed);
/// const OPEN: Kind = Kind::call(0x8000, "open", &[Field::text("path")], &[RESULT]);
/// assert_eq!(OPEN.to_string(), "call 32768 open\nin path 1 text\nout result 0 signed\n");
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Kind<'a> {
    /// The number that its records carry. Other tracers use [`Kind::FIRST_USER_ID`] and above.
    pub id: u16,
    /// The name that is printed.
    pub name: &'a str,
    /// The fields of the entry, or of the note.
    pub entry: &'a [Field<'a>],
    /// The fields of the exit, for a call. One named `result` is printed as the call's result.
    pub exit: Option<&'a [Field<'a>]>,
}

impl<'a> Kind<'a> {
    /// gputape keeps the ids below this one for itself.
    pub const FIRST_USER_ID: u16 = 0x8000;

    /// A kind whose records come in pairs.
    pub const fn call(id: u16, name: &'a str, entry: &'a [Field], exit: &'a [Field]) -> Self {
        Kind { id, name, entry, exit: Some(exit) }
    }

    /// A kind whose records stand alone.
    pub const fn note(id: u16, name: &'a str, fields: &'a [Field]) -> Self {
        Kind { id, name, entry: fields, exit: None }
    }
}

/// One value of a record.
///
/// ```
/// use gputape_core::schema::{Field, Format};
///
/// assert_eq!(Field::array("weights", 4, Format::Float).to_string(), "weights 4 float");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field<'a> {
    /// The name that is printed.
    pub name: &'a str,
    /// `None` for a word. For data, the size in bytes of each element.
    pub element: Option<u32>,
    /// How to print the word, or each element.
    pub format: Format<'a>,
}

impl<'a> Field<'a> {
    /// A field that holds a [`Value::Word`](crate::record::Value::Word).
    pub const fn word(name: &'a str, format: Format<'a>) -> Self {
        Field { name, element: None, format }
    }

    /// A field that holds [`Data`](crate::record::Data) made of `element`-byte values.
    pub const fn array(name: &'a str, element: u32, format: Format<'a>) -> Self {
        Field { name, element: Some(element), format }
    }

    /// A field that holds text.
    pub const fn text(name: &'a str) -> Self {
        Field::array(name, 1, Format::Text)
    }

    /// A field that holds bytes with no structure.
    pub const fn bytes(name: &'a str) -> Self {
        Field::array(name, 1, Format::Bytes)
    }
}

/// What a value means to a reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format<'a> {
    /// A decimal number.
    Unsigned,
    /// A decimal number with a sign.
    Signed,
    /// An address, or bits.
    Hex,
    /// An IEEE 754 number of the value's size.
    Float,
    /// Zero or not.
    Bool,
    /// Text in any encoding.
    Text,
    /// Bytes with no structure.
    Bytes,
    /// An object of the named class.
    Handle(&'a str),
    /// One value of the named [`Names`].
    Enum(&'a str),
    /// Bits of the named [`Names`].
    Flags(&'a str),
    /// A C struct with the named [`Layout`].
    Struct(&'a str),
}

/// The names of an enum's values, or of flags.
///
/// ```
/// use gputape_core::schema::{Field, Format, Names};
///
/// const MODES: Names = Names { name: "mode", values: &[(1, "READ"), (2, "WRITE")] };
/// const MODE: Field = Field::word("mode", Format::Flags(MODES.name));
/// assert_eq!(MODES.to_string(), "names mode\nvalue 1 READ\nvalue 2 WRITE\n");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Names<'a> {
    /// What a [`Format::Enum`] or [`Format::Flags`] calls this set.
    pub name: &'a str,
    /// Each value and its name.
    pub values: &'a [(i64, &'a str)],
}

/// The members of a C struct that is recorded as raw bytes, such as an ioctl's argument.
///
/// ```
/// use gputape_core::schema::{Field, Format, Layout};
///
/// const X: Field = Field::array("x", 4, Format::Signed);
/// const POINT: Layout = Layout { name: "point", members: &[(0, X)] };
/// const PATH: Field = Field::array("path", 4, Format::Struct(POINT.name));
/// assert_eq!(POINT.to_string(), "struct point\nmember 0 x 4 signed\n");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    /// What a [`Format::Struct`] calls this layout.
    pub name: &'a str,
    /// Each member's offset, and a [`Field::array`] whose element size is the member's size.
    pub members: &'a [(u32, Field<'a>)],
}

impl Display for Kind<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let word = if self.exit.is_some() { "call" } else { "note" };
        writeln!(f, "{word} {} {}", self.id, self.name)?;
        self.entry.iter().try_for_each(|field| writeln!(f, "in {field}"))?;
        self.exit.unwrap_or(&[]).iter().try_for_each(|field| writeln!(f, "out {field}"))
    }
}

impl Display for Names<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "names {}", self.name)?;
        self.values.iter().try_for_each(|(value, name)| writeln!(f, "value {value} {name}"))
    }
}

impl Display for Layout<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "struct {}", self.name)?;
        self.members.iter().try_for_each(|(offset, field)| writeln!(f, "member {offset} {field}"))
    }
}

impl Display for Field<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (format, of) = match self.format {
            Format::Unsigned => ("unsigned", None),
            Format::Signed => ("signed", None),
            Format::Hex => ("hex", None),
            Format::Float => ("float", None),
            Format::Bool => ("bool", None),
            Format::Text => ("text", None),
            Format::Bytes => ("bytes", None),
            Format::Handle(of) => ("handle", Some(of)),
            Format::Enum(of) => ("enum", Some(of)),
            Format::Flags(of) => ("flags", Some(of)),
            Format::Struct(of) => ("struct", Some(of)),
        };
        write!(f, "{} {} {format}", self.name, self.element.unwrap_or(0))?;
        of.map_or(Ok(()), |of| write!(f, " {of}"))
    }
}

/// One line of a schema. Fields, values and members belong to the latest heading above them.
///
/// ```
/// use gputape_core::schema::Line;
///
/// assert_eq!(Line::parse("note 32768 reset"), Some(Line::Note(0x8000, "reset")));
/// assert_eq!(Line::parse("from a later version"), None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Line<'a> {
    /// The heading of a call: its id and name.
    Call(u16, &'a str),
    /// The heading of a note: its id and name.
    Note(u16, &'a str),
    /// A field of an entry or a note.
    In(Field<'a>),
    /// A field of an exit.
    Out(Field<'a>),
    /// The heading of a set of names.
    Names(&'a str),
    /// A value and its name.
    Value(i64, &'a str),
    /// The heading of a layout.
    Struct(&'a str),
    /// A member and its offset.
    Member(u32, Field<'a>),
}

impl<'a> Line<'a> {
    /// Returns `None` for a line that this version does not know, which a reader passes over.
    pub fn parse(line: &'a str) -> Option<Self> {
        let words = &mut line.split_ascii_whitespace();
        Some(match words.next()? {
            "call" => Line::Call(words.next()?.parse().ok()?, words.next()?),
            "note" => Line::Note(words.next()?.parse().ok()?, words.next()?),
            "in" => Line::In(parse_field(words)?),
            "out" => Line::Out(parse_field(words)?),
            "names" => Line::Names(words.next()?),
            "value" => Line::Value(words.next()?.parse().ok()?, words.next()?),
            "struct" => Line::Struct(words.next()?),
            "member" => Line::Member(words.next()?.parse().ok()?, parse_field(words)?),
            _ => return None,
        })
    }
}

fn parse_field<'a>(words: &mut impl Iterator<Item = &'a str>) -> Option<Field<'a>> {
    let name = words.next()?;
    let element = Some(words.next()?.parse().ok()?).filter(|&size| size != 0);
    let format = match (words.next()?, words.next()) {
        ("unsigned", _) => Format::Unsigned,
        ("signed", _) => Format::Signed,
        ("float", _) => Format::Float,
        ("bool", _) => Format::Bool,
        ("text", _) => Format::Text,
        ("bytes", _) => Format::Bytes,
        ("handle", Some(of)) => Format::Handle(of),
        ("enum", Some(of)) => Format::Enum(of),
        ("flags", Some(of)) => Format::Flags(of),
        ("struct", Some(of)) => Format::Struct(of),
        // A format from a later version still has a known size, so it prints as bits.
        _ => Format::Hex,
    };
    Some(Field { name, element, format })
}
