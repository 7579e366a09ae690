//! Printing through defmt, on bare metal.

use defmt::{Formatter, write};

use crate::named::Named;
use crate::record::{Data, Malformed, Phase, Record, Stamp, Value};
use crate::ring::PushError;
use crate::schema::Format;

impl defmt::Format for Named<'_> {
    fn format(&self, f: Formatter) {
        match self.record.phase {
            Phase::Exit => write!(f, "{=str} returned (", self.kind.name),
            _ => write!(f, "{=str}(", self.kind.name),
        }
        for (index, (field, value)) in self.values().enumerate() {
            write!(f, "{=str}{=str}=", if index == 0 { "" } else { ", " }, field.name);
            match (field.format, value) {
                (Format::Unsigned, Value::Word(word)) => write!(f, "{=u64}", word),
                (Format::Signed, Value::Word(word)) => write!(f, "{=i64}", word as i64),
                (Format::Bool, Value::Word(word)) => write!(f, "{=bool}", word != 0),
                (Format::Float, Value::Word(word)) => write!(f, "{=f64}", f64::from_bits(word)),
                (Format::Text, Value::Data(Data::Inline(text))) => write!(f, "{=[u8]:a}", text),
                _ => write!(f, "{}", value),
            }
        }
        write!(f, ")");
    }
}

impl defmt::Format for Record<'_> {
    fn format(&self, f: Formatter) {
        write!(
            f,
            "{} of kind {=u16:#x} {}: {=[u8]:02x}",
            self.phase, self.kind, self.stamp, self.payload
        );
    }
}

impl defmt::Format for Stamp {
    fn format(&self, f: Formatter) {
        write!(f, "#{=u64} at {=u64}", self.ticket, self.time);
    }
}

impl defmt::Format for Value<'_> {
    fn format(&self, f: Formatter) {
        match self {
            Value::Word(word) => write!(f, "{=u64:#x}", word),
            Value::Data(data) => data.format(f),
        }
    }
}

impl defmt::Format for Data<'_> {
    fn format(&self, f: Formatter) {
        match self {
            Data::Null => write!(f, "null"),
            Data::Inline(bytes) => write!(f, "{=[u8]:02x}", bytes),
            _ => write!(f, "<{=u64} bytes>", self.len()),
        }
    }
}

impl defmt::Format for Phase {
    fn format(&self, f: Formatter) {
        match self {
            Phase::Note => write!(f, "note"),
            Phase::Entry => write!(f, "entry"),
            Phase::Exit => write!(f, "exit"),
        }
    }
}

impl defmt::Format for PushError {
    fn format(&self, f: Formatter) {
        match self {
            PushError::Full => write!(f, "the ring is full"),
            PushError::TooLong => write!(f, "the record is longer than half the ring"),
        }
    }
}

impl defmt::Format for Malformed {
    fn format(&self, f: Formatter) {
        write!(f, "malformed record");
    }
}
