//! `record --last`. The programs pace their steps, so the bounds here hold however slow the machine is.

use crate::harness::{Fault, Lab, Run, TAPE, assert_contains, list, number};
use std::fs;
use std::path::Path;

pub const LAST: [&str; 2] = ["--last", "0.05"];

/// Two stretches have no more steps of 2 ms than this, and a step has two launches.
const MOST_LAUNCHES: u64 = 2 * 2 * (25 + 2);

const WEIGHTS: u64 = 4 << 20;
const FRAME: u64 = 128 << 10;

/// What the window holds of `flight`'s memory, with room for its programs.
const MOST_BYTES: u64 = WEIGHTS + MOST_LAUNCHES / 2 * FRAME + (1 << 20);

/// The tape covers the time that was asked for, has at most `most` launches, and replays.
#[track_caller]
fn assert_is_window(lab: &Lab, most: u64) {
    let info = lab.info();
    let launches = number(&info["launches"]);
    assert!((1..=most).contains(&launches), "{info}");
    assert!(number(&info["duration_ns"]) >= 50_000_000, "{info}");
    assert_eq!(info["complete"], true, "{info}");
    lab.assert_replays(launches);
}

/// The last value that `advance` was given, which is the number of its step.
#[track_caller]
fn last_step(lab: &Lab) -> String {
    let dump = lab.gputape(&["dump", TAPE, "--name", "clSetKernelArg"]).run().ok().stdout;
    dump.lines().rfind(|line| line.contains("add")).unwrap_or_default().into()
}

fn size_of_reels(folder: &Path) -> u64 {
    let files = fs::read_dir(folder).unwrap().flatten();
    let reels = files.filter(|file| file.path().extension().is_some_and(|it| it == "reel"));
    reels.map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn a_crash_leaves_the_last_steps_with_the_weights_once() {
    let lab = Lab::new();
    lab.record(&LAST, &lab.program("flight churn 100 abort")).run().exits(128 + libc::SIGABRT);
    assert_is_window(&lab, MOST_LAUNCHES);
    lab.assert_notices(Fault::Define, 1);
    assert_eq!(lab.info()["signal"], libc::SIGABRT);
    assert_contains(&last_step(&lab), &["99"]);
    assert!(fs::metadata(lab.path(TAPE)).unwrap().len() < MOST_BYTES);
}

#[test]
fn shared_memory_binaries_and_results_that_are_never_read() {
    for work in ["shared", "binary", "unread"] {
        let lab = Lab::new();
        lab.record(&LAST, &lab.program(&format!("flight {work} 80 exit"))).run().ok();
        assert_is_window(&lab, MOST_LAUNCHES);
    }
}

#[test]
fn threads_processes_and_callbacks() {
    // An edge cannot come while a launch waits for the program, so `gates` has longer stretches.
    for (work, most) in
        [("threads", 2 * MOST_LAUNCHES), ("processes", 2 * MOST_LAUNCHES), ("gates", 158)]
    {
        let lab = Lab::new();
        lab.record(&LAST, &lab.program(&format!("flight {work} 80 exit"))).run().ok();
        assert_is_window(&lab, most);
    }
}

#[test]
fn a_hang_keeps_what_led_to_it_and_polling_fills_no_disk() {
    let lab = Lab::new();
    let options = [&LAST[..], &["--wait-ms", "200"]].concat();
    let running = lab.record(&options, &lab.program("flight churn 100 poll")).start();
    let program = running.wait_for_pause();
    running.wait_until("the warning", |run| run.stderr().contains("behind kernel spin"));
    let parts = gputape_host::unfinished_recordings(&lab.path(TAPE));
    assert!(size_of_reels(&parts[0]) < 2 * MOST_BYTES);
    running.signal(program, libc::SIGKILL);
    running.finish().exits(128 + libc::SIGKILL);
    let info = lab.info();
    assert_contains(&last_step(&lab), &["99"]);
    assert_contains(&list(&info["unfinished"])[0].to_string(), &["spin"]);
    assert!(number(&info["duration_ns"]) >= 50_000_000, "{info}");
}

#[test]
fn window_saves_it_and_a_killed_recorder_loses_nothing() {
    let lab = Lab::new();
    let mut running = lab.record(&LAST, &lab.program("flight churn 100 pause")).start();
    running.wait_for_pause();
    lab.gputape(&["window", TAPE, "-o", "saved.tape"]).run().ok();
    running.signal(running.pid(), libc::SIGKILL);
    running.wait_for_exit();
    running.send("");
    running.wait_for_group();
    // The program has drained and swept for itself since.
    assert!(
        size_of_reels(&gputape_host::unfinished_recordings(&lab.path(TAPE))[0]) < 2 * MOST_BYTES
    );
    assert_is_window(&lab, MOST_LAUNCHES);
    fs::rename(lab.path("saved.tape"), lab.path(TAPE)).unwrap();
    assert_is_window(&lab, MOST_LAUNCHES);
    assert_contains(&last_step(&lab), &["99"]);
}

#[test]
fn with_no_recorder_the_folder_stays_small() {
    let lab = Lab::new();
    lab.gputape(&["library", "-o", "lib.so"]).run().ok();
    let alone = |line, last| {
        let mut program = lab.program(line);
        program.env("LD_PRELOAD", lab.path("lib.so")).env("GPUTAPE_DIR", "folder");
        program.env("GPUTAPE_LAST", last).run()
    };
    assert_contains(&alone("flight churn 1 exit", "soon").ok().stderr, &["GPUTAPE_LAST must be"]);
    alone("flight churn 1 exit", "0.05").ok();
    alone("flight churn 300 abort", "0.05").exits(128 + libc::SIGABRT);
    // All its frames would take 37 MiB.
    assert!(size_of_reels(&lab.path("folder")) < 2 * MOST_BYTES);
    lab.gputape(&["replay", "folder"]).run().ok();
    lab.gputape(&["pack", "folder", "-o", TAPE]).run().ok();
    assert_is_window(&lab, MOST_LAUNCHES);
    assert_contains(&last_step(&lab), &["299"]);
}
