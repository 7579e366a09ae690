//! Reads the bytes of the program's memory, in the way that suits each kind of [view](super::views).

use alloc::vec::Vec;
use core::cell::RefCell;

use gputape_core::content::{BLOCK_LEN, Hash};
use gputape_core::record::Data;
use gputape_runtime::map::Set;
use gputape_runtime::{Keep, Source, Thread, samples};

use super::leftovers::{Edit, Guarded, Leftovers};
use super::rescan::Rescan;
use super::shadow;
use super::views::{Kind, View};
use crate::api::ask;
use crate::api::geometry::Region;
use crate::api::schema::WITHHELD;

/// What is known of one view's bytes.
#[derive(Default)]
pub(super) struct Reader {
    /// What the tape says that it holds.
    pub last: Option<Data<'static>>,
    /// The SVM allocations that it holds pointers to.
    pub points_to: Set,
    pub rescan: Option<Rescan>,
    /// What is kept off the tape, of a map and of fine-grained SVM.
    pub guarded: Option<Guarded>,
    leftovers: Option<Leftovers>,
}

impl Reader {
    pub fn allocated(&mut self, view: &View) {
        // SAFETY: the driver has just lent the memory to the program.
        self.leftovers = unsafe { Leftovers::find(&view.region, &|_| true) };
    }

    /// What a map holds as it opens. Replay finds the program's writes by comparing with these bytes,
    /// so they are stored, but for any leftovers.
    pub fn mapped(&mut self, thread: &Thread, view: &View, is_read: bool) -> Option<Data<'static>> {
        let region = &view.region;
        if !view.host_writes || is_read && super::results() == Keep::Bytes {
            return contents(thread, region, super::results());
        }
        // SAFETY: the region is mapped.
        if_mapped(region, &mut || unsafe {
            let leaves = &mut no_leaves(region);
            let digest = read(thread, region, Keep::HashesOfUnknown, leaves);
            let Some(guarded) = Guarded::new(thread, region, leaves) else {
                return Some(read(thread, region, Keep::Bytes, leaves));
            };
            self.guarded = Some(guarded);
            Some(digest)
        })
    }

    /// What the view holds now. `is_quiet` says that only the program can have changed it.
    pub fn read(&mut self, thread: &Thread, view: &View, is_quiet: bool) -> Option<Data<'static>> {
        let region = &view.region;
        if view.kind == Kind::HostPointer && self.rescan.is_none() {
            self.rescan = Rescan::new(region, view.device_writes);
        }
        // SAFETY: the region is mapped.
        if_mapped(region, &mut || unsafe {
            if let Some(guarded) = &mut self.guarded {
                // What the device writes is a result, which a replay must have whole.
                let Edit { before, after, withheld } = guarded.edit(thread, region, is_quiet)?;
                if self.last != Some(after) || !is_quiet {
                    let values = [view.ticket.into(), before.into(), withheld.into()];
                    thread.note(WITHHELD.id, &values);
                    self.last = None;
                }
                self.guarded.take_if(|_| !is_quiet);
                Some(after)
            } else if let Some(rescan) = &mut self.rescan {
                Some(rescan.contents(thread, region, is_quiet, self.last))
            } else if view.kind == Kind::FineGrained {
                Some(self.read_with_pointers(thread, view))
            } else {
                Some(read(thread, region, Keep::Bytes, &mut no_leaves(region)))
            }
        })
    }

    /// Reads fine-grained SVM, and finds the allocations that it points to.
    ///
    /// # Safety
    /// It is mapped.
    unsafe fn read_with_pointers(&mut self, thread: &Thread, view: &View) -> Data<'static> {
        let others: Vec<_> = shadow::with(|shadow| {
            shadow.allocations.iter().map(|(&start, &end)| (start, end)).collect()
        });
        self.points_to = Set::new();
        let state = RefCell::new(self);
        let copy = |offset, block: &mut [u8]| {
            let state = &mut **state.borrow_mut();
            // SAFETY: the caller's promise.
            unsafe { view.region.read(offset, block) };
            match &mut state.leftovers {
                Some(leftovers) => leftovers.blank(offset, block),
                None => samples::remember(block),
            }
            let [(low, _), .., (_, high)] = others[..] else { return };
            for word in ask::words(block).filter(|word| (low..=high).contains(word)) {
                let (start, end) = others[others.partition_point(|other| other.0 <= word) - 1];
                state.points_to.extend((word <= end).then_some(start));
            }
        };
        thread.contents(Source::Copied(view.region.size(), &copy), Keep::Bytes)
    }
}

/// Runs `read` on a region, or returns `None` if the program has unmapped it.
fn if_mapped(
    region: &Region,
    read: &mut dyn FnMut() -> Option<Data<'static>>,
) -> Option<Data<'static>> {
    if super::window::is_shut() {
        return Some(Data::Omitted(region.size()));
    }
    let span = region.span();
    gputape_runtime::is_mapped(span.start as usize, (span.end - span.start) as usize).then(read)?
}

/// Sends the packed bytes of a region, or returns `None` if the program has unmapped it.
pub(super) fn contents(thread: &Thread, region: &Region, keep: Keep) -> Option<Data<'static>> {
    // SAFETY: the region is mapped.
    if_mapped(region, &mut || Some(unsafe { read(thread, region, keep, &mut no_leaves(region)) }))
}

fn no_leaves(region: &Region) -> Vec<Hash> {
    alloc::vec![Hash::default(); region.size().div_ceil(BLOCK_LEN as u64).max(1) as usize]
}

/// # Safety
/// The region is readable.
unsafe fn read(thread: &Thread, region: &Region, keep: Keep, leaves: &mut [Hash]) -> Data<'static> {
    // SAFETY: the caller's promise.
    unsafe {
        let copy = |offset, block: &mut [u8]| {
            region.read(offset, block);
            if keep != Keep::HashesOfUnknown {
                samples::remember(block);
            }
        };
        let source = match region.is_packed() {
            true => Source::changing(region.start, region.size()),
            false => Source::Copied(region.size(), &copy),
        };
        thread.contents_by_leaves(source, keep, leaves)
    }
}
