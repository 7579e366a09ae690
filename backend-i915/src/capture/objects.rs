//! Which object each handle stands for. Several handles, in several files, can share one.

use alloc::vec::Vec;
use core::ffi::c_int;

use gputape_ioctl::capture::{self, File, Guarded, Ioctl, files, flight, memory};
use gputape_ioctl::kinds::{FOREIGN, READ_ONLY};
use gputape_ioctl::{FileId, ObjectId};
use gputape_runtime::map::Map;
use gputape_runtime::sys::Mapping;
use gputape_runtime::{Thread, sys};

use super::chains;
use crate::driver::Ask;
use crate::kinds;
use crate::uapi::*;

/// What keeps an object alive: a handle of a device's file, or a dma-buf's file with the handle 0.
type Holder = (FileId, u32);

/// A name by which another file can get a handle.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Name {
    Flink(u32),
    Framebuffer(u32),
    /// By device and inode, which every export of one object has in common.
    DmaBuf(u64, u64),
}

struct Object {
    size: u64,
    holders: usize,
    /// The process that opened its first file. Each such process is replayed by itself.
    opener: i32,
    /// Whether the recorder can see its contents, or has tried to.
    is_watched: bool,
}

struct Table {
    holders: Map<Holder, ObjectId>,
    objects: Map<ObjectId, Object>,
    names: Vec<(Name, ObjectId)>,
    openers: Vec<(FileId, i32)>,
}

static TABLE: Guarded<Table> = Guarded::new(Table {
    holders: Map::new(),
    objects: Map::new(),
    names: Vec::new(),
    openers: Vec::new(),
});

impl Table {
    fn hold(&mut self, thread: &Thread, holder: Holder, id: ObjectId) {
        self.objects.modify(id, |object| object.holders += 1);
        // The handle was closed where we could not see it, as in another process.
        self.release(thread, holder, memory::free);
        self.holders.insert(holder, id);
    }

    fn release(&mut self, thread: &Thread, holder: Holder, free: fn(&Thread, ObjectId)) {
        let Some(id) = self.holders.remove(&holder) else { return };
        let Some(object) = self.objects.get_mut(&id) else { return };
        object.holders -= 1;
        if object.holders == 0 {
            self.objects.remove(&id);
            self.names.retain(|(_, named)| *named != id);
            free(thread, id);
        }
    }

    fn opener(&self, file: FileId) -> i32 {
        self.openers.iter().find(|(known, _)| *known == file).map_or(0, |(_, pid)| *pid)
    }
}

pub fn opened(file: File) {
    // SAFETY: it takes no arguments.
    TABLE.with(|table| table.openers.push((file.id, unsafe { libc::getpid() })));
}

pub fn closed(thread: &Thread, file: File) {
    // After a fork, another process may go on using the file and its objects.
    let free =
        if file.has_forked() { |_: &Thread, id| _ = memory::forget(id) } else { memory::free };
    TABLE.with(|table| {
        let own = table.holders.range((file.id, 0)..=(file.id, u32::MAX));
        for holder in own.map(|(holder, _)| *holder).collect::<Vec<_>>() {
            table.release(thread, holder, free);
        }
        table.openers.retain(|(known, _)| *known != file.id);
    });
}

pub fn find(file: FileId, handle: u32) -> Option<ObjectId> {
    TABLE.with(|table| table.holders.get(&(file, handle)).copied())
}

/// Forgets a handle before the call that closes it, after which another thread can be given it.
pub fn close(call: &Ioctl, handle: u32) {
    TABLE.with(|table| table.release(call.thread, (call.file.id, handle), memory::free));
}

/// Takes in a call that has succeeded.
pub fn after(call: &Ioctl, id: Id) {
    match id {
        Id::I915_GEM_CREATE | Id::I915_GEM_CREATE_EXT => {
            let created: CreateExt = call.argument();
            create(call, created.handle, created.size, 0);
            if id == Id::I915_GEM_CREATE_EXT {
                chains::note_protection(call, created);
            }
        }
        Id::MODE_CREATE_DUMB => {
            let CreateDumb { handle, size, .. } = call.argument();
            create(call, handle, size, 0);
        }
        Id::I915_GEM_USERPTR => {
            let Userptr { user_ptr, user_size, flags, handle } = call.argument();
            let flags = if flags & userptr::READ_ONLY != 0 { READ_ONLY } else { 0 };
            let id = create(call, handle, user_size, flags);
            start_watching(id);
            memory::lent(call.thread, id, user_ptr);
        }
        Id::GEM_FLINK => {
            let Flink { handle, name: number } = call.argument();
            name(call, handle, Name::Flink(number));
        }
        Id::MODE_ADDFB => {
            let Framebuffer { fb_id, handle, .. } = call.argument();
            name(call, handle, Name::Framebuffer(fb_id));
        }
        Id::PRIME_HANDLE_TO_FD => {
            let Prime { handle, fd, .. } = call.argument();
            let file = files::follow(call.thread, call.file, fd);
            if let Some(id) = dma_buf(fd).and_then(|dma_buf| name(call, handle, dma_buf)) {
                TABLE.with(|table| table.hold(call.thread, (file.id, 0), id));
            }
        }
        Id::GEM_OPEN => {
            let Open { name, handle, size } = call.argument();
            import(call, handle, Name::Flink(name), || Some(size));
        }
        Id::MODE_GETFB => {
            // Only a privileged program is given a handle.
            if let Framebuffer { fb_id, handle: handle @ 1.., .. } = call.argument() {
                import(call, handle, Name::Framebuffer(fb_id), || measure(call, handle));
            }
        }
        Id::PRIME_FD_TO_HANDLE => {
            let Prime { handle, fd, .. } = call.argument();
            // A file that has the object already is given the same handle, which one close undoes.
            if let (None, Some(name)) = (find(call.file.id, handle), dma_buf(fd)) {
                import(call, handle, name, || size_of_dma_buf(fd));
            }
        }
        _ => {}
    }
}

