//! Unwritten floats whose finite values leave no trace, as in `y = x + 0 * y`. Fresh memory may hold a NaN, which does.

use std::ops::Range;

use gputape_engine::{Element, Observer, Stop};
use gputape_tape::text;

use super::memory::{WORD, unlike};
use super::numbers::encode;
use super::turn::{Extra, Marks, Part, Run, Turn};
use super::{Probe, TWIN_FILL};
use crate::check::finding::Kind;
use crate::inspect::Place;
use crate::judge::numbers::value;

impl<O: Observer> Probe<O> {
    /// Gives the twin a NaN, with a label, in each result that would have one. Unwritten padding in an input is
    /// commonly weighted with zeros, so of inputs only those are tried that nothing has written at all.
    pub(super) fn trace_factors(&mut self, turn: &mut Turn) -> Result<Marks, Stop> {
        if self.twin.is_none() || turn.kernel().is_none() {
            return Ok(Marks::new());
        }
        for index in 0..turn.parts.len() {
            let part = &turn.parts[index];
            let Some(element) = part.floats() else { continue };
            let notes = *self.memory.notes(part.block);
            let is_suspect = match part.is_constant {
                true => notes.giver.or(notes.writer).or(notes.user).is_none(),
                false => self.unwritten(part, element).any(|at| part.twin[at][0] != TWIN_FILL),
            };
            if is_suspect && self.may_try(turn, Extra::Factor(index)) {
                let marks = self.try_nans(turn, index, element)?;
                if !marks.is_empty() {
                    return Ok(marks);
                }
            }
        }
        Ok(Marks::new())
    }

    /// The elements of a part that nobody had written before the step.
    fn unwritten(&self, part: &Part, element: Element) -> impl Iterator<Item = Range<usize>> {
        let [main, twin] = self.before(part);
        unlike(main, twin, element.size).filter(move |at| {
            at.len() == element.size && at.clone().all(|at| (main[at], twin[at]) == (0, TWIN_FILL))
        })
    }

    fn try_nans(&mut self, turn: &mut Turn, index: usize, element: Element) -> Result<Marks, Stop> {
        self.load_inputs(turn)?;
        let unwritten = Vec::from_iter(self.unwritten(&turn.parts[index], element));
        let Some(first) = unwritten.first() else { return Ok(Marks::new()) };
        let mut inputs = self.inputs(turn);
        unwritten.iter().for_each(|at| encode(f64::NAN, &mut inputs[index][at.clone()]));
        let (got, mut spoilt) = (self.trial(turn, &inputs, Run::PLAIN)?, Vec::new());
        for (output, part) in turn.written() {
            let Some(floats) = part.floats() else { continue };
            let is_spoilt = |at: &Range<usize>| {
                let is_nan = |bytes: &[u8]| value(floats, &bytes[at.clone()]).is_nan();
                // What is only left alone or copied differs in the twin as well.
                at.len() == floats.size
                    && part.main[at.clone()] == part.twin[at.clone()]
                    && !part.is_padding(at.start)
                    && is_nan(&got[output])
                    && !is_nan(&part.main)
            };
            let found = unlike(&part.main, &got[output], floats.size).filter(is_spoilt);
            spoilt.extend(found.map(|at| (output, at)));
        }
        let Some((output, at)) = spoilt.first() else { return Ok(Marks::new()) };
        let part = &turn.parts[*output];
        let reason = format!(
            "nobody has written {} of it, and a NaN there would spoil {}[{}]",
            text::count(unwritten.len() as u64, "element"),
            Place::of(&*self.work, turn.index, Some(part.operand)).argument(),
            (at.start as i64 - part.start as i64) / part.size() as i64
        );
        let fault =
            turn.fault(Kind::Uninitialised, index, first.start as i64, unwritten.len(), reason);
        let (label, mut marks) = (self.origins.add(fault, turn.kernel()), Marks::new());
        for (output, at) in spoilt {
            turn.parts[output].twin[at.clone()].copy_from_slice(&got[output][at.clone()]);
            marks.extend(at.step_by(WORD).map(|at| (output, at, label)));
        }
        Ok(marks)
    }
}
