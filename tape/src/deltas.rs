//! Writes each record as its differences from the last of its kind, for [`Codec::DELTAS_LZ4`].
//!
//! A loop's records then take a few bytes each before LZ4 sees them, which is what lets the recorder
//! keep up with a thread that does nothing but make calls.
//!
//! [`Codec::DELTAS_LZ4`]: gputape_core::chunk::Codec::DELTAS_LZ4

use gputape_core::record::HEADER_LEN;
use zerocopy::{FromBytes, IntoBytes};

/// Stands for a record that is written out whole. Any other byte is the slot of a model.
const WHOLE: u8 = 255;

/// A longer record holds text or memory, in which LZ4 finds more than differences do.
const MAX_MODEL_LEN: usize = 512;

/// The most that one chunk's records may come to. More are written as they are.
pub const MAX_LEN: usize = 512 << 10;

const STAMP_WORDS: usize = HEADER_LEN / 8;

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// The slot of a record whose first word is `prefix`: from its kind and its phase.
fn slot(prefix: u64) -> usize {
    (3 * usize::from((prefix >> 32) as u16) + usize::from((prefix >> 48) as u8))
        % usize::from(WHOLE)
}

/// Encodes records that all lie in one span.
pub struct Encoder<'a> {
    models: [&'a [u8]; WHOLE as usize],
    bodies: Vec<u8>,
    /// Times never repeat, and would break up LZ4's matches.
    times: Vec<u8>,
    ticket: u64,
    time: u64,
    /// The length of the records so far.
    pub len: usize,
}

impl Default for Encoder<'_> {
    fn default() -> Self {
        let [bodies, times] = [64 << 10, 16 << 10].map(Vec::with_capacity);
        Encoder { models: [&[]; _], bodies, times, ticket: 0, time: 0, len: 0 }
    }
}

impl<'a> Encoder<'a> {
    #[inline]
    pub fn push(&mut self, record: &'a [u8]) {
        let Ok(([prefix, ticket, time], payload)) = <[u64; STAMP_WORDS]>::read_from_prefix(record)
        else {
            return;
        };
        let (slot, out) = (slot(prefix), &mut self.bodies);
        let model = std::mem::replace(&mut self.models[slot], record);
        if record.len() <= MAX_MODEL_LEN && words(model).next() == Some(prefix) {
            out.push(slot as u8);
            for (now, before) in payload.chunks(64).zip(model[HEADER_LEN..].chunks(64)) {
                let (at, mut mask) = (out.len(), 0);
                out.push(0);
                for (index, (now, before)) in words(now).zip(words(before)).enumerate() {
                    if now != before {
                        mask |= 1 << index;
                        put_difference(out, now.wrapping_sub(before));
                    }
                }
                out[at] = mask;
            }
        } else {
            out.push(WHOLE);
            out.extend_from_slice(prefix.as_bytes());
            out.extend_from_slice(payload);
        }
        put_difference(out, ticket.wrapping_sub(self.ticket));
        put_difference(&mut self.times, time.wrapping_sub(self.time));
        (self.ticket, self.time, self.len) = (ticket, time, self.len + record.len());
    }

    /// The bodies, the times, and the length of the bodies.
    pub fn finish(self) -> Vec<u8> {
        [&self.bodies, &self.times, (self.bodies.len() as u32).as_bytes()].concat()
    }
}

#[inline(always)]
fn put_difference(out: &mut Vec<u8>, difference: u64) {
    let mut zigzag = (difference << 1) ^ ((difference as i64) >> 63) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

#[inline(always)]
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

/// The records, or `None` if `raw` is not what an [`Encoder`] writes or they exceed `most` bytes.
pub fn decode(raw: &[u8], most: usize) -> Option<Vec<u8>> {
    let (rest, len) = u32::read_from_suffix(raw).ok()?;
    let (mut bodies, mut times) = rest.split_at_checked(len as usize)?;
    let (mut records, mut models) =
        (Vec::with_capacity(320 << 10), [const { 0..0 }; WHOLE as usize]);
    let (mut ticket, mut time) = (0u64, 0u64);
    while let Some(&first) = bodies.split_off_first() {
        let start = records.len();
        if first == WHOLE {
            let prefix = bodies.split_off(..8)?;
            let len = (u32::read_from_prefix(prefix).ok()?.0 as usize).checked_sub(HEADER_LEN)?;
            records.extend_from_slice(prefix);
            records.resize(start + HEADER_LEN, 0);
            records.extend_from_slice(bodies.split_off(..len)?);
        } else {
            records.extend_from_within(models[usize::from(first)].clone());
            for group in records.get_mut(start + HEADER_LEN..)?.chunks_mut(64) {
                let (mut mask, words) = (*bodies.split_off_first()?, group.as_chunks_mut::<8>().0);
                while mask != 0 {
                    let word = words.get_mut(mask.trailing_zeros() as usize)?;
                    *word = u64::from_le_bytes(*word)
                        .wrapping_add(take_difference(&mut bodies)?)
                        .to_le_bytes();
                    mask &= mask - 1;
                }
            }
        }
        ticket = ticket.wrapping_add(take_difference(&mut bodies)?);
        time = time.wrapping_add(take_difference(&mut times)?);
        records[start + 8..start + HEADER_LEN].copy_from_slice([ticket, time].as_bytes());
        models[slot(words(&records[start..]).next()?)] = start..records.len();
        (records.len() <= most).then_some(())?;
    }
    Some(records)
}
