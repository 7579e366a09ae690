//! Each source of counters, and the passes that they need.

use super::{column, profile};
use crate::harness::{
    Driver, Lab, Run, Skip, TAPE, assert_contains, compile, line_with, list, number, settings,
};
use crate::kgsl;
use serde_json::json;
use std::{env, fs};

#[test]
fn oclgrind_counts_the_bytes_that_the_text_implies() {
    needs!("oclgrind");
    let mut lab = Lab::with_tape("traffic");
    lab.driver = Driver::Oclgrind;
    let found = profile(
        &lab,
        &["--counters", "instructions,global_load_bytes,global_store_bytes,global_bytes_per_item"],
    );
    assert_eq!(found["passes"], 1);
    assert_eq!(column(&found, "global_load_bytes"), json!([1024 * 2 * 16, 100 * 7 * 4]));
    assert_eq!(column(&found, "global_store_bytes"), json!([1024 * 16, 100 * 2]));
    assert_eq!(column(&found, "global_bytes_per_item"), json!([48, 30]));
    assert!(number(&column(&found, "instructions")[0]) >= 1024 * 5);
    let chosen = profile(&lab, &["--counters", "global_store_bytes", "--kernel", "ga*"]);
    assert_eq!(column(&chosen, "global_store_bytes"), json!([200]));
}

#[test]
fn a_hung_kernel_ends_a_profile_at_the_timeout() {
    let mut lab = Lab::with_tape("long_run");
    lab.set("POCL_EXTRA_BUILD_FLAGS", "-DFAULT=4");
    let ended = lab.gputape(&["profile", TAPE, "--timeout", "1"]).run().exits(1);
    assert_contains(&ended.stderr, &["ran out of time", "launch 257"]);
}

#[test]
fn what_cannot_be_counted_is_null_with_a_reason() {
    let lab = Lab::with_tape("traffic");
    let found = profile(
        &lab,
        &["--counters", "instructions,kgsl.SP.1,amd.1.1,oa.1.A0,global_bytes,work_items"],
    );
    for name in ["instructions", "kgsl.SP.1", "amd.1.1", "oa.1.A0", "global_bytes"] {
        assert_eq!(column(&found, name), json!([null, null]));
        assert!(found["launches"][0]["unavailable"][name].is_string(), "{name}");
    }
    assert_eq!(column(&found, "work_items"), json!([1024, 100]));
    let listed = lab.gputape(&["profile", TAPE, "--list"]).run().ok().stdout;
    line_with(&listed, &["device_time", " ns "]);
    line_with(&listed, &["global_load_bytes ", "only Oclgrind"]);
    line_with(&listed, &["amd.thread_trace *", "the driver has no"]);
    lab.gputape(&["profile", TAPE, "--counters", "bogus"]).run().refuses(2, &["bogus", "--list"]);
}

#[test]
fn perf_events_see_the_threads_of_a_cpu_driver() {
    let found = profile(
        &Lab::with_tape("timed"),
        &["--counters", "cpu.task_clock,device_time", "--launches", "8.."],
    );
    let launch = &found["launches"][0];
    if let Some(reason) = launch["unavailable"]["cpu.task_clock"].as_str() {
        return Skip::Component.because(reason);
    }
    // The kernel has 13 million dependent multiplications, none of them on the thread that waits.
    assert!(number(&launch["counters"]["cpu.task_clock"]) > 500_000, "{launch}");
}

#[test]
fn ten_adreno_counters_take_three_passes() {
    let mut lab = kgsl::recorded("like_opencl");
    let names: Vec<_> = (0..10).map(|countable| format!("kgsl.SP.{countable}")).collect();
    let all = profile(&lab, &["--counters", &names.join(",")]);
    assert_eq!((number(&all["passes"]), &all["consistent"]), (3, &json!(true)));
    for name in &names {
        assert_eq!(column(&all, name), column(&profile(&lab, &["--counters", name]), name));
    }
    // Work groups, times the group's id plus one.
    assert_eq!(
        column(&all, "kgsl.SP.7"),
        (1..=12).map(|groups| groups * 11).collect::<serde_json::Value>()
    );
    let odd = profile(&lab, &["--counters", "kgsl.CP.0,device_time,kgsl.CP.64,kgsl.VFD.0"]);
    let first = &odd["launches"][0];
    assert_eq!(
        number(&first["counters"]["device_time"]),
        number(&first["counters"]["kgsl.CP.0"]) * 625 / 12
    );
    assert_contains(&first["unavailable"].to_string(), &["no such countable", "no such group"]);
    lab.set("KGSL_SIM_COUNTERS", "0");
    let refused = profile(&lab, &["--counters", "kgsl.SP.1"]);
    assert_contains(&refused["launches"][0]["unavailable"].to_string(), &["perfcounter"]);
}

#[test]
fn a_submission_with_no_profiling_buffer_is_timed() {
    let lab = kgsl::lab();
    lab.record(&[], &kgsl::tinygrad(&lab)).run().ok();
    let found = profile(&lab, &["--counters", "kgsl.CP.0,device_time"]);
    for launch in list(&found["launches"]) {
        assert!(number(&launch["counters"]["device_time"]) > 0, "{launch}");
    }
}

