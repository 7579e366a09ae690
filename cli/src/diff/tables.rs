//! The lists that come before a `diff`'s findings: changes, times and errors.

use gputape_host::diff::{Change, Drift, Time, What};
use gputape_host::lines;
use gputape_tape::{Shown, text};

use crate::terminal::{BAD, BOLD, GOOD, Paint};

const MAX_CHANGES: usize = 40;
const MAX_DIFF_LINES: usize = 60;
const MAX_TIMES: usize = 12;

fn change(change: &Change, paint: Paint) -> Vec<String> {
    let Change { kind, kernel, reference, against, .. } = change;
    let what = match kind {
        What::Kernel => "name".into(),
        What::Source => "the source of its program".into(),
        What::Options => "build options".into(),
        What::GlobalSize => "global size".into(),
        What::LocalSize => "local size".into(),
        What::Offset => "offset".into(),
        What::Added => "added".into(),
        What::Removed => "removed".into(),
        What::Argument => {
            let name = change.parameter.as_ref().map_or(String::new(), |it| format!(" ({it})"));
            format!("argument {}{name}", change.arg.unwrap_or(0))
        }
    };
    let values = match kind {
        What::Options => format!(": \"{reference}\" -> \"{against}\""),
        _ if [reference, against] == [&Shown::Null; 2] => String::new(),
        _ => format!(": {reference} -> {against}"),
    };
    let launch = match (change.launch, change.against_launch) {
        (Some(launch), _) => format!("launch {launch}"),
        (None, launch) => format!("launch {} of the second tape", launch.unwrap_or(0)),
    };
    let more = if change.count > 1 {
        format!(" ({} launches in all)", change.count)
    } else {
        String::new()
    };
    let mut lines = vec![format!("  {launch}, kernel {kernel}: {what}{values}{more}")];
    let diff = Vec::from_iter(change.diff.iter().flat_map(|diff| diff.lines().skip(2)));
    lines.extend(diff.iter().take(MAX_DIFF_LINES).map(|line| match line.chars().next() {
        Some('-') => format!("    {}", paint.with(BAD, line)),
        Some('+') => format!("    {}", paint.with(GOOD, line)),
        _ => format!("    {line}"),
    }));
    lines.extend(lines::more(diff.len() as u64, MAX_DIFF_LINES));
    lines
}

pub fn changes(changes: &[Change], paint: Paint) -> Vec<String> {
    if changes.is_empty() {
        return vec![
            "\nThey have the same launches, sources, options, sizes and plain arguments.".into(),
        ];
    }
    let mut lines = vec![format!("\n{}", paint.with(BOLD, "Changes"))];
    lines.extend(changes.iter().take(MAX_CHANGES).flat_map(|it| change(it, paint)));
    lines.extend(lines::more(changes.len() as u64, MAX_CHANGES));
    lines
}

pub fn times(times: &[Time], paint: Paint) -> Vec<String> {
    let heading =
        format!("{:>13} {:>10} {:>10} {:>7}  kernel", "launches", "first", "second", "ratio");
    let mut lines =
        vec![format!("\n{}", paint.with(BOLD, "Times, in one replay of each")), heading];
    lines.extend(times.iter().take(MAX_TIMES).map(|Time { kernel, launches, total_ns }| {
        let count = if launches[0] == launches[1] {
            launches[0].to_string()
        } else {
            format!("{} -> {}", launches[0], launches[1])
        };
        let [first, second] =
            total_ns.map(|time| if time == 0 { "-".into() } else { text::duration(time) });
        let ratio = if total_ns.contains(&0) {
            "-".into()
        } else {
            format!("{:.2}", total_ns[1] as f64 / total_ns[0] as f64)
        };
        format!("{count:>13} {first:>10} {second:>10} {ratio:>7}  {kernel}")
    }));
    lines.extend(lines::more(times.len() as u64, MAX_TIMES));
    lines.drain(..if times.is_empty() { 2 } else { 0 });
    lines.push(String::new());
    lines
}

/// The bar has one mark for each power of ten from 1e-10 to 1.
pub fn errors(errors: &[Drift], paint: Paint) -> Vec<String> {
    let heading = format!(
        "{:>8} {:>9} {:>9} {:>9}  {:<10}  kernel",
        "launch", "differ", "largest", "relative", ""
    );
    let row =
        |Drift { launch, kernel, parameter, count, not_finite, max_abs, relative, .. }: &Drift| {
            let bar = if *not_finite != 0 {
                "NaN or Inf".into()
            } else {
                "#".repeat((relative.log10() + 10.0).clamp(0.0, 10.0).ceil() as usize)
            };
            let name = parameter.as_ref().map_or(String::new(), |it| format!(" ({it})"));
            format!(
                "{launch:>8} {count:>9} {max_abs:>9.1e} {relative:>9.1e}  {bar:<10}  {kernel}{name}"
            )
        };
    let title =
        paint.with(BOLD, "Errors, with each side going on from its own results").to_string();
    [title, heading].into_iter().chain(errors.iter().map(row)).chain([String::new()]).collect()
}
