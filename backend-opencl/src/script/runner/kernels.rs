//! Builds programs when they are first needed, and launches their kernels.

use std::rc::Rc;

use gputape_engine::Twist;

use super::twisted::{is_uniform, twisted};
use super::{Built, Runner};
use crate::api::Id;
use crate::api::ask::{Api, Question, input, output};
use crate::api::info::*;
use crate::model::{Code, Name, Recipe};
use crate::replay::{Builder, Failure, Made, title};
use crate::script::{Argument, Error, Launch, Sampler};

impl Runner {
    /// Builds every kernel now, and not at its first launch.
    pub fn build_all(&mut self) -> Result<(), Error> {
        let launched: std::collections::BTreeSet<_> =
            self.script.launches().map(|launch| launch.kernel).collect();
        launched.into_iter().try_for_each(|index| self.kernel(index).map(drop))
    }

    /// Whether a program keeps state between launches in program-scope variables. It builds it.
    ///
    /// The driver sees through any spelling and into binaries. The source is read too, because some
    /// drivers, such as PoCL 3.1, always answer 0.
    pub fn has_variables(&mut self, program: usize) -> Result<bool, Error> {
        self.program(program)?;
        Ok(self.programs[program].as_ref().is_some_and(|built| built.has_variables))
    }

    /// What the driver has made of a program, if it gives that out.
    pub fn binary(&mut self, program: usize) -> Result<Option<Vec<u8>>, Error> {
        let program = self.program(program)?;
        // SAFETY: the program is live and has one device, and the room has the size that it gave.
        unsafe {
            let question = Question::new(self.platform, Id::clGetProgramInfo, program);
            let mut binary = vec![0u8; question.get(CL_PROGRAM_BINARY_SIZES).unwrap_or(0)];
            let rooms = [output(&mut binary[..])];
            let args = [program, CL_PROGRAM_BINARIES.into(), 8, input(&rooms)];
            let is_given = !binary.is_empty() && self.call(Id::clGetProgramInfo, &args).is_ok();
            Ok(is_given.then_some(binary))
        }
    }

    /// Gives program-scope variables their first values again, by building their programs anew.
    pub fn reset_variables(&mut self) -> Result<(), Error> {
        let Some(program) = self.changed_variables else { return Ok(()) };
        // PoCL 3.1 compiles such variables without offering them, and keeps one copy for all builds.
        // SAFETY: the device is live.
        let device =
            unsafe { Question::new(self.platform, Id::clGetDeviceInfo, self.device.handle) };
        if device.get(CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE).unwrap_or(0u64) == 0 {
            return Err(Error::CannotReset(self.script.programs[program].name));
        }
        self.changed_variables = None;
        self.finish()?;
        let has_variables = |built: &Built| built.has_variables;
        for (kernel, made) in self.script.kernels.iter().zip(&mut self.kernels) {
            if made.handle != 0 && self.programs[kernel.program].as_ref().is_some_and(has_variables)
            {
                // SAFETY: it is our own reference.
                unsafe { self.platform.call(Id::clReleaseKernel, &[std::mem::take(made).handle]) };
            }
        }
        self.programs.iter_mut().for_each(|built| drop(built.take_if(|built| built.has_variables)));
        self.build_all()
    }

    /// The handle of one of the script's kernels, or past their end, of a twisted one.
    pub fn kernel(&mut self, index: usize) -> Result<u64, Error> {
        if self.kernels[index].handle == 0 {
            let script = self.script.clone();
            let (variant, kernel) =
                (index / script.kernels.len(), &script.kernels[index % script.kernels.len()]);
            let program = self.program(variant * script.programs.len() + kernel.program)?;
            let name = format!("{}\0", kernel.name);
            // SAFETY: the program is live, and the name ends with a zero.
            let made = unsafe { self.make(Id::clCreateKernel, &[program, input(name.as_str())]) };
            self.kernels[index].handle = made?;
        }
        Ok(self.kernels[index].handle)
    }

    /// Whether a launch needs no build.
    pub fn is_built(&self, launch: &Launch) -> bool {
        let program = self.script.kernels[launch.kernel].program;
        let is_decided =
            self.twist_for(launch).is_none_or(|it| self.can_twist.contains_key(&(program, it)));
        is_decided && self.kernels[self.kernel_of(launch)].handle != 0
    }

    /// Atomics may make a group wait for an earlier one, and their order is free anyway.
    fn twist_for(&self, launch: &Launch) -> Option<Twist> {
        let can_reverse = || is_uniform(launch) && !self.script.order_matters(launch);
        self.twist.filter(|&it| it != Twist::Reversed || can_reverse())
    }

