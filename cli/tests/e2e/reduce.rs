//! `reduce`. The quick tests run on Oclgrind, whose builds take a tenth of PoCL's time.

use crate::harness::{Driver, Lab, Run, TAPE, assert_contains, number, settings};
use serde_json::json;
use std::fs;
use std::process::Command;
use std::time::Duration;

fn recorded() -> Lab {
    let lab = Lab::on(Driver::Oclgrind);
    lab.record(&[], &lab.program("reducible")).run().ok();
    lab
}

fn reduce(lab: &Lab, options: &str) -> Command {
    lab.gputape(&["reduce", TAPE, "-o", "small", "--json", "--against-build-options", options])
}

#[test]
fn a_kernel_in_any_layout_shrinks_with_its_grid_and_its_data() {
    needs!("oclgrind");
    let lab = recorded();
    let report = reduce(&lab, "-DFAULT=1").run().exits(1).json();
    let after = &report["reduced"]["after"];
    // Steps are tried side by side, so the way down varies. Only one work-item can do with no barrier.
    let items = number(&after["work_items"]);
    assert!(items <= 8 && after["input_bytes"] == 128, "{report}");
    let source = fs::read_to_string(lab.path("small/reduced.cl")).unwrap();
    assert!(source.lines().count() <= 11 && !source.contains("spare"), "{source}");
    assert!(items == 1 || source.contains("barrier("), "{source}");
    assert_contains(
        &fs::read_to_string(lab.path("small/report.txt")).unwrap(),
        &["Oclgrind", "every step"],
    );
    lab.gputape(&["check", "small/repro.tape"]).run().ok();
    lab.make("small").run().ok();
    lab.make("small").args(["--options", "-DFAULT=1"]).run().exits(1);

    let again = ["reduce", "small/repro.tape", "-o", "small", "--against-build-options=-DFAULT=1"];
    assert_eq!(lab.gputape(&again).run().exits(2).stdout, "", "it is refused before any search");

    lab.gputape(&["reduce", TAPE, "-o", "none", "--against-build-options=-DIDLE"]).run().ok();
    assert!(!lab.path("none").exists());
}

#[test]
fn an_interruption_keeps_the_best_so_far_of_a_failed_build() {
    needs!("oclgrind");
    let lab = recorded();
    let running = reduce(&lab, "-DFAULT=2").start();
    running.wait_until("it has begun", |it| it.stderr().contains("now trying"));
    running.signal(-running.pid(), libc::SIGINT);
    let report = running.finish().exits(130).json();
    assert_eq!(
        json!([report["first"]["kind"], report["reduced"]["is_finished"]]),
        json!(["failure", false])
    );
    let source = fs::read_to_string(lab.path("small/reduced.cl")).unwrap();
    assert!(source.contains("fits") && !source.contains("unused"), "{source}");
}

#[test]
#[ignore = "it takes minutes of CPU"]
fn clfft_on_pocl_7_comes_to_under_70_lines() {
    let mut lab = Lab::new();
    let mut clfft = lab.command(settings::installed("clFFT-client"));
    lab.record(&[], clfft.args(["-c", "-x", "1024", "-p", "1"])).run().ok();
    let newer = format!("OCL_ICD_VENDORS={}", Driver::Pocl7.icd_folder().display());
    let mut reduce =
        lab.gputape(&["reduce", TAPE, "-o", "small", "--json", "--against-env", &newer]);
    let report = reduce.start().allowing(Duration::from_secs(300)).finish().exits(1).json();
    assert!(number(&report["reduced"]["after"]["lines"]) <= 70, "{report}");
    assert_contains(&report["reduced"]["guard"].to_string(), &["every step", "both fences"]);
    lab.driver = Driver::Oclgrind;
    lab.gputape(&["check", "small/repro.tape"]).run().ok();
}
