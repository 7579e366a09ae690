//! Kernels, their arguments, and launches.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use gputape_tape::MissingContents;

use super::Lowering;
use crate::api::ask::{number, words};
use crate::api::geometry::Arguments;
use crate::api::info::*;
use crate::api::names::CL_MEM_READ_ONLY;
use crate::api::{Class, Id, Op};
use crate::model::{self, Call, Change, Element, Model, Object, Recipe, Update};
use crate::script::{Access, Action, Argument, Error, Kernel, Launch, MemoryId, Program, Use};

type Launched = (Rc<[Argument]>, Rc<[Use]>);

/// A kernel's index in the script, and the parameters that its text only loads from.
type Known = (usize, Rc<[bool]>);

/// What the program has set on one of its kernels.
#[derive(Clone, Default)]
struct Set {
    /// An argument that a script cannot have is what it is instead.
    arguments: BTreeMap<u64, Result<Argument, &'static str>>,
    /// The values that were set since its last launch: each argument's index, and the call.
    new_values: BTreeMap<usize, (Rc<[u8]>, u64)>,
    /// What `clSetKernelExecInfo` lets it reach: some allocations, or with `None`, all.
    indirect: Option<Option<Vec<MemoryId>>>,
    /// Those of its last launch.
    last: Option<Launched>,
}

#[derive(Default)]
pub(super) struct Kernels {
    /// By process, since the child of a fork has its own copy, and by the kernel's serial.
    set: HashMap<(u32, u64), Set>,
    programs: HashMap<*const Recipe, usize>,
    /// By program and name.
    known: HashMap<(usize, Rc<str>), Known>,
    /// The arguments that a script cannot have: by a recording's serial, a launch's place in it, and an index.
    /// They matter only if the launch runs before an update has replaced them.
    unfit: BTreeMap<(u64, usize, usize), &'static str>,
}

impl Kernels {
    fn of(&mut self, call: &Call, kernel: &Object) -> &mut Set {
        let inherited = (call.process() != kernel.process)
            .then(|| self.set.get(&(kernel.process, kernel.serial)).cloned());
        self.set
            .entry((call.process(), kernel.serial))
            .or_insert(inherited.flatten().unwrap_or_default())
    }

    pub fn created(&mut self, call: &Call) {
        let original = call.object(0).filter(|_| call.signature.id == Id::clCloneKernel);
        if let Some((original, clone)) = original.zip(call.created().first()) {
            *self.of(call, clone) = self.of(call, original).clone();
        }
    }

    pub fn forget(&mut self, kernel: &Object) {
        self.set.remove(&(kernel.process, kernel.serial));
    }
}

