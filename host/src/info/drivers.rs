//! What `info` says about a tape's kernel drivers.

use std::collections::{BTreeMap, HashMap};

use gputape_core::schema::Format;
use gputape_ioctl::host::{self, Scene};
use gputape_ioctl::{By, kinds};
use gputape_tape::{Tape, Viewer};

use crate::{Call, Event, Note, backends};

#[derive(Default)]
pub struct Drivers {
    pub devices: Vec<(&'static str, String)>,
    pub submissions: u64,
    pub ports: host::Ports,
    pub objects: u64,
    /// These are in bytes.
    pub allocated: u64,
    pub peak: u64,
    pub inputs: u64,
    pub results: u64,
    /// For each call's name and error: how often, and the first such call.
    pub errors: BTreeMap<(&'static str, String), (u64, u64)>,
    /// The size of each object that is alive, and their sum.
    sizes: HashMap<u64, u64>,
    alive: u64,
}

impl Drivers {
    pub fn see(&mut self, tape: &Tape, scene: &Scene, event: &Event) {
        match event {
            Event::Enter(Call { index, raw: call, launches, .. })
                if backends::is_kernel_kind(call.entry.kind.id) =>
            {
                self.submissions += launches.end - launches.start;
                if let Some(error @ ..0) = host::result(call) {
                    let viewer = Viewer::plain(&tape.schema, tape.contents());
                    let error =
                        viewer.word(Format::Enum(kinds::ERRNO.name), error as u64, 8).to_string();
                    self.errors.entry((call.entry.kind.name, error)).or_insert((0, *index)).0 += 1;
                }
            }
            Event::Note(Note { record: note, .. }) if host::is(note, &kinds::OBJECT) => {
                let size = note.word(2);
                self.sizes.insert(note.stamp.ticket, size);
                (self.objects, self.allocated) =
                    (scene.created, self.allocated.saturating_add(size));
                self.alive = self.alive.saturating_add(size);
                self.peak = self.peak.max(self.alive);
            }
            Event::Note(Note { record: note, .. }) if host::is(note, &kinds::FREED) => {
                self.alive =
                    self.alive.saturating_sub(self.sizes.remove(&note.word(1)).unwrap_or(0));
            }
            Event::Note(Note { record: note, .. }) => {
                self.ports.see(scene, note);
                let Some((_, by)) = host::memory(note) else { return };
                let total = if by == By::Gpu { &mut self.results } else { &mut self.inputs };
                *total = total.saturating_add(note.data(4).len());
            }
            _ => {}
        }
    }
}
