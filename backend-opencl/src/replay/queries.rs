//! Queries, and the calls that need little more than their roles say.

use super::creation::adapt_sampler;
use super::event::Event;
use super::pass::{Job, Pass, Stop};
use crate::api::geometry::Arguments;
use crate::api::names::*;
use crate::api::{Class, Id, Role};

/// Queries with lower numbers are Khronos's own.
const FIRST_VENDOR_QUERY: u64 = 0x4000;

impl Pass<'_> {
    pub fn plain(&mut self, job: Job) -> Result<i64, Stop> {
        let id = job.call.signature.id;
        let is_courtesy =
            job.call.signature.params.iter().any(|param| matches!(param.role, Role::Callback(_)))
                && id != Id::clSetEventCallback;
        // Most drivers have no such function, and a loader calls it all the same.
        if id == Id::clSetCommandQueueProperty && !job.target.same {
            return Err(Stop::Pointless);
        }
        let mut issue = match self.issue(job) {
            Err(Stop::Lacks(_)) if is_courtesy => return Err(Stop::Pointless),
            issue => issue?,
        };
        if id == Id::clCreateSamplerWithProperties {
            adapt_sampler(job, &mut issue, self.contents());
        }
        let status = self.run_issue(job, &mut issue);
        if id == Id::clSetEventCallback
            && status == CL_SUCCESS
            && job.call.words[1] as i64 == CL_COMPLETE
        {
            // SAFETY: the driver has just accepted the event.
            let event = unsafe { Event::share(job.platform(), issue.get("event")) };
            self.waits.for_callback.insert(job.ticket(), event);
        }
        Ok(status)
    }

    /// A query changes nothing, and only the same driver is bound to give it the same status.
    pub fn query(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        // These depend on how the replay built the program, or take pointers that the driver follows.
        let about_build =
            call.first(Class::Program).is_some() || call.signature.id == Id::clGetKernelArgInfo;
        let is_stand_in = call
            .first(Class::Mem)
            .is_some_and(|memory| self.transfers.imported.contains(&memory.serial));
        // A vendor's query may have been answered by a layer or a library that is not here.
        let is_vendors = call.with_role(Role::Info) >= FIRST_VENDOR_QUERY;
        if !job.target.same
            || about_build
            || is_stand_in
            || is_vendors
            || call.all_objects().next().is_none() && call.succeeded()
        {
            return Err(Stop::Pointless);
        }
        Ok(self.issue(job)?.run(job.platform()))
    }
}
