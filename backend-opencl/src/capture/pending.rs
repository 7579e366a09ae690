//! Commands whose results are not there yet.
//!
//! A result has to be hashed after the device has produced it, and before the program can learn of
//! that and reuse the memory. So [`settle`] runs at the end of every call that could tell it, and
//! at the start of every callback.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU8, Ordering::*};

use gputape_core::record::Data;
use gputape_runtime::map::Map;
use gputape_runtime::{Keep, Lock, Thread, sys, written};

use super::call::Call;
use super::in_flight::Place;
use super::route::Route;
use super::views::{Touch, View};
use super::{callbacks, reading, shadow, times};
use crate::api::ask::{Api, Question};
use crate::api::geometry::Region;
use crate::api::info::*;
use crate::api::names::*;
use crate::api::schema::{COMPLETE, DEPENDS, REFILL, RESULT};
use crate::api::{Class, Id, Role};

#[derive(Default)]
pub(super) struct Pending {
    pub ticket: u64,
    /// The program's memory that the command fills.
    pub read: Option<Region>,
    /// The map that it opens. If that holds what the object did, also whether the program asked to read it.
    pub map: Option<(Arc<View>, Option<bool>)>,
    /// The source of an upload that may not have started, and what the tape says is there.
    pub upload: Option<(Region, Lock<Data<'static>>)>,
    pub touches: Vec<Touch>,
    /// Set when a later read is aimed at the same memory, so that the program never sees this one.
    pub overwritten: AtomicBool,
    /// The tickets of the later reads that are aimed at part of the same memory.
    pub overlapped_by: Lock<Vec<u64>>,
    /// Set if it ended while one of those, or a read over one of those, had not.
    pub is_unsettled: AtomicBool,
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

    pub fn place(&self) -> Place {
        (self.event.in_order.unwrap_or(0), self.ticket)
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
        shadow::with(|shadow| shadow.pending.add(pending));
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
        let note = |contents: Option<Data>| {
            thread.note(RESULT.id, &[self.ticket.into(), contents.unwrap_or(Data::Null).into()])
        };
        if let Some(region) = &self.read {
            written::by_device(region.span());
            let is_seen = succeeded && !self.overwritten.load(Relaxed);
            note(is_seen.then(|| reading::contents(thread, region, super::results())).flatten());
        }
        if let Some((view, shown)) = &self.map {
            let contents =
                shown.filter(|_| succeeded).and_then(|is_read| view.mapped(thread, is_read));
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
    // By ticket. In a queue that runs in order, nothing after an unfinished command is asked about.
    let (mut ended, mut taken, mut next) = (Map::new(), Vec::new(), (0, 0));
    while let Some(pending) = shadow::with(|shadow| shadow.pending.from(next)) {
        let (queue, ticket) = pending.place();
        next = (queue, ticket + 1);
        match pending.status(api) {
            Some(status) if status > CL_COMPLETE && queue != 0 => next = (queue, u64::MAX),
            Some(status) if status > CL_COMPLETE => {}
            Some(status) => _ = ended.insert(ticket, (pending, status == CL_COMPLETE)),
            None => taken.push(pending),
        }
    }
    // What is left of a read can be hashed only once the reads over it are complete.
    for (pending, _) in ended.values().rev() {
        for later in pending.overlapped_by.lock().iter() {
            let is_unsettled = match ended.get(later) {
                Some((later, _)) => later.is_unsettled.load(Relaxed),
                None => shadow::with(|shadow| shadow.pending.is_waiting(*later)),
            };
            pending.is_unsettled.fetch_or(is_unsettled, Relaxed);
            pending.overwritten.fetch_or(is_unsettled, Relaxed);
        }
    }
    // And it is noted after them.
    let mut stack = Vec::from_iter(ended.keys().rev().copied());
    while let Some(ticket) = stack.pop() {
        let Some((pending, succeeded)) = ended.get(&ticket) else { continue };
        let later = core::mem::take(&mut *pending.overlapped_by.lock());
        if later.is_empty() {
            pending.take(thread, *succeeded, waited);
        } else {
            stack.push(ticket);
            stack.extend(later.into_iter().rev());
        }
    }
    taken.extend(ended.values().map(|(pending, _)| pending.clone()));
    let done: Vec<_> = shadow::with(|shadow| {
        let is_free = |event: &Event| {
            event.state.load(SeqCst) == DONE
                && event.askers.load(SeqCst) == 0
                && shadow.callbacks.iter().all(|running| running.event != event.handle)
        };
        let free = taken.iter().filter(|pending| is_free(&pending.event));
        free.filter_map(|pending| shadow.pending.remove(pending)).collect()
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
    shadow::with(|shadow| shadow.pending.reads_into(region))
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
    let map = shadow::with(|shadow| shadow.pending.get(view.ticket));
    if let Some(map) = map {
        map.take(thread, false, false);
    }
}

/// Programs hold an upload back with a user event, and fill its source before they set the event.
pub(super) fn refill_uploads(thread: &Thread) {
    let all: Vec<_> = shadow::with(|shadow| shadow.pending.commands.values().cloned().collect());
    for pending in all.iter().filter(|pending| pending.is_waiting()) {
        let Some((region, last)) = &pending.upload else { continue };
        let Some(now) = reading::contents(thread, region, Keep::Bytes) else { continue };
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
            shadow.pending.commands.values().any(|pending| pending.event.handle == event)
        });
        let answer = answer as *mut u32;
        // SAFETY: the driver has just written a count there.
        unsafe { answer.write_unaligned(answer.read_unaligned() - u32::from(ours)) };
    }
}
