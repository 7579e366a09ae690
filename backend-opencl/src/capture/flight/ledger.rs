//! The records that made each object which the program still has.
//!
//! An object also holds those of the objects that it was made from, so it outlives their release.
//! Retains and releases are only counted, and whoever reads the window does not count them.

use alloc::sync::Arc;
use alloc::vec::Vec;

use gputape_core::content::Hash;
use gputape_core::record::{HEADER_LEN, Records, Values};
use gputape_runtime::Thread;
use gputape_runtime::flight::{self, Exclusive};
use gputape_runtime::map::{Map, Set};
use zerocopy::IntoBytes;

use super::edge::Marker;
use super::memory::{self, Memory, Text};
use crate::api::ask::{self, words};
use crate::api::geometry::Arguments;
use crate::api::schema::{self, DESCRIPTION, HEADER, INCLUDES};
use crate::api::{Class, Id, Op, Returns, Role, TABLE};
use crate::capture::call::Call;
use crate::capture::route::Route;
use crate::capture::{recordings, shadow};
use crate::source::Unwritten;

/// A program may load binaries that it has only just built, from a program that it has released.
const ORIGINS_KEPT: usize = 64;

/// An object does not inherit what is among this many of its last records.
const RECENT: usize = 64;

/// Keys below these are the indices of a kernel's arguments. A later record replaces one with its key.
const FOR_GOOD: u64 = 1 << 62;
const BUILT: u64 = FOR_GOOD + 1;
const DESCRIBED: u64 = FOR_GOOD + 2;
const INCLUDED: u64 = FOR_GOOD + 3;
const SETTING: u64 = 1 << 32;

/// A note, or an entry and its exit.
#[derive(Clone)]
pub(super) struct Kept {
    key: u64,
    records: Arc<[u8]>,
    /// What a kernel's argument may be the handle of.
    word: u64,
}

#[derive(Default)]
pub(super) struct Object {
    references: u32,
    kept: Vec<Kept>,
    /// For a queue, how it is reached and its context.
    pub queue: Option<(Route, u64)>,
    pub memory: Option<Memory>,
    /// For a program, its source.
    text: Option<Arc<Text>>,
    /// For a kernel, which parameters it does not store through.
    unwritten: Unwritten,
}

impl Object {
    fn keep(&mut self, key: u64, records: &[u8], word: u64) {
        let new = Kept { key, records: records.into(), word };
        match self.kept.iter_mut().find(|old| old.key == key && key != FOR_GOOD && key != INCLUDED)
        {
            Some(old) => *old = new,
            None => self.kept.push(new),
        }
    }

    #[inline(never)]
    fn inherit(&mut self, from: Option<&Object>) {
        // A program that is built again and again must not grow, and a command buffer may have many commands.
        let recent = self.kept.len().saturating_sub(RECENT)..self.kept.len();
        for kept in from.map_or(&[][..], |from| &from.kept) {
            if !self.kept[recent.clone()].iter().any(|own| Arc::ptr_eq(&own.records, &kept.records))
            {
                self.kept.push(Kept { key: FOR_GOOD, ..kept.clone() });
            }
        }
    }

    /// A kernel's arguments, each with whether the kernel is known not to store through it.
    pub fn arguments(&self) -> impl Iterator<Item = (u64, bool)> {
        let set = self.kept.iter().filter(|kept| kept.key < SETTING);
        let fits = set.clone().count() == self.unwritten.count;
        set.map(move |kept| (kept.word, fits && self.unwritten.has(kept.key)))
    }
}

type ViewKey = (u64, u64);

#[derive(Default)]
pub(super) struct Ledger {
    pub objects: Map<u64, Object>,
    /// The calls that made maps, each with the key of its view.
    maps: Vec<(ViewKey, Arc<[u8]>)>,
    /// The last programs whose binaries were asked for, by the hash of one.
    origins: Vec<(Hash, Object)>,
    /// What has to finish before the next edge, beside the queues that the program still has.
    pub markers: Vec<Marker>,
}

