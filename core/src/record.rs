//! One record: a fixed header, then one value for each field of its kind.
//!
//! ```
//! use gputape_core::record::{self, Data, Phase, Records, Stamp, Value, Values};
//!
//! let payload = [Value::Word(3), "abc".into()];
//! let mut bytes = vec![0; record::encoded_len(&payload)];
//! record::encode(&mut bytes, 0x8000, Phase::Note, Stamp::default(), &payload);
//!
//! let record = Records::new(&bytes).next().unwrap()?;
//! let mut values = Values::new(record.payload);
//! assert_eq!((values.word()?, values.data()?), (3, Data::Inline(b"abc")));
//! # Ok::<(), record::Malformed>(())
//! ```

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::builtin;
use crate::content::Hash;

/// Records, their values and chunks all start on a multiple of this.
pub const ALIGN: usize = 8;

/// The size of a record that has no fields.
pub const HEADER_LEN: usize = size_of::<Prefix>() + size_of::<Stamp>();

const TAG_SHIFT: u32 = 56;
const LEN_MASK: u64 = (1 << TAG_SHIFT) - 1;

/// A record, borrowed from a ring or a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The id of its [`Kind`](crate::schema::Kind).
    pub kind: u16,
    /// Which half of a call it is, if either.
    pub phase: Phase,
    /// When it was made.
    pub stamp: Stamp,
    /// The encoded values. Read them with [`Values`].
    pub payload: &'a [u8],
}

/// A call is two records, so that a call which never returns still shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Phase {
    /// A fact that stands alone.
    Note = 0,
    /// The start of a call.
    Entry = 1,
    /// The end of the innermost open call in the same lane.
    Exit = 2,
}

/// A record's place in the order of the whole recording, and its time.
///
/// ```
/// use gputape_core::record::{Phase, Stamp};
///
/// let stamp = Stamp { ticket: 5, time: 0 };
/// assert!(stamp.order(Phase::Exit) < stamp.order(Phase::Entry));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Stamp {
    /// Entries and notes take the next number of a shared counter. Exits only read that counter.
    pub ticket: u64,
    /// Clock ticks. Time never decides order.
    pub time: u64,
}

impl Stamp {
    /// The key that merges lanes: an exit comes before the entry that took the ticket it saw.
    pub fn order(self, phase: Phase) -> u64 {
        (self.ticket << 1) | u64::from(phase != Phase::Exit)
    }
}

/// The counter that orders the records of all threads, where there are 64-bit atomics.
///
/// ```
/// use gputape_core::record::{Phase, Tickets};
///
/// static TICKETS: Tickets = Tickets::new();
/// let phases = [Phase::Entry, Phase::Exit, Phase::Note];
/// assert_eq!(phases.map(|phase| TICKETS.stamp(phase, 0).ticket), [0, 1, 1]);
/// ```
#[cfg(target_has_atomic = "64")]
#[derive(Debug, Default)]
pub struct Tickets(core::sync::atomic::AtomicU64);

#[cfg(target_has_atomic = "64")]
impl Tickets {
    /// Starts at 0.
    pub const fn new() -> Self {
        Tickets(core::sync::atomic::AtomicU64::new(0))
    }

    /// The stamp of a record that is made now.
    pub fn stamp(&self, phase: Phase, time: u64) -> Stamp {
        let step = u64::from(phase != Phase::Exit);
        Stamp { ticket: self.0.fetch_add(step, core::sync::atomic::Ordering::SeqCst), time }
    }
}

/// The first word of a record. Padding at the end of a ring has this word alone.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Prefix {
    len: u32,
    kind: u16,
    phase: u8,
    reserved: u8,
}

/// The value of one field.
///
/// ```
/// use gputape_core::record::{Data, Payload, Value};
///
/// let values: [Value; 4] = [7.into(), Value::Word(-1i64 as u64), "text".into(), Data::Null.into()];
/// assert_eq!(values.size(), 40);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// A number, address or handle. Signed numbers are sign-extended.
    Word(u64),
    /// Any number of bytes.
    Data(Data<'a>),
}

/// Bytes of any length, or the reason that they are absent.
///
/// ```
/// use gputape_core::record::Data;
///
/// assert_eq!(Data::Inline(b"abc").len(), Data::Omitted(3).len());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Data<'a> {
    /// A null pointer, or no value.
    Null,
    /// The bytes are in the record.
    Inline(&'a [u8]),
    /// This many bytes are on the tape as [blocks](crate::content) under the hash.
    Stored(u64, Hash),
    /// This many bytes were hashed, and not kept.
    Digest(u64, Hash),
    /// This many bytes were left out on purpose.
    Omitted(u64),
    /// The program named this many bytes, and they could not be read.
    Unreadable(u64),
}

