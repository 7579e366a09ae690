//! Tells the CPU's writes from the GPU's, by letting them take turns.
//!
//! Memory is scanned before a submission, the submitting thread waits for the GPU, and memory is
//! scanned again. The wait is bounded, because the work may itself be waiting for the program.

use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use gputape_core::record::Data;
use gputape_runtime::{Thread, clock};
use zerocopy::IntoBytes;

use super::hooks::Real;
use super::lock::Latch;
use super::memory::{TRACKER, Tracker};
use super::{Device, Ioctl, files, keeps_contents};
use crate::{By, FileId, ObjectId, kinds};

const MILLISECOND: u64 = 1_000_000;
/// How long to wait for a submission. It is halved each time that it is not enough.
static PATIENCE: AtomicU64 = AtomicU64::new(2000 * MILLISECOND);
const LEAST_PATIENCE: u64 = 125 * MILLISECOND;
/// How long to wait for work that is, or is behind, one that has already outlasted its wait.
const GLANCE: u64 = 20 * MILLISECOND;
/// How long to wait for another thread's turn, whose ioctl may be waiting for this thread.
const TURN_LIMIT: u64 = 5000 * MILLISECOND;

static TURN: Latch = Latch::new();
static HAS_FLIGHTS: AtomicBool = AtomicBool::new(false);
static WATCHES_EXIT: AtomicBool = AtomicBool::new(false);

static IS_IN_WINDOW: AtomicBool = AtomicBool::new(false);

/// Whether the recording has a window, and the last submission was outside it. Nothing is stored then,
/// so the first scan inside it finds all that is there.
pub(super) fn is_shut() -> bool {
    gputape_runtime::window().is_some() && !IS_IN_WINDOW.load(Relaxed)
        || gputape_runtime::flight::is_frozen()
}

/// The memory that a submission can reach.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    Objects(&'a [ObjectId]),
}

/// A submission that the driver has accepted.
#[derive(Clone, Copy)]
pub struct Work {
    /// The ticket of its call.
    pub call: u64,
    /// Whatever the backend needs to wait for it.
    pub token: [u64; 2],
    /// Whether it is known to wait for something that has not happened, so that waiting is useless.
    pub blocked: bool,
    /// Set if all that it waits for is a store by the program.
    pub gate: Option<Gate>,
}

/// A word of the program's memory, and what it held when work began to wait for it to change.
#[derive(Clone, Copy)]
pub struct Gate {
    pub address: usize,
    pub closed: u32,
}

impl Gate {
    /// The caller holds the tracker, which holds up any call that would unmap the word.
    fn is_open(self) -> bool {
        gputape_runtime::is_readable(self.address)
            // SAFETY: it is aligned, as it was when `closed` was read, and readable.
            && unsafe { (self.address as *const u32).read_volatile() } != self.closed
    }
}

/// A submission that may be running.
#[derive(Clone)]
pub(super) struct Flight {
    /// Tells the flights apart.
    number: u64,
    file: FileId,
    real: Real,
    /// `None` until the driver has accepted it.
    work: Option<Work>,
    /// In order. `None` stands for all.
    objects: Option<Vec<ObjectId>>,
}

impl Flight {
    pub fn reaches(&self, id: ObjectId) -> bool {
        self.objects.as_ref().is_none_or(|objects| objects.binary_search(&id).is_ok())
    }
}

/// The time around one ioctl in which the program's thread cannot write memory.
#[must_use = "call `end` after the ioctl's exit"]
pub struct Turn {
    /// The number of its flight, if it is a submission's.
    flight: Option<u64>,
    has_latch: bool,
    is_active: bool,
}

impl Turn {
    const IDLE: Turn = Turn { flight: None, has_latch: false, is_active: false };

