//! One test: run bare, recorded, and replayed.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use super::catalogue::Test;

/// The status of a replay that cannot tell. Many of piglit's tests read nothing back, so it is no failure.
const INCONCLUSIVE: i32 = 3;

const TAPE: &str = "piglit.tape";

pub struct Runner {
    pub gputape: PathBuf,
    /// piglit's own libraries.
    pub libraries: PathBuf,
    /// The folder for `OCL_ICD_VENDORS`.
    pub vendors: PathBuf,
    pub time_limit: u32,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Bare,
    Record,
    Replay,
}

pub enum Outcome {
    Stopped {
        stage: Stage,
        reason: String,
        /// The end of what was printed.
        output: String,
    },
    Clean(Replay),
}

#[derive(Debug, PartialEq)]
pub struct Replay {
    pub launches: u64,
    pub matched: u64,
    pub unstable: u64,
}

impl Outcome {
    pub fn passed(&self, wanted: Stage) -> bool {
        match self {
            Self::Stopped { stage, .. } => *stage > wanted,
            Self::Clean(_) => true,
        }
    }

    pub fn replay(&self) -> Option<&Replay> {
        match self {
            Self::Stopped { .. } => None,
            Self::Clean(replay) => Some(replay),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stopped { stage, reason, .. } => match stage {
                Stage::Bare => write!(f, "does not pass bare: {reason}"),
                Stage::Record => write!(f, "FAILS RECORDED: {reason}"),
                Stage::Replay => write!(f, "FAILS IN REPLAY: {reason}"),
            },
            Self::Clean(Replay { matched: 0, unstable: 0, .. }) => {
                write!(f, "ran, with no result to check")
            }
            Self::Clean(Replay { unstable: 0, .. }) => write!(f, "ok"),
            Self::Clean(Replay { unstable, .. }) => {
                write!(f, "inconclusive for {unstable} results")
            }
        }
    }
}

impl Runner {
    /// An error is the harness's own; a test that fails is an [`Outcome`].
    pub fn run(&self, test: &Test) -> Result<Outcome> {
        let folder = TempDir::with_prefix("gputape-piglit-")?;
        let folder = folder.path();
        let launch = |prefix: &[&OsStr]| {
            let mut command = self.limited(folder);
            command.args(prefix).args(&test.command);
            execute(command.env("LD_LIBRARY_PATH", &self.libraries), folder)
        };
        let inspect = |verb: &str| {
            let mut command = self.limited(folder);
            execute(command.arg(&self.gputape).args([verb, TAPE, "--json"]), folder)
        };

        let bare = launch(&[])?;
        if let Err(reason) = bare.piglit_passed() {
            return Ok(bare.stopped(Stage::Bare, reason));
        }
        let [verb, flag, tape, end] = ["record", "-o", TAPE, "--"].map(OsStr::new);
        let recorded = launch(&[self.gputape.as_os_str(), verb, flag, tape, end])?;
        if let Err(reason) = recorded.piglit_passed() {
            return Ok(recorded.stopped(Stage::Record, reason));
        }
        let info = inspect("info")?;
        let launches = match info.json().and_then(|json| recorded_launches(&json)) {
            Ok(launches) => launches,
            Err(reason) => return Ok(info.stopped(Stage::Record, format!("info: {reason}"))),
        };
        let replay = inspect("replay")?;
        Ok(match replay.json().and_then(|json| judge(&json, launches)) {
            Ok(clean) => Outcome::Clean(clean),
            Err(reason) => replay.stopped(Stage::Replay, reason),
        })
    }

    /// A shell command that gets as far as `stage`.
    pub fn reproduction(&self, test: &Test, stage: Stage) -> String {
        let words: Vec<String> = test.command.iter().map(|word| quote(word)).collect();
        let (program, gputape) = (words.join(" "), quote(&self.gputape));
        let driver = format!("OCL_ICD_VENDORS={}", quote(&self.vendors));
        let settings = format!("{driver} LD_LIBRARY_PATH={}", quote(&self.libraries));
        let record = format!("{settings} {gputape} record -o {TAPE} -- {program}");
        match stage {
            Stage::Bare => format!("{settings} {program}"),
            Stage::Record => format!("{record} && {gputape} info {TAPE}"),
            Stage::Replay => format!("{record} && {driver} {gputape} replay {TAPE}"),
        }
    }

    /// The start of a command. `timeout` ends the whole process group.
    fn limited(&self, folder: &Path) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--kill-after=10", &self.time_limit.to_string()]);
        command.current_dir(folder).env("OCL_ICD_VENDORS", &self.vendors);
        command
    }
}

struct Finished {
    status: ExitStatus,
    stdout: String,
    stderr: String,
}

