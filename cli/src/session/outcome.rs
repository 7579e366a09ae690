//! What is worth saying about a program that has ended.

use std::path::Path;
use std::process::Command;

use anyhow::Context;

use gputape_backend_opencl::api::names::CL_PLATFORM_NOT_FOUND_KHR;
use gputape_backend_opencl::api::schema;
use gputape_host::{Event, info};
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

/// Says so if the recording in `parts`, which loaded `binaries` programs as binaries, lacks their source.
pub fn only_binaries(parts: &Path, binaries: u64) -> Option<String> {
    let tape = (binaries != 0).then(|| Tape::open(parts))?.ok()?;
    info::without_source(&tape, &info::only_binaries(&tape, binaries))
}

/// Runs `gputape baseline` on a finished tape, in a process that has none of the recorder's threads and handlers.
pub fn learn_baseline(tape: Option<&Path>, is_quiet: bool) -> anyhow::Result<()> {
    let tape =
        tape.context("the tape is written, and has no baseline, which needs it to be a file")?;
    let learned =
        Command::new(std::env::current_exe()?).args(["baseline", "--"]).arg(tape).output()?;
    let (said, report) =
        (String::from_utf8_lossy(&learned.stderr), String::from_utf8_lossy(&learned.stdout));
    if !learned.status.success() {
        anyhow::bail!("the tape is written, and has no baseline:\n{report}{}", said.trim_end());
    }
    // Its other lines repeat what the program's kernels have printed already.
    said.lines().last().filter(|_| !is_quiet).into_iter().for_each(crate::terminal::to_stderr);
    Ok(())
}
