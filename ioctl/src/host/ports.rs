//! A tape's inputs and outputs: the objects that the CPU wrote, and those that the GPU did.

use std::collections::HashSet;

use gputape_tape::{Record, Step, Tape};

use super::{Scene, memory};
use crate::{By, ObjectId};

/// All of one object.
#[derive(Clone)]
pub struct Port {
    pub object: ObjectId,
    pub name: String,
    pub size: u64,
}

/// Each is numbered from 0, in the order in which it was first written.
#[derive(Default)]
pub struct Ports {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    seen: HashSet<(ObjectId, bool)>,
}

impl Ports {
    pub fn of(tape: &Tape) -> Ports {
        let (mut ports, mut scene) = (Ports::default(), Scene::default());
        for step in tape.consistent_timeline() {
            let Step::Note(origin, note) = step else { continue };
            scene.follow(origin, &note, tape.contents());
            ports.see(&scene, &note);
        }
        ports
    }

    pub fn see(&mut self, scene: &Scene, note: &Record) {
        let Some((id, by)) = memory(note).filter(|&(id, by)| self.seen.insert((id, by == By::Gpu)))
        else {
            return;
        };
        let port = scene.objects.get(&id).map(|object| Port {
            object: id,
            name: object.to_string(),
            size: object.size,
        });
        if by == By::Gpu { &mut self.outputs } else { &mut self.inputs }.extend(port);
    }
}
