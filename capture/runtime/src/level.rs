//! Which of this process's calls are recorded: OpenCL's, a kernel driver's, or both.
//!
//! If no level was asked for, the ioctls are recorded until the process gives OpenCL a command. Asking
//! OpenCL about its devices is not enough, because many programs do that and then use something else.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gputape_core::builtin::{LEVEL_ALL, LEVEL_KERNEL, LEVEL_OPENCL, TRACK_WRITES};
use spin::Once;

use crate::missed::{self, Entry};

static USES_OPENCL: AtomicBool = AtomicBool::new(false);

/// What [`lacks_ioctls`] has put on the tape.
static LACK: Once<Option<Entry>> = Once::new();

/// The level that was asked for, or 0. Write tracking is about a kernel driver's memory, so it asks for that.
fn chosen() -> u64 {
    match crate::options() {
        options if options & (LEVEL_ALL | TRACK_WRITES) == TRACK_WRITES => LEVEL_ALL,
        options => options & LEVEL_ALL,
    }
}

pub fn is_automatic() -> bool {
    chosen() == 0
}

pub fn records_opencl() -> bool {
    chosen() != LEVEL_KERNEL
}

#[inline]
pub fn records_ioctls() -> bool {
    match chosen() {
        0 => !uses_opencl(),
        level => level != LEVEL_OPENCL,
    }
}

/// Whether a recorded call has given OpenCL a command.
#[inline]
pub fn uses_opencl() -> bool {
    USES_OPENCL.load(Relaxed)
}

/// The process is about to do so.
pub fn turn_to_opencl() {
    if !USES_OPENCL.swap(true, Relaxed) && is_automatic() {
        LACK.get().into_iter().flatten().for_each(Entry::take_back);
    }
}

/// Marks the tape as incomplete for want of some ioctls, unless it turns out that they were not wanted.
pub fn lacks_ioctls(what: &str) {
    LACK.call_once(|| missed::add(&[what.as_bytes()]));
}

/// The child of a fork cannot answer for what its parent lacks.
pub(crate) fn forked() {
    LACK.get().into_iter().flatten().for_each(Entry::disown);
}
