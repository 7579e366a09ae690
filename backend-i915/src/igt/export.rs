//! Turns a tape into a trace that IGT's replayer runs.
//!
//! That replayer has one descriptor, aborts on any failure, and puts its own batch last. So every
//! object and context is created before its use, and no flag is kept that needs what a trace lacks.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use gputape_ioctl::host::{Backend, is};
use gputape_ioctl::{FileId, ObjectId, PAGE, kinds as shared};
use gputape_tape::{Call, Record, Tape};

use super::trace::{Step, Submit, Trace};
use crate::host::model::Model;
use crate::host::submission::Submission;
use crate::host::{Done, I915, contexts};
use crate::uapi::*;

#[derive(Debug, thiserror::Error)]
pub enum ConvertError {
    #[error("a submission cannot be read: {0}")]
    Submission(&'static str),
    #[error("it has no calls to an i915 device")]
    NoCalls,
}

/// The trace, and each thing that the tape has and the format cannot hold.
pub fn convert(tape: &Tape) -> Result<(Trace, Vec<&'static str>), ConvertError> {
    let mut export = Export::default();
    for step in tape.consistent_timeline() {
        match step {
            gputape_tape::Step::Note(_, note) => export.note(&note, tape),
            gputape_tape::Step::Enter(call) => {
                if I915.submissions(&call) != 0 {
                    let submission = Submission::read(&call, tape.contents());
                    export.submit(&submission.map_err(ConvertError::Submission)?);
                }
                export.call(&call, tape, Export::enter);
                export.model.see_entry(&call, tape.contents());
            }
            gputape_tape::Step::Exit(call) => {
                export.model.see_exit(&call, tape.contents());
                export.call(&call, tape, Export::exit);
            }
            gputape_tape::Step::Gap => break,
        }
    }
    if export.files.is_empty() {
        return Err(ConvertError::NoCalls);
    }
    if tape.facts.has_contents() {
        export.lost.insert("buffer contents and results");
    }
    Ok((Trace { steps: export.steps }, export.lost.into_iter().collect()))
}

/// Gives out the small numbers that index the replayer's tables.
struct Numbers<K> {
    given: HashMap<K, u32>,
    free: BTreeSet<u32>,
    last: u32,
}

impl<K> Default for Numbers<K> {
    fn default() -> Self {
        Numbers { given: HashMap::new(), free: BTreeSet::new(), last: 0 }
    }
}

impl<K: Eq + Hash> Numbers<K> {
    fn add(&mut self, key: K) -> u32 {
        let number = self.free.pop_first().unwrap_or_else(|| {
            // The replayer grows its tables one entry too little for a multiple of 1024.
            self.last += if self.last % 1024 == 1023 { 2 } else { 1 };
            self.last
        });
        self.given.insert(key, number);
        number
    }

