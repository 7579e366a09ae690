//! What every command that reads a tape does alike.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use gputape_tape::{Tape, text};

use crate::terminal;

/// Opens whatever can be read, and passes on the remarks about it. No later output can replace it.
pub fn open(path: &Path) -> Result<Tape> {
    let tape = gputape_host::open(path)?;
    crate::output::protect(path);
    // The rest of a tape whose recorder was killed.
    gputape_host::unfinished_recordings(path)
        .iter()
        .filter(|_| tape.recovered())
        .for_each(crate::output::protect);
    tape.remarks.iter().for_each(terminal::remark);
    Ok(tape)
}

/// Runs a command on a tape. If it fails, it first says what is wrong with the tape, which may be why.
pub fn with(path: &Path, command: impl FnOnce(Rc<Tape>) -> Result<u8>) -> Result<u8> {
    let tape = Rc::new(open(path)?);
    command(tape.clone()).inspect_err(|_| warn_of_problems(&tape, path))
}

/// Says what is wrong with the tape, as far as it has been read.
pub fn warn_of_problems(tape: &Tape, path: &Path) {
    for problem in tape.problems() {
        terminal::warn(format_args!("{} is incomplete: {problem}", text::path(path)));
    }
}
