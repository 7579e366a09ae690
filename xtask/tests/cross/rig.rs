//! A scratch folder on this machine, and the device.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

pub const SERIAL: &str = "127.0.0.1:6555";
pub const ANDROID: &str = "aarch64-linux-android";
pub const STATIC: &str = "aarch64-unknown-linux-musl";
pub const GNU: &str = "aarch64-unknown-linux-gnu";
pub const HOST: &str = "x86_64-unknown-linux-gnu";
pub const SIMULATOR: &str = "LD_PRELOAD=/data/local/tmp/libgputape_sim_kgsl.so";

fn folder(variable: &str) -> PathBuf {
    env::var_os(variable).expect("run these tests with `cargo xtask cross`").into()
}

/// A path in cargo's target folder.
pub fn built(path: &str) -> PathBuf {
    folder("GPUTAPE_TEST_BUILT").join(path)
}

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A path of the device's, as this machine sees it.
pub fn on_device(path: &str) -> PathBuf {
    folder("GPUTAPE_TEST_DEVICE").join(path.trim_start_matches('/'))
}

pub fn script(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!/bin/sh\n{text}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[track_caller]
pub fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub struct Rig(TempDir);

impl Rig {
    /// With one device, which is empty.
    pub fn new() -> Rig {
        let rig = Rig(TempDir::new().unwrap());
        let device = on_device("");
        rig.sh("adb connect $1 && adb -s $1 wait-for-device").arg(SERIAL).ok();
        rig.sh("cd $1 && mount -o remount,size=1g data/local/tmp && rm -rf data/local/tmp/* data/data data/app system/* vendor linkerconfig dev/socket && mkdir system/bin")
            .arg(device)
            .ok();
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--foreground", "-s", "KILL", "120"]).arg(program.as_ref());
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    pub fn sh(&self, script: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", script, "sh"]);
        command
    }

    pub fn xtask(&self, line: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_xtask"));
        command.args(line.split_whitespace());
        command
    }

    pub fn deploy(&self, line: &str) -> Command {
        self.xtask(&format!("deploy --no-build {line}"))
    }

    /// The x86-64 build.
    pub fn gputape(&self, line: &str) -> Command {
        let mut command = self.command(built(&format!("dist/{HOST}/gputape")));
        command.args(line.split(' '));
        command
    }

    pub fn info(&self, tape: &str) -> Value {
        self.gputape(&format!("info --json {tape}")).ok().json()
    }

    /// Compiles a file of the project for aarch64.
    pub fn compile(&self, file: &str, output: &str) -> Command {
        let mut command = self.command("aarch64-linux-gnu-gcc");
        command.args(["-Wall", "-Werror", "-pthread", "-o", output]).arg(source(file));
        command
    }

    /// Puts an aarch64 KGSL client here, and the simulator that it needs.
    pub fn kgsl_client(&self) {
        self.compile("cli/tests/programs/kgsl/like_opencl.c", "client").ok();
        let name = "libgputape_sim_kgsl.so";
        for copy in [self.path(name), on_device(&format!("data/local/tmp/{name}"))] {
            fs::copy(built(&format!("{GNU}/quick/{name}")), copy).unwrap();
        }
    }

    /// Runs a script on the device.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("adb");
        command.args(["shell", "-n", &format!("cd /data/local/tmp && {script}")]);
        command
    }

    /// The folders that `deploy` has left on the device.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        let entries = on_device("data/local/tmp").read_dir().unwrap().map(|it| it.unwrap().path());
        entries.filter(|path| path.to_string_lossy().contains("gputape-run-")).collect()
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Outcome {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Outcome { status: output.status.code(), stdout, stderr }
    }
}

impl Outcome {
    #[track_caller]
    pub fn has(self, status: i32, remark: &str) -> Outcome {
        assert!(
            self.status == Some(status) && self.stderr.contains(remark),
            "expected {status} and {remark:?}: {self:#?}"
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub trait Run {
    /// Requires this status, and this on the standard error.
    fn gives(&mut self, status: i32, remark: &str) -> Outcome;

    #[track_caller]
    fn ok(&mut self) -> Outcome {
        self.gives(0, "")
    }

    fn start(&mut self) -> Running;
}

impl Run for Command {
    #[track_caller]
    fn gives(&mut self, status: i32, remark: &str) -> Outcome {
        Outcome::from(self.output().unwrap()).has(status, remark)
    }

    fn start(&mut self) -> Running {
        Running(
            self.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
        )
    }
}

pub struct Running(Child);

/// A server that ends when this is dropped.
pub struct Server(pub Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Running {
    pub fn line(&mut self) -> String {
        BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap()
    }

    /// To the program under `timeout`, which would send it a second one.
    pub fn ctrl_c(&self) {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.0.id()));
        // SAFETY: no memory is passed.
        unsafe { libc::kill(children.unwrap().trim().parse().unwrap(), libc::SIGINT) };
    }

    pub fn finish(self) -> Outcome {
        self.0.wait_with_output().unwrap().into()
    }
}
