//! Tells, with no lock, that a range of addresses holds nothing of the GPU's.
//!
//! Allocators unmap memory all the time, and some do so with their own locks held.

use core::ops::Range;
use core::sync::atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed};

const GRAIN_BITS: u32 = 16;
const SLOTS: usize = 1 << 15;

/// How many followed ranges touch each grain of addresses, folded. A full count stays full.
static COUNTS: [AtomicU16; SLOTS] = [const { AtomicU16::new(0) }; SLOTS];
static RANGES: AtomicUsize = AtomicUsize::new(0);

fn slots(range: &Range<usize>) -> impl Iterator<Item = &'static AtomicU16> {
    (range.start >> GRAIN_BITS..range.end.div_ceil(1 << GRAIN_BITS))
        .take(SLOTS)
        .map(|grain| &COUNTS[grain % SLOTS])
}

fn change(range: &Range<usize>, by: i16) {
    RANGES.fetch_add(by as usize, Relaxed);
    for slot in slots(range).filter(|slot| slot.load(Relaxed) != u16::MAX) {
        slot.fetch_add(by as u16, Relaxed);
    }
}

pub(super) fn add(range: &Range<usize>) {
    change(range, 1);
}

pub(super) fn remove(range: &Range<usize>) {
    change(range, -1);
}

#[inline]
pub(super) fn may_be_followed(range: &Range<usize>) -> bool {
    RANGES.load(Relaxed) != 0 && slots(range).any(|slot| slot.load(Relaxed) != 0)
}

/// What is left of `range` without `hole`: up to two ranges.
pub(super) fn around(
    range: &Range<usize>,
    hole: &Range<usize>,
) -> impl Iterator<Item = Range<usize>> + use<> {
    [range.start..hole.start.min(range.end), hole.end.max(range.start)..range.end]
        .into_iter()
        .filter(|part| !part.is_empty())
}

pub(super) fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}
