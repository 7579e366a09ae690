//! A profile as tables for a terminal, and as CSV.

use std::collections::BTreeSet;

use anyhow::Result;
use gputape_profile::{Dispatch, Profile, Reading, Value};
use gputape_tape::text;

use super::{Kernel, MAX_GAPS, Summary, bandwidth, number};

/// Columns are set to the right, but for those that `left` lists.
pub fn columns(rows: Vec<Vec<String>>, left: &[usize]) -> String {
    let count = rows.first().map_or(0, Vec::len);
    let width =
        |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0).min(200);
    let widths: Vec<_> = (0..count).map(width).collect();
    let line = |row: &Vec<String>| {
        let cell = |(at, (cell, &width)): (usize, (&String, &usize))| match left.contains(&at) {
            true => format!("{cell:<width$}  "),
            false => format!("{cell:>width$}  "),
        };
        row.iter().zip(&widths).enumerate().map(cell).collect::<String>().trim_end().to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}

fn with_heading(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    [heading.iter().map(|&cell| cell.into()).collect()].into_iter().chain(rows).collect()
}

pub fn summary(summary: &Summary) -> String {
    let Summary { kernels, transfers, idle, .. } = summary;
    let all: u64 = kernels.iter().filter_map(|kernel| Some(kernel.times?[0])).sum();
    let kernel = |Kernel { name, launches, times }: &Kernel| {
        let share =
            times.map(|times| format!("{:.1}%", 100.0 * times[0] as f64 / all.max(1) as f64));
        let times = [0, 1, 2].map(|at| times.map(|times| text::duration(times[at])));
        let cells = times.into_iter().chain([share]).map(|cell| cell.unwrap_or("-".into()));
        [name.to_string(), launches.to_string()].into_iter().chain(cells).collect()
    };
    let clock = summary.clock().replace('_', " ");
    let heading = ["kernel", "launches", &clock, "median", "p99", "share"];
    let mut out = columns(with_heading(&heading, kernels.iter().map(kernel)), &[0]);
    let transfer = |(kind, &[count, bytes, time]): (&&str, &[u64; 3])| {
        let rate =
            bandwidth(bytes, time).map_or("-".into(), |rate| format!("{:.2} GB/s", rate / 1e9));
        vec![kind.to_string(), count.to_string(), text::size(bytes), text::duration(time), rate]
    };
    if !transfers.is_empty() {
        let heading = ["transfer", "count", "size", "device time", "bandwidth"];
        out +=
            &format!("\n{}", columns(with_heading(&heading, transfers.iter().map(transfer)), &[0]));
    }
    if idle.span != 0 {
        out += &format!(
            "\nIn the {}, the device was idle for {} of {}, in {}.\n",
            if idle.is_recorded { "recording" } else { "replay" },
            text::duration(idle.total()),
            text::duration(idle.span),
            text::count(idle.gaps.len() as u64, "gap")
        );
        for (time, call) in idle.gaps.iter().take(MAX_GAPS) {
            out += &format!("{:>10} before call {call}\n", text::duration(*time));
        }
    }
    out + &notes(summary.profile)
}

fn short(number: f64) -> String {
    match number.abs() {
        size if number.fract() == 0.0 || size >= 1000.0 => format!("{number:.0}"),
        0.01.. => format!("{number:.3}"),
        _ => format!("{number:.2e}"),
    }
}

pub fn launches(profile: &Profile) -> String {
    let cell = |reading: &Reading| match (number(&reading.value), reading.spread) {
        (None, _) => "-".into(),
        (Some(value), None) => short(value),
        (Some(value), Some([min, max])) => {
            format!("{} ({}..{})", short(value), short(min), short(max))
        }
    };
    let row = |it: &Dispatch| {
        [it.launch.to_string(), it.kernel.clone()]
            .into_iter()
            .chain(it.readings.iter().map(cell))
            .collect()
    };
    let names = profile.counters.iter().map(|counter| &*counter.name);
    let heading: Vec<_> = ["launch", "kernel"].into_iter().chain(names).collect();
    columns(with_heading(&heading, profile.launches.iter().map(row)), &[1]) + &notes(profile)
}

/// Why values are missing, and how the passes compared.
fn notes(profile: &Profile) -> String {
    let readings = profile.launches.iter().flat_map(|launch| &launch.readings);
    let reasons: BTreeSet<_> = readings.filter_map(reason).collect();
    let mut out: String = reasons.iter().map(|reason| format!("\nUnavailable: {reason}")).collect();
    let passes = text::count(profile.passes as u64, "pass");
    let repeats =
        if profile.repeats > 1 { format!(" run {} times", profile.repeats) } else { String::new() };
    out += &match (profile.results, profile.inconsistent.len() as u64) {
        _ if profile.passes * profile.repeats == 1 => format!("\n{passes}."),
        (0, _) => format!("\n{passes}{repeats}; the tape has no results to compare them by."),
        (results, 0) => format!(
            "\n{passes}{repeats}; each run computed the same {}.",
            text::count(results, "result")
        ),
        (_, calls) => format!(
            "\n{passes}{repeats}; the results of {} changed between runs.",
            text::count(calls, "call")
        ),
    };
    out
}

fn reason(reading: &Reading) -> Option<String> {
    let Value::Unavailable(why) = &reading.value else { return None };
    Some(format!("{}: {why}", reading.name))
}

/// Text that a spreadsheet would take for a formula gets an apostrophe.
fn inert(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.into() }
}

pub fn csv(profile: &Profile) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let suffixes = &["", "_min", "_max"][..if profile.repeats > 1 { 3 } else { 1 }];
    let mut heading = vec!["launch".to_owned(), "kernel".into()];
    for counter in &profile.counters {
        heading.extend(suffixes.iter().map(|suffix| inert(&counter.name) + suffix));
    }
    writer.write_record(heading.iter().map(String::as_str).chain(["unavailable"]))?;
    for launch in &profile.launches {
        let mut row = vec![launch.launch.to_string(), inert(&launch.kernel)];
        for Reading { value, spread, .. } in &launch.readings {
            let cells = [number(value), spread.map(|it| it[0]), spread.map(|it| it[1])];
            row.extend(
                cells[..suffixes.len()]
                    .iter()
                    .map(|it| it.map_or(String::new(), |it| it.to_string())),
            );
        }
        row.push(launch.readings.iter().filter_map(reason).collect::<Vec<_>>().join("; "));
        writer.write_record(row)?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_in_the_csv_stays_text() {
        let time = serde_json::json!({ "name": "device_time", "value": { "Number": 1.0 } });
        let profile = serde_json::json!({
            "device": "", "passes": 1, "repeats": 1, "counters": [], "transfers": [], "busy": [],
            "results": 0, "inconsistent": [], "unlike_tape": 0,
            "launches": [{ "launch": 0, "call": 0, "kernel": "=f(\"a\",1)", "readings": [], "time": time }],
        });
        let csv = super::csv(&serde_json::from_value(profile).unwrap()).unwrap();
        assert_eq!(csv, "launch,kernel,unavailable\n0,\"'=f(\"\"a\"\",1)\",\n");
    }
}
