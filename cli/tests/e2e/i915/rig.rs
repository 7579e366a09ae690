//! A lab with an i915 device in it.

use crate::harness::{Lab, Outcome, Run, TAPE, compile, number, settings};
use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

pub const HASWELL: &str = "0412";
pub const SKYLAKE: &str = "1912";
pub const TIGER_LAKE: &str = "9a49";

pub fn is_on_hardware() -> bool {
    env::var("GPUTAPE_TEST_I915").is_ok_and(|value| value == "hardware")
}

/// Cargo builds it beside the tests, which depend on it.
pub fn simulator() -> PathBuf {
    env::current_exe().unwrap().with_file_name("libgputape_sim_i915.so")
}

/// Where Intel's drivers and IGT are unpacked, and the variables that select them.
pub fn intel() -> (PathBuf, Vec<(&'static str, &'static str)>) {
    let variables = fs::read_to_string(settings::tool("intel/env")).unwrap().leak();
    (settings::tool("intel"), variables.lines().filter_map(|line| line.split_once('=')).collect())
}

pub struct Rig {
    pub lab: Lab,
}

impl Rig {
    pub fn new(pci_id: &str) -> Rig {
        let mut lab = Lab::new();
        intel().1.into_iter().for_each(|(name, value)| lab.set(name, value));
        if !is_on_hardware() {
            lab.set("LD_PRELOAD", simulator());
            lab.set("SIM_I915_ID", pci_id);
        }
        Rig { lab }
    }

    /// A Skylake, and a tape of a program.
    #[track_caller]
    pub fn with_tape(program: &str) -> Rig {
        let rig = Rig::new(SKYLAKE);
        rig.record(&[], program).run().ok();
        rig
    }

    /// The same with the ioctls beneath OpenCL.
    #[track_caller]
    pub fn with_both_levels(program: &str) -> Rig {
        let rig = Rig::new(SKYLAKE);
        rig.record(&["--level", "all"], program).run().ok();
        rig
    }

    /// A program from `tests/programs/i915`, given as its name and arguments.
    pub fn program(&self, line: &str) -> Command {
        let (mut words, (root, variables)) = (line.split(' '), intel());
        let name = words.next().unwrap();
        let (_, libraries) = variables.iter().find(|(name, _)| *name == "LD_LIBRARY_PATH").unwrap();
        let headers = root.join("usr/include");
        let mut flags = vec!["-idirafter", headers.to_str().unwrap(), "-L", libraries];
        flags.extend(["-lEGL", "-lGLESv2", "-lvulkan", "-lOpenCL"]);
        let built = compile::custom(&format!("i915-{name}"), &format!("i915/{name}"), &flags);
        let mut command = self.lab.command(built);
        command.args(words);
        command
    }

    pub fn record(&self, options: &[&str], program: &str) -> Command {
        let mut command = self.lab.record(options, &self.program(program));
        command.env("SIM_I915_LOG", self.lab.path("recorded.log"));
        command
    }

    pub fn replay(&self, faults: &str, options: &[&str]) -> Command {
        let log = self.lab.path("replayed.log");
        let _ = fs::remove_file(&log);
        let mut command = self.lab.replay(options);
        command.env("SIM_I915_FAULT", faults).env("SIM_I915_LOG", log);
        command
    }

    pub fn dump(&self, options: &[&str]) -> Outcome {
        self.lab.gputape(&[&["dump", TAPE], options].concat()).run().ok()
    }

    /// What the device found at each submission: the batch, and each object's address and digest.
    pub fn log(&self, name: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.lab.path(format!("{name}.log"))).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The replay gives the device what the program did, and its results match. Returns its report.
    #[track_caller]
    pub fn assert_replays(&self, faults: &str) -> Value {
        let report = self.replay(faults, &["--level", "kernel", "--json"]).run().ok().json();
        assert!(number(&report["checks"]["match"]) > 0, "nothing was checked: {report}");
        assert_eq!(report["submissions"], self.lab.info()["submissions"], "{report}");
        if !is_on_hardware() {
            assert_eq!(report["checks"]["unstable"], 0, "{report}");
            assert_eq!(report["submissions"], self.log("recorded").len());
            assert!(self.log("recorded") == self.log("replayed"), "the device logs differ");
        }
        report
    }

    /// A device that writes wrong values fails the replay.
    #[track_caller]
    pub fn assert_notices_wrong_results(&self) {
        if !is_on_hardware() {
            let report =
                self.replay("wrong", &["--level", "kernel", "--json"]).run().exits(1).json();
            assert!(number(&report["checks"]["differ"]) > 0, "{report}");
        }
    }
}
