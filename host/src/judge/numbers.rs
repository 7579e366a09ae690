//! Reads little-endian bytes as numbers.

use gputape_core::schema::Format;
use gputape_engine::Element;

/// Up to eight bytes.
pub fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The value of a half, a float or a double.
pub fn float(bytes: &[u8]) -> Option<f64> {
    match bytes.len() {
        2 => Some(half::f16::from_bits(bits(bytes) as u16).to_f64()),
        4 => Some(f32::from_bits(bits(bytes) as u32).into()),
        8 => Some(f64::from_bits(bits(bytes))),
        _ => None,
    }
}

/// The value of any element. A 64-bit integer may be rounded.
#[inline]
pub fn value(element: Element, bytes: &[u8]) -> f64 {
    match (element.format, bytes) {
        (Format::Float, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]).into(),
        (Format::Float, _) => float(bytes).unwrap_or(f64::NAN),
        (Format::Signed, _) => {
            let unused = 64 - 8 * bytes.len();
            ((bits(bytes) << unused) as i64 >> unused) as f64
        }
        _ => bits(bytes) as f64,
    }
}

/// As signed magnitudes, neighbouring numbers differ by one, across zero too.
pub fn ulps_between(one: &[u8], other: &[u8]) -> u64 {
    let sign = 1 << (one.len() * 8 - 1);
    let signed =
        |bits: u64| if bits & sign == 0 { i128::from(bits) } else { -i128::from(bits & !sign) };
    signed(bits(one)).abs_diff(signed(bits(other))) as u64
}

/// Whether a float has the bits of a small integer, which as a float is subnormal or a NaN.
pub fn looks_like_an_integer(bytes: &[u8]) -> bool {
    let least_normal = match bytes.len() {
        2 => half::f16::MIN_POSITIVE.to_f64(),
        4 => f32::MIN_POSITIVE.into(),
        _ => f64::MIN_POSITIVE,
    };
    bits(bytes) != 0
        && float(bytes).is_some_and(|value| value.is_nan() || value.abs() < least_normal)
}

/// The largest magnitude among some floats. Those near the type's limit stand for infinity, as in a
/// mask, and say nothing of the size of the rest.
pub fn magnitude(element: Element, bytes: &[u8]) -> f64 {
    let limit = match (element.format, element.size) {
        (Format::Float, 2) => 65_000.0,
        (Format::Float, 4) => 1e19,
        (Format::Float, _) => 1e150,
        _ => return 0.0,
    };
    let values = bytes.chunks_exact(element.size).filter_map(float).map(f64::abs);
    values.filter(|&value| value < limit).fold(0.0, f64::max)
}

/// The part of a buffer's magnitude by which rounding in another order may move any of its floats.
pub fn rounding(element: Element) -> f64 {
    match element.size {
        2 => 1e-2,
        4 => 1e-4,
        _ => 1e-10,
    }
}
