//! Keeps off the tape what lay in memory before the driver lent it to the program, such as freed heap.
//!
//! Nothing is written to that memory, so the program's writes show only as changes. A word that has not
//! changed is withheld, unless there is a sign that the program wrote the same value again: the word is
//! zero, repeats, lies among changed ones, or [has passed through OpenCL before](samples).

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use gputape_core::content::{BLOCK_LEN, Hash};
use gputape_core::record::Data;
use gputape_runtime::map::Map;
use gputape_runtime::samples::{self, GRAIN_LEN};
use gputape_runtime::{Keep, Source, Thread};

use super::whole;
use crate::api::geometry::Region;

const WORDS: usize = GRAIN_LEN / 4;

/// By the index of each block that has any.
pub(super) struct Leftovers(Map<u64, Block>);

struct Block {
    /// What it held when it was last looked at.
    bytes: Vec<u8>,
    /// For each word, whether it is still as it was found, and of unknown origin. It is worked out
    /// at the first look, and is empty if none is.
    is_left: Option<Vec<bool>>,
}

/// What the program has done to a map, in the terms of [`WITHHELD`](crate::api::schema::WITHHELD).
pub(super) struct Edit {
    pub before: Data<'static>,
    pub after: Data<'static>,
    pub withheld: Data<'static>,
}

impl Leftovers {
    /// Looks through the blocks of a region that `is_doubtful` picks. `None` if they have nothing to
    /// withhold, or if there is no room for a copy.
    ///
    /// # Safety
    /// The region is readable.
    pub unsafe fn find(region: &Region, is_doubtful: &dyn Fn(u64) -> bool) -> Option<Leftovers> {
        let mut blocks = Map::new();
        for index in (0..region.size().div_ceil(BLOCK_LEN as u64)).filter(|&it| is_doubtful(it)) {
            let offset = index * BLOCK_LEN as u64;
            let mut bytes = whole::zeros((region.size() - offset).min(BLOCK_LEN as u64))?;
            // SAFETY: the caller's promise.
            unsafe { region.read(offset, &mut bytes) };
            if !bytes.as_chunks().0.iter().all(samples::is_plain) {
                blocks.insert(index, Block { bytes, is_left: None });
            }
        }
        (!blocks.is_empty()).then_some(Leftovers(blocks))
    }

    /// Turns what is left in a copy of the block at `offset` into zeros.
    pub fn blank(&mut self, offset: u64, now: &mut [u8]) {
        match self.0.get_mut(&(offset / BLOCK_LEN as u64)) {
            Some(block) => blank(now, &block.compare(now)),
            None => samples::remember(now),
        }
    }
}

/// A map that had leftovers when it opened.
pub(super) struct Guarded {
    leftovers: Leftovers,
    /// What its other blocks held when they were last looked at. The tape has those.
    leaves: Vec<Hash>,
}

static GUARDED: AtomicU32 = AtomicU32::new(0);

pub(super) fn are_any_guarded() -> bool {
    GUARDED.load(Relaxed) != 0
}

impl Drop for Guarded {
    fn drop(&mut self) {
        GUARDED.fetch_sub(1, Relaxed);
    }
}

impl Guarded {
    /// Stores the blocks of a new map that have no leftovers. `leaves` has the hash of each block.
    ///
    /// # Safety
    /// The region is readable.
    pub unsafe fn new(thread: &Thread, region: &Region, leaves: &[Hash]) -> Option<Guarded> {
        // SAFETY: the caller's promise.
        let leftovers =
            unsafe { Leftovers::find(region, &|index| !thread.has_sent(leaves[index as usize])) }?;
        GUARDED.fetch_add(1, Relaxed);
        let mut guarded = Guarded { leftovers, leaves: leaves.into() };
        let mut scratch = whole::zeros(BLOCK_LEN as u64)?;
        for (index, leaf) in (0..).zip(&mut guarded.leaves) {
            if !guarded.leftovers.0.contains_key(&index) && !thread.has_sent(*leaf) {
                let block = cut(&mut scratch, region, index);
                // SAFETY: the caller's promise.
                unsafe { region.read(index * BLOCK_LEN as u64, block) };
                *leaf = thread.send_block(block);
            }
        }
        Some(guarded)
    }

