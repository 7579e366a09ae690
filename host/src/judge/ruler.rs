//! Compares one element of a result with what is expected there.

use std::ops::Range;

use gputape_core::schema::Format;
use gputape_engine::{Element, History, Retyped};

use super::numbers::{float, looks_like_an_integer};
use super::{POISON, Tolerance};

/// What a byte is allowed. A baseline stores these values.
pub mod mark {
    pub const STEADY: u8 = 0;
    /// It is part of a float that moved by a rounding error on the reference.
    pub const LOOSE: u8 = 1;
    pub const FREE: u8 = 2;
    /// It is free too, and every pass of the reference wrote it.
    pub const WRITTEN: u8 = 3;
}

/// A reference is seen only a few times, so a loose float may move this many times as far as it did there.
const SLACK_FACTOR: f64 = 16.0;

/// A float that moves by less than this part of its distance from the right value is steadily wrong.
const JITTER: f64 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// It is equal, but for free bytes.
    Same,
    Tolerated,
    /// It is within the tolerance as a float, and may be no float.
    IfFloat,
    Wrong,
}

/// How the elements of one result are compared.
#[derive(Clone, Copy)]
pub struct Ruler {
    pub element: Element,
    tolerance: Option<Tolerance>,
    retyped: Retyped,
    /// How far the result's loose floats moved on the reference.
    pub spread: f64,
}

impl Ruler {
    pub fn new(history: &History, tolerance: Option<Tolerance>, spread: f64) -> Ruler {
        let named = tolerance.and_then(|tolerance| tolerance.element);
        let is_float = |known: &Element| known.format == Format::Float;
        let sure =
            history.element.filter(|known| is_float(known) && history.retyped == Retyped::No);
        let element = sure.or(named).or(history.element).unwrap_or(Element::WORD);
        let retyped = if named.is_some() { Retyped::No } else { history.retyped };
        Ruler { element, tolerance: tolerance.filter(|_| is_float(&element)), retyped, spread }
    }

    pub fn has_tolerance(&self) -> bool {
        self.tolerance.is_some()
    }

    /// The bytes of each element among `len`. The last may be short.
    pub fn elements(&self, len: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let size = self.element.size;
        (0..len).step_by(size).map(move |start| start..len.min(start + size))
    }

    /// An element's value, if it is a whole float.
    pub fn float(&self, bytes: &[u8]) -> Option<f64> {
        let is_float = self.element.format == Format::Float && bytes.len() == self.element.size;
        is_float.then(|| float(bytes)).flatten()
    }

    /// `marks` has one of [`mark`] for each byte, or is empty if all are steady.
    pub fn compare(&self, expected: &[u8], marks: &[u8], got: &[u8]) -> Likeness {
        let is_free = |at: usize| marks.get(at) >= Some(&mark::FREE);
        if expected == got || (0..got.len()).all(|at| expected[at] == got[at] || is_free(at)) {
            return Likeness::Same;
        }
        let Some((right, value)) = self.float(expected).zip(self.float(got)) else {
            return Likeness::Wrong;
        };
        if self.tolerance.is_some_and(|tolerance| tolerance.accepts(expected, got)) {
            return match self.retyped {
                Retyped::No => Likeness::Tolerated,
                _ if looks_like_an_integer(expected) || looks_like_an_integer(got) => {
                    Likeness::Wrong
                }
                Retyped::Overwritten => Likeness::Tolerated,
                Retyped::Partly => Likeness::IfFloat,
            };
        }
        // Movement within the user's tolerance is no movement, so it earns no slack.
        let is_loose = marks.first() == Some(&mark::LOOSE)
            && !self.tolerance.is_some_and(|tolerance| tolerance.covers(right, self.spread));
        match is_loose && (right - value).abs() <= SLACK_FACTOR * self.spread {
            true => Likeness::Same,
            false => Likeness::Wrong,
        }
    }

    /// The worst element of a piece.
    pub fn compare_all(&self, expected: &[u8], marks: &[u8], got: &[u8]) -> Likeness {
        let mut worst = Likeness::Same;
        for at in self.elements(got.len()) {
            let marks = marks.get(at.clone()).unwrap_or_default();
            worst = worst.max(self.compare(&expected[at.clone()], marks, &got[at]));
            if worst == Likeness::Wrong {
                break;
            }
        }
        worst
    }

    /// Whether two wrong values of an element are wrong in the same way.
    pub fn is_steady(&self, expected: &[u8], first: &[u8], again: &[u8]) -> bool {
        let is_jitter = || match [expected, first, again].map(|bytes| self.float(bytes)) {
            [Some(right), Some(first), Some(again)] => {
                (again - first).abs() < JITTER * (right - first).abs()
            }
            _ => false,
        };
        self.compare(first, &[], again) <= Likeness::Tolerated || is_jitter()
    }
}

/// Takes the freedom from bytes that the reference always wrote, where eight in a row still hold a poison.
pub fn hold_to_writing(marks: &mut [u8], got: &[u8]) {
    for (marks, got) in marks.as_chunks_mut::<8>().0.iter_mut().zip(got.as_chunks::<8>().0) {
        if *marks == [mark::WRITTEN; 8] && POISON.iter().any(|&fill| *got == [fill; 8]) {
            *marks = [mark::STEADY; 8];
        }
    }
}

/// Marks as free the bytes of a piece that the tape itself excuses: padding, and memory that nothing
/// wrote. `marks` stays empty if there are none.
pub fn excuse(history: &History, piece: Range<u64>, marks: &mut Vec<u8>) {
    let mut free = |bytes: Range<u64>| {
        let (start, end) = (bytes.start.max(piece.start), bytes.end.min(piece.end));
        if start < end {
            marks.resize((piece.end - piece.start) as usize, mark::STEADY);
            marks[(start - piece.start) as usize..(end - piece.start) as usize].fill(mark::FREE);
        }
    };
    let first = history.unwritten.partition_point(|gap| gap.end <= piece.start);
    history.unwritten[first..]
        .iter()
        .take_while(|gap| gap.start < piece.end)
        .cloned()
        .for_each(&mut free);
    if let Some((before, Element { size, .. })) = history.padded_from.zip(history.element) {
        let (lane, vector) = (size as u64, 4 * size as u64);
        let first_end = piece.start + vector - (piece.start + before) % vector;
        for end in (first_end..piece.end + vector).step_by(vector as usize) {
            free(end.saturating_sub(lane)..end);
        }
    }
}
