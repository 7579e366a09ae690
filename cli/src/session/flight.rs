//! Delivers the window of a `record --last`, at the end or on request.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gputape_runtime::flight::STRETCHES;
use gputape_runtime::shared::{ControlFile, Folder};
use gputape_tape::{Tape, text};

use super::parts::Parts;
use crate::output::{Destination, cannot_write};
use crate::terminal;

/// Reads the value of `--last`.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = crate::replay::seconds(text.trim());
    let is_sane =
        |last: &Duration| last.as_nanos().try_into().is_ok_and(|last| STRETCHES.contains(&last));
    seconds
        .ok()
        .filter(is_sane)
        .ok_or("write a number of seconds from 0.01 to 1000000, such as 10 or 0.5")
}

/// Whether a folder holds a flight recording.
pub fn is_in(folder: &Path) -> bool {
    let control = ControlFile::open(&Folder::new(folder.as_os_str().as_bytes()), false);
    control.is_ok_and(|control| control.flight.is_on())
}

/// Delivers the window once the program has ended. If that fails, the folder stays.
pub(super) fn finish(parts: Parts, destination: &Destination, quiet: bool) -> Result<()> {
    if parts.was_removed() {
        bail!("no tape was written: the window was in that folder");
    }
    let Err(error) = deliver(parts.path(), destination, quiet) else { return Ok(()) };
    let folder = text::path(parts.keep().parent().unwrap_or(Path::new("")));
    bail!("no tape was written: {}; the window is kept in {folder}", terminal::explain(&error))
}

/// Writes the window of the recording in `parts`, which may still be going on.
pub fn deliver(parts: &Path, destination: &Destination, quiet: bool) -> Result<()> {
    let window = Rc::new(Tape::open(parts)?);
    let draft = destination.draft().with_context(|| cannot_write(&destination.name))?;
    let written = gputape_host::flight::write(&window, draft.as_file().try_clone()?)?;
    destination.accept(draft.path()).with_context(|| cannot_write(&destination.name))?;
    written.remark.iter().for_each(terminal::warn);
    crate::reading::warn_of_problems(&window, &destination.name);
    if !quiet {
        terminal::remark(format_args!(
            "recorded the last {}, {}, in {} ({})",
            text::duration(window.facts.duration()),
            written.work,
            text::path(&destination.name),
            text::size(written.size)
        ));
    }
    Ok(())
}
