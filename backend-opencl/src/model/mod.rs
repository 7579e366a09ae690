//! Follows a tape's calls, and knows at each step which objects exist and what they are.
//!
//! `dump`, `info`, `log`, `export` and `replay` all read a tape through this one model, so they
//! agree on what `buffer#3` is. Handles are resolved at a call's entry and bound at its exit.

mod answer;
mod call;
mod create;
mod hazards;
mod history;
mod kernel;
mod object;
mod passing;
mod program;
mod queue;
mod recording;
mod show;

use std::collections::{BTreeMap, HashMap};
use std::rc::{Rc, Weak};

use gputape_core::builtin;
use gputape_core::content::Hash;
use gputape_tape::{self as tape, Contents, Origin, Record, Schema, Step};

pub use self::answer::decode as decode_answer;
pub use self::call::Call;
pub use gputape_engine::Element;

pub use self::history::{Histories, Span};
pub use self::kernel::{Argument, Kernel, Launch, Use};
pub use self::object::{Detail, Memory, Name, Object, Twin};
pub use self::passing::weigh;
pub use self::program::{Code, Program, Recipe, split};
pub use self::recording::{Change, Update};
pub(crate) use self::show::described;
use crate::api::ask::Answers;
use crate::api::schema::{self, CALLBACK, DESCRIPTION, HEADER, INCLUDES};
use crate::api::{Class, Op, Signature, table};
use crate::source::{File, Include};

/// A step of the tape, with its handles resolved.
pub enum Event {
    Enter(Rc<Call>),
    Exit(Rc<Call>),
    /// A callback of the program's starts.
    Callback(Rc<tape::Call>),
    /// The tape has just described this platform, device or kernel.
    Described(Origin, Record, Rc<Object>),
    Note(Origin, Record),
    /// The entry or exit of a call that is not OpenCL's, with its index.
    OtherEnter(u64, Rc<tape::Call>),
    OtherExit(u64, Rc<tape::Call>),
    Gap,
}

/// What a handle stands for, or stood for last.
struct Slot {
    name: Name,
    object: Weak<Object>,
    /// Set while the program holds a reference. Children keep an object alive after that.
    held: Option<Rc<Object>>,
}

enum Open {
    OpenCl(Rc<Call>),
    Other(u64, Rc<tape::Call>),
}

#[derive(Default)]
pub struct Model {
    /// By the id of the kind.
    signatures: HashMap<u16, &'static Signature>,
    handles: HashMap<(u32, u64), Slot>,
    allocations: BTreeMap<(u32, u64), Rc<Object>>,
    /// The buffers that have a device address, by that.
    addressed: BTreeMap<(u32, u64), Weak<Object>>,
    forked_from: HashMap<u32, u32>,
    /// The last id given to each label, and the number of objects so far.
    ids: HashMap<&'static str, u64>,
    serial: u64,
    /// How each binary that the program was given had been built.
    built: HashMap<Hash, Rc<Recipe>>,
    open: BTreeMap<u64, Open>,
    calls: u64,
    launches: u64,
    /// Events up to this id may be misnamed, because calls were passed over.
    doubtful_events: u64,
    /// Set for a flight recorder's window, which lacks the retains that came before it.
    pub ignores_releases: bool,
}

