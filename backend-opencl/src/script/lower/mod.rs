//! Turns a tape into a [`Script`], running nothing.

mod commands;
mod kernels;
mod lifetimes;
mod objects;
mod order;
mod rewrites;
mod states;
mod views;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use gputape_engine::{Key, Subject};
use gputape_tape::{Contents, Ranges, Record, Tape};

pub(super) use self::lifetimes::with_lifetimes;
use self::objects::Objects;
use self::order::Order;
use self::rewrites::WriteMap;
use self::views::View;
use super::{Access, Action, Blob, Error, MemoryId, Read, Script, Step};
use crate::api::geometry::{Arguments, Region};
use crate::api::info::CL_CONTEXT_PERF_HINT_QCOM;
use crate::api::{Class, Id, Op, Role, schema};
use crate::model::{Call, Event, Histories, Model};

/// One of the memory objects that GL or a native kernel had.
#[derive(Clone)]
struct Effect {
    index: usize,
    before: Option<Blob>,
    after: Option<Blob>,
    /// Of its note.
    ticket: u64,
}

/// What the tape says about a call only after that call. Calls are named by their tickets.
#[derive(Default)]
struct Later {
    /// With the ticket of the note that gives each.
    results: HashMap<u64, Option<(Blob, u64)>>,
    refills: HashMap<u64, Blob>,
    /// The unfinished reads or the view that each transfer shares the program's memory with.
    partners: HashMap<u64, Vec<u64>>,
    /// The other way round.
    forwarded: HashMap<u64, Vec<u64>>,
    effects: HashMap<u64, Vec<Effect>>,
    /// The first thread of each process, and the processes that had others.
    first_threads: HashMap<u32, u32>,
    threaded: HashSet<u32>,
    has_window: bool,
}

impl Later {
    fn of(tape: &Tape) -> Later {
        let mut later = Later::default();
        for step in tape.consistent_timeline() {
            match step {
                gputape_tape::Step::Note(_, note) => later.note(&note),
                gputape_tape::Step::Enter(call) if call.entry.kind.name.starts_with("cl") => {
                    let gputape_tape::Origin { process, tid, .. } = call.origin;
                    if *later.first_threads.entry(process).or_insert(tid) != tid {
                        later.threaded.insert(process);
                    }
                }
                _ => {}
            }
        }
        later
    }

    fn note(&mut self, note: &Record) {
        let (name, call, blob) = (note.kind.name, note.word(0), |index| Blob::of(note.data(index)));
        if name == schema::RESULT.name {
            self.results.insert(
                call,
                blob(1).filter(|result| !result.is_omitted()).zip(Some(note.stamp.ticket)),
            );
        } else if name == schema::REFILL.name {
            self.refills.extend(blob(1).map(|bytes| (call, bytes)));
        } else if name == schema::DEPENDS.name {
            self.partners.entry(call).or_default().push(note.word(3));
            self.forwarded.entry(note.word(3)).or_default().push(call);
        } else if name == schema::EFFECT.name {
            let (index, ticket) = (note.word(1) as usize, note.stamp.ticket);
            self.effects.entry(call).or_default().push(Effect {
                index,
                before: blob(2),
                after: blob(3),
                ticket,
            });
        }
        self.has_window |= name == schema::WINDOW.name;
    }
}

struct Lowering<'a> {
    contents: Contents<'a>,
    later: &'a Later,
    script: Script,
    order: Order,
    histories: Histories,
    objects: Objects,
    kernels: kernels::Kernels,
    /// By the ticket of the call that made each.
    views: HashMap<u64, View>,
    write_maps: Vec<WriteMap>,
    /// The slot of each read that is forwarded, and where it went in the program's memory.
    slots: HashMap<u64, (usize, Region)>,
    slot_count: usize,
    /// The steps of each command buffer, by its serial.
    buffers: HashMap<u64, Vec<Step>>,
    /// The bytes of each root that anything has written so far, and those that the device may have.
    touched: HashMap<MemoryId, Ranges>,
    computed: HashMap<MemoryId, Ranges>,
    /// Those that the program is sure to have written.
    uploaded: HashMap<MemoryId, Ranges>,
    /// The last upload to each root, while no step since has been meant to change that root.
    last_uploads: HashMap<MemoryId, (super::Place, Blob)>,
    /// The processes that are inside the window of a `record --launches`.
    recording: HashSet<u32>,
    /// The index and name of the call that is being lowered, or of the last one.
    call: u64,
    name: &'static str,
}

