//! One table of faults by commands: each way of running a tape gives the same verdict on the same evidence.

use std::fs;

use crate::harness::{Driver, Fault, Lab, Run, Skip, TAPE, settings};

/// A program's exit status when the device lacks the feature that it is about.
const LACKS_FEATURE: i32 = 77;

/// The statuses that a command may give, as digits.
type Allowed = &'static str;

/// A variant of `verdicts.c`. With a baseline, the faulty driver must give 1.
struct Row {
    variant: &'static str,
    /// With no baseline.
    good: Allowed,
    faulty: Allowed,
    /// With one.
    settled: Allowed,
    convicted: Allowed,
    tolerance: Option<&'static str>,
}

fn row(variant: &'static str, good: Allowed, faulty: Allowed) -> Row {
    Row { variant, good, faulty, settled: "0", convicted: "1", tolerance: None }
}

/// The ways of running a tape against its own results.
const WAYS: [&[&str]; 7] = [
    &["replay", TAPE, "--junit", "junit.xml"],
    &["replay", TAPE, "--loop", "3"],
    &["replay", TAPE, "--build-options=-DUNUSED"],
    &["diff", TAPE],
    &["trim", TAPE, "--launches", "0..", "-o", "part.tape"],
    &["profile", TAPE],
    &["export", TAPE, "--to", "c", "-o", "c"],
];

impl Row {
    /// The order of atomics is one that a baseline may not have seen.
    fn racing(self) -> Row {
        Row { settled: "03", convicted: "13", ..self }
    }

    fn within(self, tolerance: &'static str) -> Row {
        Row { tolerance: Some(tolerance), ..self }
    }

    fn check(self) {
        let lab = Lab::new();
        let mut program = lab.program(&format!("verdicts {}", self.variant));
        let bare = program.run();
        if bare.status == LACKS_FEATURE && lab.driver.is_unknown() {
            return Skip::Hardware.because(&bare.stderr);
        }
        lab.record(&["--keep-results"][..usize::from(self.tolerance.is_some())], &program)
            .run()
            .ok();
        self.check_ways(&lab, 0, self.good, self.faulty);
        lab.gputape(&["baseline", TAPE]).run().ok();
        self.check_ways(&lab, 1, self.settled, self.convicted);
    }

    /// A plain replay runs in both rounds, and each other way in one.
    fn check_ways(&self, lab: &Lab, round: usize, good: Allowed, faulty: Allowed) {
        let tolerance: Vec<_> =
            self.tolerance.iter().flat_map(|bounds| ["--tolerance", bounds]).collect();
        for (number, way) in WAYS.into_iter().enumerate() {
            if number != 0 && !settings::has_turn(number + round, 2) {
                continue;
            }
            if way[0] == "export" {
                let _ = fs::remove_dir_all(lab.path("c"));
                lab.gputape(way).run().ok();
            }
            for (is_faulty, allowed) in [(false, good), (true, faulty)] {
                let _ = fs::remove_file(lab.path("part.tape"));
                let mut command = if way[0] == "export" { lab.make("c") } else { lab.gputape(way) };
                if is_faulty {
                    Fault::Define.inject(Driver::Default, &mut command);
                }
                let outcome = command.args(&tolerance).run();
                // An edit is away from the recording, so luck does not count for it.
                let is_edit =
                    way.contains(&"--build-options=-DUNUSED") && allowed.contains('0') && is_faulty;
                assert!(
                    allowed.contains(&outcome.status.to_string()) || is_edit && outcome.status == 3,
                    "{way:?} on the {} driver should give one of {allowed}:\n{outcome}",
                    if is_faulty { "faulty" } else { "good" }
                );
                if way[0] == "trim" {
                    assert_eq!(lab.path("part.tape").exists(), outcome.status == 0, "{outcome}");
                } else if way.contains(&"--junit") {
                    let report = fs::read_to_string(lab.path("junit.xml")).unwrap();
                    assert_eq!(report.contains("<failure"), outcome.status != 0, "{report}");
                }
            }
        }
        if !settings::has_turn(round, 2) {
            return;
        }
        // Here the good driver is the reference, and is all the evidence that is needed.
        let two_sides = |options| {
            lab.gputape(&["diff", TAPE, "--against-build-options", options]).args(&tolerance).run()
        };
        let (same, other) = (two_sides("-DUNUSED"), two_sides("-DFAULT=1"));
        assert!(same.status == 0 || same.status == 3 && good.contains('3'), "{same}");
        assert!(self.convicted.contains(&other.status.to_string()), "{other}");
    }
}

cases! {
    wrong_values: row("wrong", "0", "1");
    no_store: row("no-store", "0", "3");
    // On the recording's own device, fresh memory that holds zeros counts.
    no_store_of_zeros: row("no-zeros", "0", "03");
    no_store_to_shared_memory: row("no-store-shared", "0", "3");
    // Whether a pass can reproduce the padding depends on what the recorded memory held.
    wrong_beside_padding: row("padding", "03", "3");
    wrong_beside_a_clock: row("clock", "3", "1");
    sometimes_wrong: row("flaky", "0", "3");
    wrong_beside_addresses: row("address", "3", "3");
    wrong_and_jittering: row("jitter", "3", "3");
    wrong_and_jittering_within_a_tolerance: row("jitter", "0", "1").within("rel=1e-4");
    wrong_integers_under_a_tolerance: row("integers", "0", "1").within("1e-6");
    atomic_append: row("append", "03", "3").racing();
    atomic_sums: row("histogram", "0", "1");
    vectors_of_three: row("float3", "03", "3");
    memory_that_nothing_wrote: row("unwritten", "0", "1");
    out_of_order_queue_with_events: row("ordered", "0", "1");
    out_of_order_queue_without: row("unordered", "03", "3").racing();
    two_queues_with_an_event: row("two-queues", "0", "1");
}
