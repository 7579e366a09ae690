//! `cl_ext_buffer_device_address`: buffers that kernels reach by an address, and not by a handle.

use alloc::vec::Vec;

use gputape_runtime::Lock;
use gputape_runtime::map::Map;

use super::call::Call;
use super::reach::{self, Reach};
use super::shadow;
use crate::api::ask::{self, Answers, Question};
use crate::api::geometry::Arguments;
use crate::api::info::*;
use crate::api::{Id, Op, Role};

/// The end and the handle of each such buffer, by its address. One stays until its addresses are reused.
static BUFFERS: Lock<Map<u64, (u64, u64)>> = Lock::new(Map::new());

/// In [`shadow::Shadow::reach`], the key of a kernel's list of addresses.
const LISTED: u32 = 1 << 31 | CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT;

/// Puts a new buffer's address on the tape, if it has one.
pub(super) fn created(call: &mut Call) {
    let Some(index) = call.signature.find(Role::Properties) else { return };
    let mut pairs = call.list(index).step_by(2).zip(call.list(index).skip(1).step_by(2));
    if !pairs.any(|(key, value)| key == u64::from(CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT) && value != 0)
    {
        return;
    }
    let mut details = Answers::default();
    // SAFETY: the buffer has just been made.
    unsafe { Question::new(&call.api, Id::clGetMemObjectInfo, call.result) }
        .collect(&[CL_MEM_DEVICE_ADDRESS_EXT], &mut details);
    let (size, mut buffers) = (call.named("size"), BUFFERS.lock());
    // It has one address for each device of its context.
    for start in ask::words(details.get(CL_MEM_DEVICE_ADDRESS_EXT).unwrap_or_default()) {
        let end = start.saturating_add(size);
        while let Some(stale) = buffers.range(start..end).next().map(|(at, _)| *at) {
            buffers.remove(&stale);
        }
        buffers.insert(start, (end, call.result));
    }
    call.details = details.0;
}

/// Whether a call that sets up a kernel gives it such addresses.
pub(super) fn are_given(call: &Call) -> bool {
    call.signature.id == Id::clSetKernelArgDevicePointerEXT
        || call.signature.op == Op::ExecInfo
            && call.args[1] as u32 == CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT
}

/// Lets the kernel reach their buffers, as if it had been given the handles.
pub(super) fn given(call: &Call) {
    let handle = |address: u64| {
        let buffers = BUFFERS.lock();
        let found = buffers.range(..=address).next_back().map(|(_, buffer)| *buffer);
        found.filter(|&(end, _)| address <= end).map_or(0, |(_, handle)| handle)
    };
    let (kernel, index) = (call.args[0], call.args[1]);
    let (key, handles): (_, Vec<_>) = match call.signature.op {
        Op::ExecInfo => {
            (LISTED, ask::words(call.input(3).unwrap_or_default()).map(handle).collect())
        }
        _ => (index as u32, alloc::vec![handle(call.args[2])]),
    };
    if key != LISTED {
        reach::remember(kernel, index, handles[0]);
    }
    if key == LISTED || shadow::has_views() {
        let reach = handles.into_iter().map(|word| Reach { word, writes: true }).collect();
        shadow::with(|shadow| shadow.reach.insert((kernel, key), reach));
    }
}

pub(super) fn forked() {
    // SAFETY: the child has one thread, and it holds no lock while it is in `fork`.
    unsafe { BUFFERS.force_unlock() };
}
