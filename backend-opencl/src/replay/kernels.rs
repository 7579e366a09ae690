//! Creates kernels and sets their arguments.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::pass::{Job, Pass, Stop};
use crate::api::ask::{self, Api, Question, output};
use crate::api::info::*;
use crate::api::names::*;
use crate::api::{Class, Id, Op};
use crate::model::{Argument, Call, Object};
use crate::source::Parameter;

/// Kernels are named by their serials here.
#[derive(Default)]
pub(super) struct Kernels {
    /// The arguments that could not be set, because they name something that the replay lacks.
    unset: BTreeSet<(u64, u64)>,
    /// Those from a `clCreateKernelsInProgram` that the tape has yet to name.
    listed: BTreeSet<u64>,
    /// On a driver that cannot clone a kernel: its arguments, to set again.
    arguments: HashMap<u64, BTreeMap<u64, SizeAndValue>>,
}

/// A null argument has only a size.
type SizeAndValue = (u64, Option<Vec<u8>>);

impl Kernels {
    pub fn lacks_argument(&self, kernel: &Object) -> bool {
        self.unset.range((kernel.serial, 0)..=(kernel.serial, u64::MAX)).next().is_some()
    }

    pub fn forget(&mut self, kernel: &Object) {
        self.arguments.remove(&kernel.serial);
    }
}

