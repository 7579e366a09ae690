//! What is worth saying about a program that has ended.

use std::path::Path;

use gputape_backend_opencl::api::names::CL_PLATFORM_NOT_FOUND_KHR;
use gputape_backend_opencl::api::{Id, schema};
use gputape_backend_opencl::model::Event;
use gputape_tape::{Ending, Recorder, Schema, Tape};

use crate::reading;

/// A program that finds no platform gives up within this many calls.
const FEW_CALLS: u64 = 64;

/// Names the calls that the program was in, if it was killed in any.
pub fn fatal_calls(recorder: &Recorder, program: u32, ending: Ending) -> Option<String> {
    let mut kinds = recorder.unfinished(program);
    kinds.remove(&schema::CALLBACK.id);
    (matches!(ending, Ending::Killed(_)) && !kinds.is_empty()).then(|| {
        let schema = Schema::parse(crate::backends::schema().as_bytes());
        let names: Vec<_> = kinds.into_iter().map(|kind| schema.kind(kind).name).collect();
        format!("the program {ending} inside {}", names.join(", "))
    })
}

/// A hint, if the recording in `parts` only looked for a platform, and found none.
pub fn no_platform(parts: &Path, calls: u64) -> Option<&'static str> {
    let tape = (calls <= FEW_CALLS).then(|| Tape::open(parts))?.ok()?;
    let (mut missed, mut found) = (false, false);
    let walked = reading::walk(&tape, None, |_, event| {
        if let Event::Exit(call) = event
            && call.signature.id == Id::clGetPlatformIDs
        {
            missed |= call.status() == Some(CL_PLATFORM_NOT_FOUND_KHR);
            found |= call.succeeded();
        }
        Ok(!found)
    });
    (walked.is_ok() && missed && !found)
        .then_some("the program found no OpenCL platform; `gputape devices` shows what is missing")
}
