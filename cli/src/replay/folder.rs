//! Finds the tapes in a folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gputape_host::is_recording;
use gputape_tape::text;

use crate::output::is_tape;

const ENDINGS: [&str; 4] = [".tape", ".tape.gz", ".rd", ".rd.gz"];

/// The same paths, with each folder of tapes replaced by those, in the order of their names.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for path in paths {
        let known = all.len();
        if !path.is_dir() || is_recording(path) {
            all.push(path.clone());
        } else if add(path, &mut all).map(|()| all.len())? == known {
            bail!("{} has no tape in it, and is no recording", text::path(path));
        }
    }
    Ok(all)
}

/// Hidden entries and links to folders are passed over. A damaged tape counts by its name, so that it is missed by no one.
fn add(folder: &Path, all: &mut Vec<PathBuf>) -> Result<()> {
    let entries = folder.read_dir().and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
    let mut entries = entries.with_context(|| format!("cannot read {}", text::path(folder)))?;
    entries.sort_by_key(|entry| entry.file_name());
    for entry in entries {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
        let is_folder = entry.file_type().is_ok_and(|it| it.is_dir());
        if name.starts_with('.') {
            continue;
        } else if is_folder && !is_recording(&path) {
            add(&path, all)?;
        } else if is_folder || is_tape(&path) || ENDINGS.iter().any(|it| name.ends_with(it)) {
            all.push(path);
        }
    }
    Ok(())
}