const EMPTY: Ledger =
    Ledger { objects: Map::new(), maps: Vec::new(), origins: Vec::new(), markers: Vec::new() };

pub(super) static LEDGER: Exclusive<Ledger> = Exclusive::new(EMPTY);

impl Ledger {
    fn forget_closed_maps(&mut self) {
        shadow::with(|shadow| self.maps.retain(|(view, _)| shadow.views.contains_key(view)));
    }

    /// All its records, each once.
    pub fn records(&mut self) -> Vec<Arc<[u8]>> {
        self.forget_closed_maps();
        let (mut all, mut seen) = (Vec::new(), Set::new());
        let mut add = |records: &Arc<[u8]>| {
            all.extend(seen.insert(ask::number(&records[8..])).then(|| records.clone()))
        };
        for object in self.objects.values().chain(self.origins.iter().map(|origin| &origin.1)) {
            object.kept.iter().for_each(|kept| add(&kept.records));
        }
        self.maps.iter().for_each(|map| add(&map.1));
        all
    }
}

/// Takes in notes and kernel arguments, which pass no hook.
pub(super) fn listen(thread: &Thread, kind: u16, records: &[u8]) {
    let word =
        |index: usize| ask::number(records.get(HEADER_LEN + 8 * index..).unwrap_or_default());
    let signature = TABLE.get(usize::from(kind.wrapping_sub(schema::kind(TABLE[0].id))));
    let (handle, key, value) = match signature.map(|signature| signature.op) {
        Some(op @ (Op::SetArg | Op::SetArgPointer | Op::ExecInfo)) => {
            let status = ask::number(&records[records.len() - 8..]);
            let key = u64::from(word(1) as u32) | if op == Op::ExecInfo { SETTING } else { 0 };
            // Only an argument of 8 bytes can be a handle.
            let value = if op == Op::SetArg && word(3) == 1 << 56 | 8 { word(4) } else { 0 };
            (if status == 0 { word(0) } else { return }, key, value)
        }
        None if kind == HEADER.id || kind == INCLUDES.id => (word(0), INCLUDED, 0),
        None if kind == DESCRIPTION.id => {
            let mut values = Values::new(&records[HEADER_LEN..]);
            (values.data().and(values.word()).unwrap_or(0), DESCRIBED, 0)
        }
        _ => return,
    };
    LEDGER.with(|ledger| {
        // Platforms and root devices exist without being made, and never go.
        if key == DESCRIBED && !ledger.objects.contains_key(&handle) {
            ledger.objects.insert(handle, Object::default());
        }
        ledger.objects.modify(handle, |object| object.keep(key, records, value));
    });
    flight::keep_if_late(thread, records);
}

/// Runs before the driver has the call, after which another thread can be given a released handle.
pub(super) fn before(call: &Call) {
    let first = call.args[0];
    let gone = LEDGER.with(|ledger| {
        let objects = &mut ledger.objects;
        match call.signature.op {
            Op::Release => {
                let object = objects.get_mut(&first).filter(|object| object.references != 0)?;
                object.references -= 1;
                return (object.references == 0).then(|| objects.remove(&first))?;
            }
            Op::SetUserEvent => return objects.remove(&first),
            Op::SvmFree if call.signature.id != Id::clEnqueueSVMFree => {
                return objects.remove(&call.args[1]);
            }
            Op::SvmFree => words(input(call, 2)).for_each(|pointer| drop(objects.remove(&pointer))),
            Op::Build => {
                objects.modify(first, |program| program.kept.retain(|kept| kept.key != INCLUDED))
            }
            _ => memory::before(call, objects),
        }
        None
    });
    // Its commands go on running.
    if let Some((api, _)) = gone.flatten().and_then(|object| object.queue) {
        // SAFETY: the program has yet to release it.
        unsafe { Marker::follow(api, first) };
    }
}

