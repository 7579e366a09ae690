//! Extension functions, which a program finds by a look-up or links by name.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gputape_runtime::linker::{self, Library};
use gputape_runtime::{imports::Import, level};

use super::call::Call;
use super::{route, shadow, unknown};
use crate::api::ask::{Answers, Question};
use crate::api::info::{CL_DEVICE_EXTENSIONS_WITH_VERSION, CL_QUEUE_DEVICE};
use crate::api::{Id, Signature, table};

/// These are for loaders and layers, and do nothing to a device.
const PLUMBING: [&[u8]; 5] =
    [b"clIcd", b"clGetICDLoaderInfo", b"clGetLayerInfo", b"clInitLayer", b"clDeinitLayer"];

/// Whether a name has the form of an OpenCL function's.
pub fn is_named_like_opencl(name: &[u8]) -> bool {
    matches!(name, [b'c', b'l', b'A'..=b'Z', ..])
}

/// Whether `address` is code in a library that has OpenCL's own functions too.
pub fn is_opencls(address: usize) -> bool {
    // SAFETY: the handle is open.
    let core =
        linker::with_library_of(address, |it| unsafe { linker::find(it, "clCreateContext") });
    core.and_then(linker::library_of) == linker::library_of(address) && linker::is_code(address)
}

/// What to give a program that found one function at `address`.
pub fn wrap(name: &[u8], address: usize) -> usize {
    let is_plumbing = PLUMBING.iter().any(|prefix| name.starts_with(prefix));
    if address == 0 || is_plumbing || !level::records_opencl() || linker::is_ours(address) {
        return address;
    }
    let known = table::named(name).next().and_then(|it| route::wrap_function(it, address));
    known.unwrap_or_else(|| unknown::wrap(name, address))
}

/// Replaces the result of a look-up through OpenCL.
pub(super) fn looked_up(call: &mut Call) {
    let name = call.input(call.args.len() - 1).unwrap_or_default();
    call.result = wrap(name, call.result as usize) as u64;
}

/// Redirects each link to a function of OpenCL's library that no export of ours hides. It does nothing
/// unless a library has been loaded since the last time, or `is_forced`.
#[cold]
pub fn wrap_linked(is_forced: bool) {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    let loads = linker::load_count();
    if LOADS.swap(loads, Relaxed) == loads && !is_forced {
        return;
    }
    let is_opencl = |needed: &[u8]| {
        let has = |part: &[u8]| needed.windows(part.len()).any(|window| window == part);
        has(b"OpenCL") || has(b"mali") || has(b"PVROCL")
    };
    for library in linker::linking(is_opencl) {
        let wrap_all = |handle| {
            // SAFETY: it is the executable, or the handle keeps it loaded.
            unsafe { library.imports(&mut |import| wrap_import(handle, &import)) };
            Some(())
        };
        match library.path.is_empty() {
            true => wrap_all(libc::RTLD_DEFAULT),
            false => Library::with(&library, wrap_all),
        };
    }
}

fn wrap_import(scope: *mut core::ffi::c_void, import: &Import) {
    let name = import.name.to_bytes();
    if !is_named_like_opencl(name) || table::named(name).any(|known| known.exported) {
        return;
    }
    let text = import.name.to_str().unwrap_or_default();
    // SAFETY: the handle is open.
    let real = linker::in_global_scope(text).or_else(|| unsafe { linker::find(scope, text) });
    let is_due = |&real: &usize| {
        (import.target() == real || import.is_lazy && !linker::is_ours(import.target()))
            && is_opencls(real)
    };
    let Some(real) = real.filter(is_due) else { return };
    linker::pin(real);
    // SAFETY: a thunk makes the same call.
    if !unsafe { import.redirect(wrap(name, real)) } {
        unknown::mark(name);
    }
}

/// Learns which form of the `clCommand*KHR` functions a new command buffer's driver has.
#[cold]
pub(super) fn command_buffer_made(call: &Call) {
    let mut answers = Answers::default();
    // SAFETY: the driver has just accepted the queue, and that keeps its device alive.
    unsafe {
        let device =
            |queue| Question::new(&call.api, Id::clGetCommandQueueInfo, queue).get(CL_QUEUE_DEVICE);
        if let Some(device) = call.list(1).next().and_then(device) {
            Question::new(&call.api, Id::clGetDeviceInfo, device)
                .collect(&[CL_DEVICE_EXTENSIONS_WITH_VERSION], &mut answers);
        }
    }
    shadow::with(|it| {
        it.has_early_commands.insert(call.result, answers.has_early_command_buffers())
    });
}

/// The form of a function that a call with this first argument has.
#[inline]
pub(super) fn form(newest: &'static Signature, first: u64) -> &'static Signature {
    let is_early = || shadow::with(|it| it.has_early_commands.get(&first) == Some(&true));
    if newest.is_deferred() && is_early() { newest.early_form().unwrap_or(newest) } else { newest }
}
