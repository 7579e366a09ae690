//! The container: a file header, then checksummed chunks that can be found again by scanning.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use crate::record::{ALIGN, Records};
use crate::ring::{Consumer, Storage};
use crate::xxh3::hash_64;

/// The first bytes of a tape.
///
/// ```
/// use gputape_core::chunk::FileHeader;
///
/// assert_eq!(FileHeader::new(7).version, FileHeader::VERSION);
/// ```
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct FileHeader {
    /// [`FileHeader::MAGIC`].
    pub magic: [u8; 8],
    /// The format's version.
    pub version: u32,
    reserved: u32,
    /// Tells this recording's parts from those of another.
    pub recording: u64,
}

impl FileHeader {
    /// What a tape starts with.
    pub const MAGIC: [u8; 8] = *b"GPUTAPE\0";
    /// The version that this crate writes.
    pub const VERSION: u32 = 1;

    /// The header of a new tape.
    pub const fn new(recording: u64) -> Self {
        FileHeader { magic: Self::MAGIC, version: Self::VERSION, reserved: 0, recording }
    }
}

/// What a chunk holds. A reader passes over kinds that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct ChunkKind(u16);

impl ChunkKind {
    /// Lines of a [schema](crate::schema).
    pub const SCHEMA: Self = Self(1);
    /// Records about the recording as a whole.
    pub const FACTS: Self = Self(2);
    /// A span of one lane, without its blocks and padding.
    pub const RECORDS: Self = Self(3);
    /// One block of [contents](crate::content).
    pub const BLOCK: Self = Self(4);
    /// A span of one lane, exactly as it was in the ring. It is never compressed.
    pub const LANE: Self = Self(5);
    /// The offset and header of every earlier chunk.
    pub const INDEX: Self = Self(6);
    /// The last chunk of a finished tape.
    pub const END: Self = Self(7);
    /// What a trusted device has shown about the tape's results.
    pub const BASELINE: Self = Self(8);
    /// How many launches there are in each span that a reader may pass over.
    #[doc(hidden)]
    pub const LAUNCHES: Self = Self(9);
}

/// How a chunk's payload is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Codec(u16);

impl Codec {
    /// Not at all.
    pub const NONE: Self = Self(0);
    /// As one LZ4 block.
    pub const LZ4: Self = Self(1);
    /// Records as their differences from earlier ones, then one LZ4 block.
    pub const DELTAS_LZ4: Self = Self(2);
}

/// What precedes each chunk's payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ChunkHeader {
    magic: [u8; 4],
    /// What the payload is.
    pub kind: ChunkKind,
    /// How it is compressed.
    pub codec: Codec,
    /// The lane that its records come from.
    pub lane: u32,
    stored_len: u32,
    /// The length of a compressed payload once it is decompressed.
    pub raw_len: u32,
    header_sum: u32,
    /// A block's hash; a span's start and end positions in its ring; the index's offset, in an end.
    pub key: [u64; 2],
    /// The ticket of the span's first record, or of the block.
    pub ticket: u64,
    payload_sum: u64,
}

impl ChunkHeader {
    const MAGIC: [u8; 4] = *b"CHNK";
    /// The most bytes that a payload has, compressed or not.
    pub const MAX_PAYLOAD: usize = 1 << 30;

    /// The header of an uncompressed chunk. [`write()`] fills in its lengths and checksums.
    pub fn new(kind: ChunkKind) -> Self {
        ChunkHeader { magic: Self::MAGIC, kind, ..Self::new_zeroed() }
    }

    /// The header of a [`ChunkKind::LANE`] that holds `span`, from `position` in its ring.
    pub fn for_span(lane: u32, position: u32, span: &[u8]) -> Self {
        let first = Records::new(span).flatten().next();
        ChunkHeader {
            lane,
            key: [position.into(), position.wrapping_add(span.len() as u32).into()],
            ticket: first.map_or(0, |record| record.stamp.ticket),
            ..Self::new(ChunkKind::LANE)
        }
    }

