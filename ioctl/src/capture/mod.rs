//! Records a kernel driver's calls from inside the program.
//!
//! The injected library sends the C library's calls to [`hooks`]. Those keep [`files`] and the
//! mappings in [`memory`] up to date, and hand each [`Ioctl`] to its [`Driver`]. A driver brackets
//! each submission with a [`Turn`], which tells the CPU's writes from the GPU's.

mod addresses;
pub mod files;
pub mod flight;
mod guard;
pub mod hooks;
mod ioctl;
mod lock;
pub mod memory;
mod object;
pub mod payload;
mod tracking;
mod turn;

use gputape_core::builtin;
use gputape_runtime::Thread;

pub use self::files::File;
pub use self::ioctl::{Device, Ioctl};
pub use self::lock::Guarded;
pub use self::tracking::tracks_writes;
pub use self::turn::{Gate, Scope, Turn, Work};
use crate::ObjectId;

/// The object that a mapping shows, and from which offset.
pub type Seen = Option<(ObjectId, u64)>;

/// What a backend supplies. None of its functions is called with a lock held, and the calls that
/// they make to the C library are not recorded.
pub struct Driver {
    /// As in [`kinds::FILE`](crate::kinds::FILE).
    pub name: &'static str,
    /// The [family](crate::Request::family) of its requests.
    pub family: u8,
    /// What its devices' paths start with.
    pub path: &'static str,
    /// Whether every such path is one of its devices, so that a failed `open` is worth recording.
    pub owns_path: bool,
    /// Asks a descriptor whether it is one of its devices, changing nothing.
    pub claims: fn(&Thread, Device) -> bool,
    /// A device's file is followed from here on. This is the place to note which GPU it is.
    pub opened: fn(&Thread, File, Device),
    /// Records a request of its family. One that it does not invoke is invoked afterwards.
    pub ioctl: fn(&mut Ioctl),
    /// The program has mapped a device or one of its [side files](files::follow), from `offset`,
    /// at `address`.
    pub mapped: fn(thread: &Thread, file: File, offset: u64, address: u64) -> Seen,
    /// This process has closed its last descriptor of a file.
    pub closed: fn(&Thread, File),
    /// Waits for `work` for up to this many nanoseconds, which may be 0. Returns true if it has
    /// finished or never will. What it wrote must then be visible to the CPU.
    pub wait: fn(device: Device, work: &Work, nanoseconds: u64) -> bool,
}

/// Whether the recording keeps memory contents.
pub fn keeps_contents() -> bool {
    gputape_runtime::options() & builtin::CALLS_ONLY == 0
}

/// Says that the program did something which is not on the tape.
pub fn unrecorded(thread: &Thread, what: &str) {
    thread.note(builtin::UNRECORDED.id, &[what.as_bytes().into()]);
}

/// Says that the program did something which no replay can reproduce.
pub fn unreplayable(thread: &Thread, what: &str) {
    thread.note(builtin::UNREPLAYABLE.id, &[what.as_bytes().into()]);
}
