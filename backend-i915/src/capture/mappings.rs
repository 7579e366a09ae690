//! How the program reaches each object's bytes. Only `--track-writes` needs to know.

use alloc::vec::Vec;

use gputape_ioctl::capture::{File, Guarded, Ioctl, Seen, memory, tracks_writes};
use gputape_ioctl::{FileId, ObjectId};
use gputape_runtime::Thread;

use super::objects;
use crate::uapi::*;

/// Each offset at which a handle's object can be mapped linearly.
static OFFSETS: Guarded<Vec<(FileId, u32, u64)>> = Guarded::new(Vec::new());

/// The object whose handle starts the argument.
fn object(call: &Ioctl) -> Option<ObjectId> {
    tracks_writes().then(|| objects::find(call.file.id, call.argument()))?
}

pub fn before(call: &Ioctl, id: Id) {
    match id {
        Id::I915_GEM_PREAD | Id::I915_GEM_PWRITE => {
            object(call).inspect(|&object| memory::pause_tracking(call.thread, object));
        }
        Id::GEM_CLOSE if tracks_writes() => {
            let closed = (call.file.id, call.argument());
            OFFSETS.with(|offsets| offsets.retain(|&(file, handle, _)| (file, handle) != closed));
        }
        _ => {}
    }
}

/// Takes in a call that has succeeded.
pub fn after(call: &Ioctl, id: Id) {
    match id {
        Id::I915_GEM_MMAP => {
            let Mmap { addr_ptr, size, offset, .. } = call.argument();
            let seen = object(call).map(|object| (object, offset));
            memory::mapped(call.thread, call.file.id, addr_ptr, size, seen);
        }
        Id::I915_GEM_MMAP_OFFSET if call.argument::<MmapOffset>().flags != mmap::GTT => {
            let MmapOffset { handle, offset, .. } = call.argument();
            OFFSETS.with(|offsets| {
                offsets.extend(tracks_writes().then_some((call.file.id, handle, offset)))
            });
        }
        // These lead to a tiled view, or to another process.
        Id::I915_GEM_MMAP_OFFSET
        | Id::I915_GEM_MMAP_GTT
        | Id::PRIME_HANDLE_TO_FD
        | Id::GEM_FLINK
        | Id::MODE_CREATE_DUMB => {
            let handle = if id == Id::MODE_CREATE_DUMB {
                call.argument::<CreateDumb>().handle
            } else {
                call.argument()
            };
            let object = tracks_writes().then(|| objects::find(call.file.id, handle)).flatten();
            object.inspect(|&object| memory::never_track(call.thread, object));
        }
        _ => {}
    }
}

/// The kernel maps an object only from its start.
pub fn at_offset(_: &Thread, file: File, offset: u64, _: u64) -> Seen {
    let found = OFFSETS
        .with(|offsets| offsets.iter().rfind(|it| (it.0, it.2) == (file.id, offset)).copied());
    Some((objects::find(file.id, found?.1)?, 0))
}
