//! Snapshots of a large host pointer, which read only the blocks that may have changed.

use alloc::vec::Vec;
use core::ops::Range;

use gputape_core::content::{BLOCK_LEN, Hash};
use gputape_core::record::Data;
use gputape_runtime::written::Watch;
use gputape_runtime::{Keep, Source, Thread};

use crate::api::geometry::Region;

/// Less than this is read in the time that it takes to ask the kernel.
const WORTH_WATCHING: u64 = 256 << 10;

/// The first write to a watched page costs as much as reading ten, so a watch ends when more than
/// one block in this many has changed.
const CALM: usize = 8;

/// The blocks at either end, whose pages may be shared with other memory and so are always read.
const EDGES: usize = 3;

pub(super) struct Rescan {
    leaves: Vec<Hash>,
    watch: Option<Watch>,
    /// How many snapshots in a row have been calm, and how many it takes to start a watch.
    calm: u32,
    patience: u32,
    /// The block that was last read although nothing had marked it.
    spot: usize,
    /// How many bytes the last snapshot found changed, in whole blocks.
    pub changed: u64,
}

impl Rescan {
    pub fn new(region: &Region, device_writes: bool) -> Option<Rescan> {
        (region.is_packed() && region.size() >= WORTH_WATCHING).then(|| Rescan {
            leaves: alloc::vec![Hash::default(); region.size().div_ceil(BLOCK_LEN as u64) as usize],
            watch: None,
            calm: 0,
            patience: if device_writes { 2 } else { 0 },
            spot: 0,
            changed: 0,
        })
    }

    pub fn is_watched(&self) -> bool {
        self.watch.is_some()
    }

    /// `is_quiet` says that no command is writing to it, and `last` is what this gave the last time.
    ///
    /// # Safety
    /// The region is readable.
    pub unsafe fn contents(
        &mut self,
        thread: &Thread,
        region: &Region,
        is_quiet: bool,
        last: Option<Data<'static>>,
    ) -> Data<'static> {
        let was_watched = self.is_watched();
        if !was_watched && self.calm >= self.patience {
            self.watch = Watch::new(region.span());
            self.patience =
                if self.is_watched() { 2 * self.patience.clamp(1, 512) } else { u32::MAX };
        }
        let mut marks = Vec::new();
        let mark = &mut |part: Range<u64>| {
            if !part.is_empty() {
                marks.extend(
                    part.start as usize / BLOCK_LEN..(part.end as usize).div_ceil(BLOCK_LEN),
                );
            }
        };
        if self.watch.as_ref().and_then(|watch| watch.take(mark)).is_none() {
            (self.watch, marks) = (None, Vec::from_iter(0..self.leaves.len()));
        }
        marks.dedup();
        let is_same = |index: &usize| {
            let offset = index * BLOCK_LEN;
            let (start, len) = (region.start as usize + offset, region.size() as usize - offset);
            // SAFETY: the caller's promise.
            let block =
                unsafe { core::slice::from_raw_parts(start as *const u8, len.min(BLOCK_LEN)) };
            Hash::of(block) == self.leaves[*index]
        };
        // A camera or a network card may be writing there, which marks nothing.
        self.spot = (self.spot + 1) % self.leaves.len();
        if is_quiet && !marks.contains(&self.spot) && !is_same(&self.spot) {
            (self.watch, self.patience) = (None, u32::MAX);
            marks = Vec::from_iter(0..self.leaves.len());
        }
        if let Some(last) = last.filter(|_| marks.len() <= EDGES && marks.iter().all(is_same)) {
            self.changed = 0;
            return last;
        }
        let (earlier, leaves, marked) = (self.leaves.clone(), &mut self.leaves, marks.len());
        marks.into_iter().for_each(|index| leaves[index] = Hash::default());
        // SAFETY: the caller's promise.
        let source = unsafe { Source::changing(region.start, region.size()) };
        let contents = thread.contents_by_leaves(source, Keep::Bytes, leaves);
        let is_changed = |(old, new): &(&Hash, &Hash)| old != new && **old != Hash::default();
        let changed = earlier.iter().zip(&*leaves).filter(is_changed).count();
        let most = leaves.len() / CALM + EDGES;
        // Pages that are written again with the same bytes cost as much as any.
        let is_calm = changed <= most && (marked <= most || !was_watched);
        self.calm = if is_calm { self.calm.saturating_add(1) } else { 0 };
        self.watch.take_if(|_| !is_calm);
        self.changed = (changed * BLOCK_LEN) as u64;
        contents
    }
}
