//! All that `show` says of one launch. Its JSON is this type.

use std::rc::Rc;

use gputape_engine::work::{Launch, Value};
use gputape_tape::Shown;
use serde::Serialize;

use super::{Array, Error, Inspector, Summary, Type, When, memory_arguments};
use crate::trial::Court;

#[derive(Serialize)]
pub struct LaunchView {
    pub launch: u64,
    pub call: u64,
    pub kernel: Rc<str>,
    pub program: String,
    pub build_options: String,
    pub device: String,
    pub global: Vec<u64>,
    pub local: Option<Vec<u64>>,
    pub offset: Option<Vec<u64>>,
    /// In bytes: for each work-group, and for each work-item.
    pub local_memory: Option<u64>,
    pub private_memory: Option<u64>,
    pub args: Vec<ArgumentView>,
    /// Why the launch did not finish, so that no memory has an `after`.
    pub stopped: Option<String>,
    /// The code of its program, if that is a disassembly or has been asked for.
    pub source: Option<String>,
}

#[derive(Serialize)]
pub struct ArgumentView {
    pub index: usize,
    pub name: String,
    /// For memory, that of its elements.
    #[serde(rename = "type")]
    pub type_name: String,
    pub before: State,
    pub after: Option<State>,
    /// The rest are for memory alone.
    pub object: Option<String>,
    pub bytes: Option<u64>,
    pub shape: Option<Vec<u64>>,
    pub changed: Option<u64>,
    #[serde(skip)]
    pub arrays: Vec<Array>,
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum State {
    Memory(Summary),
    Plain(#[serde(serialize_with = "crate::findings::as_json")] Shown),
}

impl ArgumentView {
    /// Makes it that of memory which held the first of these before the launch, and any second after it.
    pub fn hold(&mut self, arrays: Vec<Array>) {
        let (before, after) = (&arrays[0], arrays.get(1));
        self.type_name = before.type_name();
        self.before = State::Memory(before.summary());
        self.after = after.map(|after| State::Memory(after.summary()));
        (self.bytes, self.shape) = (Some(before.bytes.len() as u64), Some(before.shape.clone()));
        self.changed = after.map(|after| after.changed_since(before));
        self.arrays = arrays;
    }
}

impl LaunchView {
    /// Gives this type to each argument that has only been known as bytes, and that it fits.
    pub fn take_bytes_as(&mut self, to: Option<Type>, launch: &Launch) {
        let is_bytes = |array: &Array| to.is_some() && array.element.size == 1 && array.lanes == 1;
        for arg in self.args.iter_mut().filter(|arg| arg.arrays.first().is_some_and(is_bytes)) {
            let recast = arg.arrays.iter().map(|array| array.clone().recast(to, None, launch));
            if let Ok(arrays) = recast.collect() {
                arg.hold(arrays);
            }
        }
    }
}

impl Inspector {
    /// Runs the tape up to a launch and through it.
    pub fn view(&mut self, number: u64, court: &mut Court) -> Result<LaunchView, Error> {
        let (index, step, launch) = self.find(number)?;
        let visit = self.visit(index, court)?;
        let (resources, device) = (visit.resources, visit.session.devices.titles.concat());
        let mut arrays = vec![Vec::new(); launch.arguments.len()];
        for (argument, _) in memory_arguments(&launch) {
            arrays[argument].push(self.array(number, argument, When::Before, court)?);
        }
        let ran = memory_arguments(&launch).try_for_each(|(argument, _)| {
            self.array(number, argument, When::After, court).map(|it| arrays[argument].push(it))
        });
        let stopped = match ran {
            Err(Error::Stopped(reason)) => Some(reason),
            ran => ran.map(|()| None)?,
        };
        let mut args = Vec::new();
        for (index, (argument, arrays)) in launch.arguments.into_iter().zip(arrays).enumerate() {
            let (object, bytes, shown) = match argument.value {
                Value::Memory(at) => {
                    (Some(self.work.object_name(step.operands[at].object)), None, Shown::Null)
                }
                Value::Local(size) => {
                    (None, Some(size), Shown::symbol(format!("<{size} bytes of local memory>")))
                }
                Value::Plain(shown) => (None, None, shown),
            };
            let mut view = ArgumentView {
                index,
                name: argument.name,
                type_name: argument.type_name,
                before: State::Plain(shown.clone()),
                after: Some(State::Plain(shown)),
                object,
                bytes,
                shape: None,
                changed: None,
                arrays: Vec::new(),
            };
            if !arrays.is_empty() {
                view.hold(arrays);
            }
            args.push(view);
        }
        let kernel = self.work.kernel(step.launch().map_or(0, |(_, kernel)| kernel));
        Ok(LaunchView {
            launch: number,
            call: step.call,
            kernel: kernel.name,
            program: kernel.program,
            build_options: kernel.options,
            device,
            global: launch.global,
            local: launch.local,
            offset: launch.offset,
            local_memory: resources.local_memory,
            private_memory: resources.private_memory,
            args,
            stopped,
            source: if kernel.is_disassembled { self.source(number)? } else { None },
        })
    }
}
