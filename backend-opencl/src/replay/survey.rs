//! What a replay has to know before it gets there, from one reading of the tape.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use gputape_core::builtin;
use gputape_core::record::Data;
use gputape_tape::{Limit, Record, Tape};

use crate::api::ask::Answers;
use crate::api::geometry::Arguments;
use crate::api::names::CL_MAP_READ;
use crate::api::schema::{COMPLETE, DEPENDS, EFFECT, SNAPSHOT, Writer};
use crate::api::{Area, Class, Op, Role};
use crate::model::{Call, Event, Model};

/// Calls are named by their tickets here.
#[derive(Default)]
pub(super) struct Survey {
    pub calls: u64,
    pub other_calls: u64,
    /// Root devices, in the order that the program met them.
    pub devices: Vec<RecordedDevice>,
    /// Each process that was forked from one with a context: its parent, and the ticket of the fork.
    /// It had its own copy of every object, so it gets a run of its own, after its parent's past.
    pub forks: BTreeMap<u32, (u32, u64)>,
    with_contexts: HashSet<u32>,
    pub limits: BTreeSet<Limit>,
    /// Whether a call never returned, or a user event was set to an error.
    pub unfinished: bool,
    pub failed_user_events: bool,
    pub user_events: bool,
    /// Commands whose completion the tape notes.
    pub followed: HashSet<u64>,
    /// Views that the program wrote while the device was using them.
    pub contested: HashSet<u64>,
    /// The memory that is read or mapped for reading, by the index of the call that made it.
    pub read_back: HashSet<u64>,
    /// For each upload, the unfinished reads or the view that its bytes come from.
    pub sources: HashMap<u64, Vec<u64>>,
    /// What the source of each such upload held when it was queued, and where that starts.
    pub stale: HashMap<u64, (u64, Data<'static>)>,
    /// The group of each upload or read that has to share host memory with others.
    pub group_of: HashMap<u64, usize>,
    pub groups: Vec<Group>,
    /// What GL or a native kernel did to each memory object of a call.
    pub effects: HashMap<u64, Vec<Effect>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Counted,
    /// Replayed again, only to give a forked child what it inherited.
    Inherited,
    Skipped,
}

pub(super) struct RecordedDevice {
    pub process: u32,
    pub handle: u64,
    pub answers: Answers,
    pub used: bool,
}

pub(super) struct Group {
    /// The program's addresses that its members cover.
    pub span: Range<u64>,
    pub members: Vec<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Effect {
    pub index: usize,
    pub before: Data<'static>,
    pub after: Data<'static>,
}

/// A field that names blocks, free of its record.
pub(super) fn blocks(data: Data) -> Data<'static> {
    match data {
        Data::Stored(len, hash) => Data::Stored(len, hash),
        Data::Digest(len, hash) => Data::Digest(len, hash),
        _ => Data::Null,
    }
}

impl Survey {
    pub fn of(tape: &Tape) -> Survey {
        let (mut survey, mut model) = (Survey::default(), Model::new(&tape.schema));
        for step in tape.consistent_timeline() {
            match model.step(step, tape.contents()) {
                Some(Event::Enter(call)) => {
                    survey.calls += 1;
                    survey.unfinished |= call.status().is_none();
                    survey.user_events |= call.signature.op == Op::UserEvent;
                    survey.failed_user_events |=
                        call.signature.op == Op::SetUserEvent && (call.words[1] as i64) < 0;
                }
                Some(Event::Exit(call)) => survey.exit(&call),
                Some(Event::OtherEnter(..)) => {
                    (survey.calls, survey.other_calls) = (survey.calls + 1, survey.other_calls + 1)
                }
                Some(Event::Described(_, _, object))
                    if object.class == Class::Device && object.made_by.is_none() =>
                {
                    let answers = object.answers().cloned().unwrap_or_default();
                    survey.devices.push(RecordedDevice {
                        process: object.process,
                        handle: object.handle,
                        answers,
                        used: false,
                    });
                }
                Some(Event::Note(origin, record)) if record.kind.id == builtin::PROCESS.id => {
                    let parent = record.word(0) as u32;
                    if parent < origin.process && survey.with_contexts.contains(&parent) {
                        survey.with_contexts.insert(origin.process);
                        survey.forks.insert(origin.process, (parent, record.word(2)));
                    }
                }
                Some(Event::Note(_, record)) => survey.note(tape, &record),
                Some(Event::Gap) => break,
                _ => {}
            }
        }
        survey
    }

