//! `trim`, and `record --launches`. Every hard case and real program is also trimmed where it is recorded.

use crate::harness::{Case, Fault, Lab, Run, TAPE, assert_contains, list, number, texts};
use std::fs;

fn kernels(lab: &Lab, tape: &str) -> Vec<String> {
    let info = lab.gputape(&["info", tape, "--json"]).run().ok().json();
    assert_eq!((&info["complete"], list(&info["leaks"]).len()), (&true.into(), 0), "{info}");
    texts(list(&info["kernels"]), "name").into_iter().map(String::from).collect()
}

/// The status of a replay on a driver that gets launch 257 of `long_run` wrong.
fn faulty_status(lab: &Lab, tape: &str) -> i32 {
    let mut replay = lab.gputape(&["replay", tape]);
    Fault::Define.inject(lab.driver, &mut replay);
    replay.run().status
}

#[test]
fn a_range_keeps_only_what_it_needs_and_checks_what_it_writes() {
    let lab = Lab::with_tape("long_run");
    for (range, status) in [("256..257", 0), ("257..258", 1), ("258..260", 0)] {
        lab.gputape(&["trim", TAPE, "--launches", range, "-o", "part.tape"]).run().ok();
        assert_eq!(faulty_status(&lab, "part.tape"), status, "{range}");
    }
    lab.assert_part_replays("part.tape", 2);
    assert_eq!(kernels(&lab, "part.tape"), ["stir"]);
    assert!(fs::metadata(lab.path("part.tape")).unwrap().len() < 64 << 10);
    lab.gputape(&["trim", "part.tape", "--launches", "1..", "-o", "last.tape"]).run().ok();
    lab.assert_part_replays("last.tape", 1);
}

#[test]
fn a_kernel_is_chosen_by_name() {
    let lab = Lab::with_tape("long_run");
    lab.gputape(&["trim", TAPE, "--kernel", "hal*", "-o", "part.tape"]).run().ok();
    lab.assert_part_replays("part.tape", 39);
    assert_eq!(kernels(&lab, "part.tape"), ["halve"]);
    lab.gputape(&["trim", TAPE, "--kernel", "stir", "--launches", "250..261", "-o", "part.tape"])
        .run()
        .ok();
    lab.assert_part_replays("part.tape", 8);
    assert_eq!(faulty_status(&lab, "part.tape"), 1);
}

#[test]
fn a_choice_of_nothing_leaves_the_output_as_it_was() {
    let lab = Lab::with_tape("long_run");
    fs::write(lab.path("part.tape"), "old").unwrap();
    let trim = |choice: &[&str]| lab.gputape(&["trim", TAPE, "-o", "part.tape"]).args(choice).run();
    trim(&["--launches", "400..500"]).refuses(2, &["400 launches"]);
    trim(&["--kernel", "gemm"]).refuses(2, &["gemm", "halve"]);
    assert_eq!(fs::read_to_string(lab.path("part.tape")).unwrap(), "old");
}

#[test]
fn a_device_that_goes_wrong_before_the_range_is_reported() {
    let lab = Lab::with_tape("stale_write whole");
    let mut trim = lab.gputape(&["trim", TAPE, "--launches", "1..2", "-o", "part.tape"]);
    Fault::Define.inject(lab.driver, &mut trim);
    trim.run().exits(1);
    assert!(!lab.path("part.tape").exists());
}

#[test]
fn a_window_is_cut_while_recording() {
    let lab = Lab::new();
    let bare = lab.program("long_run").run().ok();
    for (range, launches, status) in [("250..260", 10, 1), ("258..", 142, 0)] {
        let recorded = lab.record(&["--launches", range], &lab.program("long_run")).run().ok();
        assert_eq!(recorded.stdout, bare.stdout);
        lab.assert_replays(launches);
        assert_eq!(faulty_status(&lab, TAPE), status, "{range}");
        assert!(number(&lab.info()["bytes"]) < 128 << 10);
    }
    let late = lab.record(&["--launches", "400..401"], &lab.program("long_run")).run();
    assert_contains(&late.exits(125).stderr, &["400 launches"]);
    lab.assert_replays(142);
}

#[test]
fn a_window_has_the_state_of_maps_host_pointers_and_svm() {
    let programs = [
        "maps write",
        "maps invalidate",
        "host_pointer without-map",
        "svm fine",
        "sub_buffers host-pointer",
        "contexts one-platform",
    ];
    for program in programs {
        let Some(lab) = Case::new(program, 2).record() else { continue };
        lab.record(&["--launches", "1..2"], &lab.program(program)).run().ok();
        lab.assert_part_replays(TAPE, 1);
    }
    let lab = Lab::new();
    let held_up = lab.record(&["--launches", "1..2"], &lab.program("stale_write part")).run();
    assert_contains(&held_up.exits(125).stderr, &["a user event was unset"]);
    lab.record(&["--launches", "0..1"], &lab.program("host_access none")).run().ok();
    lab.assert_replays(1);
    lab.assert_notices(Fault::Define, 1);
}

#[test]
fn a_window_opens_and_closes_on_request() {
    let lab = Lab::new();
    lab.gputape(&["window", "open", TAPE]).run().refuses(2, &["nothing is recording"]);
    let mut running = lab.record(&["--on-request"], &lab.program("long_run pauses")).start();
    for (action, launch) in [("open", "100"), ("close", "110")] {
        running.wait_until("the pause", |running| running.stdout().contains(launch));
        assert_contains(&lab.gputape(&["window", action, TAPE]).run().ok().stderr, &[launch]);
        running.type_line();
    }
    running.finish().ok();
    lab.assert_replays(10);
}
