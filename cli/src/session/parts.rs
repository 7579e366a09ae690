//! The folder that holds a recording until it is finished.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use gputape_host::ScratchError;
use gputape_runtime::shared::{self, Heading};
use gputape_tape::{Recorder, text};
use tempfile::TempDir;

use crate::output::{Destination, cannot_write, without_path};
use crate::terminal;

/// Removed when it is dropped. If the recorder is killed, it stays, and every command reads it.
pub struct Parts(TempDir);

impl Parts {
    /// Starts a recording beside its destination, or failing that in the temporary folder: not every
    /// file system can share a mapping.
    pub fn start(
        destination: Option<&Destination>,
        heading: &Heading,
    ) -> Result<(Parts, Recorder)> {
        let name = destination
            .and_then(|destination| destination.name.file_name())
            .map_or(&b"gputape"[..], OsStrExt::as_bytes);
        let prefix = OsString::from_vec([&name[..name.len().min(200)], b"."].concat());
        let start_in = |folder: &Path| {
            let owner_only = fs::Permissions::from_mode(0o700);
            let parts = tempfile::Builder::new()
                .prefix(&prefix)
                .suffix(".parts")
                .permissions(owner_only)
                .tempdir_in(std::path::absolute(folder)?);
            let parts = parts.map_err(without_path)?;
            let mut recorder = Recorder::start(parts.path(), heading)?;
            recorder.weigh = gputape_host::backends::weigh;
            Ok::<_, io::Error>((Parts(parts), recorder))
        };
        let cannot_map = |error: &io::Error| {
            matches!(error.raw_os_error(), Some(libc::ENODEV | libc::EINVAL | libc::EOPNOTSUPP))
        };
        if let Some(destination) = destination.filter(|it| it.file.is_some()) {
            match start_in(&destination.folder()) {
                Err(error) if cannot_map(&error) => {}
                started => return started.with_context(|| cannot_write(&destination.name)),
            }
        }
        let temporary = std::env::temp_dir();
        Ok(start_in(&temporary).map_err(|error| ScratchError::new(&temporary, error))?)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Makes the unfinished tape readable under its final name, unless a file is there already.
    pub fn show_at(&self, destination: &Destination) {
        let (Some(file), tape) = (&destination.file, self.path().join(shared::TAPE)) else {
            return;
        };
        // Android forbids hard links. The tape's start names this folder, so a copy of that will do.
        let copy = |_| {
            let mut start = File::options().write(true).create_new(true).mode(0o600).open(file)?;
            io::copy(&mut File::open(&tape)?, &mut start).map(drop)
        };
        // With neither, a killed recorder's tape is read by naming this folder.
        let _ = fs::hard_link(&tape, file).or_else(copy);
    }

    /// Leaves the folder where it is, and returns the path of its tape.
    pub fn keep(self) -> std::path::PathBuf {
        self.0.keep().join(shared::TAPE)
    }

    /// Whether someone, such as the program, has deleted the tape from the folder.
    pub fn was_removed(&self) -> bool {
        !self.path().join(shared::TAPE).exists()
    }

    /// Puts the tape in its place, if `finished` says that it has been ended. `tape` is the open file.
    pub fn deliver<T>(
        self,
        finished: io::Result<T>,
        mut tape: &File,
        destination: &Destination,
    ) -> io::Result<T> {
        let finished = finished?;
        if self.was_removed() {
            return destination
                .replace(|mut copy| io::copy(&mut tape, &mut copy))
                .map(|_| finished);
        }
        if let Err(error) = destination.accept(&self.path().join(shared::TAPE)) {
            terminal::warn(format_args!("the recording is kept as {}", text::path(&self.keep())));
            return Err(error);
        }
        Ok(finished)
    }
}
