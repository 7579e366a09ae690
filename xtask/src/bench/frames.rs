//! Programs that keep much memory in play: a stream of frames, weights, and unfinished reads.

use std::path::Path;

use anyhow::Result;
use xshell::cmd;

use super::Work;
use super::measure::Rig;
use super::table::{Way, compare, ratio, target};
use super::tapes::looped_replay;
use crate::setup;
use crate::test::Part;

const STEPS: u64 = 100;

pub fn run(rig: &Rig, python: Option<&Path>) -> Result<()> {
    let work = |arguments| Work { rig, program: rig.program, arguments };
    let title = "frames: 6 MiB in through a map, and 6 MiB out through another";
    if rig.wants(title) {
        mapped(work(&["frames"]), title)?;
    }
    let title = "frames: a camera pipeline in OpenCV, at 1080p";
    if rig.wants(title) {
        let installed =
            || anyhow::Ok(setup::for_parts(rig.sh, &[Part::Real])?.path("venv/bin/python"));
        let program = &python.map_or_else(installed, |python| Ok(python.into()))?;
        camera(Work { rig, program, arguments: &["cli/tests/programs/python/camera.py"] }, title)?;
    }

    let (title, weights) = ("128 MiB of weights in the program's memory", work(&["weights"]));
    if rig.wants(title) {
        let ways = [weights.bare("bare", 1000), weights.recorded("gputape", &[], 1000)];
        let ways = ways.into_iter().chain(weights.under_peer("CLI_CaptureReplay", 3));
        let floor = work(&["floor-weights"]).bare("a read", 10);
        let all = compare(title, rig.runs, ways.chain([floor]).collect())?;
        target("time, over the bare time", all.wall("gputape") / all.wall("bare"), 5.0);
    }

    let (title, reads) = ("unfinished reads into the same bytes", work(&["reads"]));
    if rig.wants(title) {
        let ways = [
            reads.bare("bare", 40_000),
            reads.recorded("a tenth", &[], 4_000),
            reads.recorded("gputape", &[], 40_000),
        ];
        let ways = ways.into_iter().chain(reads.under_peer("CLI_CallLogging", 40_000));
        let all = compare(title, rig.runs, ways.collect())?;
        target(
            "time of each, over that in a tenth as many",
            all.wall("gputape") / all.wall("a tenth"),
            1.5,
        );
    }
    Ok(())
}

/// A plain write of frames of that size to a file.
fn floor<'a>(rig: &'a Rig) -> Way<'a> {
    let Rig { sh, program, scratch, .. } = *rig;
    Way::new("a write", STEPS, move |count| {
        rig.bare(cmd!(sh, "{program} floor-frames {scratch}/floor").arg(count.to_string()))
    })
}

fn mapped(work: Work, title: &str) -> Result<()> {
    let (rig, tape) = (work.rig, work.rig.scratch.join("frames.tape"));
    let ways = [work.bare("bare", STEPS), work.recorded("gputape", &[], STEPS), floor(rig)];
    let ways = ways.into_iter().chain(work.under_peer("CLI_CaptureReplay", 20));
    let all = compare(title, rig.runs, ways.collect())?;
    let (floor, most) = if rig.is_gpu { ("bare", 2.2) } else { ("a write", 1.4) };
    target(&format!("time, over that of {floor}"), all.wall("gputape") / all.wall(floor), most);
    ratio("time, over the peer's", all.wall("gputape") / all.wall("peer"));

    work.with_words(STEPS - 1, |words| rig.record_into(&tape, &[], words))?;
    let replayed = |_| looped_replay(rig, &tape, 5);
    let bare = |_| rig.bare(cmd!(rig.sh, "env").arg(rig.program).args(["frames", "100"]));
    let ways = vec![Way::new("program", 1, bare), Way::new("replay", 1, replayed)];
    let all = compare("frames: a looped replay of 100 of those", rig.runs, ways)?;
    let most = if rig.is_gpu { 1.3 } else { 3.0 };
    target("time, over the program's", all.wall("replay") / all.wall("program"), most);
    Ok(std::fs::remove_file(tape)?)
}

fn camera(work: Work, title: &str) -> Result<()> {
    let rig = work.rig;
    let _device =
        rig.sh.push_env("OPENCV_OPENCL_DEVICE", if rig.is_gpu { ":GPU:" } else { ":CPU:" });
    let ways = [
        work.bare("bare", 2 * STEPS),
        work.recorded("gputape", &[], 2 * STEPS),
        work.recorded("calls", &["--calls-only"], 2 * STEPS),
        floor(rig),
    ];
    let ways = ways.into_iter().chain(work.under_peer("CLI_CallLogging", 2 * STEPS));
    let all = compare(title, rig.runs, ways.collect())?;
    target("time, over the bare time", all.wall("gputape") / all.wall("bare"), 1.35);
    target("the same with --calls-only", all.wall("calls") / all.wall("bare"), 1.04);
    ratio("the same for the peer's log of calls", all.wall("peer") / all.wall("bare"));
    Ok(())
}
