//! Models of KGSL tapes, and a look inside their submissions.

use std::fs::{self, File};
use std::process::Command;

use serde_json::json;

use super::{client, lab, python, recorded};
use crate::harness::{Lab, Run, TAPE, assert_contains, line_with, list, number, settings};
use crate::model::ways::{MODEL, Way, assert_right};

const NEW_FRAMES: usize = 7;

/// `tinygrad_frames.py`, which leaves its frames in `in0` and its results in `out0`.
fn frames(lab: &Lab, line: &str) -> Command {
    let mut command = python(lab, "tinygrad_frames.py");
    command.args(line.split(' ')).env("DEV", "QCOM:IR3");
    command
}

/// A lab with a model of a few frames, and tinygrad's answers for other frames.
fn modelled(variant: &str) -> Lab {
    let lab = lab();
    lab.record(&[], &frames(&lab, &format!("{variant} 1 5"))).run().ok();
    lab.gputape(&["model", TAPE, "-o", MODEL]).run().ok();
    frames(&lab, &format!("{variant} 2 {NEW_FRAMES}")).run().ok();
    lab
}

#[test]
fn a_recurrent_cell_under_the_jit_gives_tinygrads_answers_in_every_way() {
    let lab = modelled("jit");
    let info = lab.info_of(MODEL);
    // The recorded frames and results all end in zeros.
    assert_eq!(
        [&info["inputs"][0]["bytes"], &info["outputs"][0]["bytes"]],
        [4 * 32, 4 * 8],
        "{info}"
    );
    assert_eq!(info["submissions"], 1);
    assert_right(&lab, NEW_FRAMES, &Way::ALL);
    lab.gputape(&["replay", MODEL]).run().ok();
    lab.gputape(&["replay", MODEL]).env("KGSL_SIM_FAULTS", "wrong").run().exits(1);

    lab.command("make").args(["-C", "exported", "alone"]).run().ok();
    let mut alone = client(&lab, "lodger exported/alone");
    let (frames, results) = (File::open(lab.path("in0")), File::create(lab.path("alone")));
    assert!(alone.stdin(frames.unwrap()).stdout(results.unwrap()).status().unwrap().success());
    assert_eq!(fs::read(lab.path("alone")).unwrap(), fs::read(lab.path("out0")).unwrap());
    let said = lab.command("exported/alone").run().exits(2);
    assert_eq!(said.stderr, "alone: cannot open /dev/kgsl-3d0 (errno 002)\n");

    let run = || lab.gputape(&["run", MODEL, "--input", "in0=in0", "--output", "out0=got"]);
    run().env("KGSL_SIM_CHIP", "0x06050002").run().refuses(2, &["Adreno 630", "Adreno 650"]);
    assert_contains(&run().env("KGSL_SIM_FAULTS", "lost@2").run().stderr, &["the GPU faulted"]);
}

#[test]
fn state_is_carried_through_the_host_and_between_objects() {
    for variant in ["jit,host", "moving"] {
        assert_right(&modelled(variant), NEW_FRAMES, &[Way::Command, Way::Export]);
    }
}

#[test]
fn ports_and_state_are_found_where_memory_hardly_changes() {
    let lab = lab();
    let program = |arguments: [&str; 2]| {
        let mut command = python(&lab, "tinygrad_habits.py");
        command.args(arguments).env("DEV", "QCOM:IR3");
        command
    };
    let cut = |options: &[&str]| lab.gputape(&["model", TAPE, "-o", MODEL]).args(options).run();
    lab.record(&[], &program(["1", "7"])).run().ok();
    program(["2", &NEW_FRAMES.to_string()]).run().ok();
    let said = cut(&[]).ok();
    assert_contains(&said.stdout, &["in0  float32[8]", "in1  float32[64]", "of state"]);
    assert_contains(&said.stderr, &["stores 1 upload"]);
    assert_right(&lab, NEW_FRAMES, &[Way::Command]);
    let wish = line_with(&said.stderr, &["stores 1 upload"]).rsplit(' ').next().unwrap();
    assert_contains(&cut(&["--input", wish]).ok().stdout, &["in0 ", "in1 ", "NAME  float32[8]"]);

    cut(&["--input=x=in1:8"]).refuses(2, &["differ past that size"]);
    cut(&["--input=x=in1:2000"]).refuses(2, &["room for 1 to 4096 bytes"]);
    cut(&["--input=in1=in1:80", "--output=out0=out0:6"]).ok();
    for (file, from, to) in [("in1", 4 * 64, 4 * 80), ("out0", 4 * 8, 4 * 6)] {
        let bytes = fs::read(lab.path(file)).unwrap();
        let resized = bytes.chunks(from).flat_map(|it| it.iter().chain(&[0; 64]).take(to));
        fs::write(lab.path(file), Vec::from_iter(resized.copied())).unwrap();
    }
    assert_right(&lab, NEW_FRAMES, &[Way::Command, Way::Export]);
}

#[test]
fn a_bad_number_counts_wherever_the_program_may_have_read_it() {
    let lab = lab();
    let mut program = python(&lab, "tinygrad_results.py");
    lab.record(&[], program.env("DEV", "QCOM:IR3")).run().ok();
    let report = lab.gputape(&["check", TAPE, "--json"]).run().exits(1).json();
    let kinds = Vec::from_iter(list(&report["findings"]).iter().map(|it| it["kind"].clone()));
    assert_eq!(kinds, ["inf", "nan"], "{report}");
    let free = list(&report["findings"]).iter().map(|it| it["object"].as_str().unwrap());
    let mut check = lab.gputape(&["check", TAPE]);
    let said = check.args(free.flat_map(|it| ["--free", it])).run().exits(3);
    assert_contains(&(said.stdout + &said.stderr), &["holds an infinity"]);
}

