//! Derived metrics, repeats, and the forms of output.

use super::{column, profile};
use crate::harness::{Lab, Run, TAPE, line_with, number};
use serde_json::json;
use std::fs;

#[test]
fn a_file_defines_metrics() {
    let lab = Lab::with_tape("traffic");
    let text = "\u{feff}half = 'work_items / 2'\r\nnever = '1 / (half - 50)'\r\n[more]\r\nexpression = \"max(half, 100) + 0.5\"\r\nunit = 'x'\r\n";
    fs::write(lab.path("own.toml"), text).unwrap();
    let found = profile(
        &lab,
        &["--metrics", "own.toml", "--counters", "more,never,device_time", "--repeat", "3"],
    );
    assert_eq!(column(&found, "more"), json!([512.5, 100.5]));
    let second = &found["launches"][1];
    assert_eq!(second["unavailable"]["never"], "it divides by zero");
    let (spread, median) =
        (&second["spread"]["device_time"], number(&second["counters"]["device_time"]));
    assert!((number(&spread["min"])..=number(&spread["max"])).contains(&median));
    assert_eq!(found["consistent"], true);
}

#[test]
fn a_mistake_has_its_position() {
    let lab = Lab::with_tape("simple");
    for (text, message) in [
        ("\na = \"1 + * 2\"", "own.toml:2:10: expected a counter"),
        ("a = '2 * wrok_items'", "own.toml:1:10: there is no counter or metric called wrok_items"),
        ("a = 'b'\nb = '1 + a'", "own.toml:2:10: a is defined in terms of itself"),
        ("[a]\nexpr = '1'", "own.toml:2:1: expected `expression`"),
        ("a = 1 +", "own.toml:1:"),
    ] {
        fs::write(lab.path("own.toml"), text).unwrap();
        lab.gputape(&["profile", TAPE, "--metrics", "own.toml", "--counters", "a"])
            .run()
            .refuses(2, &[message]);
    }
}

#[test]
fn tables() {
    let lab = Lab::with_tape("traffic");
    let summary = lab.gputape(&["profile", TAPE]).run().ok().stdout;
    line_with(&summary, &["kernel", "launches", "device time", "median", "p99"]);
    line_with(&summary, &["copy", "1000 B"]);
    line_with(&summary, &["idle for"]);
    let csv = lab
        .gputape(&["profile", TAPE, "--csv", "--counters", "work_items,calls"])
        .run()
        .ok()
        .stdout;
    assert!(csv.starts_with("launch,kernel,work_items,calls,unavailable\n0,add,1024,,"), "{csv}");
}
