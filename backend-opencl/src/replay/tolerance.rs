//! How far apart two floating-point results may be.

use std::str::FromStr;

use gputape_core::schema::Format;

use crate::api::ask::number;
use crate::model::Element;

/// Two numbers agree if they are within any one of the bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    absolute: Option<f64>,
    relative: Option<f64>,
    ulps: Option<u64>,
    /// The type to take for results that the tape does not show to be floating-point.
    element: Option<Element>,
}

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> Result<Tolerance, String> {
        let mut tolerance = Tolerance::default();
        for item in text.split(',').map(str::trim) {
            let (key, value) =
                item.split_once('=').map_or(("", item), |(key, value)| (key.trim(), value.trim()));
            let number = || {
                value
                    .parse()
                    .ok()
                    .filter(|number: &f64| *number >= 0.0)
                    .ok_or(format!("`{value}` is not a number of 0 or more"))
            };
            match (key.to_ascii_lowercase().as_str(), value) {
                // A bare number is what people type first.
                ("", _) if value.parse::<f64>().is_ok() => {
                    (tolerance.absolute, tolerance.relative) = (Some(number()?), Some(number()?))
                }
                ("abs", _) => tolerance.absolute = Some(number()?),
                ("rel", _) => tolerance.relative = Some(number()?),
                ("ulp" | "ulps", _) => {
                    tolerance.ulps = Some(
                        value
                            .parse()
                            .map_err(|_| format!("`{value}` is not a whole number of ULPs"))?,
                    )
                }
                ("type", "half") => tolerance.element = Some(Element::float(2)),
                ("type", "float") => tolerance.element = Some(Element::float(4)),
                ("type", "double") => tolerance.element = Some(Element::float(8)),
                _ => {
                    return Err(format!(
                        "`{item}` is not abs=X, rel=X, ulp=N or type=half|float|double"
                    ));
                }
            }
        }
        match tolerance {
            Tolerance { absolute: None, relative: None, ulps: None, .. } => {
                Err("give a bound: abs=X, rel=X or ulp=N".into())
            }
            tolerance => Ok(tolerance),
        }
    }
}

impl Tolerance {
    /// The type to compare a result as, given the one that the tape shows.
    pub(crate) fn element(tolerance: Option<Tolerance>, known: Option<Element>) -> Element {
        let named = tolerance.and_then(|tolerance| tolerance.element);
        let element = known.filter(|known| known.format == Format::Float).or(named).or(known);
        element.unwrap_or(Element { format: Format::Hex, size: 4 })
    }

    /// The value of a half, a float or a double.
    pub(crate) fn float(bytes: &[u8]) -> Option<f64> {
        match bytes.len() {
            2 => Some(half::f16::from_bits(number(bytes) as u16).to_f64()),
            4 => Some(f32::from_bits(number(bytes) as u32).into()),
            8 => Some(f64::from_bits(number(bytes))),
            _ => None,
        }
    }

    /// As signed magnitudes, neighbouring numbers differ by one, across zero too.
    pub(crate) fn ulps_between(one: &[u8], other: &[u8]) -> u64 {
        let sign = 1 << (one.len() * 8 - 1);
        let signed =
            |bits: u64| if bits & sign == 0 { i128::from(bits) } else { -i128::from(bits & !sign) };
        signed(number(one)).abs_diff(signed(number(other))) as u64
    }

    /// Compares two halves, floats or doubles. Any NaN agrees with any other.
    pub(crate) fn accepts(&self, recorded: &[u8], replayed: &[u8]) -> bool {
        let Some((a, b)) = Self::float(recorded).zip(Self::float(replayed)) else { return false };
        if !a.is_finite() || !b.is_finite() {
            return a == b || a.is_nan() && b.is_nan();
        }
        self.absolute.is_some_and(|bound| (a - b).abs() <= bound)
            || self.relative.is_some_and(|bound| (a - b).abs() <= bound * a.abs().max(b.abs()))
            || self.ulps.is_some_and(|bound| Self::ulps_between(recorded, replayed) <= bound)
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