    fn remove(&mut self, key: &K) -> Option<u32> {
        self.given.remove(key).inspect(|&number| _ = self.free.insert(number))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Object {
    Known(ObjectId),
    /// A handle that was made where the recorder could not see it.
    Unseen(FileId, u32),
}

#[derive(Default)]
struct Export {
    model: Model,
    files: BTreeSet<FileId>,
    /// The file that has the trace's default context.
    first_to_submit: Option<FileId>,
    objects: Numbers<Object>,
    contexts: Numbers<(FileId, u32)>,
    /// The batch of the last submission that signals each syncobj.
    signallers: HashMap<(FileId, u32), Object>,
    steps: Vec<Step>,
    lost: BTreeSet<&'static str>,
}

impl Export {
    fn call(&mut self, call: &Call, tape: &Tape, see: fn(&mut Self, &Done)) {
        if let Some(call) = Done::of(call, tape.contents()) {
            see(self, &call);
        }
    }

    fn object(&self, file: FileId, handle: u32) -> Object {
        self.model.object(file, handle).map_or(Object::Unseen(file, handle), Object::Known)
    }

    fn add_object(&mut self, object: Object, size: u64) -> u32 {
        let handle = self.objects.add(object);
        self.steps.push(Step::AddObject(handle, size));
        handle
    }

    fn add_context(&mut self, context: (FileId, u32)) -> u32 {
        self.steps.extend(self.contexts.remove(&context).map(Step::DeleteContext));
        let id = self.contexts.add(context);
        self.steps.push(Step::AddContext(id));
        id
    }

    fn wait(&mut self, object: Object) {
        self.steps.extend(self.objects.given.get(&object).copied().map(Step::Wait));
    }

    fn note(&mut self, note: &Record, tape: &Tape) {
        if is(note, &shared::FILE)
            && tape.contents().head(note.data(2), 8).is_ok_and(|it| *it == *crate::NAME.as_bytes())
        {
            self.files.insert(FileId(note.stamp.ticket));
        } else if self.files.contains(&FileId(note.word(0))) {
            self.model.see_note(note);
            if is(note, &shared::OBJECT) {
                self.add_object(Object::Known(ObjectId(note.stamp.ticket)), note.word(2));
            } else if is(note, &shared::FREED) {
                let freed = self.objects.remove(&Object::Known(ObjectId(note.word(1))));
                self.steps.extend(freed.map(Step::DeleteObject));
            }
        }
    }

    fn enter(&mut self, call: &Done) {
        // Each of these arguments starts with the handle or the id.
        let number = call.before();
        let step = match call.id {
            Id::GEM_CLOSE => {
                self.objects.remove(&Object::Unseen(call.file, number)).map(Step::DeleteObject)
            }
            Id::I915_GEM_CONTEXT_DESTROY => {
                self.contexts.remove(&(call.file, number)).map(Step::DeleteContext)
            }
            Id::SYNCOBJ_DESTROY => self.signallers.remove(&(call.file, number)).and(None),
            _ => None,
        };
        self.steps.extend(step);
    }

    fn exit(&mut self, call: &Done) {
        if !contexts::settings(call).is_empty() {
            self.lost.insert("context parameters, engine maps and shared address spaces");
        }
        match call.id {
            Id::I915_GEM_CONTEXT_CREATE | Id::I915_GEM_CONTEXT_CREATE_EXT => {
                self.add_context((call.file, call.after()));
            }
            Id::I915_GEM_WAIT | Id::I915_GEM_SET_DOMAIN => {
                self.wait(self.object(call.file, call.before()))
            }
            Id::SYNCOBJ_WAIT | Id::SYNCOBJ_TIMELINE_WAIT => {
                for handle in call.list(0) {
                    if let Some(&batch) = self.signallers.get(&(call.file, handle)) {
                        self.wait(batch);
                    }
                }
            }
            Id::I915_GEM_USERPTR | Id::I915_GEM_SET_TILING | Id::I915_GEM_SET_CACHING => {
                self.lost.insert("userptr, tiling and caching");
            }
            _ => {}
        }
    }

    fn submit(&mut self, submission: &Submission) {
        let Submission { file, args, .. } = *submission;
        if *self.first_to_submit.get_or_insert(file) != file {
            self.lost.insert("separate descriptors and processes");
        }
        let context = match self.contexts.given.get(&(file, args.context())) {
            Some(&known) => known,
            None if args.context() == 0 && self.first_to_submit == Some(file) => 0,
            None => self.add_context((file, args.context())),
        };
        let mut objects = submission.objects.clone();
        for (entry, span) in objects.iter_mut().zip(submission.spans()) {
            let object = self.object(file, entry.handle);
            entry.handle = self.objects.given.get(&object).copied().unwrap_or_else(|| {
                let last =
                    submission.relocations[span].iter().map(|it| it.offset).max().unwrap_or(0);
                self.add_object(
                    object,
                    (last.saturating_add(7) | (PAGE as u64 - 1)).saturating_add(1),
                )
            });
        }

        let batch = self.object(file, submission.objects[submission.batch_index()].handle);
        let signalled = submission.fences.iter().filter(|(it, _)| it.flags & fence::SIGNAL != 0);
        self.signallers.extend(signalled.map(|(it, _)| ((file, it.handle), batch)));
        if args.has(FENCE_FLAGS) {
            self.lost.insert("fences and syncobjs");
        }
        if args.batch_start_offset != 0 || args.batch_len != 0 {
            self.lost.insert("where batches start and end");
        }
        let mut flags = args.flags & !(FENCE_FLAGS | exec::BATCH_FIRST | exec::SECURE);
        if self.model.has_engine_map(submission) || flags & ring::RING_MASK > ring::VEBOX {
            flags =
                flags & !(ring::RING_MASK | ring::BSD_MASK) | self.model.slot(submission).ring();
        }
        let relocations = submission.relocations_for(&objects);
        self.steps.push(Step::Submit(Submit { flags, context, objects, relocations }));
    }
}
