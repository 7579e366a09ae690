//! Cuts a tape down to some of its launches, and writes the new tape only if it is right.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use gputape_backend_opencl::script::trim::{Trimmed, choose};
use gputape_backend_opencl::script::{Access, KernelChoice, Launch, Script, Use};
use gputape_tape::{Tape, text};

use crate::baseline::learn;
use crate::findings::{Findings, Verdict};
use crate::trial::{self, Court, Cut, Form, Job, Quiet, Trial, script_for};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Trial(#[from] trial::Error),
    #[error("it has {}, counted from 0, and none of them is among those chosen", text::count(*.0, "launch"))]
    NoneChosen(u64),
    #[error("launch {0} never ran, because an event that it waited for failed or was never set")]
    NeverRan(u64),
    #[error("{0}; use a driver that can run it, with --device")]
    Stopped(String),
    #[error(transparent)]
    Unproven(#[from] Unproven),
}

/// A new tape does not give its own results in another process.
#[derive(Debug, thiserror::Error)]
pub enum Unproven {
    #[error(
        "{0} holds other bytes in each process, as when a buffer keeps addresses, and no tape can store those"
    )]
    Input(String),
    #[error(
        "the new tape fails in another process ({0}), as it does when a buffer keeps addresses or a kernel reaches past its arguments"
    )]
    Fails(String),
}

pub enum Outcome {
    /// With remarks for the user.
    Written(Trimmed, Vec<String>),
    /// The device contradicts the tape, or may, so its memory is not worth keeping.
    Rejected(Box<Findings>),
}

/// Writes the launches that pass both choices to the file at `out`.
pub fn launches(
    tape: &Rc<Tape>,
    job: &Job,
    court: &mut Court,
    (range, kernels): (Range<u64>, &[KernelChoice]),
    out: &Path,
) -> Result<Outcome, Error> {
    if !tape.facts.has_contents() {
        return Err(trial::Error::CallsOnly.into());
    }
    let job = Job { form: Form::Script, ..job.with_kept_tolerance(tape) };
    let script = script_for(tape, &job).map_err(trial::Error::from)?;
    let named = script.kernels_chosen(kernels).map_err(trial::Error::from)?;
    let kept = choose(&script, |launch: &Launch| {
        range.contains(&launch.number) && named.contains(&launch.kernel)
    });
    let ran: HashSet<_> = script.launches().map(|launch| launch.number).collect();
    let never_ran =
        (range.start..range.end.min(script.launch_count)).find(|number| !ran.contains(number));
    let Some(last_launch) =
        script.steps[..kept.len()].iter().rposition(|step| step.launch().is_some())
    else {
        return Err(never_ran
            .filter(|_| kernels.is_empty())
            .map_or(Error::NoneChosen(script.launch_count), Error::NeverRan));
    };
    let mut remarks = Vec::from_iter(
        never_ran.filter(|_| kernels.is_empty()).map(|number| Error::NeverRan(number).to_string()),
    );

    // Any later result may be the first to show that the device got the chosen launches wrong. If the
    // device cannot get that far, it stops after them, and if it cannot run the last, before that one.
    let last_result =
        script.steps.iter().rposition(|step| step.subject.is_some()).map_or(0, |index| index + 1);
    let mut cuts = vec![
        (kept.len(), last_result.max(kept.len())),
        (kept.len(), kept.len()),
        (last_launch + 1, last_launch),
    ];
    cuts.dedup();
    let mut first_stop = None;
    for (kept_len, len) in cuts {
        let job = Job {
            trim: Some(Cut { kept: kept[..kept_len].into(), len, out: out.into() }),
            ..job.clone()
        };
        let mut hearing = Trial::new(tape, &job, court).hear()?;
        let (findings, Some(mut trimmed)) = (hearing.findings(tape, &job), hearing.trimmed.take())
        else {
            first_stop = first_stop.or(hearing.stopped);
            continue;
        };
        if findings.verdict == Some(Verdict::Differ) || !findings.unstable.is_empty() {
            return Ok(Outcome::Rejected(findings.into()));
        }
        remarks.extend(findings.remarks);
        if len == last_launch {
            let reason = first_stop.map(|stopped| stopped.reason).unwrap_or_default();
            remarks.push(format!(
                "{reason} with the last launch, so the new tape has its inputs and no result"
            ));
            return Ok(Outcome::Written(trimmed, remarks));
        } else if let Some(stopped) = first_stop {
            remarks.push(format!(
                "{stopped}, so the results after the chosen launches were not checked"
            ));
        } else if findings.is_unchecked {
            remarks.push(
                "the tape has no result to check this device by, so the new tape trusts it".into(),
            );
        }
        let varying = |court: &mut Court| varying_input(tape, &job, court, &script, &trimmed);
        prove(out, &Job { trim: None, ..job.clone() }, court, varying)??;
        trimmed.size = out.metadata().map_err(trial::Error::from)?.len();
        return Ok(Outcome::Written(trimmed, remarks));
    }
    Err(Error::Stopped(first_stop.map(|stopped| stopped.to_string()).unwrap_or_default()))
}

