//! `cargo xtask demo kgsl`: a network goes from tinygrad to a model that needs only the device node.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, PushEnv, Shell, cmd};

use crate::{setup, workspace};

pub const NETWORKS: &str = "cli/tests/programs/python/networks.py";
/// tinygrad's own KGSL driver, with Mesa's compiler.
pub const TINYGRAD_DEVICE: &str = "QCOM:IR3";
/// Prints the largest difference between the results in two files.
const DIFFERENCE: &str = "import numpy, sys; a, b = (numpy.load(it)['out0'].ravel() for it in sys.argv[1:]); print(abs(a - b).max())";
/// The simulator rounds otherwise than an Adreno, and the network's results are near 1.
const MOST_DIFFERENCE: f64 = 1e-3;

/// Builds a driver's simulator, and preloads it into what `sh` runs. It is looked for in `folders` too.
pub fn simulate<'a>(sh: &'a Shell, driver: &str, folders: &[&Path]) -> Result<[PushEnv<'a>; 2]> {
    cmd!(sh, "cargo build --quiet --release --package gputape-sim-{driver}").quiet().run()?;
    let release = workspace::target(sh)?.join("release");
    // LD_PRELOAD cannot hold a path with a space, so the loader is told the folder apart.
    let folders = std::env::join_paths([&[&*release], folders].concat())?;
    Ok([
        sh.push_env("LD_LIBRARY_PATH", folders),
        sh.push_env("LD_PRELOAD", format!("libgputape_sim_{driver}.so")),
    ])
}

fn step(title: &str, command: Cmd) -> Result<()> {
    eprintln!("\n# {title}");
    Ok(command.run()?)
}

pub fn demo(sh: &Shell) -> Result<()> {
    let folder = sh.create_dir(workspace::target(sh)?.join("demo/kgsl"))?;
    let folder = workspace::relative(&folder);
    let python = &workspace::relative(&setup::tinygrad(sh)?);
    let gputape = &workspace::relative(&workspace::gputape(sh, None)?);
    let [tape, model, seen, theirs, ours, export] =
        &["gru.tape", "gru.model", "seen.npz", "tinygrad.npz", "model.npz", "c"]
            .map(|it| folder.join(it));
    let has_adreno = File::open("/dev/kgsl-3d0").is_ok();
    let _simulated = (!has_adreno).then(|| simulate(sh, "kgsl", &[])).transpose()?;
    let _device = sh.push_env("DEV", TINYGRAD_DEVICE);
    if !has_adreno {
        eprintln!("\nThere is no Adreno here, so every command runs on the simulator.");
    }
    let run = || cmd!(sh, "{gputape} run {model} --input {theirs} --output {ours}");
    let difference = || -> Result<f64> {
        let difference = cmd!(sh, "{python} -c {DIFFERENCE} {theirs} {ours}").read()?.parse()?;
        eprintln!("The largest difference from tinygrad's answers is {difference}.");
        Ok(difference)
    };

    let record = cmd!(sh, "{gputape} record -o {tape} -- {python} {NETWORKS} gru-jit 1 5 {seen}");
    step("Record five frames of a GRU", record)?;
    eprintln!("\n# Look at its first submission");
    let shown = cmd!(sh, "{gputape} show {tape} --launch 0").read()?;
    shown.lines().take(30).chain(["       ..."]).for_each(|line| println!("{line}"));
    step("Replay it on the raw device", cmd!(sh, "{gputape} replay {tape}"))?;
    step("Cut one step out as a model", cmd!(sh, "{gputape} model {tape} -o {model}"))?;
    step(
        "Get tinygrad's answers for new frames",
        cmd!(sh, "{python} {NETWORKS} gru-jit 2 20 {theirs}"),
    )?;
    step("Run the model on them", run())?;
    ensure!(difference()? == 0.0, "the model's answers are not tinygrad's");
    step("Write it as a C program", cmd!(sh, "{gputape} export {model} --to c -o {export}"))?;

    if !has_adreno {
        eprintln!("\n# Let the device get an instruction of its first submission wrong");
        let replay = cmd!(sh, "env KGSL_SIM_FAULTS=wrong@0 {gputape} replay {tape}");
        ensure!(replay.run().is_err(), "the replay did not notice the wrong result");
        return Ok(());
    }
    let info = cmd!(sh, "{gputape} info {tape}").read()?;
    let chip = info
        .split_once("(chip ")
        .and_then(|it| it.1.split_once(')'))
        .context("the tape names no chip")?
        .0;
    let _simulated = (simulate(sh, "kgsl", &[])?, sh.push_env("KGSL_SIM_CHIP", chip));
    step("Run the model on the simulator, to compare that with this Adreno", run())?;
    ensure!(difference()? <= MOST_DIFFERENCE, "the simulator disagrees with the hardware");
    Ok(())
}
