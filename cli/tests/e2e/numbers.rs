//! Every command knows a launch by the same number, and a kernel by its program and its name.

use crate::harness::{Case, Lab, Run, TAPE, line_with, list, number, texts};
use serde_json::{Value, json};
use std::fs;

/// Each launch's number and call, by `dump`.
fn dumped(lab: &Lab, filters: &[&str]) -> Vec<[u64; 2]> {
    let of_call = |call: &Value| {
        let all = call.get("launches").map_or(std::slice::from_ref(&call["launch"]), list);
        let pair = |launch: &Value| Some([launch.as_u64()?, number(&call["index"])]);
        Vec::from_iter(all.iter().filter_map(pair))
    };
    lab.calls(filters).iter().flat_map(of_call).collect()
}

fn page_launches(lab: &Lab) -> Value {
    lab.gputape(&["report", TAPE, "-o", "page.html"]).run().ok();
    let page = fs::read_to_string(lab.path("page.html")).unwrap();
    let data = page.split_once(r#"type="application/json">"#).unwrap().1.split('<').next().unwrap();
    serde_json::from_str::<Value>(data).unwrap()["launches"].take()
}

fn reported(lab: &Lab) -> Vec<[u64; 2]> {
    let (columns, mut last) = (page_launches(lab)["list"].take(), [0; 2]);
    let steps = list(&columns[0]).iter().zip(list(&columns[1]));
    let sums = steps.map(|(launch, call)| {
        last = [last[0] + number(launch), last[1] + number(call)];
        last
    });
    sums.collect()
}

fn profiled(lab: &Lab) -> Vec<[u64; 2]> {
    let profile = lab.gputape(&["profile", TAPE, "--json"]).run().ok().json();
    list(&profile["launches"])
        .iter()
        .map(|it| [number(&it["launch"]), number(&it["call"])])
        .collect()
}

#[test]
fn a_failed_launch_has_no_number_and_a_cancelled_one_keeps_its_own() {
    let Some(lab) = Case::new("numbered", 5).record() else { return };
    let all = dumped(&lab, &[]);
    assert_eq!(Vec::from_iter(all.iter().map(|it| it[0])), [0, 1, 2, 3, 4]);
    assert_eq!(lab.calls(&["--errors", "--name", "clEnqueue*"])[0]["launch"], Value::Null);
    assert_eq!(lab.info()["launches"], 5);
    assert_eq!(reported(&lab), all);
    assert_eq!(profiled(&lab), [0, 2, 3, 4].map(|launch| all[launch]));
    assert_eq!(dumped(&lab, &["--range", &format!("{}..", all[4][1])]), all[4..]);

    let text = lab.gputape(&["dump", TAPE]).run().ok().stdout;
    line_with(&text, &["clEnqueueCommandBufferKHR(", "[launches 2..4]"]);
    line_with(&text, &["advance", "[launch 4]"]);
    lab.trim_tape(&["--launches", "4..5"]);
    assert_eq!(lab.calls(&["--name", "clEnqueueND*"])[0]["kernels"], json!(["advance"]));
}

#[test]
fn submissions_are_numbered_too() {
    let lab = crate::kgsl::recorded("like_opencl");
    let all = dumped(&lab, &[]);
    assert_eq!(Vec::from_iter(all.iter().map(|it| it[0])), Vec::from_iter(0..12));
    assert_eq!((reported(&lab), profiled(&lab)), (all.clone(), all.clone()));
    let range = format!("{}..", all[11][1]);
    let text = lab.gputape(&["dump", TAPE, "--range", &range]).run().ok().stdout;
    line_with(&text, &["IOCTL_KGSL_GPU_COMMAND", "[submission 11]"]);
}

#[test]
fn two_kernels_of_one_name_stay_apart() {
    let lab = Lab::with_tape("namesakes");
    let labels = ["program#1:k", "program#2:k"];
    assert_eq!(texts(list(&lab.info()["kernels"]), "label"), labels);
    line_with(&lab.gputape(&["info", TAPE]).run().ok().stdout, &["1  program#2:k"]);
    let names = page_launches(&lab)["names"].take();
    assert_eq!(json!([names[0][0], names[1][0]]), json!(labels));
    let profile = lab.gputape(&["profile", TAPE, "--json"]).run().ok().stdout;
    fs::write(lab.path("profile.json"), &profile).unwrap();
    let mut report = lab.gputape(&["report", TAPE, "--profile", "profile.json", "-o", "page.html"]);
    report.run().ok();
    fs::write(lab.path("profile.json"), profile.replace(labels[1], labels[0])).unwrap();
    report.run().refuses(2, &["another tape"]);
    let chosen =
        |kernel| Vec::from_iter(dumped(&lab, &["--kernel", kernel]).iter().map(|it| it[0]));
    for second in ["program#2", "kernel#2", "program#2:k*"] {
        assert_eq!(chosen(second), [1], "{second}");
    }
    assert_eq!((chosen("k"), chosen("program#2:other")), (vec![0, 1], vec![]));
    let names = ["clCreateKernel", "clSetKernelArg", "clEnqueueNDRangeKernel"];
    assert_eq!(texts(&lab.calls(&["--kernel", "kernel#1"]), "name"), names);
    let log = lab.around(&["log", "--kernel", "program#1"], &lab.program("namesakes")).run().ok();
    assert_eq!(log.stderr.lines().filter(|line| line.starts_with("cl")).count(), names.len());
}

#[test]
fn programs_with_the_same_source_share_a_row() {
    let programs = ["program#1", "program#2"];
    assert_eq!(
        Lab::with_tape("namesakes twice").info()["kernels"],
        json!([{ "name": "k", "launches": 2, "label": "k", "programs": programs }])
    );
}
