//! Turns a trace into a tape, supplying what the tracer missed.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, ErrorKind};

use gputape_core::builtin;
use gputape_core::record::{Data, Value};
use gputape_ioctl::host::{FormatError, Import};
use gputape_ioctl::{PAGE, kinds as shared};
use gputape_tape::{Builder, text};
use zerocopy::IntoBytes;

use super::trace::{self, MAGIC, Step, Submit, VERSION};
use crate::host::submission::spans;
use crate::uapi::*;

/// Hours of a busy program.
const MAX_RECORDS: usize = 50_000_000;

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("it is an IGT trace of version {0}, and only version {VERSION} is known")]
    Version(u32),
    #[error("it is an IGT trace that ends within its header")]
    CutInHeader,
    #[error("it is an IGT trace that needs more memory than this machine gives")]
    OutOfMemory,
    #[error("it is an IGT trace of over {MAX_RECORDS} records")]
    TooLong,
}

pub fn recognise(head: &[u8]) -> Option<Import> {
    let import = Import { format: "an IGT trace", options: builtin::CALLS_ONLY, convert };
    head.starts_with(MAGIC.as_bytes()).then_some(import)
}

fn convert(input: &mut dyn BufRead, builder: &mut Builder) -> Result<Vec<String>, FormatError> {
    match trace::value::<[u32; 2]>(input) {
        Ok([_, VERSION]) => {}
        Ok([_, other]) => return Err(Refusal::Version(other).into()),
        Err(_) => return Err(Refusal::CutInHeader.into()),
    }
    // It is read several times, and is smallest as it is.
    let mut bytes = Vec::new();
    let unread = input.read_to_end(&mut bytes).err();
    if unread.as_ref().is_some_and(|error| error.kind() == ErrorKind::OutOfMemory) {
        return Err(Refusal::OutOfMemory.into());
    }
    let (mut rest, mut count) = (&bytes[..], 0);
    let error = loop {
        match Step::read(&mut rest) {
            Ok(Some(_)) if count == MAX_RECORDS => {
                return Err(Refusal::TooLong.into());
            }
            Ok(Some(_)) => count += 1,
            end => break unread.or(end.err()),
        }
    };
    let damage = error.map(|error| match error.kind() {
        ErrorKind::UnexpectedEof => "the file ends within it".into(),
        _ => text::cause(&error),
    });
    let steps = || {
        let mut rest = &bytes[..];
        std::iter::from_fn(move || Step::read(&mut rest).ok()?).enumerate()
    };

    let name = crate::NAME.as_bytes();
    let file =
        builder.note(shared::FILE.id, &[0.into(), u64::MAX.into(), name.into(), b""[..].into()]);
    let sizes = inferred_sizes(steps());
    let mut tape = Tape {
        builder,
        file,
        objects: HashMap::new(),
        contexts: HashSet::from([0]),
        inferred: [0; 2],
    };
    for (index, step) in steps() {
        tape.add(&step, |handle| sizes.get(&(index, handle)).copied().unwrap_or(PAGE as u64));
    }
    let [objects, contexts] = tape.inferred;
    if let Some(cause) = damage {
        let what = format!("the IGT trace from its record {count} on, as {cause}");
        builder.note(builtin::UNRECORDED.id, &[what.as_bytes().into()]);
    }
    let inferred = format!(
        "inferred {} and {} whose creation is missing from the IGT trace; each such object has the least size that will do",
        text::count(objects, "object"),
        text::count(contexts, "context")
    );
    Ok(Vec::from_iter((objects + contexts != 0).then_some(inferred)))
}

/// The room that relocations need in each object that is never created, by its first use and its handle.
fn inferred_sizes(steps: impl Iterator<Item = (usize, Step)>) -> HashMap<(usize, u32), u64> {
    let (mut sizes, mut first_uses) = (HashMap::new(), HashMap::new());
    for (index, step) in steps {
        match &step {
            Step::AddObject(handle, _) => drop(first_uses.insert(*handle, index)),
            Step::DeleteObject(handle) => drop(first_uses.remove(handle)),
            Step::Wait(handle) => drop(first_uses.entry(*handle).or_insert(index)),
            Step::Submit(Submit { objects, relocations, .. }) => {
                for (object, span) in objects.iter().zip(spans(objects)) {
                    let first_use = *first_uses.entry(object.handle).or_insert(index);
                    let Some(last) = relocations[span].iter().map(|it| it.offset).max() else {
                        continue;
                    };
                    let size: &mut u64 = sizes.entry((first_use, object.handle)).or_default();
                    *size =
                        (*size).max((last.saturating_add(7) | (PAGE as u64 - 1)).saturating_add(1));
                }
            }
            Step::AddContext(_) | Step::DeleteContext(_) => {}
        }
    }
    sizes
}

