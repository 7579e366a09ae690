//! The C library, the Python package and the Rust crate.

use std::fs;

use super::ways::{MODEL, Way, assert_right, exported, with_library, with_package};
use super::{NEW_FRAMES, cut, recorded};
use crate::harness::{Run, TAPE, assert_contains, settings};

#[test]
fn the_c_library_keeps_models_apart_and_names_each_misuse() {
    let lab = recorded("host");
    cut(&lab, &["--input=x=in0:4x16"]).run().ok();
    fs::copy(lab.path("in0"), lab.path("x")).unwrap();
    assert_right(&lab, NEW_FRAMES, &[Way::Library]);
    lab.command(with_library("use_model")).args([MODEL, TAPE]).run().ok();
}

#[test]
fn the_python_package_runs_models_and_looks_inside_tapes() {
    let lab = recorded("scalar");
    cut(&lab, &["--input=x=in0:4x16", "--input=t=in1:()", "--output=y=out0:2x32"]).run().ok();
    let mut python = lab.command(settings::tool("venv/bin/python"));
    with_package(&mut python).arg(settings::programs().join("python/use_package.py")).run().ok();
}

#[test]
fn an_export_resets_and_reports_its_errors() {
    let lab = recorded("host");
    cut(&lab, &["--input=int=in0", "--output=linux=out0"]).run().ok();
    let example = exported(&lab);
    let source = settings::programs().join("use_export.c");
    lab.command("cc")
        .args(["-Iexported", "-o", "user", "exported/model.c"])
        .arg(source)
        .arg("-lOpenCL")
        .run()
        .ok();
    lab.command(lab.path("user")).run().ok();
    assert_contains(
        &lab.command(&example).arg("no such").run().exits(2).stderr,
        &["no OpenCL device"],
    );
    fs::write(lab.path("exported/data.bin"), "").unwrap();
    assert_contains(&lab.command(&example).run().exits(2).stderr, &["data.bin is cut short"]);
}
