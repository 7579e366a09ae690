//! Words a replay's findings for a person.

use gputape_host::findings::{Checks, Finding, Findings, InvalidAccess, Kind};
use gputape_host::lines;
use gputape_tape::{Shown, text};

use crate::terminal::{BAD, GOOD, Paint, WARNING};

/// The text lists no more findings than this.
pub const MAX_SHOWN: usize = 20;

/// With `is_timed`, it gives the times of a loop.
pub fn findings(findings: &Findings, is_timed: bool, paint: Paint) -> String {
    let mut lines = if is_timed { times(findings) } else { Vec::new() };
    // What fails the run comes first, so that it is never among those left out.
    let listed = findings.differences.iter().chain(&findings.unstable);
    lines.extend(listed.take(MAX_SHOWN).map(|finding| describe(finding, paint)));
    lines.extend(lines::more(
        (findings.differences.len() + findings.unstable.len()) as u64,
        MAX_SHOWN,
    ));
    for InvalidAccess { kernel, reason } in findings.invalid_accesses.iter().take(MAX_SHOWN) {
        let kernel = kernel.as_ref().map_or(String::new(), |kernel| format!(" in kernel {kernel}"));
        lines.push(format!(
            "{}{kernel}: Oclgrind reports: {reason}",
            paint.with(BAD, "INVALID ACCESS")
        ));
    }
    lines.extend(
        findings.stopped.iter().map(|stopped| format!("{} {stopped}", paint.with(BAD, "STOPPED"))),
    );
    lines.extend(findings.checks.map(|checks| totals(findings, checks, paint)));
    lines.extend(findings.reason.iter().map(|reason| inconclusive(reason, paint)));
    lines.join("\n")
}

pub fn inconclusive(reason: &str, paint: Paint) -> String {
    format!("{} {reason}", paint.with(WARNING, "INCONCLUSIVE"))
}

fn times(findings: &Findings) -> Vec<String> {
    let (Some(runs), Some(spread)) = (findings.runs, findings.run_time) else { return Vec::new() };
    let each = findings
        .submission_times
        .as_deref()
        .filter(|_| findings.waits_for_each)
        .unwrap_or_default();
    let mut lines: Vec<_> = each
        .iter()
        .enumerate()
        .take(MAX_SHOWN)
        .map(|(index, spread)| format!("submission {index}: {spread}"))
        .collect();
    lines.extend(lines::more(each.len() as u64, MAX_SHOWN));
    let share = spread.median_ns.checked_div(findings.submissions / runs.max(1));
    let share =
        share.map_or(String::new(), |time| format!("; {} per submission", text::duration(time)));
    lines.push(format!("{}: {spread} per run{share}", text::count(runs, "run")));
    lines
}

fn totals(
    findings: &Findings,
    Checks { matched, differ, unstable }: Checks,
    paint: Paint,
) -> String {
    let work = lines::work(findings.calls, findings.launches, findings.submissions);
    if findings.verdict.is_none() && matched == 0 {
        return format!("Replayed {work}. No result was checked.");
    }
    let shown = |style, count: u64, what: &str| match count {
        0 => format!("0 {what}"),
        _ => paint.with(style, format_args!("{count} {what}")).to_string(),
    };
    let tolerated = match findings.within_tolerance {
        0 => String::new(),
        count => format!(" ({count} within the tolerance)"),
    };
    let statuses = match findings.statuses_differ {
        0 => String::new(),
        count => format!(
            " {}",
            paint.with(BAD, format_args!("{} had another status.", text::count(count, "call")))
        ),
    };
    format!(
        "Replayed {work}. Results: {}{tolerated}, {}, {}.{statuses}",
        shown(GOOD, matched, "matched"),
        shown(BAD, differ, "differed"),
        shown(WARNING, unstable, "inconclusive"),
    )
}

fn writer(finding: &Finding) -> String {
    let Finding { kernel, launch, written_by, writer_name: name, .. } = finding;
    let is_copy = name.contains("Copy") || name.contains("Memcpy");
    match (written_by, kernel.as_ref().zip(*launch)) {
        _ if finding.submission.is_some() => String::new(),
        (Some(call), Some((kernel, launch))) if is_copy => {
            format!(
                "; last written by kernel {kernel} (launch {launch}), through {name} (call {call})"
            )
        }
        (Some(call), Some((kernel, launch))) => {
            format!("; last written by kernel {kernel} (launch {launch}, call {call})")
        }
        (Some(call), None) => format!("; last written by {name} (call {call})"),
        (None, _) => "; no kernel could have written it".into(),
    }
}

fn describe(finding: &Finding, paint: Paint) -> String {
    let (place, writer, differs) = (finding.place(), writer(finding), paint.with(BAD, "DIFFERS"));
    // A kernel driver's words have no type.
    let (noun, value) = (
        if finding.submission.is_some() { "word" } else { "value" },
        |value: &Shown| match value {
            Shown::Unsigned(word) if finding.submission.is_some() => format!("{word:#010x}"),
            value => value.to_string(),
        },
    );
    match &finding.kind {
        Kind::Status { recorded, replayed, build_log } => {
            let kernel = finding
                .kernel
                .as_ref()
                .map_or(String::new(), |kernel| format!("; kernel {kernel}"));
            let log = lines::build_log(build_log.as_bytes());
            format!("{differs} {place}: recorded {recorded}, replayed {replayed}{kernel}{log}")
        }
        Kind::Memory { size, offset, recorded, replayed, count, .. } => format!(
            "{differs} {place}: at offset {offset} of {size}, recorded {}, replayed {} ({} in all){writer}",
            value(recorded),
            value(replayed),
            text::count(*count, noun)
        ),
        Kind::Block { size, block: [start, end] } => format!(
            "{differs} {place}: within bytes {start}..{end} of {size} (record with --keep-results to see values){writer}"
        ),
        Kind::Doubt { kind } => {
            format!("{} {place}: {}{writer}", paint.with(WARNING, "unsure"), kind.summary())
        }
    }
}