    /// Stores what the CPU has written in `scope`. Call it before a submission's entry, and call
    /// [`Thread::sync`] after that entry.
    pub fn submit(call: &Ioctl, scope: Scope) -> Turn {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        if !keeps_contents() {
            return Turn::IDLE;
        }
        let has_latch = take_turn();
        super::flight::work(call.thread, true);
        gputape_runtime::window()
            .inspect(|window| IS_IN_WINDOW.store(window.enter_submission(), Relaxed));
        let objects = match scope {
            Scope::All => None,
            Scope::Objects(objects) => Some(sorted(objects.iter().copied())),
        };
        let flight = Flight {
            number: NUMBERS.fetch_add(1, Relaxed),
            file: call.file.id,
            real: call.device.real,
            work: None,
            objects,
        };
        let number = flight.number;
        scan_inputs(call.thread, &released(call.thread), Some(flight));
        Turn { flight: Some(number), has_latch, is_active: true }
    }

    /// The same for a call that waits for work, or lets it start. It does nothing unless some
    /// submission has outlasted its wait.
    pub fn wait(call: &Ioctl) -> Turn {
        if !HAS_FLIGHTS.load(Relaxed) {
            return Turn::IDLE;
        }
        let has_latch = take_turn();
        scan_inputs(call.thread, &released(call.thread), None);
        has_latch.then(|| TURN.release());
        Turn { is_active: true, ..Turn::IDLE }
    }

    /// Stores the results of work that has ended with no call to tell of it, as when the program polls
    /// memory. Call it before memory, a device or the process goes away.
    pub fn settle(thread: &Thread) {
        if !HAS_FLIGHTS.load(Relaxed) {
            return;
        }
        let has_latch = take_turn();
        let finished = released(thread);
        if !finished.is_empty() {
            scan_inputs(thread, &finished, None);
        }
        has_latch.then(|| TURN.release());
    }

    /// Waits for the GPU, and stores what it has written. `work` is what the call submitted.
    pub fn end(self, call: &Ioctl, work: Option<Work>) {
        if !self.is_active {
            return;
        }
        if self.flight.is_some() && work.is_none() {
            gputape_runtime::window()
                .filter(|window| !window.has_opencl())
                .inspect(|window| window.take_back(1));
        }
        let has_latch = self.has_latch || self.flight.is_none() && take_turn();
        let is_alone = TRACKER.with(|tracker| {
            tracker.flights.retain_mut(|flight| {
                if Some(flight.number) != self.flight {
                    return true;
                }
                flight.work = work;
                work.inspect(|work| {
                    call.thread.note(kinds::SUBMITTED.id, &[flight.file.0.into(), work.call.into()])
                })
                .is_some()
            });
            tracker.flights.len() == 1
        });
        let finished = finished(call.thread, |flight, work| match self.flight {
            _ if Some(flight.number) == self.flight && work.blocked => 0,
            Some(own) if own == flight.number && is_alone => PATIENCE.load(Relaxed),
            _ => GLANCE,
        });
        if is_alone && finished.is_empty() && work.is_some_and(|work| !work.blocked) {
            PATIENCE.store(LEAST_PATIENCE.max(PATIENCE.load(Relaxed) / 2), Relaxed);
        }
        TRACKER.with(|tracker| {
            tracker.scan_results(call, &finished);
            tracker.land(&finished);
        });
        if HAS_FLIGHTS.load(Relaxed) && !WATCHES_EXIT.swap(true, Relaxed) {
            gputape_runtime::sys::at_exit(exiting);
        }
        has_latch.then(|| TURN.release());
    }
}

extern "C" fn exiting() {
    super::hooks::recording(|thread| {
        Turn::settle(thread);
        Some(())
    });
}

fn take_turn() -> bool {
    let start = core::cell::OnceCell::new();
    TURN.take(|| {
        let now = clock::nanoseconds();
        now - start.get_or_init(|| now) > TURN_LIMIT
    })
}

fn sorted(objects: impl Iterator<Item = ObjectId>) -> Vec<ObjectId> {
    // A heap sorts in far less code than a slice does.
    let mut objects = BinaryHeap::from(Vec::from_iter(objects)).into_sorted_vec();
    objects.dedup();
    objects
}

