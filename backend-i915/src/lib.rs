//! Intel's i915 kernel driver. Internal: it may change at any time.
//!
//! [`capture`] records its ioctls inside the program. The `host` feature adds what reads, decodes,
//! replays and converts them.

#![cfg_attr(not(feature = "host"), no_std)]

extern crate alloc;

pub mod capture;
mod driver;
pub mod kinds;
pub mod uapi;

#[cfg(feature = "host")]
pub mod batch;
#[cfg(feature = "host")]
pub mod gpu;
#[cfg(feature = "host")]
mod host;
#[cfg(feature = "host")]
pub mod igt;
#[cfg(feature = "host")]
mod replay;

#[cfg(feature = "host")]
pub use self::host::I915;
#[cfg(feature = "host")]
pub use self::replay::node::NoDevice;
#[cfg(feature = "host")]
pub use self::replay::oa::{OA_COUNTERS, OaError, OaStream, Observed};

/// The driver's name, as the kernel and a tape have it.
const NAME: &str = "i915";
