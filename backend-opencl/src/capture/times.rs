//! `record --device-times`: every queue gets profiling, and the program is not told.
//!
//! Each command stays [pending](super::pending) until it is complete, and then its times are noted.

use alloc::vec::Vec;

use gputape_core::builtin;
use gputape_runtime::Thread;
use zerocopy::IntoBytes;

use super::call::Call;
use super::route::Route;
use super::shadow;
use crate::api::ask::Question;
use crate::api::geometry::Arguments;
use crate::api::info::*;
use crate::api::names::*;
use crate::api::schema::TIMES;
use crate::api::{Id, Op, Role};

const PROFILING: u64 = CL_QUEUE_PROFILING_ENABLE as u64;

#[inline]
pub(super) fn are_wanted() -> bool {
    gputape_runtime::options() & builtin::DEVICE_TIMES != 0
}

/// Whether a command's times are to be noted. A marker of OpenCL 1.1 with no event must still fail.
#[inline]
pub(super) fn is_timed(call: &Call) -> bool {
    are_wanted() && call.signature.id != Id::clEnqueueMarker
}

/// What has to be put right after the driver has run.
#[derive(Default)]
pub(super) enum Disguise {
    #[default]
    None,
    /// A queue is getting profiling: the program's own list of properties, and the driver's.
    Queue(Vec<u64>, #[expect(dead_code, reason = "kept until the driver has read it")] Vec<u64>),
    /// The driver is only to check the call, and this is the program's answer or error.
    Answer(Result<Vec<u64>, i64>),
}

/// The properties that the program gave a queue, if it did not ask for profiling.
fn own_properties(queue: u64) -> Option<Vec<u64>> {
    shadow::with(|shadow| shadow.profiled.get(&queue).cloned())
}

#[cold]
pub(super) fn prepare(call: &mut Call) -> Disguise {
    let answer = match call.signature.id {
        _ if call.signature.op == Op::Queue => return add_profiling(call),
        Id::clGetCommandQueueInfo if call.args[1] as u32 == CL_QUEUE_PROPERTIES_ARRAY => {
            own_properties(call.args[0]).map(Ok)
        }
        Id::clGetEventProfilingInfo if call.peek(call.args[0], 8).is_some() => {
            // SAFETY: the driver is about to get the same handle from the program.
            let event = unsafe { Question::new(&call.api, Id::clGetEventInfo, call.args[0]) };
            let queue = event.get(CL_EVENT_COMMAND_QUEUE);
            queue.and_then(own_properties).map(|_| Err(CL_PROFILING_INFO_NOT_AVAILABLE))
        }
        _ => None,
    };
    let Some(answer) = answer else { return Disguise::None };
    call.passed[2..5].fill(0);
    Disguise::Answer(answer)
}

fn add_profiling(call: &mut Call) -> Disguise {
    // An Adreno refuses a queue that is both recordable and profiled.
    let special = (CL_QUEUE_ON_DEVICE | CL_QUEUE_RECORDABLE_QCOM) as u64;
    let is_left_alone = |flags: u64| flags & (PROFILING | special) != 0;
    if call.signature.params[2].role != Role::Properties {
        if is_left_alone(call.args[2]) {
            return Disguise::None;
        }
        call.passed[2] |= PROFILING;
        return Disguise::Queue(Vec::new(), Vec::new());
    }
    let mut own: Vec<u64> = call.list(2).collect();
    own.truncate(own.len() & !1);
    let mut passed = own.clone();
    match passed
        .as_chunks_mut()
        .0
        .iter_mut()
        .find(|[key, _]| *key == u64::from(CL_QUEUE_PROPERTIES))
    {
        _ if call.args[2] != 0 && call.input(2).is_err() => return Disguise::None,
        Some([_, flags]) if is_left_alone(*flags) => return Disguise::None,
        Some([_, flags]) => *flags |= PROFILING,
        None => passed.extend([CL_QUEUE_PROPERTIES.into(), PROFILING]),
    }
    passed.push(0);
    own.extend((call.args[2] != 0).then_some(0));
    call.passed[2] = passed.as_ptr() as u64;
    Disguise::Queue(own, passed)
}

#[cold]
pub(super) fn after(call: &mut Call, disguise: &Disguise) {
    match disguise {
        _ if !call.succeeded() => {}
        Disguise::Queue(own, _) => {
            _ = shadow::with(|it| it.profiled.insert(call.result, own.clone()))
        }
        Disguise::Answer(answer) => {
            call.status =
                answer.as_ref().map_or_else(|status| *status, |it| give(call, it.as_bytes()));
            call.result = call.status as u64;
        }
        Disguise::None if call.signature.op == Op::Queue => {
            shadow::with(|shadow| shadow.profiled.remove(&call.result));
        }
        Disguise::None => match (call.signature.id, call.args) {
            (Id::clGetCommandQueueInfo, &[queue, param, _, answer @ (1..), _])
                if param as u32 == CL_QUEUE_PROPERTIES && own_properties(queue).is_some() =>
            {
                let answer = answer as *mut u64;
                // SAFETY: the driver has just written the flags there.
                unsafe { answer.write_unaligned(answer.read_unaligned() & !PROFILING) };
            }
            (Id::clSetCommandQueueProperty, _) if call.named("properties") & PROFILING != 0 => {
                shadow::with(|shadow| shadow.profiled.remove(&call.args[0]));
            }
            _ => {}
        },
    }
}

/// Answers a query as a driver would.
fn give(call: &mut Call, answer: &[u8]) -> i64 {
    let [_, _, room, value, size] = call.args[..] else { return CL_INVALID_VALUE };
    if value != 0 && room < answer.len() as u64 {
        return CL_INVALID_VALUE;
    }
    call.passed[2..5].copy_from_slice(&[room, value, size]);
    // SAFETY: the program passed each for the driver to write to, and there is room.
    unsafe {
        if value != 0 {
            (value as *mut u8).copy_from(answer.as_ptr(), answer.len());
        }
        if size != 0 {
            (size as *mut u64).write_unaligned(answer.len() as u64);
        }
    }
    CL_SUCCESS
}

/// # Safety
/// The event is live.
pub(super) unsafe fn note(thread: &Thread, api: Route, ticket: u64, event: u64) {
    // SAFETY: the caller's promise.
    let question = unsafe { Question::new(&api, Id::clGetEventProfilingInfo, event) };
    let params =
        [CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END];
    if let [Some(queued), Some(start), Some(end)] = params.map(|param| question.get::<u64>(param)) {
        thread.note(TIMES.id, &[ticket, queued, start, end].map(Into::into));
    }
}
