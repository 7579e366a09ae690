//! What every command that reads a tape does alike.

use std::path::Path;

use anyhow::{Result, anyhow};
use gputape_backend_opencl::model::{Event, Model};
use gputape_tape::{Tape, text};

use crate::terminal::{self, Progress};

pub fn open(path: &Path) -> Result<Tape> {
    Tape::open(path).map_err(|error| anyhow!("cannot read {}: {error}", text::path(path)))
}

/// Gives `see` each event until it returns false, and returns the model as it is then.
pub fn walk(
    tape: &Tape,
    mut progress: Option<Progress>,
    mut see: impl FnMut(&Model, Event) -> Result<bool>,
) -> Result<Model> {
    let (mut model, mut timeline) = (Model::new(&tape.schema), tape.timeline());
    for count in 0u64.. {
        let Some(step) = timeline.next() else { break };
        if let Some(event) = model.step(step, tape.contents())
            && !see(&model, event)?
        {
            break;
        }
        if let Some(progress) = progress.as_mut().filter(|_| count % 4096 == 0) {
            let (done, total) = timeline.progress();
            progress.set(done, total);
        }
    }
    Ok(model)
}

/// Says what is wrong with the tape, as far as it has been read.
pub fn warn_of_problems(tape: &Tape, path: &Path) {
    for problem in tape.problems() {
        terminal::warn(format_args!("{} is incomplete: {problem}", text::path(path)));
    }
}
