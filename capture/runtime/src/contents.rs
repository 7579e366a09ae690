//! Puts memory on the tape: hash first, and copy only the blocks not sent before.

use alloc::vec;
use core::cell::Cell;
use core::sync::atomic::{AtomicU64, Ordering::*};

use gputape_core::builtin;
use gputape_core::content::{self, BLOCK_LEN, Builder, Hash};
use gputape_core::record::Data;
use zerocopy::IntoBytes;

use crate::sys::{Errno, Mapping};
use crate::{Thread, crew, flight, samples};

/// Contents up to this size cost less in the record than as a block.
const INLINE_LEN: usize = 256;

/// How much of some contents to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Bytes,
    /// Only the hash of each block.
    Hashes,
    /// The same, for bytes that may not be the program's. They leave no [samples].
    HashesOfUnknown,
}

/// Where contents come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// Memory that nothing changes meanwhile.
    Steady(&'a [u8]),
    /// Memory that may change. Each block is hashed as it is copied, so its name is right even then.
    Changing(Readable),
    /// This many bytes, of which the function copies out the part at an offset.
    Copied(u64, &'a dyn Fn(u64, &mut [u8])),
}

/// An address and a length.
#[derive(Clone, Copy)]
pub struct Readable(u64, u64);

impl Source<'_> {
    /// # Safety
    /// The memory is readable for as long as the source is used.
    pub unsafe fn changing(start: u64, len: u64) -> Source<'static> {
        Source::Changing(Readable(start, len))
    }

    fn len(&self) -> u64 {
        match *self {
            Source::Steady(bytes) => bytes.len() as u64,
            Source::Changing(Readable(_, len)) | Source::Copied(len, _) => len,
        }
    }
}

/// A source and the hashes of its blocks, each of which one thread of the [`crew`] fills in.
struct Shared<'a>(Source<'a>, &'a [Cell<Hash>]);

// SAFETY: the crew gives each index to one thread, and never gets a source that is a function.
unsafe impl Sync for Shared<'_> {}

impl Shared<'_> {
    fn fill(&self, thread: &Thread, index: usize, keep: Keep) {
        let leaf = &self.1[index];
        if leaf.get() == Hash::default() || keep == Keep::Bytes && !thread.has_sent(leaf.get()) {
            leaf.set(thread.leaf(self.0, (index * BLOCK_LEN) as u64, keep));
        }
    }
}

impl Thread {
    /// The value for a field that holds `bytes`.
    #[inline]
    pub fn store<'a>(&self, bytes: &'a [u8]) -> Data<'a> {
        if bytes.len() <= INLINE_LEN {
            Data::Inline(bytes)
        } else {
            self.contents(Source::Steady(bytes), Keep::Bytes)
        }
    }

    /// Sends the blocks of `source` that are to be kept, and returns the value that names them.
    pub fn contents(&self, source: Source, keep: Keep) -> Data<'static> {
        match (source.len() as usize).div_ceil(BLOCK_LEN) {
            0 | 1 => self.contents_by_leaves(source, keep, &mut [Hash::default()]),
            count => self.contents_by_leaves(source, keep, &mut vec![Hash::default(); count]),
        }
    }

    /// The same, with room for the hash of each block. A block whose hash is already there is not read.
    pub fn contents_by_leaves(
        &self,
        source: Source,
        keep: Keep,
        leaves: &mut [Hash],
    ) -> Data<'static> {
        let unread = leaves.iter().filter(|leaf| **leaf == Hash::default()).count();
        let shared = Shared(source, Cell::from_mut(leaves).as_slice_of_cells());
        let (count, fill) =
            (shared.1.len(), |thread: &Thread, index| shared.fill(thread, index, keep));
        if unread < crew::WORTH_SHARING || matches!(source, Source::Copied(..)) {
            (0..count).for_each(|index| fill(self, index));
        } else {
            crew::share(self, count, &fill);
        }
        match self.join(source.len(), leaves) {
            Data::Stored(len, hash) if keep != Keep::Bytes => Data::Digest(len, hash),
            stored => stored,
        }
    }

    /// The value that names `len` bytes, whose blocks have these hashes and have been sent.
    pub fn join(&self, len: u64, leaves: &[Hash]) -> Data<'static> {
        Data::Stored(len, content::build(len, &mut Lists(self, leaves)))
    }

    fn leaf(&self, source: Source, offset: u64, keep: Keep) -> Hash {
        let len = (source.len() - offset).min(BLOCK_LEN as u64) as usize;
        let take = |hash, block: &[u8]| {
            if keep != Keep::HashesOfUnknown && !matches!(source, Source::Copied(..)) {
                samples::remember(block);
            }
            if keep == Keep::Bytes {
                self.send(hash, block);
            }
            hash
        };
        if let Source::Steady(bytes) = source {
            let block = &bytes[offset as usize..][..len];
            return take(Hash::of(block), block);
        }
        if let Source::Changing(Readable(start, _)) = source
            && keep != Keep::Bytes
        {
            // SAFETY: whoever made the source vouched for the memory. A hash of bytes that change
            // meanwhile is as good as one of a torn copy.
            let block = unsafe { core::slice::from_raw_parts((start + offset) as *const u8, len) };
            return take(Hash::of(block), block);
        }
        let Some(scratch) = self.scratch.take().or_else(|| Mapping::anonymous(BLOCK_LEN).ok())
        else {
            let control = &self.process.control;
            control.cut(Errno(libc::ENOMEM), control.ticket.load(Relaxed));
            return Hash::default();
        };
        // SAFETY: the mapping has that size, and taking it from the cell made it ours alone.
        let block = unsafe { core::slice::from_raw_parts_mut(scratch.start().as_ptr(), len) };
        let hash = match source {
            // SAFETY: whoever made the source vouched for the memory.
            Source::Changing(Readable(start, _)) => unsafe {
                Hash::of_copy((start + offset) as *const u8, block)
            },
            Source::Copied(_, copy) => {
                copy(offset, block);
                Hash::of(block)
            }
            Source::Steady(_) => Hash::default(),
        };
        take(hash, block);
        self.scratch.set(Some(scratch));
        hash
    }

    /// Whether the tape is known to have a block.
    pub fn has_sent(&self, hash: Hash) -> bool {
        self.process.sent.contains(hash)
    }

    /// Puts one block on the tape, and returns its hash.
    pub fn send_block(&self, block: &[u8]) -> Hash {
        let hash = Hash::of(block);
        self.send(hash, block);
        hash
    }

    fn send(&self, hash: Hash, block: &[u8]) {
        if !self.has_sent(hash) {
            self.note(builtin::BLOCK.id, &[hash.as_bytes().into(), block.into()]);
            // Only now may another thread rely on the block's being in a lane.
            self.process.sent.insert(hash);
        }
    }
}

