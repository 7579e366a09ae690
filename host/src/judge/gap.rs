//! Describes how far some elements are from what was expected.

use gputape_engine::Element;
use gputape_tape::Shown;

use super::numbers::{bits, magnitude, rounding, ulps_between};
use super::{Likeness, Ruler};

/// A gap lists no more elements than this.
const MAX_SHOWN: usize = 8;

#[derive(Clone, Debug)]
pub struct Gap {
    pub element: Element,
    /// How many elements differ.
    pub count: u64,
    /// The first of them, by offset. One that is more than a rounding error comes before any that is not.
    pub first: Vec<WrongElement>,
    /// The largest differences, if the elements are numbers.
    pub absolute: Option<f64>,
    pub relative: Option<f64>,
    pub ulps: Option<u64>,
    /// If they are all rounding errors, the bounds that would pass them.
    pub rounding: Option<Bounds>,
    /// The magnitude of the buffer, by which rounding errors are told.
    magnitude: f64,
}

#[derive(Clone, Debug)]
pub struct WrongElement {
    pub offset: u64,
    pub expected: Shown,
    pub got: Shown,
}

/// A tolerance that some differences need.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    relative: f64,
    absolute: f64,
}

impl Bounds {
    pub fn and(self, other: Bounds) -> Bounds {
        Bounds {
            relative: self.relative.max(other.relative),
            absolute: self.absolute.max(other.absolute),
        }
    }
}

/// As `--tolerance` takes it. Each bound is raised to a power of ten, with room for another run to differ.
impl std::fmt::Display for Bounds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bounds = [("rel", self.relative), ("abs", self.absolute)];
        let needed = bounds.iter().filter(|(_, bound)| *bound > 0.0);
        let items: Vec<_> = needed
            .map(|(name, bound)| format!("{name}=1e{}", (bound * 2.0).log10().ceil() as i32))
            .collect();
        // Zeros of unlike sign, and NaNs of unlike bits, pass under any tolerance.
        f.write_str(&if items.is_empty() { "ulp=0".into() } else { items.join(",") })
    }
}

impl Gap {
    pub fn new(element: Element, magnitude: f64) -> Gap {
        let (first, absolute, relative, ulps) = Default::default();
        let rounding = Some(Bounds::default());
        Gap { element, count: 0, first, absolute, relative, ulps, rounding, magnitude }
    }

    /// Between all of two versions of a result.
    pub fn between(ruler: &Ruler, expected: &[u8], marks: &[u8], got: &[u8]) -> Gap {
        let mut gap = Gap::new(ruler.element, magnitude(ruler.element, expected));
        for at in ruler.elements(got.len()) {
            let (right, value) = (&expected[at.clone()], &got[at.clone()]);
            if ruler.compare(right, marks.get(at.clone()).unwrap_or_default(), value)
                > Likeness::Tolerated
            {
                gap.add(ruler, at.start as u64, right, value);
            }
        }
        gap
    }

    /// Takes in an element that differs. Offsets rise.
    pub fn add(&mut self, ruler: &Ruler, offset: u64, expected: &[u8], got: &[u8]) {
        let value = |bytes| match Shown::number(self.element.format, bits(bytes), self.element.size)
        {
            Shown::Unsigned(value) => Some(value as f64),
            Shown::Signed(value) => Some(value as f64),
            _ => None,
        };
        let floats = ruler.float(expected).zip(ruler.float(got));
        let is_integer = floats.is_none() && self.element != Element::WORD;
        let values =
            floats.or_else(|| is_integer.then(|| value(expected).zip(value(got))).flatten());
        let mut needed = None;
        if let Some((x, y)) = values {
            let apart = match (x.is_nan(), y.is_nan()) {
                (true, true) => 0.0,
                (false, false) => (x - y).abs(),
                _ => f64::INFINITY,
            };
            let is_scalable = apart != 0.0 && apart.is_finite();
            let relative = if is_scalable { apart / x.abs().max(y.abs()) } else { apart };
            self.absolute = Some(self.absolute.unwrap_or(0.0).max(apart));
            self.relative = Some(self.relative.unwrap_or(0.0).max(relative));
            if floats.is_some() && apart.is_finite() {
                self.ulps = self.ulps.max(Some(ulps_between(expected, got)));
                let part = rounding(self.element);
                if relative <= part {
                    needed = Some(Bounds { relative, absolute: 0.0 });
                } else if apart <= part * self.magnitude {
                    needed = Some(Bounds { relative: 0.0, absolute: apart });
                }
            }
        }
        if needed.is_none() && self.rounding.is_some() {
            self.first.clear();
        }
        self.rounding = self.rounding.zip(needed).map(|(one, other)| one.and(other));
        self.count += 1;
        if self.first.len() < MAX_SHOWN && (needed.is_none() || self.rounding.is_some()) {
            let [expected, got] = [expected, got].map(|bytes| self.element.show(bits(bytes)));
            self.first.push(WrongElement { offset, expected, got });
        }
    }
}
