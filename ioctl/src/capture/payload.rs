//! Pieces of a record that the compiler turns into plain stores, even when it builds for size.

use gputape_core::record::{self, ALIGN, Data, Payload, Value};

/// One payload and then another.
pub struct Then<A, B>(pub A, pub B);

impl<A: Payload, B: Payload> Payload for Then<A, B> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.0.size() + self.1.size()
    }

    #[inline(always)]
    fn write(&self, out: &mut [u8]) {
        let (first, second) = out.split_at_mut(self.0.size());
        self.0.write(first);
        self.1.write(second);
    }
}

/// Any values, at the usual speed.
pub(super) struct Values<'a, 'b>(pub &'a [Value<'b>]);

impl Payload for Values<'_, '_> {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn write(&self, out: &mut [u8]) {
        self.0.write(out);
    }
}

/// A data field, which is quickest if it is null, or whole words within the record.
pub struct Field<'a>(pub Data<'a>);

impl Payload for Field<'_> {
    #[inline(always)]
    fn size(&self) -> usize {
        match self.0 {
            Data::Null => ALIGN,
            Data::Inline(bytes) => ALIGN + bytes.len().next_multiple_of(ALIGN),
            data => Values(&[data.into()]).size(),
        }
    }

    #[inline(always)]
    fn write(&self, out: &mut [u8]) {
        match (self.0, out.split_first_chunk_mut()) {
            (Data::Null, Some((word, _))) => *word = [0; ALIGN],
            (Data::Inline(bytes), Some((word, body))) if body.len() == bytes.len() => {
                *word = record::inline_word(bytes).to_le_bytes();
                body.copy_from_slice(bytes);
            }
            (data, _) => Values(&[data.into()]).write(out),
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;

    #[test]
    fn the_bytes_are_those_of_the_same_values() {
        let bytes = |payload: &dyn Payload| {
            let mut out = vec![0xff; payload.size()];
            payload.write(&mut out);
            out
        };
        let inline = [0, 3, 8, 60, 64].map(|len| Data::Inline(&[7; 64][..len]));
        let stored = Data::Stored(900, gputape_core::content::Hash([1, 2]));
        for data in inline.into_iter().chain([Data::Null, Data::Unreadable(5), stored]) {
            let wanted = bytes(&[Value::from(data), 9.into()]);
            assert_eq!(bytes(&Then(Field(data), record::Words([9]))), wanted);
        }
    }
}
