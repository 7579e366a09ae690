//! The worker's end of a reduction: it builds and runs one variant after another.

use gputape_backend_opencl::script::runner::Runner;
use gputape_backend_opencl::script::variant::{Outputs, Variant};
use gputape_backend_opencl::script::{Edits, Error, Script};
use gputape_engine::{Stop, Twist};
use serde::{Deserialize, Serialize};

use crate::judge::POISON;

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub variant: Variant,
    /// Whether buffers get guard zones, and work-items are numbered backwards.
    pub is_upset: bool,
}

/// `base` is the tape's own script, and `runner` only lends its device.
pub fn attempt(
    runner: &Runner,
    base: &Script,
    edits: &Edits,
    attempt: &Attempt,
) -> Result<Outputs, Stop> {
    let run = || -> Result<_, Error> {
        let mut script = base.with_variant(&attempt.variant)?;
        script.edit(edits)?;
        let mut runner = runner.beside(script.into())?;
        runner.guard = attempt.is_upset.then_some(POISON[1]);
        runner.twist = attempt.is_upset.then_some(Twist::Reversed);
        runner.run_variant()
    };
    run().map_err(|error| Stop::Failed(error.to_string()))
}
