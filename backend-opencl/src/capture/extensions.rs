//! Extension functions, which programs reach by pointer.

use gputape_core::builtin;
use gputape_runtime::Thread;

use super::call::Call;
use super::route;
use crate::api::{Id, ask, table};

/// Replaces the result of a look-up with a thunk, or says that the function escapes recording.
pub(super) fn wrap(call: &mut Call) {
    let address = call.result as usize;
    let name = call.input(call.args.len() - 1).unwrap_or_default();
    // These are for loaders, and do nothing to a device.
    let is_plumbing = name.starts_with(b"clIcd") || name == b"clGetICDLoaderInfoOCLICD";
    if address == 0 || is_plumbing || gputape_runtime::linker::is_ours(address) {
        return;
    }
    let signature = match table::named(name).nth(1) {
        Some(early) if has_early_command_buffers(call) => Some(early),
        _ => table::named(name).next(),
    };
    match signature.and_then(|signature| route::wrap_function(signature, address)) {
        Some(thunk) => call.result = thunk as u64,
        None => unrecorded(name),
    }
}

fn has_early_command_buffers(call: &Call) -> bool {
    // SAFETY: the platform has just answered a look-up, and the rest comes from the driver.
    unsafe {
        let platforms = match call.signature.id {
            Id::clGetExtensionFunctionAddress => ask::enumerate(&call.api, None),
            _ => alloc::vec![call.args[0]],
        };
        let mut devices =
            platforms.into_iter().flat_map(|platform| ask::enumerate(&call.api, Some(platform)));
        devices.any(|device| ask::describe_device(&call.api, device).has_early_command_buffers())
    }
}

/// Marks the tape as incomplete, because calls to this function do not reach it.
pub(super) fn unrecorded(name: &[u8]) {
    let what = [b"calls to the extension function ", &name[..name.len().min(128)]].concat();
    if let Some(thread) = Thread::current() {
        thread.note(builtin::UNRECORDED.id, &[what[..].into()]);
    }
}
