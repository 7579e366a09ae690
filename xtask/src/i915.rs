//! `cargo xtask demo i915`, on the simulator.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{programs, workspace};

/// `LD_PRELOAD` cannot hold a path with a space, so libraries are found through `LD_LIBRARY_PATH`.
const SIMULATOR: &str = "libgputape_sim_i915.so";

/// Builds the client, gputape and the simulator. Returns the first two, and the folder of the last.
fn build(sh: &Shell, folder: &Path) -> Result<[PathBuf; 3]> {
    let packages = ["gcc", "libc6-dev", "libdrm-dev"];
    let source = ["xtask/programs/blit.c"];
    let program = programs::compile(sh, &source, folder.join("blit"), "an i915 client", &packages)?;
    let gputape = workspace::relative(&workspace::gputape(sh, None)?);
    cmd!(sh, "cargo build --release --package gputape-sim-i915").run()?;
    Ok([program, gputape, workspace::target(sh)?.join("release")])
}

pub fn demo(sh: &Shell) -> Result<()> {
    let folder = workspace::relative(&workspace::target(sh)?).join("demo");
    let [program, gputape, libraries] = build(sh, &folder)?;
    let (tape, trace) = (folder.join("i915.tape"), folder.join("i915.trace"));
    eprintln!(
        "\nOn a simulated Skylake: export LD_PRELOAD={}",
        libraries.join(SIMULATOR).display()
    );
    let _variables =
        (sh.push_env("LD_LIBRARY_PATH", libraries), sh.push_env("LD_PRELOAD", SIMULATOR));
    for step in [
        cmd!(sh, "{gputape} record -o {tape} -- {program}"),
        cmd!(sh, "{gputape} info {tape}"),
        cmd!(sh, "{gputape} dump {tape} --disasm --name *EXECBUFFER2*"),
        cmd!(sh, "{gputape} replay {tape}"),
        cmd!(sh, "{gputape} export {tape} --to igt -o {trace}"),
        cmd!(sh, "{gputape} replay --nop -n -1 {tape} {trace}"),
    ] {
        eprintln!();
        step.run()?;
    }
    eprintln!("\nNow the simulator gets submission 1 wrong.");
    let replay = cmd!(sh, "env SIM_I915_FAULT=wrong=1 {gputape} replay {tape}");
    ensure!(replay.run().is_err(), "the replay did not notice the wrong result");
    Ok(())
}
