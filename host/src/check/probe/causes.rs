//! Trials that tell why the twin has other results: each changes one thing about the launch.

use gputape_engine::{Observer, Stop};

use super::bounds::zone;
use super::memory::{WORD, unlike};
use super::numbers::encode;
use super::turn::{Part, Run, Turn};
use super::twin::{Cause, Suspect, differences, is_fresh, is_rounding};
use super::{Probe, TWIN_FILL};
use crate::judge::numbers::{magnitude, value};

/// How often a launch runs again to see whether it varies by itself.
const REPEATS: usize = 3;
/// A kernel with no barrier and this many work-items for each result must be summing without atomics.
const CROWD: u64 = 8;

const REVERSED: Cause = Cause::Race("when its work-items run in the opposite order");

/// Whether two runs differ in what a step wrote. Unless it `is_exact`, rounding errors do not count.
fn are_apart(turn: &Turn, one: &[Vec<u8>], other: &[Vec<u8>], is_exact: bool) -> bool {
    turn.written().filter(|(index, _)| one[*index] != other[*index]).any(|(index, part)| {
        let (one, other) = (&one[index], &other[index]);
        let magnitude = part.floats().map_or(0.0, |it| magnitude(it, one));
        differences(part, one, other).any(|at| {
            let (one, other) = (&one[at.clone()], &other[at]);
            !is_fresh(one, other) && (is_exact || !is_rounding(part.element, one, other, magnitude))
        })
    })
}

impl<O: Observer> Probe<O> {
    /// Runs the step in the twin on the main run's inputs, but for the words of these suspects.
    fn trial_with(
        &mut self,
        turn: &mut Turn,
        suspects: &[Suspect],
        is_reversed: bool,
    ) -> Result<Vec<Vec<u8>>, Stop> {
        let mut inputs = self.inputs(turn);
        for &suspect in suspects {
            let twin = self.before(&turn.parts[suspect.part])[1];
            for at in self.words_of(turn, suspect) {
                inputs[suspect.part][at.clone()].copy_from_slice(&twin[at]);
            }
        }
        let mut outputs = self.trial(turn, &inputs, Run::Twin { is_reversed })?;
        // A word that neither run has touched is no result.
        for (index, part) in turn.written().filter(|_| !suspects.is_empty()) {
            let before = self.before(part)[0];
            for at in unlike(before, &inputs[index], WORD) {
                if outputs[index][at.clone()] == inputs[index][at.clone()]
                    && before[at.clone()] == part.main[at.clone()]
                {
                    outputs[index][at.clone()].copy_from_slice(&before[at]);
                }
            }
        }
        Ok(outputs)
    }

    pub(super) fn diagnose(
        &mut self,
        turn: &mut Turn,
        suspects: &[Suspect],
    ) -> Result<Cause, Stop> {
        const VARIES: &str = "in another run";
        let is_exact = turn.kernel().is_none_or(|it| !self.work.kernel(it).order_matters);
        let varies = if is_exact { Cause::Race(VARIES) } else { Cause::Excused };
        let main = Vec::from_iter(turn.parts.iter().map(|it| it.main.clone()));
        let base = self.trial_with(turn, &[], false)?;
        let is_base_apart = are_apart(turn, &main, &base, is_exact);
        for _ in (0..REPEATS).filter(|_| is_base_apart || !is_exact) {
            let again = self.trial_with(turn, &[], false)?;
            if are_apart(turn, &base, &again, is_exact) {
                return Ok(varies);
            }
        }
        if is_base_apart {
            // What is steady in each run, and is not read from a guard zone, rests on where memory lies.
            let outside = if is_exact { self.find_outside(turn, &main)? } else { None };
            let is_number =
                |(index, it): (usize, &Part)| it.main == base[index] || it.floats().is_some();
            return Ok(outside.unwrap_or(if turn.written().all(is_number) {
                varies
            } else {
                Cause::Excused
            }));
        }
        if turn.is_reversed && is_exact {
            let reversed = self.trial_with(turn, &[], true)?;
            if are_apart(turn, &main, &reversed, self.is_crowded(turn)) {
                return Ok(REVERSED);
            } else if suspects.is_empty() && are_apart(turn, &main, &reversed, true) {
                return Ok(if self.races_when_rough(turn)? { REVERSED } else { Cause::Excused });
            }
        }
        let mut culprits = Vec::new();
        let alone = suspects.iter().map(std::slice::from_ref);
        for group in alone.chain([suspects].into_iter().filter(|it| it.len() > 1)) {
            if group.len() == 1 || culprits.is_empty() {
                let (one, other) =
                    (self.trial_with(turn, group, false)?, self.trial_with(turn, group, false)?);
                let is_steady = is_exact || !are_apart(turn, &one, &other, false);
                culprits.extend(
                    group.iter().filter(|_| is_steady && are_apart(turn, &main, &one, is_exact)),
                );
            }
        }
        let twin = Vec::from_iter(turn.parts.iter().map(|it| it.twin.clone()));
        Ok(match culprits.is_empty() {
            false => Cause::Inputs(culprits),
            // The twin's first run gave what no later one has.
            true if suspects.is_empty() && are_apart(turn, &main, &twin, false) => varies,
            true => Cause::Excused,
        })
    }

