//! One run of the benchmark's program.

use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use xshell::{Shell, cmd};

#[derive(Clone, Copy)]
pub enum Way<'a> {
    Bare,
    Gputape,
    /// Under this `cliloader`, logging calls to a file.
    Peer(&'a Path),
}

impl Way<'_> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bare => "bare",
            Self::Gputape => "gputape",
            Self::Peer(_) => "peer",
        }
    }
}

pub struct Sample {
    /// The time that the calling threads spent in the operations, added up.
    pub wall_ns: f64,
    /// User and system time of all processes, from start to end.
    pub cpu_ns: f64,
    /// The size of the tape or log.
    pub bytes: f64,
}

pub struct Rig<'a> {
    pub sh: &'a Shell,
    pub program: &'a Path,
    pub gputape: &'a Path,
    pub scratch: &'a Path,
}

impl Rig<'_> {
    pub fn measure(&self, way: Way, mode: &str, operations: u64) -> Result<Sample> {
        let Self { sh, gputape, program, .. } = *self;
        let folder = TempDir::new_in(self.scratch)?;
        let (folder, count) = (folder.path(), operations.to_string());
        let tape = folder.join("bench.tape");
        let command = match way {
            Way::Bare => cmd!(sh, "{program}"),
            Way::Gputape => cmd!(sh, "{gputape} record -o {tape} -- {program}"),
            Way::Peer(loader) => {
                cmd!(sh, "{loader} -f --dump-dir {folder} {program}").env("CLI_CallLogging", "1")
            }
        };
        let command = command.args([mode, &count]).quiet().ignore_status();

        let cpu_before = children_cpu_ns();
        let output = command.output()?;
        let cpu_ns = children_cpu_ns() - cpu_before;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{command}` failed ({}): {stderr}", output.status);
        let (wall_ns, calls) = parse(&String::from_utf8_lossy(&output.stdout))
            .with_context(|| format!("`{command}` printed no result"))?;

        let bytes = match way {
            Way::Bare => 0,
            Way::Gputape => {
                let info = cmd!(sh, "{gputape} info {tape} --json").read()?;
                check_tape(&serde_json::from_str(&info)?, calls)?;
                tape.metadata()?.len()
            }
            Way::Peer(_) => {
                let log = folder.join("clintercept_log.txt");
                let bytes = log.metadata().map_or(0, |log| log.len());
                ensure!(bytes > calls, "the peer did not log the program's calls: {stderr}");
                bytes
            }
        };
        Ok(Sample { wall_ns, cpu_ns, bytes: bytes as f64 })
    }
}

pub fn find_peer(folder: &Path) -> Result<PathBuf> {
    let loader = ["bin/cliloader", "cliloader"].map(|name| folder.join(name));
    let loader = loader.into_iter().find(|path| path.is_file());
    let loader = loader.with_context(|| format!("{} has no bin/cliloader", folder.display()))?;
    Ok(std::path::absolute(loader)?)
}

/// Reads the line `result NANOSECONDS CALLS`.
fn parse(stdout: &str) -> Option<(f64, u64)> {
    let line = stdout.lines().find_map(|line| line.strip_prefix("result "))?;
    let (nanoseconds, calls) = line.split_once(' ')?;
    Some((nanoseconds.parse().ok()?, calls.parse().ok()?))
}

/// A recorder that dropped calls would look fast.
fn check_tape(info: &Value, made: u64) -> Result<()> {
    ensure!(info["complete"] == true, "the tape is not complete");
    let kept = info["calls"].as_u64().unwrap_or(0);
    ensure!(kept >= made, "the program made {made} calls, but the tape has {kept}");
    Ok(())
}

/// The CPU time of all descendants that have been waited for.
fn children_cpu_ns() -> f64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to a whole `rusage`, which is all integers and valid when zeroed.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr());
        usage.assume_init()
    };
    let nanoseconds = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
    nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::check_tape;

    #[test]
    fn a_tape_that_lacks_calls_is_refused() {
        assert!(check_tape(&json!({"complete": true, "calls": 10}), 10).is_ok());
        assert!(check_tape(&json!({"complete": true, "calls": 9}), 10).is_err());
        assert!(check_tape(&json!({"complete": false, "calls": 10}), 10).is_err());
        assert!(check_tape(&json!({}), 10).is_err());
    }
}
