//! `record --level`, over a driver whose launches reach the simulated KGSL.

use crate::harness::{Lab, Run, assert_contains, compile, number};
use crate::kgsl;
use serde_json::Value;

/// The launches, the submissions, and whether any GPU memory was stored.
fn work(info: &Value) -> (u64, u64, bool) {
    assert_eq!(info["complete"], true, "{info}");
    let scanned = number(&info["gpu_memory"]["input_bytes"]) != 0;
    (number(&info["launches"]), number(&info["submissions"]), scanned)
}

fn layered() -> Lab {
    let mut lab = kgsl::lab();
    lab.set("OPENCL_LAYERS", compile::layer("kgsl"));
    lab
}

#[test]
fn each_level_has_its_own_calls_with_a_recorder_or_none() {
    needs!("layers");
    for (level, expected) in [
        ("", (1, 0, false)),
        ("opencl", (1, 0, false)),
        ("kernel", (0, 1, true)),
        ("all", (1, 1, true)),
    ] {
        let (lab, option) = (layered(), ["--level", level]);
        lab.record(if level.is_empty() { &[] } else { &option }, &lab.program("simple")).run().ok();
        lab.alone(&mut lab.program("simple")).env("GPUTAPE_LEVEL", level).run().ok();
        for info in [lab.info(), lab.info_of("recording")] {
            assert_eq!(work(&info), expected, "{level}");
            let has_opencl =
                info["functions"].as_object().unwrap().keys().any(|it| it.starts_with("cl"));
            assert_eq!(has_opencl, level != "kernel");
        }
        match level {
            "" => _ = lab.replay(&["--level", "kernel"]).run().refuses(2, &["--level all"]),
            "kernel" => _ = lab.replay(&[]).run().ok(),
            _ => {}
        }
    }
}

#[test]
fn by_default_ioctls_are_recorded_until_opencl_gets_a_command() {
    let lab = kgsl::lab();
    let program = compile::custom("kgsl-then_opencl", "kgsl/then_opencl", &["-lOpenCL"]);
    lab.record(&[], &lab.command(&program)).run().ok();
    assert_eq!(work(&lab.info()), (0, 2, true));
    lab.replay(&[]).run().ok();

    lab.record(&[], lab.command(&program).arg("command")).run().ok();
    assert_eq!(work(&lab.info()), (0, 1, true));
    lab.replay(&["--level", "kernel"]).run().refuses(2, &["--level all"]);
}

#[test]
fn opencl_alone_leaves_out_a_raw_client() {
    let lab = kgsl::lab();
    let recorded =
        lab.record(&["--level", "opencl"], &kgsl::client(&lab, "like_opencl")).run().ok();
    assert_contains(&recorded.stderr, &["no GPU call", "--level"]);
}