fn create(call: &Ioctl, handle: u32, size: u64, flags: u64) -> ObjectId {
    close(call, handle);
    let id = memory::create(call.thread, call.file.id, handle.into(), size, flags);
    TABLE.with(|table| {
        let opener = table.opener(call.file.id);
        let object = Object { size, holders: 0, opener, is_watched: false };
        table.objects.insert(id, object);
        table.hold(call.thread, (call.file.id, handle), id);
    });
    id
}

fn name(call: &Ioctl, handle: u32, name: Name) -> Option<ObjectId> {
    TABLE.with(|table| {
        let id = *table.holders.get(&(call.file.id, handle))?;
        table.names.retain(|(known, _)| *known != name);
        table.names.push((name, id));
        Some(id)
    })
}

/// A new handle stands for the object of this name. One that is not known comes with its contents.
fn import(call: &Ioctl, handle: u32, known_as: Name, size: impl FnOnce() -> Option<u64>) {
    let is_known = TABLE.with(|table| {
        let &(_, id) = table.names.iter().find(|(name, _)| *name == known_as)?;
        (table.objects.get(&id)?.opener == table.opener(call.file.id)).then_some(())?;
        table.hold(call.thread, (call.file.id, handle), id);
        call.thread.note(kinds::ALIAS.id, &[call.file.id.0, handle.into(), id.0].map(Into::into));
        flight::keep(call.thread, [id.0, super::lasting::ALIAS, call.file.id.0, handle.into()]);
        Some(())
    });
    if let Some(size) = is_known.is_none().then(size).flatten() {
        create(call, handle, size, FOREIGN);
        name(call, handle, known_as);
    }
}

fn dma_buf(fd: c_int) -> Option<Name> {
    sys::identity(fd).map(|(device, inode)| Name::DmaBuf(device, inode))
}

fn size_of_dma_buf(fd: c_int) -> Option<u64> {
    // SAFETY: no memory is passed. Seeking a dma-buf only tells its size, and moves nothing.
    u64::try_from(unsafe { libc::lseek(fd, 0, libc::SEEK_END) }).ok().filter(|&size| size != 0)
}

/// Uses a dma-buf of the object for a moment.
fn exported<T>(call: &Ioctl, handle: u32, work: impl FnOnce(c_int) -> Option<T>) -> Option<T> {
    let export = Prime { handle, flags: libc::O_CLOEXEC as u32, fd: -1 };
    let fd = Ask::ask(&call.device, Id::PRIME_HANDLE_TO_FD, export).ok()?.fd;
    let result = work(fd);
    // SAFETY: the descriptor is ours.
    unsafe { libc::close(fd) };
    result
}

/// No ioctl gives an object's size.
fn measure(call: &Ioctl, handle: u32) -> Option<u64> {
    exported(call, handle, size_of_dma_buf)
}

/// Returns the object's size, the first time.
fn start_watching(id: ObjectId) -> Option<u64> {
    TABLE.with(|table| {
        let object = table.objects.get_mut(&id)?;
        (!core::mem::replace(&mut object.is_watched, true)).then_some(object.size)
    })
}

/// The object that is about to be submitted, with its contents in view. A handle that was made
/// unseen, by another process or before an `exec`, gets an object here.
pub fn submitted(call: &Ioctl, handle: u32) -> Option<ObjectId> {
    let id = find(call.file.id, handle)
        .or_else(|| Some(create(call, handle, measure(call, handle)?, FOREIGN)))?;
    if let Some(size) = start_watching(id) {
        // Only its exporter can map an object that came from another driver.
        let of_dma_buf = |fd| Mapping::of_device(fd, 0, size as usize, libc::PROT_READ).ok();
        let mapping = call.device.map(handle, size, libc::PROT_READ).ok();
        match mapping.or_else(|| exported(call, handle, of_dma_buf)) {
            Some(mapping) => memory::watch(call.thread, id, mapping),
            None => capture::unreplayable(call.thread, "an i915 object that the CPU cannot map"),
        }
    }
    Some(id)
}
