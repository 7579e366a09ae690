//! Words what a `diff` found.

pub mod sides;
mod tables;

use std::collections::HashMap;

use gputape_host::diff::{Finding, Kind, Plan, Report, SIDES, Values};
use gputape_host::lines;
use gputape_tape::text;

use crate::replay::text::{MAX_SHOWN, inconclusive};
use crate::terminal::{BAD, GOOD, Paint, WARNING};

fn summary(values: &Values) -> String {
    let figures = [
        values.max_abs.map(|apart| format!("{apart:.3e} absolute")),
        values.max_rel.map(|apart| format!("{apart:.3e} relative")),
        values.max_ulp.map(|ulps| text::count(ulps, "ULP")),
    ];
    let figures: Vec<_> = figures.into_iter().flatten().collect();
    let distance = if figures.is_empty() {
        String::new()
    } else {
        format!(", by at most {}", figures.join(", "))
    };
    format!("{} of {} {} values{distance}", values.count, values.total, values.element)
}

fn describe(finding: &Finding, paint: Paint) -> String {
    let mut lines = vec![difference(finding, paint)];
    let other = finding.against_launch.filter(|&it| Some(it) != finding.place.launch);
    lines.extend(other.map(|launch| format!("in the second tape it is launch {launch}")));
    lines.extend(finding.inputs.as_ref().map(|inputs| match &inputs[..] {
        [] => {
            "the memory that it read was still the same, so this launch is where they part".into()
        }
        _ => format!("its inputs had already parted: {}", inputs.join(", ")),
    }));
    lines.join("\n  ")
}

fn difference(Finding { place, side, kind, .. }: &Finding, paint: Paint) -> String {
    let (differs, side) = (paint.with(BAD, "DIFFERS"), side.unwrap_or(SIDES[0]));
    match kind {
        Kind::Differs(values) => {
            let elements = values
                .elements
                .iter()
                .map(|it| format!("\n  [{}] {} against {}", it.index, it.reference, it.against));
            format!("{differs} {place}\n  {}{}", summary(values), elements.collect::<String>())
        }
        Kind::Block { block: [start, end] } => {
            format!(
                "{differs} {place}\n  within bytes {start}..{end} (record with --keep-results to see values)"
            )
        }
        Kind::Unlike { reason } => format!("{differs} {place}\n  {reason}"),
        Kind::Prints { reference, against } => {
            let [one, other] =
                [reference, against].map(|line| line.as_deref().unwrap_or("nothing more"));
            format!("{differs} {place}\n  it prints {one} against {other}")
        }
        Kind::Crash { reason } | Kind::Hang { reason } | Kind::Failure { reason } => {
            format!("{} {place}\n  on the {side} side, {reason}", paint.with(BAD, "FAILS"))
        }
        Kind::Rounding(values) => {
            format!("{} {place}: {}", paint.with(WARNING, "rounding"), summary(values))
        }
        Kind::Race(_) => format!(
            "{} {place}: it also varies on the reference, so it is no disagreement",
            paint.with(WARNING, "race")
        ),
        Kind::Doubt { kind, .. } => {
            format!("{} {place}: {}", paint.with(WARNING, "unsure"), kind.summary())
        }
    }
}

/// The first finding of each faulty kernel, and how many of its launches are listed.
fn kernels(report: &Report) -> Vec<(&Finding, usize)> {
    let (mut kernels, mut places) = (Vec::<(&Finding, usize)>::new(), HashMap::new());
    for findings in report.findings.chunk_by(|one, next| {
        (one.place.call, one.place.launch) == (next.place.call, next.place.launch)
    }) {
        let place = &findings[0].place;
        let at = *places.entry((&place.program, &place.kernel, &place.name)).or_insert_with(|| {
            kernels.push((&findings[0], 0));
            kernels.len() - 1
        });
        kernels[at].1 += 1;
    }
    kernels
}

pub fn to_text(report: &Report, paint: Paint) -> String {
    let mut lines = vec![format!("reference: {}\nagainst:   {}", report.reference, report.against)];
    lines.extend(report.changes.iter().flat_map(|changes| tables::changes(changes, paint)));
    lines.extend(report.times.iter().flat_map(|times| tables::times(times, paint)));
    lines.extend(report.errors.iter().flat_map(|errors| tables::errors(errors, paint)));
    if report.is_exhaustive {
        for (finding, count) in kernels(report) {
            lines.push(describe(finding, paint));
            lines.extend(
                (count > 1)
                    .then(|| format!("  and in {} more of its launches (see --json)", count - 1)),
            );
        }
    } else {
        lines.extend(report.findings.iter().map(|finding| describe(finding, paint)));
    }
    // Beside a real finding, rounding errors are noise.
    let rounding = report.rounding.iter().filter(|_| report.first.is_none());
    let others: Vec<_> = report.unstable.iter().chain(&report.races).chain(rounding).collect();
    lines.extend(others.iter().take(MAX_SHOWN).map(|finding| describe(finding, paint)));
    lines.extend(lines::more(others.len() as u64, MAX_SHOWN));
    let verdict = match report.differing {
        0 if report.reason.is_some() => paint.with(WARNING, "no sure disagreement".to_owned()),
        0 => paint.with(GOOD, "no disagreement".to_owned()),
        count if report.is_exhaustive => paint.with(
            BAD,
            format!(
                "{} in {}",
                text::count(count, "disagreement"),
                text::count(kernels(report).len() as u64, "kernel")
            ),
        ),
        _ => paint.with(BAD, "stopped at the first disagreement; --all goes on".to_owned()),
    };
    let passed = match report.rounded {
        count @ 1.. if report.first.is_some() => {
            format!(", past rounding errors in {}", text::count(count, "result"))
        }
        _ => String::new(),
    };
    lines.push(format!("Compared {}{passed}: {verdict}.", text::count(report.launches, "launch")));
    lines.extend(report.reason.iter().map(|reason| inconclusive(reason, paint)));
    lines.join("\n")
}

/// What goes to the driver's vendor beside the reproducer.
pub fn for_vendor(report: &Report, plans: &[Plan; 2], [reference, against]: [String; 2]) -> String {
    let first =
        report.first.as_ref().map(|finding| describe(finding, Paint::NONE)).unwrap_or_default();
    let commands = [0, 1].map(|side| {
        let options = plans[side].job.edits.build_options.as_ref();
        let options = options.map_or(String::new(), |it| {
            format!(" --options {}", text::command(format!("{it}\0").as_bytes()))
        });
        format!("    ./replay{options}    # {}\n", SIDES[side])
    });
    let ending = match report.first.as_ref().map(|first| (&first.kind, first.side)) {
        Some((Kind::Prints { .. }, _)) => "Compare what the two print.".into(),
        Some((_, Some(side))) => format!("On the {side} side it fails in the same way."),
        _ => "It exits with 0 on the reference side, and with 1 on the other.".into(),
    };
    format!(
        "One OpenCL launch goes wrong.\n\nreference: {reference}\nagainst:   {against}\n\n{first}\n\n\
         To see it, run this on each side, with that side's settings in the environment:\n\n    make\n{}\n\
         {ending}\nThe kernel is in kernels/. Its inputs and any expected results are in data.bin.\n\
         repro.tape is the same for `gputape replay`.\n",
        commands.concat()
    )
}
