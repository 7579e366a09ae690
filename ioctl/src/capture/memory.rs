//! Follows GPU memory and the program's mappings of it, and stores what changes there.
//!
//! With `--calls-only`, objects and mappings are still named, and nothing is read.

use alloc::vec::Vec;
use core::ops::Range;

use gputape_runtime::Thread;
use gputape_runtime::map::Map;
use gputape_runtime::sys::Mapping;

use super::object::{Object, View};
use super::tracking::Tracking;
use super::turn::Flight;
use super::{Guarded, Seen, addresses, guard, keeps_contents};
use crate::{By, FileId, ObjectId, PAGE, kinds};

pub(super) struct Tracker {
    pub objects: Map<ObjectId, Object>,
    /// The submissions that may still be running.
    pub flights: Vec<Flight>,
    /// The end and the file of each mapping of a device, by its start.
    mappings: Map<usize, (usize, FileId)>,
    /// How many views of each object start at each address, and the longest that there has been.
    starts: Map<(usize, ObjectId), u32>,
    longest: usize,
}

pub(super) static TRACKER: Guarded<Tracker> = Guarded::new(Tracker {
    objects: Map::new(),
    flights: Vec::new(),
    mappings: Map::new(),
    starts: Map::new(),
    longest: 0,
});

/// Names new memory, after the exit of the call that made it. `flags` are those of [`kinds::OBJECT`].
pub fn create(thread: &Thread, file: FileId, handle: u64, size: u64, flags: u64) -> ObjectId {
    let values = [file.0, handle, size, flags].map(Into::into);
    let id = ObjectId(thread.numbered_note(kinds::OBJECT.id, &values));
    let object = Object {
        id,
        file,
        size: size as usize,
        flags,
        views: Vec::new(),
        exposed: false,
        pages: Vec::new(),
        tracking: Tracking::for_new(size as usize, flags),
    };
    TRACKER.with(|tracker| tracker.objects.insert(id, object));
    id
}

/// Stops following an object, before the entry of the call that frees it.
pub fn free(thread: &Thread, id: ObjectId) {
    TRACKER.with(|tracker| {
        if tracker.objects.get(&id).is_some_and(|object| object.tracking == Tracking::On) {
            tracker.scan_inputs(thread, id);
        }
    });
    if let Some(file) = forget(id) {
        thread.note(kinds::FREED.id, &[file.0.into(), id.0.into()]);
    }
}

/// Stops following an object that another process may still be using. Returns its file.
pub fn forget(id: ObjectId) -> Option<FileId> {
    TRACKER.with(|tracker| {
        let object = tracker.objects.remove(&id)?;
        super::flight::forget(&[id.0]);
        object.views.iter().for_each(|view| tracker.unlist(id, view));
        (object.tracking == Tracking::On).then(|| guard::remove(id));
        Some(object.file)
    })
}

/// Stops following every object, so that no mapping of ours keeps one alive.
pub(super) fn forget_all() {
    let all: Vec<_> = TRACKER.with(|tracker| tracker.objects.keys().copied().collect());
    all.into_iter().for_each(|id| _ = forget(id));
}

/// The program has a new mapping of a device, in which it may see an object from an offset on. The
/// `mmap` hook calls this. So does a backend whose driver maps memory in an ioctl.
pub fn mapped(thread: &Thread, file: FileId, address: u64, len: u64, seen: Seen) {
    let range = address as usize..(address + len).next_multiple_of(PAGE as u64) as usize;
    TRACKER.with(|tracker| {
        // Whatever was there has been unmapped in a way that we cannot see.
        tracker.remove(thread, &range);
        addresses::add(&range);
        tracker.mappings.insert(range.start, (range.end, file));
        seen.inspect(|&(id, offset)| tracker.add_view(thread, id, offset as usize, range, None));
    });
}

/// The kernel is about to read or write an object for the program, which no guard would show.
pub fn pause_tracking(thread: &Thread, id: ObjectId) {
    TRACKER.with(|tracker| tracker.stop_tracking(thread, id));
}

/// From here on, an object can be written in a way that no guard would show.
pub fn never_track(thread: &Thread, id: ObjectId) {
    TRACKER.with(|tracker| tracker.never_track(thread, id));
}

