//! Tells which of the elements that two sides disagree on stay so when the step is repeated.

use gputape_core::schema::Format;

use crate::model::Element;
use crate::replay::Tolerance;
use crate::script::compare::{Gap, unlike};

/// A float still counts if it moves by less than this part of the distance between the sides, as a
/// sum of atomic additions does.
const JITTER: f64 = 1e-3;

pub struct Dispute {
    /// The index of the step's use.
    pub used: usize,
    /// Each side's bytes after the first run.
    first: [Vec<u8>; 2],
    element: Element,
    tolerance: Option<Tolerance>,
    /// The second side's bytes, with the reference's in each element that has moved.
    steady: Vec<u8>,
    /// The first side on which any element has moved.
    pub racing: Option<usize>,
}

impl Dispute {
    /// `None` if the sides agree.
    pub fn new(
        used: usize,
        first: [Vec<u8>; 2],
        known: Option<Element>,
        tolerance: Option<Tolerance>,
    ) -> Option<Dispute> {
        let (element, steady) = (Tolerance::element(tolerance, known), first[1].clone());
        Some(Dispute { used, first, element, tolerance, steady, racing: None })
            .filter(Dispute::stands)
    }

    pub fn stands(&self) -> bool {
        unlike([&self.first[0], &self.steady], self.element, self.tolerance).next().is_some()
    }

    /// Takes in what a side got in another run.
    pub fn see(&mut self, side: usize, again: &[u8]) {
        let size = self.element.size;
        for index in unlike([&self.first[side], again], self.element, self.tolerance) {
            self.racing.get_or_insert(side);
            let at = index * size..again.len().min((index + 1) * size);
            let float = |bytes: &[u8]| {
                Tolerance::float(&bytes[at.clone()])
                    .filter(|_| self.element.format == Format::Float)
            };
            let is_jitter = match [&self.first[side][..], again, &self.first[1 - side]].map(float) {
                [Some(first), Some(now), Some(other)] => {
                    (now - first).abs() < JITTER * (other - first).abs()
                }
                _ => false,
            };
            if !is_jitter {
                self.steady[at.clone()].copy_from_slice(&self.first[0][at]);
            }
        }
    }

    /// How the sides differ: in the elements that have not moved, or else in all.
    pub fn gap(&self, only_steady: bool) -> Option<Gap> {
        let theirs = if only_steady { &self.steady } else { &self.first[1] };
        Gap::between([&self.first[0], theirs], Some(self.element), self.tolerance)
    }
}
