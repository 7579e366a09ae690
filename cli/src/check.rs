//! Words what a `check` found.

use std::path::Path;

use gputape_host::check::{Finding, Kind, Report};
use gputape_host::lines;
use gputape_tape::text;

use crate::replay::text::{MAX_SHOWN, inconclusive};
use crate::terminal::{BAD, GOOD, Paint};

fn describe(finding: &Finding, paint: Paint) -> Vec<String> {
    let Finding { place, kind, element, reason, result, launches, .. } = finding;
    let title = match kind {
        Kind::Nan => "NaN".into(),
        Kind::Inf => "Inf".into(),
        kind => format!("{kind:?}").to_uppercase(),
    };
    let element = element.map_or(String::new(), |it| format!(", element {it}"));
    let mut lines =
        vec![format!("{} {place}{element}", paint.with(BAD, title)), format!("  {reason}")];
    lines.extend(finding.lines.iter().map(|it| format!("  {}:{}: {}", it.file, it.line, it.text)));
    lines.extend(result.iter().map(|result| format!("  it reaches the result of {result}")));
    let more = text::count(launches - 1, "later launch");
    lines.extend((*launches > 1).then(|| format!("  and so it is in {more} of this kernel")));
    lines
}

pub fn to_text(report: &Report, file: &Path, paint: Paint) -> String {
    let shown = report.findings.iter().take(MAX_SHOWN);
    let mut lines = Vec::from_iter(shown.flat_map(|it| describe(it, paint)));
    lines.extend(lines::more(report.findings.len() as u64, MAX_SHOWN));
    let verdict = match report.findings.len() {
        0 => paint.with(GOOD, "no fault found".to_owned()),
        count => paint.with(BAD, text::count(count as u64, "fault")),
    };
    let launches = text::count(report.launches, "launch");
    lines.push(format!("Checked {launches} on {}: {verdict}.", report.device));
    if let Some(launch) = report.first.as_ref().and_then(|first| first.place.launch) {
        let file = text::command(&[file.as_os_str().as_encoded_bytes(), b"\0"].concat());
        lines.push(format!(
            "`gputape show {file} --launch {launch}` has the first one's arguments."
        ));
    }
    lines.extend(report.reason.iter().map(|reason| inconclusive(reason, paint)));
    lines.join("\n")
}
