//! `cargo xtask demo i915` and `cargo xtask bench-i915`, both on the simulator.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::setup::{self, Tools};
use crate::{programs, workspace};

/// `LD_PRELOAD` cannot hold a path with a space, so libraries are found through `LD_LIBRARY_PATH`.
const SIMULATOR: &str = "libgputape_sim_i915.so";
const TRACER: &str = "libgem_exec_tracer.so";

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

/// What `--calls-only` and IGT's tracer add to a submission that the device discards.
pub fn bench(sh: &Shell) -> Result<()> {
    const RUNS: usize = 5;
    const SUBMISSIONS: u64 = 50_000;
    let (tools, folder) = (Tools::open(sh)?, workspace::target(sh)?.join("bench"));
    setup::intel(sh, &tools)?;
    let [program, gputape, libraries] = build(sh, &folder)?;
    let igt = tools.path("intel/usr/libexec/igt-gpu-tools/benchmarks");
    let _variables = [
        sh.push_env("LD_LIBRARY_PATH", std::env::join_paths([libraries, igt])?),
        sh.push_env("LD_PRELOAD", SIMULATOR),
        sh.push_env("SIM_I915_FAULT", "discard"),
    ];
    let (tape, count) = (folder.join("i915.tape"), SUBMISSIONS.to_string());
    println!("For one submission, in the calling thread; medians of {RUNS} runs of {count}");
    println!("objects      bare   gputape adds   and stores   IGT adds   and stores");
    for objects in ["1", "11", "100"] {
        let (mut times, mut sizes) = ([const { Vec::new() }; 3], [0; 2]);
        for _ in 0..RUNS {
            let ways = [
                cmd!(sh, "{program}"),
                cmd!(sh, "{gputape} record --calls-only -o {tape} -- {program}"),
                cmd!(sh, "{program}").env("LD_PRELOAD", format!("{TRACER}:{SIMULATOR}")),
            ];
            let mut trace = PathBuf::new();
            for (way, times) in ways.into_iter().zip(&mut times) {
                let said = way.args([objects, &count]).ignore_stderr().read()?;
                let (time, pid_and_fd) = said.split_once(' ').context("it printed no time")?;
                times.push(time.parse::<u64>()? / SUBMISSIONS);
                // IGT's tracer has no other place for it.
                trace = format!("/tmp/trace-{pid_and_fd}").into();
            }
            let info: Value =
                serde_json::from_str(&cmd!(sh, "{gputape} info {tape} --json").read()?)?;
            ensure!(
                info["complete"] == true && info["submissions"] == SUBMISSIONS,
                "the tape is short"
            );
            sizes =
                [tape.metadata()?.len(), trace.metadata()?.len()].map(|size| size / SUBMISSIONS);
            sh.remove_path(trace)?;
        }
        let [bare, ours, theirs] =
            times.map(|mut times| *times.select_nth_unstable(RUNS / 2).1 as i64);
        let ([ours, theirs], [tape, trace]) = ([ours - bare, theirs - bare], sizes);
        println!(
            "{objects:>7} {bare:>6} ns {ours:>11} ns {tape:>10} B {theirs:>7} ns {trace:>10} B"
        );
    }
    Ok(())
}
