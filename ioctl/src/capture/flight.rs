//! A kernel driver's part in a [flight recording](gputape_runtime::flight).
//!
//! It keeps the records that made each file and object, and the notes that together give what each
//! object holds. An edge says those again, and so reads no memory.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use gputape_core::record::HEADER_LEN;
use gputape_runtime::Thread;
use gputape_runtime::flight::{self, Edge, Work};
use gputape_runtime::map::{Map, Set};

use super::memory::TRACKER;
use super::{Guarded, lock};
use crate::{By, FileId, kinds};

/// The file or object that some records are about, a class, and two words that tell them apart there.
pub type Key = [u64; 4];

/// The classes that a backend may use start here.
pub const FIRST_CLASS: u64 = 4;
/// The class of the backend's note that says which GPU a file is of.
pub const DEVICE: u64 = 3;
const ITSELF: u64 = 0;
const WATCHED: u64 = 1;
/// The other words are the start and the end of the bytes that a note still gives.
const MEMORY: u64 = 2;

struct Ledger {
    records: Map<Key, Arc<[u8]>>,
    /// The files that have been closed. KGSL's objects outlive the file that made them.
    closed: Vec<FileId>,
}

static LEDGER: Guarded<Ledger> = Guarded::new(Ledger { records: Map::new(), closed: Vec::new() });

fn word(records: &[u8], offset: usize) -> u64 {
    records
        .get(offset..)
        .and_then(|rest| rest.first_chunk())
        .map_or(0, |word| u64::from_le_bytes(*word))
}

fn ticket(records: &[u8]) -> u64 {
    word(records, 8)
}

fn field(note: &[u8], index: usize) -> u64 {
    word(note, HEADER_LEN + 8 * index)
}

/// Keeps the note or the call that the thread has just written, in place of any with the same key.
pub fn keep(thread: &Thread, key: Key) {
    if flight::is_on() {
        insert(thread, key, &thread.flight.last_records());
    }
}

/// Lets go of the records whose keys start with these words.
pub fn forget(start: &[u64]) {
    if flight::is_on() {
        LEDGER.with(|ledger| ledger.forget(start, 0));
    }
}

/// The thread's next call only asks or waits.
#[inline]
pub fn idle(thread: &Thread) {
    thread.flight.is_idle.set(true);
}

fn insert(thread: &Thread, key: Key, records: &[u8]) {
    LEDGER.with(|ledger| ledger.records.insert(key, records.into()));
    flight::keep_if_late(thread, records);
}

impl Ledger {
    /// `least` is the lowest next word of those that go.
    fn forget(&mut self, start: &[u64], least: u64) {
        let [mut first, mut last] = [[0; 4], [u64::MAX; 4]];
        first[..start.len()].copy_from_slice(start);
        last[..start.len()].copy_from_slice(start);
        first.get_mut(start.len()).into_iter().for_each(|word| *word = least);
        while let Some((&key, _)) = self.records.range(first..=last).next_back() {
            self.records.remove(&key);
        }
    }

    /// Earlier notes stay for as long as some of their bytes do.
    fn write(&mut self, object: u64, start: u64, end: u64, note: Arc<[u8]>) {
        let key = |start, end| [object, MEMORY, start, end];
        while let Some((&old, _)) =
            self.records.range(key(0, 0)..key(end, 0)).next_back().filter(|it| it.0[3] > start)
        {
            let Some(earlier) = self.records.remove(&old) else { break };
            for [from, to] in
                [[old[2], start], [end, old[3]]].into_iter().filter(|[from, to]| from < to)
            {
                self.records.insert(key(from, to), earlier.clone());
            }
        }
        self.records.insert(key(start, end), note);
    }
}

/// Starts to follow the shared notes.
pub(super) fn listen() {
    flight::listen(kinds::FILE.id, |thread, kind, note| match kind {
        _ if kind == kinds::FILE.id || kind == kinds::OBJECT.id => {
            insert(thread, [ticket(note), ITSELF, 0, 0], note)
        }
        _ if kind == kinds::WATCHED.id => insert(thread, [field(note, 1), WATCHED, 0, 0], note),
        _ if kind == kinds::MEMORY.id => {
            // To the next stretch, what earlier work wrote is an input.
            let mut input = note.to_vec();
            input[HEADER_LEN + 24] = By::Cpu as u8;
            let (start, len) = (field(note, 2), field(note, 4) << 8 >> 8);
            LEDGER.with(|ledger| {
                (len != 0).then(|| ledger.write(field(note, 1), start, start + len, input.into()))
            });
        }
        _ => {}
    });
}

/// This process has closed its last descriptor of a file.
pub(super) fn closed(file: super::File) {
    if flight::is_on() {
        LEDGER.with(|ledger| {
            ledger.forget(&[file.id.0], file.parent.map_or(FIRST_CLASS, |_| ITSELF));
            ledger.closed.extend(file.parent.is_none().then_some(file.id));
        });
    }
}

/// Counts a call that does more than ask or wait, and first makes an edge if one is due.
pub fn work(thread: &Thread, is_submission: bool) {
    static FORKS_SEEN: AtomicU32 = AtomicU32::new(0);
    if !flight::is_on() {
        return;
    }
    let work = Work { is_opencl: false, is_launch: is_submission };
    let is_heir = FORKS_SEEN.swap(lock::generation(), Relaxed) != lock::generation();
    if !flight::is_due(thread, work) && !is_heir {
        return;
    }
    TRACKER.with(|tracker| {
        if is_heir {
            // The blocks are in the parent's reels, so the next scan stores all memory afresh.
            let objects: Vec<_> = tracker.objects.keys().copied().collect();
            for id in objects {
                tracker.objects.modify(id, |object| object.pages.fill(0));
                forget(&[id.0, MEMORY]);
            }
        } else if !flight::is_due(thread, work) {
            return;
        }
        if !tracker.flights.is_empty() && !is_heir {
            return flight::give_up(thread, 0);
        }
        let edge = Edge::begin(thread);
        LEDGER.with(|ledger| {
            for file in core::mem::take(&mut ledger.closed) {
                match tracker.objects.values().any(|object| object.file == file) {
                    true => ledger.closed.push(file),
                    false => ledger.forget(&[file.0], 0),
                }
            }
            let mut seen = Set::new();
            ledger
                .records
                .values()
                .filter(|records| seen.insert(ticket(records)))
                .for_each(|records| edge.keep(records));
        });
        edge.commit(work);
    });
}
