//! `cargo xtask demo`: records a small program, shows the tape, and replays it.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{programs, workspace};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Demo {
    /// An OpenCL program. Installs PoCL if there is no OpenCL driver.
    Opencl,
    /// A network in tinygrad on Qualcomm's KGSL driver: on the Adreno if there is one, and on a simulator.
    Kgsl,
    /// A client of Intel's i915 driver, on a simulator.
    I915,
}

pub fn run(sh: &Shell, demo: Demo) -> Result<()> {
    match demo {
        Demo::Opencl => opencl(sh),
        Demo::Kgsl => crate::kgsl::demo(sh),
        Demo::I915 => crate::i915::demo(sh),
    }
}

fn opencl(sh: &Shell) -> Result<()> {
    let folder = workspace::relative(&workspace::target(sh)?).join("demo");
    let program = programs::build(sh, "saxpy", &folder)?;
    programs::run_with_a_driver(sh, &program, &[])?;
    let gputape = workspace::relative(&workspace::gputape(sh, None)?);
    let tape = folder.join("saxpy.tape");

    for step in [
        cmd!(sh, "{gputape} record -o {tape} -- {program}"),
        cmd!(sh, "{gputape} info {tape}"),
        cmd!(sh, "{gputape} dump {tape}"),
        cmd!(sh, "{gputape} replay {tape}"),
    ] {
        eprintln!();
        step.run()?;
    }
    eprintln!("\nNow try your own: {} record -o run.tape -- PROGRAM ARGS...", gputape.display());
    Ok(())
}