    /// Whether the order of work-items shows once the floats that the step overwrites are uneven. On smooth
    /// ones, a stencil that works in place is wrong by no more than a rounding error.
    fn races_when_rough(&mut self, turn: &mut Turn) -> Result<bool, Stop> {
        let mut inputs = self.inputs(turn);
        for (part, bytes) in turn.parts.iter().zip(&mut inputs).filter(|it| it.0.has_changed) {
            let Some(element) = part.floats() else { continue };
            for (index, number) in bytes.chunks_exact_mut(element.size).enumerate() {
                // No three in a row lie on a line, since a GPU may show the race at one place only.
                let dent = ((index % 7).pow(2) % 7) as f64 / 12.0;
                encode(value(element, number) * (1.0 - dent), number);
            }
        }
        let forwards = self.trial(turn, &inputs, Run::PLAIN)?;
        let backwards = self.trial(turn, &inputs, Run::Twin { is_reversed: true })?;
        Ok(are_apart(turn, &forwards, &backwards, false))
    }

    /// Whether far more work-items than results can only mean that they add to one place. Rounding errors
    /// then show their order.
    fn is_crowded(&self, turn: &Turn) -> bool {
        let (Some(kernel), Some(launch)) = (turn.kernel(), self.work.launch(turn.index)) else {
            return false;
        };
        let changed =
            turn.written().map(|(_, it)| unlike(self.before(it)[0], &it.main, WORD).count() as u64);
        let source = self.work.source(kernel).unwrap_or_default();
        launch.global.iter().product::<u64>() >= CROWD * changed.sum::<u64>()
            && !String::from_utf8_lossy(&source).contains("barrier")
            && !self.work.kernel(kernel).options.contains("-math")
    }

    /// The guard zone whose contents make the twin's results differ, if one does.
    fn find_outside(&mut self, turn: &mut Turn, main: &[Vec<u8>]) -> Result<Option<Cause>, Stop> {
        let mut zones = Vec::new();
        for (index, part) in turn.parts.iter().enumerate() {
            let shadow = &self.memory.shadows[&part.block];
            let sides = [(false, shadow.frame.len() - shadow.guard), (true, 0)];
            zones.extend(sides.iter().filter(|_| shadow.guard != 0).map(|&(is_before, start)| {
                (Cause::Outside { part: index, is_before }, part.block, start as u64, shadow.guard)
            }));
        }
        let mut found = None;
        // The twin's zones become like the main run's one by one, until its results do too.
        for is_like_main in [true, false] {
            for (cause, block, start, len) in &zones {
                let bytes = if is_like_main { zone(*block, *len) } else { vec![TWIN_FILL; *len] };
                self.twin.iter_mut().try_for_each(|it| it.write_block(*block, *start, &bytes))?;
                if is_like_main && found.is_none() {
                    let got = self.trial_with(turn, &[], false)?;
                    found = (!are_apart(turn, main, &got, true)).then(|| cause.clone());
                }
            }
        }
        Ok(found)
    }
}