/// Takes in a call that has succeeded.
pub(super) fn after(call: &Call) {
    let signature = call.signature;
    let is_maker = matches!(signature.op, Op::UserEvent | Op::Kernel | Op::SubDevices)
        || matches!(signature.returns, Returns::New(class) if class != Class::Event);
    let take: fn(&mut Ledger, &Call, &[u8]) = match signature.op {
        _ if is_maker => Ledger::made,
        _ if signature.is_deferred() => Ledger::changed,
        Op::Build => Ledger::changed,
        Op::Plain if signature.id == Id::clSetProgramSpecializationConstant => Ledger::changed,
        Op::Commands if signature.is_of_recordings() => Ledger::updated,
        Op::Query => Ledger::gave_binaries,
        Op::Map(_) => Ledger::mapped,
        Op::Retain | Op::Write(_) | Op::Acquire | Op::GiveBack => {
            return LEDGER.with(|ledger| ledger.used(call)).unwrap_or(());
        }
        _ => return,
    };
    let mut records = call.thread.flight.last_records();
    if signature.op == Op::Memory {
        forget_contents(&mut records);
    }
    let text = LEDGER.with(|ledger| {
        take(ledger, call, &records);
        ledger.objects.get(&call.args[0])?.text.clone()
    });
    match (signature.op, text.flatten()) {
        (Op::Build, Some(text)) => text.built(call),
        (Op::Kernel, Some(text)) => {
            for kernel in made_by(call) {
                let unwritten = text.unwritten(call.api, kernel);
                LEDGER.with(|ledger| ledger.objects.modify(kernel, |it| it.unwritten = unwritten));
            }
        }
        _ => {}
    }
    // A build can outlast the stretch in which its options were stored.
    for index in (0..signature.params.len()).filter(|_| signature.op == Op::Build) {
        call.thread.store(input(call, index));
    }
    flight::keep_if_late(call.thread, &records);
}

/// What a parameter points to. One copy of that code is enough here.
#[inline(never)]
pub(super) fn input<'a>(call: &Call<'a>, index: usize) -> &'a [u8] {
    call.input(index).unwrap_or_default()
}

/// The handles of the objects that a call made.
#[inline(never)]
fn made_by(call: &Call) -> Vec<u64> {
    let listed =
        call.signature.params.iter().position(|it| matches!(it.role, Role::OutObjects(..)));
    match listed {
        Some(index) => words(call.outputs(index).unwrap_or_default()).collect(),
        None => alloc::vec![call.result],
    }
}

impl Ledger {
    /// A new object that has the records of those which a call names, from one parameter on.
    #[inline(never)]
    fn heir(&self, call: &Call, first: usize) -> Object {
        let mut heir = Object::default();
        for (index, param) in call.signature.params.iter().enumerate().skip(first) {
            let handles = match param.role {
                Role::Objects(..) => input(call, index),
                Role::Object(_) | Role::Target => call.args[index].as_bytes(),
                _ => continue,
            };
            words(handles).for_each(|handle| heir.inherit(self.objects.get(&handle)));
        }
        heir
    }

    fn made(&mut self, call: &Call, records: &[u8]) {
        let (op, first) = (call.signature.op, call.args[0]);
        let binary = binary(call);
        for handle in made_by(call) {
            let mut object = self.heir(call, 0);
            let origin = self.origins.iter().rfind(|it| Some(it.0) == binary).map(|it| &it.1);
            object.inherit(origin);
            object.inherit(call.image_desc().and_then(|image| self.objects.get(&image.parent)));
            object.keep(FOR_GOOD, records, 0);
            object.references = 1;
            object.memory = Memory::new(call, &self.objects);
            object.queue =
                (op == Op::Queue && !recordings::is_recordable(call)).then_some((call.api, first));
            object.text = origin.map_or_else(|| memory::source(call), |origin| origin.text.clone());
            if let (Id::clCloneKernel, Some(original)) =
                (call.signature.id, self.objects.get(&first))
            {
                // Its arguments can be replaced, and the original's must still be set before the clone.
                for kept in original.kept.iter().filter(|kept| kept.key < FOR_GOOD) {
                    object.kept.push(kept.clone());
                }
                object.unwritten = original.unwritten;
            }
            self.objects.insert(handle, object);
        }
    }

