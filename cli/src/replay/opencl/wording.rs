//! Words what a replay of OpenCL calls found, as text and as JSON.

use std::fmt::Write as _;

use gputape_backend_opencl::replay::{Cause, Difference, Outcome, Report};
use gputape_tape::text;
use serde_json::{Value, json};

use crate::lines;
use crate::replay::verdict::{MAX_SHOWN, Totals};
use crate::terminal::{BAD, Paint, WARNING};

pub fn to_json(report: &Report) -> Value {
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
        lines::add_keys(&mut value, &details);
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

pub fn to_text(report: &Report, paint: Paint) -> String {
    let mut out = String::new();
    // What fails the run comes first, so that it is never among those left out.
    let mut differences: Vec<_> = report.differences.iter().collect();
    differences.sort_by_key(|difference| matches!(difference.outcome, Outcome::Unstable(_)));
    for difference in differences.iter().take(MAX_SHOWN) {
        let _ = writeln!(out, "{}", describe(difference, paint));
    }
    if let Some(more) = lines::more(report.differed + report.unstable + report.statuses, MAX_SHOWN)
    {
        let _ = writeln!(out, "{more}");
    }
    let totals = Totals {
        work: lines::work(report.calls, report.launches, 0),
        matched: report.matched,
        differed: report.differed,
        unstable: report.unstable,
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
