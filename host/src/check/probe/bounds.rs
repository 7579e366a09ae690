//! Writes past either end of an argument: into a guard zone, or into the rest of a sub-buffer's parent.

use std::ops::Range;

use gputape_engine::work::Operand;
use gputape_engine::{Observer, Stop};
use gputape_tape::text;

use super::memory::unlike;
use super::turn::{Part, Turn};
use super::{GUARD, Probe, TWIN_FILL};
use crate::check::finding::Kind;

/// Memory is watched on each side of an argument for the argument's own size, within these bounds.
const MARGIN: Range<usize> = 16 << 10..1 << 20;

/// Bytes next to an argument, some of which the step has changed.
pub struct Stray {
    block: usize,
    /// Counted from the start of the block's frame.
    start: usize,
    bytes: Vec<u8>,
}

/// What a block's guard zones hold in the main run. Each block has its own bytes, or a kernel that copies
/// past the end of two would change nothing.
pub fn zone(block: usize, len: usize) -> Vec<u8> {
    [0x82 + (block % 113) as u8, GUARD - (block % 13) as u8].repeat(len / 2)
}

impl<O: Observer> Probe<O> {
    /// Fills the guard zones of a new block.
    pub(super) fn mark_zones(&mut self, Operand { block, span, .. }: &Operand) -> Result<(), Stop> {
        let guard = self.main.guard(*block);
        let bytes = zone(*block, guard as usize);
        let mut starts = [0, guard + span.end].into_iter().filter(|_| guard != 0);
        starts.try_for_each(|start| self.main.write_block(*block, start, &bytes))
    }

    /// Reads what the main run has left in each written part, and around it.
    pub(super) fn collect(&mut self, turn: &mut Turn) -> Result<(), Stop> {
        for index in Vec::from_iter(turn.written().map(|(index, _)| index)) {
            let Part { block, ref span, .. } = turn.parts[index];
            let shadow = &self.memory.shadows[&block];
            let own = shadow.guard + span.start..shadow.guard + span.end;
            let margin = own.len().clamp(MARGIN.start, MARGIN.end) & !255;
            let window = own.start.saturating_sub(margin)..shadow.frame.len().min(own.end + margin);
            let mut bytes = self.main.read_block(block, window.start as u64..window.end as u64)?;
            for (side, is_before) in [(window.start..own.start, true), (own.end..window.end, false)]
            {
                let now = &bytes[side.start - window.start..side.end - window.start];
                self.look_beside(turn, index, side.start, now, is_before);
            }
            bytes.truncate(own.end - window.start);
            bytes.drain(..own.start - window.start);
            let part = &mut turn.parts[index];
            (part.has_changed, part.main) = (self.before(part)[0] != bytes, bytes);
        }
        Ok(())
    }

    /// `now` is what lies from `start` on in the frame, on one side of a part.
    fn look_beside(
        &mut self,
        turn: &mut Turn,
        index: usize,
        start: usize,
        now: &[u8],
        is_before: bool,
    ) {
        let part = &turn.parts[index];
        let shadow = &self.memory.shadows[&part.block];
        let distance = |to: &Part, at: usize| {
            let own = shadow.guard + to.span.start..shadow.guard + to.span.end;
            own.start.saturating_sub(at).max((at + 1).saturating_sub(own.end))
        };
        // A change is put down to the nearest output, and is none if it lies in one.
        let is_ours = |at: &usize| {
            let neighbours = turn.written().filter(|(_, it)| it.block == part.block);
            let nearest = neighbours.min_by_key(|(_, it)| (it.is_constant, distance(it, *at)));
            nearest.is_some_and(|it| it.0 == index)
        };
        let changed =
            unlike(&shadow.frame[start..][..now.len()], now, 1).map(|at| start + at.start);
        let changed = Vec::from_iter(changed.filter(is_ours));
        if self.report_strays(turn, index, &changed, is_before) {
            turn.strays.push(Stray { block: part.block, start, bytes: now.into() });
        }
    }

