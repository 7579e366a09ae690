//! Keeps other threads' calls out of an edge.
//!
//! The program may need such a call before its queues can finish, and a callback holds up the driver.
//! So those get through, and the edge starts again or gives up.

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use gputape_runtime::{Thread, clock, sys};

pub(super) const OPEN: u32 = 0;
/// The edge is waiting for other threads, or for the queues.
pub(super) const WAITING: u32 = 1;
/// It is using the program's objects, and needs the driver to answer.
pub(super) const ASKING: u32 = 2;
/// It is only writing records.
pub(super) const WRITING: u32 = 3;

/// A callback waits this long for an edge that is asking, which may be waiting for that callback.
const CALLBACK_PATIENCE_NANOSECONDS: u64 = 2_000_000_000;

static PHASE: AtomicU32 = AtomicU32::new(OPEN);
/// The threads that are in a call.
static INSIDE: AtomicU32 = AtomicU32::new(0);
/// How many calls have gone through while it was not open.
static PASSED: AtomicU32 = AtomicU32::new(0);

pub(super) fn enter(thread: &Thread, is_urgent: bool) {
    let local = &thread.flight;
    let (is_nested, in_callback) =
        (local.calls.replace(local.calls.get() + 1) != 0, local.callbacks.get() != 0);
    let mut since = None;
    loop {
        INSIDE.fetch_add((!is_nested).into(), SeqCst);
        let phase = PHASE.load(SeqCst);
        if phase == OPEN {
            return;
        }
        let now = clock::nanoseconds();
        let is_late =
            in_callback && now - *since.get_or_insert(now) > CALLBACK_PATIENCE_NANOSECONDS;
        if is_nested || phase == WAITING && (is_urgent || in_callback) || phase == ASKING && is_late
        {
            PASSED.fetch_add(1, SeqCst);
            return;
        }
        INSIDE.fetch_sub(1, SeqCst);
        sys::wait(&PHASE, phase, 100_000_000);
    }
}

pub(super) fn leave(thread: &Thread) {
    let calls = &thread.flight.calls;
    if calls.replace(calls.get().saturating_sub(1)) == 1 {
        INSIDE.fetch_sub(1, SeqCst);
    }
}

pub(super) fn is_empty() -> bool {
    INSIDE.load(SeqCst) == 0
}

/// The gate, from the side of the edge. It opens when this is dropped.
pub(super) struct Closed<'a> {
    thread: &'a Thread,
    passed: u32,
}

impl<'a> Closed<'a> {
    /// `None` if another thread is making an edge.
    pub fn new(thread: &'a Thread) -> Option<Closed<'a>> {
        PHASE.compare_exchange(OPEN, WAITING, SeqCst, SeqCst).ok()?;
        // A driver may run callbacks inside our own calls, and theirs must not wait for us.
        thread.flight.calls.set(1);
        Some(Closed { thread, passed: 0 })
    }

    /// Forgets the calls that have gone through so far.
    pub fn start_again(&mut self) {
        self.passed = PASSED.load(SeqCst);
    }

    pub fn enter(&self, phase: u32) {
        if PHASE.swap(phase, SeqCst) != phase {
            sys::wake(&PHASE);
        }
    }

    /// Enters a phase, and says whether the edge has been alone since it started.
    pub fn is_alone_in(&self, phase: u32) -> bool {
        self.enter(phase);
        // A thread that is about to wait is inside for a moment.
        (0..20).any(|nap| is_empty() || (sys::sleep(nap * 10_000), false).1)
            && PASSED.load(SeqCst) == self.passed
    }
}

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        self.thread.flight.calls.set(0);
        PHASE.store(OPEN, SeqCst);
        sys::wake(&PHASE);
    }
}

pub(super) fn forked() {
    PHASE.store(OPEN, SeqCst);
    INSIDE
        .store(Thread::known().is_some_and(|thread| thread.flight.calls.get() != 0).into(), SeqCst);
}
