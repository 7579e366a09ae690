//! What every command that reads a tape does alike.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use gputape_backend_opencl::model::{Event, Model};
use gputape_tape::{Tape, Timeline, text};

use crate::terminal::{self, Progress};

/// Opens whatever can be read, and passes on the remarks about it.
pub fn open(path: &Path) -> Result<Tape> {
    let tape = gputape_host::open(path)?;
    tape.remarks.iter().for_each(terminal::remark);
    Ok(tape)
}

/// Runs a command on a tape. If it fails, it first says what is wrong with the tape, which may be why.
pub fn with(path: &Path, command: impl FnOnce(Rc<Tape>) -> Result<u8>) -> Result<u8> {
    let tape = Rc::new(open(path)?);
    command(tape.clone()).inspect_err(|_| warn_of_problems(&tape, path))
}

/// Gives `see` each event until it returns false, and returns the model as it is then.
pub fn walk(
    tape: &Tape,
    progress: Option<Progress>,
    see: impl FnMut(&Model, Event) -> Result<bool>,
) -> Result<Model> {
    walk_along(tape, tape.timeline(), progress, see)
}

/// The shortest way to a range of calls on which they all get their usual names.
pub fn way_to<'a>(tape: &'a Tape, calls: &Range<u64>) -> Result<Timeline<'a>> {
    let Some(trial) = tape.timeline_for(calls.start) else { return Ok(tape.timeline()) };
    let mut is_known = true;
    walk_along(tape, trial, None, |model, event| {
        if let Event::Enter(call) = event
            && calls.contains(&call.index)
        {
            is_known = model.knows_events(&call, tape.contents());
        }
        Ok(is_known && model.calls() < calls.end)
    })?;
    Ok(tape.timeline_for(calls.start).filter(|_| is_known).unwrap_or_else(|| tape.timeline()))
}

pub fn walk_along(
    tape: &Tape,
    mut timeline: Timeline,
    mut progress: Option<Progress>,
    mut see: impl FnMut(&Model, Event) -> Result<bool>,
) -> Result<Model> {
    let mut model = Model::new(&tape.schema);
    for count in 0u64.. {
        let Some(step) = timeline.next() else { break };
        if let Some(tally) = timeline.passed_over() {
            model.pass_over(tally);
        }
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
