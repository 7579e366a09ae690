//! `export --to c`. Every hard case and real program is also exported where it is recorded.

use crate::harness::{Case, Driver, Fault, Lab, Run, TAPE, assert_contains};
use std::fs;

#[test]
fn the_program_is_readable_and_loops() {
    let lab = Lab::with_tape("long_run");
    lab.assert_exports(Some(Fault::Define));
    let read = |name| fs::read_to_string(lab.path("c").join(name)).unwrap();
    let named = [
        "static void launch_257(void)",
        "SET_ARG(kernel_stir, 0, cl_uint, 257); /* turn */",
        "CL_MEM_READ_WRITE",
    ];
    assert_contains(&read("launches-0.c"), &named);
    assert_contains(&read("kernels/program_2.cl"), &["kernel void halve"]);
    assert!(
        serde_json::from_str::<serde_json::Value>(&read("device.json")).unwrap()["CL_DEVICE_NAME"]
            .is_string()
    );
    assert_contains(
        &lab.make("c").args(["--loop", "3"]).run().ok().stdout,
        &["3 runs", "9 matched"],
    );
    lab.make("c").args(["--device", "no such card"]).run().exits(2);
}

/// The program has its own XXH3-128, which takes another path for each of these ranges of lengths.
#[test]
fn results_of_every_length_are_hashed_as_on_the_tape() {
    let lab = Lab::with_tape("lengths");
    lab.assert_exports(None);
    assert_contains(
        &lab.make("c").run().ok().stdout,
        &["1304 matched, 0 differed, 0 inconclusive"],
    );
}

#[test]
fn text_from_the_tape_stays_text_and_inside_the_folder() {
    let Some(lab) = Case::new("hostile_names", 1).record() else { return };
    lab.assert_exports(Some(Fault::Define));
    let mut names: Vec<_> =
        fs::read_dir(lab.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["c", TAPE]);
}

fn exported(lab: &Lab) -> std::process::Command {
    lab.gputape(&["export", TAPE, "--to", "c", "-o", "c"]).run().ok();
    lab.make("c")
}

#[test]
fn a_launch_that_never_ends_is_named() {
    let lab = Lab::with_tape("long_run");
    let ended = exported(&lab).args(["--options", "-DFAULT=4", "--timeout", "5"]).run().exits(1);
    assert_contains(&ended.stdout, &["launch 257 of kernel stir has not ended"]);
}

#[test]
fn nothing_checked_is_inconclusive() {
    let lab = Lab::new();
    lab.record(&["--calls-only"], &lab.program("simple")).run().ok();
    let mut program = exported(&lab);
    assert_contains(&program.run().exits(3).stdout, &["nothing was checked"]);
    program.arg("--no-check").run().ok();
}

#[test]
fn a_loop_resets_program_scope_variables_or_is_refused() {
    let lab = Lab::on(Driver::Pocl7);
    lab.record(&[], &lab.program("variables hidden")).run().ok();
    assert_contains(&exported(&lab).args(["--loop", "3"]).run().ok().stdout, &["3 matched"]);
    let lab = Lab::with_tape("variables");
    let refused = exported(&lab).args(["--loop", "2"]).run();
    assert_contains(&refused.exits(2).stderr, &["program#1 has program-scope variables"]);
}

#[test]
fn a_kernel_can_follow_an_address_that_another_has_kept() {
    let lab = Lab::with_tape("kept_address");
    assert_contains(&exported(&lab).args(["--loop", "2"]).run().ok().stdout, &["2 matched"]);
}
