//! Puts memory on the tape: hash first, and copy only the blocks not sent before.

use core::sync::atomic::{AtomicU64, Ordering::*};

use gputape_core::builtin;
use gputape_core::content::{self, BLOCK_LEN, Builder, Hash};
use gputape_core::record::Data;
use zerocopy::IntoBytes;

use crate::sys::{Errno, Mapping};
use crate::{Thread, flight};

/// Contents up to this size cost less in the record than as a block.
const INLINE_LEN: usize = 256;

/// How much of some contents to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Bytes,
    /// Only the hash of each block.
    Hashes,
}

/// Where contents come from.
pub enum Source<'a> {
    /// Memory that nothing changes meanwhile.
    Steady(&'a [u8]),
    /// This many bytes, of which the function copies out the part at an offset. Each block is
    /// hashed from the copy, so its name is right even if the original changes.
    Copied(u64, &'a dyn Fn(u64, &mut [u8])),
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
        let (len, scratch) = match source {
            Source::Steady(bytes) => (bytes.len() as u64, None),
            Source::Copied(len, _) => {
                let scratch = self.scratch.take().or_else(|| Mapping::anonymous(BLOCK_LEN).ok());
                if scratch.is_none() {
                    let control = &self.process.control;
                    control.cut(Errno(libc::ENOMEM), control.ticket.load(Relaxed));
                    return Data::Unreadable(len);
                }
                (len, scratch)
            }
        };
        let buffer = scratch.as_ref().map_or(&mut [][..], |scratch| {
            // SAFETY: the mapping has that size, and taking it from the cell made it ours alone.
            unsafe { core::slice::from_raw_parts_mut(scratch.start().as_ptr(), BLOCK_LEN) }
        });
        let hash = content::build(len, &mut Sender { thread: self, source, keep, buffer });
        if scratch.is_some() {
            self.scratch.set(scratch);
        }
        if keep == Keep::Bytes { Data::Stored(len, hash) } else { Data::Digest(len, hash) }
    }

    fn send(&self, hash: Hash, block: &[u8]) {
        let sent = &self.process.sent;
        if !sent.contains(hash) {
            self.note(builtin::BLOCK.id, &[hash.as_bytes().into(), block.into()]);
            // Only now may another thread rely on the block's being in a lane.
            sent.insert(hash);
        }
    }
}

struct Sender<'a> {
    thread: &'a Thread,
    source: Source<'a>,
    keep: Keep,
    buffer: &'a mut [u8],
}

impl Builder for Sender<'_> {
    fn leaf(&mut self, offset: u64, len: usize) -> Hash {
        let block = match self.source {
            Source::Steady(bytes) => &bytes[offset as usize..][..len],
            Source::Copied(_, copy) => {
                copy(offset, &mut self.buffer[..len]);
                &self.buffer[..len]
            }
        };
        let hash = Hash::of(block);
        if self.keep == Keep::Bytes {
            self.thread.send(hash, block);
        }
        hash
    }

    fn list(&mut self, hash: Hash, block: &[u8]) {
        self.thread.send(hash, block);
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
        let free = || bucket.iter().find(|slot| slot[0].load(Relaxed) == 0 || Self::age(slot) > 1);
        let slot = own.or_else(free).unwrap_or(&bucket[hash.0[1] as usize % bucket.len()]);
        slot[0].store(hash.0[0], Release);
        slot[1].store(hash.0[1] & !Self::EPOCH | flight::epoch() & Self::EPOCH, Release);
    }
}
