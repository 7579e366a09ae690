//! Qualcomm's recordable queues (`cl_qcom_recordable_queues`).
//!
//! A launch on such a queue does not run: it joins the recording that is open there. The tape has it
//! under a signature of its own, which names that recording as other calls name a command buffer.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gputape_core::record::Data;
use gputape_runtime::{Keep, Source};

use super::call::Call;
use super::{reach, shadow};
use crate::api::info::CL_QUEUE_PROPERTIES;
use crate::api::names::CL_QUEUE_RECORDABLE_QCOM;
use crate::api::updates::{Changed, Entry};
use crate::api::{Arg, Id, Op, Role, ask};

/// No driver takes more updates in one array, or an argument of more bytes.
const MAX_LEN: u64 = 1 << 20;

static ARE_USED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub(super) struct Recording {
    /// The `work_dim` of each launch, which says how long an update's sizes are.
    dimensions: Vec<u8>,
}

/// The recording that a launch on this queue would join.
#[inline]
pub(super) fn open_on(queue: u64) -> Option<u64> {
    ARE_USED.load(Relaxed).then(|| shadow::with(|it| it.open_recordings.get(&queue).copied()))?
}

/// How many launches a call makes that makes any. A command buffer counts as one.
pub(super) fn launches(call: &Call) -> u64 {
    let count =
        || shadow::with(|it| Some(it.recordings.get(&call.args[1])?.dimensions.len() as u64));
    (call.signature.op == Op::Commands && call.signature.is_of_recordings())
        .then(count)
        .flatten()
        .unwrap_or(1)
}

/// Whether a call makes a recordable queue. Such a queue takes no command but a launch.
pub(super) fn is_recordable(call: &Call) -> bool {
    let flags = match call.signature.params.get(2).map(|param| param.role) {
        _ if call.signature.op != Op::Queue => 0,
        Some(Role::Properties) => {
            let mut pairs = call.list(2).step_by(2).zip(call.list(2).skip(1).step_by(2));
            pairs.find(|pair| pair.0 == u64::from(CL_QUEUE_PROPERTIES)).map_or(0, |pair| pair.1)
        }
        _ => call.args[2],
    };
    flags as i64 & CL_QUEUE_RECORDABLE_QCOM != 0
}

/// Takes in a call about a recording that has succeeded.
#[cold]
pub(super) fn after(call: &Call) {
    let first = call.args[0];
    shadow::with(|shadow| match call.signature.id {
        Id::clNewRecordingQCOM => {
            ARE_USED.store(true, Relaxed);
            shadow.open_recordings.insert(first, call.result);
            shadow.recordings.insert(call.result, Recording::default());
        }
        Id::clEnqueueNDRangeKernel_recorded => {
            shadow.recordings.modify(first, |it| it.dimensions.push(call.args[3] as u8));
        }
        Id::clEndRecordingQCOM | Id::clReleaseRecordingQCOM => {
            shadow.open_recordings.retain(|_, open| *open != first)
        }
        _ => {}
    });
}

/// Shows each entry of an array of updates. `None` if any of it cannot be read.
fn entries(call: &Call, index: usize, see: &mut dyn FnMut(Entry)) -> Option<()> {
    let Role::Updates(changed, Arg(count)) = call.signature.params[index].role else { return None };
    let count = Some(call.args[usize::from(count)]).filter(|&count| count <= MAX_LEN)?;
    let size = 8 * changed.words();
    for given in call.peek(call.args[index], count * size as u64)?.chunks(size) {
        let word = |at: usize| ask::number(&given[8 * at..]);
        let (place, index) = (word(0) as u32, (word(0) >> 32) as u32);
        let pointed = |pointer: u64, len: u64| match pointer {
            0 => Some(None),
            _ => call.peek(pointer, Some(len).filter(|&len| len <= MAX_LEN)?).map(Some),
        };
        let (index, size, value) = match changed {
            Changed::Arguments | Changed::ExecInfo => (index, word(1), pointed(word(2), word(1))?),
            Changed::SvmArguments => (index, 0, Some(&given[16..])),
            _ => {
                let len = 8 * shadow::with(|shadow| {
                    shadow.recordings.get(&call.args[1])?.dimensions.get(place as usize).copied()
                })? as usize;
                let is_inline = changed == Changed::Offsets;
                (
                    0,
                    0,
                    if is_inline { given.get(8..8 + len) } else { pointed(word(1), len as u64)? },
                )
            }
        };
        see(Entry { place, index, size, value });
    }
    Some(())
}

/// An array of updates, as the tape has it.
#[cold]
pub(super) fn updates(call: &Call, index: usize) -> Data<'static> {
    let mut bytes = Vec::new();
    match entries(call, index, &mut |entry| entry.write(&mut bytes)) {
        None => Data::Unreadable(0),
        Some(()) if bytes.is_empty() => Data::Null,
        Some(()) => call.thread.contents(Source::Steady(&bytes), Keep::Bytes),
    }
}

/// Shows each update of an enqueue, with a key that stands for what it changes.
fn each_update(call: &Call, see: &mut dyn FnMut(u32, Changed, &[u8])) {
    for (index, param) in call.signature.params.iter().enumerate() {
        let Role::Updates(changed, _) = param.role else { continue };
        entries(call, index, &mut |Entry { place, index, value, .. }| {
            let changed =
                if changed == Changed::SvmArguments { Changed::Arguments } else { changed };
            // It is never 0, which is the key of what the launches began with.
            let key = place.wrapping_add(1) << 12 | (changed as u32) << 9 | index & 0x1ff;
            see(key, changed, value.unwrap_or_default());
        });
    }
}

/// The key of each update of an enqueue.
pub(super) fn keys(call: &Call) -> Vec<u32> {
    let mut keys = Vec::new();
    each_update(call, &mut |key, _, _| keys.push(key));
    keys
}

/// Lets a recording reach the memory that an enqueue's updates name, from now on.
#[cold]
pub(super) fn before_enqueue(call: &Call) {
    each_update(call, &mut |key, changed, value| {
        if matches!(changed, Changed::Arguments | Changed::ExecInfo) {
            reach::update(call.args[1], key, &Vec::from_iter(ask::words(value)));
        }
    });
}
