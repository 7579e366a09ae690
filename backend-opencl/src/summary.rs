//! What a tape's OpenCL calls add up to, for `gputape info`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use gputape_core::record::Data;
use gputape_tape::{Record, Shown, Tape};

use crate::api::geometry::Arguments;
use crate::api::schema::{ERROR, RESULT};
use crate::api::{Class, Op, Role};
use crate::kernels::{self, Kernels};
use crate::model::{self, Call, Model, Object};

#[derive(Default)]
pub struct Summary {
    pub launches: u64,
    kernels: Kernels,
    /// By the index of each kernel.
    launches_of: HashMap<usize, u64>,
    pub devices: Vec<Device>,
    pub memory: Memory,
    /// The count and the first call of each function's failures with each status.
    pub errors: BTreeMap<(&'static str, String), (u64, u64)>,
    /// The calls and logs of builds that failed.
    pub failed_builds: Vec<(u64, Vec<u8>)>,
    /// The programs that the tape has only as binaries.
    pub only_binaries: Vec<model::Name>,
    /// Each distinct answer, if they are wanted.
    pub queries: Option<Vec<Query>>,
    seen: HashSet<gputape_core::content::Hash>,
    /// The size of each live object that owns its bytes.
    sizes: HashMap<u64, u64>,
    live_bytes: u64,
}

pub struct KernelRow {
    pub name: Rc<str>,
    /// What tells it from other kernels of that name.
    pub label: String,
    /// The N of each `program#N` that has it. They all have the same source and options.
    pub programs: Vec<u64>,
    pub launches: u64,
}

pub struct Device {
    pub object: Rc<Object>,
    pub used: bool,
    pub properties: Vec<(String, Shown)>,
}

#[derive(Default)]
pub struct Memory {
    pub objects: u64,
    pub allocated: u64,
    pub peak: u64,
    pub uploaded: u64,
    pub read_back: u64,
    pub results: u64,
}

pub struct Query {
    pub call: u64,
    pub function: &'static str,
    /// Every argument that says what was asked.
    pub about: Vec<(&'static str, Shown)>,
    pub param: Shown,
    pub value: Shown,
}

/// An object that the program never released.
pub struct Leak {
    pub object: Shown,
    pub references: u32,
    pub call: u64,
}

impl Summary {
    pub fn with_queries() -> Summary {
        Summary { queries: Some(Vec::new()), ..Summary::default() }
    }

    /// Takes in a note, and the object that it describes, if any.
    pub fn note(
        &mut self,
        tape: &Tape,
        model: &Model,
        record: &Record,
        about: Option<&Rc<Object>>,
    ) {
        match about {
            Some(object) if object.class == Class::Device => {
                let properties =
                    model.view(&tape.schema, tape.contents(), object.process, None, |viewer| {
                        let answers =
                            object.answers().into_iter().flat_map(|answers| answers.iter());
                        let name = |param: u32| {
                            viewer.word(crate::api::schema::INFO, param.into(), 4).to_string()
                        };
                        answers
                            .map(|(param, answer)| {
                                (name(param), model::decode_answer(viewer, param.into(), answer))
                            })
                            .collect()
                    });
                self.devices.push(Device { object: object.clone(), used: false, properties });
            }
            Some(object) => _ = self.kernels.index(object),
            None if record.kind.name == RESULT.name && record.data(1) != Data::Null => {
                self.memory.results += 1;
                self.memory.read_back = self.memory.read_back.saturating_add(record.data(1).len());
            }
            None => {}
        }
    }

    /// Each kernel that the program made, in the order of their names.
    pub fn kernels(&self) -> Vec<KernelRow> {
        let (list, mut rows) = (&self.kernels.list, BTreeMap::new());
        for (index, (kernel, label)) in list.iter().zip(kernels::labels(list)).enumerate() {
            let name = kernel.name.clone();
            let key = (name.clone(), label.clone());
            let row = rows.entry(key).or_insert(KernelRow {
                name,
                label,
                programs: Vec::new(),
                launches: 0,
            });
            row.programs.push(kernel.program);
            row.launches += self.launches_of.get(&index).unwrap_or(&0);
        }
        rows.into_values().collect()
    }

    /// Takes in a call that has returned.
    pub fn exit(&mut self, tape: &Tape, model: &Model, call: &Call) {
        let line = || model.line(&tape.schema, tape.contents(), call, true);
        if let Some(status @ ..0) = call.status() {
            let name = model.view(&tape.schema, tape.contents(), 0, None, |viewer| {
                viewer.word(ERROR, status as u64, 8)
            });
            self.errors
                .entry((call.signature.name, name.to_string()))
                .or_insert((0, call.index))
                .0 += 1;
            if call.signature.op == Op::Build && call.reached_compiler() {
                self.failed_builds.push((call.index, line().log));
            }
            return;
        }
        for kernel in call.launched() {
            self.launches += 1;
            if let Some(index) = self.kernels.index(&kernel) {
                *self.launches_of.entry(index).or_default() += 1;
            }
        }
        self.only_binaries.extend(call.only_binary());
        self.memory.uploaded = self.memory.uploaded.saturating_add(call.contents().len());
        for object in call.created() {
            for device in self.devices.iter_mut().filter(|_| object.class == Class::Context) {
                device.used |=
                    object.parents.iter().any(|parent| parent.serial == device.object.serial);
            }
            if let Some(memory) = object.memory() {
                let size = if memory.within.is_some() { 0 } else { memory.size };
                self.sizes.insert(object.serial, size);
                self.live_bytes = self.live_bytes.saturating_add(size);
                self.memory.objects += 1;
                self.memory.allocated = self.memory.allocated.saturating_add(size);
                self.memory.peak = self.memory.peak.max(self.live_bytes);
            }
        }
        let gone: Vec<_> = match call.signature.op {
            Op::Release => {
                call.object(0).filter(|object| object.references.get() == 0).into_iter().collect()
            }
            Op::SvmFree => call.freed().collect(),
            _ => Vec::new(),
        };
        for object in gone {
            self.live_bytes =
                self.live_bytes.saturating_sub(self.sizes.remove(&object.serial).unwrap_or(0));
        }
        let answer = call
            .signature
            .params
            .iter()
            .position(|param| matches!(param.role, Role::Answer(_) | Role::OutFormats(_)));
        if let (Some(queries), Some(answer)) =
            (&mut self.queries, answer.filter(|&answer| call.word(answer) != 0))
        {
            // The parameter before the answer is only the room for it.
            let mut about = line().args;
            let Some((_, value)) = about.get(answer).cloned() else { return };
            about.truncate(answer - 1);
            let param = about
                .iter()
                .position(|arg| arg.0 == "param_name")
                .map_or(Shown::Null, |index| about.remove(index).1);
            let key = format!("{} {about:?} {param:?} {value:?}", call.signature.name);
            if self.seen.insert(gputape_core::content::Hash::of(key.as_bytes())) {
                queries.push(Query {
                    call: call.index,
                    function: call.signature.name,
                    about,
                    param,
                    value,
                });
            }
        }
    }

    pub fn leaks(tape: &Tape, model: &Model) -> Vec<Leak> {
        let leak = |object: &Rc<Object>| {
            let shown = model.view(&tape.schema, tape.contents(), object.process, None, |viewer| {
                model::described(viewer, object)
            });
            let shown = match object.kernel() {
                Some(kernel) => shown.noted(&*kernel.name()),
                None => shown,
            };
            Leak {
                object: shown,
                references: object.references.get(),
                call: object.made_by.unwrap_or(0),
            }
        };
        model.held().iter().map(leak).collect()
    }
}