    /// A call has built a program, set one of its constants, or added to a command buffer.
    fn changed(&mut self, call: &Call, records: &[u8]) {
        let key = match call.signature.op {
            Op::Build => BUILT,
            Op::Plain => SETTING | u64::from(call.args[1] as u32),
            _ => FOR_GOOD,
        };
        let needs = self.heir(call, 1);
        self.objects.modify(call.args[0], |object| {
            object.inherit(Some(&needs));
            object.keep(key, records, 0);
        });
    }

    /// The updates of a recording last, so it keeps the enqueue that made the latest of each.
    fn updated(&mut self, call: &Call, records: &[u8]) {
        let (keys, mut needs) = (recordings::keys(call), Object::default());
        needs.inherit(self.objects.get(&call.args[0]).filter(|_| !keys.is_empty()));
        self.objects.modify(call.args[1], |recording| {
            recording.inherit(Some(&needs));
            keys.iter().for_each(|&key| recording.keep(SETTING | u64::from(key), records, 0));
        });
    }

    fn gave_binaries(&mut self, call: &Call, records: &[u8]) {
        let Some(binary) = binary(call) else { return };
        let mut origin = self.heir(call, 0);
        origin.keep(FOR_GOOD, records, 0);
        origin.text = self.objects.get(&call.args[0]).and_then(|program| program.text.clone());
        if self.origins.len() == ORIGINS_KEPT {
            self.origins.remove(0);
        }
        self.origins.push((binary, origin));
    }

    fn mapped(&mut self, call: &Call, records: &[u8]) {
        let memory = call.args[call.signature.find(Role::Svm).unwrap_or(1)];
        self.maps.push(((shadow::with(|shadow| shadow.root(memory)), call.ticket), records.into()));
        if self.maps.len() >= 64 && self.maps.len().is_power_of_two() {
            self.forget_closed_maps();
        }
    }

    fn used(&mut self, call: &Call) {
        match self.objects.get_mut(&call.args[0]) {
            Some(it) if call.signature.op == Op::Retain => {
                it.references += u32::from(it.references != 0)
            }
            _ => memory::after(call, &mut self.objects),
        }
    }
}

/// What a memory object began with must not stay on the disk for its sake. As a digest it still says
/// that there was such memory.
fn forget_contents(records: &mut [u8]) {
    let entry =
        Records::new(records).flatten().next().map_or(0, |entry| HEADER_LEN + entry.payload.len());
    // The top byte of the word after the result and the error code.
    if let Some(tag @ 2) = records.get_mut(entry + HEADER_LEN + 23) {
        *tag = 3;
    }
}

/// The hash of the first binary that a call loads, or that it got from the driver.
#[inline(never)]
fn binary(call: &Call) -> Option<Hash> {
    let (pointers, sizes) = match call.signature.id {
        Id::clCreateProgramWithBinary => {
            (call.peek(call.args[4], 8 * call.args[1])?, input(call, 3))
        }
        // Its details are the one answer that gives the sizes.
        Id::clGetProgramInfo => (call.outputs(3)?, call.details.get(8..)?),
        _ => return None,
    };
    let (pointer, size) = words(pointers).zip(words(sizes)).find(|binary| binary.1 != 0)?;
    call.peek(pointer, size).map(Hash::of)
}

pub(super) fn forked() {
    // SAFETY: this is the child of a fork, which can use none of its parent's objects at an edge.
    unsafe { LEDGER.reset(EMPTY) };
}
