//! What is worth saying about a program that has ended.

use std::path::Path;

use gputape_backend_opencl::api::names::CL_PLATFORM_NOT_FOUND_KHR;
use gputape_backend_opencl::api::schema;
use gputape_host::Event;
use gputape_tape::{Ending, Recorder, Schema, Tape};

/// A program that finds no platform gives up within this many calls.
const FEW_CALLS: u64 = 64;

/// Names the calls that the program was in, if it was killed in any.
pub fn fatal_calls(recorder: &Recorder, program: u32, ending: Ending) -> Option<String> {
    let mut kinds = recorder.unfinished(program);
    kinds.remove(&schema::CALLBACK.id);
    (matches!(ending, Ending::Killed(_)) && !kinds.is_empty()).then(|| {
        let schema = Schema::parse(gputape_host::backends::schema().as_bytes());
        let names: Vec<_> = kinds.into_iter().map(|kind| schema.kind(kind).name).collect();
        format!("the program {ending} inside {}", names.join(", "))
    })
}

/// A hint, if the recording in `parts` only looked for a platform, and found none.
pub fn no_platform(parts: &Path, calls: u64) -> Option<&'static str> {
    let tape = (calls <= FEW_CALLS).then(|| Tape::open(parts))?.ok()?;
    let status = |event| match event {
        Event::Exit(call) if call.name() == "clGetPlatformIDs" => call.opencl_status(),
        _ => None,
    };
    let statuses = Vec::from_iter(gputape_host::walk(&tape).filter_map(status));
    (statuses.contains(&CL_PLATFORM_NOT_FOUND_KHR) && !statuses.contains(&0))
        .then_some("the program found no OpenCL platform; `gputape devices` shows what is missing")
}
