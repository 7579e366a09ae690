//! Real programs, bare and recorded.

use std::ffi::OsStr;

use anyhow::Result;
use xshell::cmd;

use super::measure::Rig;
use super::table::{Way, compare, target};
use crate::setup;
use crate::test::Part;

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
    if !PROGRAMS.iter().any(|(name, _)| rig.wants(&title(name))) {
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
    Ok(())
}
