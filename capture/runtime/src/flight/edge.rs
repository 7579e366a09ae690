//! When a process is to make an edge, and how it completes one or gives up.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use gputape_core::record::{Phase, Records};
use zerocopy::IntoBytes;

use super::{EDGE, FROZEN, KEPT, alone, tap};
use crate::process::Process;
use crate::{Thread, clock};

/// A process that can make no edge is frozen after this long, or two stretches if that is longer, but
/// not before it has made this many calls.
const STUCK_NANOSECONDS: u64 = 5_000_000_000;
const STUCK_CALLS: u64 = 1000;

/// Calls that launch nothing end a stretch that has launches only after this many more records and blocks.
const OVERDUE_RECORDS: u64 = 4096;

/// Times are the kernel's, and 0 stands for "not yet".
struct Pace {
    /// When this stretch began, and with which ticket.
    began: AtomicU64,
    start: AtomicU64,
    /// The ticket at which an edge was last tried.
    tried: AtomicU64,
    has_launch: AtomicBool,
    /// When a call that is no launch first found the stretch over, and the ticket then.
    overdue: AtomicU64,
    overdue_ticket: AtomicU64,
    /// When an edge first failed, the count of calls then, and when to try again.
    stuck: AtomicU64,
    stuck_calls: AtomicU64,
    retry: AtomicU64,
    is_frozen: AtomicBool,
    has_opencl: AtomicBool,
}

static PACE: Pace = Pace {
    began: AtomicU64::new(0),
    start: AtomicU64::new(0),
    tried: AtomicU64::new(0),
    has_launch: AtomicBool::new(false),
    overdue: AtomicU64::new(0),
    overdue_ticket: AtomicU64::new(0),
    stuck: AtomicU64::new(0),
    stuck_calls: AtomicU64::new(0),
    retry: AtomicU64::new(0),
    is_frozen: AtomicBool::new(false),
    has_opencl: AtomicBool::new(false),
};

/// How many calls have done more than ask or wait.
pub(super) static CALLS: AtomicU64 = AtomicU64::new(0);
static EPOCH: AtomicU64 = AtomicU64::new(0);

/// It goes up at each edge. A block that was named in this epoch or the last is sure to be kept.
#[inline]
pub(crate) fn epoch() -> u64 {
    EPOCH.load(Relaxed)
}

/// The length of a stretch, in nanoseconds.
pub fn stretch() -> u64 {
    Process::get().map_or(0, |process| process.control.flight.stretch())
}

/// Whether this process records nothing, because it has long been unable to make an edge.
#[inline]
pub fn is_frozen() -> bool {
    PACE.is_frozen.load(Relaxed)
}

/// A call that does more than ask or wait.
#[derive(Clone, Copy)]
pub struct Work {
    pub is_opencl: bool,
    /// Or a submission.
    pub is_launch: bool,
}

/// The first time that this is asked, `now` is stored.
#[inline(never)]
fn since(time: &AtomicU64, now: u64) -> u64 {
    time.compare_exchange(0, now, Relaxed, Relaxed)
        .map_or_else(|then| now.saturating_sub(then), |_| 0)
}

/// Counts a call, and says whether an edge should come before it.
///
/// Edges come with work and never with time alone, so a program that hangs or idles keeps what led
/// there. The calls with which it then reads its results and cleans up are not enough either.
pub fn is_due(thread: &Thread, work: Work) -> bool {
    CALLS.fetch_add(1, Relaxed);
    if work.is_opencl {
        PACE.has_opencl.store(true, Relaxed);
    } else if PACE.has_opencl.load(Relaxed) {
        return false;
    }
    let (flight, now) = (&thread.process.control.flight, clock::nanoseconds());
    let is_over = since(&PACE.began, now) >= flight.stretch();
    if work.is_launch {
        flight.launched.store(now, Relaxed);
        PACE.has_launch.store(true, Relaxed);
    }
    let is_long_over = || {
        let ticket = thread.process.control.ticket.load(Relaxed);
        (since(&PACE.overdue, now) >= flight.stretch())
            & (since(&PACE.overdue_ticket, ticket) >= OVERDUE_RECORDS)
    };
    is_over
        && (work.is_launch || !PACE.has_launch.load(Relaxed) || is_long_over())
        && now >= PACE.retry.load(Relaxed)
}

/// An edge was due, and could not be made. If that goes on, the process keeps what it has.
pub fn give_up(thread: &Thread, pause: u64) {
    let now = clock::nanoseconds();
    PACE.retry.store(now + pause, Relaxed);
    let is_long = since(&PACE.stuck, now) >= STUCK_NANOSECONDS.max(stretch().saturating_mul(2));
    let is_busy = since(&PACE.stuck_calls, CALLS.load(Relaxed)) >= STUCK_CALLS;
    if is_long && is_busy && !PACE.is_frozen.swap(true, Relaxed) {
        note(thread, FROZEN, &[]);
    }
}

fn note(thread: &Thread, kind: u16, payload: &[u8]) {
    tap::push(thread, kind, Phase::Note, payload);
}

/// Says records again at once if an edge has begun since their first, and so did not know of them.
pub fn keep_if_late(thread: &Thread, records: &[u8]) {
    let first = Records::new(records).flatten().next();
    if first.is_some_and(|first| first.stamp.ticket < PACE.tried.load(SeqCst)) && !is_frozen() {
        note(thread, KEPT, records);
    }
}

/// An edge in the making. Until it is committed, the window is as it was, so a crash loses nothing.
pub struct Edge<'a> {
    thread: &'a Thread,
    start: u64,
    was_frozen: bool,
}

impl<'a> Edge<'a> {
    /// No work is running, and no other thread is making an edge or is about to name a block.
    pub fn begin(thread: &'a Thread) -> Edge<'a> {
        // What a frozen process sent is named by no record.
        let was_frozen = is_frozen();
        EPOCH.fetch_add(1 + u64::from(was_frozen), Relaxed);
        let start = thread.process.control.ticket.load(SeqCst);
        PACE.tried.store(start, SeqCst);
        Edge { thread, start, was_frozen }
    }

    /// The edge is sure to be committed, so what the backend notes from here on is recorded.
    pub fn thaw(&self) {
        PACE.is_frozen.store(false, Relaxed);
    }

    /// Says again some earlier records that the next stretch needs.
    pub fn keep(&self, records: &[u8]) {
        note(self.thread, KEPT, records);
    }

    /// Starts the next stretch, and lets go of the one before the last.
    pub fn commit(self, work: Work) {
        self.thaw();
        tap::lasting(&mut |records| self.keep(records));
        let previous = PACE.start.swap(self.start, Relaxed);
        let floor = if self.was_frozen { self.start } else { previous };
        note(self.thread, EDGE, [self.start, floor].as_bytes());
        alone::tidy(self.thread.process);
        PACE.restart(clock::nanoseconds(), work.is_launch);
    }
}

impl Pace {
    fn restart(&self, now: u64, has_launch: bool) {
        self.began.store(now, Relaxed);
        self.has_launch.store(has_launch, Relaxed);
        for time in
            [&self.overdue, &self.overdue_ticket, &self.stuck, &self.stuck_calls, &self.retry]
        {
            time.store(0, Relaxed);
        }
    }
}

pub(super) fn forked() {
    if super::is_on() {
        EPOCH.fetch_add(2, Relaxed);
    }
    PACE.restart(0, false);
    PACE.start.store(0, Relaxed);
    PACE.is_frozen.store(false, Relaxed);
    PACE.has_opencl.store(false, Relaxed);
}
