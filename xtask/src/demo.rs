//! `cargo xtask demo`: records a small program, shows the tape, and replays it.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{programs, workspace};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Demo {
    /// An OpenCL program. Installs PoCL if there is no OpenCL driver.
    Opencl,
    /// A client of Qualcomm's KGSL driver, on the Adreno if there is one and else on a simulator.
    Kgsl,
    /// A client of Intel's i915 driver, on a simulator.
    I915,
}

pub fn run(sh: &Shell, demo: Demo) -> Result<()> {
    match demo {
        Demo::Opencl => opencl(sh),
        Demo::Kgsl => kgsl(sh),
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

fn kgsl(sh: &Shell) -> Result<()> {
    let target = workspace::target(sh)?;
    let folder = workspace::relative(&target).join("demo");
    let program = programs::build_plain(sh, "cli/tests/programs/kgsl/like_opencl.c", &folder)?;
    let gputape = workspace::relative(&workspace::gputape(sh, None)?);
    let (tape, rd) = (folder.join("kgsl.tape"), folder.join("kgsl.rd"));
    let is_simulated = !Path::new("/dev/kgsl-3d0").exists();
    let real = (!is_simulated).then_some("real");
    let simulator = target.join("release/libgputape_sim_kgsl.so");
    if is_simulated {
        cmd!(sh, "cargo build --release --package gputape-sim-kgsl").run()?;
        eprintln!("\nThere is no Adreno here, so: export LD_PRELOAD={}", simulator.display());
    }
    // LD_PRELOAD cannot hold a path with a space, so the loader is told the folder apart.
    let _variables = is_simulated.then(|| {
        let folder = sh.push_env("LD_LIBRARY_PATH", target.join("release"));
        (folder, sh.push_env("LD_PRELOAD", "libgputape_sim_kgsl.so"))
    });

    for step in [
        cmd!(sh, "{gputape} record -o {tape} -- {program} {real...}"),
        cmd!(sh, "{gputape} info {tape}"),
        cmd!(sh, "{gputape} dump {tape} --disasm --range 18..20"),
        cmd!(sh, "{gputape} replay {tape} --loop 100"),
        cmd!(sh, "{gputape} export {tape} --to rd -o {rd}"),
    ] {
        eprintln!();
        step.run()?;
    }
    if is_simulated {
        eprintln!("\nNow the simulator gets submission 5 wrong.");
        let replay = cmd!(sh, "env KGSL_SIM_FAULTS=wrong@5 {gputape} replay {tape}");
        ensure!(replay.run().is_err(), "the replay did not notice the wrong result");
    }
    Ok(())
}
