//! Each way of using the driver, through `programs/i915/cases.c`.

use super::rig::{HASWELL, Rig, SKYLAKE};
use crate::harness::{Run, TAPE, assert_contains, line_with, list, number, texts};

/// A case's name, its number of submissions, and the GPU to simulate.
struct Case(&'static str, u64, &'static str);

impl Case {
    fn check(&self) {
        let Case(name, submissions, gpu) = *self;
        let (rig, program) = (Rig::new(gpu), format!("cases {name}"));
        let bare = rig.program(&program).run().ok();
        assert_eq!(rig.record(&[], &program).run().ok().stdout, bare.stdout);
        let info = rig.lab.info();
        assert_eq!((&info["complete"], number(&info["submissions"])), (&true.into(), submissions));
        // Each submission writes one object.
        assert_eq!(rig.assert_replays("")["checks"]["match"], submissions);
        rig.assert_notices_wrong_results();
    }
}

cases! {
    softpin: Case("softpin", 2, SKYLAKE);
    batch_first: Case("batch_first", 2, SKYLAKE);
    wide_relocations: Case("relocations", 2, SKYLAKE);
    narrow_relocations: Case("relocations", 2, HASWELL);
    presumed_addresses: Case("presumed", 3, HASWELL);
    maps: Case("maps", 5, SKYLAKE);
    legacy_map: Case("legacy_map", 2, SKYLAKE);
    userptr: Case("userptr", 4, SKYLAKE);
    tiling_caching_and_advice: Case("properties", 1, SKYLAKE);
    chained_batches: Case("chained", 1, SKYLAKE);
    in_out_and_submit_fences: Case("fences", 3, SKYLAKE);
    syncobjs: Case("syncobjs", 2, SKYLAKE);
    timelines: Case("timelines", 2, SKYLAKE);
    engine_maps_and_vms: Case("contexts", 2, SKYLAKE);
    repeated_prime_import: Case("prime", 3, SKYLAKE);
    flink: Case("flink", 2, SKYLAKE);
    framebuffer: Case("framebuffer", 2, SKYLAKE);
    reused_handle: Case("reused_handle", 2, SKYLAKE);
    duplicated_descriptors: Case("duplicates", 4, SKYLAKE);
    fork: Case("forks", 4, SKYLAKE);
    threads: Case("threads", 80, SKYLAKE);
    bad_arguments: Case("errors", 1, SKYLAKE);
}

/// An import that was taken for new memory would bring the GPU's results in as inputs.
#[test]
fn a_shared_object_is_one_object() {
    let notes =
        Rig::with_tape("cases prime flink framebuffer").dump(&["--notes", "--json"]).json_lines();
    let named = |name| notes.iter().filter(move |note| note["name"] == name);
    assert_eq!(named("i915.alias").count(), 4);
    assert!(
        named("gpu.object").all(|note| note["args"]["flags"].is_null()),
        "one has come with contents"
    );
}

#[test]
fn only_changed_pages_are_stored() {
    let rig = Rig::with_tape("cases large");
    let size = rig.lab.path(TAPE).metadata().unwrap().len();
    assert!((7 << 20..9 << 20).contains(&size), "20 submissions of 8 MiB took {size} bytes");
    rig.assert_replays("");

    rig.record(&["--calls-only"], "cases large").run().ok();
    assert!(rig.lab.path(TAPE).metadata().unwrap().len() < 256 << 10);
    assert_eq!(rig.lab.info()["submissions"], 20);
    rig.replay("", &[]).run().refuses(2, &["--nop"]);
    assert_contains(&rig.dump(&["--disasm"]).stdout, &["its contents were not recorded"]);
    assert_eq!(
        rig.replay("", &["--nop", "-n", "-1", "--json"]).run().ok().json()["submissions"],
        20
    );
}

