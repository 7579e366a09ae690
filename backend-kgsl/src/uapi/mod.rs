//! The driver's interface, as `include/uapi/linux/msm_kgsl.h` gives it.

mod constants;
mod layout;
mod requests;
mod structs;

pub use constants::*;
pub use layout::{Shape, Struct};
pub use requests::{FAMILY, Ioctl};
pub use structs::*;

/// Whether `now` is at or past `timestamp`. Timestamps wrap around.
pub fn reached(now: u32, timestamp: u32) -> bool {
    now.wrapping_sub(timestamp) < 1 << 31
}

/// Whether a submission only queues its sync points, and so takes no timestamp.
pub fn only_waits(flags: u64, buffers: usize, sync_points: usize) -> bool {
    flags & submit_flags::MARKER == 0
        && (flags & submit_flags::SYNC != 0 || (buffers == 0 && sync_points != 0))
}

/// The cache mode that a program's own memory has, whatever flags it is imported with.
pub const WRITE_BACK: u64 = 3 << 26;

/// Whether the CPU's cache of an object with these flags must be kept up by hand.
pub fn is_cached(flags: u64) -> bool {
    flags >> 26 & 3 >= 2 && flags & memory_flags::IOCOHERENT == 0
}

/// An object is mapped at its id times this.
pub fn page_size() -> u64 {
    // SAFETY: it takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}
