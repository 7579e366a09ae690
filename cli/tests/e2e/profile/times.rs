//! Device times, from a replay and from the live program.

use super::pictures::perfetto;
use super::{column, profile};
use crate::harness::{Driver, Lab, Run, list, number};

fn least(times: impl IntoIterator<Item = u64>) -> f64 {
    times.into_iter().min().unwrap() as f64
}

/// This is the test to run on a real GPU, with `GPUTAPE_TEST_ICD`. It needs no Python.
#[test]
fn device_times_agree_with_the_programs_own() {
    let lab = Lab::new();
    let printed = lab.record(&["--device-times"], &lab.program("timed")).run().ok().stdout;
    let own: Vec<u64> = printed.lines().map(|line| line.parse().unwrap()).collect();
    let notes = lab.calls(&["--notes", "--name", "opencl.times"]);
    let recorded: Vec<_> =
        notes.iter().map(|it| number(&it["args"]["end"]) - number(&it["args"]["start"])).collect();
    assert_eq!(recorded[..9], own, "the recorder and the program read the same events");

    let found = profile(&lab, &["--repeat", "3"]);
    let replayed =
        list(&found["launches"]).iter().map(|it| number(&it["spread"]["device_time"]["min"]));
    let (replayed, own) = (least(replayed), least(own));
    eprintln!("the quickest launch took {own} ns in the program, and {replayed} ns in `profile`");
    // A CPU's times depend on what else runs, so there this catches only a wrong unit or event.
    let slack = if lab.driver.is_unknown() { 1.1 } else { 10.0 };
    assert!((1.0 / slack..slack).contains(&(replayed / own)), "{replayed} against {own}");
    let total: u64 = list(&column(&found, "device_time")).iter().map(number).sum();
    assert_eq!(
        (number(&found["kernels"][0]["total_ns"]), number(&found["kernels"][0]["launches"])),
        (total, 9)
    );
    assert_eq!(found["idle"]["of"], "recording");
}

#[test]
fn the_program_does_not_see_profiling() {
    for driver in [Driver::Default, Driver::Pocl7] {
        needs!(driver.name());
        let lab = Lab::on(driver);
        let bare = lab.program("untimed").run().ok().stdout;
        for options in [&["--device-times", "--calls-only"][..], &["--device-times"]] {
            assert_eq!(lab.record(options, &lab.program("untimed")).run().ok().stdout, bare);
            assert_eq!(lab.calls(&["--notes", "--name", "opencl.times"]).len(), 6);
        }
        lab.assert_replays(3);
    }
}

#[test]
fn hard_cases_record_and_replay_with_device_times() {
    for line in [
        "lifetimes",
        "user_events read",
        "callbacks opens-gate",
        "maps write",
        "deprecated",
        "failing_calls bad-counts",
    ] {
        let lab = Lab::new();
        let bare = lab.program(line).run().ok().stdout;
        assert_eq!(lab.record(&["--device-times"], &lab.program(line)).run().ok().stdout, bare);
        lab.replay(&[]).run().ok();
        assert!(
            list(&perfetto(&lab, &[])["slices"]).iter().any(|it| it["track"] != "thread"),
            "{line}"
        );
    }
}
