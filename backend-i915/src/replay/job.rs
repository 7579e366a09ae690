//! A submission in this device's terms, ready to be made any number of times.

use std::os::fd::RawFd;

use gputape_runtime::sys::Errno;

use super::node::Node;
use crate::driver::Ask;
use crate::host::submission::Submission;
use crate::uapi::*;

/// What a submission waits for and signals.
#[derive(Default)]
pub struct Links {
    pub syncobjs: Vec<ExecFence>,
    pub points: Vec<u64>,
    /// The flag, and the sync file.
    pub before: Option<(u64, RawFd)>,
    pub wants_fence: bool,
}

#[derive(Default)]
pub struct Job {
    args: Execbuffer,
    pub objects: Vec<ExecObject>,
    relocations: Vec<Relocation>,
    /// Copies for the kernel, which writes addresses back to both lists.
    sent: (Vec<ExecObject>, Vec<Relocation>),
}

impl Job {
    /// `handles` are this device's, in the order of the submission's objects.
    pub fn new(recorded: &Submission, handles: impl Iterator<Item = u32>, context: u32) -> Job {
        let objects = recorded.objects.iter().zip(handles);
        let objects: Vec<_> =
            objects.map(|(object, handle)| ExecObject { handle, ..*object }).collect();
        let Execbuffer { batch_start_offset, batch_len, flags, .. } = recorded.args;
        let (flags, rsvd1) = (flags & !FENCE_FLAGS, context.into());
        let args = Execbuffer { batch_start_offset, batch_len, flags, rsvd1, ..Default::default() };
        Job { args, relocations: recorded.relocations_for(&objects), objects, ..Job::default() }
    }

    /// Asks for the addresses that the kernel chose in the recording.
    pub fn pin(&mut self, addresses: &[u64]) {
        for (object, &address) in self.objects.iter_mut().zip(addresses) {
            // The kernel would take it that nothing has moved, and skip the relocations.
            if object.offset != address {
                self.args.flags &= !exec::NO_RELOC;
            }
            (object.offset, object.flags) = (address, object.flags | object::PINNED);
        }
    }

    /// What orders it after earlier submissions with no fence: its context and its engine.
    pub fn timeline(&self) -> (u64, u64) {
        (self.args.rsvd1, self.args.flags & (ring::RING_MASK | ring::BSD_MASK))
    }

    /// Where the kernel put each object, the last time.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.sent.0.iter().map(|object| object.offset)
    }

    /// Returns the sync file, if one is wanted.
    pub fn submit(&mut self, node: &Node, links: &Links) -> Result<Option<RawFd>, Errno> {
        self.sent.0.clone_from(&self.objects);
        self.sent.1.clone_from(&self.relocations);
        let (mut args, mut id) = (self.args, Id::I915_GEM_EXECBUFFER2);
        let (handles_ptr, fence_count) =
            (links.syncobjs.as_ptr() as u64, links.syncobjs.len() as u64);
        let values_ptr = links.points.as_ptr() as u64;
        let timelines =
            TimelineFences { base: Extension::default(), fence_count, handles_ptr, values_ptr };
        if links.points.iter().any(|&point| point != 0) {
            (args.flags, args.cliprects_ptr) =
                (args.flags | exec::USE_EXTENSIONS, &raw const timelines as u64);
        } else if fence_count != 0 {
            args.flags |= exec::FENCE_ARRAY;
            (args.cliprects_ptr, args.num_cliprects) = (handles_ptr, fence_count as u32);
        }
        if let Some((flag, fd)) = links.before {
            (args.flags, args.rsvd2) = (args.flags | flag, fd as u64);
        }
        if links.wants_fence {
            (args.flags, id) = (args.flags | exec::FENCE_OUT, Id::I915_GEM_EXECBUFFER2_WR);
        }
        // SAFETY: the fences are in `links`, which has a point for each.
        Ok(unsafe { execute(node, id, args, &mut self.sent.0, &mut self.sent.1) }?.out_fence())
    }
}

/// Submits these objects, whose relocations are given all in one list.
///
/// # Safety
/// `args.cliprects_ptr` is as its flags require.
pub unsafe fn execute(
    node: &Node,
    id: Id,
    args: Execbuffer,
    objects: &mut [ExecObject],
    mut relocations: &mut [Relocation],
) -> Result<Execbuffer, Errno> {
    for object in &mut *objects {
        let own = relocations
            .split_off_mut(..object.relocation_count as usize)
            .ok_or(Errno(libc::EINVAL))?;
        object.relocs_ptr = if own.is_empty() { 0 } else { own.as_mut_ptr() as u64 };
    }
    let (buffers_ptr, buffer_count) = (objects.as_mut_ptr() as u64, objects.len() as u32);
    // SAFETY: the caller's promise, and every other pointer has just been set.
    unsafe { node.ask_with_pointers(id, Execbuffer { buffers_ptr, buffer_count, ..args }) }
}
