//! The settings that stand for `record`'s options where there is no recorder.

use crate::harness::{Lab, Run, assert_contains};
use serde_json::json;

#[test]
fn each_setting_is_the_option_of_that_name() {
    for (settings, options) in [
        ("CALLS_ONLY=1 SYNC=0", json!(["--calls-only"])),
        ("KEEP_RESULTS=true SYNC=On", json!(["--keep-results", "--sync"])),
        ("DEVICE_TIMES=yes KEEP_CACHES=1", json!(["--device-times", "--keep-caches"])),
        ("TRACK_WRITES=1 LEVEL=ALL", json!(["--track-writes", "--level=all"])),
    ] {
        let lab = Lab::new();
        let mut program = lab.program("simple");
        let pairs = settings.split(' ').filter_map(|setting| setting.split_once('='));
        program.envs(pairs.map(|(name, value)| (format!("GPUTAPE_{name}"), value)));
        lab.alone(&mut program).run().ok();
        assert_eq!(lab.info_of("recording")["options"], options);
        let status = if settings.contains("CALLS_ONLY") { 3 } else { 0 };
        lab.gputape(&["replay", "recording"]).run().exits(status);
    }
}

#[test]
fn a_window_is_cut_out_when_the_recording_is_packed() {
    let lab = Lab::new();
    lab.alone(&mut lab.program("long_run")).env("GPUTAPE_LAUNCHES", "100..103").run().ok();
    lab.gputape(&["pack", "recording", "-o", "part.tape"]).run().ok();
    lab.assert_part_replays("part.tape", 3);
}

#[test]
fn a_bad_setting_is_named_and_the_program_runs_unrecorded() {
    for (settings, words) in [
        (&[("GPUTAPE_LEVEL", "both")][..], "GPUTAPE_LEVEL must be opencl, kernel or all"),
        (&[("GPUTAPE_CALLS_ONLY", "ture")], "GPUTAPE_CALLS_ONLY must be 1 or 0"),
        (&[("GPUTAPE_LAUNCHES", "7..3")], "GPUTAPE_LAUNCHES must be A..B"),
        (&[("GPUTAPE_CALLS_ONLY", "1"), ("GPUTAPE_KEEP_RESULTS", "1")], "cannot be combined"),
    ] {
        let lab = Lab::new();
        let ran = lab.alone(&mut lab.program("nothing")).envs(settings.iter().copied()).run().ok();
        assert_contains(&ran.stderr, &[words, "is not recorded"]);
        assert!(!lab.path("recording").exists());
    }
}
