//! Replays a tape's OpenCL calls, and words the report.

use std::fmt::Write as _;
use std::path::Path;

use anyhow::Result;
use gputape_backend_opencl::replay::{self, Cause, Difference, Options, Outcome, Report};
use gputape_tape::{Tape, text};
use serde_json::{Value, json};

use super::verdict::{DIFFERS, MAX_SHOWN, Totals, Verdict};
use super::{Request, supervisor};
use crate::terminal::{BAD, Paint, WARNING};
use crate::{FAILED, lines};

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
    Verdict { status, text: to_text(report, paint), json: to_json(report), remarks, error: None }
}

fn to_json(report: &Report) -> Value {
    let difference = |difference: &Difference| {
        let kernel = difference.writer.as_ref().and_then(|writer| writer.kernel.as_ref());
        let mut value = json!({
            "call": difference.call,
            "name": difference.name,
            "object": difference.object.map(|name| name.to_string()),
            "kernel": kernel.map(|kernel| &*kernel.0),
            "launch": kernel.map(|kernel| kernel.1),
            "written_by": difference.writer.as_ref().map(|writer| writer.call),
        });
        let details = match &difference.outcome {
            Outcome::Status { recorded, replayed, log } => {
                json!({ "kind": "status", "recorded": recorded.to_json(), "replayed": replayed.to_json(), "build_log": String::from_utf8_lossy(log) })
            }
            Outcome::Unstable(cause) => {
                json!({ "kind": match cause { Cause::Race => "race", Cause::Uninitialised => "uninitialised", Cause::Shared => "shared" } })
            }
            Outcome::Differs(mismatch) => match &mismatch.values {
                None => {
                    json!({ "kind": "memory", "size": mismatch.size, "block": [mismatch.place.start, mismatch.place.end] })
                }
                Some((recorded, replayed, count)) => json!({
                    "kind": "memory", "size": mismatch.size, "offset": mismatch.place.start,
                    "recorded": recorded.to_json(), "replayed": replayed.to_json(), "count": count,
                }),
            },
        };
        details
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, detail)| value[key] = detail.clone());
        value
    };
    let listed = |unstable| {
        report
            .differences
            .iter()
            .filter(|item| matches!(item.outcome, Outcome::Unstable(_)) == unstable)
            .map(difference)
            .collect::<Value>()
    };
    json!({
        "devices": report.devices,
        "calls": report.calls,
        "launches": report.launches,
        "submissions": 0,
        "checks": { "match": report.matched, "differ": report.differed, "unstable": report.unstable },
        "within_tolerance": report.within_tolerance,
        "statuses_differ": report.statuses,
        "differences": listed(false),
        "unstable": listed(true),
        "unreplayable": report.limits.iter().map(ToString::to_string).collect::<Vec<_>>(),
    })
}

fn to_text(report: &Report, paint: Paint) -> String {
    let mut out = String::new();
    // What fails the run comes first, so that it is never among those left out.
    let mut differences: Vec<_> = report.differences.iter().collect();
    differences.sort_by_key(|difference| matches!(difference.outcome, Outcome::Unstable(_)));
    for difference in differences.iter().take(MAX_SHOWN) {
        let _ = writeln!(out, "{}", describe(difference, paint));
    }
    if let Some(more @ 1..) =
        (report.differed + report.unstable + report.statuses).checked_sub(MAX_SHOWN as u64)
    {
        let _ = writeln!(out, "... and {more} more (see --json)");
    }
    let totals = Totals {
        work: lines::work(report.calls, report.launches, 0),
        results: [report.matched, report.differed, report.unstable],
        tolerated: report.within_tolerance,
        statuses: report.statuses,
    };
    out + &totals.to_text(paint)
}

fn describe(difference: &Difference, paint: Paint) -> String {
    let object = difference.object.map_or(String::new(), |object| format!(" of {object}"));
    let call = format!("call {}, {}{object}", difference.call, difference.name);
    let kernel = difference.writer.as_ref().and_then(|writer| writer.kernel.as_ref());
    let writer = match (&difference.writer, kernel) {
        (Some(writer), Some((kernel, launch)))
            if writer.name.contains("Copy") || writer.name.contains("Memcpy") =>
        {
            format!(
                "last written by kernel {kernel} (launch {launch}), through {} (call {})",
                writer.name, writer.call
            )
        }
        (Some(writer), Some((kernel, launch))) => {
            format!("last written by kernel {kernel} (launch {launch}, call {})", writer.call)
        }
        (Some(writer), None) => format!("last written by {} (call {})", writer.name, writer.call),
        (None, _) => "no kernel could have written it".into(),
    };
    match &difference.outcome {
        Outcome::Status { recorded, replayed, log } => {
            let kernel = kernel.map_or(String::new(), |kernel| format!("; kernel {}", kernel.0));
            format!(
                "{} {call}: recorded {recorded}, replayed {replayed}{kernel}{}",
                paint.with(BAD, "DIFFERS"),
                lines::build_log(log)
            )
        }
        Outcome::Unstable(Cause::Race) => format!(
            "{} {call}: it changes from one replay to the next, as in a race; {writer}",
            paint.with(WARNING, "unstable")
        ),
        Outcome::Unstable(Cause::Uninitialised) => format!(
            "{} {call}: it depends on memory that was never initialised; {writer}",
            paint.with(WARNING, "unstable")
        ),
        Outcome::Unstable(Cause::Shared) => format!(
            "{} {call}: part of it changed on the tape while a kernel could write it, and not in the replay, so either the program wrote there or this device failed to; {writer}",
            paint.with(WARNING, "unstable")
        ),
        Outcome::Differs(mismatch) => {
            let place = match &mismatch.values {
                Some((recorded, replayed, count)) => {
                    format!(
                        "at offset {} of {}, recorded {recorded}, replayed {replayed} ({} in all)",
                        mismatch.place.start,
                        mismatch.size,
                        text::count(*count, "value")
                    )
                }
                None => format!(
                    "within bytes {}..{} of {} (record with --keep-results to see values)",
                    mismatch.place.start, mismatch.place.end, mismatch.size
                ),
            };
            format!("{} {call}: {place}; {writer}", paint.with(BAD, "DIFFERS"))
        }
    }
}
