//! Numbers that the program read back and nobody wrote.

use std::ops::Range;

use gputape_engine::Observer;
use gputape_tape::text;

use super::memory::{Notes, Use, unlike};
use super::origins::NONE;
use super::{Probe, TWIN_FILL, narrow};
use crate::check::finding::{Fault, Kind};
use crate::inspect::Place;

/// The unwritten elements of one result.
#[derive(Default)]
struct Gaps {
    total: u64,
    all: Tally,
    /// Those that a launch has copied there from other places.
    moved: Tally,
}

#[derive(Default)]
struct Tally {
    count: u64,
    /// A byte of the block.
    first: Option<usize>,
}

impl Tally {
    fn add(&mut self, at: usize) {
        (self.count, self.first) = (self.count + 1, self.first.or(Some(at)));
    }
}

impl<O: Observer> Probe<O> {
    /// They are a fault where a kernel wrote most of their neighbours, or none, or has moved them there. Otherwise
    /// they may be room to spare, and get a remark. A kernel that appends with atomics leaves the rest of its list
    /// alone, and a struct has padding.
    pub(super) fn left_out(
        &mut self,
        block: usize,
        ranges: &[Range<u64>],
        notes: Notes,
    ) -> Option<Fault> {
        let ((element, is_padded), writer) = (notes.element?, notes.writer.or(notes.user)?);
        let Gaps { total, all: Tally { count, first }, moved } =
            self.gaps(block, ranges, element.size, is_padded);
        let (first, kernel) = (first?, self.work.step(writer.0).launch()?.1);
        let may_pad = self.work.subject(writer.0, writer.1).history.maybe_padded_from.is_some();
        if may_pad || self.work.kernel(kernel).order_matters {
            return None;
        }
        let (all, copied) = (text::count(total, "element"), &self.memory.shadows[&block].copied);
        let is_mostly = 2 * count > total && count < total;
        let (first, count) = moved.first.map_or((first, count), |at| (at, moved.count));
        let copying = self.copying(copied.at(first));
        let (culprit, reason) = match copying {
            Some(copying) => {
                let name = |it| Place::of(&*self.work, copying.output.0, Some(it)).argument();
                let source = copying.source.map_or(String::new(), |it| format!(" of {}", name(it)));
                let reason = format!(
                    "the program reads back {all}, of which {count} are unwritten, and this launch copies memory{source} that nobody wrote"
                );
                (copying.output, reason)
            }
            None if count < total => (
                writer,
                format!(
                    "the program reads back {all}, and neither this launch nor any other step wrote {count} of them"
                ),
            ),
            None => (
                writer,
                format!(
                    "the program reads back {all} that this launch leaves unwritten, or copies from memory that nobody wrote"
                ),
            ),
        };
        if is_mostly && moved.count == 0 {
            if !notes.is_list && self.remarked.insert((kernel, writer.1)) {
                let place = Place::of(&*self.work, culprit.0, Some(culprit.1));
                self.answer.remarks.push(format!("most of a result is unwritten, which is a fault unless it is room to spare: at {place}, {reason}"));
            }
            return None;
        }
        let element = Some(self.element_at(culprit, first, element.size));
        Some(Fault { element, count, ..Fault::new(Kind::Uninitialised, culprit, reason) })
    }

    fn gaps(&self, block: usize, ranges: &[Range<u64>], size: usize, is_padded: bool) -> Gaps {
        let (shadow, mut gaps) = (&self.memory.shadows[&block], Gaps::default());
        for range in ranges.iter().map(narrow).filter(|it| it.start.is_multiple_of(size)) {
            let (main, twin) = (&shadow.main()[range.clone()], &shadow.twin[range.clone()]);
            let is_unwritten = |at: &Range<usize>| {
                main[at.clone()].iter().all(|&it| it == 0)
                    && twin[at.clone()].iter().all(|&it| it == TWIN_FILL)
            };
            let found =
                unlike(main, twin, size).filter(is_unwritten).map(|at| range.start + at.start);
            // A word that has a label was computed, and is reported with its origin.
            let counts =
                |at: &usize| (!is_padded || at / size % 4 != 3) && shadow.taint.at(*at) == NONE;
            for at in found.filter(counts) {
                gaps.all.add(at);
                if self.copying(shadow.copied.at(at)).is_some_and(|it| it.is_moved) {
                    gaps.moved.add(at);
                }
            }
            gaps.total += (range.len() / size) as u64;
        }
        gaps
    }

    /// The element at a byte of an operand's block, counted from where the operand points.
    fn element_at(&self, (step, operand): Use, byte: usize, size: usize) -> i64 {
        let operand = &self.work.step(step).operands[operand];
        (byte as i64 - (operand.span.start + operand.start) as i64) / size as i64
    }
}