#[test]
fn the_user_chooses_the_level_of_a_tape_that_has_both() {
    let lab = lab();
    lab.record(&["--level", "all"], &frames(&lab, "opencl 1 3")).run().ok();
    lab.gputape(&["model", TAPE, "-o", MODEL]).run().exits(2);
    lab.gputape(&["model", TAPE, "-o", MODEL, "--level", "kernel"]).run().ok();
    assert_right(&lab, 3, &[Way::Command]);
}

#[test]
fn diff_holds_the_device_against_a_model() {
    let (lab, model) = (lab(), settings::programs().join("../tapes/format-1-kgsl.model"));
    let diff = || lab.gputape(&["diff", model.to_str().unwrap()]);
    assert_contains(&diff().run().ok().stdout, &["Compared 1 launch:"]);
    diff().env("KGSL_SIM_FAULTS", "wrong").run().exits(1);
    diff().arg("--against-env=A=1").run().refuses(2, &["only OpenCL launches", "two tapes"]);
    let reduce = ["reduce", model.to_str().unwrap(), "-o", "repro"];
    lab.gputape(&reduce).run().refuses(2, &["only an OpenCL kernel", "`trim`"]);
}

#[test]
fn a_model_of_format_1_still_gives_its_answers() {
    let file = |end: &str| settings::programs().join(format!("../tapes/format-1-kgsl.{end}"));
    let lab = lab();
    lab.gputape(&["run", "--output", "out0", "--input"])
        .args([file("in0"), file("model")])
        .run()
        .ok();
    assert_eq!(fs::read(lab.path("out0")).unwrap(), fs::read(file("out0")).unwrap());
}

#[test]
fn commands_that_are_no_launches_make_no_model() {
    let lab = recorded("habits plain");
    lab.gputape(&["model", TAPE, "-o", MODEL]).run().refuses(2, &["launches no shader"]);
}

/// None of these has a device.
#[test]
fn submissions_are_shown_checked_and_compared() {
    let mut lab = lab();
    for (file, line) in [("a", "jit 1 4"), ("b", "jit 1 4"), ("nan", "jit,nan 1 4")] {
        lab.around(&["record", "-o", file], &frames(&lab, line)).run().ok();
        fs::rename(lab.path("out0"), lab.path(format!("{file}.out"))).unwrap();
    }
    lab.record(&[], &client(&lab, "shader none")).run().ok();
    lab.unset("LD_PRELOAD");
    let graph = (number(&lab.info_of("a")["submissions"]) - 1).to_string();
    let shown = lab.gputape(&["show", "a", "--launch", &graph]).run().ok().stdout;
    assert_contains(&shown, &["_more", "mad.f32", "stg.u32", "float"]);
    let shown = lab.gputape(&["show", "a", "--launch", &graph, "--json"]).run().ok().json();
    let result = fs::read(lab.path("a.out")).unwrap().split_off(3 * 4 * 8);
    let holds_result = |index: usize| {
        lab.gputape(&["show", "a", "--launch", &graph, "--arg", &index.to_string(), "-o", "arg"])
            .run()
            .ok();
        fs::read(lab.path("arg")).unwrap().starts_with(&result[..4 * 4])
    };
    assert!((0..list(&shown["args"]).len()).any(holds_result));

    lab.gputape(&["check", "a"]).run().ok();
    let first = &lab.gputape(&["check", "nan", "--json"]).run().exits(1).json()["first"];
    assert_eq!(
        [&first["kind"], &first["launch"]],
        [&json!("nan"), &json!(graph.parse::<u64>().unwrap())]
    );
    lab.gputape(&["diff", "a", "b"]).run().ok();
    let first = &lab.gputape(&["diff", "a", "nan", "--json"]).run().exits(1).json()["first"];
    assert_eq!(first["launch"].to_string(), graph);

    // The program only polls for the last result, and then ends in one of these ways.
    lab.set("LD_PRELOAD", super::simulator());
    lab.around(&["record", "-o", "abrupt"], &frames(&lab, "jit,nan,abrupt 1 4")).run().ok();
    // Whether it made one more call depends on how long it had to wait.
    let verdict = lab.gputape(&["check", "abrupt", "--json"]).run().json();
    assert!(
        verdict["first"]["kind"] == "nan"
            || verdict["reason"].to_string().contains("ends before submission"),
        "{verdict}"
    );
    lab.around(&["record", "-o", "kept"], &frames(&lab, "jit,nan,kept 1 4")).run().ok();
    lab.gputape(&["check", "kept"]).run().exits(1);
    let fault = format!("wrong@{graph}");
    lab.gputape(&["replay", "a"]).env("KGSL_SIM_FAULTS", fault).run().exits(1);

    // This shader does not show the type of what it stores.
    lab.gputape(&["check", TAPE, "--type", "float"]).run().ok();
    lab.record(&[], &client(&lab, "shader nan")).run().ok();
    assert_contains(
        &lab.gputape(&["check", TAPE, "--type", "float"]).run().exits(1).stdout,
        &["NaN"],
    );
}
