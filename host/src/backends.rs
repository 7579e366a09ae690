//! The list of backends for kernel drivers, and the choice between them and OpenCL.

use std::fs::File;
use std::ops::Range;

use gputape_backend_opencl::{api, model};
use gputape_core::{builtin, record};
use gputape_ioctl::host::trim::{self, Trimmed};
use gputape_ioctl::host::{self, Backend};
use gputape_ioctl::kinds;
use gputape_tape::{Call, Step, Tape, Weight};
use serde::{Deserialize, Serialize};

/// Every backend for a kernel driver. A new one needs a line here, and a hook in the injected library.
pub const BACKENDS: &[&dyn Backend] = &[&gputape_backend_kgsl::Kgsl, &gputape_backend_i915::I915];

/// Which of a tape's calls are run. A tape of an OpenCL driver on KGSL or i915 has both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Opencl,
    /// The ioctls of a kernel driver.
    Kernel,
}

#[cfg(feature = "clap")]
impl clap::ValueEnum for Level {
    fn value_variants<'a>() -> &'a [Level] {
        &[Level::Opencl, Level::Kernel]
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        let named = clap::builder::PossibleValue::new;
        Some(match self {
            Level::Opencl => named("opencl").help("The OpenCL calls, through an OpenCL driver"),
            Level::Kernel => named("kernel")
                .help("The ioctls, on the raw KGSL or i915 device")
                .aliases(BACKENDS.iter().map(|backend| backend.name()).chain(["ioctl"])),
        })
    }
}

/// OpenCL, unless the GPU's work reached a kernel driver some other way.
pub fn level_of(tape: &Tape) -> Level {
    let (mut has_opencl, mut has_ioctls, mut has_submissions) = (false, false, false);
    for step in tape.timeline() {
        let Step::Enter(call) = step else { continue };
        let kind = call.entry.kind;
        if kind.name.starts_with("clEnqueue") {
            return Level::Opencl;
        }
        has_opencl |= kind.name.starts_with("cl");
        has_ioctls |= is_kernel_kind(kind.id);
        has_submissions |= submissions(&call) != 0;
    }
    if has_submissions || has_ioctls && !has_opencl { Level::Kernel } else { Level::Opencl }
}

/// Whether records of this kind are about a kernel driver.
pub fn is_kernel_kind(kind: u16) -> bool {
    kinds::is_shared(kind) || BACKENDS.iter().any(|backend| backend.owns(kind))
}

/// How many submissions a call made to a kernel driver.
pub fn submissions(call: &Call) -> u64 {
    host::submissions(BACKENDS, call)
}

/// Writes a tape of some of this one's submissions. It needs no device.
pub fn trim(tape: &Tape, submissions: Range<u64>, file: File) -> Result<Trimmed, trim::Error> {
    trim::trim(tape, BACKENDS, submissions, file)
}

/// The schema of a new recording.
pub fn schema() -> String {
    let shared = [api::schema::text(), kinds::schema()];
    shared.into_iter().chain(BACKENDS.iter().map(|backend| backend.schema())).collect()
}

/// Whether a `dump` of later calls needs a record. It prints an ioctl without knowing earlier ones.
pub fn weigh(record: &record::Record) -> Weight {
    model::weigh(record).unwrap_or_else(|| {
        let is_passing = record.kind == builtin::STALL.id || is_kernel_kind(record.kind);
        if is_passing { Weight::Passing } else { Weight::Lasting }
    })
}
