//! The calls whose effect a flight recorder must carry from one stretch to the next.

use gputape_ioctl::capture::{Ioctl as Call, flight};

use super::pointees::List;
use crate::uapi::*;

pub const PLACED: u64 = flight::FIRST_CLASS;
const CONTEXT: u64 = PLACED + 1;
const TIMELINE: u64 = PLACED + 2;
const COUNTER: u64 = PLACED + 3;
pub const BINDING: u64 = PLACED + 4;

/// Runs before any ioctl but a submission.
pub fn before(call: &Call, ioctl: Option<Ioctl>) {
    use Ioctl::*;
    match ioctl {
        None
        | Some(
            DEVICE_GETPROPERTY
            | DEVICE_WAITTIMESTAMP_CTXTID
            | CMDSTREAM_READTIMESTAMP_CTXTID
            | GPUMEM_GET_INFO
            | GPUOBJ_INFO
            | GPUMEM_SYNC_CACHE
            | GPUMEM_SYNC_CACHE_BULK
            | GPUOBJ_SYNC
            | PERFCOUNTER_QUERY
            | PERFCOUNTER_READ
            | TIMELINE_WAIT
            | TIMELINE_QUERY,
        ) => flight::idle(call.thread),
        Some(GPU_COMMAND | SUBMIT_COMMANDS) => {}
        _ => flight::work(call.thread, false),
    }
    // Another thread can be given the id as soon as the driver has the call.
    let (file, id) = (call.file.id.0, call.argument::<u32>().into());
    match ioctl {
        Some(DRAWCTXT_DESTROY) => flight::forget(&[file, CONTEXT, id]),
        Some(TIMELINE_DESTROY) => flight::forget(&[file, TIMELINE, id]),
        Some(PERFCOUNTER_PUT) => flight::forget(&[file, COUNTER, call.argument()]),
        _ => {}
    }
}

/// Runs just after the exit of a call that succeeded. `list` is its first input.
pub fn after(call: &Call, ioctl: Ioctl, list: &List) {
    let keep = |class, id: u64, part| flight::keep(call.thread, [call.file.id.0, class, id, part]);
    match ioctl {
        Ioctl::DRAWCTXT_CREATE => {
            keep(CONTEXT, call.argument::<CreateContext>().drawctxt_id.into(), 0)
        }
        Ioctl::SETPROPERTY => {
            let kind = call.argument::<GetProperty>().r#type;
            let constrains = matches!(kind, property::PWR_CONSTRAINT | property::L3_PWR_CONSTRAINT);
            for constraint in list.items::<Constraint>().take(constrains.into()) {
                keep(CONTEXT, constraint.context_id.into(), kind.into());
            }
        }
        Ioctl::TIMELINE_CREATE => keep(TIMELINE, call.argument::<TimelineCreate>().id.into(), 0),
        Ioctl::TIMELINE_SIGNAL => signalled(call, list),
        Ioctl::PERFCOUNTER_GET => keep(COUNTER, call.argument(), 0),
        Ioctl::GPUMEM_BIND_RANGES => bound(call, call.argument::<BindRanges>().id, list),
        _ => {}
    }
}

/// Only the last value of each timeline counts.
pub fn signalled(call: &Call, values: &List) {
    for TimelineValue { timeline, .. } in values.items() {
        flight::keep(call.thread, [call.file.id.0, TIMELINE, timeline.into(), 1]);
    }
}

/// A call counts until each of its ranges has been bound, or unbound, again.
pub fn bound(call: &Call, target: u32, ranges: &List) {
    for BindRange { target_offset, length, .. } in ranges.items() {
        let range = target_offset ^ length.rotate_right(24);
        flight::keep(call.thread, [call.file.id.0, BINDING, target.into(), range]);
    }
}
