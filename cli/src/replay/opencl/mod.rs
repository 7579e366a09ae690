//! Replays a tape's OpenCL calls.

mod wording;

use std::path::Path;

use anyhow::Result;
use gputape_backend_opencl::replay::{self, Cause, Options, Outcome, Report};
use gputape_tape::Tape;

use super::verdict::{DIFFERS, Verdict};
use super::{Request, supervisor};
use crate::FAILED;
use crate::terminal::Paint;

pub fn run(tape: &Tape, request: &Request) -> Result<Verdict> {
    let options =
        Options { device: request.device, tolerance: request.tolerance, scratch: request.scratch };
    let outcome = supervisor::run(request, &tape.schema, |progress| {
        match replay::replay(tape, &options, progress) {
            Ok(report) => conclude(tape, &report, request.paint),
            Err(refusal) => Verdict::refused(tape, refusal),
        }
    })?;
    Ok(outcome.unwrap_or_else(|stopped| Verdict::stopped(&stopped, request.paint)))
}

/// Replaces the request in `file` with its answer.
pub fn later_pass(tape: &Tape, request: &Request, file: &Path) -> Result<u8> {
    // SAFETY: no memory is passed. This process has no use once the one that asked has gone.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    let asked = std::fs::read(file)?;
    let options = Options { device: request.device, tolerance: None, scratch: request.scratch };
    let work =
        |progress: &mut supervisor::Reporter| replay::later_pass(tape, &options, asked, progress);
    match supervisor::run(request, &tape.schema, work)? {
        Ok(Some(answer)) => Ok(std::fs::write(file, answer).map(|()| 0)?),
        _ => Ok(FAILED),
    }
}

pub fn conclude(tape: &Tape, report: &Report, paint: Paint) -> Verdict {
    let mut remarks = Verdict::remarks_on(tape, &report.limits);
    remarks.extend(report.remarks.iter().cloned());
    if report
        .differences
        .iter()
        .any(|item| matches!(item.outcome, Outcome::Unstable(Cause::Uninitialised)))
        && !tape.facts.keeps_results()
    {
        remarks.push("an uninitialised byte leaves its whole 64 KiB block unchecked; record with --keep-results to check the rest of it".into());
    }
    if !tape.facts.has_contents() {
        remarks.push("the tape was recorded with --calls-only, so kernels ran on zeros and no result was checked".into());
    }
    let status = if report.differs() {
        DIFFERS
    } else if tape.is_damaged() || report.launches_left_out != 0 {
        FAILED
    } else {
        0
    };
    let (text, json) = (wording::to_text(report, paint), wording::to_json(report));
    Verdict { status, text, json, remarks, error: None }
}