/// The plain form of a tape.
pub fn lower(tape: &Rc<Tape>) -> Result<Script, Error> {
    Ok(finish(steps_of(tape)?.0))
}

/// The same for a run on other inputs than the recorded ones. It may upload bytes that the device also
/// computed, so no verdict on a device may rest on it.
pub fn for_new_inputs(tape: &Rc<Tape>) -> Result<Script, Error> {
    let (mut script, maps) = steps_of(tape)?;
    rewrites::restate(&mut script, &maps)?;
    Ok(finish(script))
}

fn finish(mut script: Script) -> Script {
    let steps = std::mem::take(&mut script.steps);
    script.steps = with_lifetimes(&script, steps);
    script
}

fn steps_of(tape: &Rc<Tape>) -> Result<(Script, Vec<WriteMap>), Error> {
    let later = Later::of(tape);
    let limits = tape.facts.limits.iter().cloned().collect();
    let (device, memories, programs, kernels, samplers, steps) = Default::default();
    let script = Script {
        tape: tape.clone(),
        device,
        memories,
        programs,
        kernels,
        samplers,
        steps,
        rewrites: HashMap::new(),
        launch_count: 0,
        hints: Default::default(),
        limits,
        command: tape.facts.command.clone(),
    };
    let mut lowering = Lowering {
        contents: tape.contents(),
        later: &later,
        script,
        order: Order::default(),
        histories: Histories::default(),
        objects: Objects::default(),
        kernels: kernels::Kernels::default(),
        views: HashMap::new(),
        write_maps: Vec::new(),
        slots: HashMap::new(),
        slot_count: 0,
        buffers: HashMap::new(),
        touched: HashMap::new(),
        computed: HashMap::new(),
        uploaded: HashMap::new(),
        last_uploads: HashMap::new(),
        recording: HashSet::new(),
        call: 0,
        name: "",
    };
    let mut model = Model::new(&tape.schema);
    model.ignores_releases = tape.flight.is_some();
    for step in tape.consistent_timeline() {
        match model.step(step, tape.contents()) {
            Some(Event::Enter(call)) => lowering.call(&call, &model)?,
            Some(Event::Note(origin, note)) => {
                lowering.script.limits.extend(tape.limit(&note));
                lowering.note(origin.process, &note, &model)?;
            }
            Some(Event::Gap) => break,
            _ => {}
        }
    }
    let mut script = lowering.script;
    script.device =
        lowering.objects.device.and_then(|device| device.answers().cloned()).unwrap_or_default();
    if script.device.0.is_empty() {
        return Err(Error::Other(
            "the tape has no OpenCL context, so there is no work on it".into(),
        ));
    }
    Ok((script, lowering.write_maps))
}

