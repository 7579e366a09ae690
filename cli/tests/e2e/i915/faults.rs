//! Devices that are wrong, slow, or not the recorded one.

use super::rig::{HASWELL, Rig, SKYLAKE, TIGER_LAKE};
use crate::harness::{Run, assert_contains, compile, line_with, list};

#[test]
fn a_wrong_result_names_its_submission_and_no_later_one() {
    needs_simulator!();
    let rig = Rig::with_tape("cases softpin");
    let report = rig.replay("wrong=0", &["--json"]).run().exits(1).json();
    let [difference] = list(&report["differences"]) else { panic!("{report}") };
    assert_eq!(difference["submission"], 0);
    assert_eq!(
        (&difference["recorded"], &difference["replayed"]),
        (&0x11223344.into(), &0x11223304.into())
    );
}

#[test]
fn an_interrupted_call_is_recorded_and_replayed_once() {
    needs_simulator!();
    let rig = Rig::new(SKYLAKE);
    rig.record(&[], "cases softpin").env("SIM_I915_FAULT", "eintr").run().ok();
    let calls = rig.lab.calls(&["--name", "*EXECBUFFER2*"]);
    let interrupted: Vec<_> = calls.iter().map(|call| call["result"] == "EINTR").collect();
    assert_eq!(interrupted, [true, false, true, false]);
    assert_eq!(rig.assert_replays("")["submissions"], 2);
    rig.assert_replays("eintr");
}

#[test]
fn objects_that_move_are_pinned_or_else_relocated() {
    needs_simulator!();
    let rig = Rig::new(HASWELL);
    rig.record(&[], "cases presumed").run().ok();
    rig.assert_replays("shift");
    let moved = rig.replay("shift,no-softpin", &["--json"]).run().ok();
    assert_eq!(moved.json()["checks"]["match"], 3);
    assert_contains(&moved.stderr, &["relocated"]);
    assert_ne!(rig.log("recorded")[0]["batch"], rig.log("replayed")[0]["batch"]);
}

#[test]
fn an_address_that_cannot_be_had_is_refused() {
    needs_simulator!();
    Rig::with_tape("cases softpin")
        .replay("no-softpin", &[])
        .run()
        .refuses(2, &["object#1", "0x9000000"]);
}

#[test]
fn an_old_kernel_maps_by_ioctl() {
    needs_simulator!();
    let rig = Rig::new(HASWELL);
    rig.record(&[], "cases legacy_map").env("SIM_I915_FAULT", "no-mmap-offset").run().ok();
    rig.assert_replays("no-mmap-offset");
}

#[test]
fn another_generation_is_refused_by_name() {
    needs_simulator!();
    let rig = Rig::with_tape("cases contexts");
    for (id, name) in [(HASWELL, "Haswell"), (TIGER_LAKE, "Tiger Lake")] {
        rig.replay("", &[]).env("SIM_I915_ID", id).run().refuses(2, &["Skylake", name]);
    }
    assert_contains(
        &rig.replay("", &[]).env("SIM_I915_ID", "5912").run().ok().stderr,
        &["Kaby Lake"],
    );
    rig.replay("", &["--device", "tiger"]).run().refuses(2, &["tiger", "Skylake"]);
}

#[test]
fn a_hang_or_a_reset_stops_the_replay() {
    needs_simulator!();
    let rig = Rig::with_tape("cases softpin");
    line_with(
        &rig.replay("hang=1", &["--timeout", "0.3"]).run().exits(1).stdout,
        &["not finished", "EXECBUFFER2"],
    );
    line_with(&rig.replay("reset=0", &[]).run().exits(1).stdout, &["reset", "EXECBUFFER2"]);
}

#[test]
fn the_live_log_shows_an_ioctl_that_hangs() {
    needs_simulator!();
    let rig = Rig::new(SKYLAKE);
    let mut log = rig.lab.around(&["log"], &rig.program("cases softpin"));
    let running = log.env("SIM_I915_FAULT", "hang=1").start();
    running.wait_until("the hang", |run| {
        run.stderr().contains("Waiting for DRM_IOCTL_I915_GEM_PREAD")
    });
    line_with(&running.stderr(), &["DRM_IOCTL_I915_GEM_EXECBUFFER2_WR", "= 0"]);
}

#[test]
fn other_drivers_are_left_alone_and_xe_is_told_so() {
    needs_simulator!();
    for driver in ["xe", "amdgpu"] {
        let rig = Rig::new(SKYLAKE);
        let recorded = rig.record(&[], "cases").env("SIM_I915_DRIVER", driver).run().exits(3);
        assert_contains(&recorded.stderr, &["no GPU call"]);
        assert_eq!(recorded.stderr.contains("xe driver, which is not covered"), driver == "xe");
    }
}

#[test]
fn xe_beneath_opencl_does_not_make_a_tape_incomplete() {
    needs_simulator!();
    needs!("layers");
    let mut lab = crate::harness::Lab::new();
    lab.set("LD_PRELOAD", super::rig::simulator());
    lab.set("SIM_I915_DRIVER", "xe");
    lab.set("OPENCL_LAYERS", compile::layer("render_node"));
    for (options, opener, is_complete) in
        [(&[][..], "driver", true), (&[], "program", true), (&["--level", "all"], "driver", false)]
    {
        lab.record(options, &lab.program(&format!("render_node {opener}"))).run().ok();
        assert_eq!(lab.info()["complete"], is_complete, "{options:?} {opener}");
    }
}

#[test]
fn work_that_passes_the_kernel_by_is_named_and_not_replayed() {
    needs_simulator!();
    let plugin = compile::library("libopenvino_intel_gpu_plugin.so", "next_library", &["-DLINK=0"]);
    let with_plugin = format!("{}:{}", super::rig::simulator().display(), plugin.display());
    for (gpu, program, name, value, words) in [
        (SKYLAKE, "cases vm_bind softpin", "SIM_I915_FAULT", "vm-bind", Some("VM bind")),
        (SKYLAKE, "cases vm_bind softpin", "SIM_I915_FAULT", "", None),
        ("7d55", "cases softpin", "LD_PRELOAD", &with_plugin, Some("OpenVINO")),
        (SKYLAKE, "cases softpin", "LD_PRELOAD", &with_plugin, None),
    ] {
        let rig = Rig::new(gpu);
        let recorded = rig.record(&[], program).env(name, value).run().ok();
        assert_eq!(rig.lab.info()["complete"], words.is_none(), "{recorded}");
        if let Some(words) = words {
            assert_contains(&recorded.stderr, &["incomplete", words]);
            rig.replay("", &[]).run().refuses(2, &["direct submission"]);
        }
    }
}
