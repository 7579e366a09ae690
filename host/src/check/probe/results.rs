//! What gets into a result.

use std::collections::BTreeSet;
use std::ops::Range;

use gputape_engine::work::Operand;
use gputape_engine::{Observer, Stop};

use super::memory::{Notes, WORD};
use super::numbers::kind_of;
use super::origins::NONE;
use super::{Probe, narrow};
use crate::check::finding::{Fault, Kind};
use crate::inspect::Place;
use crate::judge::numbers::{bits, value};
use crate::trial::Free;

impl<O: Observer> Probe<O> {
    /// Reports the origins of all that is labelled in these ranges of a block. Unless it `is_seen`, the
    /// program may never have looked at them.
    pub(super) fn deliver(
        &mut self,
        step: usize,
        operand: &Operand,
        ranges: &[Range<u64>],
        is_seen: bool,
    ) -> Result<(), Stop> {
        let (block, free) = (operand.block, &self.orders.free);
        if free.contains(&Free::Call(self.work.step(step).call))
            || free.contains(&Free::Object(self.work.object_name(operand.object)))
        {
            return Ok(());
        }
        self.memory.load(block, &mut *self.main, &mut self.twin)?;
        let (notes, mut labels) = (*self.memory.notes(block), BTreeSet::new());
        let floats = notes.numbers.filter(|_| is_seen);
        for range in ranges.iter().map(narrow) {
            if let Some(floats) =
                floats.filter(|it| range.start.is_multiple_of(it.element.size * it.period as usize))
            {
                self.label_given(block, range.clone(), floats, false);
            }
            let shadow = self.memory.shadow(block);
            // Two halves share a label, and the range may have only the one that is not bad.
            let is_read = |(at, _): &(usize, _)| {
                let read = &shadow.main()[range.start.max(*at)..range.end.min(at + WORD)];
                let is_half =
                    read.len() == 2 && notes.numbers.is_some_and(|it| it.element.size == 2);
                !is_half || kind_of(read).is_some()
            };
            let bad = shadow.bad.within(range.clone()).filter(is_read);
            let found = bad.chain(shadow.taint.within(range.clone()));
            labels.extend(found.map(|(_, label)| label));
        }
        // Shared memory may hold a mask that is only on its way to the next kernel.
        let counts = |fault: &Fault| is_seen || self.results.is_empty() || fault.kind != Kind::Inf;
        if !is_seen && labels.iter().any(|&it| self.origins.unmeant(it) != NONE) {
            self.answer.doubt = self.answer.doubt.take().or(self.overflowed(block, ranges, notes));
        }
        for label in labels {
            self.answer.faults.extend(self.origins.reach(label, step, counts));
        }
        if is_seen && notes.element.is_none() && notes.numbers.is_none() {
            self.answer.doubt = self.answer.doubt.take().or(self.untyped(block, ranges, notes));
        }
        if is_seen && self.twin.is_some() {
            let fault = self.left_out(block, ranges, notes);
            self.answer.faults.extend(fault.map(|fault| Fault { result: Some(step), ..fault }));
        }
        Ok(())
    }

    /// Says so if a submission has left a positive infinity, which is no mask, where no call shows a read.
    fn overflowed(&self, block: usize, ranges: &[Range<u64>], notes: Notes) -> Option<String> {
        let ((step, operand), element) = (notes.writer?, notes.numbers?.element);
        let kernel = self.work.kernel(self.work.step(step).launch()?.1);
        let main = self.memory.shadows[&block].main();
        let mut floats = ranges.iter().flat_map(|it| main[narrow(it)].chunks_exact(element.size));
        (kernel.is_disassembled && floats.any(|it| value(element, it) == f64::INFINITY)).then(|| {
            let place = Place::of(&*self.work, step, Some(operand));
            format!("{place} holds an infinity, and the tape cannot show whether the program read it; if it did not, give that object to --free")
        })
    }

    /// Says so if a launch has left what would be NaNs or infinities in a result whose type is not known.
    fn untyped(&self, block: usize, ranges: &[Range<u64>], notes: Notes) -> Option<String> {
        let (step, operand) = notes.writer?;
        let kernel = self.work.kernel(self.work.step(step).launch()?.1);
        let main = self.memory.shadows[&block].main();
        let mut words = ranges.iter().flat_map(|it| main[narrow(it)].chunks_exact(WORD));
        let is_bad = |word| matches!(bits(word) & 0x7fff_ffff, 0x7f80_0000 | 0x7fc0_0000);
        (kernel.parameters.is_empty() && words.any(is_bad)).then(|| {
            let place = Place::of(&*self.work, step, Some(operand));
            format!("the tape has no type for {place}, which holds NaNs or infinities if it is of floats; --type float or --type uint settles that")
        })
    }
}
