//! One piece of GPU memory: where the CPU can see it, and which of its pages have changed.

use alloc::vec::Vec;
use core::ops::Range;

use gputape_core::content::Hash;
use gputape_core::record::Data;
use gputape_runtime::Thread;
use gputape_runtime::sys::Mapping;
use zerocopy::IntoBytes;

use super::Guarded;
use super::tracking::Tracking;
use crate::{By, FileId, ObjectId, PAGE, kinds};

/// A run of changed pages is stored once it is this long, while it is still in the cache.
const RUN_LEN: usize = 256 << 10;

#[repr(align(64))]
struct Run([u8; RUN_LEN]);

static RUN: Guarded<Run> = Guarded::new(Run([0; RUN_LEN]));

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
    pub tracking: Tracking,
}

pub(super) struct View {
    pub addresses: Range<usize>,
    /// Where in the object it starts: a multiple of [`PAGE`].
    pub offset: usize,
    /// Whether the program has made some of it unreadable, so that each page must be tried first.
    pub patchy: bool,
    /// The recorder's own mapping, if the view is that.
    pub own: Option<Mapping>,
}

impl View {
    fn part(&self) -> Range<usize> {
        self.offset..self.offset + self.addresses.len()
    }
}

fn fingerprint(page: Hash) -> u64 {
    page.0[0]
}

impl Object {
    fn prepare(&mut self) {
        if self.pages.is_empty() {
            self.pages.resize(self.size.div_ceil(PAGE), fingerprint(Hash::of(&[0; PAGE])));
        }
    }

    /// Stores each visible page that is not as the tape has it.
    pub fn scan(&mut self, thread: &Thread, by: By) {
        if self.views.is_empty() || super::turn::is_shut() {
            return;
        }
        if self.tracking == Tracking::On {
            return self.scan_touched(thread, by);
        }
        let mut whole = 0..0;
        for index in 0..self.views.len() {
            let view = &self.views[index];
            let (part, Range { start, end }) = (view.part(), view.addresses.clone());
            if whole.start <= part.start && part.end <= whole.end {
                continue;
            }
            // Memory that the program lent can go with no call that we see, and a purged object faults.
            if !view.patchy && gputape_runtime::is_mapped(start, end - start) {
                self.scan_part(thread, by, start, part.clone());
                whole = part;
                continue;
            }
            for (address, offset) in (start..end).zip(part.clone()).step_by(PAGE) {
                if gputape_runtime::is_readable(address) {
                    self.scan_part(thread, by, address, offset..part.end.min(offset + PAGE));
                }
            }
        }
    }

    /// Scans a part that is readable at `address`. It reads each byte once, because GPU memory is often
    /// uncached, and because another thread may write it meanwhile.
    pub fn scan_part(&mut self, thread: &Thread, by: By, address: usize, part: Range<usize>) {
        self.prepare();
        RUN.with(|run| {
            let mut len = 0;
            for offset in part.clone().step_by(PAGE) {
                let end = part.end.min(offset + PAGE);
                let (source, copy) =
                    (address + offset - part.start, &mut run.0[len..][..end - offset]);
                // SAFETY: it is readable, and our lock holds up any call that would unmap it.
                let found = fingerprint(unsafe { Hash::of_copy(source as *const u8, copy) });
                let has_changed =
                    core::mem::replace(&mut self.pages[offset / PAGE], found) != found;
                len += if has_changed { end - offset } else { 0 };
                if len != 0 && (!has_changed || len == RUN_LEN || end == part.end) {
                    let start = if has_changed { end } else { offset } - len;
                    self.note(
                        thread,
                        by,
                        start as u64,
                        thread.store(&run.0[..core::mem::take(&mut len)]),
                    );
                }
            }
        });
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
        self.note_watched(thread, self.views.iter().filter(|view| !view.patchy).map(View::part));
    }

    pub fn note_watched(&self, thread: &Thread, parts: impl Iterator<Item = Range<usize>>) {
        let ranges: Vec<_> = parts.map(|part| [part.start as u64, part.end as u64]).collect();
        let values = [self.file.0.into(), self.id.0.into(), thread.store(ranges.as_bytes()).into()];
        thread.note(kinds::WATCHED.id, &values);
    }

    /// Ends a run of this object's results.
    pub fn note_scanned(&self, thread: &Thread) {
        thread.note(
            kinds::SCANNED.id,
            &[self.file.0.into(), Data::Inline(self.id.as_bytes()).into()],
        );
    }
}