impl Lowering<'_> {
    fn step(&self, action: Action) -> Step {
        Step { call: self.call, name: self.name, action, subject: None }
    }

    /// A step that reads a result, which the note with this ticket gives.
    fn result(&self, read: Read, ticket: u64, subject: Subject) -> Step {
        let (key, size, is_unseen) = (Key { ticket, part: 0 }, read.place.size(), read.silent);
        let subject =
            read.expected.as_ref().map(|_| Subject { key, size, is_unseen, ..subject }.into());
        Step { subject, ..self.step(Action::Read(read)) }
    }

    fn not_plain(&self, what: &'static str) -> Error {
        Error::NotPlain { call: self.call, name: self.name, what }
    }

    fn is_recording(&self, process: u32) -> bool {
        !self.later.has_window || self.recording.contains(&process)
    }

    fn is_before_flight(&self, call: &Call) -> bool {
        let edges = self.script.tape.flight.as_ref().map(|flight| &flight.first_edges);
        edges
            .and_then(|it| it.get(&call.process()))
            .is_some_and(|edge| call.raw.ticket() < edge.start)
    }

    fn call(&mut self, call: &Rc<Call>, model: &Model) -> Result<(), Error> {
        let op = call.signature.op;
        // A command that never returned is likely to be the one that the user is after.
        if !call.succeeded() && (call.status().is_some() || !matches!(op, Op::Launch | Op::Command))
        {
            return Ok(());
        }
        (self.call, self.name) = (call.index, call.signature.name);
        match op {
            Op::Context => self.context(call),
            Op::Memory | Op::SubBuffer | Op::Import | Op::SvmAlloc => self.create(call)?,
            Op::Plain if call.created().iter().any(|made| made.class == Class::Sampler) => {
                self.sampler(call)
            }
            Op::Kernel => self.kernels.created(call),
            Op::SetArg | Op::SetArgPointer | Op::ExecInfo => self.set_argument(call, model),
            Op::Release if !model.ignores_releases => self.release(call),
            Op::UserEvent => call.created().iter().for_each(|event| self.order.gate(event)),
            Op::SetUserEvent => {
                if let Some(event) = call.first(Class::Event) {
                    let failed = (call.words[1] as i64) < 0;
                    for step in self.order.open(event, failed) {
                        self.emit(step);
                    }
                }
            }
            Op::Wait | Op::Finish => self.emit(self.step(Action::Finish)),
            Op::SvmFree => self.free(call),
            _ if call.signature.is_deferred() => {
                let steps = self.command(call)?;
                if let Some(buffer) = call.object(0) {
                    self.buffers.entry(buffer.serial).or_default().extend(steps);
                }
            }
            Op::Aside if call.signature.id == Id::clSetPerfHintQCOM => {
                self.script.hints.insert(CL_CONTEXT_PERF_HINT_QCOM.into(), call.words[1]);
            }
            // A flight recording keeps it only for its updates.
            Op::Commands if self.is_before_flight(call) => self.update_recording(call, model)?,
            _ if call.signature.name.starts_with("clEnqueue") => {
                if op == Op::Commands {
                    self.update_recording(call, model)?;
                    self.refuse_unfit(call)?;
                }
                let mut steps = self.command(call)?;
                steps.retain(|_| self.is_recording(call.process()));
                if call.with_role(Role::Blocking) != 0 && !matches!(op, Op::Write(_)) {
                    steps.push(self.step(Action::Finish));
                }
                for step in self.order.enqueue(call, steps) {
                    self.emit(step);
                }
            }
            _ => {}
        }
        self.script.launch_count = call.first_launch + call.launches().len() as u64;
        let Objects { escaped, serials, .. } = &self.objects;
        self.histories
            .see(call, self.contents, &|| escaped.iter().map(|id| serials[id.0]).collect());
        Ok(())
    }

    fn note(&mut self, process: u32, note: &Record, model: &Model) -> Result<(), Error> {
        let name = note.kind.name;
        if name == schema::SNAPSHOT.name {
            self.snapshot(process, note)?;
        } else if name == schema::WITHHELD.name {
            self.withheld(process, note)?;
        } else if name == schema::WINDOW.name && note.word(0) != 0 {
            self.recording.insert(process);
        } else if name == schema::WINDOW.name {
            self.recording.remove(&process);
        } else if name == schema::STATE.name {
            self.state(process, note, model)?;
        }
        Ok(())
    }

    /// Adds a step whose turn has come.
    fn emit(&mut self, mut step: Step) {
        let is_any = |all: &HashMap<MemoryId, Ranges>, place: &super::Place| {
            let memory = &self.script[place.memory];
            all.get(&memory.root).is_some_and(|ranges| ranges.overlaps(&place.span(memory).0))
        };
        match &mut step.action {
            Action::Finish
                if self
                    .script
                    .steps
                    .last()
                    .is_none_or(|last| matches!(last.action, Action::Finish)) =>
            {
                return;
            }
            // What nothing has written is no result.
            Action::Read(read)
                if !is_any(
                    if read.silent { &self.computed } else { &self.touched },
                    &read.place,
                ) =>
            {
                read.expected = None;
                if read.slot.is_none() {
                    return;
                }
            }
            _ => {}
        }
        let by_host = match &step.action {
            Action::Write(place, _) | Action::Patch { place, .. } => Some(place),
            _ => None,
        };
        for used in step.uses().iter().filter(|used| used.access != Access::Reads) {
            let memory = &self.script[used.memory];
            let span = by_host.map_or(memory.span.clone(), |place| place.span(memory).0);
            match &step.action {
                Action::Write(place, bytes) => {
                    self.last_uploads.insert(memory.root, (*place, bytes.clone()));
                }
                Action::Patch { place, after, .. }
                    if self.last_uploads.get(&memory.root).is_some_and(|last| last.0 == *place) =>
                {
                    self.last_uploads.insert(memory.root, (*place, after.clone()));
                }
                _ if used.access == Access::Writes => _ = self.last_uploads.remove(&memory.root),
                _ => {}
            }
            self.touched.entry(memory.root).or_default().add(span.clone());
            if by_host.is_none() {
                self.computed.entry(memory.root).or_default().add(span);
            } else if let Action::Write(place, _) = &step.action
                && place.span(memory).1
            {
                self.uploaded.entry(memory.root).or_default().add(span);
            }
        }
        self.script.steps.push(step);
    }
}
