//! The Perfetto export, and the report in a real browser.

use super::profile;
use crate::harness::{Driver, Lab, Run, TAPE, list, number, settings};
use crate::kgsl;
use gputape_core::record::{self, Phase, Tickets};
use gputape_core::schema::{Field, Format, Kind};
use gputape_core::{chunk, file, ring};
use serde_json::{Value, json};
use std::fs;
use std::io::Write;
use std::process::Command;

fn python(lab: &Lab, script: &str) -> Command {
    let mut command = lab.command(settings::tool("venv/bin/python"));
    command
        .arg("-B")
        .arg(settings::programs().join("python").join(script))
        .env_remove("LD_PRELOAD");
    command
}

/// The slices and counters that Perfetto's own schema finds in an export.
pub fn perfetto(lab: &Lab, options: &[&str]) -> Value {
    lab.gputape(&["export", TAPE, "--to", "perfetto", "-o", "trace"]).args(options).run().ok();
    python(lab, "read_perfetto.py").arg("trace").run().ok().json()
}

#[test]
fn arrows_lead_from_calls_to_the_device() {
    let lab = Lab::new();
    lab.record(&["--device-times"], &lab.program("timed")).run().ok();
    fs::write(lab.path("profile.json"), profile(&lab, &["--counters", "work_items"]).to_string())
        .unwrap();
    let trace = perfetto(&lab, &["--profile", "profile.json"]);
    let (calls, device): (Vec<_>, Vec<_>) =
        list(&trace["slices"]).iter().partition(|it| it["track"] == "thread");
    assert_eq!((calls.len() as u64, device.len()), (number(&lab.info()["calls"]), 10));
    for command in &device[..9] {
        assert_eq!((&command["track"], &command["name"]), (&json!("queue#2"), &json!("spin")));
        let at = calls.iter().position(|call| call["from"] == command["to"]).unwrap();
        let (enqueue, wait) = (calls[at], calls[at + 1]);
        assert_eq!(
            (&enqueue["name"], &wait["name"]),
            (&json!("clEnqueueNDRangeKernel"), &json!("clWaitForEvents"))
        );
        assert!(number(&enqueue["start"]) <= number(&command["start"]));
        assert!(number(&command["end"]) <= number(&wait["end"]) + 200_000, "{command} {wait}");
    }
    assert_eq!(trace["counters"]["work_items"], json!([64.0]));
    assert_eq!(list(&trace["counters"]["commands in queue#2"]).last(), Some(&json!(0.0)));
}

#[test]
fn ioctls_nest_within_calls() {
    let lab = crate::i915::rig::Rig::with_both_levels("opencl").lab;
    let trace = perfetto(&lab, &[]);
    let is_nested =
        |it: &Value| it["depth"] == 1 && it["name"].as_str().unwrap().starts_with("DRM_IOCTL");
    assert!(list(&trace["slices"]).iter().any(is_nested));
}

#[test]
fn an_embedders_records_appear() {
    const STEP: Kind = Kind::call(0x8000, "own.step", &[Field::text("what")], &[]);
    const MARK: Kind = Kind::note(0x8001, "own.mark", &[Field::word("level", Format::Unsigned)]);
    let (lab, mut tape, mut memory, tickets) = (Lab::new(), Vec::new(), [0; 512], Tickets::new());
    let (mut producer, mut consumer) = ring::split(&mut memory).unwrap();
    let records: [(_, _, &[record::Value]); 3] = [
        (STEP.id, Phase::Entry, &["load".into()]),
        (MARK.id, Phase::Note, &[7.into()]),
        (STEP.id, Phase::Exit, &[]),
    ];
    for (time, (kind, phase, values)) in (100..).zip(records) {
        producer.push(kind, phase, tickets.stamp(phase, time), values).unwrap();
    }
    let mut sink = |bytes: &[u8]| tape.write_all(bytes);
    file::start(&[&STEP, &MARK], &mut sink).unwrap();
    chunk::drain(&mut consumer, 0, &mut sink).unwrap();
    file::finish(&mut sink).unwrap();
    fs::write(lab.path(TAPE), tape).unwrap();
    let trace = perfetto(&lab, &[]);
    let [step, mark] = list(&trace["slices"]) else { panic!("{trace}") };
    assert_eq!((&step["name"], &step["end"]), (&json!("own.step"), &json!(102)));
    assert_eq!((&mark["name"], &mark["args"]), (&json!("own.mark"), &json!({ "level": 7 })));
}

#[test]
fn the_report_works_in_chromium() {
    needs!("oclgrind");
    let mut lab = Lab::new();
    let adreno = kgsl::recorded("like_opencl");
    adreno.gputape(&["report", TAPE, "-o"]).arg(lab.path("kgsl.html")).run().ok();
    fs::write(lab.path("other.json"), profile(&adreno, &[]).to_string()).unwrap();

    lab.record(&["--device-times"], &lab.program("traffic")).run().ok();
    let diff = lab
        .gputape(&["diff", TAPE, "--json", "--errors", "--against-build-options=-DFAULT=1"])
        .run()
        .exits(1);
    fs::write(lab.path("diff.json"), diff.stdout).unwrap();
    lab.driver = Driver::Oclgrind;
    fs::write(
        lab.path("profile.json"),
        profile(&lab, &["--counters", "global_load_bytes,kgsl.SP.1"]).to_string(),
    )
    .unwrap();
    let report =
        |options: &[&str]| lab.gputape(&["report", TAPE, "-o", "small.html"]).args(options).run();
    report(&["--diff", "diff.json", "--profile", "profile.json"]).ok();
    report(&["--profile", "other.json"]).refuses(2, &["another tape"]);
    let renamed = fs::read_to_string(lab.path("profile.json")).unwrap().replace("gather", "other");
    fs::write(lab.path("other.json"), renamed).unwrap();
    report(&["--profile", "other.json"]).refuses(2, &["another tape"]);
    let export = ["export", TAPE, "--to", "perfetto", "-o", "trace", "--profile", "other.json"];
    lab.gputape(&export).run().refuses(2, &["another tape"]);
    report(&["--profile", "diff.json"]).refuses(2, &["diff.json", "gputape profile --json"]);

    let nan = Lab::with_tape("inside nan");
    let checked = |more: &[&str]| {
        nan.gputape(&["report", TAPE, "-o"]).arg(lab.path("checked.html")).args(more).run()
    };
    checked(&["--launch", "3"]).refuses(2, &["0 to 2"]);
    checked(&["--check"]).ok();
    python(&lab, "drive_report.py").args(["small", "checked", "kgsl"]).run().ok();
}

#[test]
fn the_report_holds_a_million_calls() {
    let lab = Lab::with_tape("traffic million");
    lab.gputape(&["report", TAPE, "-o", "million.html"]).run().ok();
    assert!(lab.path("million.html").metadata().unwrap().len() < 4 << 20);
    python(&lab, "drive_report.py").arg("million").run().ok();
}