    /// Stores the map as it was last seen and as it is. Unless it `withholds`, both are stored as they are.
    ///
    /// # Safety
    /// The region is readable.
    pub unsafe fn edit(
        &mut self,
        thread: &Thread,
        region: &Region,
        withholds: bool,
    ) -> Option<Edit> {
        let (mut scratch, mut mask) = (whole::zeros(BLOCK_LEN as u64)?, Vec::new());
        let mut befores = self.leaves.clone();
        for (index, (before, after)) in (0..).zip(befores.iter_mut().zip(&mut self.leaves)) {
            let now = cut(&mut scratch, region, index);
            // SAFETY: the caller's promise.
            unsafe { region.read(index * BLOCK_LEN as u64, now) };
            if let Some(block) = self.leftovers.0.get_mut(&index) {
                let mut left = block.compare(now);
                let mut old = core::mem::replace(&mut block.bytes, now.into());
                if withholds {
                    disguise(&mut old, now);
                }
                if withholds && left.iter().any(|&words| words != 0) {
                    blank(&mut old, &left);
                    blank(now, &left);
                    mask.resize(index as usize * BLOCK_LEN / GRAIN_LEN, 0);
                    mask.append(&mut left);
                }
                *before = thread.send_block(&old);
            } else {
                samples::remember(now);
            }
            *after = thread.send_block(now);
        }
        let withheld = match !mask.is_empty() {
            true => thread.contents(Source::Steady(&mask), Keep::Bytes),
            false => Data::Null,
        };
        let [before, after] = [&befores, &self.leaves].map(|it| thread.join(region.size(), it));
        Some(Edit { before, after, withheld })
    }
}

fn cut<'a>(scratch: &'a mut [u8], region: &Region, index: u64) -> &'a mut [u8] {
    &mut scratch[..(region.size() - index * BLOCK_LEN as u64).min(BLOCK_LEN as u64) as usize]
}

impl Block {
    /// For each grain of `now`, a bit for each word that is to be withheld. It is empty if none is.
    fn compare(&mut self, now: &[u8]) -> Vec<u8> {
        // Most often the program has written all of it. A run that is withheld holds such a pair.
        let pairs = self.bytes.as_chunks::<8>().0.iter().zip(now.as_chunks().0);
        if !pairs.into_iter().any(|(old, new)| old == new && *old != [0; 8]) {
            self.is_left = Some(Vec::new());
        }
        let is_left = self.is_left.get_or_insert_with(|| of_unknown_origin(&self.bytes));
        if is_left.is_empty() {
            samples::remember(now);
            return Vec::new();
        }
        let (old, new) = (self.bytes.as_chunks::<4>().0, now.as_chunks::<4>().0);
        for (is_left, (old, new)) in is_left.iter_mut().zip(old.iter().zip(new)) {
            *is_left &= old == new;
        }
        let (mut left, mut start, mut known) =
            (alloc::vec![0u8; now.len().div_ceil(GRAIN_LEN)], 0, 0);
        let remember = |words: Range<usize>| {
            samples::remember(
                now.get(4 * words.start.next_multiple_of(WORDS)..4 * words.end).unwrap_or_default(),
            )
        };
        for run in is_left.chunk_by_mut(|one, next| one == next) {
            let words = start..start + run.len();
            start = words.end;
            if !run[0] || run.len() < WORDS {
                run.fill(false);
                continue;
            }
            remember(core::mem::replace(&mut known, words.end)..words.start);
            for word in words {
                left[word / WORDS] |= u8::from(new[word] != [0; 4]) << (word % WORDS);
            }
        }
        remember(known..new.len());
        left
    }
}

fn of_unknown_origin(bytes: &[u8]) -> Vec<bool> {
    let mut words = alloc::vec![true; bytes.len() / 4];
    for (words, grain) in words.chunks_mut(WORDS).zip(bytes.as_chunks().0) {
        words.fill(!samples::is_plain(grain));
    }
    samples::find(bytes, &mut |known| words[known].fill(false));
    words
}

fn blank(bytes: &mut [u8], left: &[u8]) {
    for (grain, &words) in bytes.chunks_mut(GRAIN_LEN).zip(left).filter(|it| *it.1 != 0) {
        let each = grain.as_chunks_mut::<4>().0.iter_mut().enumerate();
        each.filter(|(index, _)| words >> index & 1 != 0).for_each(|(_, word)| *word = [0; 4]);
    }
}

/// Replaces each word that has changed with one that tells only that.
fn disguise(old: &mut [u8], now: &[u8]) {
    let ((words, rest), (new_words, new_rest)) = (old.as_chunks_mut::<4>(), now.as_chunks::<4>());
    for (old, new) in words.iter_mut().zip(new_words).filter(|(old, new)| old != new) {
        *old = u32::from(*new == [0; 4]).to_le_bytes();
    }
    if rest != new_rest {
        rest.iter_mut().zip(new_rest).for_each(|(old, new)| *old = !new);
    }
}
