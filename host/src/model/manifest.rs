//! Reads the manifest of a model's tape, which is as untrusted as the rest.

use std::collections::HashSet;

use gputape_engine::Element;
use gputape_engine::model::{MANIFEST, Manifest, Port, Slot};
use gputape_tape::{Step, Tape};
use serde_json::{Value, json};

use super::header;

/// With one more for a sequence, it is what every NumPy takes.
pub(super) const MAX_AXES: usize = 31;

#[derive(Debug, thiserror::Error)]
#[error("its list of inputs and outputs is damaged, or is from a later gputape")]
pub struct BadManifest;

/// Whether a port can have this name. Any such name can stand in C, in Python and in a file's name.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// `None` for a tape that is no model. A manifest comes before any work, so little is read.
pub fn manifest_of(tape: &Tape) -> Result<Option<Manifest>, BadManifest> {
    const FIRST_STEPS: usize = 64;
    let note = tape.timeline().take(FIRST_STEPS).find_map(|step| match step {
        Step::Note(_, note) if note.kind.name == MANIFEST.name => Some(note),
        _ => None,
    });
    let Some(note) = note else { return Ok(None) };
    let text = tape.contents().list(note.data(0)).map_err(|_| BadManifest)?;
    let manifest: Manifest = serde_json::from_slice(&text).map_err(|_| BadManifest)?;
    let are_sound = |ports: &[Port]| {
        let mut names = HashSet::new();
        ports.iter().all(|port| {
            is_name(&port.name)
                && names.insert(&port.name)
                && port.element != Some(Element::WORD)
                && port.bytes != 0
                && port.shape.as_ref().is_none_or(|shape| shape.len() <= MAX_AXES)
                && header(port).size() == port.bytes
        })
    };
    let is_sound = are_sound(&manifest.inputs) && are_sound(&manifest.outputs);
    if is_sound { Ok(Some(manifest)) } else { Err(BadManifest) }
}

/// What `model --json` prints. A port's `index` is its number for `replay`, which an argument lacks.
pub fn to_json(manifest: &Manifest) -> Value {
    let port = |port: &Port| {
        let index = match port.slot {
            Slot::Upload(upload) => manifest.setup.checked_add(upload),
            Slot::Download(download) => Some(download),
            Slot::Arguments(_) => None,
        };
        json!({
            "name": port.name, "index": index, "bytes": port.bytes, "type": port.element,
            "shape": header(port).shape, "origin": port.origin,
        })
    };
    let [inputs, outputs] =
        [&manifest.inputs, &manifest.outputs].map(|all| Vec::from_iter(all.iter().map(port)));
    json!({
        "inputs": inputs, "outputs": outputs, "state": manifest.state,
        "weight_bytes": manifest.weight_bytes, "frames": manifest.frames,
    })
}
