//! Part of an i915 tape.

use super::rig::Rig;
use crate::harness::{Run, number};

#[test]
fn the_last_submission_replays_alone() {
    needs_simulator!();
    for program in ["cases softpin", "gl", "opencl"] {
        let rig = Rig::with_both_levels(program);
        let last = number(&rig.lab.info()["submissions"]) - 1;
        rig.lab.trim_tape(&["--level", "kernel", "--launches", &format!("{last}..")]);
        let report = rig.replay("", &["--json"]).run().ok().json();
        assert_eq!(report["submissions"], 1, "{program}");
        if program == "cases softpin" {
            rig.replay("wrong=0", &[]).run().exits(1);
        }
    }
}

#[test]
fn a_flight_recording_shows_the_device_the_last_of_what_it_saw() {
    needs_simulator!();
    let rig = Rig::new(super::rig::SKYLAKE);
    rig.record(&crate::flight::LAST, "flight 150").run().ok();
    let report = rig.replay("", &["--json"]).run().ok().json();
    assert!((2..=108).contains(&number(&report["submissions"])), "{report}");
    assert!(rig.log("recorded").ends_with(&rig.log("replayed")));
    rig.assert_notices_wrong_results();
}
