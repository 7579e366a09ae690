//! The range of some elements, and how many of them are NaN or infinite.

use gputape_core::schema::Format;
use gputape_engine::Element;
use gputape_tape::Shown;
use serde::Serialize;

use super::Array;
use crate::findings::as_json;
use crate::judge::numbers::{bits, value};

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub nan: u64,
    pub inf: u64,
    /// These three are of the finite elements, and are null if there are none.
    #[serde(serialize_with = "as_json")]
    pub min: Shown,
    #[serde(serialize_with = "as_json")]
    pub max: Shown,
    pub mean: Option<f64>,
    pub zeros: u64,
    /// The index of the first element that is NaN, or else of the first that is infinite.
    pub first_bad: Option<u64>,
    /// The minimum and the maximum again, for drawing.
    #[serde(skip)]
    pub range: Option<[f64; 2]>,
}

impl Summary {
    /// With `is_padded`, every fourth element is passed over.
    pub fn of(element: Element, bytes: &[u8], is_padded: bool) -> Summary {
        let (mut nan, mut inf, mut zeros, mut finite, mut sum) = (0, 0, 0, 0u64, 0.0);
        let (mut first_nan, mut first_inf, mut least, mut most) = (None, None, None, None);
        let elements = bytes.chunks_exact(element.size).enumerate();
        for (index, bytes) in elements.filter(|(index, _)| !is_padded || index % 4 != 3) {
            let value = value(element, bytes);
            if !value.is_finite() {
                let (count, first) = if value.is_nan() {
                    (&mut nan, &mut first_nan)
                } else {
                    (&mut inf, &mut first_inf)
                };
                *count += 1;
                first.get_or_insert(index as u64);
                continue;
            }
            (finite, sum, zeros) = (finite + 1, sum + value, zeros + u64::from(value == 0.0));
            // Wide integers that round to one double are in the order of their bits.
            let this =
                (value, if element.format == Format::Float { 0 } else { bits(bytes) }, bytes);
            if least.is_none_or(|least: (f64, u64, _)| (this.0, this.1) < (least.0, least.1)) {
                least = Some(this);
            }
            if most.is_none_or(|most: (f64, u64, _)| (this.0, this.1) > (most.0, most.1)) {
                most = Some(this);
            }
        }
        let [min, max] =
            [least, most].map(|it| it.map_or(Shown::Null, |it| element.show(bits(it.2))));
        Summary {
            nan,
            inf,
            min,
            max,
            mean: (finite != 0).then(|| sum / finite as f64),
            zeros,
            first_bad: first_nan.or(first_inf),
            range: least.zip(most).map(|(least, most)| [least.0, most.0]),
        }
    }
}

impl Array {
    pub fn summary(&self) -> Summary {
        Summary::of(self.element, &self.bytes, self.is_padded)
    }

    /// How many elements have other bits than in `earlier`, which has the same type.
    pub fn changed_since(&self, earlier: &Array) -> u64 {
        let size = self.element.size;
        let pairs = self.bytes.chunks(size).zip(earlier.bytes.chunks(size)).enumerate();
        let counted = pairs.filter(|(index, _)| !self.is_padded || index % 4 != 3);
        counted.filter(|(_, (now, then))| now != then).count() as u64
    }
}
