//! Real programs, bare and recorded, and a model with and without its framework.

use std::ffi::OsStr;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use super::measure::Rig;
use super::table::{Way, compare, ratio, target};
use crate::test::Part;
use crate::{setup, workspace};

const PROGRAMS: [(&str, &str); 6] = [
    ("clpeak, launches", "clpeak --kernel-latency --global-bandwidth"),
    ("clpeak, transfers", "clpeak --transfer-bandwidth"),
    ("CLBlast", "clblast_test_xgemv -q"),
    (
        "ffmpeg",
        "ffmpeg -init_hw_device opencl=o:0.0 -filter_hw_device o -f lavfi -i testsrc2=s=640x480:d=5
         -vf format=yuv420p,hwupload,unsharp_opencl,hwdownload,format=yuv420p -f md5 -",
    ),
    ("tinygrad", "python cli/tests/programs/python/for_benchmark.py tinygrad"),
    ("OpenCV", "python cli/tests/programs/python/for_benchmark.py opencv"),
];

pub fn run(rig: &Rig) -> Result<()> {
    let sh = rig.sh;
    let title = |name| format!("real program: {name}");
    let model = "a model with no framework";
    if !rig.wants(model) && !PROGRAMS.iter().any(|(name, _)| rig.wants(&title(name))) {
        return Ok(());
    }
    let python = setup::for_parts(sh, &[Part::Real])?.path("venv/bin/python");
    let _variables = [sh.push_env("DEV", "CL"), sh.push_env("OPENCV_OPENCL_DEVICE", ":CPU:")];
    for (name, line) in PROGRAMS.iter().filter(|(name, _)| rig.wants(&title(name))) {
        let word = |word| if word == "python" { python.as_os_str() } else { OsStr::new(word) };
        let words = &line.split_whitespace().map(word).collect::<Vec<_>>();
        let ways = vec![
            Way::new("bare", 1, |_| rig.bare(cmd!(sh, "env {words...}"))),
            Way::new("gputape", 1, |_| rig.recorded(&[], words)),
        ];
        let all = compare(&title(name), rig.runs, ways)?;
        target("per cent more wall time", 100.0 * all.added("gputape") / all.wall("bare"), 5.0);
    }
    if rig.wants(model) { without_framework(rig, model, python.as_os_str()) } else { Ok(()) }
}

fn without_framework(rig: &Rig, title: &str, python: &OsStr) -> Result<()> {
    let Rig { sh, gputape, .. } = *rig;
    cmd!(sh, "cargo build --quiet --release --package gputape-run --example run_model")
        .quiet()
        .run()?;
    let runner = workspace::target(sh)?.join("release/examples/run_model");
    let [tape, input, output, raw] =
        ["model.tape", "in.npy", "out.npy", "in.raw"].map(|name| rig.scratch.join(name));
    let network = &[
        python,
        "cli/tests/programs/python/tinygrad_network.py".as_ref(),
        "1".as_ref(),
        input.as_ref(),
        output.as_ref(),
    ];
    rig.record_into(&tape, &[], network)?;
    let image = std::fs::read(&input)?.split_off(128);
    let info: Value = serde_json::from_str(&cmd!(sh, "{gputape} info {tape} --json").read()?)?;
    let index = info["inputs"]
        .as_array()
        .and_then(|inputs| inputs.iter().position(|input| input["bytes"] == image.len()));
    let index = &index.context("the tape does not have the image")?.to_string();
    sh.write_file(&raw, image)?;

    let ours = |count: &str| cmd!(sh, "{runner} {tape} {index} {raw} {output} {count}");
    let ways = vec![
        Way::new("tinygrad", 1, |_| rig.bare(cmd!(sh, "env {network...}"))),
        Way::new("tape", 1, |_| rig.bare(ours("1"))),
    ];
    let all = compare(&format!("{title}: start-up and one run"), rig.runs, ways)?;
    target("time, over tinygrad's", all.wall("tape") / all.wall("tinygrad"), 0.2);

    let ways = vec![
        Way::new("JIT", 2000, |count| {
            rig.bare(cmd!(sh, "env {network...}").arg(count.to_string()))
        }),
        Way::new("tape", 2000, |count| rig.bare(ours(&(count + 1).to_string()))),
    ];
    let all = compare(&format!("{title}: each further run"), rig.runs, ways)?;
    let cpu = |name| all.get(name).map_or(f64::NAN, |sample| sample.cpu_ns);
    target("CPU, with the driver's, over the JIT's", cpu("tape") / cpu("JIT"), 1.0);
    ratio("time, over the JIT's", all.wall("tape") / all.wall("JIT"));
    Ok(())
}
