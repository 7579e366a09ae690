//! Host memory that a device reaches at the speed of a map, for the steps that stand for one.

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
        if !is_map || !is_plain || len < WORTH_PINNING || self.device.answers.is_zero_copy() {
            return;
        }
        let (size, flags) = (len as u64, CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: the context and the queue are live, and the map blocks and has the bytes' length.
        unsafe {
            let args = [self.context, CL_MEM_ALLOC_HOST_PTR as u64, size, 0];
            let Ok(buffer) = self.make(Id::clCreateBuffer, &args) else { return };
            let args = [self.queue, buffer, 1, flags as u64, 0, size, 0, 0, 0];
            let address = self.make(Id::clEnqueueMapBuffer, &args).unwrap_or(0);
            self.pinned.push(Pinned { buffer, address });
            if address != 0 {
                (address as *mut u8).copy_from_nonoverlapping(staged.bytes.as_ptr(), len);
                staged.pinned = Some(Pinned { buffer, address });
            }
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