/// An object is the program's own memory, from `address` on.
pub fn lent(thread: &Thread, id: ObjectId, address: u64) {
    never_track(thread, id);
    TRACKER.with(|tracker| tracker.add_view(thread, id, 0, address as usize..usize::MAX, None));
}

/// Watches an object through a mapping of the recorder's own, which goes when the object does.
pub fn watch(thread: &Thread, id: ObjectId, mapping: Mapping) {
    let start = mapping.start().as_ptr() as usize;
    let range = start..start + mapping.size();
    TRACKER.with(|tracker| tracker.add_view(thread, id, 0, range, Some(mapping)));
}

/// The program has had the kernel write these bytes to an object.
pub fn written(thread: &Thread, id: ObjectId, offset: u64, bytes: &[u8]) {
    if keeps_contents() {
        TRACKER.with(|tracker| {
            tracker
                .objects
                .get_mut(&id)
                .map(|object| object.transfer(thread, By::Cpu, offset, bytes))
        });
    }
}

/// The program has had the kernel read these bytes from an object. They become a result.
pub fn read(thread: &Thread, id: ObjectId, offset: u64, bytes: &[u8]) {
    if keeps_contents() {
        TRACKER.with(|tracker| {
            tracker.scan_inputs(thread, id);
            tracker
                .late_results(thread, id, |object, by| object.transfer(thread, by, offset, bytes));
        });
    }
}

/// Stores what the CPU wrote in `range`, and forgets it. Returns the device that was mapped there.
pub(super) fn unmapping(thread: &Thread, range: &Range<usize>) -> Option<FileId> {
    TRACKER.with(|tracker| {
        for id in tracker.seen_in(range) {
            tracker.stop_tracking(thread, id);
            tracker.scan_inputs(thread, id);
        }
        tracker.remove(thread, range)
    })
}

/// Lets `protect` change the permissions of `range`. If it `hides` it, what the CPU wrote is stored first.
pub(super) fn protecting<R>(
    thread: &Thread,
    range: &Range<usize>,
    hides: bool,
    protect: impl FnOnce() -> R,
) -> R {
    TRACKER.with(|tracker| {
        for id in tracker.seen_in(range) {
            tracker.never_track(thread, id);
            hides.then(|| tracker.scan_inputs(thread, id));
            let Some(object) = tracker.objects.get_mut(&id).filter(|_| hides) else { continue };
            for view in &mut object.views {
                view.patchy |= addresses::overlap(&view.addresses, range);
            }
            object.note_views(thread);
        }
        protect()
    })
}

/// The device that is mapped at `address`, and the object and offset that are seen there.
pub(super) fn mapping_at(address: usize) -> Option<(FileId, Seen)> {
    TRACKER.with(|tracker| {
        let (_, &(_, file)) = tracker
            .mappings
            .range(..=address)
            .next_back()
            .filter(|(_, (end, _))| address < *end)?;
        let seen = tracker.seen_in(&(address..address + 1)).into_iter().find_map(|id| {
            let view = tracker
                .objects
                .get(&id)?
                .views
                .iter()
                .find(|view| view.addresses.contains(&address))?;
            Some((id, (view.offset + address - view.addresses.start) as u64))
        });
        Some((file, seen))
    })
}

impl Tracker {
    /// Who can have written an object since its last scan, given that the program has been running.
    pub fn writer(&self, object: &Object) -> By {
        let at_risk = object.flags & kinds::READ_ONLY == 0
            && self.flights.iter().any(|flight| flight.reaches(object.id));
        if at_risk { By::Either } else { By::Cpu }
    }

    pub fn scan_inputs(&mut self, thread: &Thread, id: ObjectId) {
        let by = self.objects.get(&id).map(|object| self.writer(object));
        if let Some((object, by)) = self.objects.get_mut(&id).zip(by) {
            object.scan(thread, by);
        }
    }

    fn stop_tracking(&mut self, thread: &Thread, id: ObjectId) {
        let by = self.objects.get(&id).map(|object| self.writer(object));
        if let Some((object, by)) = self.objects.get_mut(&id).zip(by) {
            object.stop_tracking(thread, by);
        }
    }

    fn never_track(&mut self, thread: &Thread, id: ObjectId) {
        self.stop_tracking(thread, id);
        self.objects.get_mut(&id).into_iter().for_each(|object| object.tracking = Tracking::Never);
    }