    /// The variant of its program that a launch is to use. The program itself is 0.
    pub(crate) fn variant_of(&self, launch: &Launch) -> usize {
        let program = self.script.kernels[launch.kernel].program;
        let is_built = |&twist: &Twist| self.can_twist.get(&(program, twist)) == Some(&true);
        self.twist_for(launch).filter(is_built).map_or(0, |twist| 1 + twist as usize)
    }

    /// The index of the kernel that a launch is to use.
    fn kernel_of(&self, launch: &Launch) -> usize {
        launch.kernel + self.variant_of(launch) * self.script.kernels.len()
    }

    /// The same for its program.
    pub(super) fn program_of(&self, launch: &Launch) -> usize {
        self.script.kernels[launch.kernel].program
            + self.variant_of(launch) * self.script.programs.len()
    }

    pub fn is_gpu(&self) -> bool {
        self.device.kind() == "GPU"
    }

    /// Builds the twisted variant of a launch's program, if that is due and can be done.
    fn try_twisting(&mut self, launch: &Launch) {
        let index = self.script.kernels[launch.kernel].program;
        let is_new = |&twist: &Twist| !self.can_twist.contains_key(&(index, twist));
        if let Some(twist) = self.twist_for(launch).filter(is_new) {
            let program = &self.script.programs[index];
            let on_gpu =
                self.script.kernels.iter().filter(|it| self.is_gpu() && it.program == index);
            let on_gpu = Vec::from_iter(on_gpu.map(|it| &*it.name));
            let openings =
                if twist.leaves_some_out() { self.openings(index, |_| true) } else { Vec::new() };
            let made = twisted(&program.recipe.original(), twist, &on_gpu, &openings)
                .and_then(|recipe| self.build(&recipe, program.name).ok());
            self.can_twist.insert((index, twist), made.is_some());
            self.programs[(1 + twist as usize) * self.script.programs.len() + index] =
                made.map(|made| Built { made, has_variables: false });
        }
    }

    /// `name` is the program's, for messages.
    pub(super) fn build(&self, recipe: &Recipe, name: Name) -> Result<Made, Error> {
        let recorded = &self.script.device;
        let builder =
            Builder { platform: self.platform, context: self.context, scratch: &self.scratch };
        let loaded = match &*recipe.code {
            // A driver can tell whether its own binary suits a device. Another's may crash it.
            Code::Binaries(binaries, origin)
                if self.device.is_same(recorded)
                    || origin.is_none() && self.device.has_same_driver(recorded) =>
            {
                binaries
                    .iter()
                    .find_map(|binary| builder.load(self.device.handle, binary, &recipe.options))
            }
            _ => None,
        };
        loaded.map_or_else(|| builder.build(recipe), Ok).map_err(|failure| match failure {
            Failure::Status(status, log) => Error::Status { what: format!("the build of {name}"), status, log },
            Failure::OnlyBinary => Error::Other(format!(
                "the tape has {name} only as a binary for {}, not for {}; use that device, or record with the program's kernel cache empty",
                title(recorded), self.device.title()
            )),
            Failure::Lacks(id) => self.lacks(id),
            Failure::Cannot(cause) => Error::Other(format!("cannot build {name}: {cause}")),
        })
    }

    fn program(&mut self, index: usize) -> Result<u64, Error> {
        if let Some(built) = &self.programs[index] {
            return Ok(built.made.handle());
        }
        let program = &self.script.programs[index];
        let made = self.build(&program.recipe, program.name)?;
        // SAFETY: the program and the device are live.
        let question = unsafe {
            Question::new(self.platform, Id::clGetProgramBuildInfo, made.handle())
                .of(self.device.handle)
        };
        let has_variables = program.recipe.has_variables()
            || self.device.answers.version(CL_DEVICE_VERSION) >= 20
                && question.get(CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE).unwrap_or(0u64) != 0;
        Ok(self.programs[index].insert(Built { made, has_variables }).made.handle())
    }

    fn sampler(&mut self, index: usize) -> Result<u64, Error> {
        if self.samplers[index] == 0 {
            let Sampler { normalized, addressing, filter } = self.script.samplers[index];
            // SAFETY: the context is live, and the rest are numbers.
            self.samplers[index] = unsafe {
                self.make(Id::clCreateSampler, &[self.context, normalized, addressing, filter])
            }?;
        }
        Ok(self.samplers[index])
    }

