//! The start and end of a tape, sent to any sink.
//!
//! A sink is a function that takes all of the bytes it is given, or fails. Call [`start`], then
//! [`drain`](crate::chunk::drain) rings as often as you like, then [`finish`]. A tape that is never
//! finished still opens, with everything that was drained.

use core::fmt::{self, Display, Write};

use xxhash_rust::xxh3::Xxh3Default;
use zerocopy::IntoBytes;

use crate::builtin;
use crate::chunk::{self, ChunkHeader, ChunkKind, FileHeader};
use crate::record::{self, ALIGN, HEADER_LEN, Phase, Stamp, Words};

/// Sends the file header, and a schema made of [`Kind`](crate::schema::Kind)s,
/// [`Names`](crate::schema::Names) and [`Layout`](crate::schema::Layout)s.
///
/// ```
/// use gputape_core::{file, schema::Kind};
///
/// const RESET: Kind = Kind::note(0x8000, "reset", &[]);
/// let mut tape = Vec::new();
/// file::start(&[&RESET], &mut |bytes| Ok::<_, ()>(tape.extend_from_slice(bytes))).unwrap();
/// assert!(tape.starts_with(b"GPUTAPE"));
/// ```
pub fn start<E>(
    schema: &[&dyn Display],
    sink: &mut dyn FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    // With nowhere to keep the text, it is made twice: for its checksum, and for the sink.
    let pieces = |take: &mut dyn FnMut(&[u8]) -> Result<(), E>| {
        let mut pieces = Pieces { take, outcome: Ok(()) };
        let _ = schema.iter().try_for_each(|item| write!(pieces, "{item}"));
        pieces.outcome
    };
    let (mut len, mut sum) = (0, Xxh3Default::new());
    pieces(&mut |bytes| {
        len += bytes.len();
        sum.update(bytes);
        Ok(())
    })?;
    sink(FileHeader::new(0).as_bytes())?;
    sink(ChunkHeader::new(ChunkKind::SCHEMA).sealed(len, sum.digest()).as_bytes())?;
    pieces(sink)?;
    match len.wrapping_neg() % ALIGN {
        0 => Ok(()),
        padding => sink(&[0; ALIGN][..padding]),
    }
}

struct Pieces<'a, E> {
    take: &'a mut dyn FnMut(&[u8]) -> Result<(), E>,
    outcome: Result<(), E>,
}

impl<E> Write for Pieces<'_, E> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.outcome.is_ok() && !text.is_empty() {
            self.outcome = (self.take)(text.as_bytes());
        }
        self.outcome.as_ref().map_or(Err(fmt::Error), |()| Ok(()))
    }
}

/// Says that the clock of the stamps read `ticks` at `nanoseconds`. Two of these give its rate.
/// With none, readers take a tick for a nanosecond.
///
/// ```
/// # let mut sink = |_: &[u8]| Ok::<_, ()>(());
/// // A 25 MHz counter.
/// gputape_core::file::clock(0, 0, &mut sink).unwrap();
/// gputape_core::file::clock(25_000_000, 1_000_000_000, &mut sink).unwrap();
/// ```
pub fn clock<E>(
    ticks: u64,
    nanoseconds: u64,
    sink: &mut dyn FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let (mut fact, stamp) = ([0; HEADER_LEN + 8], Stamp { ticket: 0, time: ticks });
    record::encode(&mut fact, builtin::CLOCK.id, Phase::Note, stamp, &Words([nanoseconds]));
    chunk::write(ChunkHeader::new(ChunkKind::FACTS), &fact, sink).map(drop)
}

/// Marks the tape as complete.
///
/// ```
/// let mut sink = |_: &[u8]| Err("the disk is full");
/// assert_eq!(gputape_core::file::finish(&mut sink), Err("the disk is full"));
/// ```
pub fn finish<E>(sink: &mut dyn FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
    chunk::write(ChunkHeader::new(ChunkKind::END), &[], sink).map(drop)
}
