//! Issues commands, with the events that later waits will need.

use std::rc::Rc;

use zerocopy::IntoBytes;

use super::event::Event;
use super::issue::Issue;
use super::pass::{Job, Pass, Stop};
use crate::api::ask::Api;
use crate::api::geometry::Arguments;
use crate::api::names::*;
use crate::api::{Class, Id, Param, Role};
use crate::model::Call;

impl Pass<'_> {
    /// Issues a command. With `need_event`, returns its event unless it is complete already.
    pub fn enqueue(
        &mut self,
        job: Job,
        issue: &mut Issue,
        need_event: bool,
    ) -> (i64, Option<Event>) {
        let call = job.call;
        let blocked = call.with_role(Role::Blocking) != 0;
        // With nothing between its entry and its exit, it can block just as it did.
        let waits_later = blocked && !call.raw.alone;
        let followed = self.survey.followed.contains(&job.ticket());
        let wanted = waits_later || followed || need_event && !blocked;
        if waits_later {
            issue.stop_blocking();
        }
        if wanted {
            issue.want_event();
        }
        let status = self.run_issue(job, issue);
        if status != CL_SUCCESS {
            return (status, None);
        }

        let event = Some(issue.event()).filter(|&event| event != 0).and_then(|handle| {
            match call.created() {
                // SAFETY: the program asked for no event, so this one is ours alone.
                [] => Some(unsafe { Event::own(job.platform(), handle) }),
                // SAFETY: the driver has just made the event.
                _ => wanted.then(|| unsafe { Event::share(job.platform(), handle) }),
            }
        });
        if waits_later {
            // SAFETY: the driver has just accepted the queue.
            unsafe { job.platform().call(Id::clFlush, &[issue.get("command_queue")]) };
            self.waits.at_exit.insert(job.ticket(), event.iter().cloned().collect());
        }
        self.waits.queued(call, event.clone().filter(|_| followed));
        // A blocking call that failed by waiting has only been queued so far.
        match call.status() {
            Some(recorded @ CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) if waits_later => {
                (recorded, event)
            }
            _ => (status, event),
        }
    }

    pub fn command(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let has_loose_pointer = |(index, param): (usize, &Param)| {
            matches!(param.role, Role::Svm | Role::SvmTarget)
                && call.words[index] != 0
                && call.object(index).is_none()
        };
        if call.first(Class::Kernel).is_some_and(|kernel| self.kernels.lacks_argument(kernel))
            || call.signature.params.iter().enumerate().any(has_loose_pointer)
        {
            return Err(Stop::Orphan);
        }
        let mut issue = self.issue(job)?;
        if call.signature.id == Id::clEnqueueWaitForEvents
            && !job.target.same
            && job.platform().version >= 12
        {
            // Some drivers abort in the deprecated call.
            let mut barrier = Issue::new(
                Id::clEnqueueBarrierWithWaitList.signature(),
                call,
                self.contents(),
                self.allocations.of(call.process()),
            )?;
            // SAFETY: these are the real events of the same call.
            unsafe { barrier.set_array("event_wait_list", issue.list(2).as_bytes()) };
            issue = barrier;
        }
        self.check_ranges(call)?;
        Ok(self.issue_command(job, issue))
    }

    /// Issues a command, and follows its launch if it has one and that may never end.
    pub fn issue_command(&mut self, job: Job, mut issue: Issue) -> i64 {
        let call = job.call;
        let Some(kernel) = call.launches().pop() else {
            return self.enqueue(job, &mut issue, false).0;
        };
        self.observer.launch(call.first_launch, &kernel);
        let is_followed = self.how.one_by_one || !self.ended_well();
        let (status, event) = self.enqueue(job, &mut issue, is_followed);
        match event.filter(|_| is_followed && !self.waits.is_held_back(call)) {
            Some(event) if self.how.one_by_one => _ = event.wait(),
            Some(event) => self.waits.launched(event, call.first_launch, kernel),
            None => {}
        }
        status
    }

    /// A real marker that stands for a command, with the command's wait list.
    pub fn marker_for(&self, job: Job) -> Result<Issue, Stop> {
        let id = if job.platform().has(Id::clEnqueueMarkerWithWaitList) {
            Id::clEnqueueMarkerWithWaitList
        } else {
            Id::clEnqueueMarker
        };
        Issue::new(
            id.signature(),
            job.call,
            self.contents(),
            self.allocations.of(job.call.process()),
        )
    }
}

/// The queue that a call goes to.
pub(super) fn queue_of(call: &Rc<Call>) -> Result<u64, Stop> {
    call.first(Class::Queue)
        .and_then(|queue| queue.twin.get())
        .map(|twin| twin.handle)
        .ok_or(Stop::Orphan)
}
