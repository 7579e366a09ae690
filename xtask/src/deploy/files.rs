//! Copies files to and from a device. A copy takes its place only when it is whole.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::FOLDER;
use super::adb::{Adb, quote};
use crate::dist::BINARY;

/// Pushes those of `files` that differ from their namesakes in [`FOLDER`], and returns their names.
pub fn update(adb: &Adb, files: &[PathBuf]) -> Result<Vec<String>> {
    let mut pushed = Vec::new();
    for file in files {
        ensure!(file.is_file(), "there is no file {} to push", file.display());
        let name = file.file_name().unwrap_or_default();
        let path = Path::new(FOLDER).join(name);
        let draft = path.with_added_extension("new");
        let (quoted, quoted_draft) = (quote(&path), quote(&draft));
        let there = adb.shell(&format!("sha256sum 2>/dev/null <{quoted}; true"))?;
        if !there.starts_with(&checksum(file)?) {
            // By renaming, because the old file may be running.
            push(adb, file, &draft)
                .inspect_err(|_| drop(adb.shell(&format!("rm -f {quoted_draft}"))))?;
            adb.shell(&format!("chmod 755 {quoted_draft} && mv -f {quoted_draft} {quoted}"))?;
            pushed.push(name.display().to_string());
        }
    }
    Ok(pushed)
}

pub fn push(adb: &Adb, from: &Path, to: &Path) -> Result<()> {
    // An absolute path cannot be taken for an option, and adb would copy a link as a link.
    let pushed = adb.run([OsStr::new("push"), fs::canonicalize(from)?.as_ref(), to.as_ref()]);
    pushed.map(drop).with_context(|| format!("cannot push {} to the device", from.display()))
}

/// Copies what the folder `from` holds into the folder `to`, and returns the new paths. With
/// `is_recording`, a tape with no work on it replaces no file.
pub fn pull(adb: &Adb, from: &str, to: &Path, is_recording: bool) -> Result<Vec<PathBuf>> {
    let draft = TempDir::with_prefix_in(".pulling-", to)
        .map_err(|error| std::io::Error::from(error.kind()))
        .with_context(|| format!("cannot write in {}", to.display()))?;
    let copy = draft.path().join("copy");
    adb.run([OsStr::new("pull"), from.as_ref(), copy.as_ref()])?;
    let script = "find . -type f -exec sh -c 'sha256sum <\"$0\"' {} \\;";
    let there = adb.shell(&format!("cd {from} && {script}"))?;
    let here = Command::new("sh").args(["-c", script]).current_dir(&copy).output()?.stdout;
    let sums = |text: &str| {
        let mut sums = Vec::from_iter(text.lines().map(|line| line.get(..64).map(str::to_owned)));
        sums.sort();
        sums
    };
    ensure!(
        sums(&there) == sums(&String::from_utf8_lossy(&here)),
        "the copy differs from the original"
    );
    let place = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry?;
        let mut path = to.join(entry.file_name());
        if is_recording
            && path.is_file()
            && !has_work(adb, &Path::new(from).join(entry.file_name()))
        {
            let kept = path;
            let mut names = (1..).map(|number| kept.with_extension(format!("new{number}.tape")));
            path = names.find(|name| !name.exists()).unwrap_or_default();
            eprintln!("{} is left as it was, because this run launched nothing", kept.display());
        }
        // The original is about to be deleted.
        File::open(entry.path())?.sync_all()?;
        fs::rename(entry.path(), &path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    };
    Vec::from_iter(copy.read_dir()?).into_iter().map(place).collect()
}

/// Whether a tape on the device has a launch or a submission.
fn has_work(adb: &Adb, tape: &Path) -> bool {
    let info =
        adb.shell(&format!("{FOLDER}/{BINARY} info --json {}", quote(tape))).unwrap_or_default();
    let info: serde_json::Value = serde_json::from_str(&info).unwrap_or_default();
    ["launches", "submissions"].iter().any(|key| info[key].as_u64() > Some(0))
}

fn checksum(file: &Path) -> Result<String> {
    let output = Command::new("sha256sum")
        .stdin(File::open(file)?)
        .output()
        .context("cannot run sha256sum")?;
    Ok(String::from_utf8_lossy(&output.stdout).get(..64).context("sha256sum gave no sum")?.into())
}
