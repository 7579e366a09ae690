//! Keeps some of a tape's submissions, for `trim` and for `record --launches`.

use std::fs::File;
use std::ops::Range;

use anyhow::{Result, anyhow, bail};
use gputape_ioctl::host;
use gputape_tape::{Tape, text};

use crate::terminal;

/// Returns what it wrote, and the size of that.
pub fn submissions(tape: &Tape, range: Range<u64>, file: &File) -> Result<(String, u64)> {
    if tape.facts.options & gputape_core::builtin::TRACK_WRITES != 0 {
        bail!("with --track-writes, a tape lacks what earlier submissions left; record without it");
    }
    let trimmed = host::trim::trim(tape, gputape_host::BACKENDS, range, file.try_clone()?)
        .map_err(|cause| anyhow!(cause))?;
    if let Some(first) = trimmed.unseen.first() {
        let objects = text::count(trimmed.unseen.len() as u64, "object");
        terminal::warn(format_args!(
            "the program did not have {objects} mapped, such as {first}, so what earlier submissions wrote there is missing"
        ));
    }
    Ok((text::count(trimmed.submissions, "submission"), trimmed.size))
}
