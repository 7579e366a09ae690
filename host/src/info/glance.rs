//! What `record` wants to know of a finished tape, from as little of it as will do.

use gputape_backend_opencl::api::Op;
use gputape_backend_opencl::model::Name;
use gputape_tape::Tape;

use crate::{Event, backends};

/// How far a recorded program got.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reached {
    Nothing,
    Device,
    Commands,
    Launches,
}

/// It reads no further than the first launch.
pub fn reached(tape: &Tape) -> Reached {
    let mut furthest = Reached::Nothing;
    for event in crate::walk(tape) {
        let Event::Enter(call) = event else { continue };
        // One that never returned is just what a user may be after.
        let works = call.opencl_status().is_none_or(|status| status == 0);
        furthest = furthest.max(match call.opencl.as_ref().map(|call| call.signature) {
            None if backends::submissions(&call.raw) != 0 => return Reached::Launches,
            None if call.name() != "open" => Reached::Device,
            Some(it) if works && matches!(it.op, Op::Launch | Op::Commands) => {
                return Reached::Launches;
            }
            Some(it) if works && it.name.starts_with("clEnqueue") => Reached::Commands,
            Some(it) if works && (it.op == Op::Context || it.name == "clGetDeviceIDs") => {
                Reached::Device
            }
            _ => Reached::Nothing,
        });
    }
    furthest
}

/// The programs that it has only as binaries, given how many `loads` of a binary it has.
pub fn only_binaries(tape: &Tape, loads: u64) -> Vec<Name> {
    let calls = crate::walk(tape).filter_map(|event| match event {
        Event::Exit(call) if call.name() == "clCreateProgramWithBinary" => call.opencl,
        _ => None,
    });
    calls.take(loads as usize).filter_map(|call| call.only_binary()).collect()
}
