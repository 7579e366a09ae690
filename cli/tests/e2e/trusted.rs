//! What a verdict says, what settles one, and what is refused so that no output is silently wrong.

use std::fs;

use crate::harness::{Driver, Fault, Lab, Outcome, Run, TAPE, assert_contains, line_with, list};

fn recorded(variant: &str) -> Lab {
    Lab::with_tape(&format!("verdicts {variant}"))
}

fn run(lab: &Lab, line: &str) -> Outcome {
    lab.gputape(&line.split(' ').collect::<Vec<_>>()).run()
}

fn run_faulty(lab: &Lab, line: &str) -> Outcome {
    let mut command = lab.gputape(&line.split(' ').collect::<Vec<_>>());
    Fault::Define.inject(lab.driver, &mut command);
    command.run()
}

#[test]
fn a_doubt_names_the_result_its_cause_and_the_command_that_settles_it() {
    let lab = recorded("no-store");
    let text = run_faulty(&lab, "replay run.tape").exits(3).stdout;
    line_with(
        &text,
        &[
            "INCONCLUSIVE",
            "clEnqueueReadBuffer of buffer#1",
            "fresh memory",
            "gputape baseline run.tape",
        ],
    );
    let report = run_faulty(&lab, "replay run.tape --json").exits(3).json();
    assert_eq!(
        (&report["verdict"], &report["unstable"][0]["kind"]),
        (&"inconclusive".into(), &"uninitialised".into())
    );
    assert_eq!(report["checks"], serde_json::json!({ "match": 0, "differ": 0, "unstable": 1 }));
    run_faulty(&lab, "replay run.tape --no-check").ok();
}

#[test]
fn of_several_tapes_a_difference_comes_first_then_a_failure_then_a_doubt() {
    let lab = recorded("no-store");
    for (name, variant) in [("wrong.tape", "wrong"), ("right.tape", "overrun")] {
        fs::copy(recorded(variant).path(TAPE), lab.path(name)).unwrap();
    }
    run_faulty(&lab, "replay run.tape missing.tape wrong.tape").exits(1);
    run_faulty(&lab, "replay run.tape missing.tape").exits(2);
    run_faulty(&lab, "replay run.tape run.tape").exits(3);
}

#[test]
fn nothing_checked_is_inconclusive() {
    let lab = recorded("prints");
    assert_contains(
        &run(&lab, "replay run.tape").exits(3).stdout,
        &["nothing was checked", "--no-check"],
    );
    run(&lab, "replay run.tape --no-check").ok();
    lab.record(&["--calls-only"], &lab.program("verdicts wrong")).run().ok();
    for line in ["replay run.tape", "replay run.tape --loop 2", "baseline run.tape"] {
        assert_contains(&run(&lab, line).exits(3).stdout, &["--calls-only"]);
    }
}

#[test]
fn a_device_that_contradicts_the_tape_gives_it_no_baseline() {
    for (variant, status) in [("wrong", 1), ("no-store", 3)] {
        let lab = recorded(variant);
        let before = fs::read(lab.path(TAPE)).unwrap();
        run_faulty(&lab, "baseline run.tape").exits(status);
        assert_eq!(fs::read(lab.path(TAPE)).unwrap(), before);
        assert_eq!(fs::read_dir(lab.path("")).unwrap().count(), 1, "nothing is left beside it");
    }
}

#[test]
fn a_baseline_gives_values_and_tolerances_in_one_pass_and_survives_packing() {
    let lab = recorded("rounding");
    run(&lab, "replay run.tape --tolerance abs=1e-3").refuses(2, &["gputape baseline"]);
    let (before, calls) = (fs::read(lab.path(TAPE)).unwrap(), lab.calls(&[]));
    assert_eq!(run(&lab, "baseline run.tape -o new.tape --json").ok().json()["verdict"], "match");
    assert_eq!(fs::read(lab.path(TAPE)).unwrap(), before);
    run(&lab, "pack new.tape -o run.tape").ok();
    assert_eq!((lab.calls(&[]), &lab.info()["baseline"]), (calls, &true.into()));
    assert_eq!(
        run_faulty(&lab, "replay run.tape --tolerance abs=1e-3 --json").ok().json()["passes"],
        1
    );
    assert_eq!(
        run_faulty(&lab, "replay run.tape --json").exits(1).json()["differences"][0]["recorded"],
        0.0
    );
}

#[test]
fn record_learns_a_baseline_and_keeps_the_programs_output() {
    let lab = Lab::new();
    let recorded = lab.record(&["--baseline"], &lab.program("verdicts address")).run().ok();
    assert_eq!(recorded.stdout, "");
    run(&lab, "replay run.tape").ok();
    run_faulty(&lab, "replay run.tape").exits(1);
}

