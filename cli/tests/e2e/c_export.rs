//! `export --to c`. Every hard case and real program is also exported where it is recorded.

use crate::harness::{Case, Fault, Lab, Run, TAPE, assert_contains};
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
