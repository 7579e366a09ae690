//! One piece of GPU memory: where the CPU can see it, and which of its pages have changed.

use alloc::vec::Vec;
use core::cell::Cell;
use core::ops::Range;

use gputape_core::content::Hash;
use gputape_core::record::Data;
use gputape_runtime::sys::Mapping;
use gputape_runtime::{Keep, Source, Thread};
use zerocopy::IntoBytes;

use crate::{By, FileId, ObjectId, PAGE, kinds};

/// A run of changed pages is stored once it is this long, while it is still in the cache.
const MAX_RUN: usize = 256;

pub(super) struct Object {
    pub id: ObjectId,
    pub file: FileId,
    pub size: usize,
    pub flags: u64,
    pub views: Vec<View>,
    /// Whether a submission could have written it.
    pub exposed: bool,
    /// The [`fingerprint`] of each page as the tape has it. It is empty until it is needed.
    pub pages: Vec<u64>,
}

pub(super) struct View {
    pub addresses: Range<usize>,
    /// Where in the object it starts: a multiple of [`PAGE`].
    pub offset: usize,
    /// Whether the program has made some of it unreadable, so that each page must be tried first.
    pub patchy: bool,
    /// The recorder's own mapping, if the view is that.
    pub _own: Option<Mapping>,
}

impl View {
    fn part(&self) -> Range<usize> {
        self.offset..self.offset + self.addresses.len()
    }
}

fn fingerprint(page: &[u8]) -> u64 {
    Hash::of(page).0[0]
}

impl Object {
    fn prepare(&mut self) {
        if self.pages.is_empty() {
            self.pages.resize(self.size.div_ceil(PAGE), fingerprint(&[0; PAGE]));
        }
    }

    /// Stores each visible page that is not as the tape has it.
    pub fn scan(&mut self, thread: &Thread, by: By) {
        if self.views.is_empty() || super::turn::is_shut() {
            return;
        }
        self.prepare();
        let mut pages = core::mem::take(&mut self.pages);
        let known = Cell::from_mut(&mut pages[..]).as_slice_of_cells();
        let mut whole = 0..0;
        for view in &self.views {
            let (part, Range { start, end }) = (view.part(), view.addresses.clone());
            if whole.start <= part.start && part.end <= whole.end {
                continue;
            }
            // Memory that the program lent can go with no call that we see, and a purged object faults.
            if !view.patchy && gputape_runtime::is_mapped(start, end - start) {
                self.scan_part(thread, by, start, part.clone(), known);
                whole = part;
                continue;
            }
            for (address, offset) in (start..end).zip(part.clone()).step_by(PAGE) {
                if gputape_runtime::is_readable(address) {
                    self.scan_part(thread, by, address, offset..part.end.min(offset + PAGE), known);
                }
            }
        }
        self.pages = pages;
    }

    fn scan_part(
        &self,
        thread: &Thread,
        by: By,
        address: usize,
        part: Range<usize>,
        known: &[Cell<u64>],
    ) {
        // SAFETY: the range is readable, and our lock holds up any call that would unmap it. Another
        // thread may write it meanwhile, so what is stored is hashed again from a copy.
        let memory = unsafe { core::slice::from_raw_parts(address as *const u8, part.len()) };
        let known = &known[part.start / PAGE..];
        let store = |run: Range<usize>| {
            let bytes = &memory[run.start * PAGE..memory.len().min(run.end * PAGE)];
            let copy = |at: u64, out: &mut [u8]| {
                out.copy_from_slice(&bytes[at as usize..][..out.len()]);
                let slots = &known[run.start + at as usize / PAGE..];
                out.chunks(PAGE).zip(slots).for_each(|(page, slot)| slot.set(fingerprint(page)));
            };
            let data = thread.contents(Source::Copied(bytes.len() as u64, &copy), Keep::Bytes);
            self.note(thread, by, (part.start + run.start * PAGE) as u64, data);
        };
        let mut run = 0..0;
        for (index, (page, slot)) in memory.chunks(PAGE).zip(known).enumerate() {
            if fingerprint(page) == slot.get() {
                continue;
            }
            if run.end != index || run.len() == MAX_RUN {
                Some(run).filter(|run| !run.is_empty()).map(store);
                run = index..index;
            }
            run.end += 1;
        }
        Some(run).filter(|run| !run.is_empty()).map(store);
    }

    /// Stores bytes that went through the kernel, and not through a view. The CPU's are stored even
    /// before a window, because no later scan may see them.
    pub fn transfer(&mut self, thread: &Thread, by: By, offset: u64, bytes: &[u8]) {
        if by != By::Cpu && super::turn::is_shut() {
            return;
        }
        let start = (offset as usize).min(self.size);
        let bytes = &bytes[..bytes.len().min(self.size - start)];
        self.prepare();
        // No page has this fingerprint, so the next scan stores these afresh.
        self.pages[start / PAGE..(start + bytes.len()).div_ceil(PAGE)].fill(0);
        self.note(thread, by, start as u64, thread.store(bytes));
    }

    fn note(&self, thread: &Thread, by: By, offset: u64, data: Data) {
        let values =
            [self.file.0.into(), self.id.0.into(), offset.into(), (by as u64).into(), data.into()];
        thread.note(kinds::MEMORY.id, &values);
    }

    /// Says which parts are visible now.
    pub fn note_views(&self, thread: &Thread) {
        let steady = self.views.iter().filter(|view| !view.patchy).map(View::part);
        let ranges: Vec<[u64; 2]> =
            steady.map(|part| [part.start as u64, part.end as u64]).collect();
        let values = [self.file.0.into(), self.id.0.into(), thread.store(ranges.as_bytes()).into()];
        thread.note(kinds::WATCHED.id, &values);
    }
}
