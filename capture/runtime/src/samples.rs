//! Recognises bytes that have passed between the program and the device before, wherever they lie now.
//!
//! It remembers 16 bytes of each 4 KiB, with how far those 4 KiB reach on either side. Newer samples
//! replace older ones.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const GRAIN_LEN: usize = 16;

pub type Grain = [u8; GRAIN_LEN];

/// The bytes that one sample stands for.
const STRETCH_LEN: usize = 4096;

/// Where a sample is looked for. `free` writes over the grains before these.
const CANDIDATES: Range<usize> = 2..10;

/// The upper 40 bits of a grain's hash, then the 4-byte words from its start on and those before it,
/// in 12 bits each.
static SAMPLES: [AtomicU64; 1 << 15] = [const { AtomicU64::new(0) }; _];

const REACH_BITS: u32 = 12;

/// Whether it is one 4-byte word over and over, which tells nothing.
#[inline]
pub fn is_plain(grain: &Grain) -> bool {
    let value = u128::from_le_bytes(*grain);
    value == value.rotate_left(32)
}

#[inline]
fn slot(grain: &Grain) -> (&'static AtomicU64, u64) {
    let value = u128::from_le_bytes(*grain);
    let halves =
        [value as u64 ^ 0x9e37_79b9_7f4a_7c15, (value >> 64) as u64 ^ 0xc2b2_ae3d_27d4_eb4f];
    let product = u128::from(halves[0]) * u128::from(halves[1]);
    let hash = product as u64 ^ (product >> 64) as u64;
    (&SAMPLES[hash as usize % SAMPLES.len()], hash >> (2 * REACH_BITS))
}

pub fn remember(bytes: &[u8]) {
    for stretch in bytes.chunks(STRETCH_LEN).filter(|stretch| stretch.len() >= GRAIN_LEN) {
        let grains = stretch.as_chunks().0;
        let mut candidates =
            CANDIDATES.start.min(grains.len() - 1)..CANDIDATES.end.min(grains.len());
        if let Some(index) = candidates.find(|&index| !is_plain(&grains[index])) {
            let ((slot, tag), before) = (slot(&grains[index]), index * GRAIN_LEN / 4);
            let after = stretch.len() / 4 - before;
            slot.store((tag << REACH_BITS | after as u64) << REACH_BITS | before as u64, Relaxed);
        }
    }
}

/// Gives `see` the indices of each run of 4-byte words that has been remembered.
pub fn find(bytes: &[u8], see: &mut dyn FnMut(Range<usize>)) {
    for (word, grain) in (0usize..).step_by(GRAIN_LEN / 4).zip(bytes.as_chunks().0) {
        let (slot, tag) = slot(grain);
        let sample = slot.load(Relaxed);
        if sample >> (2 * REACH_BITS) == tag {
            let [before, after] =
                [0, REACH_BITS].map(|at| (sample >> at) as usize % (1 << REACH_BITS));
            see(word.saturating_sub(before)..(bytes.len() / 4).min(word + after));
        }
    }
}
