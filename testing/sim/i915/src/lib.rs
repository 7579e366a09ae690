//! A simulated i915 device, on which Intel's real user-space drivers start. See `docs/i915.md`.
//! Internal: it may change at any time.
//!
//! It is the backend's counterpart in tests, so it shares no structs and no decoding with it.
//!
//! A descriptor of the device is an empty memfd, known by its inode, so `dup`, `fork` and `kcmp`
//! need no hooks. All state is in memory that forked processes share, as they would share a kernel.

mod blitter;
mod context;
mod device;
mod execbuf;
mod gem;
mod heap;
mod hooks;
mod ioctl;
mod kernel;
mod log;
mod memory;
mod oa;
mod params;
mod scheduler;
mod settings;
mod streamer;
mod sync;
mod sys;
mod sysfs;
mod uapi;

/// A value, or an `errno`.
type Result<T = ()> = std::result::Result<T, i32>;

/// Fails with `errno` unless the condition holds.
fn require(condition: bool, errno: i32) -> Result {
    if condition { Ok(()) } else { Err(errno) }
}
