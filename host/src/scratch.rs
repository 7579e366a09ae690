//! Temporary folders for working files.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use gputape_backend_opencl::api::schema::HEADER;
use gputape_tape::{Step, Tape, text};
use tempfile::TempDir;

/// The platform's temporary folder, whatever `TMPDIR` says.
const DEFAULT: &str = if cfg!(target_os = "android") { "/data/local/tmp" } else { "/tmp" };

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot make working files in {}: {}; set TMPDIR to a folder that can be written",
    text::path(folder),
    text::cause(cause)
)]
pub struct ScratchError {
    pub folder: PathBuf,
    pub cause: io::Error,
}

impl ScratchError {
    pub fn new(folder: &Path, cause: io::Error) -> ScratchError {
        // `tempfile` wraps an error with a random path that the user never chose.
        let cause = match cause.kind() {
            _ if cause.get_ref().is_none() => cause,
            io::ErrorKind::StorageFull => io::Error::from_raw_os_error(libc::ENOSPC),
            kind => kind.into(),
        };
        ScratchError { folder: folder.into(), cause }
    }
}

/// A new folder for its owner alone, in `TMPDIR` or the platform's default.
///
/// A locked-down phone may have no such place, so an error should stop only work that needs one.
pub fn scratch() -> Result<TempDir, ScratchError> {
    // Build options name the folder of a program's headers, and drivers disagree on how to quote it.
    let needs_quotes = |c: char| c.is_whitespace() || "\"'\\".contains(c);
    let chosen = env::temp_dir();
    let is_plain =
        chosen.to_str().is_some_and(|name| !name.is_empty() && !name.contains(needs_quotes));
    scratch_in(if is_plain { &chosen } else { DEFAULT.as_ref() })
}

/// Whether a program on the tape includes headers, which a replay must write to a folder.
pub fn has_headers(tape: &Tape) -> bool {
    tape.timeline().any(|step| matches!(step, Step::Note(_, note) if note.kind.name == HEADER.name))
}

/// A new folder for its owner alone, in `parent`.
pub fn scratch_in(parent: &Path) -> Result<TempDir, ScratchError> {
    tempfile::Builder::new()
        .prefix("gputape-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(parent)
        .map_err(|cause| ScratchError::new(parent, cause))
}
