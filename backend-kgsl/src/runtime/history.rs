//! Reads a recording's launches, and what the program and the GPU wrote around them.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::rc::Rc;

use gputape_core::content::Hash;
use gputape_engine::Stop;
use gputape_ioctl::host::{Authors, Image, Scene, is, is_counted, memory};
use gputape_ioctl::kinds::{DONE, SUBMITTED};
use gputape_ioctl::{By, ObjectId};
use gputape_tape::{Call, Contents, Record, Step, Tape};

use crate::launch::{Buffer, Finder, Launch};
use crate::model::{Gpu, Model, Submission};

#[derive(Default)]
pub struct History {
    pub gpu: Gpu,
    pub memories: Vec<Memory>,
    pub launches: Vec<Launched>,
}

pub struct Memory {
    pub name: String,
    pub size: u64,
}

pub struct Launched {
    /// The index and the name of the call that submitted it, and that submission's number.
    pub call: u64,
    pub name: &'static str,
    pub submission: u64,
    pub launch: Launch,
    /// Equal for launches of one shader, and for those with the same sizes too.
    pub family: u64,
    pub form: u64,
    /// One for each of its buffers.
    pub operands: Vec<Operand>,
}

pub struct Operand {
    pub memory: usize,
    pub buffer: Buffer,
    /// What the memory held, unless the GPU was the last to write it.
    pub held: Option<Rc<Image>>,
    /// What the program had changed in it since a launch last had it.
    pub sent: Option<Sent>,
    /// What it held from its start on when the submission was over, if this launch wrote it last.
    pub left: Option<Print>,
}

#[derive(Clone)]
pub struct Sent {
    /// From the first byte that changed to the last.
    pub bytes: Range<u64>,
    /// How many launches had been submitted by then.
    pub after: usize,
}

/// Stands for some bytes, less the zeros at their end.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Print {
    pub len: u64,
    hash: Hash,
}

impl Print {
    pub fn of(bytes: &[u8]) -> Print {
        let len = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        Print { len: len as u64, hash: Hash::of(&bytes[..len]) }
    }

    /// Of an object's bytes from `start` on.
    pub fn from(image: &Image, start: u64) -> Print {
        let end = image.written().iter().last().map_or(0, |pages| pages.end);
        let mut bytes = vec![0; end.saturating_sub(start) as usize];
        image.read(start, &mut bytes);
        Print::of(&bytes)
    }
}

#[derive(Default)]
struct Reader {
    history: History,
    scene: Scene,
    model: Model,
    finder: Finder,
    authors: Authors,
    process: Option<u32>,
    running: HashSet<u64>,
    numbers: HashMap<ObjectId, usize>,
    parts: HashSet<Rc<[u32]>>,
    changed: HashMap<ObjectId, Sent>,
    /// For each memory that has been used: as [`Operand::held`].
    held: HashMap<ObjectId, Option<Rc<Image>>>,
    /// The launch and the operand that last wrote each object, in the latest submission.
    writers: HashMap<ObjectId, (usize, usize)>,
    /// The objects that commands have stored to themselves.
    stored: HashSet<ObjectId>,
}

impl History {
    pub fn of(tape: &Tape) -> Result<History, Stop> {
        let (mut reader, mut calls, mut submissions) = (Reader::default(), 0, 0);
        for step in tape.consistent_timeline() {
            match step {
                Step::Enter(call) => {
                    reader.take_results();
                    if Submission::is_made_by(&call) {
                        reader.submit(&call, (calls, submissions), tape.contents()).map_err(
                            |why| {
                                Stop::Refused(format!(
                                    "submission {submissions} (call {calls}) {why}"
                                ))
                            },
                        )?;
                        submissions += 1;
                    }
                    calls += u64::from(is_counted(call.entry.kind));
                }
                Step::Note(origin, note) => {
                    reader.scene.follow(origin, &note, tape.contents());
                    reader.note(&note, tape.contents())?;
                }
                Step::Exit(_) => {}
                Step::Gap => break,
            }
        }
        reader.take_results();
        if reader.history.launches.is_empty() {
            return Err(Stop::Refused("it launches no shader through OpenCL or KGSL".into()));
        }
        Ok(History { gpu: reader.model.gpu, ..reader.history })
    }
}

