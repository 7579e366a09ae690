//! Contents named by hash, so that a tape holds each block of memory once.
//!
//! Contents of up to [`BLOCK_LEN`] bytes are one block. Longer contents are a tree: a block that
//! lists the hashes of up to [`FANOUT`] equal parts, the last of which may be short. The length
//! alone gives the tree's shape, so a reference has one size however large the contents are.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The largest block, in bytes.
pub const BLOCK_LEN: usize = 64 << 10;

/// The most parts that one block lists.
pub const FANOUT: usize = 256;

/// The XXH3-128 of a block: low word, then high word.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(C)]
pub struct Hash(pub [u64; 2]);

impl Hash {
    /// Hashes one block.
    pub fn of(block: &[u8]) -> Hash {
        Hash(crate::xxh3::hash_128(block))
    }

    /// Fills `block` from `source`, and hashes it. It reads the source once, so that may be slow to
    /// read, as a GPU's memory is, or may be changing.
    ///
    /// ```
    /// # use gputape_core::content::Hash;
    /// let (source, mut block) = ([7; 4096], [0; 4096]);
    /// // SAFETY: the source is as long as the block.
    /// let hash = unsafe { Hash::of_copy(source.as_ptr(), &mut block) };
    /// assert_eq!((hash, block), (Hash::of(&source), source));
    /// ```
    ///
    /// # Safety
    /// `source` is readable for the length of `block`, and does not overlap it.
    pub unsafe fn of_copy(source: *const u8, block: &mut [u8]) -> Hash {
        // SAFETY: the caller's promise.
        Hash(unsafe { crate::xxh3::copy_and_hash(source, block) })
    }
}

/// The length of each part of `len` bytes of contents, or `None` if they are a single block.
pub fn part_len(len: u64) -> Option<u64> {
    let mut part = BLOCK_LEN as u64;
    if len <= part {
        return None;
    }
    while len.div_ceil(part) > FANOUT as u64 {
        part *= FANOUT as u64;
    }
    Some(part)
}

/// Supplies the leaves of a tree to [`build`], and receives its lists.
pub trait Builder {
    /// Returns the hash of the `len` bytes at `offset`.
    fn leaf(&mut self, offset: u64, len: usize) -> Hash;
    /// Receives a block that lists hashes, after all the blocks that it lists.
    fn list(&mut self, hash: Hash, block: &[u8]);
}

/// Walks `len` bytes of contents in order, and returns the hash that names them.
pub fn build(len: u64, builder: &mut dyn Builder) -> Hash {
    subtree(0, len, builder)
}

fn subtree(offset: u64, len: u64, builder: &mut dyn Builder) -> Hash {
    match part_len(len) {
        None => builder.leaf(offset, len as usize),
        Some(part) => list(offset, len, part, builder),
    }
}

// Not inlined, so that short contents do not pay for the list's 4 KiB of stack.
#[inline(never)]
fn list(offset: u64, len: u64, part: u64, builder: &mut dyn Builder) -> Hash {
    let mut hashes = [Hash::default(); FANOUT];
    let hashes = &mut hashes[..len.div_ceil(part) as usize];
    for (index, hash) in hashes.iter_mut().enumerate() {
        let start = index as u64 * part;
        *hash = subtree(offset + start, part.min(len - start), builder);
    }
    let hash = Hash::of(hashes.as_bytes());
    builder.list(hash, hashes.as_bytes());
    hash
}
