//! A record that has been read, with its kind.

use std::ops::Range;
use std::rc::Rc;

use gputape_core::builtin;
use gputape_core::record::{Data, Malformed, Phase, Records, Stamp, Value, Values};
use gputape_core::schema::Field;

use crate::schema::{Kind, Schema};

/// One record. It shares its chunk's bytes, so keep few of them for long.
#[derive(Clone, Debug)]
pub struct Record {
    pub kind: &'static Kind,
    pub phase: Phase,
    pub stamp: Stamp,
    chunk: Rc<Vec<u8>>,
    payload: Range<usize>,
}

impl Record {
    /// Adds the records in `bytes` to `out`, all but blocks, up to the first malformed one.
    pub(crate) fn split(
        bytes: Vec<u8>,
        schema: &Schema,
        out: &mut impl Extend<Record>,
    ) -> Result<(), Malformed> {
        let chunk = Rc::new(bytes);
        let mut walk = Records::new(&chunk);
        while let Some(record) = walk.next().transpose()? {
            let end = chunk.len() - walk.rest().len();
            out.extend((record.kind != builtin::BLOCK.id).then(|| Record {
                kind: schema.kind(record.kind),
                phase: record.phase,
                stamp: record.stamp,
                chunk: chunk.clone(),
                payload: end - record.payload.len()..end,
            }));
        }
        Ok(())
    }

    /// Its place in the order of the whole recording.
    pub fn order(&self) -> u64 {
        self.stamp.order(self.phase)
    }

    /// Each field and its value, as far as the record has them.
    pub fn values(&self) -> impl Iterator<Item = (&'static Field<'static>, Value<'_>)> {
        let fields = if self.phase == Phase::Exit { &self.kind.exit } else { &self.kind.entry };
        let mut values = Values::new(&self.chunk[self.payload.clone()]);
        fields.iter().map_while(move |field| {
            let value = match field.element {
                None => values.word().map(Value::Word),
                Some(_) => values.data().map(Value::Data),
            };
            Some((field, value.ok()?))
        })
    }

    /// The word in field `index`, or 0 if that is not one.
    pub fn word(&self, index: usize) -> u64 {
        match self.values().nth(index) {
            Some((_, Value::Word(word))) => word,
            _ => 0,
        }
    }

    /// The data in field `index`, or null if that is not data.
    pub fn data(&self, index: usize) -> Data<'_> {
        match self.values().nth(index) {
            Some((_, Value::Data(data))) => data,
            _ => Data::Null,
        }
    }
}
