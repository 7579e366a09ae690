//! Keeps the CPU addresses that objects will need clear of this process's own mappings.

use std::collections::BTreeMap;
use std::ops::Range;

use super::device::Mapping;
use crate::uapi::page_size;

/// The end of each range that is held, by its start. They are held until the process ends.
#[derive(Default)]
pub struct Reserved(BTreeMap<u64, u64>);

pub fn pages(address: u64, len: u64) -> Range<u64> {
    let end = address.saturating_add(len).checked_next_multiple_of(page_size());
    address / page_size() * page_size()..end.unwrap_or(u64::MAX)
}

impl Reserved {
    /// Holds a range if all of it is free.
    pub fn hold(&mut self, range: Range<u64>) -> bool {
        let len = range.end.saturating_sub(range.start);
        let held = range.start != 0
            && Mapping::anonymous(range.start, len, libc::PROT_NONE).map(std::mem::forget).is_ok();
        if held {
            self.0.insert(range.start, range.end);
        }
        held
    }

    /// Makes a range free, as far as it is held.
    pub fn release(&mut self, range: Range<u64>) {
        while let Some((&start, &end)) =
            self.0.range(..range.end).next_back().filter(|(_, end)| **end > range.start)
        {
            self.0.remove(&start);
            let (from, to) = (start.max(range.start), end.min(range.end));
            // SAFETY: these pages are part of a mapping that only this struct knows of.
            unsafe { libc::munmap(from as _, (to - from) as usize) };
            self.0
                .extend([(start, from), (to, end)].into_iter().filter(|(start, end)| start < end));
            if from == range.start {
                break;
            }
        }
    }
}
