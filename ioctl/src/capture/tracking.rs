//! `--track-writes`: reads only the parts of a large object that the program has touched.
//!
//! What such a part held just before the touch is the GPU's result, and what has changed since is the
//! program's input. So the tape is as if the program had mapped each part just for that moment.

use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gputape_core::builtin;
use gputape_runtime::{Thread, sys};

use super::memory::TRACKER;
use super::object::{Object, View};
use super::{guard, hooks, lock};
use crate::{By, kinds};

/// A smaller object is cheaper to read than to guard.
const LEAST_SIZE: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tracking {
    /// It can be written in a way that raises no fault, or is not worth it.
    Never,
    Possible,
    /// The tape lacks what the GPU has written, except in the parts that were touched.
    On,
}

pub fn tracks_writes() -> bool {
    gputape_runtime::options() & builtin::TRACK_WRITES != 0
}

impl Tracking {
    pub fn for_new(size: usize, flags: u64) -> Tracking {
        let suits = tracks_writes() && size >= LEAST_SIZE && flags & kinds::FOREIGN == 0;
        if suits { Tracking::Possible } else { Tracking::Never }
    }
}

impl Object {
    fn programs_views(&self) -> impl Iterator<Item = &View> {
        self.views.iter().filter(|view| view.own.is_none())
    }

    /// Call it after a scan. `by` is as for that.
    pub fn start_tracking(&mut self, thread: &Thread, by: By) {
        static HAS_STARTED: AtomicBool = AtomicBool::new(false);
        if self.tracking != Tracking::Possible
            || self.views.is_empty()
            || self.programs_views().count() > 1
        {
            return;
        }
        let addresses = self.programs_views().next().map(|view| view.addresses.clone());
        // Another thread may have written since that scan.
        if addresses.is_none_or(|it| guard::add(self.id, it, || self.scan(thread, by))) {
            self.tracking = Tracking::On;
            self.note_watched(thread, core::iter::empty());
            if !HAS_STARTED.swap(true, Relaxed) {
                sys::at_exit(exiting);
            }
        }
    }

    /// What [`Object::scan`] does while tracking is on.
    pub fn scan_touched(&mut self, thread: &Thread, by: By) {
        guard::collect(self.id, |parts, saved| self.scan_parts(thread, by, parts, saved));
    }

    /// Scans touched parts of the program's view. `saved` is the address of what they held before.
    fn scan_parts(&mut self, thread: &Thread, by: By, parts: &[Range<usize>], saved: usize) {
        let view = self.programs_views().next().filter(|_| !parts.is_empty());
        let Some((address, offset)) = view.map(|view| (view.addresses.start, view.offset)) else {
            return;
        };
        let placed = |part: &Range<usize>| offset + part.start..offset + part.end;
        let scan = |object: &mut Object, by, start: usize| {
            for part in parts {
                object.scan_part(thread, by, start + part.start, placed(part));
            }
        };
        if by != By::Either {
            self.note_watched(thread, parts.iter().map(placed));
            scan(self, By::Gpu, if by == By::Cpu { saved } else { address });
            self.note_scanned(thread);
            self.note_watched(thread, core::iter::empty());
        }
        if by != By::Gpu {
            scan(self, by, address);
        }
    }

    /// Brings the tape up to date, which takes a read of the whole object. `by` is as for a scan.
    pub fn stop_tracking(&mut self, thread: &Thread, by: By) {
        if self.tracking == Tracking::On {
            guard::remove_after(self.id, |parts, saved| {
                self.scan_parts(thread, by, parts, saved);
                self.tracking = Tracking::Possible;
                self.note_views(thread);
                self.scan(thread, if by == By::Cpu { By::Gpu } else { by });
                self.note_scanned(thread);
            });
        }
    }
}

/// What the program has read since its last call is a result too.
extern "C" fn exiting() {
    hooks::recording(|thread| {
        // The child of a fork has a copy of what its parent has touched.
        lock::is_first_process().then(|| {
            TRACKER.with(|tracker| {
                let tracked =
                    tracker.objects.values().filter(|object| object.tracking == Tracking::On);
                for id in tracked.map(|object| object.id).collect::<alloc::vec::Vec<_>>() {
                    tracker.scan_inputs(thread, id);
                }
            })
        })
    });
}
