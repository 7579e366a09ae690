//! `show`, and the files that it saves.

use crate::harness::{Case, Lab, Outcome, Run, TAPE, assert_contains, list, texts};
use serde_json::json;
use std::fs;

fn show(lab: &Lab, options: &str) -> Outcome {
    lab.gputape(&["show", TAPE]).args(options.split_whitespace()).run()
}

#[test]
fn a_launch_has_its_arguments_before_and_after() {
    let lab = Lab::with_tape("inside nan");
    let all = show(&lab, "--json").ok().json();
    assert_eq!(texts(list(&all["launches"]), "kernel"), ["scale", "map", "scale"]);
    let view = show(&lab, "--launch 1 --json").ok().json();
    let [x, y, how] = list(&view["args"]) else { panic!("{view}") };
    assert_eq!(json!([view["kernel"], view["global"], how["before"]]), json!(["map", [64], 0]));
    assert_eq!(
        json!([x["before"]["min"], x["after"]["max"], x["changed"]]),
        json!([-10.0, 116.0, 0])
    );
    assert_eq!(json!([y["name"], y["before"]["nan"], y["after"]["nan"]]), json!(["y", 0, 5]));
    assert_contains(&show(&lab, "--launch 1 --arg y").ok().stdout, &["5 NaN", "2.4494898"]);
    assert_contains(&show(&lab, "--launch 1 --source").ok().stdout, &["\nkernel void map("]);

    show(&lab, "--launch 1 --arg x --before --shape 8x-1 -o x.csv").ok();
    let csv = fs::read_to_string(lab.path("x.csv")).unwrap();
    assert!(csv.starts_with("-10.0,-8.0,-6.0,-4.0,-2.0,0.0,2.0,4.0\n6.0,"), "{csv}");
    show(&lab, "--launch 0 --arg 1 -o y.bin").ok();
    show(&lab, "--launch 0 --arg 1 --type int32 -o y.npy").ok();
    let [raw, npy] = ["y.bin", "y.npy"].map(|name| fs::read(lab.path(name)).unwrap());
    assert!(raw.starts_with(&(-10f32).to_le_bytes()) && npy.ends_with(&raw));
    assert_contains(&String::from_utf8_lossy(&npy), &["<i4", "(64,"]);
}

#[test]
fn halves_vectors_images_sub_buffers_and_svm_have_their_types_and_shapes() {
    let Some(lab) = Case::new("inside kinds", 1).record() else { return };
    let view = show(&lab, "--launch 0 --json").ok().json();
    let [halves, points, picture, local] = list(&view["args"]) else { panic!("{view}") };
    assert_eq!(json!([halves["type"], halves["bytes"], local["bytes"]]), json!(["half", 256, 48]));
    assert_eq!(
        json!([points["type"], points["shape"], points["after"]["inf"]]),
        json!(["float3", [4, 8, 4], 4])
    );
    assert_eq!(json!([picture["shape"], picture["after"]["nan"]]), json!([[4, 8, 4], 4]));
    let part = show(&lab, "--launch 0 --arg halves --bytes ..64 --json").ok().json();
    let after = &part["args"][0]["after"];
    assert_eq!(json!([after["min"], after["max"]]), json!([-0.5, 6.5]));
    assert_contains(&show(&lab, "--launch 0 --arg picture -o a.png").ok().stderr, &["8 by 4"]);
    assert!(fs::read(lab.path("a.png")).unwrap().starts_with(b"\x89PNG"));

    let Some(lab) = Case::new("inside svm", 1).record() else { return };
    let x = &show(&lab, "--launch 0 --json").ok().json()["args"][0];
    assert_eq!(json!([x["shape"], x["before"]["min"]]), json!([[64], 7.0]));
}

#[test]
fn a_wrong_choice_gets_the_right_ones() {
    let lab = Lab::with_tape("inside nan");
    show(&lab, "--launch 3").refuses(2, &["0 to 2"]);
    show(&lab, "--launch 1 --arg z").refuses(2, &["0 (x), 1 (y), 2 (how)"]);
    show(&lab, "--launch 1 --arg how -o a.npy").refuses(2, &["plain value 0", "0 (x), 1 (y)"]);
    show(&lab, "--launch 1 --arg y --shape 5x5 -o a.npy").refuses(2, &["64 elements", "8x8"]);
    assert_contains(&show(&lab, "--launch 1 --arg y --type real").exits(2).stderr, &["float32"]);
    assert!(!lab.path("a.npy").exists());
}
