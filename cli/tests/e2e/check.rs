//! `check`: each kind of fault is put down to its launch, its argument and its element.

use crate::harness::{Case, Driver, Lab, Outcome, Run, Skip, TAPE, assert_contains, compile, list};
use serde_json::{Value, json};

fn check(lab: &Lab, options: &[&str]) -> Outcome {
    lab.gputape(&["check", TAPE]).args(options).run()
}

fn places(report: &Value) -> Value {
    let place = |it: &Value| json!([it["kind"], it["launch"], it["parameter"], it["element"]]);
    list(&report["findings"]).iter().map(place).collect()
}

fn assert_finds(cases: &[(&str, Value)]) {
    for (variant, expected) in cases {
        let lab = Lab::with_tape(&format!("inside {variant}"));
        let report = check(&lab, &["--json"]).exits(1).json();
        assert_eq!(&places(&report), expected, "{variant}: {report}");
        assert_eq!(report["first"], report["findings"][0]);
    }
}

#[test]
fn a_nan_or_an_infinity_is_put_down_to_the_launch_that_made_it() {
    assert_finds(&[
        ("nan", json!([["nan", 1, "y", 0]])),
        ("inf", json!([["inf", 1, "y", 50]])),
        ("inf-to-nan", json!([["inf", 1, "y", 50], ["nan", 2, "y", 50]])),
        ("given-nan", json!([["nan", 0, "x", 9]])),
        ("cast", json!([["nan", 0, "y", 0], ["inf", 0, "y", 3]])),
        // Its maximum starts from `-INFINITY`, which is not where the result's comes from.
        ("from_top", json!([["inf", 0, "y", 0]])),
        ("weigh", json!([["nan", 0, "y", 84]])),
        ("masked-and-nan", json!([["nan", 3, "y", 0]])),
        // The NaN of launch 0 is masked, and launch 2 makes others out of the mask.
        ("nan-beside-mask", json!([["nan", 2, "y", 1]])),
        // It writes over harmless NaNs that have the same bits.
        ("nan-again", json!([["nan", 2, "y", 0]])),
    ]);
}

