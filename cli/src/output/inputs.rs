//! The files that this command reads, which no output of it may replace.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use gputape_tape::text;

/// A file is known by its device and inode, whatever link or spelling leads to it.
struct Input {
    identity: (u64, u64),
    /// What it is to the command, such as "the program itself".
    role: String,
}

fn inputs() -> MutexGuard<'static, Vec<Input>> {
    static INPUTS: Mutex<Vec<Input>> = Mutex::new(Vec::new());
    INPUTS.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Protects a file, or the files of a recording's folder, from every output that is named after this.
pub fn protect(input: impl AsRef<Path>) {
    let (input, name) = (input.as_ref(), text::path(input.as_ref()));
    protect_as(fs::metadata(input), format!("{name}, which this command reads"));
    for entry in fs::read_dir(input).into_iter().flatten().flatten() {
        protect_as(entry.metadata(), format!("part of {name}, which this command reads"));
    }
}

pub fn protect_as(input: io::Result<Metadata>, role: String) {
    if let Some(file) = input.ok().filter(Metadata::is_file) {
        inputs().push(Input { identity: (file.dev(), file.ino()), role });
    }
}

/// Fails if `output` is an input.
pub fn refuse_input(output: &Path) -> io::Result<()> {
    let Ok(file) = fs::metadata(output) else { return Ok(()) };
    match inputs().iter().find(|input| input.identity == (file.dev(), file.ino())) {
        Some(Input { role, .. }) => {
            Err(io::Error::other(format!("it is {role}; name another file")))
        }
        None => Ok(()),
    }
}

/// Starts afresh, for a process that runs several commands.
pub fn forget_inputs() {
    inputs().clear();
}