impl Pass<'_> {
    pub fn kernel(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        if call.signature.id == Id::clCloneKernel
            && call.succeeded()
            && !job.platform().has(Id::clCloneKernel)
        {
            return self.clone_by_hand(job);
        }
        let mut issue = self.issue(job)?;
        let status = self.run_issue(job, &mut issue);
        if call.signature.id == Id::clCreateKernelsInProgram && status == CL_SUCCESS {
            self.kernels.listed.extend(call.created().iter().map(|kernel| kernel.serial));
        }
        Ok(status)
    }

    /// The tape names each kernel of a `clCreateKernelsInProgram` after the call. Drivers list them in
    /// any order, so one that has the wrong twin gets a new one by name.
    pub fn kernel_named(&mut self, object: &Object) {
        let (true, Some(kernel)) = (self.kernels.listed.remove(&object.serial), object.kernel())
        else {
            return;
        };
        let Some(program) = object.owner(Class::Program).and_then(|program| program.twin.get())
        else {
            return;
        };
        let platform = self.targets[program.target].device.platform;
        let (name, old) = (kernel.name(), object.twin.get());
        // SAFETY: the program and the old twin are live, and the name ends with a zero.
        unsafe {
            let name_of = |twin: crate::model::Twin| {
                Question::new(platform, Id::clGetKernelInfo, twin.handle)
                    .text(CL_KERNEL_FUNCTION_NAME)
            };
            if old.and_then(name_of).as_deref() != Some(name.as_bytes()) {
                let new = platform.call(
                    Id::clCreateKernel,
                    &[program.handle, ask::input(format!("{name}\0").as_str())],
                );
                if let Some(old) = old {
                    platform.call(Id::clReleaseKernel, &[old.handle]);
                }
                object.twin.set(
                    new.filter(|&handle| handle != 0)
                        .map(|handle| crate::model::Twin { handle, ..program }),
                );
            }
        }
    }

    fn clone_by_hand(&mut self, job: Job) -> Result<i64, Stop> {
        let (original, clone) =
            job.call.object(0).zip(job.call.created().first()).ok_or(Stop::Orphan)?;
        let (kernel, status) = self.copy_kernel(job, original)?;
        clone.twin.set(job.twin(kernel).filter(|_| kernel != 0));
        let arguments = self.kernels.arguments.get(&original.serial).cloned();
        self.kernels.arguments.insert(clone.serial, arguments.unwrap_or_default());
        Ok(status)
    }

    /// A new real kernel with the arguments that this one has now, and the status of making it.
    pub fn copy_kernel(&self, job: Job, original: &Object) -> Result<(u64, i64), Stop> {
        let twin = |object: &Object| object.twin.get().map(|twin| twin.handle).ok_or(Stop::Orphan);
        let (platform, mut status) = (job.platform(), CL_INVALID_OPERATION as i32);
        let arguments = [twin(original)?, output(&mut status)];
        // SAFETY: the kernel is live.
        if let Some(kernel) = unsafe { platform.call(Id::clCloneKernel, &arguments) } {
            return Ok((kernel, status.into()));
        }
        let program = twin(original.owner(Class::Program).ok_or(Stop::Orphan)?)?;
        let name = format!("{}\0", original.kernel().ok_or(Stop::Orphan)?.name());
        let arguments = self.kernels.arguments.get(&original.serial).into_iter().flatten();
        // SAFETY: the program is live, and each argument is one that the original has.
        unsafe {
            let args = [program, ask::input(name.as_str()), output(&mut status)];
            let kernel = platform.call(Id::clCreateKernel, &args).unwrap_or(0);
            for (&index, (size, value)) in arguments.filter(|_| kernel != 0) {
                let value = value.as_deref().map_or(0, ask::input);
                platform.call(Id::clSetKernelArg, &[kernel, index, *size, value]);
            }
            Ok((kernel, status.into()))
        }
    }

    pub fn set_argument(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let outcome = self.try_set_argument(job);
        if let Some(kernel) =
            call.object(0).filter(|_| call.succeeded() && call.signature.op != Op::ExecInfo)
        {
            match outcome {
                Err(Stop::Orphan) => self.kernels.unset.insert((kernel.serial, call.words[1])),
                _ => self.kernels.unset.remove(&(kernel.serial, call.words[1])),
            };
        }
        outcome
    }

    fn try_set_argument(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let mut issue = self.issue(job)?;
        let pointers = self.allocations.of(call.process());
        let moved = |mut bytes: Vec<u8>| {
            pointers.to_real(&mut bytes, 0);
            bytes
        };
        let twin = |object: &Rc<Object>| {
            object.twin.get().map(|twin| twin.handle.to_le_bytes().to_vec()).ok_or(Stop::Orphan)
        };
        let value = match (call.signature.op, call.argument(&self.model, self.contents())) {
            (Op::ExecInfo, _) => {
                Some(moved(call.bytes("param_value", self.contents()).into_owned()))
                    .filter(|_| issue.get("param_value") != 0)
            }
            (_, None | Some(Argument::Dangling(_))) => return Err(Stop::Orphan),
            (_, Some(Argument::Svm(allocation, _))) if allocation.twin.get().is_none() => {
                return Err(Stop::Orphan);
            }
            (_, Some(Argument::Object(object))) => Some(twin(&object)?),
            (_, Some(Argument::Either(object))) if takes_object(job, call, &object) => {
                Some(twin(&object)?)
            }
            (_, Some(Argument::Either(object))) => Some(object.handle.to_le_bytes().to_vec()),
            (_, Some(Argument::Value(bytes))) => Some(moved(bytes)),
            _ => None,
        };
        let name = if call.signature.op == Op::ExecInfo { "param_value" } else { "arg_value" };
        if let Some(value) = &value {
            // SAFETY: a handle among the bytes is a live twin, and a pointer is into a live allocation.
            unsafe { issue.set_array(name, value) };
        }
        if call.signature.id == Id::clSetKernelArgDevicePointerEXT {
            // SAFETY: it is null, or points into a live buffer.
            unsafe { issue.set(name, pointers.real(call.words[2]).unwrap_or(0)) };
        }
        let status = issue.run(job.platform());
        if let Some(kernel) = call.object(0).filter(|_| {
            status == CL_SUCCESS
                && call.signature.op == Op::SetArg
                && !job.platform().has(Id::clCloneKernel)
        }) {
            self.kernels
                .arguments
                .entry(kernel.serial)
                .or_default()
                .insert(call.words[1], (call.words[2], value));
        }
        Ok(status)
    }
}

/// Asks this driver whether an argument that equals `object`'s handle is that object or a number.
fn takes_object(job: Job, call: &Call, object: &Object) -> bool {
    let (Some(kernel), index) =
        (call.object(0).and_then(|kernel| kernel.twin.get()), call.words[1])
    else {
        return true;
    };
    let platform = job.platform();
    // SAFETY: the kernel is live, and a null value is never followed.
    unsafe {
        if let Some(parameter) =
            Parameter::described(&ask::describe_kernel(platform, kernel.handle, true))
                .get(index as usize)
        {
            return parameter.takes_object();
        }
        // Only a pointer may be null. An image or a sampler may not, and so cannot be told from a number.
        let is_buffer = object.memory().is_some_and(|memory| memory.image.is_none());
        !is_buffer
            || platform.status(Id::clSetKernelArg, &[kernel.handle, index, 8, 0]) == CL_SUCCESS
    }
}
