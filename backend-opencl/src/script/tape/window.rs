//! Writes the script of a flight recording's window, with its times and the way that it ended.

use std::collections::HashMap;
use std::fs::File;

use gputape_core::record::Value;
use gputape_tape::{Limit, Step};

use super::{TapeWriter, cannot_write};
use crate::api::{Id, schema};
use crate::script::{Action, Error, Kind, Script};

/// Returns the tape's size.
pub fn write_window(mut script: Script, file: File) -> Result<u64, Error> {
    let tape = script.tape.clone();
    // By the index of each call. One from before the window has no time.
    let (mut times, mut is_stuck) = (Vec::new(), false);
    for step in tape.consistent_timeline() {
        if let Step::Enter(call) = step
            && let name = call.entry.kind.name
            && name != schema::CALLBACK.name
        {
            times.push(call.entry.stamp.time);
            let waits = ["clEnqueue", "clFinish", "clWait", "clFlush"]
                .iter()
                .any(|start| name.starts_with(start));
            is_stuck |= waits && call.exit().is_none();
        }
    }
    let time = |call: u64| times.get(call as usize).copied().unwrap_or(0);
    for program in script
        .programs
        .iter()
        .filter(|it| time(it.recipe.built_by) == 0 && it.recipe.has_variables())
    {
        let what = format!(
            "what launches before the window left in the program-scope variables of {}",
            program.name
        );
        script.limits.insert(Limit::Unreplayable(what));
    }

    let mut uses = HashMap::<_, u32>::new();
    for used in script.steps.iter().flat_map(|step| step.uses()) {
        *uses.entry(script[used.memory].root).or_default() += 1;
    }
    // The first edge stores every object, also those that the window never uses.
    let is_idle = |id| {
        let root = &script[script[id].root];
        time(root.made_by) == 0
            && !matches!(root.kind, Kind::Svm { .. })
            && uses.get(&root.root) == Some(&1)
    };
    let mut writer = TapeWriter::new(file, &script, &script.device)?;
    for step in &script.steps {
        writer.builder.time = writer.builder.time.max(tape.facts.nanoseconds(time(step.call)));
        match step.action {
            Action::Create { memory, .. } if is_idle(memory) => {}
            Action::Write(place, _) if is_idle(place.memory) => {}
            _ => writer.add(&step.action)?,
        }
    }
    if is_stuck && tape.flight.as_ref().is_some_and(|flight| !flight.is_live) {
        writer.builder.entry(schema::kind(Id::clFinish), &[Value::Word(writer.queue)]);
    } else {
        writer.release_all()?;
    }
    writer.builder.end_as(&tape);
    writer.builder.finish().map_err(cannot_write)
}
