//! What capture has to remember between calls. An ordinary call only reads the counters.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicIsize, Ordering::*};

use gputape_runtime::Lock;
use gputape_runtime::map::{Map, Set};

use super::callbacks::Running;
use super::in_flight::InFlight;
use super::reach::Reach;
use super::recordings::Recording;
use super::views::View;

pub(super) struct Shadow {
    pub pending: InFlight,
    /// By root, then by the ticket of the call that made the view.
    pub views: Map<(u64, u64), Arc<View>>,
    /// The memory objects that have a parent or use the program's memory.
    pub memories: Map<u64, Memory>,
    /// The end of each SVM allocation, by its start.
    pub allocations: Map<u64, u64>,
    /// What the arguments of a kernel, or the commands of a command buffer, may reach.
    pub reach: Map<(u64, u32), Vec<Reach>>,
    /// The event callbacks that are running now.
    pub callbacks: Vec<Running>,
    /// The platforms and devices that the tape describes.
    pub described: Set,
    /// What the driver said of the kernels that were made lately, by a hash of their program and name.
    pub kernels: Map<u64, Arc<[u8]>>,
    /// The queues that have profiling only for our sake, with the properties that the program gave.
    pub profiled: Map<u64, Vec<u64>>,
    /// Whether each command buffer's driver has the early form of the extension.
    pub has_early_commands: Map<u64, bool>,
    /// Qualcomm's recordings, and the one that is open on each recordable queue.
    pub recordings: Map<u64, Recording>,
    pub open_recordings: Map<u64, u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Memory {
    /// The object or SVM allocation that owns the bytes.
    pub root: u64,
    pub parent: u64,
    /// The program's references, and one for each child.
    pub references: u32,
}

impl Shadow {
    const EMPTY: Shadow = Shadow {
        pending: InFlight::EMPTY,
        views: Map::new(),
        memories: Map::new(),
        allocations: Map::new(),
        reach: Map::new(),
        callbacks: Vec::new(),
        described: Set::new(),
        kernels: Map::new(),
        profiled: Map::new(),
        has_early_commands: Map::new(),
        recordings: Map::new(),
        open_recordings: Map::new(),
    };

    /// The start of the SVM allocation that `address` points into, or just past.
    pub fn allocation(&self, address: u64) -> Option<u64> {
        self.allocations
            .range(..=address)
            .next_back()
            .filter(|(_, end)| address <= **end)
            .map(|(start, _)| *start)
    }

    /// The owner of the bytes that a handle or an SVM pointer names.
    pub fn root(&self, word: u64) -> u64 {
        self.memories
            .get(&word)
            .map(|memory| memory.root)
            .or_else(|| self.allocation(word))
            .unwrap_or(word)
    }

    pub fn views_of(&self, root: u64) -> impl Iterator<Item = &Arc<View>> {
        self.views.range((root, 0)..=(root, u64::MAX)).map(|(_, view)| view)
    }
}

static SHADOW: Lock<Shadow> = Lock::new(Shadow::EMPTY);
static HAS_PENDING: AtomicBool = AtomicBool::new(false);
static HAS_VIEWS: AtomicBool = AtomicBool::new(false);
static HAS_MEMORIES: AtomicBool = AtomicBool::new(false);
static UNSET_USER_EVENTS: AtomicIsize = AtomicIsize::new(0);

/// Set once the program has a context whose device works on the program's own memory.
pub(super) static ZERO_COPY: AtomicBool = AtomicBool::new(false);

/// Runs `work` under the lock. It must not call the driver.
pub(super) fn with<R>(work: impl FnOnce(&mut Shadow) -> R) -> R {
    let shadow = &mut *SHADOW.lock();
    let result = work(shadow);
    HAS_PENDING.store(!shadow.pending.commands.is_empty(), Release);
    HAS_MEMORIES.store(!shadow.memories.is_empty(), Relaxed);
    if HAS_VIEWS.swap(!shadow.views.is_empty(), Relaxed) && shadow.views.is_empty() {
        super::reach::stop_tracking(shadow);
    }
    result
}

#[inline]
pub(super) fn has_pending() -> bool {
    HAS_PENDING.load(Acquire)
}

#[inline]
pub(super) fn has_views() -> bool {
    HAS_VIEWS.load(Relaxed)
}

#[inline]
pub(super) fn has_memories() -> bool {
    HAS_MEMORIES.load(Relaxed)
}

pub(super) fn count_user_events(change: isize) {
    UNSET_USER_EVENTS.fetch_add(change, Relaxed);
}

/// Whether a command may be waiting for something that the program has yet to do.
pub(super) fn has_unset_user_events() -> bool {
    UNSET_USER_EVENTS.load(Relaxed) > 0
}

/// The child of a fork has none of the driver's threads, so nothing in flight will complete. The
/// old state is leaked, because another thread may have been changing it.
pub(super) fn forked() {
    // SAFETY: the child has one thread, and it holds no lock while it is in `fork`.
    unsafe { SHADOW.force_unlock() };
    with(|shadow| core::mem::forget(core::mem::replace(shadow, Shadow::EMPTY)));
}