    /// Reads the header that `bytes` starts with, if it is one and is undamaged.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (header, _) = Self::read_from_prefix(bytes).ok()?;
        let sized = header.stored_len.max(header.raw_len) as usize <= Self::MAX_PAYLOAD;
        (header.magic == Self::MAGIC && sized && header.header_sum == header.sum())
            .then_some(header)
    }

    /// The finished header of a block that is stored as it is. A long block is not read, because its
    /// checksum is the low word of its hash.
    #[doc(hidden)]
    pub fn for_block(hash: crate::content::Hash, ticket: u64, block: &[u8]) -> Self {
        let sum = if block.len() >= crate::xxh3::LONG { hash.0[0] } else { hash_64(block) };
        ChunkHeader { key: hash.0, ticket, ..Self::new(ChunkKind::BLOCK) }.sealed(block.len(), sum)
    }

    /// The length of the payload in the file.
    pub fn stored_len(&self) -> usize {
        self.stored_len as usize
    }

    /// The distance from this header to the next.
    pub fn total_len(&self) -> usize {
        size_of::<Self>() + self.stored_len().next_multiple_of(ALIGN)
    }

    /// Whether `stored` is the payload that this header was written with.
    pub fn matches(&self, stored: &[u8]) -> bool {
        stored.len() == self.stored_len() && hash_64(stored) == self.payload_sum
    }

    /// With the length and the checksum of its payload, and its own checksum.
    pub(crate) fn sealed(mut self, len: usize, sum: u64) -> Self {
        (self.stored_len, self.payload_sum) = (len as u32, sum);
        if self.codec == Codec::NONE {
            self.raw_len = self.stored_len;
        }
        ChunkHeader { header_sum: self.sum(), ..self }
    }

    fn sum(&self) -> u32 {
        hash_64(ChunkHeader { header_sum: 0, ..*self }.as_bytes()) as u32
    }
}

/// Sends one chunk to `sink`, and returns its completed header.
///
/// # Panics
/// If `stored` is longer than [`ChunkHeader::MAX_PAYLOAD`].
///
/// ```
/// use gputape_core::chunk::{self, ChunkHeader, ChunkKind};
///
/// let mut bytes = Vec::new();
/// let mut sink = |piece: &[u8]| Ok::<_, ()>(bytes.extend_from_slice(piece));
/// chunk::write(ChunkHeader::new(ChunkKind::SCHEMA), b"note 32768 x\n", &mut sink).unwrap();
///
/// let header = ChunkHeader::parse(&bytes).unwrap();
/// assert_eq!((header.kind, header.total_len()), (ChunkKind::SCHEMA, bytes.len()));
/// assert!(header.matches(&bytes[size_of::<ChunkHeader>()..][..header.stored_len()]));
/// ```
pub fn write<E>(
    header: ChunkHeader,
    stored: &[u8],
    sink: &mut dyn FnMut(&[u8]) -> Result<(), E>,
) -> Result<ChunkHeader, E> {
    assert!(stored.len() <= ChunkHeader::MAX_PAYLOAD, "the chunk is too long");
    let header = header.sealed(stored.len(), hash_64(stored));
    let padding = &[0; ALIGN][..stored.len().wrapping_neg() % ALIGN];
    for bytes in [header.as_bytes(), stored, padding] {
        if !bytes.is_empty() {
            sink(bytes)?;
        }
    }
    Ok(header)
}

/// Sends what a ring holds now to `sink`, as chunks of lane `lane`.
///
/// Room is given back only after `sink` has taken the bytes, so an error loses nothing.
///
/// ```
/// # use gputape_core::record::{Phase, Records, Stamp, Words};
/// # let mut memory = [0u64; 40];
/// # let (mut producer, mut consumer) = gputape_core::ring::split(&mut memory).unwrap();
/// producer.push(0x8000, Phase::Note, Stamp::default(), &Words([1])).unwrap();
/// assert!(gputape_core::chunk::drain(&mut consumer, 0, &mut |_| Err("unplugged")).is_err());
/// assert_eq!(consumer.waiting(), 32);
/// ```
pub fn drain<S: Storage, E>(
    ring: &mut Consumer<S>,
    lane: u32,
    sink: &mut dyn FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    // The contents of a ring lie in at most two spans.
    for _ in 0..2 {
        let position = ring.position();
        let span = ring.read();
        if span.is_empty() {
            break;
        }
        let len = span.len();
        write(ChunkHeader::for_span(lane, position, span), span, sink)?;
        ring.release(len);
    }
    Ok(())
}
