//! A CPU cache that the GPU does not see into, for `KGSL_SIM_CACHE`.
//!
//! What the program has mapped stands for the cache, which never evicts a line by itself. The memory
//! behind it is here, and is all that the GPU reads and writes.

use std::collections::HashMap;

pub const PAGE: usize = 4096;
const LINE: usize = 64;
const CLEAN: u32 = 1;
const INVALIDATE: u32 = 2;

/// Names a page. Two objects that import the same memory share its lines.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    Program(u64),
    File(u64),
}

pub struct Page {
    pub memory: [u8; PAGE],
    /// What the cache held when it last agreed with the memory. A line that differs is dirty.
    fetched: [u8; PAGE],
}

pub type Cache = HashMap<Key, Box<Page>>;

impl Page {
    pub fn holding(bytes: [u8; PAGE]) -> Box<Page> {
        Box::new(Page { memory: bytes, fetched: bytes })
    }

    /// Does a cache operation on the lines of `cached`, which is what the program sees.
    pub fn sync(&mut self, cached: &mut [u8; PAGE], operation: u32) {
        let lines = self.memory.chunks_mut(LINE).zip(self.fetched.chunks_mut(LINE));
        for ((memory, fetched), cached) in lines.zip(cached.chunks_mut(LINE)) {
            if operation & CLEAN != 0 && cached != fetched {
                memory.copy_from_slice(cached);
                fetched.copy_from_slice(cached);
            }
            if operation & INVALIDATE != 0 {
                cached.copy_from_slice(memory);
                fetched.copy_from_slice(memory);
            }
        }
    }
}