/// The flights that end within the time that `patience` gives each, newest first, each with its note.
/// Once one has used up its time, the older ones get none.
fn finished(thread: &Thread, patience: impl Fn(&Flight, &Work) -> u64) -> Vec<Flight> {
    let mut flights = TRACKER.with(|tracker| tracker.flights.clone());
    flights.reverse();
    let mut has_waited = false;
    flights.retain(|flight| {
        let Some(work) = &flight.work else { return false };
        let limit = if has_waited { 0 } else { patience(flight, work) };
        let is_done =
            files::descriptor(flight.file).and_then(|fd| Some((fd, files::find(fd)?))).is_none_or(
                |(fd, file)| (file.driver.wait)(Device { fd, real: flight.real }, work, limit),
            );
        has_waited |= !is_done;
        if is_done {
            thread.note(kinds::DONE.id, &[flight.file.0.into(), work.call.into()]);
        }
        is_done
    });
    flights
}

/// The flights that have ended. One that the program has let go is waited for, so that no scan meets half of its results.
fn released(thread: &Thread) -> Vec<Flight> {
    let released = TRACKER.with(|tracker| {
        let mut newest_first = tracker.flights.iter_mut().rev();
        newest_first
            .find_map(|it| it.work.as_mut()?.gate.take_if(|gate| gate.is_open()).map(|_| it.number))
    });
    let patience = |flight: &Flight, _: &Work| {
        if Some(flight.number) == released { PATIENCE.load(Relaxed) } else { 0 }
    };
    finished(thread, patience)
}

/// Stores what has changed while the program ran, and then counts `next` as running.
fn scan_inputs(thread: &Thread, finished: &[Flight], next: Option<Flight>) {
    TRACKER.with(|tracker| {
        for id in tracker.reached_by(tracker.flights.iter().chain(&next)) {
            tracker.scan_inputs(thread, id);
        }
        tracker.land(finished);
        for id in tracker.reached_by(next.iter()) {
            tracker.objects.modify(id, |object| match is_shut() {
                // To the window, what earlier work wrote is an input.
                true => object.flags |= kinds::FOREIGN,
                false => object.exposed = true,
            });
        }
        for id in tracker.reached_by(next.iter().filter(|_| super::tracks_writes())) {
            let by = tracker.objects.get(&id).map(|object| tracker.writer(object));
            if let Some((object, by)) = tracker.objects.get_mut(&id).zip(by) {
                object.start_tracking(thread, by);
            }
        }
        tracker.flights.extend(next);
    });
}

impl Tracker {
    fn reached_by<'a>(&self, flights: impl Iterator<Item = &'a Flight> + Clone) -> Vec<ObjectId> {
        match flights.clone().any(|flight| flight.objects.is_none()) {
            true => self.objects.keys().copied().collect(),
            false => sorted(flights.flat_map(|flight| flight.objects.iter().flatten().copied())),
        }
    }

    fn scan_results(&mut self, call: &Ioctl, finished: &[Flight]) {
        let Some(newest) = finished.first() else { return };
        let reached = self.reached_by(finished.iter());
        for id in &reached {
            if let Some(object) =
                self.objects.get_mut(id).filter(|object| object.flags & kinds::READ_ONLY == 0)
            {
                object.scan(call.thread, By::Gpu);
            }
        }
        let thread: &Thread = call.thread;
        let objects =
            if newest.objects.is_none() { Data::Null } else { thread.store(reached.as_bytes()) };
        thread.note(kinds::SCANNED.id, &[newest.file.0.into(), objects.into()]);
    }

    fn land(&mut self, finished: &[Flight]) {
        self.flights.retain(|flight| finished.iter().all(|done| done.number != flight.number));
        HAS_FLIGHTS.store(self.flights.iter().any(|flight| flight.work.is_some()), Relaxed);
    }
}

/// In the child of a fork, the threads that were submitting are gone.
pub(super) fn forked() {
    TURN.release();
    TRACKER.with(|tracker| tracker.flights.retain(|flight| flight.work.is_some()));
}