impl Model {
    pub fn new(schema: &Schema) -> Model {
        // A later version may add fields at the end, and nothing else.
        let fits = |signature: &&Signature, kind: &tape::Kind| {
            let shape = |field: &gputape_core::schema::Field<'static>| {
                (field.name, field.element.is_some())
            };
            let starts = |theirs: &[_], ours: Vec<_>| {
                theirs.len() >= ours.len()
                    && theirs.iter().zip(&ours).all(|(a, b)| shape(a) == shape(b))
            };
            starts(&kind.entry, schema::entry_fields(signature).collect())
                && starts(&kind.exit, schema::exit_fields(signature).collect())
        };
        let find = |kind: &tape::Kind| {
            Some((
                kind.id,
                table::named(kind.name.as_bytes()).find(|signature| fits(signature, kind))?,
            ))
        };
        Model { signatures: schema.kinds().filter_map(find).collect(), ..Model::default() }
    }

    /// Takes in the next step. The end of a callback gives nothing.
    pub fn step(&mut self, step: Step, contents: Contents) -> Option<Event> {
        Some(match step {
            Step::Enter(raw) if raw.entry.kind.name == CALLBACK.name => {
                self.bind_early(raw.entry.word(0));
                Event::Callback(raw)
            }
            Step::Enter(raw) => {
                let (index, ticket) = (self.calls, raw.ticket());
                self.calls += 1;
                let Some(&signature) = self.signatures.get(&raw.entry.kind.id) else {
                    self.open.insert(ticket, Open::Other(index, raw.clone()));
                    return Some(Event::OtherEnter(index, raw));
                };
                let call = Rc::new(Call::resolve(self, raw, index, signature, contents));
                if signature.op == Op::Commands && call.status().is_none_or(|status| status == 0) {
                    recording::update(self, &call, contents);
                }
                self.create(&call, contents);
                self.open.insert(ticket, Open::OpenCl(call.clone()));
                Event::Enter(call)
            }
            Step::Exit(raw) => match self.open.remove(&raw.ticket())? {
                Open::Other(index, raw) => Event::OtherExit(index, raw),
                Open::OpenCl(call) => {
                    self.create(&call, contents);
                    self.finish(&call, contents);
                    Event::Exit(call)
                }
            },
            Step::Note(origin, record) => match self.note(origin.process, &record, contents) {
                Some(object) => Event::Described(origin, record, object),
                None => Event::Note(origin, record),
            },
            Step::Gap => Event::Gap,
        })
    }

    /// The number of calls that have started.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// Counts a step and no more, for a replay that leaves its process out.
    pub fn skip(&mut self, step: &Step) {
        let Step::Enter(raw) = step else { return };
        self.calls += u64::from(raw.entry.kind.name != CALLBACK.name);
        let launches =
            |signature: &&Signature| signature.op == Op::Launch && !signature.is_deferred();
        let succeeded = raw.exit().is_some_and(|exit| exit.word(0) == 0);
        self.launches +=
            u64::from(succeeded && self.signatures.get(&raw.entry.kind.id).is_some_and(launches));
    }

    /// The calls that have started and not ended, oldest first.
    pub fn open_calls(&self) -> impl Iterator<Item = Event> + '_ {
        self.open.values().map(|open| match open {
            Open::OpenCl(call) => Event::Enter(call.clone()),
            Open::Other(index, raw) => Event::OtherEnter(*index, raw.clone()),
        })
    }

    pub fn open_call(&self, ticket: u64) -> Option<&Rc<Call>> {
        match self.open.get(&ticket)? {
            Open::OpenCl(call) => Some(call),
            Open::Other(..) => None,
        }
    }

    /// The objects that the program has made and not released, oldest first.
    pub fn held(&self) -> Vec<Rc<Object>> {
        let held = self
            .handles
            .values()
            .filter_map(|slot| slot.held.as_ref())
            .chain(self.allocations.values());
        let mut held: Vec<_> = held.filter(|object| object.made_by.is_some()).cloned().collect();
        held.sort_by_key(|object| object.serial);
        held
    }

    /// A process, then those that it inherited objects from.
    fn lineage(&self, process: u32) -> impl Iterator<Item = u32> + '_ {
        std::iter::successors(Some(process), |child| {
            self.forked_from.get(child).copied().filter(|parent| parent < child)
        })
    }

    fn slot(&self, process: u32, handle: u64) -> Option<&Slot> {
        self.lineage(process).find_map(|process| self.handles.get(&(process, handle)))
    }

    pub fn object(&self, process: u32, handle: u64) -> Option<Rc<Object>> {
        self.slot(process, handle)?.object.upgrade()
    }

    /// The SVM allocation that `address` points into, or just past.
    pub fn allocation(&self, process: u32, address: u64) -> Option<Rc<Object>> {
        let (_, object) = self.allocations.range((process, 0)..=(process, address)).next_back()?;
        (address - object.handle <= object.memory()?.size).then(|| object.clone())
    }

    /// The buffer that a device address points into, or just past, and the offset in it.
    pub fn addressed(&self, process: u32, address: u64) -> Option<(Rc<Object>, u64)> {
        let ((_, start), buffer) =
            self.addressed.range((process, 0)..=(process, address)).next_back()?;
        let buffer = buffer.upgrade()?;
        (address - start <= buffer.memory()?.size).then_some((buffer, address - start))
    }

    fn bind(&mut self, object: &Rc<Object>) {
        if let Some(Memory { addresses: Some(addresses), size, .. }) = object.memory() {
            for &start in addresses {
                let reused = (object.process, start)..(object.process, start.saturating_add(*size));
                self.addressed.extract_if(reused, |_, _| true).for_each(drop);
                self.addressed.insert((object.process, start), Rc::downgrade(object));
            }
        }
        let key = (object.process, object.handle);
        if object.class == Class::Allocation {
            self.allocations.insert(key, object.clone());
        } else if self.handles.get(&key).is_none_or(|slot| slot.name != object.name) {
            self.handles.insert(
                key,
                Slot {
                    name: object.name,
                    object: Rc::downgrade(object),
                    held: Some(object.clone()),
                },
            );
        }
    }

    /// A link's callback gets the new program before the call returns it.
    fn bind_early(&mut self, ticket: u64) {
        let call = self.open_call(ticket).filter(|call| call.signature.op == Op::Build).cloned();
        call.iter().flat_map(|call| call.created()).for_each(|object| self.bind(object));
    }

    /// Applies what a call did.
    fn finish(&mut self, call: &Call, contents: Contents) {
        call.created().iter().for_each(|object| self.bind(object));
        if call.signature.op == Op::Build {
            program::built(call, contents);
        }
        if !call.succeeded() {
            return;
        }
        queue::finish(call, contents);
        match call.signature.op {
            Op::Retain | Op::Release if !self.ignores_releases => self.count_reference(call),
            Op::SvmFree => {
                for object in call.freed() {
                    self.allocations.remove(&(object.process, object.handle));
                }
            }
            Op::SetArg | Op::SetArgPointer | Op::ExecInfo => kernel::set(self, call, contents),
            Op::Query | Op::Plain => program::learn(self, call, contents),
            _ => {}
        }
    }

    fn count_reference(&mut self, call: &Call) {
        let Some(object) = call.counted() else { return };
        let count = object.references.get();
        let count =
            if call.signature.op == Op::Retain { count.saturating_add(1) } else { count - 1 };
        object.references.set(count);
        // By now the handle may be that of an object which another thread has made.
        if let Some(slot) = self
            .handles
            .get_mut(&(object.process, object.handle))
            .filter(|slot| slot.name == object.name)
        {
            slot.held = (count != 0).then(|| object.clone());
        }
    }

    /// Returns the object if the note describes one.
    fn note(&mut self, process: u32, record: &Record, contents: Contents) -> Option<Rc<Object>> {
        let bytes = |index| contents.read(record.data(index)).unwrap_or_default().into_owned();
        let name = record.kind.name;
        if name == builtin::PROCESS.name {
            self.forked_from.insert(process, record.word(0) as u32);
        } else if name == HEADER.name || name == INCLUDES.name {
            let object = self.object(process, record.word(0))?;
            let staged = &mut object.program()?.staged.borrow_mut();
            if name == HEADER.name {
                staged.files.push(File { path: bytes(1), text: bytes(2) });
            } else {
                let numbers: Vec<_> = bytes(1)
                    .as_chunks()
                    .0
                    .iter()
                    .map(|number| u32::from_le_bytes(*number))
                    .collect();
                let edge = |&[from, line, file]: &[u32; 3]| Include {
                    from: (from as usize).checked_sub(1),
                    line,
                    file: file as usize,
                };
                let count = staged.files.len();
                staged.edges = numbers
                    .as_chunks()
                    .0
                    .iter()
                    .map(edge)
                    .filter(|edge| edge.file < count && edge.from < Some(count))
                    .collect();
            }
        } else if name == DESCRIPTION.name {
            let class = Class::ALL.into_iter().find(|class| class.name().as_bytes() == bytes(0))?;
            let object = self.intern(process, class, record.word(1))?;
            match &object.detail {
                Detail::Described(answers) => drop(answers.set(Answers(bytes(2)))),
                Detail::Kernel(kernel) => kernel.describe(&Answers(bytes(2))),
                _ => {}
            }
            return Some(object);
        }
        None
    }

    /// The object with this handle. Platforms and devices exist without being made.
    fn intern(&mut self, process: u32, class: Class, handle: u64) -> Option<Rc<Object>> {
        let known = self.object(process, handle);
        if known.is_some() || handle == 0 || !matches!(class, Class::Platform | Class::Device) {
            return known;
        }
        let object = self.new_object(process, class, handle, Detail::Described(Default::default()));
        let object = Rc::new(object);
        self.bind(&object);
        Some(object)
    }
}
