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

use super::edge::Marker;
use super::memory::{self, Memory, Text};
use crate::api::ask::{self, words};
use crate::api::geometry::Arguments;
use crate::api::schema::{self, DESCRIPTION, HEADER, INCLUDES};
use crate::api::{Class, Id, Op, Returns, Role, TABLE};
use crate::capture::call::Call;
use crate::capture::route::Route;
use crate::capture::shadow;

/// A program may load binaries that it has only just built, from a program that it has released.
const ORIGINS_KEPT: usize = 64;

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
    unwritten: Vec<bool>,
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

    fn inherit(&mut self, kept: &[Kept]) {
        self.kept.extend(kept.iter().map(|kept| Kept { key: FOR_GOOD, ..kept.clone() }));
    }

    /// A kernel's arguments, each with whether the kernel is known not to store through it.
    pub fn arguments(&self) -> impl Iterator<Item = (u64, bool)> {
        let set = self.kept.iter().filter(|kept| kept.key < SETTING);
        let fits = set.clone().count() == self.unwritten.len();
        set.map(move |kept| {
            (kept.word, fits && self.unwritten.get(kept.key as usize) == Some(&true))
        })
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    pub objects: Map<u64, Object>,
    /// The calls that made maps, each with the key of its view.
    maps: Vec<((u64, u64), Arc<[u8]>)>,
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
            Op::SvmFree => call.list(2).for_each(|pointer| drop(objects.remove(&pointer))),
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
    let (signature, first) = (call.signature, call.args[0]);
    let is_lasting = signature.is_deferred()
        || matches!(signature.returns, Returns::New(class) if class != Class::Event)
        || matches!(
            signature.op,
            Op::UserEvent | Op::Kernel | Op::SubDevices | Op::Build | Op::Query | Op::Map(_)
        )
        || signature.id == Id::clSetProgramSpecializationConstant;
    if !is_lasting {
        if matches!(signature.op, Op::Retain | Op::Write(_) | Op::Acquire | Op::GiveBack) {
            LEDGER.with(|ledger| match ledger.objects.get_mut(&first) {
                Some(object) if signature.op == Op::Retain => {
                    object.references += u32::from(object.references != 0)
                }
                _ => memory::after(call, &mut ledger.objects),
            });
        }
        return;
    }
    let mut records = call.thread.flight.last_records();
    if signature.op == Op::Memory {
        forget_contents(&mut records);
    }
    let mut made =
        Vec::from_iter(matches!(signature.returns, Returns::New(_)).then_some(call.result));
    let listed =
        signature.params.iter().position(|param| matches!(param.role, Role::OutObjects(..)));
    made.extend(words(listed.and_then(|index| call.outputs(index)).unwrap_or_default()));
    let (binary, mut text) = (binary(call), memory::source(call));
    LEDGER.with(|ledger| {
        let mut from = Object::default();
        for (index, param) in
            signature.params.iter().enumerate().skip(signature.is_deferred().into())
        {
            let handles = match param.role {
                Role::Objects(..) => call.list(index).collect(),
                Role::Object(_) | Role::Target => alloc::vec![call.args[index]],
                _ => continue,
            };
            handles
                .iter()
                .filter_map(|handle| ledger.objects.get(handle))
                .for_each(|it| from.inherit(&it.kept));
        }
        let parent = call.image_desc().and_then(|image| ledger.objects.get(&image.parent));
        let origin = ledger.origins.iter().rfind(|origin| Some(origin.0) == binary);
        let origin = origin.filter(|_| signature.op == Op::Program).map(|origin| &origin.1);
        parent.or(origin).inspect(|object| from.inherit(&object.kept));
        text = text.take().or_else(|| origin.or(ledger.objects.get(&first))?.text.clone());

        if let Op::Map(_) = signature.op {
            let root = shadow::with(|shadow| {
                shadow.root(call.args[signature.find(Role::Svm).unwrap_or(1)])
            });
            ledger.maps.push(((root, call.ticket), records[..].into()));
            if ledger.maps.len() >= 64 && ledger.maps.len().is_power_of_two() {
                ledger.forget_closed_maps();
            }
        } else if signature.op == Op::Query {
            from.keep(FOR_GOOD, &records, 0);
            from.text = text.clone();
            ledger.origins.retain(|origin| Some(origin.0) != binary);
            ledger.origins.drain(..ledger.origins.len().saturating_sub(ORIGINS_KEPT - 1));
            ledger.origins.extend(binary.map(|binary| (binary, from)));
        } else if made.is_empty() {
            let key = match signature.op {
                Op::Build => BUILT,
                Op::Plain => SETTING | u64::from(call.named("spec_id") as u32),
                _ => FOR_GOOD,
            };
            ledger.objects.modify(first, |object| {
                // A rebuilt program must not inherit from itself, so only its headers are taken.
                let is_new = |kept: &Kept| {
                    object.kept.iter().all(|own| !Arc::ptr_eq(&own.records, &kept.records))
                };
                from.kept.retain(|kept| signature.is_deferred() || is_new(kept));
                object.inherit(&from.kept);
                object.keep(key, &records, 0);
            });
        } else {
            from.keep(FOR_GOOD, &records, 0);
            for &handle in &made {
                let mut object =
                    Object { references: 1, kept: from.kept.clone(), ..Object::default() };
                object.memory = Memory::new(call, &ledger.objects);
                object.queue = (signature.op == Op::Queue).then_some((call.api, first));
                object.text = text.clone().filter(|_| signature.op == Op::Program);
                if let Some(original) =
                    ledger.objects.get(&first).filter(|_| signature.id == Id::clCloneKernel)
                {
                    // Its arguments can be replaced, and the original's must still be set before the clone.
                    object
                        .kept
                        .extend(original.kept.iter().filter(|kept| kept.key < FOR_GOOD).cloned());
                    object.unwritten = original.unwritten.clone();
                }
                ledger.objects.insert(handle, object);
            }
        }
    });
    match (signature.op, text) {
        (Op::Build, Some(text)) => text.built(call),
        (Op::Kernel, Some(text)) => made.iter().for_each(|&kernel| {
            let unwritten = text.unwritten(call.api, kernel);
            LEDGER.with(|ledger| {
                ledger.objects.modify(kernel, |kernel| kernel.unwritten = unwritten)
            });
        }),
        _ => {}
    }
    if signature.op == Op::Build {
        // A build can outlast the stretch in which its options were stored.
        (0..signature.params.len())
            .filter_map(|index| call.input(index).ok())
            .for_each(|bytes| _ = call.thread.store(bytes));
    }
    flight::keep_if_late(call.thread, &records);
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
fn binary(call: &Call) -> Option<Hash> {
    let binaries = match call.signature.id {
        Id::clCreateProgramWithBinary => call.strings(call.signature.index("binaries")?)?,
        Id::clGetProgramInfo => {
            let details = ask::Answers(call.details.clone());
            let sizes = words(details.iter().next()?.1);
            words(call.outputs(3)?)
                .zip(sizes)
                .filter_map(|(pointer, size)| call.peek(pointer, size))
                .collect()
        }
        _ => return None,
    };
    binaries.into_iter().find(|binary| !binary.is_empty()).map(Hash::of)
}

pub(super) fn forked() {
    // SAFETY: this is the child of a fork, which can use none of its parent's objects at an edge.
    unsafe { LEDGER.reset(EMPTY) };
}