/// Sends the lists of a tree whose leaves are known.
struct Lists<'a>(&'a Thread, &'a [Hash]);

impl Builder for Lists<'_> {
    fn leaf(&mut self, offset: u64, _: usize) -> Hash {
        self.1[offset as usize / BLOCK_LEN]
    }

    fn list(&mut self, hash: Hash, block: &[u8]) {
        self.0.send(hash, block);
    }
}

/// A cache of the blocks that this process has sent. Forgetting one costs a second copy, which the
/// recorder drops, so the size is fixed and no lock is needed.
pub(crate) struct Sent(Mapping);

type Slot = [AtomicU64; 2];
type Bucket = [Slot; 4];

impl Sent {
    /// 2 MiB, which covers up to 8 GiB of contents.
    const BUCKETS: usize = 1 << 15;

    pub fn new() -> Option<Sent> {
        Mapping::anonymous(Self::BUCKETS * size_of::<Bucket>()).ok().map(Sent)
    }

    fn bucket(&self, hash: Hash) -> &Bucket {
        let index = hash.0[0] as usize % Self::BUCKETS;
        // SAFETY: the index is within the mapping, and zeroed memory is valid atomics.
        unsafe { self.0.start().cast::<Bucket>().add(index).as_ref() }
    }

    /// A slot holds a hash, with a [flight recorder's epoch](flight::epoch) in these bits of it.
    const EPOCH: u64 = (1 << 24) - 1;

    fn age(slot: &Slot) -> u64 {
        flight::epoch().wrapping_sub(slot[1].load(Acquire)) & Self::EPOCH
    }

    // Racing writers can leave halves of two hashes in a slot. Those match no real block.
    fn contains(&self, hash: Hash) -> bool {
        let is_it = |slot: &&Slot| {
            slot[0].load(Acquire) == hash.0[0] && slot[1].load(Acquire) ^ hash.0[1] <= Self::EPOCH
        };
        let age = self.bucket(hash).iter().find(is_it).map(Self::age);
        if age == Some(1) {
            self.insert(hash);
        }
        matches!(age, Some(0 | 1))
    }

    fn insert(&self, hash: Hash) {
        let bucket = self.bucket(hash);
        let own = bucket.iter().find(|slot| slot[0].load(Relaxed) == hash.0[0]);
        // Another thread may want the same empty slot.
        let takes = |slot: &Slot| slot[0].compare_exchange(0, hash.0[0], Relaxed, Relaxed).is_ok();
        let free = || bucket.iter().find(|slot| takes(slot) || Self::age(slot) > 1);
        let slot = own.or_else(free).unwrap_or(&bucket[hash.0[1] as usize % bucket.len()]);
        slot[0].store(hash.0[0], Release);
        slot[1].store(hash.0[1] & !Self::EPOCH | flight::epoch() & Self::EPOCH, Release);
    }
}
