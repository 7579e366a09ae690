//! Opens and closes the window of a `record --launches` in this process.
//!
//! At either edge the program's queues are finished, and every memory object is read: its bytes are
//! the window's inputs at the start, and its results at the end. Calls are recorded throughout.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::*};

use gputape_runtime::map::Map;
use gputape_runtime::window::Window;
use gputape_runtime::{Keep, Lock, Running, Source, Thread, clock, sys};

use super::call::Call;
use super::route::Route;
use super::{pending, recordings, shadow, whole};
use crate::api::ask::{self, Api, Question, output};
use crate::api::info::*;
use crate::api::names::*;
use crate::api::schema::{STATE, WINDOW};
use crate::api::{Class, Id, Op, Returns, Role};

/// How long another thread's call waits for an edge, which may be waiting for that thread's callback.
const PATIENCE_NANOSECONDS: u64 = 5_000_000_000;

/// A queue, a memory object or an SVM allocation that the program has.
#[derive(Clone, Copy)]
pub(super) struct Held {
    /// The function that made it.
    id: Id,
    api: Route,
    references: u32,
    /// For a buffer or an allocation: its context and its size.
    pub context: u64,
    pub size: u64,
}

static HELD: Lock<Map<u64, Held>> = Lock::new(Map::new());
static IS_OPEN: AtomicBool = AtomicBool::new(false);
static AT_EDGE: AtomicBool = AtomicBool::new(false);

/// Whether this process is outside the recording's window.
#[inline]
pub(super) fn is_shut() -> bool {
    gputape_runtime::window().is_some() && !IS_OPEN.load(Relaxed)
        || gputape_runtime::flight::is_frozen()
}

pub(super) fn is_launch(call: &Call) -> bool {
    call.signature.op == Op::Commands
        || call.signature.op == Op::Launch && !call.signature.is_deferred()
}

fn is_followed(call: &Call) -> bool {
    matches!(call.signature.params[0].role, Role::Object(Class::Mem | Class::Queue))
}

#[inline(never)]
pub(super) fn before(call: &Call, window: &Window) {
    let deadline = clock::nanoseconds() + PATIENCE_NANOSECONDS;
    while AT_EDGE.load(Acquire) && clock::nanoseconds() < deadline {
        sys::sleep(100_000);
    }
    let leaving = match call.signature.op {
        _ if is_launch(call) => {
            return cross(call.thread, window.enter(recordings::launches(call)));
        }
        Op::Release if is_followed(call) => call.args[0],
        Op::SvmFree if call.signature.id != Id::clEnqueueSVMFree => call.args[1],
        Op::SvmFree => return call.list(2).for_each(|pointer| _ = HELD.lock().remove(&pointer)),
        _ => return,
    };
    let last = HELD.lock().get_mut(&leaving).and_then(|held| {
        held.references -= 1;
        (held.references == 0).then_some(*held)
    });
    let Some(held) = last else { return };
    // What the window's launches wrote there is a result, and this is the last chance to see it.
    if !is_shut() && !held.is_queue() && !shadow::has_unset_user_events() {
        finish_queues(call.thread);
        store(call.thread, leaving, held, false);
    } else if held.is_queue() && !shadow::has_unset_user_events() {
        // SAFETY: the program has yet to release it. An edge could not wait for it afterwards.
        unsafe { held.api.call(Id::clFinish, &[leaving]) };
    }
    HELD.lock().remove(&leaving);
}

#[inline(never)]
pub(super) fn after(call: &Call, window: &Window) {
    match call.signature.returns {
        _ if !call.succeeded() => {
            _ = is_launch(call).then(|| window.take_back(recordings::launches(call)))
        }
        Returns::New(Class::Queue | Class::Mem | Class::Allocation)
            if call.signature.id != Id::clCreatePipe && !recordings::is_recordable(call) =>
        {
            // The tape must show that it has a window, even if that never opens.
            if HELD.lock().is_empty() && is_shut() {
                call.thread.note(WINDOW.id, &[0.into()]);
            }
            HELD.lock().insert(call.result, Held::new(call));
            window.claim_for_launches();
        }
        _ if call.signature.op == Op::Retain && is_followed(call) => {
            _ = HELD.lock().get_mut(&call.args[0]).map(|held| held.references += 1)
        }
        _ => {}
    }
}

impl Held {
    /// The object that a call has just made.
    pub fn new(call: &Call) -> Held {
        let size = crate::api::geometry::Arguments::named(call, "size");
        Held { id: call.signature.id, api: call.api, references: 1, context: call.args[0], size }
    }

    pub fn is_svm(&self) -> bool {
        self.id.signature().returns == Returns::New(Class::Allocation)
    }

