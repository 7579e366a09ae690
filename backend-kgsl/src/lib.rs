//! Qualcomm's KGSL kernel driver. Internal: it may change at any time.
//!
//! [`capture`] records its ioctls from inside the program, as the records in [`kinds`]. The `host`
//! feature adds what reads, disassembles, replays, imports and exports them.

#![cfg_attr(not(feature = "host"), no_std)]

extern crate alloc;

pub mod capture;
pub mod kinds;
pub mod opcode;
pub mod uapi;

#[cfg(feature = "host")]
mod backend;
#[cfg(feature = "host")]
pub mod formats;
#[cfg(feature = "host")]
pub mod launch;
#[cfg(feature = "host")]
pub mod model;
#[cfg(feature = "host")]
pub mod pm4;
#[cfg(feature = "host")]
pub mod replay;
#[cfg(feature = "host")]
pub mod runtime;

#[cfg(feature = "host")]
pub use backend::Kgsl;

pub const NAME: &str = "kgsl";

/// The only device that the driver makes.
pub const DEVICE: &str = "/dev/kgsl-3d0";