#[test]
fn passes_that_compute_other_results_are_named() {
    needs!("layers");
    let mut lab = Lab::with_tape("simple");
    lab.set("OPENCL_LAYERS", compile::layer("drifts"));
    let run = lab.gputape(&["profile", TAPE, "--json", "--repeat", "2"]).run().exits(3);
    assert_eq!(
        (&run.json()["consistent"], &run.json()["verdict"]),
        (&json!(false), &json!("inconclusive"))
    );
    assert_contains(&run.stderr, &["did not compute the same results", "changes from run to run"]);
}

#[test]
fn each_oa_metric_set_takes_a_pass() {
    if crate::i915::rig::is_on_hardware() {
        return Skip::Hardware.because("it needs the simulator");
    }
    let mut lab = crate::i915::rig::Rig::with_tape("cases softpin").lab;
    let found = profile(
        &lab,
        &["--counters", "oa.1.A0,oa.1.A31,oa.1.A35,oa.1.C7,oa.2.B1,oa.3.A0,wall_time"],
    );
    assert_eq!(found["passes"], 2);
    let counters = &found["launches"][0]["counters"];
    let commands = number(&counters["oa.1.A0"]);
    assert!((1..100).contains(&commands), "{counters}");
    for (name, scale) in [("oa.1.A31", 32), ("oa.1.A35", 36), ("oa.1.C7", 1015), ("oa.2.B1", 2001)]
    {
        assert_eq!(counters[name], commands * scale, "{name}");
    }
    assert!(counters["oa.3.A0"].is_null());
    lab.set("SIM_I915_FAULT", "paranoid");
    line_with(
        &lab.gputape(&["profile", TAPE, "--list"]).run().ok().stdout,
        &["oa.", "perf_stream_paranoid"],
    );
}

fn on_amd() -> Lab {
    let mut lab = Lab::with_tape("traffic");
    lab.set("OPENCL_LAYERS", compile::layer("amd"));
    lab
}

#[test]
fn amd_counters_and_thread_trace() {
    needs!("layers");
    let lab = on_amd();
    let counters = "amd.1.0,amd.1.4,amd.1.9,amd.2.0,amd.7.0,amd.thread_trace";
    let found =
        profile(&lab, &["--counters", counters, "--trace-param", "token_mask=0xff,simd_mask=3"]);
    assert_eq!(found["passes"], 2);
    for (name, scale) in [("amd.1.0", 101), ("amd.1.4", 105), ("amd.1.9", 110), ("amd.2.0", 201)] {
        assert_eq!(column(&found, name), json!([1024 * scale, 100 * scale]));
    }
    assert_eq!(column(&found, "amd.7.0"), json!([null, null]));
    let file = found["launches"][1]["traces"]["amd.thread_trace"][1]["file"].as_str().unwrap();
    assert_eq!(
        fs::read_to_string(lab.path(file)).unwrap(),
        "engine 1, 100 items, tokens ff, simds 3"
    );
}

#[test]
fn rocprofv3_output_is_joined_per_launch() {
    needs!("layers");
    let mut lab = on_amd();
    std::os::unix::fs::symlink(
        settings::programs().join("python/rocprofv3.py"),
        lab.path("rocprofv3"),
    )
    .unwrap();
    lab.set("PATH", format!("{}:{}", lab.path("").display(), env::var("PATH").unwrap()));
    let counters =
        "rocprof.GRBM_A,rocprof.GRBM_BB,rocprof.GRBM_CCC,rocprof.SQ_WAVES,rocprof.thread_trace";
    let found = profile(
        &lab,
        &["--counters", counters, "--launches", "1..", "--trace-param", "simd_mask=3"],
    );
    assert_eq!((number(&found["passes"]), &found["consistent"]), (3, &json!(true)));
    assert_eq!(column(&found, "rocprof.GRBM_BB"), json!([700]));
    assert_eq!(column(&found, "rocprof.GRBM_CCC"), json!([800]));
    assert_eq!(
        fs::read_to_string(lab.path("traces/launch-1.rocprof.thread_trace.1.bin")).unwrap(),
        "gather.kd 0x3"
    );
    for (lack, words) in [("att", "ROCm 7"), ("decoder", "rocprof-trace-decoder")] {
        lab.set("TEST_ROCM_LACKS", lack);
        let found = profile(
            &lab,
            &["--counters", "rocprof.GRBM_BB,rocprof.thread_trace", "--launches", "1.."],
        );
        assert_eq!(column(&found, "rocprof.GRBM_BB"), json!([700]));
        assert_contains(&found.to_string(), &[words]);
    }
}

#[test]
fn a_wrong_result_fails_a_profile_that_still_has_its_figures() {
    let mut lab = Lab::with_tape("simple");
    assert_eq!(profile(&lab, &[])["verdict"], "match");
    lab.set("POCL_EXTRA_BUILD_FLAGS", "-DFAULT=1");
    let run = lab.gputape(&["profile", TAPE, "--json"]).run().exits(1);
    assert_eq!(
        (&run.json()["verdict"], &run.json()["kernels"][0]["launches"]),
        (&json!("differ"), &json!(1))
    );
    assert_contains(&run.stderr, &["DIFFERS"]);
    assert!(profile(&lab, &["--no-check"])["verdict"].is_null());
    lab.unset("POCL_EXTRA_BUILD_FLAGS");
    lab.record(&["--calls-only"], &lab.program("simple")).run().ok();
    assert_contains(&lab.gputape(&["profile", TAPE]).run().ok().stderr, &["nothing was checked"]);
}
