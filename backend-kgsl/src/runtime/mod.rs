//! KGSL's part of `gputape model` and `gputape run`.
//!
//! A model does not repeat the recorded submissions. Their launches are lifted out, each with its
//! shader and constants, and linked into one new command buffer, at whatever addresses the driver gives.
//! So a step has none of the program's signals or waits, and a model can share a process with others.
//!
//! | module | its job |
//! |---|---|
//! | [`history`] | Reads a recording's launches, and what the program and the GPU wrote around them |
//! | [`transfers`] | Infers uploads and downloads, for which a program makes no call |
//! | [`probe`] | Finds their true sizes on the device |
//! | [`recording`] | Shows all that to the code that cuts a model |
//! | [`link`], [`network`], [`tape`] | A model's commands, the model as a whole, and its tape |
//! | [`machine`], [`stepper`], [`c`] | Run it, here or in C |

pub mod c;
mod history;
mod link;
mod machine;
mod network;
mod probe;
mod recording;
mod stepper;
mod tape;
mod transfers;

use std::ops::Range;

pub use self::recording::Frames;
pub use self::stepper::Stepper;

/// Some bytes of one of the objects that launches use, which are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Region {
    memory: usize,
    start: u64,
    len: u64,
}

impl Region {
    /// What is left of it after some bytes.
    fn after(self, skipped: u64) -> Region {
        let skipped = skipped.min(self.len);
        Region { start: self.start + skipped, len: self.len - skipped, ..self }
    }

    fn bytes(self) -> Range<usize> {
        self.start as usize..(self.start + self.len) as usize
    }
}
