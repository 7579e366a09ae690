//! Settles a doubt about an edited kernel, with the recorded kernel on the same device as its reference.

use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use gputape_tape::Tape;

use super::{Court, Error, Form, Job, Quiet, Trial};
use crate::baseline::learn;
use crate::findings::{Findings, Verdict};

/// An edit that leaves a result unwritten, or makes it race, differs unless the recorded kernel does so
/// too. `is_own` says that the device is the recorded one.
pub(super) fn hold_to_original(
    tape: &Rc<Tape>,
    job: &Job,
    court: &Court,
    first: Findings,
    is_own: bool,
) -> Result<Findings, Error> {
    let is_in_doubt = first.verdict == Some(Verdict::Inconclusive) && !first.unstable.is_empty();
    if !is_in_doubt || job.edits.is_empty() || tape.has_baseline() {
        return Ok(first);
    }
    let mut quiet = Quiet(&*court.audience);
    let court = &mut court.before(&mut quiet);
    let original = Job {
        edits: Default::default(),
        form: Form::Script,
        runs: None,
        outputs: Vec::new(),
        ..job.clone()
    };
    let path = Path::new(&job.scratch).join("baseline.tape");
    let learned = match learn(
        tape,
        &original,
        court,
        [File::create(&path)?, tempfile::tempfile_in(&job.scratch)?],
    ) {
        Ok(learned) if learned.findings.verdict == Some(Verdict::Match) => learned,
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        _ => return Ok(first),
    };
    let tape = Rc::new(Tape::open(&path).map_err(|error| Error::Refused(error.to_string()))?);
    let job = Job { file: path.into(), ..job.clone() };
    let second = Trial::new(&tape, &job, court).hear()?.findings(&tape, &job);
    // The reference is the device on trial, so it clears an edit only where a replay would clear the device.
    let is_trusted = is_own && learned.racing == 0 && learned.unconfirmed == 0;
    Ok(match second.verdict {
        Some(Verdict::Match) if is_trusted => second,
        Some(Verdict::Differ)
            if second.unstable.is_empty()
                && !second.differences.iter().any(|it| it.order_matters) =>
        {
            second
        }
        _ => first,
    })
}
