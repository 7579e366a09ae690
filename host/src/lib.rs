//! Opens, runs and judges tapes. It never prints. Internal: it may change at any time.

pub mod backends;
mod import;
pub mod npy;
mod open;
pub mod ports;
mod scratch;

pub use self::backends::{BACKENDS, Level, level_of};
pub use self::open::{OpenError, open, unfinished_recordings};
pub use self::scratch::{ScratchError, scratch, scratch_in};
