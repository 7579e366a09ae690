//! Which reads of two tapes can show nothing new.

use std::collections::{HashMap, HashSet};

use gputape_engine::Work;
use gputape_engine::work::{Access, Action};

use crate::diff::meeting::Meeting;

/// The reads of the first tape in which all that the device computed has been compared already, launch by
/// launch. Whatever else differs there is what the hosts uploaded, such as stray bytes in padding.
pub fn accounted(works: [&dyn Work; 2], pairs: &[Meeting]) -> HashSet<usize> {
    let [ones, others] = [0, 1].map(|side| {
        let pair_of = HashMap::<_, _>::from_iter(
            pairs.iter().enumerate().map(|(index, it)| (it.steps[side], index)),
        );
        // For each block, the pair of steps and of operands that last wrote it. It is `None` once any other step has.
        let (mut writers, mut reads) = (HashMap::new(), HashMap::new());
        for (index, step) in works[side].steps() {
            for (at, operand) in step.operands.iter().enumerate() {
                match step.action {
                    Action::Read { .. } => {
                        _ = reads.insert(index, writers.get(&operand.block).copied().flatten())
                    }
                    Action::Launch { .. } | Action::Copy if operand.access == Access::Writes => {
                        let writer = writers.entry(operand.block).or_insert(Some((0, 0)));
                        let own = pair_of.get(&index).and_then(|&pair| {
                            Some((pair, pairs[pair].operands.iter().position(|it| it[side] == at)?))
                        });
                        *writer = writer.and(own);
                    }
                    _ => {}
                }
            }
        }
        reads
    });
    let is_accounted = |&[one, other]: &[usize; 2]| {
        let writer = ones.get(&one).copied().flatten();
        writer.is_some()
            && others.get(&other) == Some(&writer)
            && works[0].touched(one) == works[1].touched(other)
    };
    pairs.iter().map(|it| it.steps).filter(is_accounted).map(|pair| pair[0]).collect()
}
