//! Fills an output folder, leaving alone whatever else is in it.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::exported::{self, Found, Stamps};
use super::{cannot_write, litter, refuse_planted, without_path, writable};

/// An empty folder from which files can be renamed into `out`.
pub fn draft_folder(out: &Path) -> Result<tempfile::TempDir> {
    let failed = || cannot_write(out);
    refuse_planted(out).with_context(failed)?;
    if out.exists() && !out.is_dir() {
        bail!("{}: it is not a folder", failed());
    }
    let absolute = std::path::absolute(out).with_context(failed)?;
    let beside = absolute.ancestors().find(|folder| folder.is_dir()).unwrap_or(&absolute);
    let mut builder = tempfile::Builder::new();
    builder.prefix(".gputape-").permissions(fs::Permissions::from_mode(0o700));
    let draft = litter::removed_if_interrupted(|| builder.tempdir_in(beside));
    draft.map_err(without_path).with_context(failed)
}

/// Fails as [`fill_folder`] would for new files of these names, and writes nothing.
pub fn try_folder(out: &Path, names: &[&str]) -> Result<()> {
    let draft = draft_folder(out)?;
    names.iter().try_for_each(|name| fs::write(draft.path().join(name), name))?;
    Plan::default().add(draft.path(), out)
}

/// Everything is written aside first, so that a failure leaves the folder as it was.
pub fn fill_folder<R>(out: &Path, write: impl FnOnce(&Path) -> Result<R>) -> Result<R> {
    let (draft, failed) = (draft_folder(out)?, || cannot_write(out));
    let written = write(draft.path()).with_context(failed)?;
    let mut plan = Plan::default();
    plan.add(draft.path(), out)?;
    plan.carry_out(out).with_context(failed)?;
    Ok(written)
}

/// How a draft is merged into a folder. Making it finds all that could stop that halfway.
#[derive(Default)]
struct Plan {
    stamps: Stamps,
    /// Those that are yet to be made, each after its parent.
    folders: Vec<PathBuf>,
    files: Vec<(PathBuf, PathBuf, Found)>,
}

impl Plan {
    fn add(&mut self, new: &Path, out: &Path) -> Result<()> {
        if out.is_dir() {
            writable(out).with_context(|| cannot_write(out))?;
        }
        for entry in fs::read_dir(new)? {
            let entry = entry?;
            let (from, to) = (entry.path(), out.join(entry.file_name()));
            // A link in the way is never followed.
            if from.is_dir() && to.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                self.add(&from, &to)?;
                continue;
            }
            let found = self.stamps.judge(&from, &to).with_context(|| cannot_write(&to))?;
            if from.is_dir() {
                self.folders.push(to.clone());
                self.add(&from, &to)?;
            } else {
                self.files.push((from, to, found));
            }
        }
        Ok(())
    }

    fn carry_out(self, out: &Path) -> std::io::Result<()> {
        fs::create_dir_all(out)?;
        for folder in self.folders {
            fs::DirBuilder::new().mode(0o700).create(folder)?;
        }
        for (from, to, found) in self.files {
            fs::set_permissions(&from, fs::Permissions::from_mode(0o600))?;
            exported::put(&from, &to, found)?;
        }
        Ok(())
    }
}
