//! A C tracer's record types, and its values for them.

use core::ffi::{CStr, c_char, c_int};
use core::fmt::{self, Display, Formatter};

use gputape_core::record::{Data, Payload, Phase, Value};
use gputape_core::schema::{Field, Format, Kind};

use crate::{INVALID, TOO_LONG, items};

// These come only from C, whose caller promises that each pointer in them is null or valid.

#[repr(C)]
pub struct CField {
    name: *const c_char,
    format: u32,
    element: u32,
    of: *const c_char,
}

#[repr(C)]
pub struct CKind {
    id: u32,
    is_call: u32,
    name: *const c_char,
    entry: *const CField,
    entry_count: usize,
    exit: *const CField,
    exit_count: usize,
}

#[repr(C)]
pub struct CValue {
    word: u64,
    data: *const u8,
}

/// # Safety
/// `start` is null or a string.
pub unsafe fn text<'a>(start: *const c_char) -> Result<&'a str, c_int> {
    // SAFETY: the caller's promise.
    let text = (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) });
    text.map_or(Ok(""), |text| text.to_str().or(Err(INVALID)))
}

fn name(start: &*const c_char) -> Result<&str, c_int> {
    // SAFETY: it is a member of one of the structs above.
    let name = unsafe { text(*start) }?;
    if name.is_empty() || name.contains(|c: char| c.is_ascii_whitespace()) {
        Err(INVALID)
    } else {
        Ok(name)
    }
}

impl CField {
    fn get(&self) -> Result<Field<'_>, c_int> {
        use Format::*;
        let format = match self.format {
            index @ 0..7 => [Unsigned, Signed, Hex, Float, Bool, Text, Bytes][index as usize],
            7 => Handle(name(&self.of)?),
            8 => Enum(name(&self.of)?),
            9 => Flags(name(&self.of)?),
            10 => Struct(name(&self.of)?),
            _ => return Err(INVALID),
        };
        Ok(match self.element {
            0 => Field::word(name(&self.name)?, format),
            size => Field::array(name(&self.name)?, size, format),
        })
    }
}

impl CKind {
    pub fn id(&self) -> Result<u16, c_int> {
        u16::try_from(self.id).ok().filter(|&id| id >= Kind::FIRST_USER_ID).ok_or(INVALID)
    }

    fn fields(&self, is_exit: bool) -> Result<&[CField], c_int> {
        // SAFETY: each list has its count.
        unsafe {
            if is_exit {
                items(self.exit, self.exit_count)
            } else {
                items(self.entry, self.entry_count)
            }
        }
    }

    /// Passes on each of its lines of schema.
    fn describe(&self, line: &mut dyn FnMut(fmt::Arguments)) -> Result<(), c_int> {
        let (id, name) = (self.id()?, name(&self.name)?);
        let heading = if self.is_call == 0 {
            Kind::note(id, name, &[])
        } else {
            Kind::call(id, name, &[], &[])
        };
        line(format_args!("{heading}"));
        for (word, is_exit) in [("in", false), ("out", true)] {
            for field in self.fields(is_exit)? {
                line(format_args!("{word} {}\n", field.get()?));
            }
        }
        Ok(())
    }

    pub fn payload<'a>(&'a self, phase: Phase, values: &'a [CValue]) -> Result<Fields<'a>, c_int> {
        let fields = self.fields(phase == Phase::Exit)?;
        if (phase == Phase::Note) != (self.is_call == 0) || fields.len() != values.len() {
            return Err(INVALID);
        }
        let data = fields.iter().zip(values).filter(|(field, _)| field.element != 0);
        // No ring is this long, and the sum must not overflow on a 32-bit machine.
        if data.fold(0, |sum: u64, (_, value)| sum.saturating_add(value.word)) > 1 << 30 {
            return Err(TOO_LONG);
        }
        Ok(Fields(fields, values))
    }
}

/// Kinds that are valid, and have different ids.
pub struct Schema<'a>(&'a [Option<&'a CKind>]);

impl<'a> Schema<'a> {
    pub fn check(kinds: &'a [Option<&'a CKind>]) -> Result<Self, c_int> {
        for (index, kind) in kinds.iter().enumerate() {
            let kind = kind.ok_or(INVALID)?;
            kind.describe(&mut |_| ())?;
            if kinds[..index].iter().flatten().any(|earlier| earlier.id == kind.id) {
                return Err(INVALID);
            }
        }
        Ok(Schema(kinds))
    }
}

impl Display for Schema<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut outcome = Ok(());
        for kind in self.0.iter().flatten() {
            let _ = kind.describe(&mut |line| outcome = outcome.and_then(|()| f.write_fmt(line)));
        }
        outcome
    }
}

pub struct Fields<'a>(&'a [CField], &'a [CValue]);

impl Fields<'_> {
    fn values(&self) -> impl Iterator<Item = [Value<'_>; 1]> {
        self.0.iter().zip(self.1).map(|(field, value)| match field.element {
            0 => [Value::Word(value.word)],
            _ if value.data.is_null() => [Data::Null.into()],
            // SAFETY: a data value has that many bytes.
            _ => [unsafe { core::slice::from_raw_parts(value.data, value.word as usize) }.into()],
        })
    }
}

impl Payload for Fields<'_> {
    fn size(&self) -> usize {
        self.values().map(|value| value.size()).sum()
    }

    fn write(&self, mut out: &mut [u8]) {
        for value in self.values() {
            let here;
            (here, out) = out.split_at_mut(value.size());
            value.write(here);
        }
    }
}
