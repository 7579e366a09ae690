//! `diff A B`, and the error at every launch.

use crate::harness::{Lab, Outcome, Run, TAPE, assert_contains, list};
use serde_json::{Value, json};

/// Compares the lab's tape with one of another command line.
fn diff(lab: &Lab, line: &str, options: &[&str]) -> Outcome {
    lab.around(&["record", "-o", "second.tape"], &lab.program(line)).run().ok();
    lab.gputape(&["diff", TAPE, "second.tape"]).args(options).run()
}

fn pick(items: &Value, keys: &[&str]) -> Value {
    list(items)
        .iter()
        .map(|item| keys.iter().map(|key| item[key].clone()).collect::<Value>())
        .collect()
}

#[test]
fn changes_are_listed_and_the_launch_at_which_results_part_is_named() {
    let lab = Lab::with_tape("inside layers");
    let of = |change, status| {
        diff(&lab, &format!("inside layers {change}"), &["--json"]).exits(status).json()
    };
    let first =
        |report: &Value| pick(&json!([report["first"]]), &["launch", "parameter", "inputs"]);

    let same = of("none", 0);
    assert_eq!(json!([same["changes"], same["first"]]), json!([[], null]));
    assert_eq!(
        list(&same["times"]).iter().map(|it| &it["launches"]).collect::<Vec<_>>(),
        [&json!([2, 2]); 2]
    );

    let scalar = of("scalar", 1);
    let keys = ["kind", "launch", "parameter", "reference", "against"];
    assert_eq!(pick(&scalar["changes"], &keys), json!([["argument", 2, "by", 3.0, 3.5]]));
    assert_eq!(first(&scalar), json!([[2, "y", []]]));

    let data = of("data", 1);
    assert_eq!(json!([data["changes"], first(&data)]), json!([[], [[0, "y", ["x"]]]]));

    let added = of("launch", 0);
    assert_eq!(
        pick(&added["changes"], &["kind", "against_launch", "count"]),
        json!([["added", 1, 2]])
    );
    assert_eq!(
        pick(&of("options", 0)["changes"], &["kind", "against"]),
        json!([["options", "-DUNUSED"]])
    );
    let text = diff(&lab, "inside layers source", &[]).exits(1).stdout;
    assert_contains(&text, &["+#define TWIST 0.5f", "DIFFERS launch 0", "still the same"]);
}

#[test]
fn a_change_in_rounding_alone_passes_with_a_tolerance() {
    let lab = Lab::with_tape("inside layers");
    assert_contains(&diff(&lab, "inside layers slightly", &[]).exits(3).stdout, &["--tolerance"]);
    lab.gputape(&["diff", TAPE, "second.tape", "--tolerance", "rel=1e-4"]).run().ok();
}

#[test]
fn a_removed_launch_is_told_from_its_namesakes_and_what_it_wrote_is_missed() {
    let lab = Lab::with_tape("inside sum");
    let of = |change| {
        let report = diff(&lab, &format!("inside sum {change}"), &["--json"]).exits(1).json();
        let first = pick(&json!([report["first"]]), &["launch", "parameter"]);
        (pick(&report["changes"], &["kind", "launch"]), first)
    };
    assert_eq!(of("uncleared"), (json!([["removed", 0]]), json!([[1, "y"]])));
    assert_eq!(of("fewer"), (json!([["removed", 3]]), json!([[4, "y"]])));
    assert_contains(
        &diff(&lab, "inside sum fused", &[]).ok().stderr,
        &["only what they read back"],
    );
}

#[test]
fn errors_that_add_up_do_not_pass_and_show_in_every_frame() {
    let options = ["--tolerance", "rel=1e-3", "--errors", "--json"];
    let report =
        diff(&Lab::with_tape("inside frames"), "inside frames off", &options).exits(1).json();
    assert_eq!(report["first"]["name"], "clEnqueueReadBuffer", "{report}");
    assert_eq!(pick(&report["errors"], &["count"]), json!(vec![[63]; 30]));
}

#[test]
fn another_format_of_an_image_is_a_change_and_no_race() {
    let report = diff(&Lab::with_tape("inside kinds rgba"), "inside kinds bgra", &["--json"]);
    let changes = pick(&report.exits(1).json()["changes"], &["parameter", "against"]);
    assert_eq!(changes, json!([["picture", "8x4x1 CL_BGRA CL_UNORM_INT8"]]));
}

#[test]
fn addresses_and_threads_make_no_difference() {
    for line in ["inside svm", "inside stray-padding", "turns"] {
        let lab = Lab::with_tape(line);
        assert_eq!(diff(&lab, line, &["--json"]).ok().json()["changes"], json!([]), "{line}");
    }
}

#[test]
fn data_that_a_kernel_leaves_as_it_is_is_a_result() {
    let report = diff(&Lab::with_tape("inside untouched a"), "inside untouched b", &["--json"]);
    assert_eq!(report.exits(1).json()["first"]["elements"][0]["index"], 40);
    diff(&Lab::with_tape("inside stray-padding a"), "inside stray-padding b", &[]).exits(1);
}

#[test]
fn an_error_is_followed_through_every_launch() {
    let lab = Lab::with_tape("inside layers");
    let options = ["diff", TAPE, "--errors", "--json", "--against-build-options", "-DTWIST=0.21f"];
    let drivers = lab.gputape(&options).run().exits(1).json();
    let tapes = diff(&lab, "inside layers scalar", &["--errors", "--json"]).exits(1).json();
    let percent = |report: &Value| {
        let errors = list(&report["errors"]).iter().map(|it| it["relative"].as_f64().unwrap());
        errors.map(|error| (error * 100.0).round() as u8).collect::<Vec<_>>()
    };
    assert_eq!([percent(&drivers), percent(&tapes)], [[21, 10, 33, 15], [0, 0, 17, 8]]);
    lab.gputape(&["diff", TAPE, "--errors"]).run().refuses(2, &["two sides"]);
}

#[test]
fn tapes_with_nothing_in_common_are_refused_with_their_kernels() {
    let lab = Lab::with_tape("inside layers");
    diff(&lab, "simple", &[])
        .refuses(2, &["run.tape launches map, scale", "second.tape launches advance"]);
}
