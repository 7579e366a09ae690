//! Compression of chunk payloads.
//!
//! Stamps are the only part of a loop's records that never repeats, and they break up LZ4's
//! matches. [`Codec::STAMPS_LZ4`] moves them behind the records, as small differences.

use gputape_core::chunk::{ChunkHeader, Codec};
use gputape_core::record::{HEADER_LEN, Stamp};
use zerocopy::{FromBytes, IntoBytes};

const PREFIX_LEN: usize = HEADER_LEN - size_of::<Stamp>();

/// LZ4 cannot expand a byte further than this.
const MAX_RATIO: usize = 256;

/// Gathers whole records in the form that [`Codec::STAMPS_LZ4`] compresses.
#[derive(Default)]
pub struct Unstamped {
    bodies: Vec<u8>,
    stamps: Vec<u8>,
    last: Stamp,
}

impl Unstamped {
    pub fn len(&self) -> usize {
        self.bodies.len()
    }

    #[inline]
    pub fn push(&mut self, record: &[u8], stamp: Stamp) {
        self.bodies.extend_from_slice(&record[..PREFIX_LEN]);
        self.bodies.extend_from_slice(&record[HEADER_LEN..]);
        put_difference(&mut self.stamps, stamp.ticket.wrapping_sub(self.last.ticket));
        put_difference(&mut self.stamps, stamp.time.wrapping_sub(self.last.time));
        self.last = stamp;
    }

    /// The bodies, the stamps, and the length of the bodies.
    pub fn finish(&mut self) -> &[u8] {
        let len = self.bodies.len() as u32;
        self.bodies.append(&mut self.stamps);
        self.bodies.extend_from_slice(len.as_bytes());
        &self.bodies
    }

    pub fn clear(&mut self) {
        self.bodies.clear();
        self.stamps.clear();
        self.last = Stamp::default();
    }
}

#[inline]
fn put_difference(out: &mut Vec<u8>, difference: u64) {
    let mut zigzag = (difference << 1) ^ ((difference as i64) >> 63) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn take_difference(bytes: &mut &[u8]) -> Option<u64> {
    let mut zigzag = 0u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        }
    }
    None
}

fn restamp(raw: &[u8]) -> Option<Vec<u8>> {
    let (rest, len) = u32::read_from_suffix(raw).ok()?;
    let (mut bodies, mut stamps) = rest.split_at_checked(len as usize)?;
    let mut records = Vec::with_capacity(bodies.len() * 2);
    let mut stamp = Stamp::default();
    while !bodies.is_empty() {
        let len = (u32::read_from_prefix(bodies).ok()?.0 as usize).checked_sub(HEADER_LEN)?;
        stamp.ticket = stamp.ticket.wrapping_add(take_difference(&mut stamps)?);
        stamp.time = stamp.time.wrapping_add(take_difference(&mut stamps)?);
        records.extend_from_slice(bodies.split_off(..PREFIX_LEN)?);
        records.extend_from_slice(stamp.as_bytes());
        records.extend_from_slice(bodies.split_off(..len)?);
    }
    Some(records)
}

/// Compresses `raw` into `scratch`, which is kept between calls.
pub fn compress<'a>(raw: &[u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    let most = lz4_flex::block::get_maximum_output_size(raw.len());
    if scratch.len() < most {
        scratch.resize(most, 0);
    }
    let len = lz4_flex::block::compress_into(raw, scratch).expect("the buffer fits any output");
    &scratch[..len]
}

/// A chunk's payload as it was before compression, or `None` if it is not valid.
pub fn decompress(header: &ChunkHeader, stored: Vec<u8>) -> Option<Vec<u8>> {
    let lz4 = || {
        let len = Some(header.raw_len as usize).filter(|&len| len <= stored.len() * MAX_RATIO)?;
        lz4_flex::block::decompress(&stored, len).ok().filter(|raw| raw.len() == len)
    };
    match header.codec {
        Codec::NONE => Some(stored),
        Codec::LZ4 => lz4(),
        Codec::STAMPS_LZ4 => restamp(&lz4()?),
        _ => None,
    }
}
