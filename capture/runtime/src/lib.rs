//! The part of gputape that runs inside a recorded program. Internal: it may change at any time.
//!
//! [`attach`] joins a recording, and [`Thread::current`] gives a backend the lane to write to.
//! Writing a record takes no lock, allocates nothing and makes no system call while there is room.

#![no_std]

extern crate alloc;

pub mod clock;
mod contents;
mod crew;
pub mod flight;
pub mod fork_handlers;
pub mod imports;
mod lane;
pub mod level;
pub mod linker;
mod local;
mod lock;
pub mod map;
pub mod missed;
mod probe;
mod process;
pub mod samples;
mod settings;
pub mod shared;
mod spare;
pub mod sys;
mod thread;
pub mod window;
pub mod written;

pub use contents::{Keep, Source};
pub use lock::Lock;
pub use probe::{is_mapped, is_readable, on_unreadable};
pub use process::{Backend, attach, folder, is_asked_for, options, window};
pub use thread::{Running, Thread};
