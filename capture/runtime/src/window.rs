//! The launches, or submissions, of a `record --launches`. Outside them no memory is stored.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// All zeros in a recording that has no window.
#[repr(C)]
pub struct Window {
    start: AtomicU64,
    end: AtomicU64,
    /// How many launches all processes have made.
    count: AtomicU64,
    /// Not 0 once a process has used OpenCL. The submissions under its launches are then not counted.
    has_opencl: AtomicU64,
}

impl Window {
    /// The start of a window that waits to be opened, and the end of one that lasts.
    pub const NEVER: u64 = u64::MAX;

    /// `launches` is not empty, unless it starts [never](Self::NEVER).
    pub fn set(&self, launches: Range<u64>) {
        self.start.store(launches.start, Relaxed);
        self.end.store(launches.end, Relaxed);
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.end.load(Relaxed) != 0
    }

    /// Counts the launches that a call is about to make, and says whether any is in the window.
    pub fn enter(&self, launches: u64) -> bool {
        let (first, window) = (self.count.fetch_add(launches, Relaxed), self.launches());
        first < window.end && first + launches > window.start
    }

    /// The same for a submission to a kernel driver.
    pub fn enter_submission(&self) -> bool {
        self.has_opencl.load(Relaxed) == 0 && self.enter(1)
    }

    /// From here on only OpenCL's launches count.
    pub fn claim_for_launches(&self) {
        if self.has_opencl.swap(1, Relaxed) == 0 {
            self.count.store(0, Relaxed);
        }
    }

    /// Those launches failed.
    pub fn take_back(&self, launches: u64) {
        let _ = self.count.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(launches));
    }

    pub fn has_opencl(&self) -> bool {
        self.has_opencl.load(Relaxed) != 0
    }

    pub fn launches(&self) -> Range<u64> {
        self.start.load(Relaxed)..self.end.load(Relaxed)
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// Opens it at the next launch, unless it has opened already. Returns that launch's number.
    pub fn open_now(&self) -> Option<u64> {
        let next = self.count();
        (self.start.fetch_min(next, Relaxed) >= next).then_some(next)
    }

    /// Closes it at the next launch, if it is open and has a launch in it.
    pub fn close_now(&self) -> Option<u64> {
        let next = self.count();
        (self.start.load(Relaxed) < next && self.end.fetch_min(next, Relaxed) > next)
            .then_some(next)
    }
}
