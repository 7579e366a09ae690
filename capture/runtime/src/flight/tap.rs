//! Every record of a flight recording passes through here, so that backends can keep copies.

use alloc::vec::Vec;
use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use gputape_core::builtin;
use gputape_core::record::{self, HEADER_LEN, Payload, Phase, Stamp, Words};
use spin::Once;

use super::edge::{CALLS, is_frozen};
use super::{Exclusive, alone};
use crate::Thread;

/// A thread that only asks and waits makes no edge, so no more than this many of its calls of one kind
/// are recorded, until the process does some work.
const IDLE_CALLS: u16 = 4096;

/// No more different notes than this are kept for the life of the process.
const MOST_LASTING: usize = 256;

/// Kinds from this id on are kernel drivers', and OpenCL's start at an eighth of it.
const FIRST_KERNEL_KIND: u16 = 0x800;

/// Gets a note, or an entry followed by its exit, with the kind.
pub type Listener = fn(&Thread, u16, &[u8]);

static LISTENERS: [Once<Listener>; 2] = [Once::new(), Once::new()];

/// The notes that hold for the whole process: who it is, and what its recording lacks.
static LASTING: Exclusive<Vec<Vec<u8>>> = Exclusive::new(Vec::new());

/// Hands a backend its records from here on. `kind` is any of them.
#[inline]
pub fn listen(kind: u16, listener: Listener) {
    LISTENERS[usize::from(kind >= FIRST_KERNEL_KIND)].call_once(|| listener);
}

/// What a thread has in a flight recording.
#[derive(Default)]
pub struct Local {
    /// How many of its calls an edge has to wait for. Kept by the backend.
    pub calls: Cell<u32>,
    /// How many callbacks it is in. Kept by the backend.
    pub callbacks: Cell<u32>,
    /// Set by the backend if the next entry only asks or waits.
    pub is_idle: Cell<bool>,
    /// The entries of its open calls, each followed by a word with its length and whether it is muted.
    open: Cell<Vec<u8>>,
    scratch: Cell<Vec<u8>>,
    last: Cell<Vec<u8>>,
    /// The count of [`CALLS`] for which `idle` counts, by a few bits of the kind.
    calls_seen: Cell<u64>,
    idle: Cell<[u16; 32]>,
}

impl Local {
    /// The note that it has just written, or the exit with its entry before it.
    pub fn last_records(&self) -> Vec<u8> {
        let records = self.last.take();
        let copy = records.clone();
        self.last.set(records);
        copy
    }

    fn has_idled_enough(&self, kind: u16) -> bool {
        let calls = CALLS.load(Relaxed);
        if self.calls_seen.replace(calls) != calls {
            self.idle.take();
        }
        let count = &self.idle.as_array_of_cells()[usize::from(kind) % 32];
        count.replace(count.get().saturating_add(1)) >= IDLE_CALLS
    }
}

/// Values that have been encoded already.
struct Raw<'a>(&'a [u8]);

impl Payload for Raw<'_> {
    fn size(&self) -> usize {
        self.0.len()
    }

    fn write(&self, out: &mut [u8]) {
        out.copy_from_slice(self.0);
    }
}

/// One copy of this code is enough here.
#[inline(never)]
fn add(to: &mut Vec<u8>, bytes: &[u8]) {
    to.extend_from_slice(bytes);
}

/// Writes a record that no backend sees.
#[inline(never)]
pub(super) fn push(thread: &Thread, kind: u16, phase: Phase, values: &[u8]) -> u64 {
    thread.write(kind, phase, &Raw(values))
}

/// Writes a record whose values take `size` bytes, and returns its ticket.
#[cold]
#[inline(never)]
pub(crate) fn tap(
    thread: &Thread,
    kind: u16,
    phase: Phase,
    size: usize,
    write: &dyn Fn(&mut [u8]),
) -> u64 {
    let (local, control) = (&thread.flight, &thread.process.control);
    let mut bytes = local.scratch.take();
    bytes.clear();
    let mut is_muted = is_frozen() && kind > builtin::PROCESS.id;
    if phase == Phase::Exit {
        let mut open = local.open.take();
        if let Some((rest, word)) = open.split_last_chunk() {
            let word = u64::from_le_bytes(*word) as usize;
            let start = rest.len() - (word & !1);
            add(&mut bytes, &rest[start..]);
            is_muted = word & 1 != 0;
            open.truncate(start);
        }
        local.open.set(open);
    } else if phase == Phase::Entry && local.is_idle.take() {
        is_muted |= local.has_idled_enough(kind);
    }
    let start = bytes.len();
    bytes.resize(start + HEADER_LEN + size, 0);
    let own = &mut bytes[start..];
    write(&mut own[HEADER_LEN..]);
    let ticket = match is_muted {
        true => control.ticket.fetch_add((phase != Phase::Exit).into(), Relaxed),
        false => push(thread, kind, phase, &own[HEADER_LEN..]),
    };
    record::encode(own, kind, phase, Stamp { ticket, time: 0 }, &Words([]));
    if phase == Phase::Entry {
        let mut open = local.open.take();
        add(&mut open, own);
        add(&mut open, &(own.len() as u64 | u64::from(is_muted)).to_le_bytes());
        local.open.set(open);
    } else if kind < FIRST_KERNEL_KIND / 8 {
        built_in(thread, kind, &bytes);
    } else if let Some(listener) = LISTENERS[usize::from(kind >= FIRST_KERNEL_KIND)].get() {
        listener(thread, kind, &bytes);
    }
    local.scratch.set(local.last.replace(bytes));
    ticket
}

fn built_in(thread: &Thread, kind: u16, note: &[u8]) {
    if kind == builtin::STALL.id {
        return;
    }
    LASTING.with(|lasting| {
        // One `thread` note is enough to give the process's number.
        let is_known = |known: &Vec<u8>| {
            known[4..6] == note[4..6]
                && (kind == builtin::THREAD.id || known[HEADER_LEN..] == note[HEADER_LEN..])
        };
        if lasting.len() < MOST_LASTING && !lasting.iter().any(is_known) {
            lasting.push(note.into());
        }
    });
    // Processes that are too short for an edge must not pile up either.
    if kind == builtin::PROCESS.id {
        alone::tidy(thread.process);
    }
}

pub(super) fn lasting(see: &mut dyn FnMut(&[u8])) {
    // Writing a record can add to them.
    for index in 0..LASTING.with(|lasting| lasting.len()).unwrap_or(0) {
        let mut note = Vec::new();
        LASTING.with(|lasting| add(&mut note, &lasting[index]));
        see(&note);
    }
}

pub(super) fn forked() {
    // SAFETY: this is the child of a fork.
    unsafe { LASTING.reset(Vec::new()) };
}
