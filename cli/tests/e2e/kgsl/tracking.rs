//! `record --track-writes`.

use super::{client, lab, recorded_log, replayed};
use crate::harness::{Run, TAPE, number};

#[test]
fn the_device_sees_the_same_and_what_the_program_looked_at_is_checked() {
    let lab = lab();
    let mut record = lab.record(&["--track-writes"], &client(&lab, "large"));
    assert_eq!(record.env("KGSL_SIM_LOG", "recorded.log").run().ok().stdout, "4304\n");
    let (report, log) = replayed(&lab, &[]);
    assert_eq!(log, recorded_log(&lab));
    assert!(number(&report["checks"]["match"]) >= 4, "{report}");
    // No result is uploaded in place of being computed, whichever submission gets it wrong.
    for submission in 0..6 {
        lab.replay(&[]).env("KGSL_SIM_FAULTS", format!("wrong@{submission}")).run().exits(1);
    }
    let notes = lab.gputape(&["dump", TAPE, "--notes", "--name", "gpu.watched"]).run().ok();
    assert!(notes.stdout.contains("[0, 65536]"), "nothing was guarded\n{notes}");
    lab.gputape(&["trim", TAPE, "--launches", "2..3", "-o", "part.tape"])
        .run()
        .refuses(2, &["--track-writes"]);
}

#[test]
fn a_real_fault_ends_the_program_as_it_would_have() {
    let lab = lab();
    for (line, status) in [("large handler", libc::SIGSEGV), ("large crash", 128 + libc::SIGSEGV)] {
        let bare = client(&lab, line).run().exits(status);
        let recorded = lab.record(&["--track-writes"], &client(&lab, line)).run().exits(status);
        assert_eq!(recorded.stdout, bare.stdout);
    }
}
