//! Creates each memory object just before its first use, and releases it after its last.
//!
//! SVM is left as the program had it, since any bytes can hold a pointer to it.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::script::{Action, Kind, MemoryId, Place, Script, Step};

/// The objects that a step needs, each before those whose bytes it shares.
fn needs(script: &Script, step: &Step) -> Vec<MemoryId> {
    let all = step.uses().into_iter().flat_map(|used| script.lineage(used.memory));
    let objects: BTreeSet<_> =
        all.filter(|&id| !matches!(script[id].kind, Kind::Svm { .. })).collect();
    objects.into_iter().rev().collect()
}

pub(in crate::script) fn with_lifetimes(script: &Script, mut steps: Vec<Step>) -> Vec<Step> {
    let (mut last_use, mut slots) = (HashMap::new(), HashSet::new());
    for (index, step) in steps.iter_mut().enumerate().rev() {
        needs(script, step).into_iter().for_each(|id| _ = last_use.entry(id).or_insert(index));
        match &mut step.action {
            Action::Forward { slot, last, .. } => *last = slots.insert(*slot),
            Action::Read(read) => read.slot = read.slot.filter(|slot| slots.contains(slot)),
            _ => {}
        }
    }
    let (mut all, mut created) = (Vec::with_capacity(steps.len()), HashSet::new());
    for (index, step) in steps.into_iter().enumerate() {
        let (needed, Step { call, name, .. }) = (needs(script, &step), &step);
        let around = |action| Step { call: *call, name, action, subject: None };
        for &memory in needed.iter().rev().filter(|&&id| created.insert(id)) {
            let is_filled = matches!(step.action, Action::Write(place, _) if place == Place::whole(memory, &script[memory]));
            all.push(around(Action::Create {
                memory,
                blank: !is_filled && script[memory].parent.is_none(),
            }));
        }
        let done: Vec<_> = needed
            .iter()
            .filter(|id| last_use[id] == index)
            .map(|&id| around(Action::Release(id)))
            .collect();
        all.push(step);
        all.extend(done);
    }
    all
}
