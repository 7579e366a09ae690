//! A tape's launches and reads, each with the keys by which it is matched with another tape's.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use gputape_engine::Work;
use gputape_engine::work::{Access, Action, Operand, Step, Value};

pub struct Item {
    pub step: usize,
    /// What it does itself, with its code.
    pub own: u64,
    /// Two with the same lineage compute the same: they do the same, and so did all that they rest on.
    pub lineage: u64,
    /// From the strictest: all that it is given but for memory's contents, its name, and its parameters' types.
    pub keys: [u64; 3],
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The first earlier argument that has some of an operand's memory.
pub fn shared_with(step: &Step, operand: usize) -> Option<usize> {
    step.operands[..operand].iter().find(|it| it.overlaps(&step.operands[operand]))?.argument
}

pub fn of(work: &dyn Work) -> Vec<Item> {
    // The lineage of each block's contents, and the name and the code of each kernel.
    let (mut blocks, mut kernels, mut items) = (HashMap::new(), HashMap::new(), Vec::new());
    // A read of what only the host has written is no result, unless the tape has nothing else.
    let (mut computed, has_launches) = (HashSet::new(), work.launch_count() != 0);
    let unique = std::ptr::from_ref(work).addr();
    for (index, step) in work.steps() {
        let (keys, own) = match (step.action, work.launch(index)) {
            (Action::Launch { kernel, .. }, Some(launch)) => {
                let (name, code) = *kernels.entry(kernel).or_insert_with(|| {
                    let (about, source) = (work.kernel(kernel), work.source(kernel));
                    // What the tape does not show is like nothing in another.
                    (hash(about.name), hash((about.options, source.ok_or(unique))))
                });
                let values = launch.arguments.iter().map(|argument| match &argument.value {
                    Value::Memory(operand) => {
                        let Operand { span, start, image, .. } = &step.operands[*operand];
                        hash((span, start, image, shared_with(&step, *operand)))
                    }
                    Value::Local(size) => *size,
                    Value::Plain(value) => hash(value.to_string()),
                });
                let given = hash((
                    name,
                    &launch.offset,
                    &launch.global,
                    &launch.local,
                    Vec::from_iter(values),
                ));
                let types = Vec::from_iter(launch.arguments.iter().map(|it| &it.type_name));
                (Some([given, name, hash(types)]), hash((given, code)))
            }
            (Action::Read { is_seen, .. }, _) => {
                let given =
                    hash(work.touched(index).iter().map(|it| it.end - it.start).sum::<u64>());
                let is_result =
                    is_seen && (!has_launches || computed.contains(&step.operands[0].block));
                (is_result.then_some([given, 0, 0]), hash(work.touched(index)))
            }
            (Action::Upload | Action::Copy, _) => {
                (None, hash(work.fingerprint(index).ok_or(unique)))
            }
            _ => continue,
        };
        if matches!(step.action, Action::Launch { .. } | Action::Copy) {
            computed
                .extend(step.operands.iter().filter(|it| it.may_be_written()).map(|it| it.block));
        }
        let inputs = Vec::from_iter(step.operands.iter().map(|it| blocks.get(&it.block).copied()));
        let lineage = hash((own, inputs));
        for (at, operand) in
            step.operands.iter().enumerate().filter(|(_, it)| it.access == Access::Writes)
        {
            blocks.insert(operand.block, hash((lineage, at)));
        }
        items.extend(keys.map(|keys| Item { step: index, own, lineage, keys }));
    }
    items
}
