//! Writes a script's steps as a tape of ordinary OpenCL calls, making each object when it is first needed.

mod memory;
mod model;
mod programs;
mod window;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::rc::Rc;

use gputape_core::builtin;
use gputape_core::record::{Data, Phase, Value};
use gputape_core::schema::Kind;
use gputape_tape::{Builder, text};
use zerocopy::IntoBytes;

pub use self::window::write_window;
use super::{Action, Argument, Blob, Command, Error, Launch, MemoryId, Sampler, Script};
use crate::api::ask::Answers;
use crate::api::info::*;
use crate::api::{Id, schema};

pub struct TapeWriter<'a> {
    script: &'a Script,
    builder: Builder,
    /// The last handle that was made up.
    last_handle: u64,
    device: u64,
    context: u64,
    queue: u64,
    /// The handle or the address of each memory object that is alive.
    memories: BTreeMap<MemoryId, u64>,
    programs: BTreeMap<usize, u64>,
    /// The handle of each kernel, and the arguments that it has.
    kernels: BTreeMap<usize, (u64, Rc<[Argument]>)>,
    samplers: BTreeMap<usize, u64>,
    /// The ticket of the read that filled each slot, and the addresses that it filled.
    slots: HashMap<usize, (u64, std::ops::Range<u64>)>,
    /// The next address for host memory that no other transfer shares.
    host: u64,
}

/// A call's arguments, by name. One that is not there is zero or null, and an array's length follows from it.
type Arguments<'a> = &'a [(&'a str, Value<'a>)];

pub(super) fn cannot_write(error: std::io::Error) -> Error {
    Error::Other(format!("cannot write the tape: {}", text::cause(&error)))
}

/// Writes all of a script, as if it had been recorded on `device`. Returns the tape's size.
pub fn write(script: &Script, device: &Answers, file: File) -> Result<u64, Error> {
    let mut writer = TapeWriter::new(file, script, device)?;
    script.steps.iter().try_for_each(|step| writer.add(&step.action))?;
    writer.finish()
}

impl<'a> TapeWriter<'a> {
    pub fn new(file: File, script: &'a Script, device: &Answers) -> Result<TapeWriter<'a>, Error> {
        TapeWriter::start(file, script, device, "trimmed", &[])
    }

    /// `what` says what kind of tape it is, and `more` are its kinds of record besides OpenCL's.
    fn start(
        file: File,
        script: &'a Script,
        device: &Answers,
        what: &str,
        more: &[Kind],
    ) -> Result<TapeWriter<'a>, Error> {
        let (maker, command) =
            (format!("gputape {}, {what}", env!("CARGO_PKG_VERSION")), &script.command);
        let kinds = schema::text() + &String::from_iter(more.iter().map(Kind::to_string));
        // A flight recorder's window has its results as they were recorded.
        let kept = if script.tape.flight.is_some() { script.tape.facts.options } else { u64::MAX };
        let builder =
            Builder::new(file, kinds.as_bytes(), builtin::KEEP_RESULTS & kept, &maker, command)
                .map_err(cannot_write)?;
        let (memories, programs, kernels, samplers, slots) = Default::default();
        // Both lie above any address that a program can have had, so no SVM pointer is taken for one.
        let (last_handle, host) = (0x0100_0000_0000_0000, 0x0200_0000_0000_0000);
        let mut writer = TapeWriter {
            script,
            builder,
            last_handle,
            device: 0,
            context: 0,
            queue: 0,
            memories,
            programs,
            kernels,
            samplers,
            slots,
            host,
        };
        let command = writer.builder.store(command);
        writer.builder.note(builtin::PROCESS.id, &[0.into(), command.into(), 0.into()]);
        for limit in &script.limits {
            let (kind, what) = match limit {
                gputape_tape::Limit::Unrecorded(what) => (builtin::UNRECORDED, what),
                gputape_tape::Limit::Unreplayable(what) => (builtin::UNREPLAYABLE, what),
            };
            writer.builder.note(kind.id, &[what.as_bytes().into()]);
        }
        writer.device = writer.handle();
        writer.describe("platform", device.number(CL_DEVICE_PLATFORM), device);
        writer.describe("device", writer.device, device);
        let (devices, mut details) = (writer.device.to_le_bytes(), Answers::default());
        details.push(CL_CONTEXT_DEVICES, &devices);
        writer.context = writer.handle();
        writer.call_with(
            Id::clCreateContext,
            &[("devices", devices[..].into())],
            writer.context,
            &[("details", details.0[..].into())],
        )?;
        writer.queue =
            writer.make(Id::clCreateCommandQueue, &[("device", writer.device.into())])?;
        Ok(writer)
    }

