//! Small views of what the tape stores: uploads, kept results, and a kernel driver's objects.

use std::collections::{HashMap, HashSet};

use gputape_backend_opencl::api::ask;
use gputape_backend_opencl::api::schema::ImageFormat;
use gputape_backend_opencl::model::Element;
use gputape_backend_opencl::script::ports::{Port, Ports};
use gputape_backend_opencl::script::{Action, Blob, Kind, Script, Shape};
use gputape_ioctl::host::{self, Scene};
use gputape_ioctl::{By, ObjectId};
use gputape_tape::{Shown, text};
use serde::Serialize;
use serde_json::Value;

use crate::Event;

/// Of inputs, and of outputs.
const MAX_PREVIEWS: usize = 24;
const MAX_ELEMENTS: usize = 256;
/// The longer side of a picture, in pixels.
const MAX_SIDE: u64 = 160;

#[derive(Default, Serialize)]
pub struct Preview {
    title: String,
    about: String,
    /// The first elements.
    values: Vec<Value>,
    /// A picture's width, and its RGBA bytes in hex.
    picture: Option<(u64, String)>,
}

#[derive(Default)]
pub struct Previews {
    list: Vec<Preview>,
    /// The place of each object that the CPU, or else the GPU, has written.
    objects: HashMap<(ObjectId, bool), usize>,
}

impl Previews {
    /// Keeps an object as it was last written.
    pub fn see(&mut self, scene: &Scene, event: &Event) {
        let Event::Note(note) = event else { return };
        let Some((id, by)) = host::memory(&note.record) else { return };
        let (Some(object), key) = (scene.objects.get(&id), (id, by == By::Gpu)) else { return };
        if !self.objects.contains_key(&key) && self.list.len() < 2 * MAX_PREVIEWS {
            self.objects.insert(key, self.list.len());
            self.list.push(Preview::default());
        }
        let Some(&index) = self.objects.get(&key) else { return };
        let pieces = object.image.pieces(0..object.size.min(4 * MAX_ELEMENTS as u64));
        let bytes: Vec<u8> = pieces.flat_map(|(_, bytes)| bytes).copied().collect();
        self.list[index] = Preview {
            title: object.to_string(),
            about: format!(
                "{}, after the {}'s last write",
                text::size(object.size),
                if key.1 { "GPU" } else { "CPU" }
            ),
            values: values(&bytes, None),
            picture: None,
        };
    }

    /// With a script, it shows the OpenCL inputs and outputs in place of the objects.
    pub fn finish(self, script: Option<Script>) -> Vec<Preview> {
        let Some(script) = script else { return self.list };
        let (Ports { inputs, outputs }, mut list) = (Ports::of(&script), Vec::new());
        for ports in [inputs, outputs] {
            let mut seen = HashSet::new();
            let firsts = ports.iter().filter(|port| seen.insert(port.place.memory));
            list.extend(firsts.filter_map(|port| of_port(&script, port)).take(MAX_PREVIEWS));
        }
        list
    }
}

fn of_port(script: &Script, port: &Port) -> Option<Preview> {
    let (step, memory) = (&script.steps[port.step], &script[port.place.memory]);
    let (blob, verb) = match &step.action {
        Action::Write(_, blob) | Action::Patch { after: blob, .. } => (blob, "uploaded"),
        Action::Read(read) => (read.expected.as_ref()?, "read back"),
        _ => return None,
    };
    let part = |start: u64, len: u64| {
        let end = start.saturating_add(len).min(blob.size());
        Blob::part(blob, start.min(end)..end).read(script.tape.contents()).ok()
    };
    let kernel = port
        .kernel
        .as_ref()
        .map_or(String::new(), |(kernel, name)| format!(": {name} of {kernel}"));
    let mut preview = Preview { title: format!("{}{kernel}", memory.name), ..Preview::default() };
    let what = match (memory.kind, port.place.shape) {
        _ if !blob.has_bytes() => return None,
        (
            Kind::Image(_, format, _),
            Shape::Image { region: [width @ (1..), height @ (1..), _], pixel: pixel @ 1.., .. },
        ) => {
            let (stride, mut hex) = (width.max(height).div_ceil(MAX_SIDE) as usize, String::new());
            for y in (0..height).step_by(stride) {
                let row =
                    part(y.checked_mul(width)?.checked_mul(pixel)?, width.checked_mul(pixel)?)?;
                let colours =
                    row.chunks_exact(pixel as usize).step_by(stride).map(|it| colour(it, format));
                hex.extend(colours.map(|rgba| format!("{:08x}", u32::from_be_bytes(rgba))));
            }
            preview.picture = Some((width.div_ceil(stride as u64), hex));
            format!("{width} x {height} pixels")
        }
        _ => {
            let size = port.element.map_or(4, |element| element.size);
            preview.values = values(&part(0, (size * MAX_ELEMENTS) as u64)?, port.element);
            format!("{} of {}", text::size(blob.size()), port.element.map_or("word", Element::name))
        }
    };
    Some(Preview { about: format!("{what}, {verb} by call {}", step.call), ..preview })
}

fn values(bytes: &[u8], element: Option<Element>) -> Vec<Value> {
    let show = |bytes| {
        element.map_or(Shown::symbol(format!("{:#010x}", ask::number(bytes))), |it| {
            it.show(ask::number(bytes))
        })
    };
    bytes.chunks(element.map_or(4, |it| it.size)).map(|bytes| show(bytes).to_json()).collect()
}

/// One channel shows as grey. Alpha is left out, because a kernel may keep anything there.
fn colour(pixel: &[u8], ImageFormat { order, data_type }: ImageFormat) -> [u8; 4] {
    const BGRA: u32 = 0x10b6;
    const ARGB: u32 = 0x10b7;
    let (size, is_float) = match data_type {
        0x10d1 | 0x10d3 | 0x10d8 | 0x10db => (2, false), // 16-bit integers
        0x10d9 | 0x10dc => (4, false),                   // 32-bit integers
        0x10dd => (2, true),                             // CL_HALF_FLOAT
        0x10de => (4, true),                             // CL_FLOAT
        _ => (1, false),
    };
    let level = |channel: &[u8]| match Element::float(size).show(ask::number(channel)) {
        Shown::Float(value) if is_float => (value * 255.0) as u8,
        _ if size == 4 => ask::number(channel).min(255) as u8,
        _ => channel[channel.len() - 1],
    };
    match (&pixel.chunks(size).map(level).collect::<Vec<_>>()[..], order) {
        (&[blue, green, red, _], BGRA)
        | (&[_, red, green, blue], ARGB)
        | (&[red, green, blue, ..], _) => [red, green, blue, 255],
        (&[red, green], _) => [red, green, 0, 255],
        (others, _) => [others[0], others[0], others[0], 255],
    }
}
