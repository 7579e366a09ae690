//! `profile --list`.

use gputape_profile::{Counter, Profiler};
use gputape_tape::text;
use serde_json::{Value, json};

use super::table::columns;

pub fn counter_json(counter: &Counter) -> Value {
    json!({
        "name": counter.name, "unit": counter.unit, "source": counter.source, "description": counter.description,
        "available": counter.unavailable.is_none(), "reason": counter.unavailable,
        "has_run_on_hardware": counter.has_run_on_hardware,
    })
}

pub fn json(profiler: &Profiler) -> String {
    let counters: Vec<_> = profiler.counters().iter().map(counter_json).collect();
    let list =
        json!({ "device": profiler.device(), "passes": profiler.passes(), "counters": counters });
    text::json(list.to_string())
}

pub fn text(profiler: &Profiler) -> String {
    let section = |is_available| {
        let own = profiler.counters().iter().filter(|it| it.unavailable.is_none() == is_available);
        let row = |counter: &Counter| {
            let mark = if counter.has_run_on_hardware { "" } else { " *" };
            let about = counter.unavailable.as_ref().unwrap_or(&counter.description);
            vec![format!("  {}{mark}", counter.name), counter.unit.clone(), about.clone()]
        };
        columns(own.map(row).collect(), &[0, 1, 2])
    };
    format!(
        "Available on {}\n{}\nUnavailable\n{}\n* gputape's code for this has not run on real hardware.",
        profiler.device(),
        section(true),
        section(false)
    )
}
