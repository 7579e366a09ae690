//! tinygrad on its own KGSL driver, against its results on the CPU.

use std::process::Command;

use super::shaders::compare_with_mesa;
use super::{lab, python};
use crate::harness::{Lab, Run, TAPE, assert_contains, list, number, settings};

const IMAGES: [(&str, &str); 2] = [("IMAGE", "2"), ("FLOAT16", "1")];

/// Computes some sets of operations on the CPU, and gives a command that compares the simulator's with them.
fn checking(lab: &Lab, tolerance: &str, sets: &[&str]) -> Command {
    let operations = |job| {
        let mut command = python(lab, "tinygrad_operations.py");
        command.args([job, "cpu.npz"]);
        command
    };
    let on_cpu = sets.iter().filter(|set| **set != "jit");
    operations("save")
        .args(on_cpu)
        .env("DEV", "CPU")
        .env("CC", settings::tool("bin/clang"))
        .run()
        .ok();
    let mut command = operations(tolerance);
    command.args(sets).env("DEV", "QCOM:IR3");
    command
}

/// Returns the tape's disassembly.
fn record_and_replay(lab: &Lab, program: &Command) -> String {
    lab.record(&[], program).run().ok();
    lab.assert_complete(0);
    let report = lab.replay(&["--json"]).run().ok().json();
    assert!(
        number(&report["checks"]["match"]) > 100 && report["checks"]["unstable"] == 0,
        "{report}"
    );

    // The last only signals, and the one before it is one of the JIT's graphs.
    let last = number(&report["submissions"]) - 2;
    let wrong = lab
        .replay(&["--json"])
        .env("KGSL_SIM_FAULTS", format!("wrong@{last}"))
        .run()
        .exits(1)
        .json();
    assert!(list(&wrong["differences"]).iter().all(|it| it["submission"] == last), "{wrong}");

    let (agreed, unknown) = compare_with_mesa(lab, TAPE, "630");
    assert!(agreed > 2000 && unknown == 0, "{agreed} agree, and {unknown} are unknown");
    let text = std::fs::read_to_string(lab.path("dump.txt")).unwrap();
    // tinygrad always loads 1,024 words of constants, which may run past the end of its buffer.
    let problem = text.lines().find(|line| line.contains("!!") && !line.contains("of 1024 dwords"));
    assert_eq!(problem, None);
    text
}

#[test]
fn with_buffers() {
    let lab = lab();
    let mut program = checking(&lab, "1e-4", &["networks", "common", "jit"]);
    let text = record_and_replay(&lab, &program);
    assert_contains(&text, &["launch: groups", "CS constants", "until [", "bar.g", "stl.u32"]);
    assert!(!text.contains("texture 0"));
    let wrong = program.env("KGSL_SIM_FAULTS", "wrong").run().exits(1);
    assert_contains(&wrong.stdout, &["'conv_net', 'gru', 'attention'"]);
}

#[test]
fn with_images() {
    let lab = lab();
    let text = record_and_replay(&lab, checking(&lab, "1e-2", &["networks", "jit"]).envs(IMAGES));
    assert_contains(
        &text,
        &["texture 0: 2D", "sampler 0: filter nearest", "image 0: 2D", "isam", "stib.b"],
    );
}

#[test]
#[ignore = "it compiles 300 kernels three times, which takes two minutes"]
fn rarer_operations() {
    let lab = lab();
    lab.record(&[], &checking(&lab, "1e-4", &["rare"])).run().ok();
    lab.replay(&[]).run().ok();
    assert_eq!(compare_with_mesa(&lab, TAPE, "630").1, 0);
    checking(&lab, "2e-2", &["rare"]).envs(IMAGES).run().ok();
}
