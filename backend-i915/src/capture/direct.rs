//! Direct submission, by which Intel's compute runtime passes the kernel by.
//!
//! It submits one batch that never ends, and then adds work to that through a mapping. It does so
//! wherever the kernel has VM bind, which also lets a batch use memory that no submission lists, and
//! for OpenVINO on Meteor Lake and Arrow Lake.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gputape_ioctl::Request;
use gputape_ioctl::capture::{self, File};
use gputape_runtime::{Thread, linker, sys};

use crate::kinds;

/// `PRELIM_DRM_I915_GEM_VM_BIND`, which only Intel's own builds of i915 have.
const VM_BIND: u8 = 0x9d;

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// Whether a batch of this process may never end, so that waiting for one is useless.
pub fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed)
}

fn begin(thread: &Thread, file: File, what: &str) {
    if !IS_IN_USE.swap(true, Relaxed) {
        thread.note(kinds::DIRECT.id, &[file.id.0.into()]);
        capture::unrecorded(thread, what);
    }
}

/// Takes in an ioctl that is not known, and has succeeded.
pub fn after(thread: &Thread, file: File, request: Request) {
    if request.number() == VM_BIND {
        begin(thread, file, "the i915 work and memory that go by VM bind and direct submission");
    }
}

pub fn opened(thread: &Thread, file: File, pci_id: u64) {
    let is_plugin =
        |path: &alloc::ffi::CString| path.to_bytes().ends_with(b"libopenvino_intel_gpu_plugin.so");
    let is_off = sys::variable(c"EnableDirectSubmission") == Some(c"0")
        && sys::variable(c"NEOReadDebugKeys").is_some();
    if (pci_id >> 8 == 0x7d || pci_id == 0xb640)
        && !is_off
        && linker::loaded().iter().map(|it| &it.path).any(is_plugin)
    {
        begin(thread, file, "the i915 work that OpenVINO gives this GPU by direct submission");
    }
}
