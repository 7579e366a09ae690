//! What the backends for kernel drivers share. Internal: it may change at any time.
//!
//! [`capture`] follows descriptors, mappings and GPU memory inside the program, and writes the
//! records in [`kinds`]. The `host` feature adds what reads those records and replays them.

#![cfg_attr(not(any(feature = "host", test)), no_std)]

extern crate alloc;

pub mod capture;
#[cfg(feature = "host")]
pub mod host;
pub mod kinds;
mod request;

pub use request::Request;

/// The unit in which GPU memory is compared and stored, whatever the machine's own page size.
pub const PAGE: usize = 4096;

/// An open file description: the ticket of its [`kinds::FILE`] note. It is never 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub u64);

/// A piece of GPU memory: the ticket of its [`kinds::OBJECT`] note. It is never 0.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    zerocopy::IntoBytes,
    zerocopy::Immutable,
)]
#[repr(transparent)]
pub struct ObjectId(pub u64);

/// Who changed some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    /// An input, which a replay uploads.
    Cpu = 0,
    /// A result, which a replay checks.
    Gpu = 1,
    /// The program ran while a submission that could reach the memory had not finished.
    Either = 2,
}
