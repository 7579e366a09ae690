//! Makes an edge: waits for the program's queues, and stores the memory that may have changed.
//!
//! It never blocks on a queue, which may have hung or may be waiting for the program. It puts a marker
//! on each, and gives up if those take too long. The window then stays as it is, with the hang in it.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use gputape_core::record::Data;
use gputape_runtime::flight::{self, Edge, Work};
use gputape_runtime::{Keep, Running, Source, Thread, clock, sys};

use super::gate::{self, ASKING, Closed, WAITING, WRITING};
use super::ledger::LEDGER;
use super::memory::Plan;
use crate::api::Id;
use crate::api::ask::{Api, Question, output};
use crate::api::info::CL_EVENT_COMMAND_EXECUTION_STATUS;
use crate::api::names::*;
use crate::api::schema::STATE;
use crate::capture::route::Route;
use crate::capture::views::{self, Kind};
use crate::capture::{pending, shadow, window};

const SECOND: u64 = 1_000_000_000;

/// How long to wait for the queues. It doubles each time that it is not enough.
static PATIENCE: AtomicU64 = AtomicU64::new(SECOND);
const MOST_PATIENCE: u64 = 64 * SECOND;
/// The same while a user event is unset, when they are likely to be waiting for this very thread.
const GLANCE: u64 = SECOND / 50;

/// After an edge has run out of patience: when to try again although a thread is still in a call.
static HELD_UP_UNTIL: AtomicU64 = AtomicU64::new(0);

/// An event that follows all the commands which a queue had.
pub(super) struct Marker {
    api: Route,
    event: u64,
}

impl Marker {
    /// Makes the next edge wait for all that a queue has now.
    ///
    /// # Safety
    /// The queue is live.
    pub unsafe fn follow(api: Route, queue: u64) {
        prune();
        let mut event = 0u64;
        // SAFETY: the caller's promise. A queue on the device takes no marker.
        unsafe {
            if api.status(Id::clEnqueueMarker, &[queue, output(&mut event)]) != CL_SUCCESS {
                api.call(Id::clEnqueueMarkerWithWaitList, &[queue, 0, 0, output(&mut event)]);
            }
            if event != 0 {
                api.call(Id::clFlush, &[queue]);
                LEDGER.with(|ledger| ledger.markers.push(Marker { api, event }));
            }
        }
    }
}

/// Lets go of the markers that have ended, and says whether that is all of them.
fn prune() -> bool {
    static PRUNING: AtomicBool = AtomicBool::new(false);
    if PRUNING.swap(true, Relaxed) {
        return false;
    }
    let mut markers =
        LEDGER.with(|ledger| core::mem::take(&mut ledger.markers)).unwrap_or_default();
    // SAFETY: each event is ours.
    markers.retain(|Marker { api, event }| unsafe {
        let status = Question::new(api, Id::clGetEventInfo, *event)
            .get::<i32>(CL_EVENT_COMMAND_EXECUTION_STATUS);
        status.is_some_and(|status| i64::from(status) > CL_COMPLETE)
            || (api.call(Id::clReleaseEvent, &[*event]), false).1
    });
    let is_done =
        LEDGER.with(|ledger| (ledger.markers.append(&mut markers), ledger.markers.is_empty()).1);
    PRUNING.store(false, Relaxed);
    is_done == Some(true)
}

/// Makes an edge if it can. The thread is about to make a call.
pub(super) fn make(thread: &Thread, work: Work) {
    let held_up_until = HELD_UP_UNTIL.load(Relaxed);
    let is_free = thread.flight.calls.get() == 0 && thread.flight.callbacks.get() == 0;
    // Whatever outlasted one wait is not waited for again.
    if !is_free
        || held_up_until != 0
            && !(prune() && (gate::is_empty() || clock::nanoseconds() > held_up_until))
    {
        return flight::give_up(thread, 0);
    }
    let Some(mut gate) = Closed::new(thread) else { return };
    // Another thread may have made it meanwhile.
    if !flight::is_due(thread, work) {
        return;
    }
    let is_gated = shadow::has_unset_user_events();
    let patience = if is_gated { GLANCE } else { PATIENCE.load(Relaxed) };
    let is_quiet = finish_queues(thread, &mut gate, patience);
    HELD_UP_UNTIL.store(if is_quiet { 0 } else { clock::nanoseconds() + 8 * patience }, Relaxed);
    if !is_quiet && !is_gated {
        PATIENCE.store(MOST_PATIENCE.min(2 * patience), Relaxed);
    }
    if !is_quiet || restate(thread, &gate, work).is_none() {
        flight::give_up(thread, flight::stretch() / 8);
    }
}

/// Returns once no command is left, and the gate is in [`ASKING`], or else says that time ran out.
fn finish_queues(thread: &Thread, gate: &mut Closed, patience: u64) -> bool {
    let start = clock::nanoseconds();
    let wait = |gate: &Closed, is_done: &dyn Fn() -> bool| loop {
        let waited = clock::nanoseconds() - start;
        match is_done() {
            false if waited < patience => {
                gate.enter(WAITING);
                sys::sleep((waited / 16).min(1_000_000) as u32);
            }
            is_done => return is_done,
        }
    };
    while clock::nanoseconds() - start < patience {
        gate.start_again();
        if !wait(gate, &gate::is_empty) || !gate.is_alone_in(ASKING) {
            continue;
        }
        let queues = queues();
        views::before_wait(thread, false);
        // SAFETY: the program holds each, and cannot release it in this phase.
        queues.iter().for_each(|&(queue, api, _)| unsafe { Marker::follow(api, queue) });
        if wait(gate, &prune) && gate.is_alone_in(ASKING) {
            queues.first().inspect(|queue| pending::settle(thread, queue.1, true));
            return true;
        }
    }
    false
}

