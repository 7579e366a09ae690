//! Words what `show` found, and saves an argument.

mod save;

use anyhow::Result;
use gputape_host::inspect::{
    ArgumentView, Array, Inspector, LaunchView, Listed, State, Summary, When, spell,
};
use gputape_tape::{Shown, text};

pub use self::save::save;
use crate::terminal::{BAD, BOLD, Paint};

/// How many of an argument's values are printed, and how many to a line.
const MAX_VALUES: usize = 64;
const VALUES_IN_A_LINE: usize = 8;

pub fn list(inspector: &Inspector, launches: &[Listed]) -> Result<String> {
    let mut lines = vec![format!("{:>8} {:>9}  {:<16} kernel", "launch", "call", "global size")];
    for Listed { number, call, kernel } in launches {
        let global = spell(&inspector.launch(*number)?.global);
        lines.push(format!("{number:>8} {call:>9}  {global:<16} {kernel}"));
    }
    Ok(lines.join("\n"))
}

/// With `values`, each argument's are listed as they were then.
pub fn launch(view: &LaunchView, values: Option<When>, paint: Paint) -> String {
    let LaunchView { launch, kernel, program, call, .. } = view;
    let local = view.local.as_deref().map_or("the driver's choice".into(), spell);
    let memory = |size: Option<u64>, each| Some(format!("{} for each {each}", text::size(size?)));
    let facts = [
        ("device", Some(view.device.clone())),
        ("global size", Some(spell(&view.global))),
        ("local size", Some(local)),
        ("offset", view.offset.as_ref().map(|offset| format!("{offset:?}"))),
        ("build options", Some(view.build_options.clone()).filter(|it| !it.is_empty())),
        ("local memory", memory(view.local_memory, "work-group")),
        ("private memory", memory(view.private_memory, "work-item")),
    ];
    let title = paint.with(BOLD, format!("launch {launch}: kernel {kernel}"));
    let mut lines = vec![format!("{title} of {program} (call {call})")];
    lines.extend(facts.into_iter().filter_map(|(name, it)| Some(format!("  {name:<15} {}", it?))));
    lines.push(String::new());
    for arg in &view.args {
        lines.extend(argument(arg, paint));
        let array = values.and_then(|when| arg.arrays.get(usize::from(when != When::Before)));
        lines.extend(array.into_iter().flat_map(elements));
    }
    lines.extend(view.source.iter().map(|source| format!("\n{}", source.trim_end())));
    lines.extend(view.stopped.iter().map(|it| format!("{} {it}", paint.with(BAD, "STOPPED"))));
    lines.join("\n")
}

fn argument(arg: &ArgumentView, paint: Paint) -> Vec<String> {
    let ArgumentView { index, name, type_name, .. } = arg;
    let head = paint.with(BOLD, format!("{index} {name}").trim_end().to_owned()).to_string();
    let before = match &arg.before {
        State::Plain(value) => {
            return vec![format!("{head}: {}", format!("{type_name} {value}").trim())];
        }
        State::Memory(before) => before,
    };
    let (object, size) =
        (arg.object.as_deref().unwrap_or_default(), text::size(arg.bytes.unwrap_or(0)));
    let shape = spell(arg.shape.as_deref().unwrap_or_default());
    let object = if object == name { String::new() } else { format!("{object}, ") };
    let mut lines = vec![
        format!("{head}: {object}{size} of {type_name}, shape {shape}"),
        format!("    before  {}", summary(before, paint)),
    ];
    lines.extend(match (&arg.after, arg.changed) {
        (_, Some(0)) => Some("    after   the same".into()),
        (Some(State::Memory(after)), Some(changed)) => {
            Some(format!("    after   {}; {changed} changed", summary(after, paint)))
        }
        _ => None,
    });
    lines
}

fn summary(summary: &Summary, paint: Paint) -> String {
    let range = match (&summary.min, &summary.max, summary.mean) {
        (min, max, _) if min == max && *min != Shown::Null => Some(format!("all {min}")),
        (min, max, Some(mean)) => Some(format!("{min} to {max}, mean {:?}", mean as f32)),
        _ => None,
    };
    let bad = [(summary.nan, "NaN"), (summary.inf, "Inf")].into_iter().filter(|it| it.0 != 0);
    let bad: Vec<_> = bad.map(|(count, what)| format!("{count} {what}")).collect();
    let Some(first) = summary.first_bad else { return range.unwrap_or("empty".into()) };
    let rest = range.map_or(String::new(), |range| format!("; the rest {range}"));
    format!("{}, first at [{first}]{rest}", paint.with(BAD, bad.join(" and ")))
}

/// Some values, from the line of the first NaN or infinity if there is one.
fn elements(array: &Array) -> Vec<String> {
    let first =
        array.summary().first_bad.unwrap_or(0) as usize / VALUES_IN_A_LINE * VALUES_IN_A_LINE;
    let shown: Vec<_> = (first..array.count().min(first + MAX_VALUES)).collect();
    let line = |indices: &[usize]| {
        let values = indices.iter().map(|&index| format!(" {:>11}", array.show(index).to_string()));
        format!("    {:>9}{}", format!("[{}]", indices[0]), values.collect::<String>())
    };
    let more = (shown.len() < array.count())
        .then(|| format!("    ... of {} elements; -o saves them all", array.count()));
    shown.chunks(VALUES_IN_A_LINE).map(line).chain(more).collect()
}
