//! Where each block of a tape is. A long tape has millions, so each takes few bytes here.

use std::collections::HashMap;
use std::ops::Range;

use gputape_core::content::Hash;

/// Where a block's bytes are in one of a tape's sources.
#[derive(Clone)]
pub enum Location {
    /// The chunk at this offset of the tape's own file.
    Chunk(u64),
    /// These bytes of a source, within a span of a lane.
    Within(usize, Range<u64>),
}

#[derive(Default)]
pub struct BlockIndex {
    /// In order, once [`BlockIndex::sort`] has run.
    chunks: Vec<(Hash, u64)>,
    within: HashMap<Hash, (usize, Range<u64>)>,
}

impl BlockIndex {
    pub fn add(&mut self, hash: Hash, location: Location) {
        match location {
            Location::Chunk(offset) => self.chunks.push((hash, offset)),
            Location::Within(source, bytes) => {
                _ = self.within.entry(hash).or_insert((source, bytes))
            }
        }
    }

    pub fn sort(&mut self) {
        self.chunks.sort_unstable();
        self.chunks.shrink_to_fit();
    }

    pub fn find(&self, hash: Hash) -> Option<Location> {
        match self.chunks.binary_search_by_key(&hash, |chunk| chunk.0) {
            Ok(index) => Some(Location::Chunk(self.chunks[index].1)),
            Err(_) => self
                .within
                .get(&hash)
                .map(|(source, bytes)| Location::Within(*source, bytes.clone())),
        }
    }

    /// The offsets of the blocks that are chunks, in the file's order.
    pub fn offsets(&self) -> Vec<u64> {
        let mut offsets: Vec<_> = self.chunks.iter().map(|chunk| chunk.1).collect();
        offsets.sort_unstable();
        offsets
    }

    pub fn hashes(&self) -> impl Iterator<Item = Hash> {
        self.chunks.iter().map(|chunk| chunk.0).chain(self.within.keys().copied())
    }
}
