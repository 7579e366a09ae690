//! Qualcomm's recordings. The recorded device gets the program's own calls. Any other gets ordinary
//! launches, each of a copy of its kernel that keeps the arguments.

use std::collections::HashMap;

use zerocopy::IntoBytes;

use super::devices::Target;
use super::event::Event;
use super::lacks;
use super::pass::{Job, Pass, Stop};
use crate::api::ask::{Api, input, number, words};
use crate::api::geometry::Arguments;
use crate::api::info::CL_DEVICE_EXTENSIONS;
use crate::api::names::*;
use crate::api::{Arg, Class, Id, Op, Role};
use crate::model::{Argument, Change, Object, Update};

/// The launches of each recording that the driver does not have itself, by its serial.
pub(super) type Recordings = HashMap<u64, Vec<Dispatch>>;

pub(super) struct Dispatch {
    kernel: u64,
    dimensions: u64,
    offset: Option<[u64; 3]>,
    global: [u64; 3],
    local: Option<[u64; 3]>,
}

/// Whether the program's recordings go to a device as they are.
pub(super) fn are_native(target: &Target) -> bool {
    target.same
        && lacks::lists(&target.device.answers, CL_DEVICE_EXTENSIONS, b"cl_qcom_recordable_queues")
}

impl Pass<'_> {
    pub fn recording(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        if call.status().is_some_and(|status| status != CL_SUCCESS) {
            return Err(Stop::Pointless);
        } else if are_native(job.target) {
            return match call.signature.op {
                Op::Launch => self.command(job),
                Op::Commands => self.enqueue_natively(job),
                Op::Retain | Op::Release => self.count_reference(job),
                _ => self.plain(job),
            };
        }
        let recording = call.first(Class::CommandBuffer).or(call.created().first());
        let recording = recording.ok_or(Stop::Orphan)?;
        match call.signature.op {
            Op::Launch => return self.add_dispatch(job, recording),
            Op::Commands => return self.enqueue_dispatches(job, recording),
            Op::Release if recording.references.get() == 1 => self.release_dispatches(recording),
            _ if call.signature.id == Id::clNewRecordingQCOM => {
                recording.twin.set(job.twin(0));
                self.recordings.insert(recording.serial, Vec::new());
            }
            _ => {}
        }
        Ok(CL_SUCCESS)
    }

    pub fn release_dispatches(&mut self, recording: &Object) {
        let all = self.recordings.remove(&recording.serial).zip(recording.twin.get());
        let Some((dispatches, twin)) = all else { return };
        for Dispatch { kernel, .. } in dispatches {
            // SAFETY: the copy is ours.
            unsafe {
                self.targets[twin.target].device.platform.call(Id::clReleaseKernel, &[kernel])
            };
        }
    }

    fn add_dispatch(&mut self, job: Job, recording: &Object) -> Result<i64, Stop> {
        let original = job.call.first(Class::Kernel).filter(|it| !self.kernels.lacks_argument(it));
        let copy = original.ok_or(Stop::Orphan).and_then(|it| self.copy_kernel(job, it));
        let kernel = match copy {
            Ok((kernel, CL_SUCCESS)) => kernel,
            // With a launch missing, none of the recording can run.
            failed => {
                self.release_dispatches(recording);
                return failed.map(|(_, status)| status);
            }
        };
        let sizes = |name| {
            let (mut sizes, given) = ([0; 3], job.call.bytes(name, self.contents()));
            sizes.iter_mut().zip(words(&given)).for_each(|(size, given)| *size = given);
            (!given.is_empty()).then_some(sizes)
        };
        let dispatch = Dispatch {
            kernel,
            dimensions: job.call.named("work_dim").min(3),
            offset: sizes("global_work_offset"),
            global: sizes("global_work_size").unwrap_or_default(),
            local: sizes("local_work_size"),
        };
        self.recordings.get_mut(&recording.serial).ok_or(Stop::Orphan)?.push(dispatch);
        Ok(CL_SUCCESS)
    }

    /// The bytes that a change passes here. Null has none, and an SVM pointer is its own value.
    fn value_of(&self, job: Job, change: &Change) -> Result<Option<Vec<u8>>, Stop> {
        let pointers = self.allocations.of(job.call.process());
        let word = |word: Option<u64>| Ok(Some(word.ok_or(Stop::Orphan)?.to_le_bytes().into()));
        match change {
            Change::Argument(.., Argument::Value(bytes)) | Change::ExecInfo(_, bytes) => {
                let mut bytes = bytes.clone();
                pointers.to_real(&mut bytes, 0);
                Ok(Some(bytes))
            }
            Change::Argument(.., Argument::Object(object) | Argument::Either(object)) => {
                word(object.twin.get().map(|twin| twin.handle))
            }
            Change::Argument(.., Argument::Svm(allocation, offset)) => {
                word(pointers.real(allocation.handle + offset))
            }
            Change::Argument(.., Argument::Dangling(_)) => Err(Stop::Orphan),
            Change::Offset(sizes) | Change::Global(sizes) | Change::Local(Some(sizes)) => {
                Ok(Some(sizes.as_bytes().into()))
            }
            Change::Argument(..) | Change::Local(None) => Ok(None),
        }
    }

    fn enqueue_natively(&mut self, job: Job) -> Result<i64, Stop> {
        let (mut issue, params) = (self.issue(job)?, job.call.signature.params);
        // The arrays point into the values.
        let (mut arrays, mut values) = (vec![(0, Vec::new()); params.len()], Vec::new());
        for Update { parameter, place, change } in job.call.updates(&self.model, self.contents())? {
            let value = self.value_of(job, &change)?;
            let pointer = value.as_deref().map_or(0, input);
            let head = |index: u32| place as u64 | u64::from(index) << 32;
            let (count, array) = &mut arrays[parameter];
            *count += 1;
            array.extend(match change {
                Change::Argument(index, _, Argument::Svm(..)) => {
                    vec![head(index), 0, value.as_deref().map_or(0, number)]
                }
                Change::Argument(index, size, _) => vec![head(index), size, pointer],
                Change::ExecInfo(name, bytes) => vec![head(name), bytes.len() as u64, pointer],
                Change::Offset([x, y, z]) => vec![head(0), x, y, z],
                Change::Global(_) | Change::Local(_) => vec![head(0), pointer],
            });
            values.push(value);
        }
        for (param, (count, array)) in params.iter().zip(&arrays) {
            let Role::Updates(_, Arg(length)) = param.role else { continue };
            // SAFETY: the array has that many structs, whose pointers lead to `values`.
            unsafe {
                issue.set(params[usize::from(length)].name, *count);
                issue.set(param.name, if array.is_empty() { 0 } else { input(&array[..]) });
            }
        }
        Ok(self.issue_command(job, issue))
    }

    /// Applies the updates to the copies of the kernels, and returns the first status that is an error.
    fn update_dispatches(&mut self, job: Job, recording: &Object) -> Result<i64, Stop> {
        for Update { place, change, .. } in job.call.updates(&self.model, self.contents())? {
            let value = self.value_of(job, &change)?;
            let dispatch =
                self.recordings.get_mut(&recording.serial).and_then(|it| it.get_mut(place));
            let (dispatch, pointer) =
                (dispatch.ok_or(Stop::Orphan)?, value.as_deref().map_or(0, input));
            let (id, args) = match change {
                Change::Argument(index, 0, Argument::Svm(..) | Argument::Null) => {
                    let address = value.as_deref().map_or(0, number);
                    (Id::clSetKernelArgSVMPointer, [index.into(), address, 0])
                }
                Change::Argument(index, size, _) => {
                    (Id::clSetKernelArg, [index.into(), size, pointer])
                }
                Change::ExecInfo(name, bytes) => {
                    (Id::clSetKernelExecInfo, [name.into(), bytes.len() as u64, pointer])
                }
                Change::Offset(offset) => {
                    dispatch.offset = Some(offset);
                    continue;
                }
                Change::Global(global) => {
                    dispatch.global = global;
                    continue;
                }
                Change::Local(local) => {
                    dispatch.local = local;
                    continue;
                }
            };
            // SAFETY: the copy is live, and `value` has the size that is passed.
            match unsafe { job.platform().status(id, &[&[dispatch.kernel], &args[..]].concat()) } {
                CL_SUCCESS => {}
                status => return Ok(status),
            }
        }
        Ok(CL_SUCCESS)
    }

    /// Each launch waits for the one before it, and a marker after the last stands for the command.
    fn enqueue_dispatches(&mut self, job: Job, recording: &Object) -> Result<i64, Stop> {
        let status = self.update_dispatches(job, recording)?;
        if status != CL_SUCCESS {
            return Ok(status);
        }
        let mut marker = self.marker_for(job)?;
        let queue = marker.get("command_queue");
        let mut waits =
            marker.signature.find(Role::Waits).map_or(&[][..], |at| marker.list(at)).to_vec();
        let dispatches = self.recordings.get(&recording.serial).ok_or(Stop::Orphan)?;
        let is_followed = !self.waits.is_held_back(job.call) && !self.ended_well();
        let mut _last = None;
        for ((dispatch, name), launch) in
            dispatches.iter().zip(job.call.launches()).zip(job.call.first_launch..)
        {
            let Dispatch { kernel, dimensions, offset, global, local } = dispatch;
            let [offset, local] = [offset, local].map(|sizes| sizes.as_ref().map_or(0, input));
            let list = if waits.is_empty() { 0 } else { input(&waits[..]) };
            let args = [
                queue,
                *kernel,
                *dimensions,
                offset,
                input(global),
                local,
                waits.len() as u64,
                list,
            ];
            self.observer.launch(launch, &name);
            // SAFETY: the queue, the copy and the events are live, and each array has three sizes.
            let event = match unsafe {
                Event::enqueue(job.platform(), Id::clEnqueueNDRangeKernel, &args)
            } {
                Ok(event) => event,
                Err(status) => return Ok(status),
            };
            if self.how.one_by_one && !self.waits.is_held_back(job.call) {
                event.wait();
            } else if is_followed {
                self.waits.launched(event.clone(), launch, name);
            }
            (waits, _last) = (vec![event.handle], Some(event));
        }
        if !waits.is_empty() {
            // SAFETY: the events are live.
            unsafe { marker.set_array("event_wait_list", waits.as_bytes()) };
        }
        Ok(self.enqueue(job, &mut marker, false).0)
    }
}
