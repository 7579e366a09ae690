//! Where the real driver is less kind than the simulator is by default, and the driver's header.

use gputape_backend_kgsl::uapi::{Ioctl, SHAPES};
use serde_json::json;

use super::{client, lab, python, recorded};
use crate::harness::{Lab, Run, TAPE, assert_contains};

/// A tape of a quirk, with a setting of the simulator's for all commands.
fn recorded_with(quirk: &str, setting: &'static str) -> Lab {
    let mut lab = lab();
    lab.set(setting, "1");
    lab.record(&[], &client(&lab, &format!("quirks {quirk}"))).run().ok();
    lab
}

#[test]
fn the_simulated_cache_hides_what_is_not_flushed() {
    let lab = lab();
    let said =
        |cache| client(&lab, "quirks unflushed").env("KGSL_SIM_CACHE", cache).run().ok().stdout;
    assert_eq!((&*said("0"), &*said("1")), ("8 1, 8 1\n", "0 0, 0 1\n"));
}

#[test]
fn the_programs_own_memory_is_flushed_when_it_is_recorded_and_replayed() {
    let lab = recorded_with("lent", "KGSL_SIM_CACHE");
    for cache in ["0", "1"] {
        let report = lab.replay(&["--json"]).env("KGSL_SIM_CACHE", cache).run().ok().json();
        assert_eq!(report["checks"], json!({"match": 3, "differ": 0, "unstable": 0}));
    }
}

#[test]
fn an_address_that_the_driver_frees_late_is_waited_for() {
    let lab = recorded("quirks profiled");
    let is_late =
        |command: &mut std::process::Command| command.env("KGSL_SIM_LATE_FREE_US", "300000").run();
    is_late(&mut client(&lab, "quirks profiled")).exits(1);
    is_late(&mut lab.replay(&[])).ok();
}

#[test]
fn a_loop_gives_up_a_context_whose_hidden_object_is_in_the_way() {
    let lab = recorded_with("preempted", "KGSL_SIM_PREEMPTION");
    let looped = lab.replay(&["--json", "--loop", "3"]).run().ok();
    assert_eq!(looped.json()["submissions"], 6);
    assert!(!looped.stderr.contains("new process"), "{looped}");
}

#[test]
fn a_counter_gets_the_register_that_the_commands_read() {
    let lab = recorded_with("counter", "KGSL_SIM_COUNTERS_TAKEN");
    lab.replay(&[]).env("KGSL_SIM_COUNTERS_TAKEN", "0").run().ok();
    let taken = lab.replay(&[]).env("KGSL_SIM_COUNTERS_TAKEN", "2").run().exits(1);
    assert_contains(&taken.stderr, &["another register"]);
}

#[test]
fn a_recurring_command_marks_the_tape() {
    let lab = lab();
    let said = lab.record(&[], &client(&lab, "quirks recurring")).run();
    assert_contains(&said.stderr, &["rare KGSL ioctl"]);
    assert_ne!(lab.replay(&[]).run().status, 0);
}

#[test]
fn each_chip_has_its_name_and_its_registers() {
    for (chip, name, has_names) in [
        ("0x07002000", "Adreno 702", true),
        ("0x43050a01", "Adreno 740", false),
        ("0x44050001", "Adreno 830", false),
    ] {
        let lab = lab();
        let mut program = client(&lab, "shader none");
        lab.record(&[], program.env("KGSL_SIM_CHIP", chip).env("KGSL_SIM_SHADERS", "0")).run().ok();
        assert_contains(&lab.gputape(&["info", TAPE]).run().ok().stdout, &[name]);
        let text = lab.gputape(&["dump", TAPE, "--disasm"]).run().ok().stdout;
        assert_eq!(text.contains("HLSQ_CS_NDRANGE_0"), has_names, "{text}");
        let is_unknown = name == "Adreno 830";
        assert_eq!(text.contains("8xx are not known"), is_unknown, "{text}");
        assert_eq!(text.contains("SP_CS_OBJ_START"), !is_unknown, "{text}");
    }
}

#[test]
fn requests_and_structs_are_those_of_the_kernels_header() {
    let header = python(&lab(), "kgsl_layouts.py").run().ok().json();
    let mut unchecked = Vec::new();
    for ioctl in Ioctl::ALL {
        match header.get(ioctl.name()) {
            Some(request) => assert_eq!(*request, ioctl.request().0, "{}", ioctl.name()),
            None => unchecked.push(ioctl.name()),
        }
    }
    for layout in SHAPES.iter().map(|shape| shape.layout) {
        let Some(theirs) = header.get(layout.name) else {
            unchecked.push(layout.name);
            continue;
        };
        for (offset, field) in layout.members {
            let ours = json!([offset, field.element]);
            assert_eq!(theirs["members"][field.name], ours, "{}.{}", layout.name, field.name);
        }
    }
    // tinygrad's header is older than timelines and virtual objects.
    let is_newer =
        |name: &&str| ["timeline", "bind", "aux"].iter().any(|it| name.to_lowercase().contains(it));
    unchecked.retain(|name| !is_newer(name));
    assert_eq!(unchecked, ["kgsl_wait"], "only that one is gputape's own");
}
