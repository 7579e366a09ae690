//! Small views of what the tape stores: uploads, kept results, and a kernel driver's objects.

use std::collections::{HashMap, HashSet};

use gputape_backend_opencl::script::ports::{Port, Ports};
use gputape_backend_opencl::script::{Action, Script, Shape};
use gputape_engine::work::{Image, Launch, Operand};
use gputape_engine::{Element, Work};
use gputape_ioctl::host::{self, Scene};
use gputape_ioctl::{By, ObjectId};
use gputape_tape::text;
use serde::Serialize;

use super::card::Card;
use crate::Event;
use crate::inspect::Array;

/// Of inputs, and of outputs.
const MAX_PREVIEWS: usize = 24;
/// How much is read of an upload or a result, and of a kernel driver's object, which may change often.
const MAX_BYTES: u64 = 32 << 20;
const MAX_OBJECT_BYTES: u64 = 1024;
/// The longer side of a picture, in pixels.
const MAX_SIDE: usize = 128;

#[derive(Serialize)]
pub struct Preview {
    title: String,
    about: String,
    card: Card,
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
        let index = self.objects.get(&key).copied().unwrap_or(self.list.len());
        if index == 2 * MAX_PREVIEWS {
            return;
        }
        let pieces = object.image.pieces(0..object.size.min(MAX_OBJECT_BYTES));
        let bytes = Vec::from_iter(pieces.flat_map(|(_, bytes)| bytes).copied());
        let writer = if key.1 { "GPU" } else { "CPU" };
        let preview = Preview {
            title: object.to_string(),
            about: format!(
                "the start of {}, after the {writer}'s last write",
                text::size(object.size)
            ),
            card: Card::of(&Array::flat(bytes, Element::WORD), 0),
        };
        self.objects.insert(key, index);
        self.list.splice(index..self.list.len().min(index + 1), [preview]);
    }

    /// With a script, it shows the OpenCL inputs and outputs in place of the objects.
    pub fn finish(self, script: Option<Script>) -> Vec<Preview> {
        let Some(script) = script else { return self.list };
        let (Ports { inputs, outputs, .. }, mut list) = (Ports::of(&script), Vec::new());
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
    let size = Some(blob.size().min(MAX_BYTES)).filter(|_| blob.has_bytes())?;
    let bytes = blob.part(0..size).read(script.tape.contents()).ok()?;
    // A buffer has the type and the shape that the nearest launch gives it.
    let takes = |index: usize| {
        let uses = &script.steps[index].launch()?.uses;
        let at = uses.iter().position(|it| script[it.memory].root == memory.root)?;
        Some((script.step(index).operands.swap_remove(at), Work::launch(script, index)?))
    };
    let nearest = match step.action {
        Action::Read(_) => (0..port.step).rev().find_map(takes),
        _ => (port.step..script.steps.len()).find_map(takes),
    };
    let own = script.step(port.step).operands.swap_remove(0);
    let none = Launch { offset: None, global: Vec::new(), local: None, arguments: Vec::new() };
    let (operand, launch) =
        nearest.filter(|it| own.image.is_none() && it.0.image.is_none()).unwrap_or((own, none));
    let image = match port.place.shape {
        Shape::Image { region, .. } if size == port.place.size() => {
            operand.image.map(|it| Image { extent: region, ..it })
        }
        _ => None,
    };
    let kernel = port
        .kernel
        .as_ref()
        .map_or(String::new(), |(kernel, name)| format!(": {name} of {kernel}"));
    let part = if size < blob.size() { "the start of " } else { "" };
    Some(Preview {
        title: format!("{}{kernel}", memory.name),
        about: format!("{part}{}, {verb} by call {}", text::size(blob.size()), step.call),
        card: Card::of(
            &Array::of(bytes, &Operand { start: 0, image, ..operand }, &launch),
            MAX_SIDE,
        ),
    })
}
