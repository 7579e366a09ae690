//! Intel's real user-space drivers: iris, crocus, ANV and NEO.

use super::rig::{HASWELL, Rig, SKYLAKE, TIGER_LAKE};
use crate::harness::{Run, assert_contains, line_with, list, number};

/// A program, the GPU to simulate, and part of the name that the driver gives it.
struct Driver(&'static str, &'static str, &'static str);

impl Driver {
    fn check(&self) {
        let Driver(program, gpu, name) = *self;
        let rig = Rig::new(gpu);
        let recorded =
            rig.record(&["--level", "all"], program).env("INTEL_DEBUG", "bat").run().ok();
        rig.assert_replays("");
        rig.assert_notices_wrong_results();
        needs_simulator!();
        assert_contains(&recorded.stdout, &[name]);
        if !program.starts_with("opencl") {
            let theirs = mesa_commands(&(recorded.stdout + &recorded.stderr));
            // Mesa does not print the batch with which ANV sets a device up.
            let ours = our_commands(&rig, usize::from(program == "vulkan"));
            assert!(ours.len() > 400, "only {} commands", ours.len());
            assert_eq!(ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs), None);
            assert_eq!(ours.len(), theirs.len());
        }
    }
}

cases! {
    crocus_on_haswell: Driver("gl", HASWELL, "HSW");
    iris_on_skylake: Driver("gl", SKYLAKE, "SKL");
    iris_on_tiger_lake: Driver("gl", TIGER_LAKE, "TGL");
    anv_on_skylake: Driver("vulkan", SKYLAKE, "SKL");
    anv_on_tiger_lake: Driver("vulkan", TIGER_LAKE, "TGL");
    neo_on_skylake: Driver("opencl arrays", SKYLAKE, "0x1912");
    neo_on_tiger_lake: Driver("opencl", TIGER_LAKE, "0x9a49");
}

/// The address and name in each line such as `0x00009000:  0x7a000003:  PIPE_CONTROL`.
fn mesa_commands(text: &str) -> Vec<(u64, String)> {
    let command = |line: &str| {
        let [address, _, name] = line.split(":  ").collect::<Vec<_>>()[..] else { return None };
        let address = u64::from_str_radix(address.split_once("0x")?.1, 16).ok()?;
        Some((address & ((1 << 48) - 1), name.split_whitespace().next()?.into()))
    };
    text.lines().filter_map(command).collect()
}

fn our_commands(rig: &Rig, skipped: usize) -> Vec<(u64, String)> {
    let calls = rig.dump(&["--disasm", "--json", "--name", "*EXECBUFFER2*"]).json_lines();
    let lines = calls.iter().skip(skipped).flat_map(|call| list(&call["commands"]));
    let commands = lines.filter(|line| line["depth"] != 0);
    commands.map(|line| (number(&line["address"]), line["name"].as_str().unwrap().into())).collect()
}

#[test]
fn a_walker_shows_the_dispatch() {
    needs_simulator!();
    let text = Rig::with_tape("vulkan").dump(&["--disasm"]).stdout;
    line_with(&text, &["GPGPU_WALKER", "groups=[200, 2, 3]"]);
    line_with(&text, &["PIPE_CONTROL", "cs_stall=true", "post_sync=write_immediate"]);
    line_with(&text, &["MI_BATCH_BUFFER_START"]);

    let rig = Rig::new(HASWELL);
    rig.record(&[], "gl").run().ok();
    line_with(&rig.dump(&["--disasm"]).stdout, &["GPGPU_WALKER", "groups=[3, 1, 1]"]);
}

#[test]
fn ioctls_nest_in_the_opencl_calls_that_cause_them() {
    let rig = Rig::with_both_levels("opencl");
    let calls = rig.lab.calls(&[]);
    let at =
        calls.iter().position(|call| call["name"] == "DRM_IOCTL_I915_GEM_EXECBUFFER2").unwrap();
    let outer = calls[..at].iter().rfind(|call| call["depth"] == 0).unwrap();
    assert!(
        calls[at]["depth"] == 1 && outer["name"].as_str().unwrap().starts_with("cl"),
        "{outer}"
    );
    // By default the OpenCL calls are replayed. What they read back means nothing with no shaders.
    assert_eq!(rig.replay("", &["--json"]).run().json()["launches"], 3);
}
