//! A record together with the names that its kind gives it.

use crate::record::{Phase, Record, Value, Values};
use crate::schema::{Field, Kind};

/// A record and its kind. With the `defmt` feature, it prints as `name(field=value, …)`.
///
/// ```
/// use gputape_core::named::Named;
/// use gputape_core::record::{Phase, Records, Stamp, Value, Words};
/// use gputape_core::schema::{Field, Format, Kind};
///
/// const TICK: Kind = Kind::note(0x8000, "tick", &[Field::word("count", Format::Unsigned)]);
/// let mut bytes = [0; 32];
/// gputape_core::record::encode(&mut bytes, TICK.id, Phase::Note, Stamp::default(), &Words([3]));
///
/// let record = Records::new(&bytes).next().unwrap().unwrap();
/// let (field, value) = Named::among(&[TICK], record).unwrap().values().next().unwrap();
/// assert_eq!((field.name, value), ("count", Value::Word(3)));
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Named<'a> {
    /// What describes the record.
    pub kind: Kind<'a>,
    /// The record.
    pub record: Record<'a>,
}

impl<'a> Named<'a> {
    /// Finds the record's kind, if it is one of `kinds`.
    pub fn among(kinds: &[Kind<'a>], record: Record<'a>) -> Option<Self> {
        kinds.iter().find(|kind| kind.id == record.kind).map(|&kind| Named { kind, record })
    }

    /// Each field and its value, as far as the record has them.
    pub fn values(&self) -> impl Iterator<Item = (Field<'a>, Value<'a>)> + use<'a> {
        let fields = match self.record.phase {
            Phase::Exit => self.kind.exit.unwrap_or(&[]),
            _ => self.kind.entry,
        };
        let mut values = Values::new(self.record.payload);
        fields.iter().map_while(move |&field| {
            let value = match field.element {
                None => values.word().map(Value::Word),
                Some(_) => values.data().map(Value::Data),
            };
            Some((field, value.ok()?))
        })
    }
}
