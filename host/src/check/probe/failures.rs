//! Launches that the twin did not survive, as when an index comes from memory that nobody wrote.

use gputape_engine::{Observer, Stop};
use gputape_tape::text;

use super::Probe;
use super::turn::{Part, Turn};
use super::twin::Suspect;

impl<O: Observer> Probe<O> {
    /// Reports such a launch, with the argument that had unwritten memory if only one can be the cause.
    pub(super) fn explain_failure(&mut self, turn: &Turn) -> Result<(), Stop> {
        let Some(failure) = self.orders.failures.iter().find(|it| it.step == turn.index).cloned()
        else {
            return Ok(());
        };
        self.load_inputs(turn)?;
        let differs =
            |part, is_labelled| self.words_of(turn, Suspect { part, is_labelled }).next().is_some();
        let mut suspects = Vec::from_iter((0..turn.parts.len()).filter(|&it| differs(it, false)));
        let is_inherited = (0..turn.parts.len()).any(|it| differs(it, true));
        // An output is commonly unwritten, and a float is seldom an index.
        for is_likelier in [|it: &Part| !it.has_changed, |it: &Part| it.floats().is_none()] {
            if suspects.iter().any(|&it| is_likelier(&turn.parts[it])) {
                suspects.retain(|&it| is_likelier(&turn.parts[it]));
            }
        }
        let fault = match suspects[..] {
            [part] if !is_inherited && !turn.parts[part].has_changed => {
                let words =
                    Vec::from_iter(self.words_of(turn, Suspect { part, is_labelled: false }));
                let own = &turn.parts[part];
                let count = words.iter().map(|at| at.len()).sum::<usize>() / own.size();
                let what = text::count(
                    count as u64,
                    if own.element.is_some() { "element" } else { "byte" },
                );
                let reason = format!("nobody has written {what} of it, and {}", failure.reason);
                turn.fault(failure.kind, part, words[0].start as i64, count, reason)
            }
            _ => failure,
        };
        self.answer.faults.push(fault);
        Ok(())
    }
}
