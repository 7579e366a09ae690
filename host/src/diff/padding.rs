//! Tells stray bytes in padding from data, among what two programs uploaded and got back untouched.

use std::collections::HashMap;

use gputape_core::schema::Format;
use gputape_engine::work::Operand;
use gputape_engine::{Element, Work};

use super::dispute::Dispute;
use super::meeting::Overlap;
use crate::judge::numbers::value;

/// By block, for those whose contents had parted before a launch.
#[derive(Default)]
pub struct Padding(HashMap<usize, Changed>);

#[derive(Clone, Copy, Default)]
struct Changed {
    /// The end of the last element that a launch changed, or that had a work-item to itself.
    end: u64,
    /// Whether a launch had several dimensions, so that each row may have padding.
    has_rows: bool,
}

impl Padding {
    /// Takes in what a step did to an operand.
    pub fn see(&mut self, work: &dyn Work, step: usize, operand: &Operand, overlap: &Overlap) {
        let changed = self.0.entry(operand.block).or_default();
        changed.end = changed.end.max(operand.span.start + overlap.changed_len());
        let Some(launch) = work.launch(step) else { return };
        changed.has_rows |= launch.global.len() > 1;
        // The last work-group may only round the grid up.
        let size = operand.element.map_or(0, |it| it.size * operand.lanes) as u64;
        let last = launch.local.map_or(0, |local| local[0]);
        if launch.global[0].saturating_mul(size) <= operand.span.end - operand.span.start {
            let covered = launch.global[0].saturating_sub(last) * size;
            changed.end = changed.end.max(operand.span.start + covered);
        }
    }

    /// Whether all that differs in a read may be padding, which is at most half of it. A flat array of
    /// numbers has that only at its end.
    pub fn explains(&self, work: &dyn Work, read: usize, dispute: &Dispute) -> bool {
        let changed = self.0.get(&work.step(read).operands[0].block).copied().unwrap_or_default();
        let (size, gap) = (dispute.runs[0][0].len() as u64, &dispute.gap);
        let element = work.subject(read, 0).history.element;
        let is_numbers = element.is_some_and(|it| it.size > 1);
        match (&work.touched(read)[..], gap.first.first()) {
            _ if element
                .is_some_and(|it| is_data(it, &dispute.runs[0][0], &dispute.runs[1][0])) =>
            {
                false
            }
            ([range], Some(first)) if is_numbers && !changed.has_rows => {
                2 * first.offset >= size && range.start + first.offset >= changed.end
            }
            _ => 2 * gap.count * gap.element.size as u64 <= size,
        }
    }
}

/// Whether all that differs is ordinary numbers on both sides, such as a boundary's values. The stray bytes that
/// change from run to run are mostly addresses, which are not.
fn is_data(element: Element, one: &[u8], other: &[u8]) -> bool {
    let is_ordinary = |bytes| match (element.format, value(element, bytes).abs()) {
        (Format::Float, size) => size == 0.0 || (1e-10..1e10).contains(&size),
        (_, size) => size < f64::from(1 << 24),
    };
    let mut pairs = one.chunks_exact(element.size).zip(other.chunks_exact(element.size));
    element.size >= 4
        && pairs.all(|(one, other)| one == other || is_ordinary(one) && is_ordinary(other))
}