impl Data<'_> {
    /// How many bytes this stands for.
    #[inline]
    pub fn len(&self) -> u64 {
        match *self {
            Data::Null => 0,
            Data::Inline(bytes) => bytes.len() as u64,
            Data::Stored(len, _) | Data::Digest(len, _) => len,
            Data::Omitted(len) | Data::Unreadable(len) => len,
        }
    }

    /// Whether this stands for no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    fn parts(&self) -> (u64, &[u8]) {
        let (tag, body): (u64, &[u8]) = match self {
            Data::Null => (0, &[]),
            Data::Inline(bytes) => (1, bytes),
            Data::Stored(_, hash) => (2, hash.as_bytes()),
            Data::Digest(_, hash) => (3, hash.as_bytes()),
            Data::Omitted(_) => (4, &[]),
            Data::Unreadable(_) => (5, &[]),
        };
        ((tag << TAG_SHIFT) | self.len().min(LEN_MASK), body)
    }
}

impl From<u64> for Value<'_> {
    fn from(word: u64) -> Self {
        Value::Word(word)
    }
}

impl<'a> From<Data<'a>> for Value<'a> {
    fn from(data: Data<'a>) -> Self {
        Value::Data(data)
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Value::Data(Data::Inline(bytes))
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        text.as_bytes().into()
    }
}

/// What follows a record's header: a slice or array of [`Value`]s, or an array of words.
pub trait Payload {
    /// Its size in bytes, a multiple of [`ALIGN`].
    fn size(&self) -> usize;
    /// Writes it over all of `out`, which has that size.
    fn write(&self, out: &mut [u8]);
}

impl Payload for [Value<'_>] {
    #[inline]
    fn size(&self) -> usize {
        let body = |value: &Value<'_>| match value {
            Value::Word(_) => 0,
            Value::Data(data) => data.parts().1.len().next_multiple_of(ALIGN),
        };
        self.iter().map(|value| 8 + body(value)).sum()
    }

    #[inline]
    fn write(&self, mut out: &mut [u8]) {
        for value in self {
            let (word, body) = match value {
                Value::Word(word) => (*word, &[][..]),
                Value::Data(data) => data.parts(),
            };
            out = put(out, word.as_bytes());
            let (whole, tail) = body.split_at(body.len() & !(ALIGN - 1));
            if !whole.is_empty() {
                out = put(out, whole);
            }
            if !tail.is_empty() {
                out = put(out, padded(tail).as_bytes());
            }
        }
    }
}

impl<const N: usize> Payload for [Value<'_>; N] {
    #[inline]
    fn size(&self) -> usize {
        self[..].size()
    }

    #[inline]
    fn write(&self, out: &mut [u8]) {
        self[..].write(out);
    }
}

/// Word fields, and data from [`short_data`]. The compiler turns this into plain stores.
#[derive(Clone, Copy, Debug)]
pub struct Words<const N: usize>(pub [u64; N]);

impl<const N: usize> Payload for Words<N> {
    #[inline(always)]
    fn size(&self) -> usize {
        N * 8
    }

    #[inline(always)]
    fn write(&self, out: &mut [u8]) {
        // Built for size, the loop below would take the words through the stack.
        if cfg!(target_endian = "little") && out.len() == N * 8 {
            return out.copy_from_slice(self.0.as_bytes());
        }
        out.as_chunks_mut()
            .0
            .iter_mut()
            .zip(self.0)
            .for_each(|(out, word)| *out = word.to_le_bytes());
    }
}

/// The two words of a data field that holds `bytes`, if there are one to eight of them.
///
/// ```
/// use gputape_core::record::{self, Payload, Value, Words};
///
/// let words = Words(record::short_data(b"abc").unwrap());
/// assert_eq!(words.size(), [Value::from("abc")].size());
/// ```
#[inline(always)]
pub fn short_data(bytes: &[u8]) -> Option<[u64; 2]> {
    (1..=ALIGN).contains(&bytes.len()).then(|| [inline_word(bytes), padded(bytes)])
}

/// The first word of a data field that holds `bytes`.
#[doc(hidden)]
#[inline(always)]
pub fn inline_word(bytes: &[u8]) -> u64 {
    Data::Inline(bytes).parts().0
}

#[inline(always)]
fn padded(bytes: &[u8]) -> u64 {
    match (bytes.try_into(), bytes.try_into()) {
        (Ok(word), _) => u64::from_le_bytes(word),
        (_, Ok(half)) => u32::from_le_bytes(half).into(),
        _ => bytes.iter().rev().fold(0, |word, &byte| (word << 8) | u64::from(byte)),
    }
}

