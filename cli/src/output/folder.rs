//! Fills an output folder, leaving alone whatever else is in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::{cannot_write, litter, refuse_planted, writable};

/// An empty folder from which files can be renamed into `out`.
pub fn draft_folder(out: &Path) -> Result<tempfile::TempDir> {
    let failed = || cannot_write(out);
    refuse_planted(out).with_context(failed)?;
    if out.exists() && !out.is_dir() {
        bail!("{}: it is not a folder", failed());
    }
    let absolute = std::path::absolute(out).with_context(failed)?;
    let beside = absolute.ancestors().find(|folder| folder.is_dir()).unwrap_or(&absolute);
    let draft = tempfile::Builder::new()
        .prefix(".gputape-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(beside);
    let draft = draft.map_err(|error| std::io::Error::from(error.kind())).with_context(failed)?;
    litter::remove_if_interrupted(draft.path());
    Ok(draft)
}

/// Everything is written aside first, so that a failure leaves the folder as it was.
pub fn fill_folder<R>(out: &Path, write: impl FnOnce(&Path) -> Result<R>) -> Result<R> {
    let (draft, failed) = (draft_folder(out)?, || cannot_write(out));
    let written = write(draft.path()).with_context(failed)?;
    refuse_clashes(draft.path(), out)?;
    move_in(draft.path(), out).with_context(failed)?;
    Ok(written)
}

/// Finds what would stop [`move_in`] halfway: a folder where a file belongs, or one that is read-only.
fn refuse_clashes(new: &Path, out: &Path) -> Result<()> {
    if out.is_dir() {
        writable(out).with_context(|| cannot_write(out))?;
    }
    for entry in fs::read_dir(new)? {
        let entry = entry?;
        let to = out.join(entry.file_name());
        match (to.symlink_metadata().is_ok_and(|found| found.is_dir()), entry.path().is_dir()) {
            (true, true) => refuse_clashes(&entry.path(), &to)?,
            (true, false) => bail!("{}: it is a folder", cannot_write(&to)),
            (false, _) => {}
        }
    }
    Ok(())
}

/// Moves each entry of `new` into `out`, merging folders. A link in the way is replaced, not followed.
fn move_in(new: &Path, out: &Path) -> std::io::Result<()> {
    fs::create_dir_all(out)?;
    for entry in fs::read_dir(new)? {
        let entry = entry?;
        let (from, to) = (entry.path(), out.join(entry.file_name()));
        let is_folder = entry.file_type()?.is_dir();
        match to.symlink_metadata() {
            Ok(found) if is_folder && found.is_dir() => {
                move_in(&from, &to)?;
                continue;
            }
            Ok(_) if is_folder => fs::remove_file(&to)?,
            _ => {}
        }
        fs::set_permissions(
            &from,
            fs::Permissions::from_mode(if is_folder { 0o700 } else { 0o600 }),
        )?;
        fs::rename(from, to)?;
    }
    Ok(())
}
