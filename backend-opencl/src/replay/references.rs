//! Retains and releases, and releasing what the program never did.

use std::rc::Rc;

use super::pass::{Job, Pass, Stop};
use crate::api::ask::Api;
use crate::api::{Class, Id, Op};
use crate::model::Object;

impl Pass<'_> {
    pub fn count_reference(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        if call.succeeded() && call.object(0).is_some() && call.counted().is_none() {
            return Err(Stop::Pointless);
        }
        let mut issue = self.issue(job)?;
        if let Some(object) = call.counted().filter(|object| {
            call.succeeded() && call.signature.op == Op::Release && object.references.get() == 1
        }) {
            self.before_last_release(job, object);
        }
        Ok(issue.run(job.platform()))
    }

    fn before_last_release(&mut self, job: Job, object: &Rc<Object>) {
        match object.class {
            Class::Queue => self.waits.queue_released(object),
            Class::Mem => self.memory_released(object),
            Class::Kernel => self.kernels.forget(object),
            Class::Program => self.programs.forget(object),
            Class::Context => self.waits.context_released(job.platform(), object),
            _ => {}
        }
    }

    /// Releases what the program left behind, so that a forked child's run has the device's memory.
    pub fn release_the_rest(&mut self) {
        self.views.clear();
        self.waits.release(self.targets);
        for object in self.model.held().iter().rev() {
            let Some(twin) = object.twin.get() else { continue };
            let release = match object.class {
                Class::Context => Id::clReleaseContext,
                Class::Queue => Id::clReleaseCommandQueue,
                Class::Mem => Id::clReleaseMemObject,
                Class::Sampler => Id::clReleaseSampler,
                Class::Program => Id::clReleaseProgram,
                Class::Kernel => Id::clReleaseKernel,
                Class::Event => Id::clReleaseEvent,
                Class::CommandBuffer if twin.handle == 0 => {
                    self.release_dispatches(object);
                    continue;
                }
                Class::CommandBuffer
                    if object.owner(Class::Queue).is_some_and(|it| it.is_recordable()) =>
                {
                    Id::clReleaseRecordingQCOM
                }
                Class::CommandBuffer => Id::clReleaseCommandBufferKHR,
                Class::Allocation => {
                    self.free_allocation(object);
                    continue;
                }
                Class::Platform | Class::Device => continue,
            };
            for _ in 0..object.references.get() {
                // SAFETY: the twin has as many references as the program had.
                unsafe { self.targets[twin.target].device.platform.call(release, &[twin.handle]) };
            }
        }
    }
}
