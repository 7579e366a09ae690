//! Commands whose results are not there yet.
//!
//! A result has to be hashed after the device has produced it, and before the program can learn of
//! that and reuse the memory. So [`settle`] runs at the end of every call that could tell it, and
//! at the start of every callback.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicU8, Ordering::*};

use gputape_core::record::Data;
use gputape_runtime::{Keep, Lock, Thread, sys};

use super::call::Call;
use super::route::Route;
use super::views::{self, Touch, View};
use super::{callbacks, shadow, times};
use crate::api::ask::{Api, Question};
use crate::api::geometry::{Region, overlap};
use crate::api::info::*;
use crate::api::names::*;
use crate::api::schema::{COMPLETE, DEPENDS, REFILL, RESULT};
use crate::api::{Class, Id, Role};

#[derive(Default)]
pub(super) struct Pending {
    pub ticket: u64,
    /// The program's memory that the command fills.
    pub read: Option<Region>,
    /// The map that it opens, and whether the program gets to see what was there.
    pub map: Option<(Arc<View>, bool)>,
    /// The source of an upload that may not have started, and what the tape says is there.
    pub upload: Option<(Region, Lock<Data<'static>>)>,
    pub touches: Vec<Touch>,
    /// Set when a later read is aimed at the same memory, so that the program never sees this one.
    pub overwritten: AtomicBool,
    /// The later reads, by ticket, that are aimed at part of the same memory.
    pub overlapped_by: Lock<Vec<u64>>,
    /// Whether its device times are to be noted.
    pub is_timed: bool,
    pub event: Event,
}

/// Our reference to a command's event.
#[derive(Default)]
pub(super) struct Event {
    handle: u64,
    /// Its queue, if that runs commands in order.
    in_order: Option<u64>,
    state: AtomicU8,
    /// Threads that are asking the driver about it, during which it must not be released.
    askers: core::sync::atomic::AtomicU32,
}

const WAITING: u8 = 0;
const TAKING: u8 = 1;
const DONE: u8 = 2;

impl Pending {
    pub fn is_needed(&self) -> bool {
        self.is_timed
            || self.read.is_some()
            || self.map.is_some()
            || self.upload.is_some()
            || !self.touches.is_empty()
    }

    /// Whether it runs before whatever is added to `queue` now.
    pub fn precedes(&self, queue: u64) -> bool {
        self.event.in_order == Some(queue)
    }

    pub fn is_waiting(&self) -> bool {
        self.event.state.load(Acquire) == WAITING
    }

    /// Keeps the command until a later [`settle`] finds it complete.
    pub fn keep(mut self, call: &Call) {
        let Some((event, shared)) = call.event() else {
            return self.touches.iter().for_each(Touch::cancel);
        };
        let queue =
            (call.signature.params[0].role == Role::Object(Class::Queue)).then_some(call.args[0]);
        // SAFETY: the call succeeded, so the event and the queue are live.
        unsafe {
            if shared {
                call.api.call(Id::clRetainEvent, &[event]);
            }
            let properties = |queue| {
                Question::new(&call.api, Id::clGetCommandQueueInfo, queue)
                    .get::<i64>(CL_QUEUE_PROPERTIES)
            };
            self.event.in_order = queue.filter(|&queue| {
                properties(queue)
                    .is_some_and(|all| all & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0)
            });
        }
        self.event.handle = event;
        let pending = Arc::new(self);
        shadow::with(|shadow| {
            let known = shadow.filling.clone().filter(|_| !shadow.pending.is_empty());
            let hull = |a: Range<u64>, b: Range<u64>| a.start.min(b.start)..a.end.max(b.end);
            shadow.filling =
                known.into_iter().chain(pending.read.map(|read| read.span())).reduce(hull);
            shadow.pending.push(pending);
        });
    }

    /// Records the results of a command that has ended, exactly once.
    pub fn take(&self, thread: &Thread, succeeded: bool, waited: bool) {
        let state = &self.event.state;
        if state.compare_exchange(WAITING, TAKING, AcqRel, Acquire).is_err() {
            // The program must not get to the memory while another thread is still hashing it.
            while state.load(Acquire) != DONE {
                sys::sleep(10_000);
            }
            return;
        }
        let result = |region, keep| {
            succeeded.then(|| views::contents(thread, region, keep, &|_| ())).flatten()
        };
        let note = |contents: Option<Data>| {
            thread.note(RESULT.id, &[self.ticket.into(), contents.unwrap_or(Data::Null).into()])
        };
        if let Some(region) = &self.read {
            note(
                (!self.overwritten.load(Relaxed))
                    .then(|| result(region, super::results()))
                    .flatten(),
            );
        }
        if let Some((view, defined)) = &self.map {
            // Replay finds the program's writes by comparing with these bytes.
            let keep = if view.host_writes { Keep::Bytes } else { super::results() };
            let contents = defined.then(|| result(&view.region, keep)).flatten();
            note(contents);
            if succeeded {
                view.open(contents);
            }
        }
        if self.event.handle != 0 && !self.touches.is_empty() {
            thread.note(COMPLETE.id, &[self.ticket.into()]);
        }
        self.touches.iter().for_each(|touch| touch.complete(thread, waited));
        state.store(DONE, Release);
    }

