//! Races that go the same way in any order, as when work-items add integers to one place.
//!
//! Without atomics, only one work-group of a sound kernel changes each byte. So when half of them have run,
//! every byte is as it was at the start, or as it will be at the end.

use std::ops::Range;

use gputape_engine::{Observer, Stop};

use super::Probe;
use super::memory::{WORD, unlike};
use super::turn::{Marks, Part, Run, Turn};
use super::twin::is_rounding;
use crate::check::finding::Kind;

/// How many launches of a kernel are tried.
const MAX_TRIES: u32 = 2;

impl<O: Observer> Probe<O> {
    /// Gives the twin the value that lost updates could leave in each such word, with a label.
    pub(super) fn trace_shared_words(&mut self, turn: &mut Turn) -> Result<Marks, Stop> {
        let is_due = |kernel: &usize| {
            turn.can_repeat && self.twin.is_some() && self.halved.get(kernel) < Some(&MAX_TRIES)
        };
        let Some(kernel) = turn.kernel().filter(is_due) else { return Ok(Vec::new()) };
        let items = self.work.launch(turn.index).map_or(0, |it| it.global.iter().product::<u64>());
        let changed =
            |(_, it): (_, &Part)| unlike(self.before(it)[0], &it.main, it.size()).count() as u64;
        // Work-items that share words change fewer than there are of them.
        if !turn.written().map(changed).any(|count| (1..items).contains(&count)) {
            return Ok(Vec::new());
        }
        *self.halved.entry(kernel).or_default() += 1;
        if !self.twin.as_mut().is_some_and(|twin| twin.halve_next(turn.index)) {
            self.halved.insert(kernel, MAX_TRIES);
            return Ok(Vec::new());
        }
        self.load_inputs(turn)?;
        let inputs = self.inputs(turn);
        let halfway = match self.trial(turn, &inputs, Run::PLAIN) {
            // It may need work-groups of one size.
            Err(Stop::Failed(_)) => return Ok(Vec::new()),
            halfway => halfway?,
        };
        let shared = |part: &Part, [start, half, end]: [&[u8]; 3]| {
            let is_third =
                |at: usize| half[at] != start[at] && half[at] != end[at] && !part.is_padding(at);
            let is_shared = |at: &Range<usize>| {
                at.clone().any(is_third)
                    && !(part.floats().is_some()
                        && is_rounding(part.element, &half[at.clone()], &end[at.clone()], 0.0))
            };
            Vec::from_iter(unlike(half, end, WORD.max(part.size())).filter(is_shared))
        };
        if turn
            .written()
            .all(|(at, part)| shared(part, [&inputs[at], &halfway[at], &part.main]).is_empty())
        {
            return Ok(Vec::new());
        }
        // The twin has its own addresses and guard zones, so only its own end counts.
        let (end, mut marks) = (self.trial(turn, &inputs, Run::PLAIN)?, Marks::new());
        for index in Vec::from_iter(turn.written().map(|(index, _)| index)) {
            let half = &halfway[index];
            let words = shared(&turn.parts[index], [&inputs[index], half, &end[index]]);
            let Some(first) = words.first() else { continue };
            let reason = "several work-items change it, with no atomic".to_owned();
            let label = self.origins.add(
                turn.fault(Kind::Race, index, first.start as i64, words.len(), reason),
                Some(kernel),
            );
            for at in words {
                turn.parts[index].twin[at.clone()].copy_from_slice(&half[at.clone()]);
                marks.extend(at.step_by(WORD).map(|at| (index, at, label)));
            }
        }
        Ok(marks)
    }
}