/// Output goes to files, because a process left behind would keep a pipe open.
fn execute(command: &mut Command, folder: &Path) -> Result<Finished> {
    let (stdout, stderr) = (folder.join("stdout"), folder.join("stderr"));
    command.stdin(Stdio::null());
    command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
    let status = command.status().context("cannot run `timeout`")?;
    let read = |path| std::fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Finished { status, stdout: read(stdout)?, stderr: read(stderr)? })
}

impl Finished {
    fn succeeded(&self) -> Result<(), String> {
        match self.status.code() {
            Some(0) => Ok(()),
            Some(124) => Err("out of time".to_owned()),
            _ => Err(self.status.to_string()),
        }
    }

    /// A skipped test also exits with 0, so the status alone does not tell.
    fn piglit_passed(&self) -> Result<(), String> {
        let verdict = self.stdout.lines().rev().find_map(|line| {
            let json: Value = serde_json::from_str(line.split_once("PIGLIT:")?.1).ok()?;
            Some(json["result"].as_str()?.to_owned())
        });
        match verdict.as_deref() {
            Some("pass") => self.succeeded(),
            Some(other) => Err(format!("piglit says {other}")),
            None => self.succeeded().and(Err("no verdict".to_owned())),
        }
    }

    fn json(&self) -> Result<Value, String> {
        if self.status.code() != Some(INCONCLUSIVE) {
            self.succeeded()?;
        }
        serde_json::from_str(&self.stdout).map_err(|error| format!("bad JSON: {error}"))
    }

    fn stopped(&self, stage: Stage, reason: String) -> Outcome {
        let mut output = String::new();
        for stream in [&self.stdout, &self.stderr] {
            let earlier = stream.lines().count().saturating_sub(8);
            for line in stream.lines().skip(earlier) {
                output.extend(line.chars().filter(|c| !c.is_control()).take(300));
                output.push('\n');
            }
        }
        Outcome::Stopped { stage, reason, output }
    }
}

fn recorded_launches(info: &Value) -> Result<u64, String> {
    if count(info, "/calls")? == 0 {
        return Err("the tape has no calls".to_owned());
    }
    count(info, "/launches")
}

fn judge(replay: &Value, recorded: u64) -> Result<Replay, String> {
    match (count(replay, "/checks/differ")?, count(replay, "/launches")?) {
        (0, launches) if launches == recorded => Ok(Replay {
            launches,
            matched: count(replay, "/checks/match")?,
            unstable: count(replay, "/checks/unstable")?,
        }),
        (0, launches) => Err(format!("{launches} launches, but the tape has {recorded}")),
        (differ, _) => Err(format!("{differ} results differ")),
    }
}

fn count(json: &Value, pointer: &str) -> Result<u64, String> {
    let number = json.pointer(pointer).and_then(Value::as_u64);
    number.ok_or_else(|| format!("no number at {pointer} in the JSON"))
}

fn quote(path: &Path) -> String {
    let text = path.display().to_string();
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._+-".contains(c)) {
        text
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pass_with_a_clean_exit_passes() {
        let passes = |code: i32, stdout: &str| {
            let finished = Finished {
                status: ExitStatus::from_raw(code << 8),
                stdout: stdout.to_owned(),
                stderr: String::new(),
            };
            finished.piglit_passed().is_ok()
        };
        let pass = r#"PIGLIT: {"result": "pass" }"#;
        assert!(passes(0, pass));
        assert!(!passes(125, pass));
        assert!(!passes(0, r#"PIGLIT: {"result": "skip" }"#));
        assert!(!passes(0, r#"PIGLIT: {"subtest": {"result" : "pass"}}"#));
    }

    #[test]
    fn a_replay_may_be_inconclusive_and_may_not_differ_or_fail() {
        let is_read = |code: i32| {
            let status = ExitStatus::from_raw(code << 8);
            Finished { status, stdout: "{}".into(), stderr: String::new() }.json().is_ok()
        };
        assert_eq!([0, 1, 2, 3].map(is_read), [true, false, false, true]);
    }

    #[test]
    fn a_replay_needs_every_launch_and_no_difference() {
        let replay = |differ: u64| json!({"launches": 2, "checks": {"match": 3, "differ": differ, "unstable": 1}});
        let clean = Replay { launches: 2, matched: 3, unstable: 1 };
        assert_eq!(judge(&replay(0), 2), Ok(clean));
        assert!(judge(&replay(0), 3).is_err());
        assert!(judge(&replay(1), 2).is_err());
        assert!(judge(&json!({"launches": 2}), 2).is_err());
        assert!(recorded_launches(&json!({"calls": 0, "launches": 0})).is_err());
    }
}