    /// Has `look` store bytes that the CPU could not see until now, and so has not written.
    fn late_results(&mut self, thread: &Thread, id: ObjectId, look: impl FnOnce(&mut Object, By)) {
        let Some(object) = self.objects.get_mut(&id) else { return };
        match (object.exposed, object.flags & kinds::FOREIGN != 0) {
            (false, true) => look(object, By::Cpu),
            (false, false) => {}
            (true, true) => look(object, By::Either),
            (true, false) => {
                look(object, By::Gpu);
                object.note_scanned(thread);
            }
        }
    }

    fn add_view(
        &mut self,
        thread: &Thread,
        id: ObjectId,
        offset: usize,
        range: Range<usize>,
        own: Option<Mapping>,
    ) {
        let room = self.objects.get(&id).map_or(0, |object| object.size.saturating_sub(offset));
        let addresses = range.start..range.end.min(range.start.saturating_add(room));
        if addresses.is_empty() || !offset.is_multiple_of(PAGE) || !keeps_contents() {
            return;
        }
        self.stop_tracking(thread, id);
        self.scan_inputs(thread, id);
        let view = View { addresses, offset, patchy: false, own };
        self.list(id, &view);
        let Some(object) = self.objects.get_mut(&id) else { return };
        object.views.push(view);
        object.note_views(thread);
        self.late_results(thread, id, |object, by| object.scan(thread, by));
    }

    /// The objects that have a view in `range`.
    fn seen_in(&self, range: &Range<usize>) -> Vec<ObjectId> {
        let near =
            (range.start.saturating_sub(self.longest), ObjectId(0))..(range.end, ObjectId(0));
        let overlaps = |id: &ObjectId| {
            let views = self.objects.get(id).map_or(&[][..], |object| &object.views);
            views.iter().any(|view| addresses::overlap(&view.addresses, range))
        };
        self.starts.range(near).map(|(key, _)| key.1).filter(overlaps).collect()
    }

    /// Cuts `hole` out of every view and mapping. Returns the file of a mapping that it touched.
    fn remove(&mut self, thread: &Thread, hole: &Range<usize>) -> Option<FileId> {
        for id in self.seen_in(hole) {
            let Some(mut object) = self.objects.remove(&id) else { continue };
            // Its mapping has gone unseen, and another has its addresses.
            if object.tracking == Tracking::On {
                guard::abandon(id);
                object.tracking = Tracking::Never;
                super::unreplayable(thread, "a guarded mapping that was replaced unseen");
            }
            let cut: Vec<_> = object
                .views
                .extract_if(.., |view| addresses::overlap(&view.addresses, hole))
                .collect();
            for view in cut {
                self.unlist(id, &view);
                for addresses in addresses::around(&view.addresses, hole) {
                    let offset = view.offset + addresses.start - view.addresses.start;
                    let rest = View { addresses, offset, patchy: view.patchy, own: None };
                    self.list(id, &rest);
                    object.views.push(rest);
                }
                // The addresses are no longer ours to unmap.
                core::mem::forget(view);
            }
            object.note_views(thread);
            self.objects.insert(id, object);
        }
        let mut touched = None;
        while let Some((&start, &(end, file))) = self
            .mappings
            .range(..hole.end)
            .next_back()
            .filter(|(_, (end, _))| *end > hole.start && !hole.is_empty())
        {
            self.mappings.remove(&start);
            addresses::remove(&(start..end));
            for rest in addresses::around(&(start..end), hole) {
                addresses::add(&rest);
                self.mappings.insert(rest.start, (rest.end, file));
            }
            touched = Some(file);
        }
        touched
    }

    fn list(&mut self, id: ObjectId, view: &View) {
        addresses::add(&view.addresses);
        *self.starts.get_or_default((view.addresses.start, id)) += 1;
        self.longest = self.longest.max(view.addresses.len());
    }

    fn unlist(&mut self, id: ObjectId, view: &View) {
        addresses::remove(&view.addresses);
        let key = (view.addresses.start, id);
        if let Some(count @ 2..) = self.starts.remove(&key) {
            self.starts.insert(key, count - 1);
        }
    }
}
