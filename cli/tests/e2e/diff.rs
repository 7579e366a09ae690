//! `diff`, and its reproducer.

use crate::harness::{
    Case, Driver, Lab, Outcome, Run, Skip, TAPE, assert_contains, list, number, settings, texts,
};
use serde_json::{Value, json};
use std::fs;

fn diff(lab: &Lab, options: &[&str]) -> Outcome {
    lab.gputape(&["diff", TAPE, "--json"]).args(options).run()
}

fn place(finding: &Value) -> Value {
    json!([finding["launch"], finding["kernel"], finding["arg"], finding["kind"]])
}

#[test]
fn one_faulty_launch_among_hundreds_is_named_and_reproduced() {
    let lab = Lab::with_tape("long_run");
    let equal = diff(&lab, &["-o", "repro"]).ok().json();
    assert_eq!((&equal["first"], &equal["launches"]), (&Value::Null, &400.into()));
    assert!(!lab.path("repro").exists());

    let first = &diff(&lab, &["--against-build-options", "-DFAULT=1", "-o", "repro"])
        .exits(1)
        .json()["first"];
    assert_eq!(place(first), json!([257, "stir", 2, "differs"]));
    let [element] = list(&first["elements"]) else { panic!("{first}") };
    assert_eq!(
        (&element["index"], &first["type"], &first["max_abs"]),
        (&9.into(), &"uint".into(), &1.0.into())
    );
    assert_eq!(number(&element["against"]), number(&element["reference"]) + 1);

    lab.assert_part_replays("repro/repro.tape", 1);
    lab.gputape(&["replay", "repro/repro.tape", "--build-options", "-DFAULT=1"]).run().exits(1);
    lab.make("repro").run().ok();
    assert_contains(
        &lab.make("repro").args(["--options", "-DFAULT=1"]).run().exits(1).stdout,
        &["element 9"],
    );
    assert_contains(
        &fs::read_to_string(lab.path("repro/report.txt")).unwrap(),
        &["reference:", "-DFAULT=1", "launch 257"],
    );
}

#[test]
fn all_lists_each_faulty_kernel_and_none_that_only_passes_a_fault_on() {
    let lab = Lab::with_tape("long_run");
    let report = diff(&lab, &["--against-build-options", "-DFAULT=2", "--all"]).exits(1).json();
    assert_eq!(
        (&report["kernels"], &report["rounding"][0]["kernel"]),
        (&json!(["stir"]), &"halve".into())
    );
    assert_eq!(
        texts(list(&report["findings"]), "kernel").iter().filter(|name| **name == "stir").count(),
        1
    );
    let within = |bounds| {
        diff(&lab, &["--against-build-options", "-DFAULT=2", "--all", "--tolerance", bounds])
            .exits(1)
            .json()
    };
    assert_eq!(within("ulp=0")["kernels"], json!(["halve", "stir"]));
    assert_eq!(within("ulp=2")["kernels"], json!(["stir"]));
}

#[test]
fn a_crash_a_hang_and_a_failed_build_are_findings() {
    let lab = Lab::with_tape("long_run");
    if lab.driver.is_unknown() {
        return Skip::Hardware.because("a GPU is not made to crash or hang");
    }
    let crashed = diff(&lab, &["--against-build-options", "-DFAULT=3", "--all", "-o", "repro"])
        .exits(1)
        .json();
    assert_eq!(
        (place(&crashed["first"]), &crashed["launches"]),
        (json!([257, "stir", null, "crash"]), &400.into())
    );
    lab.assert_part_replays("repro/repro.tape", 1);
    // A first run fills the driver's cache, so that only the hang takes long.
    let failed = diff(&lab, &["--against-build-options", "-DFAULT=+"]).exits(1).json();
    assert_eq!(place(&failed["first"]), json!([0, "carry", null, "failure"]));
    lab.trim_tape(&["--launches", "257..258"]);
    let hung = diff(&lab, &["--build-options", "-DFAULT=4", "--timeout", "15"]).exits(1).json();
    assert_eq!(
        (place(&hung["first"]), &hung["first"]["side"]),
        (json!([0, "stir", null, "hang"]), &"reference".into())
    );
}

#[test]
fn a_race_is_no_disagreement_and_hides_none() {
    let Some(lab) = Case::new("unstable atomics", 2).record() else { return };
    let report = diff(&lab, &["--against", "0"]).json();
    assert!(report["first"].is_null(), "{report}");
    // On one core the order may be the same every time.
    let mut races = list(&report["races"]).iter().chain(list(&report["unstable"]));
    assert!(races.all(|race| race["kernel"] == "race" && race["arg"] == 1), "{report}");
    let report = diff(&lab, &["--against-build-options", "-DFAULT=1"]).exits(1).json();
    assert_eq!(place(&report["first"]), json!([1, "advance", 0, "differs"]));
}

#[test]
fn a_side_that_cannot_start_is_named() {
    let lab = Lab::with_tape("simple");
    diff(&lab, &["--against", "no such card"]).refuses(2, &["against side", "no such card"]);
    diff(&lab, &["--env", "OCL_ICD_VENDORS=/nowhere"]).refuses(2, &["reference side"]);
    diff(&lab, &["--env", "nothing"]).exits(2);
}

#[test]
fn the_clfft_disagreement_between_two_pocls() {
    needs!("pocl-7");
    let mut lab = Lab::new();
    if lab.driver.is_unknown() {
        return Skip::Hardware.because("it is about PoCL");
    }
    let mut clfft = lab.command(settings::installed("clFFT-client"));
    lab.record(&[], clfft.args(["-c", "-x", "1024", "-p", "1"])).run().ok();
    let newer = format!("OCL_ICD_VENDORS={}", Driver::Pocl7.icd_folder().display());
    let report = diff(&lab, &["--against-env", &newer, "--tolerance", "abs=1e-3", "-o", "repro"])
        .exits(1)
        .json();
    assert_eq!(
        (&report["first"]["launch"], &report["first"]["kernel"]),
        (&0.into(), &"fft_fwd".into())
    );
    assert_contains(&fs::read_to_string(lab.path("repro/report.txt")).unwrap(), &["3.1", "7.1"]);
    lab.make("repro").run().ok();
    lab.driver = Driver::Pocl7;
    lab.make("repro").args(["--tolerance", "1e-3"]).run().exits(1);
}
