//! Finds the backend of a recording, or of a model.

use std::path::Path;
use std::rc::Rc;

use gputape_backend_kgsl::runtime as kgsl;
use gputape_backend_opencl::script::runner::{Runner, Setup};
use gputape_backend_opencl::script::{c, lower, model as opencl};
use gputape_engine::Stop;
use gputape_engine::model::{CBody, Manifest, Op, Recording, Stepper};
use gputape_tape::Tape;

use crate::trial::Job;
use crate::{Level, level_of};

pub(super) fn recording(tape: &Rc<Tape>, job: &Job) -> Result<(Box<dyn Recording>, Vec<Op>), Stop> {
    let (device, scratch) = (job.device.as_deref(), job.scratch.as_ref());
    match job.level {
        Level::Opencl => {
            let setup = Setup { device, scratch, profiling: false };
            let (frames, ops) =
                opencl::Frames::new(Runner::new(lower::for_new_inputs(tape)?.into(), setup)?);
            Ok((Box::new(frames), ops))
        }
        Level::Kernel => {
            let (frames, ops) = kgsl::Frames::open(tape, device)?;
            Ok((Box::new(frames), ops))
        }
    }
}

/// `scratch` is a folder for the headers that builds include.
pub(super) fn stepper(
    tape: &Rc<Tape>,
    manifest: &Manifest,
    device: Option<&str>,
    scratch: &Path,
) -> Result<Box<dyn Stepper>, Stop> {
    match level_of(tape) {
        Level::Opencl => {
            let setup = Setup { device, scratch, profiling: false };
            Ok(Box::new(opencl::Stepper::new(lower::lower(tape)?, manifest.setup, setup)?))
        }
        Level::Kernel => Ok(Box::new(kgsl::Stepper::load(tape, device)?)),
    }
}

/// Writes a model's data to a folder.
pub(super) fn c_body(tape: &Rc<Tape>, manifest: &Manifest, folder: &Path) -> Result<CBody, Stop> {
    match level_of(tape) {
        Level::Opencl => {
            let mut script = lower::lower(tape)?;
            script.keep_for_vendor(&[&script.device.clone()], &[]);
            Ok(c::model::export(script, manifest, folder)?)
        }
        Level::Kernel => kgsl::c::export(tape, manifest, folder),
    }
}
