//! A real event that the replay holds for its own purposes.

use std::time::{Duration, Instant};

use super::library::Platform;
use crate::api::Id;
use crate::api::ask::{Api, Question, input, output};
use crate::api::info::{CL_EVENT_COMMAND_EXECUTION_STATUS, CL_EVENT_COMMAND_QUEUE};
use crate::api::names::*;

/// A reference of ours to a real event.
pub(super) struct Event {
    platform: &'static Platform,
    pub handle: u64,
}

impl Event {
    /// # Safety
    /// The caller has a reference to the event, and gives it up.
    pub unsafe fn own(platform: &'static Platform, handle: u64) -> Event {
        Event { platform, handle }
    }

    /// # Safety
    /// The event is live.
    pub unsafe fn share(platform: &'static Platform, handle: u64) -> Event {
        // SAFETY: the caller's promise.
        unsafe { platform.call(Id::clRetainEvent, &[handle]) };
        Event { platform, handle }
    }

    /// Enqueues a command whose last parameter is its event.
    ///
    /// # Safety
    /// The other arguments are valid until the command is complete.
    pub unsafe fn enqueue(platform: &'static Platform, id: Id, args: &[u64]) -> Result<Event, i64> {
        let mut handle = 0u64;
        // SAFETY: the caller's promise.
        match unsafe { platform.status(id, &[args, &[output(&mut handle)]].concat()) } {
            CL_SUCCESS => Ok(Event { platform, handle }),
            status => Err(status),
        }
    }

    /// An event that follows `waits`, or with none, all that is in the queue.
    ///
    /// # Safety
    /// The queue and the events are live.
    pub unsafe fn marker(
        platform: &'static Platform,
        queue: u64,
        waits: &[u64],
    ) -> Result<Event, i64> {
        // SAFETY: the caller's promise.
        unsafe {
            let marker = match waits {
                _ if !platform.has(Id::clEnqueueMarkerWithWaitList) => {
                    Event::enqueue(platform, Id::clEnqueueMarker, &[queue])
                }
                [] => Event::enqueue(platform, Id::clEnqueueMarkerWithWaitList, &[queue, 0, 0]),
                _ => Event::enqueue(
                    platform,
                    Id::clEnqueueMarkerWithWaitList,
                    &[queue, waits.len() as u64, input(waits)],
                ),
            };
            platform.call(Id::clFlush, &[queue]);
            marker
        }
    }

    pub fn wait(&self) -> i64 {
        // SAFETY: our reference keeps the event alive.
        unsafe { self.platform.status(Id::clWaitForEvents, &[1, input(&self.handle)]) }
    }

    pub fn has_ended(&self) -> bool {
        // SAFETY: our reference keeps the event alive.
        let question = unsafe { Question::new(self.platform, Id::clGetEventInfo, self.handle) };
        question
            .get::<i32>(CL_EVENT_COMMAND_EXECUTION_STATUS)
            .is_none_or(|status| i64::from(status) <= CL_COMPLETE)
    }

    pub fn ends_by(&self, deadline: Instant) -> bool {
        // A driver may start nothing until its queue is flushed, however often it is asked.
        // SAFETY: our reference keeps the event alive, and that its queue.
        unsafe {
            let queue = Question::new(self.platform, Id::clGetEventInfo, self.handle)
                .get::<u64>(CL_EVENT_COMMAND_QUEUE);
            if let Some(queue @ 1..) = queue {
                self.platform.call(Id::clFlush, &[queue]);
            }
        }
        while !self.has_ended() {
            if Instant::now() > deadline {
                return false;
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        true
    }
}

impl Clone for Event {
    fn clone(&self) -> Event {
        // SAFETY: our reference keeps the event alive.
        unsafe { Event::share(self.platform, self.handle) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is our own reference.
        unsafe { self.platform.call(Id::clReleaseEvent, &[self.handle]) };
    }
}
