//! Kernels that share a name, and kernels that keep state of their own.

use crate::harness::{Driver, Lab, Run, TAPE, assert_contains, list, texts};
use std::fs;

const ADDS: &str = "kernel void k(global uint *a) { a[get_global_id(0)] += 1; }";

#[test]
fn an_edit_must_say_which_of_two_kernels_it_means() {
    let lab = Lab::with_tape("namesakes");
    fs::write(lab.path("adds.cl"), ADDS).unwrap();
    for edit in [["--source", "k=adds.cl"], ["--local-size", "k=8"]] {
        lab.replay(&edit).run().refuses(2, &["program#1:k, program#2:k"]);
    }
    for (kernel, status) in [("program#1", 0), ("kernel#1", 0), ("program#1:k", 0), ("kernel#2", 1)]
    {
        lab.replay(&["--source", &format!("{kernel}=adds.cl")]).run().exits(status);
    }
    lab.replay(&["--source", "program#3=adds.cl"]).run().refuses(2, &["no kernel", "program#2:k"]);
    for (kernel, launches) in [("k", 2), ("program#2", 1)] {
        lab.gputape(&["trim", TAPE, "--kernel", kernel, "-o", "part.tape"]).run().ok();
        let info = lab.gputape(&["info", "part.tape", "--json"]).run().ok().json();
        assert_eq!(info["launches"], launches);
    }
}

#[test]
fn two_builds_of_one_source_are_one_kernel() {
    let lab = Lab::with_tape("namesakes twice");
    fs::write(lab.path("adds.cl"), ADDS).unwrap();
    lab.replay(&["--source", "k=adds.cl", "--local-size", "k=8"]).run().ok();
}

#[test]
fn each_run_of_a_loop_starts_with_fresh_variables() {
    for spelling in ["plain", "static", "hidden"] {
        let lab = Lab::on(Driver::Pocl7);
        lab.record(&[], &lab.program(&format!("variables {spelling}"))).run().ok();
        let report = lab.replay(&["--loop", "3", "--json"]).run().ok().json();
        assert_eq!(report["checks"]["match"], 3, "{spelling}");
    }
}

#[test]
fn a_loop_is_refused_where_variables_cannot_be_reset() {
    let refusal = Lab::with_tape("variables").replay(&["--loop", "2"]).run().exits(2);
    assert_contains(&refusal.stderr, &["program#1 has program-scope variables"]);
}

#[test]
fn a_profile_tells_them_apart_and_takes_edits() {
    let lab = Lab::with_tape("namesakes");
    let profile = |options: &[&str]| lab.gputape(&["profile", TAPE]).args(options).run();
    let kernels = |options: &[&str]| {
        let report = profile(&[&["--json"], options].concat()).ok().json();
        texts(list(&report["launches"]), "kernel").join(" ")
    };
    assert_eq!(kernels(&[]), "program#1:k program#2:k");
    assert_eq!(kernels(&["--kernel", "kernel#2"]), "program#2:k");
    assert_contains(&profile(&["--csv"]).ok().stdout, &["\n0,program#1:k,", "\n1,program#2:k,"]);
    assert_contains(
        &profile(&["--local-size", "k=8"]).exits(2).stderr,
        &["program#1:k, program#2:k"],
    );
    let too_large = profile(&["--local-size", "program#2=1000000"]).exits(2);
    assert_contains(&too_large.stderr, &["launch 1", "CL_INVALID_WORK"]);
}
