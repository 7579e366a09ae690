//! Tells the files of an earlier export, which a new one may replace, from all others.
//!
//! Each exported file is stamped with its size and time, in an extended attribute. A file system
//! that has none gets a [`LEDGER`] in the file's folder.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use gputape_tape::text;
use rustix::fs::{XattrFlags, lgetxattr, lsetxattr};

use super::{refuse_input, unused_name};
use crate::terminal;

const ATTRIBUTE: &str = "user.gputape.export";

/// Each line has a stamp, a space and a file's name. The last line for a name counts.
const LEDGER: &str = ".gputape-export";

fn stamp(file: &Metadata) -> String {
    format!("{}@{}.{:09}", file.len(), file.mtime(), file.mtime_nsec())
}

fn name(path: &Path) -> String {
    text::path(path.file_name().unwrap_or_default().as_ref())
}

/// What is at the place of a new file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found {
    /// Nothing that would be lost.
    Spare,
    /// An earlier export's file, which has been changed since.
    Edited,
}

/// The ledgers that have been read, by their folders.
#[derive(Default)]
pub struct Stamps(HashMap<PathBuf, HashMap<String, String>>);

impl Stamps {
    fn of(&mut self, path: &Path) -> Option<String> {
        let mut value = [0; 64];
        if let Ok(len) = lgetxattr(path, ATTRIBUTE, &mut value) {
            return String::from_utf8(value[..len].into()).ok();
        }
        let ledger = self.0.entry(path.with_file_name(LEDGER)).or_insert_with_key(|ledger| {
            let lines = ledger.is_file().then(|| fs::read_to_string(ledger).ok()).flatten();
            let entry =
                |line: &str| line.split_once(' ').map(|(stamp, name)| (name.into(), stamp.into()));
            lines.unwrap_or_default().lines().filter_map(entry).collect()
        });
        ledger.get(&name(path)).cloned()
    }

    /// Fails unless the file `new` may take the place of `old`.
    pub fn judge(&mut self, new: &Path, old: &Path) -> io::Result<Found> {
        let Ok(found) = old.symlink_metadata() else { return Ok(Found::Spare) };
        refuse_input(old)?;
        let stamped = found.is_file().then(|| self.of(old)).flatten();
        let is_spare = found.is_file()
            && new.is_file()
            && (stamped == Some(stamp(&found)) || found.len() == 0 || has_same_bytes(new, old)?);
        match stamped {
            _ if is_spare => Ok(Found::Spare),
            Some(_) if new.is_file() => Ok(Found::Edited),
            _ if found.is_dir() => Err(io::Error::other("it is a folder")),
            _ => Err(io::Error::other(
                "it is not from an earlier export; name another place, or remove it first",
            )),
        }
    }
}

fn has_same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    if one.metadata()?.len() != other.metadata()?.len() {
        return Ok(false);
    }
    let (mut one, mut other) =
        (BufReader::new(File::open(one)?), BufReader::new(File::open(other)?));
    loop {
        let (left, right) = (one.fill_buf()?, other.fill_buf()?);
        let len = left.len().min(right.len());
        if len == 0 || left[..len] != right[..len] {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(len);
        other.consume(len);
    }
}

/// Puts `new` in the place of `old`, for which [`Stamps::judge`] gave `found`.
pub fn put(new: &Path, old: &Path, found: Found) -> io::Result<()> {
    let stamp = stamp(&new.metadata()?);
    if lsetxattr(new, ATTRIBUTE, stamp.as_bytes(), XattrFlags::empty()).is_err() {
        enter_in_ledger(old, &stamp)?;
    }
    if found == Found::Edited {
        let kept = unused_name(|number| {
            old.with_added_extension(OsString::from(format!("edited{number}")))
        });
        fs::rename(old, &kept)?;
        terminal::warn(format_args!(
            "{} was changed after it was exported, and is kept as {}",
            text::path(old),
            text::path(&kept)
        ));
    }
    fs::rename(new, old)
}

fn enter_in_ledger(path: &Path, stamp: &str) -> io::Result<()> {
    let mut options = File::options();
    options.append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let line = format!("{stamp} {}\n", name(path));
    options.open(path.with_file_name(LEDGER))?.write_all(line.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ledger_stands_in_for_the_attribute() {
        let folder = tempfile::tempdir().unwrap();
        let [new, old] = ["new", "old file"].map(|name| folder.path().join(name));
        fs::write(&new, "new").unwrap();
        fs::write(&old, "exported").unwrap();
        let judge = || Stamps::default().judge(&new, &old).ok();
        assert_eq!(judge(), None);
        enter_in_ledger(&old, &stamp(&old.metadata().unwrap())).unwrap();
        assert_eq!(judge(), Some(Found::Spare));
        fs::write(&old, "edited").unwrap();
        assert_eq!(judge(), Some(Found::Edited));
    }
}
