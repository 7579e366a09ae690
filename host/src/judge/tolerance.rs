//! How far apart two floating-point results may be.

use std::str::FromStr;

use gputape_engine::Element;
use serde::{Deserialize, Serialize};

use super::numbers::{float, ulps_between};

/// Two numbers agree if they are within any one of the bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    absolute: Option<f64>,
    relative: Option<f64>,
    ulps: Option<u64>,
    /// The type to take for results that the tape does not show to be floating-point.
    pub(crate) element: Option<Element>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadTolerance {
    #[error("`{0}` is not a number of 0 or more")]
    Number(String),
    #[error("`{0}` is not a whole number of ULPs")]
    Ulps(String),
    #[error("`{0}` is not abs=X, rel=X, ulp=N or type=half|float|double")]
    Item(String),
    #[error("give a bound: abs=X, rel=X or ulp=N")]
    NoBound,
}

impl FromStr for Tolerance {
    type Err = BadTolerance;

    fn from_str(text: &str) -> Result<Tolerance, BadTolerance> {
        let mut tolerance = Tolerance::default();
        for item in text.split(',').map(str::trim) {
            let (key, value) =
                item.split_once('=').map_or(("", item), |(key, value)| (key.trim(), value.trim()));
            let number = || {
                value
                    .parse()
                    .ok()
                    .filter(|number: &f64| *number >= 0.0)
                    .ok_or_else(|| BadTolerance::Number(value.into()))
            };
            match (key.to_ascii_lowercase().as_str(), value) {
                // A bare number is what people type first.
                ("", _) if value.parse::<f64>().is_ok() => {
                    (tolerance.absolute, tolerance.relative) = (Some(number()?), Some(number()?))
                }
                ("abs", _) => tolerance.absolute = Some(number()?),
                ("rel", _) => tolerance.relative = Some(number()?),
                ("ulp" | "ulps", _) => {
                    tolerance.ulps =
                        Some(value.parse().map_err(|_| BadTolerance::Ulps(value.into()))?)
                }
                ("type", "half") => tolerance.element = Some(Element::float(2)),
                ("type", "float") => tolerance.element = Some(Element::float(4)),
                ("type", "double") => tolerance.element = Some(Element::float(8)),
                _ => {
                    return Err(BadTolerance::Item(item.into()));
                }
            }
        }
        match tolerance {
            Tolerance { absolute: None, relative: None, ulps: None, .. } => {
                Err(BadTolerance::NoBound)
            }
            tolerance => Ok(tolerance),
        }
    }
}

/// As `--tolerance` takes it.
impl std::fmt::Display for Tolerance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let items = [
            self.absolute.map(|bound| format!("abs={bound:e}")),
            self.relative.map(|bound| format!("rel={bound:e}")),
            self.ulps.map(|bound| format!("ulp={bound}")),
            self.element.map(|element| format!("type={}", element.name())),
        ];
        f.write_str(&Vec::from_iter(items.into_iter().flatten()).join(","))
    }
}

impl Tolerance {
    /// As a baseline stores it.
    pub(crate) fn to_words(self) -> [Option<u64>; 4] {
        let [absolute, relative] = [self.absolute, self.relative].map(|it| it.map(f64::to_bits));
        [absolute, relative, self.ulps, self.element.map(|it| it.size as u64)]
    }

    /// `None` if it has no bound.
    pub(crate) fn from_words(
        [absolute, relative, ulps, size]: [Option<u64>; 4],
    ) -> Option<Tolerance> {
        let [absolute, relative] =
            [absolute, relative].map(|it| it.map(f64::from_bits).filter(|it| *it >= 0.0));
        let element =
            size.filter(|it| matches!(it, 2 | 4 | 8)).map(|it| Element::float(it as usize));
        (absolute.or(relative).is_some() || ulps.is_some()).then_some(Tolerance {
            absolute,
            relative,
            ulps,
            element,
        })
    }

    /// Whether its absolute or relative bound lets `value` move by `distance`.
    pub(crate) fn covers(&self, value: f64, distance: f64) -> bool {
        self.absolute.is_some_and(|bound| distance <= bound)
            || self.relative.is_some_and(|bound| distance <= bound * value.abs())
    }

    /// Compares two halves, floats or doubles. Any NaN agrees with any other.
    pub(crate) fn accepts(&self, recorded: &[u8], replayed: &[u8]) -> bool {
        let Some((a, b)) = float(recorded).zip(float(replayed)) else { return false };
        if !a.is_finite() || !b.is_finite() {
            return a == b || a.is_nan() && b.is_nan();
        }
        self.covers(a.abs().max(b.abs()), (a - b).abs())
            || self.ulps.is_some_and(|bound| ulps_between(recorded, replayed) <= bound)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(tolerance: &str, a: f32, b: f32) -> bool {
        tolerance.parse::<Tolerance>().unwrap().accepts(&a.to_le_bytes(), &b.to_le_bytes())
    }

    #[test]
    fn ulps_are_counted_across_zero() {
        let least = f32::from_bits(1);
        assert!(accepts("ulp=2", least, -least));
        assert!(!accepts("ulp=1", least, -least));
        assert!(accepts("ulp=0", 0.0, -0.0));
    }

    #[test]
    fn no_bound_reaches_infinity_or_nan() {
        assert!(!accepts("abs=inf,rel=9,ulp=9", f32::MAX, f32::INFINITY));
        assert!(!accepts("abs=inf", 1.0, f32::NAN));
        assert!(accepts("ulp=0", f32::NAN, -f32::NAN));
    }

    #[test]
    fn mistakes_are_named() {
        for text in ["", "abs=-1", "abs=nan", "ulp=0.5", "type=float", "within=1"] {
            assert!(text.parse::<Tolerance>().is_err(), "{text}");
        }
    }
}
