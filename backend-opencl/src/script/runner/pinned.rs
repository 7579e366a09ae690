//! Host memory that a device reaches at the speed of a map, for the steps that stand for one.

use std::ops::{Deref, DerefMut};

use super::{Runner, Staged};
use crate::api::Id;
use crate::api::ask::Api;
use crate::api::names::*;
use crate::script::{Action, Read};

/// A driver copies less than this as quickly from any memory.
const WORTH_PINNING: usize = 256 << 10;

/// A mapped buffer of our own.
#[derive(Clone, Copy)]
pub(super) struct Pinned {
    buffer: u64,
    pub address: u64,
}

/// Bytes that stay at one address, from [`Runner::host_memory`].
pub struct HostMemory(Held);

enum Held {
    Own(Vec<u8>),
    Pinned(*mut u8, usize),
}

impl Deref for HostMemory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self.0 {
            Held::Own(ref bytes) => bytes,
            // SAFETY: the map has that length, and its runner lives.
            Held::Pinned(start, len) => unsafe { std::slice::from_raw_parts(start, len) },
        }
    }
}

impl DerefMut for HostMemory {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self.0 {
            Held::Own(ref mut bytes) => bytes,
            // SAFETY: as above, and nothing else refers to the map.
            Held::Pinned(start, len) => unsafe { std::slice::from_raw_parts_mut(start, len) },
        }
    }
}

impl Runner {
    /// Lets step `index` move its bytes as the program's map did, where that is quicker. From then on
    /// an upload's bytes must not change, and a read's arrive with [`Staged::collect`].
    pub fn pin(&mut self, index: usize, staged: &mut Staged) {
        let (step, len) = (&self.script.steps[index], staged.bytes.len());
        let is_map = [Id::clEnqueueMapBuffer, Id::clEnqueueMapImage]
            .iter()
            .any(|id| id.signature().name == step.name);
        let is_plain =
            matches!(step.action, Action::Write(..) | Action::Read(Read { slot: None, .. }));
        if is_map && is_plain && len >= WORTH_PINNING {
            staged.pinned = self.pinned_copy(&staged.bytes);
        }
    }

    /// The same bytes, where the device reaches them most quickly.
    ///
    /// # Safety
    /// The result is used only while this runner lives.
    pub unsafe fn host_memory(&mut self, bytes: Vec<u8>) -> HostMemory {
        let len = bytes.len();
        let pinned = self.pinned_copy(&bytes);
        HostMemory(pinned.map_or(Held::Own(bytes), |it| Held::Pinned(it.address as _, len)))
    }

    fn pinned_copy(&mut self, bytes: &[u8]) -> Option<Pinned> {
        if self.device.answers.is_zero_copy() {
            return None;
        }
        let (size, flags) = (bytes.len() as u64, CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: the context and the queue are live, and the map blocks and has the bytes' length.
        unsafe {
            let args = [self.context, CL_MEM_ALLOC_HOST_PTR as u64, size, 0];
            let buffer = self.make(Id::clCreateBuffer, &args).ok()?;
            let args = [self.queue, buffer, 1, flags as u64, 0, size, 0, 0, 0];
            let address = self.make(Id::clEnqueueMapBuffer, &args).unwrap_or(0);
            self.pinned.push(Pinned { buffer, address });
            (address != 0).then(|| {
                (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                Pinned { buffer, address }
            })
        }
    }

    pub(super) fn unpin_all(&mut self) {
        for Pinned { buffer, address } in std::mem::take(&mut self.pinned) {
            // SAFETY: the buffer and its map are ours.
            unsafe {
                self.platform.call(Id::clEnqueueUnmapMemObject, &[self.queue, buffer, address]);
                self.platform.call(Id::clReleaseMemObject, &[buffer]);
            }
        }
    }
}

impl Staged {
    /// Fetches what a pinned read has read.
    ///
    /// # Safety
    /// The runner that pinned it is alive, and has finished.
    pub unsafe fn collect(&mut self) {
        if let Some(Pinned { address, .. }) = self.pinned {
            // SAFETY: the caller's promise, and the map has the bytes' length.
            unsafe {
                self.bytes.as_mut_ptr().copy_from_nonoverlapping(address as _, self.bytes.len())
            };
        }
    }
}