    /// Sets the arguments that have changed, and queues a launch. `event` gets its event.
    pub fn launch(&mut self, launch: &Launch, event: Option<&mut u64>) -> Result<(), Error> {
        self.launch_with(launch, &[], event)
    }

    /// The same with other bytes for some arguments, which its kernel keeps.
    pub fn launch_with(
        &mut self,
        launch: &Launch,
        values: &[(usize, Vec<u8>)],
        event: Option<&mut u64>,
    ) -> Result<(), Error> {
        let kernel = self.prepare(launch)?;
        for (index, bytes) in values {
            let args = [kernel, *index as u64, bytes.len() as u64, input(&bytes[..])];
            // SAFETY: the kernel is live, and the value has that size.
            unsafe { self.call(Id::clSetKernelArg, &args) }?;
        }
        let sizes = |sizes: &Option<[u64; 3]>| sizes.as_ref().map_or(0, input);
        let (offset, local) = (sizes(&launch.offset), sizes(&launch.local));
        let args = [
            self.queue,
            kernel,
            launch.dimensions as u64,
            offset,
            input(&launch.global),
            local,
            0,
            0,
            event.map_or(0, output),
        ];
        // SAFETY: the kernel is live, and each array has three sizes.
        unsafe { self.call(Id::clEnqueueNDRangeKernel, &args) }
    }

    /// Returns the kernel of a launch, with its arguments set.
    pub fn prepare(&mut self, launch: &Launch) -> Result<u64, Error> {
        self.try_twisting(launch);
        let (own, program) = (self.kernel_of(launch), self.program_of(launch));
        let kernel = self.kernel(own)?;
        if self.programs[program].as_ref().is_some_and(|built| built.has_variables) {
            self.changed_variables = Some(program);
        }
        // What the program's pointers stand for changes as allocations come and go.
        let has_pointers = !self.space.is_empty();
        if !has_pointers
            && self.kernels[own]
                .arguments
                .as_ref()
                .is_some_and(|set| Rc::ptr_eq(set, &launch.arguments))
        {
            return Ok(kernel);
        }
        let old = self.kernels[own].arguments.take().filter(|_| !has_pointers);
        for (index, argument) in launch.arguments.iter().enumerate() {
            if old.as_ref().and_then(|old| old.get(index)) != Some(argument) {
                self.set_argument(kernel, index as u64, argument).map_err(|error| match error {
                    Error::Status { what, status, log } => {
                        Error::Status { what: format!("{what} of argument {index}"), status, log }
                    }
                    other => other,
                })?;
            }
        }
        let indirect = launch.uses.iter().filter(|used| used.argument.is_none());
        let reached =
            indirect.map(|used| self.handle(used.memory)).collect::<Result<Vec<_>, _>>()?;
        if !reached.is_empty() {
            let args = [
                kernel,
                CL_KERNEL_EXEC_INFO_SVM_PTRS.into(),
                8 * reached.len() as u64,
                input(&reached[..]),
            ];
            // SAFETY: each is the start of a live allocation.
            unsafe { self.call(Id::clSetKernelExecInfo, &args) }?;
        }
        self.kernels[own].arguments = Some(launch.arguments.clone());
        Ok(kernel)
    }

    fn set_argument(&mut self, kernel: u64, index: u64, argument: &Argument) -> Result<(), Error> {
        let handle = match argument {
            Argument::Memory(id) | Argument::Pointer(id, _) => self.handle(*id)?,
            Argument::Sampler(sampler) => self.sampler(*sampler)?,
            _ => 0,
        };
        let set = |size: u64, value: u64| {
            // SAFETY: the kernel is live, and the value is null or has that size.
            unsafe { self.call(Id::clSetKernelArg, &[kernel, index, size, value]) }
        };
        match argument {
            Argument::Bytes(bytes) if self.space.is_empty() => {
                set(bytes.len() as u64, input(&bytes[..]))
            }
            Argument::Bytes(bytes) => {
                let mut moved = bytes.to_vec();
                self.space.pointers().to_real(&mut moved, 0);
                set(moved.len() as u64, input(&moved[..]))
            }
            Argument::Local(size) => set(*size, 0),
            Argument::Null | Argument::Word(_) => set(8, 0),
            Argument::Memory(_) | Argument::Sampler(_) => set(8, input(&handle)),
            // SAFETY: the pointer is into a live allocation.
            Argument::Pointer(_, offset) => unsafe {
                self.call(Id::clSetKernelArgSVMPointer, &[kernel, index, handle + offset])
            },
        }
    }
}
