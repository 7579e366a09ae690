//! What `replay` says when a driver computes something else.

use crate::harness::{Case, Fault, Lab, Run, assert_contains, line_with, list, number};

cases! {
    last_byte_of_an_odd_size: Case::new("odd_size 1001", 1);
    last_byte_of_a_large_odd_size: Case::new("odd_size 1048579", 1);
    only_byte: Case::new("odd_size 1", 1);
}

fn with_results(program: &str) -> Lab {
    let lab = Lab::new();
    lab.record(&["--keep-results"], &lab.program(program)).run().ok();
    lab
}

#[test]
fn each_read_back_is_one_check() {
    let lab = Lab::with_tape("two_kernels");
    assert_eq!(lab.replay(&["--json"]).run().ok().json()["checks"]["match"], 2);
    line_with(&lab.replay(&[]).run().ok().stdout, &["2", "match"]);
}

/// The kernel to blame is not the last one launched.
#[test]
fn difference_names_the_call_the_object_and_the_kernel() {
    let lab = Lab::with_tape("two_kernels");
    let calls = lab.calls(&[]);
    let buffer =
        calls.iter().rfind(|call| call["name"] == "clCreateBuffer").unwrap()["result"].clone();

    let report = lab.faulty_replay(Fault::Define, &["--json"]).run().exits(1).json();
    assert_eq!(report["checks"]["match"], 1, "{report}");
    assert_eq!(report["checks"]["differ"], 1, "{report}");
    let [difference] = list(&report["differences"]) else { panic!("{report}") };
    assert_eq!(number(&difference["call"]) as usize, calls.len() - 1);
    assert_eq!(difference["name"], "clEnqueueReadBuffer");
    assert_eq!(difference["object"], buffer);
    assert_eq!(difference["kernel"], "advance");

    let text = lab.faulty_replay(Fault::Define, &[]).run().exits(1).stdout;
    assert_contains(&text, &["clEnqueueReadBuffer", buffer.as_str().unwrap(), "advance"]);
    assert!(!text.contains("carry"), "{text}");
}

#[test]
fn kernel_is_blamed_through_an_alias() {
    for program in ["sub_buffers to-parent", "sub_buffers to-child", "image_from_buffer 1d"] {
        let lab = Lab::with_tape(program);
        let report = lab.faulty_replay(Fault::Define, &["--json"]).run().exits(1).json();
        assert_eq!(report["differences"][0]["kernel"], "advance", "{program}: {report}");
    }
}

#[test]
fn status_that_differs_fails_the_replay() {
    let lab = Lab::with_tape("dies return");
    let text = lab.faulty_replay(Fault::Status, &[]).run().exits(1).stdout;
    assert_contains(&text, &["clFlush", "CL_SUCCESS", "CL_OUT_OF_RESOURCES"]);
    let report = lab.faulty_replay(Fault::Status, &["--json"]).run().exits(1).json();
    assert_eq!(report["checks"]["differ"], 0, "checks count results in memory only");
}

#[test]
fn kept_results_give_the_first_offset_and_both_values() {
    let lab = with_results("odd_size 1001");
    lab.assert_replays(1);
    let report = lab.faulty_replay(Fault::Define, &["--json"]).run().exits(1).json();
    let difference = &report["differences"][0];
    assert_eq!(difference["offset"], 1000, "{report}");
    for (key, value) in [("recorded", 40), ("replayed", 41)] {
        let shown = difference[key].to_string();
        let spellings = [format!("{value}"), format!("{value:x}")];
        assert!(spellings.iter().any(|spelling| shown.contains(spelling)), "{report}");
    }
    assert_contains(&lab.faulty_replay(Fault::Define, &[]).run().exits(1).stdout, &["1000"]);
}

/// The fault moves 1024 by three steps of `ulp`. Each kind of tolerance is tried just above that
/// and just below.
#[track_caller]
fn check_tolerances(variant: &str, ulp: f64, prefix: &str) -> Lab {
    let lab = with_results(&format!("floats {variant}"));
    lab.assert_notices(Fault::Define, 1);
    for (steps, status) in [(4.0, 0), (2.0, 1)] {
        let absolute = steps * ulp;
        for limit in [
            format!("ulp={steps}"),
            format!("abs={absolute:e}"),
            format!("rel={:e}", absolute / 1024.0),
        ] {
            let options = ["--json", "--tolerance", &format!("{prefix}{limit}")];
            let report = lab.faulty_replay(Fault::Define, &options).run().exits(status).json();
            assert_eq!(report["checks"]["differ"], status, "{report}");
            assert_eq!(report["checks"]["match"], 1 - status, "{report}");
        }
    }
    lab
}

const FLOAT_ULP: f64 = 1024.0 * f32::EPSILON as f64;

#[test]
fn tolerance_for_half() {
    check_tolerances("half", 1.0, "");
}

#[test]
fn tolerance_for_float() {
    let lab = check_tolerances("float", FLOAT_ULP, "");
    // Meeting any one of several limits is enough.
    lab.faulty_replay(Fault::Define, &["--tolerance", "abs=1e-9,rel=1e-12,ulp=3"]).run().ok();
}

#[test]
fn tolerance_for_double() {
    check_tolerances("double", 1024.0 * f64::EPSILON, "");
}

#[test]
fn tolerance_for_an_image_of_floats() {
    check_tolerances("image", FLOAT_ULP, "");
}

#[test]
fn tolerance_for_a_type_that_the_user_names() {
    let lab = check_tolerances("bits", FLOAT_ULP, "type=float,");
    // Unless told, integers are exact.
    lab.faulty_replay(Fault::Define, &["--tolerance", "ulp=4"]).run().exits(1);
}

#[test]
fn tolerance_needs_kept_results() {
    let lab = Lab::with_tape("floats float");
    lab.replay(&["--tolerance", "ulp=4"]).run().refuses(2, &["--keep-results"]);
}