#[test]
fn a_launch_that_writes_the_same_bytes_again_is_plotted() {
    let lab = Lab::with_tape("inside nan-again");
    lab.gputape(&["report", TAPE, "--check", "-o", "run.html"]).run().ok();
    let page = std::fs::read_to_string(lab.path("run.html")).unwrap();
    let values = page.split_once(r#""values":[{"#).map(|it| format!("[{{{}", it.1)).unwrap();
    let values: Value =
        serde_json::Deserializer::from_str(&values).into_iter().next().unwrap().unwrap();
    assert_eq!(json!([values[2]["nan"], values[2]["range"]]), json!([5, values[0]["range"]]));
}

#[test]
fn an_access_past_either_end_is_found() {
    assert_finds(&[
        ("past-end", json!([["overflow", 0, "y", 64]])),
        ("before-start", json!([["overflow", 0, "y", -1]])),
        ("past-part", json!([["overflow", 0, "y", 64]])),
        ("copy-past-end", json!([["overflow", 0, "y", 63]])),
        ("copy-before-start", json!([["overflow", 0, "y", -1]])),
        ("cap-past-end", json!([["overflow", 0, "y", 63]])),
        ("into-input", json!([["overflow", 0, "y", 64]])),
        ("read-past-end", json!([["uninitialised", 0, "x", 64]])),
    ]);
}

#[test]
fn unwritten_memory_is_found_and_can_be_declared_free() {
    assert_finds(&[
        ("adds-on", json!([["uninitialised", 1, "y", 0]])),
        ("copy-unwritten", json!([["uninitialised", 0, "y", 0]])),
        ("paint", json!([["uninitialised", 0, "y", 0]])),
        ("leaves-out", json!([["uninitialised", 0, "y", 64]])),
        ("times-zero", json!([["uninitialised", 0, "y", 0]])),
        ("unwritten-times-zero", json!([["uninitialised", 0, "x", 0]])),
        // Its first result is an unwritten number plus zero, which looks as if it had been left alone.
        ("offset", json!([["uninitialised", 0, "x", 0]])),
        ("transpose", json!([["uninitialised", 0, "y", 2]])),
    ]);
    // Another driver may survive a wild index.
    if !Driver::Default.is_unknown() {
        assert_finds(&[("look_up", json!([["uninitialised", 0, "x", 60]]))]);
    }
    let lab = Lab::with_tape("inside leaves-out");
    assert_contains(&check(&lab, &[]).exits(1).stdout, &["UNINITIALISED launch 0", "buffer#2"]);
    check(&lab, &["--free", "buffer#2"]).ok();
    check(&lab, &["--local-size", "7"]).refuses(2, &["launch 0", "CL_INVALID_WORK_GROUP_SIZE"]);
    check(&lab, &["--free", "buffer#9"]).refuses(2, &["buffer#9"]);
}

#[test]
fn a_result_that_may_have_room_to_spare_gets_a_remark() {
    for (variant, parts) in [
        ("few-items", ["launch 0", "256 elements", "192"]),
        ("copy", ["launch 1", "64 elements", "48"]),
    ] {
        assert_contains(
            &check(&Lab::with_tape(&format!("inside {variant}")), &[]).ok().stderr,
            &parts,
        );
    }
}

#[test]
fn a_missing_barrier_is_a_race_though_every_run_gives_the_same() {
    // The second is a stencil in place, on data so smooth that the race passes for rounding.
    for (variant, launch, element) in [("race", 1, 0), ("diffuse", 0, 1)] {
        let report =
            check(&Lab::with_tape(&format!("inside {variant}")), &["--json"]).exits(1).json();
        // On a GPU it shows where the work-items that run in lockstep end.
        let element = if Driver::Default.is_unknown() {
            &report["first"]["element"]
        } else {
            &json!(element)
        };
        assert_eq!(places(&report), json!([["race", launch, "y", element]]), "{report}");
    }
}

#[test]
fn a_sum_without_atomics_is_a_race_though_any_order_gives_the_same() {
    assert_finds(&[
        ("lost-update", json!([["race", 0, "counts", 0]])),
        ("group_sum", json!([["race", 0, "y", 0]])),
    ]);
    // A macro makes this kernel's head, so only its grid can be cut. That shows nothing in lockstep.
    for variant in ["row-sum", "row-in-one-group"].iter().filter(|_| !Driver::Default.is_unknown())
    {
        assert_finds(&[(variant, json!([["race", 0, "y", 0]]))]);
    }
    // With a barrier between them, two work-items may add to one place.
    check(&Lab::with_tape("inside in_turns"), &[]).ok();
}

/// Only a real GPU can show that the waits expose a race. This shows that they build, and hide or invent none.
#[test]
fn a_device_that_calls_itself_a_gpu_gets_the_same_verdicts() {
    if Driver::Default.is_unknown() {
        return Skip::Hardware.because("this device has the waits anyway, if it needs them");
    }
    for (variant, expected) in
        [("race", json!([["race", 1, "y", 0]])), ("sound", json!([])), ("in_turns", json!([]))]
    {
        let mut lab = Lab::with_tape(&format!("inside {variant}"));
        lab.set("LD_LIBRARY_PATH", compile::phone_driver());
        lab.set("PHONE_GPU", "1");
        assert_eq!(places(&check(&lab, &["--json"]).json()), expected);
    }
}

#[test]
fn what_reaches_no_result_is_no_finding() {
    let report = check(&Lab::with_tape("inside sound"), &["--json"]).ok().json();
    assert_eq!(
        json!([report["first"], report["verdict"], report["launches"]]),
        json!([null, "match", 9])
    );
    check(&Lab::with_tape("inside unread-half"), &[]).ok();
}

#[test]
fn an_infinity_in_shared_memory_is_not_taken_for_an_upload() {
    let Some(lab) = Case::new("inside shared", 2).record() else { return };
    assert_eq!(places(&check(&lab, &["--json"]).exits(1).json()), json!([["inf", 1, "y", 50]]));
}

#[test]
fn what_looks_like_nan_in_a_binary_with_no_types_is_a_doubt() {
    if Driver::Default.is_unknown() {
        return Skip::Hardware.because("another driver may keep types in its binaries");
    }
    let lab = Lab::new();
    lab.program("binary save").run().ok();
    lab.record(&[], &lab.program("binary load nan")).run().ok();
    assert_contains(&check(&lab, &[]).exits(3).stdout, &["--type float"]);
    check(&lab, &["--type", "float"]).exits(1);
    check(&lab, &["--type", "uint"]).ok();
}

#[test]
fn a_mask_that_is_read_back_gets_only_a_remark() {
    assert_contains(&check(&Lab::with_tape("inside mask"), &[]).ok().stderr, &["look intended"]);
}

#[test]
fn copies_and_fills_of_every_kind_work_between_guard_zones() {
    for line in ["rectangles padded", "deprecated", "sub_buffers to-parent"] {
        let Some(lab) = Case::new(line, 0).record() else { continue };
        check(&lab, &[]).ok();
    }
}

#[test]
fn oclgrinds_reports_get_their_launches_arguments_and_lines() {
    needs!("oclgrind");
    let first = |line| {
        let mut lab = Case::new(line, 0).record().expect("any driver runs it");
        lab.driver = Driver::Oclgrind;
        check(&lab, &["--json"]).exits(1).json()["first"].take()
    };
    let over = first("inside past-end");
    assert_eq!(
        json!([over["kind"], over["arg"], over["element"], over["lines"][0]["line"]]),
        json!(["overflow", 1, 64, 7])
    );
    let race = first("inside race");
    assert_eq!(json!([race["kind"], race["launch"]]), json!(["race", 1]));
    assert_contains(&race["lines"].to_string(), &["shared[I] = y[I];", "y[I] = shared[63 - I];"]);
}
