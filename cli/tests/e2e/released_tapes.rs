//! Tapes that a released gputape wrote, which every later one must open whole and replay.

use crate::harness::{Lab, Run, TAPE};
use crate::i915::rig::{Rig, SKYLAKE};
use serde_json::json;
use std::fs;

#[test]
fn format_1_opencl() {
    let lab = Lab::new();
    fs::write(lab.path(TAPE), include_bytes!("../tapes/format-1.tape")).unwrap();
    assert_eq!(lab.info()["calls"], 59);
    lab.assert_complete(3);
    lab.assert_replays(3);
}

/// `expected` has its calls, submissions and results, and `command` is in its disassembly.
#[track_caller]
fn assert_opens_and_replays(lab: &Lab, tape: &[u8], expected: [u64; 3], command: &str) {
    fs::write(lab.path(TAPE), tape).unwrap();
    let (info, report) = (lab.info(), lab.replay(&["--json"]).run().ok().json());
    assert_eq!(info["complete"], true);
    assert_eq!(
        json!([info["calls"], report["submissions"], report["checks"]["match"]]),
        json!(expected)
    );
    assert!(lab.gputape(&["dump", TAPE, "--disasm"]).run().ok().stdout.contains(command));
}

#[test]
fn format_1_kgsl() {
    let tape = include_bytes!("../tapes/format-1-kgsl.tape");
    assert_opens_and_replays(&crate::kgsl::lab(), tape, [65, 12, 24], "CP_MEM_TO_MEM");
}

#[test]
fn format_1_i915() {
    let tape = include_bytes!("../tapes/format-1-i915.tape");
    assert_opens_and_replays(&Rig::new(SKYLAKE).lab, tape, [15, 2, 2], "XY_SRC_COPY_BLT");
}
