//! Compares each call's status with the recorded one.

use super::pass::{Job, Pass};

use super::{Refusal, lacks};
use crate::api::geometry::Arguments;
use crate::api::names::CL_SUCCESS;
use crate::api::schema::ERROR;
use crate::api::{Class, Op, Role};
use crate::model::Call;
use gputape_engine::{Status, Writer};

impl Pass<'_> {
    /// Counts a call that was issued, and compares its status with the recorded one.
    pub fn compare(&mut self, job: Job, status: i64) -> Result<(), Refusal> {
        let call = job.call;
        self.counts.tally.calls += 1;
        if status == CL_SUCCESS && call.succeeded() {
            self.counts.tally.launches += call.launches().len() as u64;
        }
        if call.status().is_none_or(|recorded| recorded == status) {
            return Ok(());
        }
        let log = std::mem::take(&mut self.programs.last_log);
        if call.succeeded()
            && !job.target.same
            && let Some(feature) = lacks::after(job, status, &log, self.contents())
        {
            return Err(Refusal::Lacks {
                call: call.index,
                name: call.signature.name,
                feature,
                device: job.target.device.title(),
            });
        }
        self.status_differs(call, status, log);
        Ok(())
    }

    pub fn status_differs(&mut self, call: &Call, status: i64, log: Vec<u8>) {
        let name = |status: i64| {
            self.model.view(&self.tape.schema, self.contents(), 0, None, |viewer| {
                viewer.word(ERROR, status as u64, 8).to_string()
            })
        };
        let subject = call
            .all_objects()
            .find(|object| !matches!(object.class, Class::Queue | Class::Context))
            .or(call.created().first())
            .or(call.object(0));
        let kernel = call
            .first(Class::Kernel)
            .and_then(|object| object.kernel())
            .map(|kernel| kernel.name());
        let waited_for = || {
            call.waits_for().pop().filter(|_| {
                call.with_role(Role::Blocking) != 0
                    || matches!(call.signature.op, Op::Wait | Op::Finish)
            })
        };
        let (index, function) = (call.index, call.signature.name);
        let writer = kernel.or_else(waited_for).map(|kernel| Writer {
            call: index,
            name: function.into(),
            kernel: Some((kernel, call.first_launch)),
        });
        let status = Status {
            call: index,
            name: function.into(),
            object: subject.map(|object| object.name.to_string()),
            writer,
            recorded: name(call.status().unwrap_or(0)),
            replayed: name(status),
            build_log: log,
        };
        self.counts.tally.add_status(status);
    }
}