#[test]
fn a_result_can_be_declared_free() {
    let lab = recorded("clock");
    run(&lab, "replay run.tape --free buffer#9").refuses(2, &["buffer#9", "no result"]);
    run(&lab, "replay run.tape --free buffer#1").ok();
    let call = &run(&lab, "replay run.tape --json").exits(3).json()["unstable"][0]["call"];
    run(&lab, &format!("baseline run.tape --free {call}")).ok();
    run(&lab, "baseline run.tape").ok();
    run_faulty(&lab, "replay run.tape").ok();
}

#[test]
fn a_damaged_baseline_is_not_passed_over() {
    let lab = recorded("address");
    run(&lab, "baseline run.tape").ok();
    let mut tape = fs::read(lab.path(TAPE)).unwrap();
    let header = tape.windows(6).position(|bytes| bytes == b"CHNK\x08\0").unwrap();
    tape[header + 60] ^= 1;
    fs::write(lab.path(TAPE), tape).unwrap();
    run(&lab, "replay run.tape").refuses(2, &["baseline is damaged"]);
}

#[test]
fn diff_goes_past_rounding_and_prints_a_tolerance_that_passes() {
    let lab = recorded("rounding");
    let diff = "diff run.tape --against-build-options -DFAULT=1";
    let report = run(&lab, &format!("{diff} --json")).exits(3).json();
    assert!(report["first"].is_null() && list(&report["rounding"]).len() == 1, "{report}");
    let tolerance = report["tolerance"].as_str().unwrap();
    assert_contains(&run(&lab, diff).stdout, &[&format!("--tolerance {tolerance}")]);
    run(&lab, &format!("{diff} --tolerance {tolerance}")).ok();
    run(&lab, &format!("{diff} --tolerance abs=1e-5")).exits(1);
    let gross =
        run(&lab, "diff run.tape --against-build-options -DFAULT=10000 --json").exits(1).json();
    assert_eq!(gross["first"]["kind"], "differs");
}

#[test]
fn diff_compares_what_kernels_print_and_all_that_was_read_back() {
    for (variant, kind) in [("prints", "prints"), ("overrun", "differs")] {
        let lab = recorded(variant);
        run(&lab, "diff run.tape --against-build-options -DUNUSED").ok();
        let first = &run(&lab, "diff run.tape --against-build-options -DFAULT=1 --json")
            .exits(1)
            .json()["first"];
        assert_eq!((&first["kind"], &first["launch"]), (&kind.into(), &0.into()));
    }
}

#[test]
fn the_fourth_lane_of_a_vector_of_three_is_no_result() {
    let lab = recorded("float3-lane");
    run(&lab, "diff run.tape --against-build-options -DFAULT=1").ok();
    run_faulty(&lab, "replay run.tape").ok();
}

#[test]
fn a_store_that_only_the_reference_drops_does_not_pass() {
    run(&recorded("no-store"), "diff run.tape --build-options -DFAULT=1").exits(3);
}

#[test]
fn an_invalid_access_on_oclgrind_does_not_pass() {
    needs!("oclgrind");
    let lab = Lab::on(Driver::Oclgrind);
    lab.record(&[], &lab.program("verdicts invalid")).run().ok();
    run(&lab, "replay run.tape").ok();
    let report = run(&lab, "replay run.tape --build-options -DFAULT=1 --json").exits(1).json();
    assert_eq!(
        (&report["invalid_accesses"][0]["kernel"], &report["checks"]["differ"]),
        (&"k".into(), &0.into())
    );
    assert_contains(
        &run(&lab, "diff run.tape --against-build-options -DFAULT=1").exits(1).stdout,
        &["Invalid read"],
    );
    run(&lab, "export run.tape --to c -o c").ok();
    lab.make("c").run().ok();
    let faulty = lab.make("c").args(["--options", "-DFAULT=1"]).run().exits(1);
    assert_contains(&faulty.stderr, &["Invalid read"]);
}

#[test]
fn a_launch_that_never_ends_is_named() {
    let lab = recorded("endless");
    if lab.driver.is_unknown() {
        return crate::harness::Skip::Hardware.because("a GPU is not made to hang");
    }
    // This leaves the kernels in the driver's cache, so that the timeouts cover no compiler.
    let mut program = lab.program("verdicts endless");
    Fault::Define.inject(lab.driver, &mut program);
    let mut hung =
        lab.around(&["record", "-o", "hung.tape", "--wait-ms", "3000"], &program).start();
    hung.wait_until("the hang", |running| running.stderr().contains("Waiting"));
    hung.signal(hung.pid(), libc::SIGTERM);
    hung.wait_for_exit();
    assert_contains(&run_faulty(&lab, "replay hung.tape --timeout 4").exits(1).stdout, &["spin"]);
    let stopped =
        &run_faulty(&lab, "replay run.tape --timeout 4 --json").exits(1).json()["stopped"];
    assert_eq!((&stopped["kernel"], &stopped["launch"]), (&"spin".into(), &1.into()));
}