impl Lowering<'_> {
    pub(super) fn set_argument(&mut self, call: &Call, model: &Model) {
        let Some(kernel) = call.object(0) else { return };
        if call.signature.op == Op::ExecInfo {
            let value = call.bytes("param_value", self.contents);
            let indirect = match call.words[1] as u32 {
                CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL
                    ..=CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL
                    if number(&value) != 0 =>
                {
                    None
                }
                _ if value.len() >= 8 => Some(self.pointed_to(call.process(), &value).collect()),
                _ => return,
            };
            self.kernels.of(call, kernel).indirect = Some(indirect);
            return;
        }
        let argument = self.argument(call.process(), call.argument(model, self.contents));
        let set = self.kernels.of(call, kernel);
        if let Ok(Argument::Bytes(bytes)) = &argument {
            set.new_values.insert(call.words[1] as usize, (bytes.clone(), call.index));
        }
        set.arguments.insert(call.words[1], argument);
    }

    /// An argument as a script has it, or why a script cannot.
    fn argument(
        &self,
        process: u32,
        given: Option<model::Argument>,
    ) -> Result<Argument, &'static str> {
        let memory = |object: &Object| match self.memory(object, process) {
            Err(Error::NotPlain { what, .. }) => Err(what),
            found => found.map_err(|_| "has an argument that the tape lacks"),
        };
        match given.ok_or("has an argument that the tape lacks")? {
            model::Argument::Value(bytes) => Ok(Argument::Bytes(bytes.into())),
            model::Argument::Local(size) => Ok(Argument::Local(size)),
            model::Argument::Null => Ok(Argument::Null),
            model::Argument::Object(object) | model::Argument::Either(object) => match object.class
            {
                Class::Mem => memory(&object).map(Argument::Memory),
                _ => {
                    let sampler = self.objects.samplers.get(&object.serial);
                    sampler.map(|&index| Argument::Sampler(index)).ok_or("gives a kernel a queue")
                }
            },
            model::Argument::Svm(object, offset) => {
                memory(&object).map(|id| Argument::Pointer(id, offset))
            }
            model::Argument::Dangling(_) => {
                Err("gives a kernel a pointer to ordinary memory, or a released object")
            }
        }
    }

    /// Applies the updates of a `clEnqueueRecordingQCOM` to the launches of its recording, for good.
    pub(super) fn update_recording(&mut self, call: &Call, model: &Model) -> Result<(), Error> {
        let serial = call.first(Class::CommandBuffer).map_or(0, |recording| recording.serial);
        let mut steps = self.buffers.remove(&serial).unwrap_or_default();
        for Update { place, change, .. } in call.updates(model, self.contents)? {
            match steps.get_mut(place).map(|step| &mut step.action) {
                Some(Action::Launch(launch)) => {
                    self.update(call, (serial, place), launch, change)?
                }
                _ => return Err(MissingContents::Damaged.into()),
            }
        }
        self.buffers.insert(serial, steps);
        Ok(())
    }

    /// Refuses to run a recording or a command buffer that still has an argument which a script cannot.
    pub(super) fn refuse_unfit(&self, call: &Call) -> Result<(), Error> {
        let serial = call.first(Class::CommandBuffer).map_or(0, |recording| recording.serial);
        let mut unfit = self.kernels.unfit.range((serial, 0, 0)..(serial + 1, 0, 0));
        let unfit = unfit.next().filter(|_| self.is_recording(call.process()));
        unfit.map_or(Ok(()), |(_, what)| Err(self.not_plain(what)))
    }

    /// An argument of a launch that is to run later.
    fn deferred(
        &mut self,
        key: (u64, usize, usize),
        argument: Result<Argument, &'static str>,
    ) -> Argument {
        self.kernels.unfit.remove(&key);
        argument.unwrap_or_else(|what| {
            self.kernels.unfit.insert(key, what);
            Argument::Null
        })
    }

    fn update(
        &mut self,
        call: &Call,
        (serial, place): (u64, usize),
        launch: &mut Launch,
        change: Change,
    ) -> Result<(), Error> {
        let indirect = launch.uses.iter().filter(|used| used.argument.is_none());
        let mut indirect = Vec::from_iter(indirect.map(|used| used.memory));
        match change {
            Change::Offset(offset) => launch.offset = Some(offset),
            Change::Global(global) => launch.global = global,
            Change::Local(local) => launch.local = local,
            Change::ExecInfo(_, value) => indirect.extend(self.pointed_to(call.process(), &value)),
            Change::Argument(index, _, given) => {
                let (argument, index) =
                    (self.argument(call.process(), Some(given)), index as usize);
                let argument = self.deferred((serial, place, index), argument);
                if let Argument::Bytes(bytes) = &argument {
                    let first_set = &mut self.script.kernels[launch.kernel].first_set;
                    first_set.entry((index, bytes.clone())).or_insert(call.index);
                }
                *Rc::make_mut(&mut launch.arguments)
                    .get_mut(index)
                    .ok_or(MissingContents::Damaged)? = argument;
            }
        }
        let Kernel { program, name, .. } = &self.script.kernels[launch.kernel];
        let (_, loaded) = &self.kernels.known[&(*program, name.clone())];
        let set = Set { indirect: Some(Some(indirect)), ..Set::default() };
        launch.uses =
            self.uses(call.process(), launch.kernel, loaded, &launch.arguments, &set).into();
        Ok(())
    }

    fn kernel(&mut self, object: &Object) -> Option<Known> {
        let (kernel, owner) = (object.kernel()?, object.owner(Class::Program)?);
        let (recipe, script) = (owner.program()?.recipe.borrow().clone(), &mut self.script);
        let program = *self.kernels.programs.entry(Rc::as_ptr(&recipe)).or_insert_with(|| {
            script.programs.push(Program { name: owner.name, recipe: recipe.clone() });
            script.programs.len() - 1
        });
        let known = self.kernels.known.entry((program, kernel.name())).or_insert_with(|| {
            let parameters: Rc<[_]> = kernel.parameters().into();
            let loaded =
                parameters.iter().map(|parameter| recipe.only_loads(&parameter.name)).collect();
            let (objects, first_set) = Default::default();
            script.kernels.push(Kernel {
                program,
                name: kernel.name(),
                objects,
                first_set,
                parameters,
            });
            (script.kernels.len() - 1, loaded)
        });
        script.kernels[known.0].objects.insert(object.name.id);
        Some(known.clone())
    }

    pub(super) fn launch(&mut self, call: &Call) -> Result<Launch, Error> {
        let object = call
            .first(Class::Kernel)
            .ok_or(self.not_plain("launches a kernel that the tape did not make"))?;
        let (kernel, loaded) =
            self.kernel(object).ok_or(self.not_plain("launches a kernel that has no program"))?;
        let mut set = std::mem::take(self.kernels.of(call, object));
        for (index, (bytes, call)) in std::mem::take(&mut set.new_values) {
            self.script.kernels[kernel].first_set.entry((index, bytes)).or_insert(call);
        }
        let given = set.arguments.iter().zip(0..).map(|((&index, argument), expected)| {
            match index == expected {
                true => argument.clone(),
                false => Err("launches a kernel that lacks an argument"),
            }
        });
        let arguments: Vec<_> = match call.object(0).filter(|_| call.signature.is_deferred()) {
            None => given.collect::<Result<_, _>>().map_err(|what| self.not_plain(what))?,
            Some(buffer) => {
                let place = self.buffers.get(&buffer.serial).map_or(0, Vec::len);
                given
                    .enumerate()
                    .map(|(index, it)| self.deferred((buffer.serial, place, index), it))
                    .collect()
            }
        };
        let uses = self.uses(call.process(), kernel, &loaded, &arguments, &set);
        let (arguments, uses) = match set.last.take() {
            Some((old, used)) => (
                if *old == *arguments { old } else { arguments.into() },
                if *used == *uses { used } else { uses.into() },
            ),
            None => (arguments.into(), uses.into()),
        };
        set.last = Some((arguments.clone(), uses.clone()));
        *self.kernels.of(call, object) = set;

        let is_task = call.signature.id == Id::clEnqueueTask;
        let sizes = |name| {
            let (mut sizes, given) = ([0; 3], call.bytes(name, self.contents));
            sizes.iter_mut().zip(words(&given)).for_each(|(size, given)| *size = given);
            if is_task { Some([1, 0, 0]) } else { Some(sizes).filter(|_| !given.is_empty()) }
        };
        Ok(Launch {
            number: call.first_launch,
            kernel,
            arguments,
            uses,
            dimensions: call.named("work_dim").clamp(1, 3) as usize,
            offset: sizes("global_work_offset").filter(|_| !is_task),
            global: sizes("global_work_size").unwrap_or_default(),
            local: sizes("local_work_size"),
        })
    }

    fn uses(
        &self,
        process: u32,
        kernel: usize,
        loaded: &[bool],
        arguments: &[Argument],
        set: &Set,
    ) -> Vec<Use> {
        let (mut uses, mut indirect) = (Vec::new(), BTreeSet::new());
        for (index, argument) in arguments.iter().enumerate() {
            let memory = match argument {
                Argument::Memory(memory) | Argument::Pointer(memory, _) => *memory,
                Argument::Bytes(bytes) => {
                    indirect.extend(self.pointed_to(process, bytes));
                    continue;
                }
                _ => continue,
            };
            let parameter = self.script.kernels[kernel].parameters.get(index);
            let is_image = matches!(self.script[memory].kind, crate::script::Kind::Image(..));
            let is_read_only = self.script[memory].flags & CL_MEM_READ_ONLY != 0
                || parameter.is_some_and(|parameter| parameter.read_only);
            let access = match is_read_only {
                _ if loaded.get(index) == Some(&true) => Access::Reads,
                true if is_image => Access::Reads,
                true => Access::Doubtful,
                false => Access::Writes,
            };
            let element = parameter
                .and_then(|parameter| Element::parse(parameter.base_type.strip_suffix('*')?));
            uses.push(Use {
                memory,
                argument: Some(index),
                access,
                element: element.map(|element| element.0),
            });
        }
        let alive =
            self.objects.allocations.range((process, 0)..=(process, u64::MAX)).map(|(_, id)| *id);
        indirect.extend(alive.filter(|id| {
            self.objects.escaped.contains(id)
                || set
                    .indirect
                    .as_ref()
                    .is_some_and(|some| some.as_ref().is_none_or(|some| some.contains(id)))
        }));
        indirect.retain(|&id| {
            uses.iter().all(|used| used.memory != id || used.access != Access::Writes)
        });
        uses.extend(indirect.into_iter().map(|memory| Use {
            memory,
            argument: None,
            access: Access::Writes,
            element: None,
        }));
        uses
    }
}
