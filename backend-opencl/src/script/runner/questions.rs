//! What a driver can say of a launch: its kernel's memory, its time, and its buffers' addresses.

use gputape_engine::Resources;

use super::Runner;
use crate::api::Id;
use crate::api::ask::{Api, Question, input, output};
use crate::api::info::*;
use crate::api::names::*;
use crate::model::Recipe;
use crate::script::{Error, Kind, Launch, MemoryId};

const LOCATE: &str = "kernel void locate(global char *p, global ulong *at) { *at = (ulong)p; }";

impl Runner {
    /// It builds the launch's kernel, and sets its arguments.
    pub fn resources(&mut self, launch: &Launch) -> Result<Resources, Error> {
        let kernel = self.prepare(launch)?;
        // SAFETY: the kernel and the device are live.
        let question = unsafe {
            Question::new(self.platform, Id::clGetKernelWorkGroupInfo, kernel)
                .of(self.device.handle)
        };
        Ok(Resources {
            local_memory: question.get(CL_KERNEL_LOCAL_MEM_SIZE),
            private_memory: question.get(CL_KERNEL_PRIVATE_MEM_SIZE),
            has_variables: self.has_variables(self.program_of(launch))?,
        })
    }

    /// Gives it a queue that times its commands. It has queued nothing yet.
    pub fn time_commands(&mut self) -> Result<(), Error> {
        let args = [self.context, self.device.handle, CL_QUEUE_PROFILING_ENABLE as u64];
        // SAFETY: the context and the device are live, and the old queue is our own.
        unsafe {
            let timed = self.make(Id::clCreateCommandQueue, &args)?;
            let old = std::mem::replace(&mut self.queue, timed);
            self.call(Id::clReleaseCommandQueue, &[old])
        }
    }

    /// How long a finished command took. `event` is 0, or is from [`Runner::step_with_event`].
    pub(crate) fn time_of(&self, event: u64) -> Option<u64> {
        // SAFETY: the event is live.
        let question = (event != 0)
            .then(|| unsafe { Question::new(self.platform, Id::clGetEventProfilingInfo, event) })?;
        let end: u64 = question.get(CL_PROFILING_COMMAND_END)?;
        end.checked_sub(question.get(CL_PROFILING_COMMAND_START)?)
    }

    /// `event` is as for [`Runner::time_of`].
    pub(crate) fn release_event(&self, event: u64) {
        if event != 0 {
            // SAFETY: it is our own reference.
            unsafe { self.platform.call(Id::clReleaseEvent, &[event]) };
        }
    }

    /// Where kernels find a buffer or an allocation. Only a kernel can tell that of a buffer.
    pub fn address(&mut self, id: MemoryId) -> Result<u64, Error> {
        let (handle, mut address) = (self.handle(id)?, 0u64);
        if !matches!(self.script[id].kind, Kind::Buffer) {
            return Ok(if let Kind::Svm { .. } = self.script[id].kind { handle } else { 0 });
        }
        if self.locator.is_none() {
            let name = self.script[id].name;
            self.locator = Some(self.build(&Recipe::of_source(LOCATE.as_bytes()), name)?);
        }
        let (program, queue) = (self.locator.as_ref().map_or(0, |it| it.handle()), self.queue);
        // SAFETY: every object is live until its release here, and the read blocks.
        unsafe {
            let kernel = self.make(Id::clCreateKernel, &[program, input("locate\0")])?;
            let out = self.make(Id::clCreateBuffer, &[self.context, 0, 8, 0])?;
            self.call(Id::clSetKernelArg, &[kernel, 0, 8, input(&handle)])?;
            self.call(Id::clSetKernelArg, &[kernel, 1, 8, input(&out)])?;
            self.call(
                Id::clEnqueueNDRangeKernel,
                &[queue, kernel, 1, 0, input(&1u64), 0, 0, 0, 0],
            )?;
            self.call(Id::clEnqueueReadBuffer, &[queue, out, 1, 0, 8, output(&mut address)])?;
            self.call(Id::clReleaseMemObject, &[out])?;
            self.call(Id::clReleaseKernel, &[kernel])?;
        }
        Ok(address)
    }
}
