//! Words what a replay of ioctls found, as text and as JSON.

use gputape_ioctl::host::replay::{Cause, Difference, Report, Status, Stop, Survey, Wait};
use gputape_ioctl::kinds;
use gputape_tape::text;
use serde_json::{Value, json};

use crate::lines;
use crate::replay::Request;
use crate::replay::verdict::{MAX_SHOWN, Spread, Totals, warm};
use crate::terminal::{BAD, Paint, WARNING};

pub fn to_json(report: &Report, survey: &Survey) -> Value {
    let difference = |item: &Difference| {
        let kind = match item.unstable {
            None => "memory",
            Some(Cause::Race) => "race",
            Some(Cause::Shared) => "shared",
        };
        let first = item.words.first();
        json!({
            "call": item.call, "name": item.name, "submission": item.submission, "run": item.run, "object": item.object, "kind": kind,
            "size": item.size, "offset": first.map(|word| word.offset), "recorded": first.map(|word| word.recorded),
            "replayed": first.map(|word| word.replayed), "count": item.count,
        })
    };
    let status = |item: &Status| {
        json!({
            "call": item.call, "name": item.name, "kind": "status",
            "recorded": result_name(item.recorded), "replayed": result_name(item.replayed),
        })
    };
    let listed = |unstable| {
        report
            .differences
            .iter()
            .filter(move |item| item.unstable.is_some() == unstable)
            .map(difference)
    };
    let mut value = json!({
        "devices": report.devices,
        "calls": report.calls,
        "launches": 0,
        "submissions": report.submissions,
        "checks": { "match": report.matched, "differ": report.differed, "unstable": report.unstable },
        "statuses_differ": report.statuses_differ,
        "differences": listed(false).chain(report.statuses.iter().map(status)).collect::<Value>(),
        "unstable": listed(true).collect::<Value>(),
        "unreplayable": survey.limits.iter().map(ToString::to_string).collect::<Value>(),
        "runs": report.runs.len(),
        "run_time": Spread::of(warm(&report.runs).iter().copied()).map(Spread::to_json),
        "submission_times": submission_spreads(report).into_iter().map(Spread::to_json).collect::<Value>(),
    });
    if let Some(Stop::Failed(reason)) = &report.stop {
        value["stopped"] = json!({ "reason": reason });
    }
    value
}

pub fn to_text(report: &Report, request: &Request) -> String {
    let paint = request.paint;
    let mut differences: Vec<_> = report.differences.iter().collect();
    differences.sort_by_key(|item| item.unstable.is_some());
    let status = |Status { call, name, recorded, replayed }: &Status| {
        format!(
            "{} call {call}, {name}: recorded {}, replayed {}",
            paint.with(BAD, "DIFFERS"),
            result_name(*recorded),
            result_name(*replayed)
        )
    };
    let all = report
        .statuses
        .iter()
        .map(status)
        .chain(differences.iter().map(|item| describe(item, paint)));
    let mut lines: Vec<_> = all.take(MAX_SHOWN).collect();
    let found = report.differed + report.unstable + report.statuses_differ;
    lines.extend(lines::more(found, MAX_SHOWN));
    if let Some(Stop::Failed(reason)) = &report.stop {
        lines.push(format!("{} {reason}", paint.with(BAD, "STOPPED")));
    }
    if let Some(spread) = request.runs.and(Spread::of(warm(&report.runs).iter().copied())) {
        let spreads =
            if request.wait == Wait::Each { submission_spreads(report) } else { Vec::new() };
        for (index, spread) in spreads.iter().enumerate().take(MAX_SHOWN) {
            lines.push(format!("submission {index}: {spread}"));
        }
        lines.extend(lines::more(spreads.len() as u64, MAX_SHOWN));
        let (runs, total) = (report.runs.len() as u64, warm(&report.runs).iter().sum::<u64>());
        let each = total / (warm(&report.runs).len() as u64 * report.submissions / runs).max(1);
        lines.push(format!(
            "{}: {spread} per run; {} per submission",
            text::count(runs, "run"),
            text::duration(each)
        ));
    }
    let totals = Totals {
        work: lines::work(report.calls, 0, report.submissions),
        matched: report.matched,
        differed: report.differed,
        unstable: report.unstable,
        tolerated: 0,
        statuses: report.statuses_differ,
    };
    lines.push(totals.to_text(paint));
    lines.join("\n")
}

fn describe(item: &Difference, paint: Paint) -> String {
    let Difference { submission, call, name, object, size, .. } = item;
    let run = if item.run == 0 { String::new() } else { format!(" of run {}", item.run) };
    let place = format!("submission {submission}{run} (call {call}, {name}), {object}");
    let values = item.words.first().map_or(String::new(), |word| {
        let count = text::count(item.count, "word");
        format!(
            "at offset {} of {size}, recorded {:#010x}, replayed {:#010x} ({count} in all)",
            word.offset, word.recorded, word.replayed
        )
    });
    let why = match item.unstable {
        None => return format!("{} {place}: {values}", paint.with(BAD, "DIFFERS")),
        Some(Cause::Race) => "it changes from one replay to the next, as a time does",
        Some(Cause::Shared) => {
            "it changed on the tape while the program was running too, so either the program wrote there or this device failed to"
        }
    };
    format!("{} {place}: {values}; {why}", paint.with(WARNING, "unstable"))
}

fn submission_spreads(report: &Report) -> Vec<Spread> {
    let runs = warm(&report.times);
    (0..)
        .map_while(|index| Spread::of(runs.iter().filter_map(|times| times.get(index).copied())))
        .collect()
}

fn result_name(result: i64) -> String {
    let named = kinds::ERRNO.values.iter().find(|(value, _)| *value == result);
    named.map_or(result.to_string(), |(_, name)| name.to_string())
}
