//! How fast tapes are replayed and read.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use super::Work;
use super::measure::{Rig, Sample};
use super::table::{MIB, Way, compare, target};

/// What one operation of `bench long` adds to a tape, about.
const STEP_BYTES: u64 = 16 << 10;

pub fn run(rig: &Rig, megabytes: u64) -> Result<()> {
    let title = "looped replay of 1000 tiny launches";
    if rig.wants(title) {
        looped(rig, title)?;
    }
    if rig.wants("long tape") { long(rig, megabytes) } else { Ok(()) }
}

fn looped(rig: &Rig, title: &str) -> Result<()> {
    let Rig { sh, program, .. } = *rig;
    let tape = rig.scratch.join("loop.tape");
    Work { rig, program, arguments: &["loop"] }
        .with_words(1, |words| rig.record_into(&tape, &[], words))?;
    let replayed = |_| looped_replay(rig, &tape, 101);
    let ways = vec![
        Way::new("C loop", 1, |_| rig.bare(cmd!(sh, "{program} loop 101"))),
        Way::new("replay", 1, replayed),
    ];
    let all = compare(title, rig.runs, ways)?;
    target("per cent more time", 100.0 * all.added("replay") / all.wall("C loop"), 5.0);
    Ok(())
}

/// Its wall time is that of the median run.
pub fn looped_replay(rig: &Rig, tape: &Path, runs: u32) -> Result<Sample> {
    let (sh, gputape, runs) = (rig.sh, rig.gputape, runs.to_string());
    let (sample, said) =
        rig.output(cmd!(sh, "{gputape} replay {tape} --loop {runs} --no-check --json"))?;
    let report: Value = serde_json::from_str(&said)?;
    let wall_ns = report["run_time"]["median_ns"].as_f64().context("the replay gave no time")?;
    Ok(Sample { wall_ns, ..sample })
}

fn long(rig: &Rig, megabytes: u64) -> Result<()> {
    let Rig { sh, gputape, program, .. } = *rig;
    let work = Work { rig, program, arguments: &["long"] };
    let steps = megabytes * 1_000_000 / STEP_BYTES;
    let [short, long] = ["short.tape", "long.tape"].map(|name| rig.scratch.join(name));
    work.with_words(steps / 10, |words| rig.record_into(&short, &[], words))?;
    let recorded = work.with_words(steps, |words| rig.record_into(&long, &[], words))?;
    let end = &format!("{}..", recorded.calls.saturating_sub(100));
    for command in ["info", "dump", "replay"] {
        let run = |tape, options: &[&str]| {
            rig.run_into(cmd!(sh, "{gputape} {command} {tape} {options...}"), Stdio::null())
        };
        let mut ways = vec![
            Way::new("a tenth", 1, |_| run(&short, &[])),
            Way::new("whole", 1, |_| run(&long, &[])),
        ];
        ways.extend(
            (command == "dump").then(|| Way::new("the end", 1, |_| run(&long, &["--range", end]))),
        );
        let title = format!("{command} of a long tape: {megabytes} MB, {} calls", recorded.calls);
        let all = compare(&title, rig.runs, ways)?;
        target("time, over that of a tenth", all.wall("whole") / all.wall("a tenth"), 12.0);
        target("MiB, with any driver's", all.peak("whole") / MIB, 256.0);
        target(
            "time of the last 100 calls, over the whole's",
            all.wall("the end") / all.wall("whole"),
            0.01,
        );
    }
    Ok(())
}