/// Trims once more, in a process with other addresses, and names an input that then has other bytes.
fn varying_input(
    tape: &Rc<Tape>,
    job: &Job,
    court: &mut Court,
    script: &Script,
    first: &Trimmed,
) -> Result<Option<String>, trial::Error> {
    let Some(cut) = job.trim.clone() else { return Ok(None) };
    let kept_len = cut.kept.len();
    let spare = tempfile::NamedTempFile::new_in(&job.scratch)?;
    let job =
        Job { trim: Some(Cut { len: kept_len, out: spare.path().into(), ..cut }), ..job.clone() };
    let again = Trial { is_shifted: true, ..Trial::new(tape, &job, court) }
        .hear()?
        .trimmed
        .unwrap_or_default();
    // Any order of atomics leaves memory that is worth keeping.
    let mut unordered = HashSet::new();
    for step in &script.steps[..kept_len] {
        let (uses, root) = (step.uses(), |used: &Use| script[used.memory].root);
        if step.launch().is_some_and(|launch| script.order_matters(launch))
            || uses.iter().any(|used| unordered.contains(&root(used)))
        {
            unordered.extend(uses.iter().filter(|used| used.access == Access::Writes).map(root));
        }
    }
    let unordered = script.memories.iter().filter(|memory| unordered.contains(&memory.root));
    let unordered: HashSet<_> = unordered.map(|memory| memory.name.to_string()).collect();
    let unlike = first.inputs.iter().zip(&again.inputs).filter(|(one, other)| one != other);
    Ok(unlike.map(|((name, _), _)| name).find(|name| !unordered.contains(*name)).cloned())
}

/// Replays a new tape in another process. If some of its bytes vary though its inputs do not, it gets a
/// baseline. `varying_input` names an input that does.
pub(crate) fn prove(
    path: &Path,
    job: &Job,
    court: &Court,
    varying_input: impl FnOnce(&mut Court) -> Result<Option<String>, trial::Error>,
) -> Result<Result<(), Unproven>, trial::Error> {
    let mut quiet = Quiet(&*court.audience);
    let (court, job) = (
        &mut court.before(&mut quiet),
        &Job {
            file: path.into(),
            checking: trial::Checking::On,
            free: Vec::new(),
            tolerance: None,
            ..job.clone()
        },
    );
    let tape = Rc::new(Tape::open(path).map_err(|error| trial::Error::Refused(error.to_string()))?);
    let mut findings =
        Trial { is_shifted: true, ..Trial::new(&tape, job, court) }.hear()?.findings(&tape, job);
    if findings.verdict == Some(Verdict::Match) || findings.is_unchecked {
        return Ok(Ok(()));
    } else if let Some(name) = varying_input(court)? {
        return Ok(Err(Unproven::Input(name)));
    } else if findings.verdict == Some(Verdict::Inconclusive) {
        let mut settled = tempfile::tempfile_in(&job.scratch)?;
        findings =
            learn(&tape, job, court, [settled.try_clone()?, tempfile::tempfile_in(&job.scratch)?])?
                .findings;
        if findings.verdict == Some(Verdict::Match) {
            io::Seek::rewind(&mut settled)
                .and_then(|()| io::copy(&mut settled, &mut File::create(path)?))?;
            return Ok(Ok(()));
        }
    }
    let wrong = findings.differences.iter().chain(&findings.unstable).next();
    let wrong = wrong
        .map(|first| format!("{} has other bytes", first.object.as_deref().unwrap_or("a result")));
    let invalid = findings.invalid_accesses.first().map(|access| access.reason.clone());
    Ok(Err(Unproven::Fails(
        findings.stopped.map(|it| it.reason).or(wrong).or(invalid).unwrap_or_default(),
    )))
}
