//! A race, an uninitialised element or a tolerance excuses only itself.

use crate::harness::{Lab, Outcome, Run, Skip, TAPE, assert_contains, line_with};
use std::fs;

fn recorded(variant: &str) -> Lab {
    let lab = Lab::new();
    lab.record(&["--keep-results"], &lab.program(&format!("subtle {variant}"))).run().ok();
    lab
}

fn faulty_diff(lab: &Lab, options: &[&str]) -> Outcome {
    lab.gputape(&["diff", TAPE, "--against-build-options", "-DFAULT=1"]).args(options).run()
}

#[test]
fn an_uninitialised_element_hides_no_wrong_one() {
    let lab = recorded("all_but_one");
    line_with(&lab.replay(&["--build-options", "-DFAULT=1"]).run().exits(1).stdout, &["DIFFERS"]);
    lab.gputape(&["export", TAPE, "--to", "c", "-o", "c"]).run().ok();
    // That depends on whether a pass can reproduce the element that is never written.
    assert!([0, 3].contains(&lab.make("c").run().status));
    let faulty = lab.make("c").args(["--options", "=-DFAULT=1"]).run().exits(1);
    assert_contains(&faulty.stdout, &["element 1 is 6, not 5 (63 differ)"]);
    lab.make("c").args(["--tolerance", "near"]).run().exits(2);
}

#[test]
fn an_edit_that_leaves_a_result_unwritten_differs() {
    let lab = recorded("all_but_one");
    // That depends on whether a pass can reproduce the element that is never written.
    let unedited = lab.replay(&[]).run().status;
    for (body, status) in [("if (get_global_id(0)) x[get_global_id(0)] = 5;", unedited), ("", 1)] {
        fs::write(
            lab.path("edit.cl"),
            format!("kernel void all_but_one(global float *x) {{ {body} }}"),
        )
        .unwrap();
        lab.replay(&["--source", "all_but_one=edit.cl"]).run().exits(status);
    }
}

/// Its buffer is read-only, which the kernels ignore.
#[test]
fn a_tolerated_difference_is_not_blamed_on_the_next_kernel() {
    let lab = recorded("drifts");
    assert_eq!(faulty_diff(&lab, &["--json"]).exits(3).json()["rounding"][0]["kernel"], "drifts");
    faulty_diff(&lab, &["--tolerance", "ulp=4"]).ok();
}

#[test]
fn a_race_in_a_buffer_hides_no_steady_difference_there() {
    let lab = recorded("jitters");
    let first = &faulty_diff(&lab, &["--json"]).exits(1).json()["first"];
    assert_eq!((&first["kind"], &first["elements"][0]["against"]), (&"differs".into(), &8.into()));
}

#[test]
fn the_reproducer_has_neither_sides_build_options() {
    let lab = recorded("drifts");
    lab.gputape(&[
        "diff",
        TAPE,
        "--build-options",
        "-DFAULT=1",
        "--tolerance",
        "ulp=0",
        "-o",
        "repro",
    ])
    .run()
    .exits(1);
    line_with(
        &fs::read_to_string(lab.path("repro/report.txt")).unwrap(),
        &["--options -DFAULT=1", "reference"],
    );
    lab.make("repro").args(["--options", "-DFAULT=1"]).run().ok();
    lab.make("repro").run().exits(1);
}

#[test]
fn a_launch_that_crashes_the_only_driver_is_cut_out_all_the_same() {
    let mut lab = Lab::with_tape("long_run");
    if lab.driver.is_unknown() {
        return Skip::Hardware.because("a GPU is not made to crash");
    }
    lab.set("POCL_EXTRA_BUILD_FLAGS", "-DFAULT=3");
    let trimmed =
        lab.gputape(&["trim", TAPE, "--launches", "256..258", "-o", "part.tape"]).run().ok();
    assert_contains(&trimmed.stderr, &["no result"]);
    lab.gputape(&["diff", TAPE, "-o", "repro"]).run().exits(1);
    for tape in ["part.tape", "repro/repro.tape"] {
        let mut replay = lab.gputape(&["replay", tape]);
        replay.run().exits(1);
        replay.env_remove("POCL_EXTRA_BUILD_FLAGS").arg("--no-check").run().ok();
    }
}

#[test]
fn no_other_output_takes_a_tapes_place() {
    let lab = Lab::with_tape("simple");
    let before = fs::read(lab.path(TAPE)).unwrap();
    fs::write(lab.path("other.tape"), &before).unwrap();
    lab.replay(&["--junit", "other.tape"]).run().refuses(2, &["it is a tape"]);
    lab.replay(&["--output", "0=other.tape"]).run().refuses(2, &["it is a tape"]);
    assert_eq!(fs::read(lab.path("other.tape")).unwrap(), before);
}
