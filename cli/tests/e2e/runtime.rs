//! A replay as a runtime: new inputs, loops, edited kernels, and several tapes at once.

use crate::harness::{Fault, Lab, Run, TAPE, assert_contains, line_with, list, number, settings};
use serde_json::Value;
use std::fs;

/// The index of the only port of this size.
fn port(info: &Value, key: &str, bytes: u64) -> u64 {
    let found: Vec<_> = list(&info[key]).iter().filter(|port| port["bytes"] == bytes).collect();
    let [port] = found[..] else { panic!("{}", info[key]) };
    number(&port["index"])
}

#[test]
fn a_tinygrad_network_gives_tinygrads_output_for_a_new_input() {
    let lab = Lab::new();
    let network = |arguments: [&str; 3]| {
        let mut command = lab.command(settings::tool("venv/bin/python"));
        command
            .arg("-B")
            .arg(settings::programs().join("python/tinygrad_network.py"))
            .args(arguments);
        command.env("XDG_CACHE_HOME", lab.path("cache")).env("DEV", "CL");
        command
    };
    lab.record(&[], &network(["1", "old-in.npy", "old-out.npy"])).run().ok();
    network(["2", "in.npy", "expected.npy"]).run().ok();
    let info = lab.info();
    let [input, output] = [("inputs", 28 * 28 * 4, "in.npy"), ("outputs", 40, "out.npy")]
        .map(|(key, bytes, file)| format!("{}={file}", port(&info, key, bytes)));
    line_with(&lab.gputape(&["info", TAPE]).run().ok().stdout, &["float[784]"]);
    lab.replay(&["--input", &input, "--output", &output, "--loop", "2"]).run().ok();
    let data = |name| fs::read(lab.path(name)).unwrap().split_off(128);
    assert_eq!(data("out.npy"), data("expected.npy"));
    assert_ne!(data("out.npy"), data("old-out.npy"));
    let mut load = lab.command(settings::tool("venv/bin/python"));
    load.args(["-c", "import numpy; a = numpy.load('out.npy'); print(a.dtype, a.shape)"]);
    assert_eq!(load.run().ok().stdout, "float32 (10,)\n");
    lab.replay(&["--input", &input.replace("in.npy", "expected.npy")])
        .run()
        .refuses(2, &["3136 bytes, not 40"]);
    lab.replay(&["--input", "99=in.npy"]).run().refuses(2, &["no input 99"]);
}

#[test]
fn a_loop_restores_memory_and_checks_every_run() {
    let lab = Lab::with_tape("long_run");
    let report = lab.replay(&["--loop", "5", "--json"]).run().ok().json();
    assert_eq!((&report["launches"], &report["checks"]["match"]), (&2000.into(), &15.into()));
    let [min, median, p99] =
        ["min_ns", "median_ns", "p99_ns"].map(|key| number(&report["run_time"][key]));
    assert!(0 < min && min <= median && median <= p99);
    let faulty = lab.faulty_replay(Fault::Define, &["--loop", "2"]).run().exits(1);
    line_with(&faulty.stdout, &["DIFFERS", "kernel stir"]);
    line_with(&faulty.stdout, &["2 runs", "min", "median", "p99"]);
}

#[test]
fn an_edited_kernel_runs_on_the_recorded_data() {
    let lab = Lab::new();
    lab.record(&["--keep-results"], &lab.program("long_run")).run().ok();
    let edited = |factor: &str, options: &[&str]| {
        // As an editor on Windows saves it.
        fs::write(lab.path("halve.cl"), format!("\u{feff}kernel void halve(global float *x) {{\r\n x[get_global_id(0)] {factor};\r\n}}")).unwrap();
        lab.replay(&[&["--source", "halve=halve.cl"], options].concat()).run()
    };
    edited("/= 2", &["--local-size", "halve=16", "--local-size", "stir=auto"]).ok();
    line_with(&edited("*= 0.50000006f", &[]).exits(1).stdout, &["DIFFERS", "kernel halve"]);
    edited("*= 0.50000006f", &["--tolerance", "rel=1e-4"]).ok();
    edited("*= FACTOR", &["--build-options", "-DFACTOR=0.5f"]).ok();
    assert_contains(
        &edited("*= FACTOR", &[]).exits(2).stderr,
        &["CL_BUILD_PROGRAM_FAILURE", "FACTOR"],
    );
    assert_contains(
        &lab.replay(&["--local-size", "1000000"]).run().exits(2).stderr,
        &["launch 0", "CL_INVALID_WORK"],
    );
    lab.replay(&["--source", "gemm=halve.cl"]).run().refuses(2, &["no kernel named \"gemm\""]);
}

#[test]
fn several_tapes_give_one_summary_and_a_junit_report() {
    let lab = Lab::with_tape("long_run");
    lab.gputape(&["trim", TAPE, "--launches", "3..4", "-o", "a<b>&\".tape"]).run().ok();
    let report = lab.replay(&["a<b>&\".tape", "--json"]).run().ok().json();
    assert_eq!((&report["launches"], list(&report["tapes"]).len()), (&401.into(), 2));
    lab.replay(&["missing.tape"]).run().exits(2);
    let all = lab
        .faulty_replay(Fault::Define, &["a<b>&\".tape", "missing.tape", "--junit", "report.xml"])
        .run()
        .exits(1);
    assert_contains(&all.stdout, &["3 tapes: 1 passed, 1 differed, 1 could not be replayed"]);
    let script = "import xml.etree.ElementTree as t\nfor case in t.parse('report.xml').iter('testcase'): print(case.get('name'), case[0].tag)";
    let cases =
        lab.command(settings::tool("venv/bin/python")).args(["-c", script]).run().ok().stdout;
    assert_eq!(cases, "run.tape failure\na<b>&\".tape system-out\nmissing.tape error\n");
}