fn digest(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Reader {
    fn note(&mut self, note: &Record, contents: Contents) -> Result<(), Stop> {
        self.model.see(note, &self.scene);
        if is(note, &SUBMITTED) {
            self.running.insert(note.word(1));
        } else if is(note, &DONE) {
            self.running.remove(&note.word(1));
            self.authors.done(note.word(1));
        }
        let Some((id, by)) = memory(note) else { return Ok(()) };
        let after = self.history.launches.len();
        let written = self.scene.write(note, contents, |offset, old, new| {
            let is_own = |(_, may_be_gpu): &(_, bool)| !may_be_gpu;
            if by == By::Gpu
                || (by == By::Either
                    && !self.authors.split(id, offset, new.len()).iter().any(is_own))
            {
                return;
            }
            let last = old.iter().zip(new).rposition(|(old, new)| old != new).unwrap_or(0);
            let bytes = offset..offset + last as u64 + 1;
            let sent = self.changed.entry(id).or_insert(Sent { bytes: bytes.clone(), after });
            sent.bytes = sent.bytes.start.min(bytes.start)..sent.bytes.end.max(bytes.end);
            sent.after = after;
        });
        written.map_err(|missing| Stop::Refused(format!("it lacks what an object held: {missing}")))
    }

    /// Notes what the latest submission has left, once it is over.
    fn take_results(&mut self) {
        self.authors.scanned();
        if !self.running.is_empty() {
            return;
        }
        for (id, (launch, operand)) in self.writers.drain() {
            let object = self.scene.objects.get(&id).filter(|it| !it.watched.is_empty());
            let operand = &mut self.history.launches[launch].operands[operand];
            let object = object.filter(|_| !self.changed.contains_key(&id));
            operand.left = object.map(|it| Print::from(&it.image, operand.buffer.start));
        }
    }

    /// The error ends a sentence about the submission.
    fn submit(
        &mut self,
        call: &Call,
        numbers: (u64, u64),
        contents: Contents,
    ) -> Result<(), String> {
        let Some(submission) = Submission::of(call, contents) else { return Ok(()) };
        let space = self.model.space(submission.file, &self.scene);
        let generation = self.model.generation(&submission, space);
        let commands = self.finder.commands(&submission, space, generation);
        self.authors.submitted(call.ticket(), Some(&(&commands).into()));
        self.stored.extend(commands.stores.iter().map(|(object, _)| object));
        let mut buffers = commands.launches.iter().flat_map(|launch| &launch.buffers);
        let obstacle = if generation.number() != 6 {
            Some("only launches for Adreno 6xx can be moved")
        } else if *self.process.get_or_insert(call.origin.process) != call.origin.process {
            Some("it comes from a second process")
        } else if !self.running.is_empty() {
            Some("earlier work was still running, so the tape cannot tell who wrote what")
        } else if buffers.any(|buffer| self.stored.contains(&buffer.object)) {
            Some("a shader uses an object that commands store to")
        } else {
            commands.obstacle.as_deref().or(commands.launches.iter().find_map(|launch| launch.tie))
        };
        if let Some(obstacle) = obstacle {
            return Err(format!("cannot be part of a model: {obstacle}"));
        }
        commands.launches.into_iter().for_each(|launch| self.launch(launch, call, numbers));
        Ok(())
    }

    fn launch(&mut self, mut launch: Launch, call: &Call, (index, submission): (u64, u64)) {
        for part in &mut launch.parts {
            *part = self.parts.get(part).unwrap_or(part).clone();
            self.parts.insert(part.clone());
        }
        let operands = Vec::from_iter(launch.buffers.iter().map(|&buffer| self.operand(buffer)));
        for (operand, buffer) in launch.buffers.iter().enumerate().filter(|it| it.1.is_written) {
            self.held.insert(buffer.object, None);
            self.writers.insert(buffer.object, (self.history.launches.len(), operand));
        }
        let family = digest(&launch.code);
        let images = Vec::from_iter(launch.buffers.iter().map(|buffer| buffer.image));
        let form = digest((family, launch.groups, launch.local, images, launch.values.len()));
        let (call, name) = (index, call.entry.kind.name);
        self.history.launches.push(Launched {
            call,
            name,
            submission,
            launch,
            family,
            form,
            operands,
        });
    }

    fn operand(&mut self, buffer: Buffer) -> Operand {
        let (object, memories) = (&self.scene.objects[&buffer.object], &mut self.history.memories);
        let memory = *self.numbers.entry(object.id).or_insert_with(|| {
            memories.push(Memory { name: format!("object#{}", object.number), size: object.size });
            memories.len() - 1
        });
        let sent = self.changed.remove(&object.id);
        if sent.is_some() || !self.held.contains_key(&object.id) {
            self.held.insert(object.id, Some(object.image.clone().into()));
        }
        Operand { memory, buffer, held: self.held[&object.id].clone(), sent, left: None }
    }
}