/// The size of a record with this payload.
#[inline(always)]
pub fn encoded_len(payload: &(impl Payload + ?Sized)) -> usize {
    HEADER_LEN + payload.size()
}

/// Writes a record over all of `out`.
///
/// # Panics
/// If `out` is shorter than [`encoded_len`].
#[inline(always)]
pub fn encode(
    out: &mut [u8],
    kind: u16,
    phase: Phase,
    stamp: Stamp,
    payload: &(impl Payload + ?Sized),
) {
    let prefix = Prefix { len: out.len() as u32, kind, phase: phase as u8, reserved: 0 };
    let out = put(out, prefix.as_bytes());
    payload.write(put(put(out, stamp.ticket.as_bytes()), stamp.time.as_bytes()));
}

#[inline(always)]
fn put<'a>(out: &'a mut [u8], bytes: &[u8]) -> &'a mut [u8] {
    let (here, rest) = out.split_at_mut(bytes.len());
    here.copy_from_slice(bytes);
    rest
}

/// Marks all of `out`, at least one word, as padding.
pub(crate) fn encode_padding(out: &mut [u8]) {
    let prefix = Prefix { len: out.len() as u32, kind: builtin::PADDING, phase: 0, reserved: 0 };
    put(out, prefix.as_bytes());
}

/// Bytes that are not what the format says they should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

impl core::fmt::Display for Malformed {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("malformed record")
    }
}

impl core::error::Error for Malformed {}

/// Walks untrusted bytes record by record, passing over padding. It ends after an error.
///
/// ```
/// use gputape_core::record::{Malformed, Records};
///
/// assert!(Records::new(&[0xff; 32]).eq([Err(Malformed)]));
/// ```
#[derive(Clone, Debug)]
pub struct Records<'a>(&'a [u8]);

impl<'a> Records<'a> {
    /// Starts at the first byte of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Records(bytes)
    }

    /// The bytes not yet walked.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    fn step(&mut self) -> Option<Option<Record<'a>>> {
        let (prefix, _) = Prefix::read_from_prefix(self.0).ok()?;
        let len = prefix.len as usize;
        if len == 0 || !len.is_multiple_of(ALIGN) {
            return None;
        }
        let (whole, rest) = self.0.split_at_checked(len)?;
        self.0 = rest;
        if prefix.kind == builtin::PADDING {
            return Some(None);
        }
        let phase = *[Phase::Note, Phase::Entry, Phase::Exit].get(usize::from(prefix.phase))?;
        let (stamp, payload) = Stamp::read_from_prefix(&whole[size_of::<Prefix>()..]).ok()?;
        Some(Some(Record { kind: prefix.kind, phase, stamp, payload }))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, Malformed>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        while !self.0.is_empty() {
            match self.step() {
                Some(Some(record)) => return Some(Ok(record)),
                Some(None) => {}
                None => {
                    self.0 = &[];
                    return Some(Err(Malformed));
                }
            }
        }
        None
    }
}

/// Reads a record's values in the order of its kind's fields.
#[derive(Clone, Debug)]
pub struct Values<'a>(&'a [u8]);

impl<'a> Values<'a> {
    /// Starts at the first value of a [`Record::payload`].
    pub fn new(payload: &'a [u8]) -> Self {
        Values(payload)
    }

    /// The bytes not yet read.
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// Reads a word field.
    #[inline]
    pub fn word(&mut self) -> Result<u64, Malformed> {
        self.take()
    }

    /// Reads a data field.
    #[inline]
    pub fn data(&mut self) -> Result<Data<'a>, Malformed> {
        let word = self.word()?;
        let len = word & LEN_MASK;
        Ok(match word >> TAG_SHIFT {
            0 => Data::Null,
            1 => {
                let len = usize::try_from(len).map_err(|_| Malformed)?;
                let padded = len.checked_next_multiple_of(ALIGN).ok_or(Malformed)?;
                let (body, rest) = self.0.split_at_checked(padded).ok_or(Malformed)?;
                self.0 = rest;
                Data::Inline(&body[..len])
            }
            2 => Data::Stored(len, self.take()?),
            3 => Data::Digest(len, self.take()?),
            4 => Data::Omitted(len),
            5 => Data::Unreadable(len),
            _ => return Err(Malformed),
        })
    }

    #[inline]
    fn take<T: FromBytes>(&mut self) -> Result<T, Malformed> {
        let (value, rest) = T::read_from_prefix(self.0).map_err(|_| Malformed)?;
        self.0 = rest;
        Ok(value)
    }
}
