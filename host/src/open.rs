//! Opens whatever gputape can read.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gputape_runtime::shared;
use gputape_tape::{Error, Tape, text};

use crate::import::{self, Cause};

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", text::path(path))]
pub struct OpenError {
    path: PathBuf,
    cause: Cause,
}

/// Opens a tape, a recording that was cut short, or another tool's trace. A file may be gzipped.
///
/// What the user should know of how it was opened is in [`Tape::remarks`].
pub fn open(path: &Path) -> Result<Tape, OpenError> {
    let opened = match Tape::open(path) {
        Err(Error::NotATape) => import::open(path),
        Ok(tape) if tape.flight.is_some() => {
            return crate::flight::convert(tape)
                .map_err(|error| OpenError { path: path.into(), cause: error.into() });
        }
        opened => opened.map_err(Cause::from),
    };
    let mut tape = opened.map_err(|cause| OpenError { path: path.into(), cause })?;
    if !tape.recovered()
        && let Some(folder) = newer_recording(path)
    {
        tape.remarks.push(format!(
            "a newer recording than {} is unfinished; to read that one, name {}",
            text::path(path),
            text::path(&folder)
        ));
    }
    Ok(tape)
}

/// Whether a folder is an unfinished recording, and so one tape.
pub fn is_recording(folder: &Path) -> bool {
    folder.join(shared::TAPE).is_file()
}

/// The folders of the recordings that are to become this tape, or were to.
pub fn unfinished_recordings(tape: &Path) -> Vec<PathBuf> {
    let prefix = [tape.file_name().unwrap_or_default().as_bytes(), b"."].concat();
    let is_parts = |entry: &std::fs::DirEntry| {
        let name = entry.file_name();
        let middle =
            name.as_bytes().strip_prefix(&*prefix).and_then(|rest| rest.strip_suffix(b".parts"));
        middle.is_some_and(|middle| !middle.contains(&b'.'))
    };
    let beside = tape
        .canonicalize()
        .or_else(|_| std::path::absolute(tape))
        .ok()
        .and_then(|tape| tape.parent()?.read_dir().ok());
    beside.into_iter().flatten().flatten().filter(is_parts).map(|entry| entry.path()).collect()
}

/// The folder of the latest recording that was to replace this tape, and has not.
fn newer_recording(tape: &Path) -> Option<PathBuf> {
    let written = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
    let newest = unfinished_recordings(tape)
        .into_iter()
        .map(|folder| (written(&folder.join(shared::TAPE)), folder))
        .max()?;
    (newest.0 > written(tape)).then_some(newest.1)
}
