//! The flight recorder of `record --last`: each process keeps only its last two stretches.
//!
//! A *stretch* runs from one [`Edge`] to the next. At an edge a backend says again all that the next
//! stretch rests on, so that nothing older is needed. Lanes are drained into [`reels`], and whoever
//! drains them also [sweeps](Reels::tidy) the old ones away: the recorder, or else the program.

mod alone;
mod edge;
mod exclusive;
pub mod reels;
mod sweep;
mod tap;

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) use self::alone::spill;
pub(crate) use self::edge::epoch;
pub use self::edge::{Edge, Work, give_up, is_due, is_frozen, keep_if_late, stretch};
pub use self::exclusive::Exclusive;
pub use self::reels::Reels;
pub(crate) use self::tap::tap;
pub use self::tap::{Listener, Local, listen};
use crate::clock;
use crate::process::Process;
use crate::shared::LaneFile;

/// The note that completes an edge. Its words are the ticket at which the edge began, and the ticket
/// from which the process's records are kept. Like the next two, it never leaves the folder.
pub const EDGE: u16 = 0x20;
/// A note whose payload is earlier records that are still needed: a note, or an entry and its exit.
pub const KEPT: u16 = 0x21;
/// The process could make no edge, and records nothing more until it can.
pub const FROZEN: u16 = 0x22;

/// How long a stretch can be, in nanoseconds.
pub const STRETCHES: core::ops::RangeInclusive<u64> = 10_000_000..=1_000_000_000_000_000;

/// A recording's part of it. It is all zeros if the recording keeps everything.
#[repr(C)]
pub struct Flight {
    /// The length of a stretch, in nanoseconds.
    stretch: AtomicU64,
    /// When any process last launched, by the kernel's clock.
    launched: AtomicU64,
    /// The last of the [unique times](Flight::unique_time).
    named: AtomicU64,
}

impl Flight {
    pub(crate) fn set(&self, nanoseconds: u64) {
        self.stretch.store(nanoseconds, Relaxed);
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.stretch() != 0
    }

    #[inline(always)]
    pub fn stretch(&self) -> u64 {
        self.stretch.load(Relaxed)
    }

    /// The time, and later than any that it gave before. These name processes and reels.
    fn unique_time(&self) -> u64 {
        self.named.fetch_max(clock::nanoseconds(), Relaxed);
        self.named.fetch_add(1, Relaxed)
    }
}

/// Whether this process is in a flight recording.
#[inline]
pub fn is_on() -> bool {
    Process::get().is_some_and(|process| process.control.flight.is_on())
}

/// When this process made its first lane, which is its name in the folder.
static BORN: AtomicU64 = AtomicU64::new(0);

/// Marks a new lane as this process's, before anyone else can see it.
pub(crate) fn adopt(process: &Process, lane: &LaneFile) {
    let _ = BORN.compare_exchange(0, process.control.flight.unique_time(), Relaxed, Relaxed);
    lane.born().store(BORN.load(Relaxed), Relaxed);
}

/// The child of a fork has reels of its own, and none of its parent's blocks.
pub(crate) fn forked() {
    BORN.store(0, Relaxed);
    alone::forked();
    edge::forked();
    tap::forked();
}