    fn is_queue(&self) -> bool {
        self.id.signature().returns == Returns::New(Class::Queue)
    }
}

fn all() -> Vec<(u64, Held)> {
    HELD.lock().iter().map(|(handle, held)| (*handle, *held)).collect()
}

fn finish_queues(thread: &Thread) {
    for (queue, held) in all().into_iter().filter(|(_, held)| held.is_queue()) {
        // SAFETY: the program holds the queue.
        unsafe { held.api.call(Id::clFinish, &[queue]) };
        pending::settle(thread, held.api, false);
    }
}

/// Moves this process to the side of the window that its next launch is on.
fn cross(thread: &Thread, opens: bool) {
    // Finishing a queue that waits for a user event would wait for the program itself.
    let is_held_up = shadow::has_unset_user_events();
    if IS_OPEN.load(Relaxed) == opens || opens && is_held_up || AT_EDGE.swap(true, Acquire) {
        return;
    }
    if !is_held_up {
        finish_queues(thread);
    }
    let mark = || {
        IS_OPEN.store(opens, Relaxed);
        thread.note(WINDOW.id, &[u64::from(opens).into()]);
    };
    if opens {
        mark();
    }
    for (handle, held) in all().into_iter().filter(|(_, held)| !held.is_queue() && !is_held_up) {
        store(thread, handle, held, opens);
    }
    if opens {
        let views: Vec<_> = shadow::with(|shadow| shadow.views.values().cloned().collect());
        views.iter().for_each(|view| view.store_afresh(thread));
        // The driver is loaded by now, so this runs before its destructors.
        sys::at_exit(exiting);
    } else {
        mark();
    }
    AT_EDGE.store(false, Release);
}

extern "C" fn exiting() {
    if let Some(thread) =
        Thread::current().filter(|thread| thread.running.get() == Running::Program)
    {
        thread.running.set(Running::Recorder);
        cross(thread, false);
        thread.running.set(Running::Program);
    }
}

fn store(thread: &Thread, handle: u64, held: Held, opens: bool) {
    // What the program has written there since its last command is no result.
    let views: Vec<_> =
        shadow::with(|shadow| shadow.views_of(shadow.root(handle)).cloned().collect());
    if !opens && !views.iter().all(|view| view.flush_if_shared(thread)) {
        return;
    }
    // SAFETY: the program holds the object, and that keeps its context alive.
    match unsafe { read(handle, held, None) } {
        Some(bytes) => {
            let contents = thread.contents(
                Source::Steady(&bytes),
                if opens { Keep::Bytes } else { super::results() },
            );
            thread.note(STATE.id, &[handle.into(), u64::from(opens).into(), contents.into()]);
        }
        None if opens => super::unreplayable(
            thread,
            "the contents of an object that could not be read when the window opened",
        ),
        None => {}
    }
}

/// All of an object, through an idle queue of its context or else one of our own.
///
/// # Safety
/// The object and the queue are live.
pub(super) unsafe fn read(handle: u64, held: Held, queue: Option<u64>) -> Option<Vec<u8>> {
    let Held { api, size, .. } = held;
    // SAFETY: the caller's promise, and the copy blocks.
    unsafe {
        let Some(queue) = queue else {
            let context = match held.is_svm() {
                true => held.context,
                false => Question::new(&api, Id::clGetMemObjectInfo, handle).get(CL_MEM_CONTEXT)?,
            };
            let devices =
                Question::new(&api, Id::clGetContextInfo, context).bytes(CL_CONTEXT_DEVICES)?;
            let own = api.call(Id::clCreateCommandQueue, &[context, ask::number(&devices), 0, 0]);
            let own = own.filter(|&queue| queue != 0)?;
            let bytes = read(handle, held, Some(own));
            api.call(Id::clReleaseCommandQueue, &[own]);
            return bytes;
        };
        if !held.is_svm() {
            return whole::read(&api, queue, handle, &[]);
        }
        let mut bytes = whole::zeros(size)?;
        let copy = [queue, 1, output(&mut bytes[..]), handle, size, 0, 0, 0];
        (api.status(Id::clEnqueueSVMMemcpy, &copy) == CL_SUCCESS).then_some(bytes)
    }
}

/// The child of a fork has none of the driver's threads, so it can read none of its parent's objects.
pub(super) fn forked() {
    // SAFETY: the child has one thread, and it holds no lock while it is in `fork`.
    unsafe { HELD.force_unlock() };
    core::mem::forget(core::mem::take(&mut *HELD.lock()));
    IS_OPEN.store(false, Relaxed);
    AT_EDGE.store(false, Relaxed);
}
