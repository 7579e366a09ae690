//! What the commands that run a tape share: their options, and the wording of their findings.

pub mod edits;
pub mod folder;
pub mod junit;
pub mod nop;
pub mod text;

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tempfile::TempDir;

/// A temporary folder that goes even if a signal ends the command.
pub fn scratch() -> Result<TempDir> {
    Ok(crate::output::litter::removed_if_interrupted(gputape_host::scratch)?)
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("write a number of seconds")
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    crate::terminal::report(gputape_tape::text::json(serde_json::to_string_pretty(value)?))
}