#[test]
fn no_tape_is_cut_where_a_buffer_keeps_addresses() {
    let lab = recorded("pointers");
    run(&lab, "trim run.tape --launches 0..2 -o part.tape").ok();
    run(&lab, "trim run.tape --launches 1..2 -o bad.tape").refuses(2, &["addresses"]);
    run(&lab, "diff run.tape --against-build-options -DUNUSED").ok();
    let diff = run(&lab, "diff run.tape --against-build-options -DFAULT=1 -o repro").exits(1);
    assert_contains(&diff.stderr, &["no reproducer", "addresses"]);
    assert!(!lab.path("bad.tape").exists() && !lab.path("repro").exists());
}

#[test]
fn a_reference_that_contradicts_the_tape_gives_no_reproducer() {
    let lab = recorded("wrong");
    if lab.driver.is_unknown() {
        return crate::harness::Skip::Hardware
            .because("only PoCL takes a fault from its environment");
    }
    let diff = run(&lab, "diff run.tape --env POCL_EXTRA_BUILD_FLAGS=-DFAULT=1 -o repro").exits(1);
    assert_contains(&diff.stderr, &["contradicts the tape"]);
    assert!(!lab.path("repro").exists());
    // With no second side, the reproducer expects the tape's own results.
    run_faulty(&lab, "diff run.tape -o repro").exits(1);
    run(&lab, "replay repro/repro.tape").ok();
    run_faulty(&lab, "replay repro/repro.tape").exits(1);
}

#[test]
fn a_launch_that_never_ran_keeps_its_number() {
    let lab = recorded("cancelled");
    run(&lab, "trim run.tape --launches 1..2 -o part.tape").refuses(2, &["launch 1 never ran"]);
    run(&lab, "trim run.tape --launches 3.. -o part.tape").refuses(2, &["it has 3 launches"]);
    run(&lab, "trim run.tape --launches 2..3 -o part.tape").ok();
}

#[test]
fn no_tape_is_cut_where_a_program_has_changed_its_variables() {
    needs!("pocl-7");
    let lab = Lab::on(Driver::Pocl7);
    lab.record(&[], &lab.program("variables")).run().ok();
    run(&lab, "trim run.tape --launches 2..3 -o bad.tape")
        .refuses(2, &["program-scope variables", "launch 0"]);
    run(&lab, "trim run.tape --launches 0..2 -o part.tape").ok();
    run(&lab, "replay part.tape").ok();
}

#[test]
fn bytes_that_a_baseline_frees_still_show_a_fault() {
    for variant in ["shuffled", "only-addresses", "adds-to-fresh"] {
        let lab = recorded(variant);
        run(&lab, "baseline run.tape").ok();
        run(&lab, "export run.tape --to c -o c").ok();
        let mut export = lab.make("c");
        lab.replay(&[]).run().ok();
        export.run().ok();
        for faulty in [
            lab.faulty_replay(Fault::Define, &[]).run(),
            run(&lab, "diff run.tape --against-build-options=-DFAULT=1"),
            export.args(["--options", "-DFAULT=1"]).run(),
        ] {
            assert!([1, 3].contains(&faulty.status), "{variant}: {faulty}");
        }
    }
}

#[test]
fn a_result_that_raced_in_every_byte_does_not_pass_unchecked() {
    let lab = recorded("all-raced");
    run(&lab, "baseline run.tape").ok();
    let doubt = lab.faulty_replay(Fault::Define, &[]).run().exits(3);
    assert_contains(&doubt.stdout, &["--free"]);
    run(&lab, "export run.tape --to c -o c").ok();
    lab.make("c").args(["--options", "-DFAULT=1"]).run().exits(3);
}

#[test]
fn a_lane_that_may_be_padding_or_data_is_neither_excused_nor_convicted_elsewhere() {
    recorded("fourth-lane").faulty_replay(Fault::Define, &[]).run().exits(1);
    let lab = recorded("struct-lane");
    run(&lab, "replay run.tape --build-options=-DFAULT=1").exits(3);
    run(&lab, "diff run.tape --against-build-options=-DFAULT=1").exits(3);
    run(&lab, "export run.tape --to c -o c").ok();
    lab.make("c").args(["--options", "-DFAULT=1"]).run().exits(3);
}

#[test]
fn a_device_that_contradicts_a_baseline_does_not_replace_it() {
    let lab = recorded("half-stored");
    run(&lab, "baseline run.tape").ok();
    let (before, mut faulty) =
        (fs::read(lab.path(TAPE)).unwrap(), lab.gputape(&["baseline", TAPE]));
    Fault::Define.inject(Driver::Default, &mut faulty);
    faulty.run().exits(1);
    assert!(fs::read(lab.path(TAPE)).unwrap() == before);
}

#[test]
fn atomics_on_other_memory_do_not_excuse_addresses_in_a_trim() {
    run(&recorded("offsets"), "trim run.tape --launches 2..3 -o part.tape")
        .refuses(2, &["addresses"]);
}
