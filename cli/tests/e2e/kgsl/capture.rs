//! What a recording holds.

use super::{client, lab, recorded, replayed};
use crate::harness::{Run, TAPE, assert_contains, compile, line_with, list, number, texts};
use serde_json::json;
use std::collections::BTreeSet;

#[test]
fn every_ioctl_is_named_and_has_what_its_pointers_lead_to() {
    let calls = recorded("every_ioctl").calls(&[]);
    let names: BTreeSet<_> = texts(&calls, "name").into_iter().collect();
    assert_eq!(
        names.iter().filter(|name| name.starts_with("IOCTL_KGSL_")).count(),
        35,
        "{names:?}"
    );
    for (name, pointer, expected) in [
        ("DEVICE_GETPROPERTY", "/args/value/1", json!("0x6030001")),
        ("SETPROPERTY", "/args/data", json!([1])),
        ("UNKNOWN", "/args/arg", json!("<efbeedfe02000000>")),
        ("UNKNOWN", "/result", json!("ENOTTY")),
        ("GPUOBJ_ALLOC", "/args/metadata", json!("test")),
        ("GPUOBJ_SYNC", "/args/objects/0/op", json!("INVALIDATE")),
        ("GPUOBJ_FREE", "/args/waits/0/type", json!("TIMESTAMP")),
        ("SUBMIT_COMMANDS", "/args/commands/2/sizedwords", json!(10)),
        ("GPU_COMMAND", "/args/waits/0/value", json!(6)),
        ("GPU_COMMAND", "/args/waits/2/type", json!("FENCE")),
        ("GPU_AUX_COMMAND", "/args/ranges/0/op", json!(1)),
        ("GPU_AUX_COMMAND", "/args/timelines/0/seqno", json!(7)),
        ("PERFCOUNTER_QUERY", "/args/countables", json!([3, -1, -1, -1])),
        ("PERFCOUNTER_READ", "/args/reads/0/countable", json!(3)),
        ("DEVICE_WAITTIMESTAMP_CTXTID", "/result", json!("ETIMEDOUT")),
    ] {
        let mut named = calls.iter().filter(|call| call["name"] == format!("IOCTL_KGSL_{name}"));
        assert!(named.any(|call| call.pointer(pointer) == Some(&expected)), "{name} {pointer}");
    }
}

#[test]
fn descriptors_and_mappings_are_recorded() {
    let calls = recorded("habits descriptors").calls(&[]);
    let names = texts(&calls, "name");
    for name in ["open", "fcntl", "dup2", "close", "mmap", "munmap"] {
        assert!(names.contains(&name), "{names:?}");
    }
}

#[test]
fn a_ring_that_was_overwritten_still_shows_each_launch() {
    let text = recorded("like_opencl").gputape(&["dump", TAPE, "--disasm"]).run().ok().stdout;
    let launches: Vec<_> = text.lines().filter_map(|line| line.split_once("launch: ")).collect();
    assert_eq!(launches.len(), 12);
    for (count, (_, size)) in (1..).zip(launches) {
        assert_eq!(
            size,
            format!("groups {count}x1x1, local size 64x1x1, global size {}x1x1", 64 * count)
        );
    }
}

#[test]
fn ioctls_nest_in_opencl_calls_and_either_level_replays() {
    needs!("layers");
    let lab = lab();
    let mut program = lab.program("simple");
    lab.record(&["--level", "all"], program.env("OPENCL_LAYERS", compile::layer("kgsl")))
        .run()
        .ok();
    let calls = lab.calls(&[]);
    let depth = |name: &str| &calls.iter().find(|call| call["name"] == name).unwrap()["depth"];
    assert_eq!([depth("clEnqueueNDRangeKernel"), depth("IOCTL_KGSL_GPU_COMMAND")], [0, 1]);
    let (ioctls, _) = replayed(&lab, &["--level", "kernel"]);
    assert_eq!([&ioctls["launches"], &ioctls["submissions"]], [0, 1]);
    let opencl = lab.replay(&["--json", "--level", "opencl"]).run().ok().json();
    assert_eq!([&opencl["launches"], &opencl["submissions"]], [1, 0]);
    assert!([ioctls, opencl].iter().all(|report| number(&report["checks"]["match"]) > 0));
}

#[test]
fn a_hang_is_seen_live_and_stays_on_the_tape() {
    let lab = lab();
    let mut record = lab.record(&["--log"], &client(&lab, "habits plain"));
    let running = record.env("KGSL_SIM_FAULTS", "hang@1").start();
    running.wait_until("the warning", |run| run.stderr().contains("Waiting for"));
    running.signal(running.pid(), libc::SIGTERM);
    let said = running.finish().stderr;
    assert_contains(&said, &["IOCTL_KGSL_GPU_COMMAND"]);
    line_with(&said, &["Waiting for", "IOCTL_KGSL_DEVICE_WAITTIMESTAMP_CTXTID"]);
    let info = lab.info();
    assert_eq!(
        texts(list(&info["unfinished"]), "name"),
        ["IOCTL_KGSL_DEVICE_WAITTIMESTAMP_CTXTID"]
    );
    let again = lab.replay(&["--timeout", "1"]).env("KGSL_SIM_FAULTS", "hang@1").run().exits(1);
    assert_contains(&again.stdout, &["hung", "submission 1"]);
}

#[test]
fn devices_lists_the_simulated_one() {
    assert_contains(&lab().gputape(&["devices"]).run().stdout, &["KGSL: /dev/kgsl-3d0"]);
}
