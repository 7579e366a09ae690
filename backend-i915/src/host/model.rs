//! What each handle and context of a tape stands for, at each step.

use std::collections::HashMap;

use gputape_ioctl::host::is;
use gputape_ioctl::{FileId, ObjectId, kinds as shared};
use gputape_tape::{Call, Contents, Record};

use super::contexts::{self, Slot};
use super::submission::Submission;
use super::{Done, id};
use crate::gpu::Gpu;
use crate::kinds;
use crate::uapi::*;

#[derive(Default)]
pub struct Model {
    objects: HashMap<(FileId, u32), ObjectId>,
    engine_maps: HashMap<(FileId, u32), Vec<Slot>>,
    gpus: HashMap<FileId, Gpu>,
    /// The GPU of the last submission, or until there is one, the first that was opened.
    pub(super) main_gpu: Option<Gpu>,
}

impl Model {
    pub fn object(&self, file: FileId, handle: u32) -> Option<ObjectId> {
        self.objects.get(&(file, handle)).copied()
    }

    pub fn gpu(&self, file: FileId) -> Option<Gpu> {
        self.gpus.get(&file).copied()
    }

    pub fn has_engine_map(&self, submission: &Submission) -> bool {
        self.engine_maps.contains_key(&(submission.file, submission.args.context()))
    }

    pub fn slot(&self, submission: &Submission) -> Slot {
        let ring = submission.args.flags & ring::RING_MASK;
        let map = self.engine_maps.get(&(submission.file, submission.args.context()));
        map.and_then(|map| map.get(ring as usize).copied()).unwrap_or(Slot::of_ring(ring))
    }

    pub fn see_note(&mut self, note: &Record) {
        let (file, value) = (FileId(note.word(0)), note.word(1));
        if is(note, &shared::OBJECT) {
            self.objects.insert((file, value as u32), ObjectId(note.stamp.ticket));
        } else if is(note, &kinds::ALIAS) {
            self.objects.insert((file, value as u32), ObjectId(note.word(2)));
        } else if is(note, &kinds::DEVICE) && value != 0 {
            self.gpus.insert(file, Gpu(value as u16));
            self.main_gpu.get_or_insert(Gpu(value as u16));
        }
    }

    /// A number is given up at its call's entry and given out at its call's exit, because in
    /// between another thread may have it.
    pub fn see_entry(&mut self, call: &Call, contents: Contents) {
        if id(call).is_some_and(Id::is_submission) {
            self.main_gpu = self.gpu(FileId(call.entry.word(0))).or(self.main_gpu);
        }
        let Some(call) = Done::of(call, contents) else { return };
        if matches!(call.id, Id::GEM_CLOSE | Id::MODE_DESTROY_DUMB) {
            self.objects.remove(&(call.file, call.before::<Close>().handle));
        }
    }

    pub fn see_exit(&mut self, call: &Call, contents: Contents) {
        let Some(call) = Done::of(call, contents) else { return };
        let context = match call.id {
            Id::I915_GEM_CONTEXT_CREATE | Id::I915_GEM_CONTEXT_CREATE_EXT => {
                let context = (call.file, call.after::<ContextCreate>().ctx_id);
                self.engine_maps.remove(&context);
                context
            }
            Id::I915_GEM_CONTEXT_SETPARAM => (call.file, call.before::<ContextParam>().ctx_id),
            _ => return,
        };
        let maps = contexts::settings(&call).into_iter().filter_map(|it| it.engine_map());
        self.engine_maps.extend(maps.map(|map| (context, map)));
    }
}
