//! A frame that equals the one before changes nothing in shared memory, so the script may have no upload
//! for it. This gives it one that runs no step, and that sends what is there.

use std::collections::HashMap;

use gputape_engine::model::{Kind, Op};

use super::ops::Source;
use crate::script::Script;

/// A launch's form, and one of its memories.
type Role = (u64, usize);

#[derive(Default)]
struct Feeding {
    /// How many launches had such an upload, and the last of those with the number of ops in between.
    count: usize,
    example: (usize, usize),
    /// The first launch after each download that had none.
    unfed: Vec<usize>,
    downloads: usize,
}

pub(super) fn fill_in(script: &Script, all: &[(Op, Source)]) -> Vec<(Op, Source)> {
    let mut missing = HashMap::<usize, Vec<(usize, usize)>>::new();
    for Feeding { count, example, unfed, .. } in feedings(script, all).into_values() {
        for &launch in unfed.iter().filter(|_| count > unfed.len().max(1)) {
            missing.entry(launch).or_default().push(example);
        }
    }
    let mut filled = Vec::<(Op, Source)>::new();
    for (index, one) in all.iter().enumerate() {
        filled.push(one.clone());
        let mut uploads = missing.remove(&index).unwrap_or_default();
        uploads.sort_by_key(|&(_, between)| between);
        for (example, between) in uploads {
            let earlier = filled.iter().rev().skip(1).take(between);
            let skipped = earlier.take_while(|it| !matches!(it.0.kind, Kind::Launch(_))).count();
            let (at, (op, source)) = (filled.len() - 1 - skipped, all[example].clone());
            let (call, start) = (filled[at].0.call, filled[at].1.steps.start);
            filled.insert(at, (Op { call, ..op }, Source { steps: start..start, ..source }));
        }
    }
    filled
}

fn feedings(script: &Script, all: &[(Op, Source)]) -> HashMap<Role, Feeding> {
    let (mut feedings, mut sent) = (HashMap::<Role, Feeding>::new(), HashMap::new());
    let mut downloads = 0;
    for (index, (op, source)) in all.iter().enumerate() {
        match (op.kind, source.place) {
            (Kind::Upload { .. }, Some(place)) => {
                sent.insert(op.operands[0].memory, (index, place.memory));
            }
            (Kind::Download, _) => downloads += 1,
            _ => {}
        }
        for operand in op.operands.iter().filter(|_| source.place.is_none()) {
            let feeding = feedings.entry((op.form, operand.memory)).or_default();
            match sent.remove(&operand.memory) {
                Some((upload, memory)) => {
                    let Op { name, call, .. } = all[upload].0;
                    if name.contains("Map") || call == script[memory].made_by {
                        feeding.count += 1;
                        feeding.example = (upload, index - upload - 1);
                    }
                }
                None if feeding.downloads != downloads => feeding.unfed.push(index),
                None => {}
            }
            feeding.downloads = downloads;
        }
    }
    feedings
}