    fn handle(&mut self) -> u64 {
        self.last_handle += 0x100;
        self.last_handle
    }

    fn describe(&mut self, class: &str, handle: u64, answers: &Answers) {
        let answers = self.builder.store(&answers.0);
        self.builder.note(
            schema::DESCRIPTION.id,
            &[class.as_bytes().into(), handle.into(), answers.into()],
        );
    }

    /// The value for a field of contents.
    fn contents(&mut self, blob: &Blob) -> Result<Value<'static>, Error> {
        Ok(match blob.whole() {
            Some(data) => data.into(),
            None => self.builder.store_blocks(&blob.read(self.script.tape.contents())?).into(),
        })
    }

    /// Writes a record whose contents may still be on the old tape alone.
    fn record(&mut self, kind: u16, phase: Phase, values: &[Value]) -> Result<u64, Error> {
        Ok(self.builder.write_from(kind, phase, values, self.script.tape.contents())?)
    }

    /// Adds a call that succeeded, and returns its ticket. `outputs` are the fields of its exit.
    fn call_with(
        &mut self,
        id: Id,
        arguments: Arguments,
        result: u64,
        outputs: Arguments,
    ) -> Result<u64, Error> {
        let signature = id.signature();
        let own = [
            ("context", self.context.into()),
            ("command_queue", self.queue.into()),
            ("result", result.into()),
        ];
        let value = |given: Arguments<'_>, field: gputape_core::schema::Field| {
            given.iter().position(|(name, _)| *name == field.name).ok_or_else(|| {
                let default =
                    if field.element.is_some() { Data::Null.into() } else { Value::Word(0) };
                own.iter().find(|(name, _)| *name == field.name).map_or(default, |own| own.1)
            })
        };
        let mut entry: Vec<_> = schema::entry_fields(signature)
            .map(|field| value(arguments, field).map_or_else(|value| value, |at| arguments[at].1))
            .collect();
        for (index, param) in signature.params.iter().enumerate() {
            let Value::Data(data @ Data::Inline(bytes)) = entry[index] else { continue };
            if let Some((count, size)) = param.role.length(index) {
                entry[usize::from(count.0)] = (data.len() / size as u64).into();
            }
            entry[index] = self.builder.store(bytes).into();
        }
        let exit: Vec<_> = schema::exit_fields(signature)
            .map(|field| value(outputs, field).map_or_else(|value| value, |at| outputs[at].1))
            .collect();
        let ticket = self.builder.entry(schema::kind(id), &entry);
        self.record(schema::kind(id), Phase::Exit, &exit).map(|_| ticket)
    }

    fn call(&mut self, id: Id, arguments: Arguments) -> Result<u64, Error> {
        self.call_with(id, arguments, 0, &[])
    }

    /// Adds a call that makes an object, and returns that.
    fn make(&mut self, id: Id, arguments: Arguments) -> Result<u64, Error> {
        let handle = self.handle();
        self.call_with(id, arguments, handle, &[]).map(|_| handle)
    }

    fn release(&mut self, id: Id, handle: u64) -> Result<(), Error> {
        self.call(id, &[(id.signature().params[0].name, handle.into())]).map(drop)
    }

    pub fn add(&mut self, action: &Action) -> Result<(), Error> {
        match action {
            Action::Create { memory, .. } => self.memory(*memory).map(drop),
            Action::Release(memory) => self.release_memory(*memory),
            Action::Write(place, bytes) => self.write(*place, bytes),
            Action::Patch { place, before, after, contested } => {
                self.patch(*place, [before, after], *contested)
            }
            Action::Read(read) => self.read(read),
            Action::Forward { slot, offset, place, .. } => self.forward(*slot, *offset, *place),
            Action::Command(command) => self.command(command),
            Action::Launch(launch) => self.launch(launch),
            Action::Finish => self.call(Id::clFinish, &[]).map(drop),
        }
    }

    fn command(&mut self, Command { id, operands }: &Command) -> Result<(), Error> {
        let mut arguments = Vec::new();
        for (param, operand) in id.signature().params[1..].iter().zip(operands) {
            arguments.push((
                param.name,
                match operand {
                    Argument::Bytes(bytes) => bytes[..].into(),
                    operand => self.word(operand)?.into(),
                },
            ));
        }
        self.call(*id, &arguments).map(drop)
    }

    /// The number, handle or address that an argument stands for.
    fn word(&mut self, argument: &Argument) -> Result<u64, Error> {
        Ok(match *argument {
            Argument::Word(word) | Argument::Local(word) => word,
            Argument::Memory(id) => self.memory(id)?,
            Argument::Pointer(id, offset) => self.memory(id)? + offset,
            Argument::Sampler(index) if self.samplers.contains_key(&index) => self.samplers[&index],
            Argument::Sampler(index) => {
                let Sampler { normalized, addressing, filter } = self.script.samplers[index];
                let modes = [
                    ("normalized_coords", normalized.into()),
                    ("addressing_mode", addressing.into()),
                    ("filter_mode", filter.into()),
                ];
                let handle = self.make(Id::clCreateSampler, &modes)?;
                *self.samplers.entry(index).or_insert(handle)
            }
            Argument::Bytes(_) | Argument::Null => 0,
        })
    }

    fn launch(&mut self, launch: &Launch) -> Result<(), Error> {
        let (handle, old) = self.kernel(launch)?;
        let kernel = ("kernel", handle.into());
        for (index, argument) in launch
            .arguments
            .iter()
            .enumerate()
            .filter(|&(index, argument)| old.get(index) != Some(argument))
        {
            let (word, index) = (self.word(argument)?, ("arg_index", (index as u64).into()));
            match argument {
                Argument::Pointer(..) => self.call(
                    Id::clSetKernelArgSVMPointer,
                    &[kernel, index, ("arg_value", word.into())],
                ),
                Argument::Bytes(bytes) => {
                    self.call(Id::clSetKernelArg, &[kernel, index, ("arg_value", bytes[..].into())])
                }
                Argument::Local(size) => {
                    self.call(Id::clSetKernelArg, &[kernel, index, ("arg_size", (*size).into())])
                }
                Argument::Null => {
                    self.call(Id::clSetKernelArg, &[kernel, index, ("arg_size", 8.into())])
                }
                _ => self.call(
                    Id::clSetKernelArg,
                    &[kernel, index, ("arg_value", word.as_bytes().into())],
                ),
            }?;
        }
        self.kernels.insert(launch.kernel, (handle, launch.arguments.clone()));
        let indirect = launch.uses.iter().filter(|used| used.argument.is_none());
        let reached =
            indirect.map(|used| self.memory(used.memory)).collect::<Result<Vec<_>, _>>()?;
        if !reached.is_empty() {
            let name = ("param_name", u64::from(CL_KERNEL_EXEC_INFO_SVM_PTRS).into());
            self.call(
                Id::clSetKernelExecInfo,
                &[kernel, name, ("param_value", reached.as_bytes().into())],
            )?;
        }
        let sizes = [
            ("global_work_offset", &launch.offset),
            ("global_work_size", &Some(launch.global)),
            ("local_work_size", &launch.local),
        ];
        let sizes = sizes.into_iter().filter_map(|(name, sizes)| {
            Some((name, sizes.as_ref()?[..launch.dimensions].as_bytes().into()))
        });
        self.call(Id::clEnqueueNDRangeKernel, &sizes.chain([kernel]).collect::<Vec<_>>()).map(drop)
    }

    /// Releases what is left, and ends the tape. Returns its size.
    pub fn finish(mut self) -> Result<u64, Error> {
        self.release_all()?;
        self.builder.ended_well();
        self.builder.finish().map_err(cannot_write)
    }

    fn release_all(&mut self) -> Result<(), Error> {
        self.call(Id::clFinish, &[])?;
        while let Some(&id) = self.memories.keys().next_back() {
            self.release_memory(id)?;
        }
        let kernels = self.kernels.values().map(|kernel| (Id::clReleaseKernel, kernel.0));
        let programs = self.programs.values().map(|&program| (Id::clReleaseProgram, program));
        let samplers = self.samplers.values().map(|&sampler| (Id::clReleaseSampler, sampler));
        let last = [(Id::clReleaseCommandQueue, self.queue), (Id::clReleaseContext, self.context)];
        let all: Vec<_> = kernels.chain(programs).chain(samplers).chain(last).collect();
        all.into_iter().try_for_each(|(id, handle)| self.release(id, handle))
    }
}
