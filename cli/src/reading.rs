//! What every command that reads a tape does alike.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use gputape_backend_opencl::model::{Event, Model};
use gputape_runtime::shared;
use gputape_tape::{Error, Tape, Timeline, text};

use crate::terminal::{self, Progress};

/// Opens a tape, a recording that was cut short, or a file in a format that can be imported.
pub fn open(path: &Path) -> Result<Tape> {
    let tape = open_quietly(path)?;
    if !tape.recovered()
        && let Some(folder) = newer_recording(path)
    {
        terminal::remark(format_args!(
            "a newer recording than {} is unfinished; to read that one, name {}",
            text::path(path),
            text::path(&folder)
        ));
    }
    Ok(tape)
}

/// Runs a command on a tape. If it fails, it first says what is wrong with the tape, which may be why.
pub fn with(path: &Path, command: impl FnOnce(Rc<Tape>) -> Result<u8>) -> Result<u8> {
    let tape = Rc::new(open(path)?);
    command(tape.clone()).inspect_err(|_| warn_of_problems(&tape, path))
}

pub fn open_quietly(path: &Path) -> Result<Tape> {
    let tape = match Tape::open(path) {
        Err(Error::NotATape) => crate::import::open(path),
        opened => opened.map_err(|error| error.to_string()),
    };
    tape.map_err(|error| anyhow!("cannot read {}: {error}", text::path(path)))
}

/// The folders of the recordings that are to become this tape, or were to.
pub fn unfinished(tape: &Path) -> Vec<PathBuf> {
    let prefix = [tape.file_name().unwrap_or_default().as_bytes(), b"."].concat();
    let is_parts = |entry: &std::fs::DirEntry| {
        let name = entry.file_name();
        let middle =
            name.as_bytes().strip_prefix(&*prefix).and_then(|rest| rest.strip_suffix(b".parts"));
        middle.is_some_and(|middle| !middle.contains(&b'.'))
    };
    let beside = tape
        .canonicalize()
        .or_else(|_| std::path::absolute(tape))
        .ok()
        .and_then(|tape| tape.parent()?.read_dir().ok());
    beside.into_iter().flatten().flatten().filter(is_parts).map(|entry| entry.path()).collect()
}

/// The folder of the latest recording that was to replace this tape, and has not.
fn newer_recording(tape: &Path) -> Option<PathBuf> {
    let written = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
    let newest = unfinished(tape)
        .into_iter()
        .map(|folder| (written(&folder.join(shared::TAPE)), folder))
        .max()?;
    (newest.0 > written(tape)).then_some(newest.1)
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
