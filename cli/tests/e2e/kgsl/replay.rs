//! Replays: what the device sees, loops, faults and refusals.

use super::{client, lab, recorded, recorded_log, replayed};
use crate::harness::{Lab, Run, Skip, TAPE, assert_contains, list, number};
use std::process::Command;

/// A client, and how many submissions it makes.
struct Case(&'static str, u64);

impl Case {
    /// The device sees the same again, alone and in a loop, and a wrong result is noticed.
    fn check(self) {
        let Case(line, submissions) = self;
        let lab = recorded(line);
        lab.assert_complete(0);
        assert_eq!(lab.info()["submissions"], submissions);
        let (report, log) = replayed(&lab, &[]);
        assert_eq!(log, recorded_log(&lab));
        assert_eq!(report["submissions"], submissions);
        assert!(number(&report["checks"]["match"]) > 0, "{report}");
        assert_eq!(report["checks"]["unstable"], 0, "{report}");
        for wait in ["each", "last"] {
            let (report, _) = replayed(&lab, &["--loop", "3", "--wait", wait]);
            assert_eq!(report["submissions"], 3 * submissions);
        }
        let wrong = lab.replay(&["--json"]).env("KGSL_SIM_FAULTS", "wrong").run().exits(1).json();
        assert!(number(&wrong["checks"]["differ"]) > 0, "{wrong}");
    }
}

cases! {
    like_opencl: Case("like_opencl", 12);
    every_ioctl: Case("every_ioctl", 16);
    broken_rules: Case("rules", 1);
    mmap_found_with_dlsym: Case("habits dlsym_mmap", 3);
    mmap_as_a_system_call: Case("habits raw_mmap", 3);
    several_descriptors: Case("habits descriptors", 5);
    reused_ids_and_addresses: Case("habits churn", 6);
    an_address_above_a_freed_object: Case("habits holes", 3);
    two_thousand_buffers: Case("habits many_buffers", 1);
    the_timestamp_page: Case("habits timestamp_page", 1);
    work_that_waits_for_the_cpu: Case("habits gpu_waits", 2);
}

/// Words that the CPU and the GPU both wrote are in doubt until there is a baseline.
fn settle(lab: &Lab) {
    lab.gputape(&["baseline", TAPE]).run().ok();
}

#[test]
fn each_run_of_a_loop_shows_the_device_the_same_and_is_timed() {
    let lab = recorded("like_opencl");
    let (report, log) = replayed(&lab, &["--loop", "4"]);
    assert_eq!(log, recorded_log(&lab).repeat(4));
    assert_eq!(report["runs"], 4);
    assert_eq!(list(&report["submission_times"]).len(), 12);
    let said = lab.replay(&["--loop", "4"]).run().ok();
    assert_contains(&said.stdout, &["submission 11:", "per run", "per submission"]);
    assert!(!said.stderr.contains("new process"), "{}", said.stderr);
}

#[test]
fn a_wrong_result_is_named_in_any_run() {
    let lab = recorded("like_opencl");
    let first = lab.replay(&["--json"]).env("KGSL_SIM_FAULTS", "wrong@5").run().exits(1).json();
    assert!(list(&first["differences"]).iter().all(|found| found["submission"] == 5), "{first}");
    for wait in ["each", "last"] {
        let mut looped = lab.replay(&["--json", "--loop", "3", "--wait", wait]);
        let later = looped.env("KGSL_SIM_FAULTS", "wrong@29").run().exits(3).json();
        assert_eq!(later["unstable"][0]["run"], 2, "{later}");
    }
    // A baseline shows that the program is not to blame.
    lab.gputape(&["baseline", TAPE]).run().ok();
    for wait in ["each", "last"] {
        let mut looped = lab.replay(&["--json", "--loop", "3", "--wait", wait]);
        let later = looped.env("KGSL_SIM_FAULTS", "wrong@29").run().exits(1).json();
        assert_eq!(later["differences"][0]["run"], 2, "{later}");
    }
}

#[test]
fn a_time_that_the_gpu_stores_is_inconclusive_until_there_is_a_baseline() {
    let lab = recorded("habits reads_clock");
    for options in [&["--json"][..], &["--json", "--loop", "2"]] {
        let report = lab.replay(options).run().exits(3).json();
        assert_eq!(
            (&report["checks"]["differ"], &report["unstable"][0]["kind"]),
            (&0.into(), &"race".into())
        );
    }
    lab.gputape(&["baseline", TAPE]).run().ok();
    for options in [&[][..], &["--loop", "2"], &["--loop", "2", "--wait", "last"]] {
        lab.replay(options).run().ok();
        lab.replay(options).env("KGSL_SIM_FAULTS", "wrong@0").run().exits(1);
    }
}

#[test]
fn a_loop_waits_before_the_cpu_overwrites_a_zero_that_is_still_to_be_read() {
    let lab = recorded("zeros");
    lab.replay(&["--loop", "5", "--wait", "last"]).env("KGSL_SIM_LATENCY_US", "5000").run().ok();
}

#[test]
fn an_address_that_the_replay_itself_uses_is_had_in_another_process() {
    let lab = lab();
    let without_random_addresses = |command: Command| {
        let mut fixed = lab.command("setarch");
        fixed.arg("-R").arg(command.get_program()).args(command.get_args()).run()
    };
    if without_random_addresses(Command::new("true")).status != 0 {
        return Skip::Component.because("this machine does not let setarch -R work");
    }
    without_random_addresses(lab.record(&[], &client(&lab, "habits beside_libraries"))).ok();
    let report = without_random_addresses(lab.replay(&["--json"])).ok().json();
    assert_eq!(report["checks"]["match"], 1);
}

#[test]
fn threads_and_processes_replay() {
    for (line, submissions) in [("habits threads", 20), ("habits processes", 5)] {
        let lab = recorded(line);
        settle(&lab);
        let (report, _) = replayed(&lab, &[]);
        assert_eq!(report["submissions"], submissions);
        assert!(number(&report["checks"]["match"]) >= submissions / 2, "{report}");
    }
}

#[test]
fn each_fault_of_the_device_has_its_outcome() {
    let lab = recorded("like_opencl");
    let replay = |fault| lab.replay(&["--timeout", "1"]).env("KGSL_SIM_FAULTS", fault).run();
    replay("eintr").ok();
    assert_contains(&replay("hang@2").exits(1).stdout, &["hung", "GPU_COMMAND"]);
    assert_contains(&replay("lost@2").exits(1).stdout, &["context was lost"]);
    assert_contains(&replay("recover@2").exits(1).stdout, &["replayed EPROTO"]);
    replay("enomem@1").refuses(2, &["object#2", "allocate memory"]);
}

#[test]
fn interrupted_calls_are_recorded_and_replayed_once() {
    let lab = lab();
    lab.record(&[], &client(&lab, "like_opencl")).env("KGSL_SIM_FAULTS", "eintr").run().ok();
    assert!(lab.calls(&[]).iter().any(|call| call["result"] == "EINTR"));
    assert_eq!(replayed(&lab, &[]).0["submissions"], 12);
}

#[test]
fn another_gpu_another_address_or_no_device_is_refused() {
    let lab = recorded("like_opencl");
    let replay = |name, value| lab.replay(&[]).env(name, value).run();
    replay("KGSL_SIM_CHIP", "0x05040001").refuses(2, &["Adreno 630", "Adreno 540"]);
    replay("KGSL_SIM_BASE", "0x5000000000").refuses(2, &["object#1", "0x4000000000"]);
    lab.replay(&["--device", "adreno 6"]).run().ok();
    lab.replay(&["--device", "intel"]).run().refuses(2, &["Adreno 630"]);
    if !std::path::Path::new("/dev/kgsl-3d0").exists() {
        replay("LD_PRELOAD", "").refuses(2, &["/dev/kgsl-3d0"]);
    }
}
