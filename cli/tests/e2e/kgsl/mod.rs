//! KGSL, on the simulated device. The clients are in `tests/programs/kgsl`.

mod capture;
mod driver;
mod formats;
mod inputs;
mod models;
mod networks;
mod replay;
mod shaders;
mod tracking;
mod trim;
mod turnip;

use crate::harness::{Lab, Run, compile, settings};
use serde_json::Value;
use std::process::Command;
use std::{env, fs};

/// Cargo builds it beside the tests.
fn simulator() -> std::path::PathBuf {
    env::current_exe().unwrap().with_file_name("libgputape_sim_kgsl.so")
}

/// A lab whose commands all have the simulated device.
pub fn lab() -> Lab {
    let mut lab = Lab::new();
    lab.set("LD_PRELOAD", simulator());
    lab
}

/// A client, given as its name and arguments.
pub fn client(lab: &Lab, line: &str) -> Command {
    let mut words = line.split(' ');
    let name = words.next().unwrap();
    let mut command =
        lab.command(compile::custom(&format!("kgsl-{name}"), &format!("kgsl/{name}"), &[]));
    command.args(words);
    command
}

/// One of the scripts in `tests/programs/python`.
fn python(lab: &Lab, script: &str) -> Command {
    let mut command = lab.command(settings::tool("venv/bin/python"));
    command.arg("-B").arg(settings::programs().join("python").join(script));
    // Kernels are compiled once for all the tests, and in the one process.
    command.env("XDG_CACHE_HOME", settings::shared_folder("tinygrad")).env("PARALLEL", "0");
    command
}

pub fn tinygrad(lab: &Lab) -> Command {
    let mut command = python(lab, "with_tinygrad_qcom.py");
    command.env("DEV", "QCOM:IR3");
    command
}

/// A lab with a client's tape, and with the device's log of it in `recorded.log`.
#[track_caller]
pub fn recorded(line: &str) -> Lab {
    let lab = lab();
    let bare = client(&lab, line).run().ok();
    let recorded = lab.record(&[], &client(&lab, line)).env("KGSL_SIM_LOG", "recorded.log").run();
    assert_eq!(recorded.ok().stdout, bare.stdout, "recording changed the output");
    lab
}

/// Replays on a device that gives other ids, and returns the report and the device's log.
#[track_caller]
fn replayed(lab: &Lab, options: &[&str]) -> (Value, String) {
    let _ = fs::remove_file(lab.path("replayed.log"));
    let mut replay = lab.replay(&[&["--json"], options].concat());
    let report =
        replay.env("KGSL_SIM_LOG", "replayed.log").env("KGSL_SIM_FIRST_ID", "9").run().ok();
    (report.json(), fs::read_to_string(lab.path("replayed.log")).unwrap())
}

fn recorded_log(lab: &Lab) -> String {
    fs::read_to_string(lab.path("recorded.log")).unwrap()
}
