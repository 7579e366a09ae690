//! What a replay must know before it starts.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;

use gputape_tape::{Limit, Step, Tape};

use crate::host::{Backend, File, Scene, is, memory};
use crate::{By, kinds};

/// The work on the devices of one driver that one process opened.
#[derive(Clone, Debug)]
pub struct Part {
    /// An index into the list of backends.
    pub backend: usize,
    pub process: u32,
    pub submissions: u64,
    /// Whether each submission finished before the program went on, so that the work can be repeated
    /// with no other call.
    pub can_loop: bool,
    /// Whether memory changed while the program and the GPU both ran.
    pub(super) overlaps: bool,
    /// The tickets of each thread's first and last call.
    threads: HashMap<(u32, u32), RangeInclusive<u64>>,
    running: HashSet<u64>,
}

impl Part {
    pub(super) fn has(&self, file: &File, backends: &[&dyn Backend]) -> bool {
        file.process == self.process && file.driver == backends[self.backend].name()
    }

    /// Whether two threads used the device both before and after this ticket.
    pub(super) fn is_shared_at(&self, ticket: u64) -> bool {
        self.threads.values().filter(|span| span.contains(&ticket)).nth(1).is_some()
    }
}

pub struct Survey {
    pub parts: Vec<Part>,
    /// Whether a process went on using a device after its ioctls were no longer recorded.
    pub has_left: bool,
    pub limits: BTreeSet<Limit>,
}

impl Survey {
    pub fn of(tape: &Tape, backends: &[&dyn Backend]) -> Survey {
        let limits = tape.facts.limits.iter().cloned().collect();
        let (mut survey, mut scene) =
            (Survey { parts: Vec::new(), has_left: false, limits }, Scene::default());
        for step in tape.consistent_timeline() {
            match step {
                Step::Enter(call) => {
                    let Some(backend) = crate::host::owner(backends, &call) else { continue };
                    let Some(part) = survey.part(scene.file_of(&call.entry), backends) else {
                        continue;
                    };
                    let submissions = backend.submissions(&call);
                    part.submissions += submissions;
                    part.can_loop &= submissions == 0 || part.running.is_empty();
                    // A thread that starts with a submission has been writing its commands unseen.
                    let start = if submissions == 0 { call.ticket() } else { 0 };
                    let span = part
                        .threads
                        .entry((call.origin.process, call.origin.tid))
                        .or_insert(start..=0);
                    *span = *span.start()..=call.ticket();
                }
                Step::Note(origin, note) => {
                    survey.limits.extend(tape.limit(&note));
                    survey.has_left |= is(&note, &kinds::LEFT);
                    scene.follow(origin, &note, tape.contents());
                    let file = scene.file_of(&note).filter(|_| kinds::is_shared(note.kind.id));
                    let Some(part) = survey.part(file, backends) else { continue };
                    if is(&note, &kinds::SUBMITTED) {
                        part.running.insert(note.word(1));
                    } else if is(&note, &kinds::DONE) {
                        part.running.remove(&note.word(1));
                    }
                    part.overlaps |= memory(&note).is_some_and(|(_, by)| by == By::Either);
                    part.can_loop &= !part.overlaps;
                }
                Step::Exit(_) | Step::Gap => {}
            }
        }
        survey
    }

    fn part(&mut self, file: Option<&File>, backends: &[&dyn Backend]) -> Option<&mut Part> {
        let file = file?;
        let index = self.parts.iter().position(|part| part.has(file, backends)).or_else(|| {
            let backend = backends.iter().position(|backend| backend.name() == file.driver)?;
            let (threads, running) = Default::default();
            self.parts.push(Part {
                backend,
                process: file.process,
                submissions: 0,
                can_loop: true,
                overlaps: false,
                threads,
                running,
            });
            Some(self.parts.len() - 1)
        });
        self.parts.get_mut(index?)
    }

    pub fn submissions(&self) -> u64 {
        self.parts.iter().map(|part| part.submissions).sum()
    }
}