    /// Takes in what the twin has left in a part and its margins. Those show a write that leaves the main
    /// run's small numbers as they are, such as a minimum, or adding a product.
    pub(super) fn collect_twin(&mut self, turn: &mut Turn, index: usize, mut bytes: Vec<u8>) {
        let Part { block, ref span, is_constant, .. } = turn.parts[index];
        let (span, margin) = (span.clone(), bytes.len().saturating_sub(span.len()) / 2);
        if margin != 0 && !is_constant {
            let shadow = &self.memory.shadows[&block];
            let (guard, size) = (shadow.guard, shadow.main().len());
            let before = (span.start == 0).then_some((0, guard - margin, &bytes[..margin]));
            let after = (span.end == size).then_some((
                guard + size,
                guard + size,
                &bytes[bytes.len() - margin..],
            ));
            for (start, first, now) in before.into_iter().chain(after) {
                let is_known = |it: &Stray| {
                    it.block == block && (it.start..it.start + it.bytes.len()).contains(&first)
                };
                let changed = (first..).zip(now).filter(|it| *it.1 != TWIN_FILL).map(|it| it.0);
                if !turn.strays.iter().any(is_known)
                    && self.report_strays(turn, index, &Vec::from_iter(changed), start == 0)
                {
                    turn.strays.push(Stray { block, start, bytes: zone(block, guard) });
                }
            }
        }
        bytes.truncate(bytes.len() - margin);
        bytes.drain(..margin);
        turn.parts[index].twin = bytes;
    }

    /// Makes a fault of the bytes of a frame that were changed on one side of a part, if there are any.
    fn report_strays(
        &mut self,
        turn: &Turn,
        index: usize,
        changed: &[usize],
        is_before: bool,
    ) -> bool {
        let part = &turn.parts[index];
        let origin = (self.memory.shadows[&part.block].guard + part.span.start) as i64;
        let element = |&at: &usize| (at as i64 - origin).div_euclid(part.size() as i64);
        let mut elements = Vec::from_iter(changed.iter().map(element));
        elements.dedup();
        let Some(first) = elements.first() else { return false };
        let noun = if part.element.is_some() { "element" } else { "byte" };
        let reason = format!(
            "it writes {} {} of its {}",
            text::count(elements.len() as u64, noun),
            if is_before { "before the start" } else { "past the end" },
            text::count(((part.span.len() - part.start) / part.size()) as u64, noun),
        );
        let byte = first * part.size() as i64;
        self.answer.faults.push(turn.fault(Kind::Overflow, index, byte, elements.len(), reason));
        true
    }

    /// Makes guard zones whole again. What else was hit keeps the damage, in the twin too.
    pub(super) fn mend_bounds(&mut self, turn: &Turn) -> Result<(), Stop> {
        for Stray { block, start, bytes } in &turn.strays {
            let shadow = self.memory.shadow(*block);
            let (guard, inside) = (shadow.guard, shadow.guard..shadow.frame.len() - shadow.guard);
            let mut twin = vec![TWIN_FILL; bytes.len()];
            for (at, &byte) in (*start..).zip(bytes).filter(|(at, _)| inside.contains(at)) {
                let is_hit = std::mem::replace(&mut shadow.frame[at], byte) != byte;
                if let Some(own) = shadow.twin.get_mut(at - guard) {
                    *own = if is_hit { byte } else { *own };
                    twin[at - start] = *own;
                }
            }
            self.main.write_block(*block, *start as u64, &shadow.frame[*start..][..bytes.len()])?;
            self.twin.iter_mut().try_for_each(|it| it.write_block(*block, *start as u64, &twin))?;
            // Another argument may lie there, in which the twin has its own results.
            for (_, part) in
                turn.written().filter(|(_, it)| it.block == *block && !it.twin.is_empty())
            {
                self.put(super::Run::PLAIN, part, &part.twin)?;
            }
        }
        Ok(())
    }
}
