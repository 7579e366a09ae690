//! Other tools' formats.

pub mod rd;
pub mod thneed;

use std::io;

use gputape_ioctl::host::Scene;
use gputape_tape::{Origin, Step, Tape};

use crate::model::{Gpu, Model, Space, Submission};

/// What an export wrote.
#[derive(Default)]
pub struct Exported {
    pub submissions: u64,
    pub buffers: u64,
    /// How many of those the tape does not have all the contents of.
    pub missing: u64,
}

/// A submission that has commands, and the state that it met.
struct Moment<'a> {
    index: u64,
    origin: Origin,
    gpu: Gpu,
    submission: &'a Submission,
    space: Space<'a>,
    /// Whether nothing at all lies between it and the last.
    follows_at_once: bool,
}

/// The driver takes no longer command buffer.
const LONGEST_BUFFER: u64 = 0xf_ffff * 4;

fn export(tape: &Tape, mut write: impl FnMut(Moment) -> io::Result<()>) -> io::Result<Exported> {
    if !tape.facts.has_contents() {
        return Err(io::Error::other(
            "the tape has no command buffers: record without --calls-only",
        ));
    }
    let (mut scene, mut model, mut done) =
        (Scene::default(), Model::default(), Exported::default());
    let mut last = None;
    for step in tape.timeline() {
        match step {
            Step::Note(origin, note) => {
                scene.see(origin, &note, tape.contents()).map_err(io::Error::other)?;
                model.see(&note, &scene);
                last = None;
            }
            Step::Enter(call) if Submission::is_made_by(&call) => {
                let submission = Submission::of(&call, tape.contents());
                let Some(submission) = submission.filter(|it| it.buffers().next().is_some()) else {
                    continue;
                };
                let space = model.space(submission.file, &scene);
                for buffer in submission.buffers() {
                    let found =
                        space.read(buffer.gpuaddr, buffer.size.min(LONGEST_BUFFER) as usize);
                    done.buffers += 1;
                    done.missing += u64::from((found.len() as u64) < buffer.size);
                }
                write(Moment {
                    index: done.submissions,
                    origin: call.origin,
                    gpu: model.gpu,
                    submission: &submission,
                    space,
                    follows_at_once: last.replace(submission.file) == Some(submission.file),
                })?;
                done.submissions += 1;
            }
            _ => {}
        }
    }
    match done.submissions {
        0 => Err(io::Error::other("the tape has no KGSL submissions")),
        _ => Ok(done),
    }
}
