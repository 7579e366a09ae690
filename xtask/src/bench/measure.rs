//! One run of one command: bare, recorded, or under a peer.

use std::ffi::OsStr;
use std::fs::File;
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use xshell::{Cmd, Shell, cmd};

#[derive(Clone, Copy, Default)]
pub struct Sample {
    /// What the program says that its operations took, or else the time from its start to its end.
    pub wall_ns: f64,
    /// User and system time of all its processes.
    pub cpu_ns: f64,
    /// The size of the tape or log.
    pub bytes: f64,
    /// The most memory that the program says it had, or else that any of its processes had.
    pub peak_bytes: f64,
    /// How many calls the program says that it made.
    pub calls: u64,
}

pub struct Rig<'a> {
    pub sh: &'a Shell,
    /// `programs/bench.c`.
    pub program: &'a Path,
    pub gputape: &'a Path,
    /// Some targets are other for a device that is the processor itself.
    pub is_gpu: bool,
    /// The peer's `cliloader`.
    pub peer: Option<&'a Path>,
    pub scratch: &'a Path,
    pub runs: usize,
    pub filter: &'a [String],
}

impl Rig<'_> {
    pub fn wants(&self, title: &str) -> bool {
        self.filter.is_empty() || self.filter.iter().any(|part| title.contains(part))
    }

    /// Runs a command, and returns what it printed too.
    pub fn output(&self, command: Cmd) -> Result<(Sample, String)> {
        let path = self.scratch.join("stdout");
        let mut sample = self.run_into(command, File::create(&path)?.into())?;
        let said = String::from_utf8_lossy(&std::fs::read(path)?).into_owned();
        if let Some([nanoseconds, calls, peak]) = parse(&said) {
            (sample.wall_ns, sample.calls, sample.peak_bytes) = (nanoseconds, calls as u64, peak);
        }
        Ok((sample, said))
    }

    pub fn bare(&self, command: Cmd) -> Result<Sample> {
        Ok(self.output(command)?.0)
    }

    pub fn run_into(&self, command: Cmd, stdout: Stdio) -> Result<Sample> {
        let (line, errors) = (command.to_string(), self.scratch.join("stderr"));
        let mut command = Command::from(command);
        command.stdin(Stdio::null()).stdout(stdout).stderr(File::create(&errors)?);
        let start = Instant::now();
        let pid = command.spawn().with_context(|| format!("cannot run `{line}`"))?.id();
        let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
        #[allow(unsafe_code)]
        // SAFETY: both pointers are to whole values, and a `rusage` is valid when zeroed.
        let usage = unsafe {
            libc::wait4(pid as i32, &mut status, 0, usage.as_mut_ptr());
            usage.assume_init()
        };
        let wall_ns = start.elapsed().as_nanos() as f64;
        ensure!(status == 0, "`{line}` failed: {}", self.sh.read_file(errors)?);
        let nanoseconds =
            |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
        let cpu_ns = nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime);
        Ok(Sample {
            wall_ns,
            cpu_ns,
            peak_bytes: usage.ru_maxrss as f64 * 1024.0,
            ..Sample::default()
        })
    }

    /// Records a command into `tape`, and checks that the tape is whole.
    pub fn record_into(&self, tape: &Path, options: &[&str], words: &[&OsStr]) -> Result<Sample> {
        let Self { sh, gputape, .. } = *self;
        let sample =
            self.bare(cmd!(sh, "{gputape} record {options...} -o {tape} -- {words...}"))?;
        let info = cmd!(sh, "{gputape} info {tape} --json").read()?;
        check_tape(&serde_json::from_str(&info)?, sample.calls)?;
        Ok(Sample { bytes: tape.metadata()?.len() as f64, ..sample })
    }

    pub fn recorded(&self, options: &[&str], words: &[&OsStr]) -> Result<Sample> {
        self.record_into(&TempDir::new_in(self.scratch)?.path().join("bench.tape"), options, words)
    }

    /// Runs a command under the Intercept Layer, with one of its controls set.
    pub fn under_peer(&self, control: &str, words: &[&OsStr]) -> Result<Sample> {
        let (sh, loader) = (self.sh, self.peer.context("there is no peer")?);
        let folder = TempDir::new_in(self.scratch)?;
        let folder = folder.path();
        let sample =
            self.bare(cmd!(sh, "{loader} -f --dump-dir {folder} {words...}").env(control, "1"))?;
        let bytes = size_of_folder(folder)?;
        ensure!(bytes > sample.calls, "the peer did not log the program's calls");
        Ok(Sample { bytes: bytes as f64, ..sample })
    }
}

fn size_of_folder(folder: &Path) -> Result<u64> {
    let size = |path: PathBuf| {
        if path.is_dir() { size_of_folder(&path) } else { Ok(path.metadata()?.len()) }
    };
    folder.read_dir()?.map(|entry| size(entry?.path())).sum()
}

pub fn find_peer(folder: &Path) -> Result<PathBuf> {
    let loader = ["bin/cliloader", "cliloader"].map(|name| folder.join(name));
    let loader = loader.into_iter().find(|path| path.is_file());
    let loader = loader.with_context(|| format!("{} has no bin/cliloader", folder.display()))?;
    Ok(std::path::absolute(loader)?)
}

/// Reads the line that `report` in `programs/result.h` prints.
fn parse(stdout: &str) -> Option<[f64; 3]> {
    let line = stdout.lines().find_map(|line| line.strip_prefix("result "))?;
    line.split(' ').map(|number| number.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// A recorder that dropped calls would look fast.
fn check_tape(info: &Value, made: u64) -> Result<()> {
    ensure!(info["complete"] == true, "the tape is not complete");
    let kept = info["calls"].as_u64().unwrap_or(0);
    ensure!(kept >= made.max(1), "the program made {made} calls, but the tape has {kept}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::check_tape;

    #[test]
    fn a_tape_that_lacks_calls_is_refused() {
        assert!(check_tape(&json!({"complete": true, "calls": 10}), 10).is_ok());
        assert!(check_tape(&json!({"complete": true, "calls": 9}), 10).is_err());
        assert!(check_tape(&json!({"complete": true, "calls": 0}), 0).is_err());
        assert!(check_tape(&json!({"complete": false, "calls": 10}), 10).is_err());
        assert!(check_tape(&json!({}), 10).is_err());
    }
}
