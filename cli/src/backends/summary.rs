//! What `info` says about a tape's kernel drivers.

use std::collections::{BTreeMap, HashMap};

use gputape_backend_opencl::model::Event;
use gputape_core::schema::Format;
use gputape_ioctl::host::{self, Scene};
use gputape_ioctl::{By, kinds};
use gputape_tape::{Tape, Viewer, text};

#[derive(Default)]
pub struct KernelSummary {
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

impl KernelSummary {
    pub fn see(&mut self, tape: &Tape, scene: &Scene, event: &Event) {
        match event {
            Event::OtherEnter(index, call)
                if kinds::is_shared(call.entry.kind.id)
                    || host::owner(gputape_host::BACKENDS, call).is_some() =>
            {
                self.submissions = self.submissions.saturating_add(super::submissions(call));
                if let Some(error @ ..0) = host::result(call) {
                    let viewer = Viewer::plain(&tape.schema, tape.contents());
                    let error =
                        viewer.word(Format::Enum(kinds::ERRNO.name), error as u64, 8).to_string();
                    self.errors.entry((call.entry.kind.name, error)).or_insert((0, *index)).0 += 1;
                }
            }
            Event::Note(_, note) if host::is(note, &kinds::OBJECT) => {
                let size = note.word(2);
                self.sizes.insert(note.stamp.ticket, size);
                (self.objects, self.allocated) =
                    (scene.created, self.allocated.saturating_add(size));
                self.alive = self.alive.saturating_add(size);
                self.peak = self.peak.max(self.alive);
            }
            Event::Note(_, note) if host::is(note, &kinds::FREED) => {
                self.alive =
                    self.alive.saturating_sub(self.sizes.remove(&note.word(1)).unwrap_or(0));
            }
            Event::Note(_, note) => {
                self.ports.see(scene, note);
                let Some((_, by)) = host::memory(note) else { return };
                let total = if by == By::Gpu { &mut self.results } else { &mut self.inputs };
                *total = total.saturating_add(note.data(4).len());
            }
            _ => {}
        }
    }

    pub fn memory_rows(&self) -> Vec<String> {
        let [allocated, peak, inputs, results] =
            [self.allocated, self.peak, self.inputs, self.results].map(text::size);
        let objects = text::count(self.objects, "object");
        let rows = [
            format!("{objects} of {allocated} in all, and at most {peak} at once"),
            format!("{inputs} of pages written by the CPU, and {results} by the GPU"),
        ];
        rows.into_iter().filter(|_| self.objects != 0).collect()
    }
}