struct Tape<'a> {
    builder: &'a mut Builder,
    file: u64,
    /// The id of the object that each handle stands for.
    objects: HashMap<u32, u64>,
    contexts: HashSet<u32>,
    /// How many objects and contexts have been inferred.
    inferred: [u64; 2],
}

impl Tape<'_> {
    fn call(&mut self, id: Id, argument: &[u8], entry: &[Value], exit: &[Value]) {
        let head =
            [self.file.into(), u64::MAX.into(), u64::from(id.request().0).into(), argument.into()];
        self.builder.entry(id.kind().id, &[&head, entry].concat());
        let returned =
            if id.request().returns_argument() { Data::Inline(argument) } else { Data::Null };
        self.builder.exit(id.kind().id, &[&[0.into(), returned.into()], exit].concat());
    }

    fn free(&mut self, handle: u32) {
        if let Some(id) = self.objects.remove(&handle) {
            self.builder.note(shared::FREED.id, &[self.file.into(), id.into()]);
        }
    }

    fn object(&mut self, handle: u32, size: u64) {
        self.free(handle);
        let id = self
            .builder
            .note(shared::OBJECT.id, &[self.file, handle.into(), size, 0].map(Into::into));
        self.objects.insert(handle, id);
    }

    fn need_object(&mut self, handle: u32, size: impl Fn(u32) -> u64) {
        if !self.objects.contains_key(&handle) {
            self.inferred[0] += 1;
            self.object(handle, size(handle));
        }
    }

    fn add(&mut self, step: &Step, size: impl Fn(u32) -> u64) {
        match *step {
            Step::AddObject(handle, size) => {
                self.call(
                    Id::I915_GEM_CREATE,
                    Create { size, handle, pad: 0 }.as_bytes(),
                    &[],
                    &[],
                );
                self.object(handle, size);
            }
            Step::DeleteObject(handle) => {
                self.need_object(handle, size);
                self.free(handle);
                self.call(Id::GEM_CLOSE, Close { handle, pad: 0 }.as_bytes(), &[], &[]);
            }
            Step::AddContext(ctx_id) => {
                self.contexts.insert(ctx_id);
                self.call(
                    Id::I915_GEM_CONTEXT_CREATE,
                    ContextCreate { ctx_id, pad: 0 }.as_bytes(),
                    &[],
                    &[],
                );
            }
            Step::DeleteContext(ctx_id) => {
                self.inferred[1] += u64::from(ctx_id != 0 && !self.contexts.remove(&ctx_id));
                self.call(
                    Id::I915_GEM_CONTEXT_DESTROY,
                    ContextDestroy { ctx_id, pad: 0 }.as_bytes(),
                    &[],
                    &[],
                );
            }
            Step::Wait(bo_handle) => {
                self.need_object(bo_handle, size);
                self.call(
                    Id::I915_GEM_WAIT,
                    Wait { bo_handle, flags: 0, timeout_ns: -1 }.as_bytes(),
                    &[],
                    &[],
                );
            }
            Step::Submit(Submit { flags, context, ref objects, ref relocations }) => {
                objects.iter().for_each(|object| self.need_object(object.handle, &size));
                self.inferred[1] += u64::from(self.contexts.insert(context));
                let (buffer_count, rsvd1) = (objects.len() as u32, context.into());
                let args = Execbuffer { buffer_count, flags, rsvd1, ..Default::default() };
                let [objects, relocations] =
                    [objects.as_bytes(), relocations.as_bytes()].map(|list| {
                        if list.is_empty() { Data::Null } else { self.builder.store(list) }.into()
                    });
                let none = Data::Null.into();
                let entry = [objects, relocations, none, none, 0.into()];
                self.call(Id::I915_GEM_EXECBUFFER2, args.as_bytes(), &entry, &[none, 0.into()]);
            }
        }
    }
}
