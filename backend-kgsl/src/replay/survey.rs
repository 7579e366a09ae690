//! What a replay must know of the rest of the tape before it opens the device.

use std::collections::HashMap;
use std::ops::Range;

use gputape_ioctl::FileId;
use gputape_ioctl::host::Scene;
use gputape_tape::{Step, Tape};

use super::queue::queued;
use super::reserve::pages;
use crate::model::{Place, Submission};
use crate::uapi::{memory_flags, page_size};

#[derive(Default)]
pub struct Survey {
    /// The CPU addresses that objects will need, each with its name.
    pub addresses: Vec<(Range<u64>, String)>,
    /// The last timestamp of each context id.
    pub ends: HashMap<u32, u32>,
    /// An object's address that is not the start of one of this machine's pages.
    pub between_pages: Option<u64>,
}

impl Survey {
    pub fn of(tape: &Tape, process: u32) -> Survey {
        let (mut survey, mut scene) = (Survey::default(), Scene::default());
        let is_ours =
            |scene: &Scene, file| scene.files.get(&file).is_some_and(|f| f.process == process);
        for step in tape.consistent_timeline() {
            match step {
                Step::Note(origin, note) => {
                    scene.follow(origin, &note, tape.contents());
                    let place = Place::of(&note).filter(|_| is_ours(&scene, FileId(note.word(0))));
                    let made =
                        place.as_ref().filter(|place| place.made_by.is_some()).map(|it| it.address);
                    let is_between = |address: &u64| {
                        address.is_multiple_of(4096) && !address.is_multiple_of(page_size())
                    };
                    survey.between_pages = survey.between_pages.or(made.filter(is_between));
                    let place = place.filter(|place| place.is_shared() || place.made_by.is_none());
                    survey.addresses.extend(place.and_then(|place| {
                        let object = scene.objects.get(&place.object)?;
                        Some((needed(&place, object.size), object.to_string()))
                    }));
                }
                Step::Enter(call) if Submission::is_made_by(&call) => {
                    let submission = Submission::of(&call, tape.contents());
                    let submission = submission.filter(|it| is_ours(&scene, it.file));
                    survey.ends.extend(submission.and_then(|it| it.context).zip(queued(&call)));
                }
                _ => {}
            }
        }
        survey
    }
}

/// The addresses that an object takes up.
pub fn needed(place: &Place, size: u64) -> Range<u64> {
    let guard = if place.flags & memory_flags::GUARD_PAGE != 0 { page_size() } else { 0 };
    pages(place.address, size.saturating_add(guard))
}
