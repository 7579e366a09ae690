//! Unwritten memory that a launch copies. In an output that nobody had written either, it looks as if the
//! launch had left those words alone.

use std::ops::Range;

use gputape_engine::{Observer, Stop};

use super::Probe;
use super::memory::{Use, WORD, unlike};
use super::origins::{Label, NONE};
use super::turn::{Extra, Marks, Part, Run, Turn};
use super::twin::is_fresh;
use crate::check::finding::Kind;

/// A launch that has copied unwritten memory into one of its outputs.
#[derive(Clone, Copy)]
pub struct Copying {
    pub output: Use,
    /// The operand that it came from, if only one had any.
    pub source: Option<usize>,
    /// Whether it went to other places than it had. Room to spare stays where it is when a buffer is copied whole.
    pub is_moved: bool,
}

/// The pieces of `unit` bytes that have some which nobody has written, and differ in no other way.
fn fresh<'a>(
    main: &'a [u8],
    twin: &'a [u8],
    unit: usize,
) -> impl Iterator<Item = Range<usize>> + 'a {
    unlike(main, twin, unit).filter(|at| is_fresh(&main[at.clone()], &twin[at.clone()]))
}

impl<O: Observer> Probe<O> {
    /// The words of a part that nobody had written before the step, but for padding.
    pub(super) fn fresh_before<'a>(
        &'a self,
        part: &'a Part,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let [main, twin] = self.before(part);
        fresh(main, twin, WORD).filter(|at| !part.is_padding(at.start))
    }

    /// Notes the words to which the step has copied unwritten ones. If it computes other words from unwritten
    /// memory, these join them in `taint`: a sum with zero is no fault of its own.
    pub(super) fn trace_copies(&mut self, turn: &mut Turn, taint: &mut Marks) -> Result<(), Stop> {
        if self.twin.is_none()
            || turn.kernel().is_none()
            || !turn.can_repeat
            || !turn.strays.is_empty()
        {
            return Ok(());
        }
        let is_unwritten =
            |it: &Label| self.origins.first(*it).is_some_and(|it| it.kind == Kind::Uninitialised);
        let label = taint.first().map(|it| it.2).filter(is_unwritten).unwrap_or(NONE);
        for index in 0..turn.parts.len() {
            let part = &turn.parts[index];
            let is_result = self.results.contains(&part.block);
            if part.is_constant
                || fresh(&part.main, &part.twin, WORD).next().is_none()
                || !self.may_try(turn, Extra::Copying { part: index, is_result })
            {
                continue;
            }
            self.load_inputs(turn)?;
            let has_fresh =
                |it: &usize| *it != index && self.fresh_before(&turn.parts[*it]).next().is_some();
            let mut sources = Vec::from_iter((0..turn.parts.len()).filter(has_fresh));
            // Another output is commonly unwritten beforehand, and is seldom read.
            if sources.iter().any(|&it| !turn.parts[it].has_changed) {
                sources.retain(|&it| !turn.parts[it].has_changed);
            }
            if sources.is_empty() {
                continue;
            }
            let words = self.copied_words(turn, index)?;
            if label != NONE {
                taint.extend(words.iter().map(|&at| (index, at, label)));
            } else if !words.is_empty() {
                self.note_copying(turn, index, &sources, &words);
            }
        }
        Ok(())
    }

    /// Runs the twin's step again with zeros in the output's unwritten words. Those that look unwritten even
    /// then have come from another argument.
    fn copied_words(&mut self, turn: &mut Turn, index: usize) -> Result<Vec<usize>, Stop> {
        let mut inputs = Vec::from_iter(turn.parts.iter().map(|it| self.before(it)[1].to_vec()));
        let part = &turn.parts[index];
        let [main, twin] = self.before(part);
        fresh(main, twin, WORD).for_each(|at| inputs[index][at.clone()].copy_from_slice(&main[at]));
        let (got, part) = (self.trial(turn, &inputs, Run::PLAIN)?, &turn.parts[index]);
        let is_copied = |at: &Range<usize>| {
            got[index][at.clone()] == part.twin[at.clone()] && !part.is_padding(at.start)
        };
        Ok(fresh(&part.main, &part.twin, WORD).filter(is_copied).map(|at| at.start).collect())
    }

    fn note_copying(&mut self, turn: &Turn, index: usize, sources: &[usize], words: &[usize]) {
        let (part, sources) =
            (&turn.parts[index], Vec::from_iter(sources.iter().map(|&it| &turn.parts[it])));
        let is_in_place = |source: &&Part| {
            let [main, twin] = self.before(source);
            let is_unwritten = |&at: &usize| {
                let word = at..main.len().min(at + WORD);
                main.get(word.clone()) != twin.get(word)
            };
            words.iter().all(is_unwritten)
        };
        // A launch that passes on what an earlier one has moved leaves the blame with that one.
        let inherited = sources.iter().copied().filter(is_in_place).find_map(|source| {
            let label = self.memory.shadows[&source.block].copied.at(source.span.start + words[0]);
            self.copying(label).filter(|it| it.is_moved).map(|_| label)
        });
        let is_moved = !sources.iter().any(is_in_place);
        // A list that was appended to with atomics has room to spare wherever it goes.
        let is_list = sources.iter().any(|it| self.memory.notes(it.block).is_list);
        self.memory.notes(part.block).is_list = is_list;
        let label = inherited.unwrap_or_else(|| {
            let source = Some(sources[0].operand).filter(|_| sources.len() == 1);
            self.copyings.push(Copying {
                output: (turn.index, part.operand),
                source,
                is_moved: is_moved && !is_list,
            });
            self.copyings.len() as Label
        });
        let copied = &mut self.memory.shadow(part.block).copied;
        words.iter().for_each(|at| copied.set(part.span.start + at, label));
    }

    /// What a label of [`Shadow::copied`](super::memory::Shadow::copied) stands for.
    pub(super) fn copying(&self, label: Label) -> Option<Copying> {
        (label as usize).checked_sub(1).map(|index| self.copyings[index])
    }
}