    fn exit(&mut self, call: &Call) {
        let contexts = call.created().iter().filter(|object| object.class == Class::Context);
        self.with_contexts.extend(contexts.clone().map(|context| context.process));
        let reads = matches!(call.signature.op, Op::Read(_))
            || matches!(call.signature.op, Op::Map(_)) && call.map_flags() & CL_MAP_READ != 0;
        if reads && call.succeeded() {
            self.read_back.extend(
                call.all_objects()
                    .filter(|object| object.memory().is_some())
                    .filter_map(|object| object.span(None).0.made_by),
            );
        }
        if self.sources.contains_key(&call.raw.ticket())
            && call.signature.op == Op::Write(Area::Linear)
        {
            self.stale
                .insert(call.raw.ticket(), (call.with_role(Role::Host), blocks(call.contents())));
        }
        let divided = call.object(0).filter(|_| call.signature.op == Op::SubDevices);
        for used in contexts.flat_map(|context| &context.parents).chain(divided) {
            let is_it = |device: &&mut RecordedDevice| {
                (device.process, device.handle) == (used.process, used.handle)
            };
            self.devices.iter_mut().filter(is_it).for_each(|device| device.used = true);
        }
    }

    /// What to do with a record of `process` in the run for `child`, or in the run for all the others.
    pub fn part(&self, child: Option<u32>, process: u32, ticket: u64) -> Part {
        let Some(child) = child else {
            return if self.forks.contains_key(&process) { Part::Skipped } else { Part::Counted };
        };
        let mut forks =
            std::iter::successors(self.forks.get(&child), |(parent, _)| self.forks.get(parent));
        match forks.find(|(parent, _)| *parent == process) {
            _ if process == child => Part::Counted,
            Some(&(_, forked_at)) if ticket < forked_at => Part::Inherited,
            _ => Part::Skipped,
        }
    }

    fn note(&mut self, tape: &Tape, record: &Record) {
        let (name, call) = (record.kind.name, record.word(0));
        if name == COMPLETE.name {
            self.followed.insert(call);
        } else if name == SNAPSHOT.name && record.word(1) == Writer::Either as u64 {
            self.contested.insert(call);
        } else if name == EFFECT.name {
            let effect = Effect {
                index: record.word(1) as usize,
                before: blocks(record.data(2)),
                after: blocks(record.data(3)),
            };
            self.effects.entry(call).or_default().push(effect);
        } else if name == DEPENDS.name {
            self.sources.entry(call).or_default().push(record.word(3));
            let upload = self.group(call, record.word(1)..record.word(2));
            let read = self.group(record.word(3), record.word(4)..record.word(5));
            self.join(upload, read);
        } else if let Some(limit) = tape.limit(record) {
            self.limits.insert(limit);
        }
    }

    fn group(&mut self, call: u64, span: Range<u64>) -> usize {
        *self.group_of.entry(call).or_insert_with(|| {
            self.groups.push(Group { span, members: vec![call] });
            self.groups.len() - 1
        })
    }

    fn join(&mut self, a: usize, b: usize) {
        let mut pair = [a, b];
        pair.sort_by_key(|&group| self.groups[group].members.len());
        let Ok([small, large]) = self.groups.get_disjoint_mut(pair) else { return };
        large.span = large.span.start.min(small.span.start)..large.span.end.max(small.span.end);
        self.group_of.extend(small.members.iter().map(|&member| (member, pair[1])));
        large.members.append(&mut small.members);
    }
}
