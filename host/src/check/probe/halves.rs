//! Races that go the same way in any order, as when work-items add integers to one place.
//!
//! Without atomics, only one work-group of a sound kernel changes each byte, and without barriers, only one
//! work-item. So when half of them have run, every byte is as it was at the start, or as it will be at the end.

use std::ops::Range;

use gputape_engine::{Cut, Observer, Stop, Twist};

use super::Probe;
use super::memory::{WORD, unlike};
use super::turn::{Marks, Part, Run, Turn};
use super::twin::is_rounding;
use crate::check::finding::Kind;
use crate::judge::numbers::magnitude;

/// How many launches of a kernel are tried.
const MAX_TRIES: u32 = 2;

/// A way to run half of a launch.
#[derive(Clone, Copy)]
enum Half {
    Cut(Cut),
    Thinned,
}

impl<O: Observer> Probe<O> {
    /// Gives the twin the value that lost updates could leave in each such word, with a label.
    pub(super) fn trace_shared_words(&mut self, turn: &mut Turn) -> Result<Marks, Stop> {
        let is_due = |kernel: &usize| {
            turn.can_repeat && self.twin.is_some() && self.halved.get(kernel) < Some(&MAX_TRIES)
        };
        let Some(kernel) = turn.kernel().filter(is_due) else { return Ok(Vec::new()) };
        let Some(global) = self.work.launch(turn.index).map(|it| it.global) else {
            return Ok(Vec::new());
        };
        let items = global.iter().product::<u64>();
        let changed =
            |(_, it): (_, &Part)| unlike(self.before(it)[0], &it.main, it.size()).count() as u64;
        // Work-items that share words change fewer than there are of them.
        if !turn.written().map(changed).any(|count| (1..items).contains(&count)) {
            return Ok(Vec::new());
        }
        *self.halved.entry(kernel).or_default() += 1;
        self.load_inputs(turn)?;
        let inputs = self.inputs(turn);
        // A kernel that hung or crashed in another order may have groups that wait for each other.
        let is_touchy = self.orders.unreversed.contains(&kernel);
        let axes = if is_touchy { global.len().saturating_sub(1) } else { 0 }..global.len();
        let cuts =
            |splits_groups| axes.clone().map(move |axis| Half::Cut(Cut { axis, splits_groups }));
        // The finer ways cost a build, and a sum that starts from unwritten memory is found without them.
        let is_worth_a_build = self.overwrites(turn);
        let finer = (!is_touchy).then_some(Half::Thinned).into_iter().chain(cuts(true));
        for half in cuts(false).chain(finer.filter(|_| is_worth_a_build)) {
            let run = match half {
                Half::Thinned => Run::Twisted(Twist::Thinned),
                Half::Cut(cut)
                    if self.twin.as_mut().is_some_and(|it| it.halve_next(turn.index, cut)) =>
                {
                    Run::PLAIN
                }
                Half::Cut(_) => continue,
            };
            let halfway = match self.trial(turn, &inputs, run) {
                // It may need work-groups of one size, or have no text to change.
                Err(Stop::Failed(_)) => continue,
                halfway => halfway?,
            };
            let marks = self.mark_shared(turn, half, &inputs, &halfway)?;
            if !marks.is_empty() {
                return Ok(marks);
            } else if matches!(half, Half::Thinned) {
                // Cuts through groups only stand in for thinning.
                return self.mark_in_two_turns(turn, &inputs, halfway);
            }
        }
        Ok(Vec::new())
    }

    /// Work-items in lockstep lose all updates but one, however many of them run. They keep two if the rest run
    /// after the thinned launch, which makes no difference to a sound kernel.
    fn mark_in_two_turns(
        &mut self,
        turn: &mut Turn,
        inputs: &[Vec<u8>],
        mut halfway: Vec<Vec<u8>>,
    ) -> Result<Marks, Stop> {
        for (index, _) in turn.parts.iter().enumerate().filter(|(_, it)| !it.is_written) {
            halfway[index].clone_from(&inputs[index]);
        }
        match self.trial(turn, &halfway, Run::Twisted(Twist::Rest)) {
            Err(Stop::Failed(_)) => Ok(Vec::new()),
            both => self.mark_shared(turn, Half::Thinned, inputs, &both?),
        }
    }

    /// Whether the step has changed a word that had been written before.
    fn overwrites(&self, turn: &Turn) -> bool {
        turn.written().any(|(_, part)| {
            let [main, twin] = self.before(part);
            unlike(main, &part.main, WORD).any(|at| main[at.clone()] == twin[at])
        })
    }

    /// Labels the words that are neither as at the start nor as at the end, after `half` of the launch.
    fn mark_shared(
        &mut self,
        turn: &mut Turn,
        half: Half,
        inputs: &[Vec<u8>],
        halfway: &[Vec<u8>],
    ) -> Result<Marks, Stop> {
        // Another build may round otherwise, which shows most where terms cancel.
        let is_rebuilt = matches!(half, Half::Thinned);
        let shared = |part: &Part, [start, half, end]: [&[u8]; 3]| {
            let scale = part.floats().filter(|_| is_rebuilt).map_or(0.0, |it| magnitude(it, end));
            let is_third =
                |at: usize| half[at] != start[at] && half[at] != end[at] && !part.is_padding(at);
            let may_round = part.floats().is_some() || is_rebuilt;
            let is_shared = |at: &Range<usize>| {
                at.clone().any(is_third)
                    && !(may_round
                        && is_rounding(part.element, &half[at.clone()], &end[at.clone()], scale))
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
        let (end, mut marks) = (self.trial(turn, inputs, Run::PLAIN)?, Marks::new());
        for index in Vec::from_iter(turn.written().map(|(index, _)| index)) {
            let half = &halfway[index];
            let words = shared(&turn.parts[index], [&inputs[index], half, &end[index]]);
            let Some(first) = words.first() else { continue };
            let reason = "several work-items change it, with no atomic".to_owned();
            let label = self.origins.add(
                turn.fault(Kind::Race, index, first.start as i64, words.len(), reason),
                turn.kernel(),
            );
            for at in words {
                turn.parts[index].twin[at.clone()].copy_from_slice(&half[at.clone()]);
                marks.extend(at.step_by(WORD).map(|at| (index, at, label)));
            }
        }
        Ok(marks)
    }
}
