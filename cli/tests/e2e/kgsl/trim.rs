//! Part of a KGSL tape, and a KGSL tape on new inputs.

use super::{client, recorded, recorded_log, replayed};
use crate::harness::{Run, TAPE, list, number};
use std::fs;

#[test]
fn a_trim_and_a_window_show_the_device_what_it_saw_then() {
    let lab = recorded("like_opencl");
    let whole = recorded_log(&lab);
    let lines: Vec<_> = whole.lines().collect();
    let each = lines.len() / 12;
    lab.trim_tape(&["--launches", "5..9"]);
    let trimmed = replayed(&lab, &[]);
    lab.record(&["--launches", "5..9"], &client(&lab, "like_opencl")).run().ok();
    for (report, log) in [trimmed, replayed(&lab, &[])] {
        assert_eq!(report["submissions"], 4);
        assert!(number(&report["checks"]["match"]) >= 4, "{report}");
        assert_eq!(log.lines().collect::<Vec<_>>(), lines[5 * each..9 * each]);
    }
    lab.gputape(&["trim", TAPE, "--launches", "4..", "-o", "part.tape"])
        .run()
        .refuses(2, &["4 submissions"]);
}

#[test]
fn a_new_input_gives_a_new_output() {
    let lab = recorded("like_opencl");
    // The program writes the input anew before each third launch.
    lab.trim_tape(&["--launches", "0..3"]);
    let info = lab.info();
    let data = |key: &str| {
        number(&list(&info[key]).iter().find(|port| port["bytes"] == 16384).unwrap()["index"])
    };
    fs::write(lab.path("in"), 7u32.to_le_bytes()).unwrap();
    lab.replay(&[
        "--input",
        &format!("{}=in", data("inputs")),
        "--output",
        &format!("{}=out", data("outputs")),
        "--loop",
        "2",
    ])
    .run()
    .ok();
    let out = fs::read(lab.path("out")).unwrap();
    assert_eq!(out[8192..8204], [7u32, 14, 21].map(u32::to_le_bytes).concat());
}

#[test]
fn a_flight_recording_shows_the_device_the_last_of_what_it_saw() {
    let lab = super::lab();
    let mut record = lab.record(&crate::flight::LAST, &client(&lab, "flight 150"));
    record.env("KGSL_SIM_LOG", "recorded.log").run().ok();
    let (report, log) = replayed(&lab, &[]);
    assert!((2..=54).contains(&number(&report["submissions"])), "{report}");
    assert!(recorded_log(&lab).ends_with(&log));
    lab.replay(&[]).env("KGSL_SIM_FAULTS", "wrong").run().exits(1);
}
