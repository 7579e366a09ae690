//! Writes an array in the form that its file's name asks for.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use gputape_host::inspect::{Array, Picture, spell};
use gputape_host::npy;
use gputape_tape::text;

use crate::output::{Destination, cannot_write};
use crate::terminal;

pub fn save(array: &Array, to: &Destination) -> Result<()> {
    let ending = to.name.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut what = format!("{} of {}", spell(&array.shape), array.element.name());
    let write = |file| {
        let mut out = BufWriter::new(file);
        match ending.as_str() {
            "npy" => {
                let header = npy::Header { element: array.element, shape: array.shape.clone() };
                header.write(&mut out).and_then(|()| out.write_all(&array.bytes))?
            }
            "csv" => write_csv(array, &mut out)?,
            "png" => {
                let picture = Picture::of(array, usize::MAX);
                let Picture { width, height, range: [black, white], .. } = picture;
                what += &format!(
                    " as {width} by {height} pixels, from {:?} (black) to {:?} (white), with NaN in magenta and Inf in yellow",
                    black as f32, white as f32
                );
                picture.write_png(&mut out)?
            }
            _ => out.write_all(&array.bytes)?,
        }
        out.flush()
    };
    to.replace(write).with_context(|| cannot_write(&to.name))?;
    terminal::remark(format_args!("wrote {}: {what}", text::path(&to.name)));
    Ok(())
}

/// The last axis makes a line. A flat array has one value in each.
fn write_csv(array: &Array, out: impl Write) -> io::Result<()> {
    let width = if let [_, .., width] = array.shape[..] { width as usize } else { 1 };
    let mut csv = csv::Writer::from_writer(out);
    for start in (0..array.count()).step_by(width) {
        csv.write_record((start..start + width).map(|index| array.show(index).to_string()))?;
    }
    csv.flush()
}
