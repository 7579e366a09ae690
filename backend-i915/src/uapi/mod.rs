//! The kernel's interface, for 64-bit programs. `tests/headers.rs` holds it against `i915_drm.h`.

mod ioctls;
mod names;
mod structs;

use zerocopy::FromBytes;

pub use self::ioctls::{FAMILY, Id};
pub use self::names::*;
pub use self::structs::*;

/// The flags of a submission that name fences.
pub const FENCE_FLAGS: u64 = exec::FENCE_IN
    | exec::FENCE_OUT
    | exec::FENCE_SUBMIT
    | exec::FENCE_ARRAY
    | exec::USE_EXTENSIONS;

/// In `SyncobjHandle::flags`: the descriptor is a sync file, and not the syncobj itself.
pub const SYNC_FILE: u32 = 1;

/// In `SyncobjCreate::flags`.
pub const CREATE_SIGNALED: u32 = 1;

/// The kernel follows no longer chain of extensions.
pub const MAX_CHAIN: usize = 512;

/// The 48 bits of an address that the GPU decodes.
pub const fn plain_address(address: u64) -> u64 {
    address & ((1 << 48) - 1)
}

/// The array in `bytes`, which need not be aligned.
pub fn items<T: FromBytes>(bytes: &[u8]) -> impl Iterator<Item = T> + Clone {
    bytes.chunks_exact(size_of::<T>()).filter_map(|item| T::read_from_bytes(item).ok())
}

/// The value at the start of `bytes`.
pub fn first<T: FromBytes>(bytes: &[u8]) -> Option<T> {
    T::read_from_prefix(bytes).ok().map(|(value, _)| value)
}

impl Execbuffer {
    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    pub fn context(&self) -> u32 {
        self.rsvd1 as u32
    }

    pub fn in_fence(&self) -> Option<i32> {
        self.has(exec::FENCE_IN | exec::FENCE_SUBMIT).then_some(self.rsvd2 as i32)
    }

    pub fn out_fence(&self) -> Option<i32> {
        self.has(exec::FENCE_OUT).then_some((self.rsvd2 >> 32) as i32)
    }

    /// The index of the batch among this many objects.
    pub fn batch_index(&self, objects: usize) -> usize {
        if self.has(exec::BATCH_FIRST) { 0 } else { objects.saturating_sub(1) }
    }
}

impl ExecObject {
    pub fn is_pinned(&self) -> bool {
        self.flags & object::PINNED != 0
    }
}

/// An extension of an engine map. A list of engines follows its fixed part.
pub struct EngineExtension {
    pub fixed_len: usize,
    pub len: usize,
    /// The slot of the map that it fills, and how many batches each submission there has.
    pub fills: Option<(usize, usize)>,
}

impl EngineExtension {
    /// `head` gives as many of its first bytes as are asked for.
    pub fn read<'a>(head: impl Fn(usize) -> Option<&'a [u8]>) -> Option<EngineExtension> {
        fn fixed<'a, T: FromBytes>(head: impl Fn(usize) -> Option<&'a [u8]>) -> Option<(T, usize)> {
            Some((first(head(size_of::<T>())?)?, size_of::<T>()))
        }
        let (fixed_len, engines, fills) = match fixed::<Extension>(&head)?.0.name {
            engines_ext::LOAD_BALANCE => fixed(&head).map(|(it, len): (LoadBalance, _)| {
                (len, it.num_siblings.into(), Some((it.engine_index.into(), 1)))
            })?,
            engines_ext::BOND => {
                fixed(&head).map(|(it, len): (Bond, _)| (len, it.num_bonds.into(), None))?
            }
            engines_ext::PARALLEL_SUBMIT => fixed(&head).map(|(it, len): (Parallel, _)| {
                let width = usize::from(it.width);
                (len, width * usize::from(it.num_siblings), Some((it.engine_index.into(), width)))
            })?,
            _ => return None,
        };
        Some(EngineExtension { fixed_len, len: fixed_len + engines * size_of::<Engine>(), fills })
    }
}
