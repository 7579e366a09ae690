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

/// An entry with five words and an exit with one, as of `clSetKernelArg`.
pub const SHORT_CALL_LEN: usize = 2 * HEADER_LEN + 6 * 8;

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
    bodies: Filling<Vec<u8>>,
    /// Times never repeat, and would break up LZ4's matches.
    times: Filling<Vec<u8>>,
    ticket: u64,
    time: u64,
    /// The length of the records so far.
    pub len: usize,
}

impl Default for Encoder<'_> {
    fn default() -> Self {
        let [bodies, times] = Default::default();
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
        let slot = slot(prefix);
        let model = std::mem::replace(&mut self.models[slot], record);
        let mut out = self.bodies.room(2 * record.len());
        if record.len() <= MAX_MODEL_LEN && words(model).next() == Some(prefix) {
            out.put(slot as u8);
            let (now, before) =
                (payload.as_chunks::<8>().0, model[HEADER_LEN..].as_chunks::<8>().0);
            let (mut mask_at, mut mask) = (0, 0);
            for (index, (now, before)) in now.iter().zip(before).enumerate() {
                if index % 8 == 0 {
                    (mask_at, mask) = (out.len, 0);
                    out.put(0);
                }
                if now != before {
                    mask |= 1 << (index % 8);
                    out.bytes[mask_at] = mask;
                    out.put_difference(
                        u64::from_le_bytes(*now).wrapping_sub(u64::from_le_bytes(*before)),
                    );
                }
            }
        } else {
            out.put(WHOLE);
            out.put_all(prefix.as_bytes());
            out.put_all(payload);
        }
        out.put_difference(ticket.wrapping_sub(self.ticket));
        self.bodies.len = out.len;
        let mut out = self.times.room(10);
        out.put_difference(time.wrapping_sub(self.time));
        self.times.len = out.len;
        (self.ticket, self.time, self.len) = (ticket, time, self.len + record.len());
    }

    /// If the last two records were `pair`, the entry and exit of a short call, pushes as many more such
    /// calls as `rest` starts with. Returns how many. It writes what [`Encoder::push`] would, only
    /// sooner.
    #[inline(never)]
    pub fn push_repeats(&mut self, pair: &'a [u8; SHORT_CALL_LEN], rest: &'a [u8]) -> usize {
        const EXIT: usize = SHORT_CALL_LEN / 8 - STAMP_WORDS - 1;
        let mut before: [u64; SHORT_CALL_LEN / 8] = zerocopy::transmute!(*pair);
        let (calls, prefixes) = (rest.as_chunks::<SHORT_CALL_LEN>().0, [before[0], before[EXIT]]);
        if prefixes.map(|prefix| prefix as u32 as usize / 8) != [EXIT, STAMP_WORDS + 1] {
            return 0;
        }
        let (slots, mut count) = (prefixes.map(slot), 0);
        for call in calls {
            let now: [u64; SHORT_CALL_LEN / 8] = zerocopy::transmute!(*call);
            if [now[0], now[EXIT]] != prefixes {
                break;
            }
            let (mut out, mut times) = (self.bodies.room(SHORT_CALL_LEN), self.times.room(20));
            let mut half = |slot: usize, start: usize, end: usize, last: &[u64]| {
                out.put(slot as u8);
                let (mask_at, mut mask) = (out.len, 0);
                out.len += 1;
                for index in start + STAMP_WORDS..end {
                    if now[index] != before[index] {
                        mask |= 1 << (index - start - STAMP_WORDS);
                        out.put_difference(now[index].wrapping_sub(before[index]));
                    }
                }
                out.bytes[mask_at] = mask;
                out.put_difference(now[start + 1].wrapping_sub(last[1]));
                times.put_difference(now[start + 2].wrapping_sub(last[2]));
            };
            half(slots[0], 0, EXIT, &before[EXIT..]);
            half(slots[1], EXIT, now.len(), &now);
            (self.bodies.len, self.times.len) = (out.len, times.len);
            (before, count) = (now, count + 1);
        }
        if let Some(last) = calls[..count].last() {
            (self.models[slots[0]], self.models[slots[1]]) = last.split_at(8 * EXIT);
            (self.ticket, self.time) = (before[EXIT + 1], before[EXIT + 2]);
            self.len += count * SHORT_CALL_LEN;
        }
        count
    }

    /// The bodies, the times, and the length of the bodies.
    pub fn finish(self) -> Vec<u8> {
        let [bodies, times] = [&self.bodies, &self.times].map(|part| &part.bytes[..part.len]);
        [bodies, times, (bodies.len() as u32).as_bytes()].concat()
    }
}

/// Bytes that are filled up to `len`. Unlike a `Vec`, it keeps that in a register while a record is written.
#[derive(Default)]
struct Filling<B> {
    bytes: B,
    len: usize,
}

impl Filling<Vec<u8>> {
    #[inline(always)]
    fn room(&mut self, more: usize) -> Filling<&mut [u8]> {
        if self.bytes.len() < self.len + more {
            self.bytes.resize(2 * (self.len + more), 0);
        }
        Filling { bytes: &mut self.bytes, len: self.len }
    }
}

impl Filling<&mut [u8]> {
    #[inline(always)]
    fn put(&mut self, byte: u8) {
        self.bytes[self.len] = byte;
        self.len += 1;
    }

    #[inline(always)]
    fn put_all(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    #[inline(always)]
    fn put_difference(&mut self, difference: u64) {
        let mut zigzag = (difference << 1) ^ ((difference as i64) >> 63) as u64;
        while zigzag >= 0x80 {
            self.put(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.put(zigzag as u8);
    }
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

#[cfg(test)]
mod tests {
    use gputape_core::record::{self, Phase, Stamp, Words};

    use super::*;

    #[test]
    fn repeats_are_encoded_like_any_records() {
        let mut span = Vec::new();
        for call in 0..40u64 {
            let (kind, wild) = (if call == 30 { 7 } else { 600 }, call.wrapping_mul(u64::MAX / 7));
            let mut bytes = [0; SHORT_CALL_LEN];
            let (entry, exit) = bytes.split_at_mut(64);
            let stamp = |more| Stamp { ticket: 3 * call + more, time: wild / (more + 1) };
            record::encode(
                entry,
                kind,
                Phase::Entry,
                stamp(0),
                &Words([wild, call / 4, !wild, 9, call]),
            );
            record::encode(exit, kind, Phase::Exit, stamp(1), &Words([call / 9]));
            span.extend(bytes);
        }
        let calls = span.as_chunks::<SHORT_CALL_LEN>().0;
        let (mut plain, mut quick) = (Encoder::default(), Encoder::default());
        calls.iter().flat_map(|call| call.chunks(64)).for_each(|record| plain.push(record));
        calls[0].chunks(64).for_each(|record| quick.push(record));
        assert_eq!(quick.push_repeats(&calls[0], &span[SHORT_CALL_LEN..]), 29);
        calls[30..].iter().flat_map(|call| call.chunks(64)).for_each(|record| quick.push(record));
        assert_eq!(quick.len, plain.len);
        let encoded = quick.finish();
        assert_eq!(encoded, plain.finish());
        assert_eq!(decode(&encoded, MAX_LEN).unwrap(), span);
    }
}
