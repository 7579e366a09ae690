//! Says how two versions of the same bytes differ, as typed values.

use gputape_core::schema::Format;
use gputape_tape::Shown;

use super::{Kind, Memory};
use crate::api::ask::number;
use crate::api::names::*;
use crate::model::Element;
use crate::replay::Tolerance;

/// A [`Gap`] lists no more elements than this.
const MAX_LISTED: usize = 8;

/// The type of an object's elements, given the type that a kernel has for them.
pub fn element_of(memory: &Memory, declared: Option<Element>) -> Option<Element> {
    let Kind::Image(_, format, _) = memory.kind else { return declared };
    let (format, size) = match format.data_type.into() {
        CL_FLOAT => (Format::Float, 4),
        CL_HALF_FLOAT => (Format::Float, 2),
        CL_SIGNED_INT32 => (Format::Signed, 4),
        CL_UNSIGNED_INT32 => (Format::Unsigned, 4),
        CL_SIGNED_INT16 | CL_SNORM_INT16 => (Format::Signed, 2),
        CL_UNSIGNED_INT16 | CL_UNORM_INT16 => (Format::Unsigned, 2),
        CL_SIGNED_INT8 | CL_SNORM_INT8 => (Format::Signed, 1),
        _ => (Format::Unsigned, 1),
    };
    Some(Element { format, size })
}

/// The index of each element in which two versions differ by more than the tolerance.
pub fn unlike<'a>(
    [one, other]: [&'a [u8]; 2],
    element: Element,
    tolerance: Option<Tolerance>,
) -> impl Iterator<Item = usize> + 'a {
    let tolerance = tolerance.filter(|_| element.format == Format::Float);
    let is_tolerated = move |a: &[u8], b| {
        tolerance.is_some_and(|tolerance| a.len() == element.size && tolerance.accepts(a, b))
    };
    let pairs = one.chunks(element.size).zip(other.chunks(element.size)).enumerate();
    pairs.filter(move |(_, (a, b))| a != b && !is_tolerated(a, b)).map(|pair| pair.0)
}

pub struct Gap {
    pub element: Element,
    /// How many elements differ, and how many there are.
    pub count: u64,
    pub total: u64,
    /// The index and the two values of the first that differ.
    pub first: Vec<(u64, Shown, Shown)>,
    /// The largest differences, if the elements are numbers.
    pub absolute: Option<f64>,
    pub relative: Option<f64>,
    pub ulps: Option<u64>,
}

impl Gap {
    /// `None` if they agree.
    pub fn between(
        [one, other]: [&[u8]; 2],
        known: Option<Element>,
        tolerance: Option<Tolerance>,
    ) -> Option<Gap> {
        let element = Tolerance::element(tolerance, known);
        let total = one.len().div_ceil(element.size) as u64;
        let mut gap = Gap {
            element,
            count: 0,
            total,
            first: Vec::new(),
            absolute: None,
            relative: None,
            ulps: None,
        };
        for index in unlike([one, other], element, tolerance) {
            let [a, b] =
                [one, other].map(|all| all.chunks(element.size).nth(index).unwrap_or_default());
            gap.count += 1;
            if gap.first.len() < MAX_LISTED {
                gap.first.push((index as u64, element.show(number(a)), element.show(number(b))));
            }
            gap.widen(a, b);
        }
        (gap.count != 0).then_some(gap)
    }

    fn widen(&mut self, a: &[u8], b: &[u8]) {
        let value =
            |bytes| match Shown::number(self.element.format, number(bytes), self.element.size) {
                Shown::Unsigned(value) => Some(value as f64),
                Shown::Signed(value) => Some(value as f64),
                _ => Tolerance::float(bytes).filter(|_| self.element.format == Format::Float),
            };
        let Some((x, y)) = value(a).zip(value(b)) else { return };
        let apart = if x.is_nan() || y.is_nan() { f64::INFINITY } else { (x - y).abs() };
        let relative =
            if apart == 0.0 || apart.is_infinite() { apart } else { apart / x.abs().max(y.abs()) };
        self.absolute = Some(self.absolute.unwrap_or(0.0).max(apart));
        self.relative = Some(self.relative.unwrap_or(0.0).max(relative));
        if self.element.format == Format::Float && apart.is_finite() {
            self.ulps = self.ulps.max(Some(Tolerance::ulps_between(a, b)));
        }
    }
}
