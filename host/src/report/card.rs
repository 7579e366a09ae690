//! An array as the page shows it: figures, some numbers, a histogram and a picture.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde_json::Value;

use crate::inspect::{Array, Picture, Summary};

const MAX_VALUES: usize = 64;
const BINS: usize = 48;

#[derive(Serialize)]
pub struct Card {
    #[serde(rename = "type")]
    type_name: String,
    shape: Vec<u64>,
    summary: Summary,
    /// How many finite elements lie in each equal part of their range.
    histogram: Vec<u64>,
    /// Some elements, and the index of the first. They include the first NaN or infinity.
    start: usize,
    values: Vec<Value>,
    /// A PNG file, in base 64.
    picture: Option<String>,
}

impl Card {
    /// `side` is the most pixels that a picture may have on a side, or 0 for none. A flat array gets one only
    /// to show where its bad values lie.
    pub fn of(array: &Array, side: usize) -> Card {
        let (summary, mut histogram) = (array.summary(), Vec::new());
        if let Some([least, most]) = summary.range.filter(|[least, most]| least < most) {
            histogram = vec![0; BINS];
            let values =
                array.values().enumerate().filter(|(at, _)| !array.is_padded || at % 4 != 3);
            for (_, value) in values.filter(|(_, value)| value.is_finite()) {
                let part = (value / 2.0 - least / 2.0) / (most / 2.0 - least / 2.0);
                histogram[((part * BINS as f64) as usize).min(BINS - 1)] += 1;
            }
        }
        let is_flat = array.shape.len() <= 1 + usize::from(array.lanes > 1);
        let picture = (side != 0
            && array.count() != 0
            && (!is_flat || summary.first_bad.is_some()))
        .then(|| {
            let mut png = Vec::new();
            Picture::of(array, side).write_png(&mut png).ok().map(|()| STANDARD.encode(png))
        });
        let start = summary.first_bad.unwrap_or(0) as usize / 8 * 8;
        Card {
            type_name: array.type_name(),
            shape: array.shape.clone(),
            summary,
            histogram,
            start,
            values: (start..array.count())
                .take(MAX_VALUES)
                .map(|at| array.show(at).to_json())
                .collect(),
            picture: picture.flatten(),
        }
    }

    /// About how many bytes it adds to the page.
    pub fn weight(&self) -> usize {
        1500 + self.picture.as_ref().map_or(0, String::len)
    }
}
