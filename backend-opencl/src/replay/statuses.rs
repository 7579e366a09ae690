//! Compares each call's status with the recorded one.

use super::pass::{Job, Pass};
use super::report::MAX_LISTED;
use super::{Difference, Outcome, Refusal, Writer, lacks};
use crate::api::geometry::Arguments;
use crate::api::names::CL_SUCCESS;
use crate::api::schema::ERROR;
use crate::api::{Class, Op, Role};
use crate::model::Call;

impl Pass<'_> {
    /// Counts a call that was issued, and compares its status with the recorded one.
    pub fn compare(&mut self, job: Job, status: i64) -> Result<(), Refusal> {
        let call = job.call;
        self.tally.calls += 1;
        if status == CL_SUCCESS && call.succeeded() {
            self.tally.launches += call.launches().len() as u64;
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
        self.tally.statuses += 1;
        if self.tally.differences.len() >= MAX_LISTED {
            return;
        }
        let name = |status: i64| {
            self.model.view(&self.tape.schema, self.contents(), 0, None, |viewer| {
                viewer.word(ERROR, status as u64, 8)
            })
        };
        let outcome = Outcome::Status {
            recorded: name(call.status().unwrap_or(0)),
            replayed: name(status),
            log,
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
        let writer = kernel.or_else(waited_for).map(|kernel| Writer {
            call: call.index,
            name: call.signature.name,
            kernel: Some((kernel, call.first_launch)),
        });
        let object = subject.map(|object| object.name);
        self.tally.differences.push(Difference {
            call: call.index,
            name: call.signature.name,
            object,
            writer,
            outcome,
        });
    }
}
