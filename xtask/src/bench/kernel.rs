//! What recording adds to a submission, on the simulated devices.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::cmd;

use super::Work;
use super::measure::Rig;
use super::table::{Way, compare, ratio, target};
use crate::setup::{self, Tools};
use crate::{kgsl, programs};

/// `LD_PRELOAD` cannot hold a path with a space, so libraries are found through `LD_LIBRARY_PATH`.
const TRACER: &str = "libgem_exec_tracer.so";

pub fn run(rig: &Rig) -> Result<()> {
    for objects in ["1", "11", "100"] {
        let title = format!("i915 submission of {objects} objects, --calls-only");
        if rig.wants(&title) {
            on_simulator(rig, "i915", |program| calls_only(rig, &title, program, objects))?;
        }
    }
    for (driver, pages) in [("kgsl", "1"), ("kgsl", "100"), ("i915", "1"), ("i915", "100")] {
        let title = format!("{driver} submission and wait, 256 MiB mapped, pages changed: {pages}");
        if rig.wants(&title) {
            on_simulator(rig, driver, |program| mapped(rig, &title, program, pages))?;
        }
    }
    Ok(())
}

/// Gives `work` the driver's benchmark program, with its simulator preloaded.
fn on_simulator(rig: &Rig, driver: &str, work: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let (sh, tools) = (rig.sh, Tools::open(rig.sh)?);
    let source = format!("xtask/programs/bench_{driver}.c");
    let packages = ["gcc", "libc6-dev", "libdrm-dev"];
    let program =
        programs::compile(sh, &[&source], rig.scratch.join(driver), "a GPU client", &packages)?;
    setup::intel(sh, &tools)?;
    let tracers = tools.path("intel/usr/libexec/igt-gpu-tools/benchmarks");
    let _variables = kgsl::simulate(sh, driver, &[&tracers])?;
    work(&program)
}

/// The device discards each submission, so the figures are the recorders' alone.
fn calls_only(rig: &Rig, title: &str, program: &Path, objects: &str) -> Result<()> {
    const SUBMISSIONS: u64 = 200_000;
    let (sh, work) = (rig.sh, Work { rig, program, arguments: &["objects", objects] });
    let _discard = sh.push_env("SIM_I915_FAULT", "discard");
    let traced = |count| {
        let preload = format!("{TRACER}:{}", sh.var("LD_PRELOAD")?);
        let (mut sample, said) = work.with_words(count, |words| {
            rig.output(cmd!(sh, "env LD_PRELOAD={preload} {words...}"))
        })?;
        // IGT's tracer has no other place for its trace.
        let name = said.lines().find_map(|line| line.strip_prefix("device "));
        let trace = format!("/tmp/trace-{}", name.context("it named no device")?);
        sample.bytes = std::fs::metadata(&trace)?.len() as f64;
        sh.remove_path(trace)?;
        Ok(sample)
    };
    let ways = vec![
        work.bare("bare", SUBMISSIONS),
        work.recorded("gputape", &["--calls-only"], SUBMISSIONS),
        Way::new("IGT", SUBMISSIONS / 2, traced),
    ];
    let all = compare(title, rig.runs, ways)?;
    target("time added, over IGT's", all.added("gputape") / all.added("IGT"), 0.2);
    Ok(())
}

fn mapped(rig: &Rig, title: &str, program: &Path, pages: &str) -> Result<()> {
    let work = Work { rig, program, arguments: &["pages", pages] };
    let ways = vec![
        work.bare("bare", 200),
        work.recorded("gputape", &[], 10),
        work.recorded("tracking", &["--track-writes"], 200),
        Work { arguments: &["floor", "0"], ..work }.bare("floor", 10),
    ];
    let all = compare(title, rig.runs, ways)?;
    target("time added, over a plain read", all.added("gputape") / all.wall("floor"), 1.5);
    ratio("the same with --track-writes", all.added("tracking") / all.wall("floor"));
    Ok(())
}