#[test]
fn a_replay_passes_fences_on() {
    let rig = Rig::with_tape("cases fences syncobjs timelines");
    let replay = rig.replay("", &[]);
    rig.lab.around(&["record", "-o", "replay.tape"], &replay).run().ok();
    let submissions = |tape| {
        let calls =
            rig.lab.gputape(&["dump", tape, "--json", "--name", "*EXECBUFFER2*"]).run().ok();
        let describe = |call: &serde_json::Value| {
            let flags = call["args"]["arg"]["flags"].as_str().unwrap().to_owned();
            (flags, call["args"]["points"].clone())
        };
        calls.json_lines().iter().map(describe).collect::<Vec<_>>()
    };
    let (mut recorded, replayed) = (submissions(TAPE), submissions("replay.tape"));
    assert_contains(&recorded[1].0, &["I915_EXEC_FENCE_IN", "I915_EXEC_FENCE_OUT"]);
    // The merge of two fences is no ioctl of the driver's, so that fence is not known.
    recorded[2].0 = recorded[2].0.replace("|I915_EXEC_FENCE_SUBMIT", "");
    assert_eq!(recorded, replayed);
}

#[test]
fn a_request_is_named_by_its_number_and_its_size() {
    let calls = Rig::with_tape("cases maps contexts syncobjs errors").lab.calls(&[]);
    let names = texts(&calls, "name");
    for name in [
        "MMAP_GTT",
        "MMAP_OFFSET",
        "CONTEXT_CREATE",
        "CONTEXT_CREATE_EXT",
        "EXECBUFFER2",
        "EXECBUFFER2_WR",
    ] {
        assert!(names.contains(&&*format!("DRM_IOCTL_I915_GEM_{name}")), "{name}");
    }
    let waits: Vec<_> =
        calls.iter().filter(|call| call["name"] == "DRM_IOCTL_SYNCOBJ_WAIT").collect();
    assert_eq!([0, 1].map(|index| &waits[index]["args"]["request"]), ["0xc02064c3", "0xc02864c3"]);
    assert!(waits.iter().all(|wait| list(&wait["args"]["handles"]).len() == 1));
    assert_eq!(waits[2]["result"], "ETIME");
}

#[test]
fn a_disassembly_follows_chains_and_relocations() {
    needs_simulator!();
    let text = Rig::with_tape("cases chained relocations").dump(&["--disasm"]).stdout;
    let stores = text.lines().filter(|line| line.contains("MI_STORE_DATA_IMM"));
    let stores: Vec<_> = stores.map(|line| line.split_once("address=").unwrap().1).collect();
    // The last is where the kernel put the object, which the program did not know.
    assert_eq!(
        stores,
        [
            "0x9000000 data=[0x1]",
            "0x9000004 data=[0x2]",
            "0x9000008 data=[0x3]",
            "0x100008 data=[0x7]"
        ]
    );
    line_with(&text, &["MI_BATCH_BUFFER_START", "second_level=true"]);
    line_with(&text, &["batch", "engine=copy"]);
}

#[test]
fn a_batch_that_polls_gets_the_programs_store() {
    let rig = Rig::with_tape("cases semaphore");
    // The program and the batch write at the same time, so the tape cannot say whose each word is.
    let doubt = rig.replay("", &["--timeout", "0.5"]).run().exits(3);
    assert_contains(&doubt.stdout, &["submission 0 (call", "EXECBUFFER"]);
    rig.lab.gputape(&["baseline", TAPE, "--timeout", "0.5"]).run().ok();
    let report = rig.replay("", &["--timeout", "0.5", "--json"]).run().ok().json();
    assert_eq!((&report["submissions"], &report["checks"]["differ"]), (&2.into(), &0.into()));
    assert!(number(&report["checks"]["match"]) > 0, "{report}");
}

#[test]
fn a_loop_checks_every_run() {
    for (case, submissions) in [("presumed", 3), ("fences", 3), ("reused_handle", 2)] {
        let rig = Rig::with_tape(&format!("cases {case}"));
        let report = rig.replay("", &["--loop", "4", "--json"]).run().ok().json();
        assert_eq!(
            (number(&report["submissions"]), number(&report["checks"]["match"])),
            (4 * submissions, 4 * submissions)
        );
        rig.replay("", &["--loop", "4", "--wait", "last"]).run().ok();
    }
}
