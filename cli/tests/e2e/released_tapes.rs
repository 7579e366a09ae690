//! Tapes that a released gputape wrote, which every later one must open whole and replay.

use crate::harness::{Lab, TAPE};

#[test]
fn format_1() {
    let lab = Lab::new();
    std::fs::write(lab.path(TAPE), include_bytes!("../tapes/format-1.tape")).unwrap();
    assert_eq!(lab.info()["calls"], 59);
    lab.assert_complete(3);
    lab.assert_replays(3);
}
