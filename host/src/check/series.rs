//! The range of what each launch wrote, for a plot.

use gputape_core::schema::Format;
use gputape_engine::Element;
use serde::{Deserialize, Serialize};

use crate::inspect::Summary;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Point {
    pub launch: u64,
    /// Of the finite numbers in its outputs. Integers count only if it has no floats there.
    pub range: Option<[f64; 2]>,
    pub nan: u64,
    pub inf: u64,
}

impl Point {
    /// Each output has its type, its bytes, and whether every fourth element is padding.
    pub(super) fn of<'a>(
        launch: u64,
        outputs: impl Iterator<Item = (Element, &'a [u8], bool)> + Clone,
    ) -> Point {
        let has_floats = outputs.clone().any(|it| it.0.format == Format::Float);
        let mut point = Point { launch, range: None, nan: 0, inf: 0 };
        for (element, bytes, is_padded) in
            outputs.filter(|it| (it.0.format == Format::Float) == has_floats)
        {
            let Summary { nan, inf, range, .. } = Summary::of(element, bytes, is_padded);
            let ranges = range.into_iter().chain(point.range);
            point.range = ranges.reduce(|one, other| [one[0].min(other[0]), one[1].max(other[1])]);
            (point.nan, point.inf) = (point.nan + nan, point.inf + inf);
        }
        point
    }
}
