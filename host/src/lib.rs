//! Opens, runs and judges tapes. It never prints. Internal: it may change at any time.

#![deny(unsafe_code)]

pub mod backends;
pub mod baseline;
pub mod c_program;
pub mod check;
pub mod diff;
mod event;
pub mod export;
pub mod filter;
pub mod findings;
pub mod flight;
mod import;
pub mod info;
pub mod inspect;
pub mod judge;
pub mod lines;
pub mod model;
pub mod npy;
mod open;
pub mod paint;
pub mod ports;
pub mod readers;
pub mod reduce;
pub mod remote;
pub mod report;
mod scratch;
pub mod trace;
pub mod trial;
pub mod trim;
mod walk;
pub mod worker;

pub use self::backends::{BACKENDS, Level, level_of};
pub use self::event::{Call, Event, Note};
pub use self::open::{OpenError, is_recording, open, unfinished_recordings};
pub use self::scratch::{ScratchError, has_headers, scratch, scratch_in};
pub use self::walk::{Decoder, Names, Progress, Walk, walk, walk_to};