    /// The command's status, without blocking.
    fn status(&self, api: Route) -> Option<i64> {
        if let Some(status) = callbacks::status_in_callback(self.event.handle) {
            return Some(status);
        }
        self.event.askers.fetch_add(1, SeqCst);
        let status = (self.event.state.load(SeqCst) != DONE).then(|| {
            // SAFETY: our reference is released only once it is done and nobody is asking.
            let question = unsafe { Question::new(&api, Id::clGetEventInfo, self.event.handle) };
            question
                .get::<i32>(CL_EVENT_COMMAND_EXECUTION_STATUS)
                .map_or(CL_INVALID_EVENT, i64::from)
        });
        self.event.askers.fetch_sub(1, SeqCst);
        status
    }
}

/// Records the results of every command that is complete. See [`Touch::complete`] for `waited`.
#[inline]
pub(super) fn settle(thread: &Thread, api: Route, waited: bool) {
    if shadow::has_pending() {
        settle_all(thread, api, waited);
    }
}

fn settle_all(thread: &Thread, api: Route, waited: bool) {
    if callbacks::driver_may_hold_locks(thread) {
        return;
    }
    let (all, mut unfinished_queues, mut ended) =
        (shadow::with(|shadow| shadow.pending.clone()), Vec::new(), Vec::new());
    for pending in &all {
        if pending.event.in_order.is_some_and(|queue| unfinished_queues.contains(&queue)) {
            continue;
        }
        match pending.status(api) {
            Some(status) if status > CL_COMPLETE => {
                unfinished_queues.extend(pending.event.in_order)
            }
            Some(status) => ended.push((pending, status == CL_COMPLETE)),
            None => {}
        }
    }
    for &(pending, succeeded) in &ended {
        // What is left of a read can be hashed once the reads over it are complete, and noted so.
        let later = pending.overlapped_by.lock().clone();
        for ticket in later {
            match ended.iter().find(|(other, _)| other.ticket == ticket) {
                Some((other, succeeded)) => other.take(thread, *succeeded, waited),
                None => {
                    _ = pending.overwritten.fetch_or(
                        all.iter().any(|other| other.ticket == ticket && other.is_waiting()),
                        Relaxed,
                    )
                }
            }
        }
        pending.take(thread, succeeded, waited);
    }
    let done: Vec<_> = shadow::with(|shadow| {
        let is_free = |event: &Event| {
            event.state.load(SeqCst) == DONE
                && event.askers.load(SeqCst) == 0
                && shadow.callbacks.iter().all(|running| running.event != event.handle)
        };
        shadow.pending.extract_if(.., |pending| is_free(&pending.event)).collect()
    });
    for pending in done {
        // SAFETY: this is our own reference, and nobody else will use it.
        unsafe {
            if pending.is_timed {
                times::note(thread, api, pending.ticket, pending.event.handle);
            }
            api.call(Id::clReleaseEvent, &[pending.event.handle]);
        }
    }
}

/// The unfinished reads into any part of `region`.
pub(super) fn reads_into(region: &Region) -> Vec<Arc<Pending>> {
    if !shadow::has_pending() {
        return Vec::new();
    }
    let overlaps = |pending: &&Arc<Pending>| {
        pending.read.is_some_and(|read| read.overlaps(region)) && pending.is_waiting()
    };
    shadow::with(|shadow| {
        let is_near =
            shadow.filling.as_ref().is_some_and(|filling| overlap(filling, &region.span()));
        shadow.pending.iter().take_while(|_| is_near).filter(overlaps).cloned().collect()
    })
}

/// Notes that the transfer `call` shares the program's memory with the read or the view `on`.
pub(super) fn depends(thread: &Thread, (call, own): (u64, &Region), (on, other): (u64, &Region)) {
    let words = [call, own.span().start, own.span().end, on, other.span().start, other.span().end];
    thread.note(DEPENDS.id, &words.map(Into::into));
}

/// A command is about to use a view that reads are still filling. A snapshot would be stale, so a
/// replay has to aim those reads at the view, and their bytes show in what comes of it.
pub(super) fn aim_reads_at(thread: &Thread, view: &View) {
    for pending in reads_into(&view.region)
        .iter()
        .filter(|pending| pending.touches.iter().all(|touch| !touch.is_of(view)))
    {
        match pending.read.as_ref().filter(|read| view.region.covers(read)) {
            Some(read) if !pending.overwritten.swap(true, Relaxed) => {
                depends(thread, (pending.ticket, read), (view.ticket, &view.region))
            }
            Some(_) => {}
            None => super::unreplayable(
                thread,
                "a command that uses shared host memory while a read across its edge is unfinished",
            ),
        }
    }
}

/// Gives up on the result of a map that is being unmapped before the program has waited for it.
pub(super) fn abandon_map(thread: &Thread, view: &View) {
    let map = shadow::with(|shadow| {
        shadow.pending.iter().find(|pending| pending.ticket == view.ticket).cloned()
    });
    if let Some(map) = map {
        map.take(thread, false, false);
    }
}

/// Programs hold an upload back with a user event, and fill its source before they set the event.
pub(super) fn refill_uploads(thread: &Thread) {
    for pending in
        shadow::with(|shadow| shadow.pending.clone()).iter().filter(|pending| pending.is_waiting())
    {
        let Some((region, last)) = &pending.upload else { continue };
        let Some(now) = views::contents(thread, region, Keep::Bytes, &|_| ()) else { continue };
        if core::mem::replace(&mut *last.lock(), now) != now {
            thread.note(REFILL.id, &[pending.ticket.into(), now.into()]);
        }
    }
}

/// Takes our own reference out of an answer to `CL_EVENT_REFERENCE_COUNT`.
pub(super) fn hide_reference(call: &Call) {
    let [event, param, _, answer, _] = call.args[..] else { return };
    if call.signature.id == Id::clGetEventInfo
        && param == u64::from(CL_EVENT_REFERENCE_COUNT)
        && answer != 0
    {
        let ours = shadow::with(|shadow| {
            shadow.pending.iter().any(|pending| pending.event.handle == event)
        });
        let answer = answer as *mut u32;
        // SAFETY: the driver has just written a count there.
        unsafe { answer.write_unaligned(answer.read_unaligned() - u32::from(ours)) };
    }
}
