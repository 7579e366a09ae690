//! An array as a picture, with its NaNs and infinities marked.

use std::io::{self, Write};

use gputape_core::schema::Format;

use super::Array;
use crate::judge::numbers::value;

const NAN_COLOUR: [u8; 3] = [255, 0, 255];
const INF_COLOUR: [u8; 3] = [255, 200, 0];

pub struct Picture {
    pub width: usize,
    pub height: usize,
    /// The values that are black and white.
    pub range: [f64; 2],
    pixels: Vec<[u8; 3]>,
}

/// How an array's elements lie in a picture.
struct Layout {
    width: usize,
    height: usize,
    channels: usize,
}

impl Layout {
    /// A short last axis holds channels. Slices lie one under another, and a flat array is folded.
    fn of(array: &Array) -> Layout {
        let mut sides = Vec::from_iter(array.shape.iter().map(|&side| side as usize));
        let has_channels = match array.lanes {
            1 => sides.len() > 2 && !array.is_image,
            lanes => sides.len() > 2 || sides.len() == 2 && sides[1] == lanes,
        };
        let channels = sides.pop_if(|&mut last| has_channels && last <= 4).unwrap_or(1);
        let pixels = array.count() / channels;
        let width = match sides[..] {
            [_, .., width] => width,
            _ => pixels.isqrt().next_power_of_two().max(pixels.min(64)),
        };
        Layout { width: width.max(1), height: pixels.div_ceil(width.max(1)).max(1), channels }
    }
}

impl Picture {
    /// A picture that would have a side over `most` is shrunk, and keeps every mark.
    pub fn of(array: &Array, most: usize) -> Picture {
        let Layout { width, height, channels } = Layout::of(array);
        let (range, size) = (range(array, channels), array.element.size);
        let level = |value: f64| ((value - range[0]) / (range[1] - range[0]) * 255.0).round() as u8;
        let (across, down) = (width.div_ceil(most), height.div_ceil(most));
        let (across, down) = if width.min(height) > most / 4 {
            (across.max(down), across.max(down))
        } else {
            (across, down)
        };
        let (small_width, small_height) = (width.div_ceil(across), height.div_ceil(down));
        let mut pixels = vec![[0; 3]; small_width * small_height];
        let lanes = if array.is_padded && channels == 4 { 3 } else { channels };
        for (index, pixel) in array.bytes.chunks_exact(size * channels).enumerate() {
            let (x, y) = (index % width, index / width);
            let lane = |lane: usize| value(array.element, &pixel[lane * size..][..size]);
            let to = &mut pixels[y / down * small_width + x / across];
            if (0..lanes).any(|at| lane(at).is_nan()) {
                *to = NAN_COLOUR;
            } else if (0..lanes).any(|at| lane(at).is_infinite()) && *to != NAN_COLOUR {
                *to = INF_COLOUR;
            } else if x % across == 0 && y % down == 0 {
                // Alpha is left out, because a kernel may keep anything there.
                *to = match channels {
                    1 => [level(lane(0)); 3],
                    2 => [level(lane(0)), level(lane(1)), 0],
                    _ => array.colours.map(|at| level(lane(at.min(channels - 1)))),
                };
            }
        }
        Picture { width: small_width, height: small_height, range, pixels }
    }

    pub fn write_png(&self, out: impl Write) -> io::Result<()> {
        let is_grey = self.pixels.iter().all(|&[red, green, blue]| red == green && green == blue);
        let side = |side: usize| u32::try_from(side).map_err(io::Error::other);
        let mut encoder = png::Encoder::new(out, side(self.width)?, side(self.height)?);
        encoder.set_color(if is_grey { png::ColorType::Grayscale } else { png::ColorType::Rgb });
        let bytes = self.pixels.as_flattened().iter().copied().step_by(if is_grey { 3 } else { 1 });
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&Vec::from_iter(bytes))?;
        Ok(writer.finish()?)
    }
}

/// Bytes keep their values, and so do colours from 0 to 1. The rest span black to white.
fn range(array: &Array, channels: usize) -> [f64; 2] {
    let is_byte = array.element.size == 1 && array.element.format == Format::Unsigned;
    match array.summary().range.unwrap_or([0.0, 1.0]) {
        _ if is_byte => [0.0, 255.0],
        [least, most] if channels > 2 && least >= 0.0 && most <= 1.0 => [0.0, 1.0],
        [least, most] if least < most => [least, most],
        [0.0, _] => [0.0, 1.0],
        [all, _] => [all.min(0.0), all.max(0.0)],
    }
}

#[test]
fn the_width_of_a_narrow_image_is_not_taken_for_its_colours() {
    let sides = |shape: &[u64], is_image| {
        let bytes = vec![0; shape.iter().product::<u64>() as usize];
        let array = Array { shape: shape.into(), is_image, ..Array::flat(bytes, crate::npy::BYTE) };
        let Layout { width, height, channels } = Layout::of(&array);
        [width, height, channels]
    };
    assert_eq!(sides(&[2, 5, 4], true), [4, 10, 1]);
    assert_eq!(sides(&[6, 1], true), [1, 6, 1]);
    assert_eq!(sides(&[2, 5, 4], false), [5, 2, 4]);
}