/// Each queue, how it is reached, and its context.
fn queues() -> Vec<(u64, Route, u64)> {
    let all = LEDGER.with(|ledger| {
        let objects = ledger.objects.iter();
        objects
            .filter_map(|(&queue, object)| object.queue.map(|(api, context)| (queue, api, context)))
            .collect()
    });
    all.unwrap_or_default()
}

/// What a memory object holds at an edge.
struct State {
    handle: u64,
    /// `None` if it could not be read.
    contents: Option<Data<'static>>,
    /// Whether it was read, and the tape knows all that the program has written there.
    is_result: bool,
}

/// Reads the objects that may have changed, unless another thread gets through the gate.
fn read_memory(thread: &Thread, gate: &Closed, keep: Keep) -> Option<Vec<State>> {
    let plans: Vec<_> = LEDGER.with(|ledger| {
        let memories = ledger
            .objects
            .iter()
            .filter_map(|(&handle, object)| Some((handle, object.memory.as_ref()?)));
        memories
            .map(|(handle, memory)| {
                (handle, memory.root, memory.held, memory.plan(handle, &ledger.objects))
            })
            .collect()
    })?;
    let (queues, mut states) = (queues(), Vec::new());
    for (handle, root, held, plan) in plans {
        let (mut is_viewed, mut is_result) = (false, true);
        shadow::with(|shadow| {
            for view in shadow.views_of(root) {
                is_viewed |= is_whole(view.kind);
                is_result &= !view.host_writes || view.kind == Kind::HostPointer;
            }
        });
        match plan {
            Plan::Repeat(contents) if !is_viewed => {
                states.push(State { handle, contents: Some(contents), is_result: false })
            }
            Plan::Read if !is_viewed => {
                gate.is_alone_in(ASKING).then_some(())?;
                let queue =
                    queues.iter().find(|queue| queue.2 == held.context).map(|queue| queue.0);
                // SAFETY: the program holds both, and cannot release them in this phase.
                let bytes = unsafe { window::read(handle, held, queue) };
                let contents = bytes.map(|bytes| thread.contents(Source::Steady(&bytes), keep));
                states.push(State { handle, contents, is_result });
            }
            _ => {}
        }
    }
    gate.is_alone_in(WRITING).then_some(states)
}

/// Whether a view of this kind is the very memory of its object, so that its snapshot is enough.
fn is_whole(kind: Kind) -> bool {
    kind == Kind::FineGrained || kind == Kind::HostPointer && shadow::ZERO_COPY.load(Relaxed)
}

fn note(thread: &Thread, handle: u64, opens: bool, contents: Data) {
    thread.note(STATE.id, &[handle.into(), u64::from(opens).into(), contents.into()]);
}

/// Notes each object as a result of the last stretch, and as an input of the next.
fn restate(thread: &Thread, gate: &Closed, work: Work) -> Option<()> {
    let edge = Edge::begin(thread);
    let states = read_memory(thread, gate, Keep::Bytes)?;
    // A device that has been lost answers for nothing, and what led to that is worth more than an edge.
    let is_read = |state: &State| state.is_result && state.contents.is_some();
    (states.iter().any(is_read) || states.iter().all(|state| state.contents.is_some()))
        .then_some(())?;
    edge.thaw();
    let records = LEDGER.with(|ledger| {
        for (handle, contents) in
            states.iter().filter_map(|state| Some((state.handle, state.contents?)))
        {
            ledger
                .objects
                .get_mut(&handle)
                .and_then(|it| it.memory.as_mut())
                .into_iter()
                .for_each(|it| it.remember(contents));
        }
        ledger.records()
    });
    records.iter().flatten().for_each(|records| edge.keep(records));
    for State { handle, contents, is_result } in states {
        let Some(contents) = contents else {
            let what = "the contents of an object that could not be read at the edge of the window";
            crate::capture::unreplayable(thread, what);
            continue;
        };
        is_result.then(|| note(thread, handle, false, contents));
        note(thread, handle, true, contents);
    }
    let views: Vec<_> = shadow::with(|shadow| shadow.views.values().cloned().collect());
    // A device with memory of its own has no more use for a host pointer, once it has been read from there.
    for view in views.iter().filter(|view| view.kind != Kind::HostPointer || is_whole(view.kind)) {
        view.store_afresh(thread);
    }
    edge.commit(work);
    Some(())
}

/// What the last launches wrote is a result, although the program may never read it.
pub(super) fn check_at_exit() {
    extern "C" fn exiting() {
        let is_free = |thread: &&Thread| {
            thread.running.get() == Running::Program
                && thread.flight.calls.get() + thread.flight.callbacks.get() == 0
        };
        let Some(thread) = Thread::current().filter(is_free).filter(|_| !flight::is_frozen())
        else {
            return;
        };
        thread.running.set(Running::Recorder);
        let patience = if shadow::has_unset_user_events() { GLANCE } else { SECOND };
        if let Some(mut gate) = Closed::new(thread)
            && finish_queues(thread, &mut gate, patience)
        {
            for state in read_memory(thread, &gate, crate::capture::results()).into_iter().flatten()
            {
                state
                    .contents
                    .filter(|_| state.is_result)
                    .inspect(|&contents| note(thread, state.handle, false, contents));
            }
        }
        thread.running.set(Running::Program);
    }
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    // The driver is loaded by now, so this runs before its destructors.
    if !IS_REGISTERED.load(Relaxed) && !IS_REGISTERED.swap(true, Relaxed) {
        sys::at_exit(exiting);
    }
}
