//! Starts the program with the library in it, and keeps track of the processes that come of it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Result, anyhow};
use gputape_runtime::shared::{Control, PARTS_VARIABLE};
use gputape_tape::{Ending, text};
use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};

use super::program::Program;
use super::signals;
use super::witness::Witness;
use crate::injected;

/// The program and its descendants.
pub struct Family {
    pub pid: u32,
    pub ending: Option<Ending>,
    ended_at: Option<Instant>,
    /// Our children from before the program, such as a shell's `>(tee log)`.
    earlier_children: BTreeSet<u32>,
    _witness: Option<Witness>,
}

impl Family {
    pub fn start(words: &[OsString], library: &Path, parts: &Path) -> Result<Family> {
        let library = library.as_os_str().as_bytes();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env(OsStr::from_bytes(PARTS_VARIABLE.to_bytes()), parts);
        // Nearest to the program in both lists, so that the tape has the calls as it made them.
        command.env(
            "LD_PRELOAD",
            joined([library.to_vec()].into_iter().chain(listed("LD_PRELOAD", b": "))),
        );
        command.env(
            "OPENCL_LAYERS",
            joined(listed("OPENCL_LAYERS", b":").into_iter().chain([library.to_vec()])),
        );
        // AddressSanitizer refuses to start behind any other library, unless it is told not to mind.
        let asan = env::var_os("ASAN_OPTIONS").map(OsString::into_vec);
        command.env(
            "ASAN_OPTIONS",
            joined([b"verify_asan_link_order=0".to_vec()].into_iter().chain(asan)),
        );

        let witness = Witness::start();
        let earlier_children = children();
        let restore = signals::install();
        // Orphans become our children, so that we know when the last has ended.
        let _ = set_child_subreaper(Some(getpid()));
        #[allow(unsafe_code)]
        // SAFETY: `restore` only calls `signal`, which is safe between fork and exec.
        let child = unsafe { command.pre_exec(restore) }.spawn();
        let pid = child.map_err(|error| cannot_run(&words[0], &error))?.id();
        signals::forward_to(pid);
        Ok(Family { pid, ending: None, ended_at: None, earlier_children, _witness: witness })
    }

    /// Collects the processes that have ended, and says whether any are left.
    pub fn reap(&mut self) -> bool {
        loop {
            let ended = wait(WaitOptions::NOHANG);
            match ended.map(|it| it.map(|(pid, status)| (pid.as_raw_pid() as u32, status))) {
                Ok(None) if self.ending.is_none() => return true,
                Ok(None) => {
                    // An empty list means that the system will not show it.
                    let children = children();
                    return children.is_empty() || !children.is_subset(&self.earlier_children);
                }
                Err(_) => return false,
                Ok(Some((pid, status))) if pid == self.pid && self.ending.is_none() => {
                    signals::stop_forwarding();
                    (self.ending, self.ended_at) =
                        (Some(ending(status.as_raw())), Some(Instant::now()));
                }
                Ok(Some((pid, _))) => _ = self.earlier_children.remove(&pid),
            }
        }
    }

    pub fn ended_for(&self) -> Duration {
        self.ended_at.map_or(Duration::ZERO, |at| at.elapsed())
    }

    /// The pids and names of our children, and of those that are `recording`.
    pub fn survivors(&self, recording: &BTreeSet<u32>) -> String {
        let pids = &(&children() - &self.earlier_children) | recording;
        let describe = |pid| {
            format!(
                "{} {pid}",
                text::escape(
                    fs::read(format!("/proc/{pid}/comm")).unwrap_or(b"pid".into()).trim_ascii()
                )
            )
        };
        pids.into_iter().take(8).map(describe).collect::<Vec<_>>().join(", ")
    }
}

fn children() -> BTreeSet<u32> {
    let own = std::process::id();
    if let Ok(list) = fs::read_to_string(format!("/proc/self/task/{own}/children")) {
        return list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect();
    }
    // Not every kernel is built with that list.
    let parent = |pid: &u32| {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| parent(pid) == Some(own)).collect()
}

pub fn ending(status: libc::c_int) -> Ending {
    if libc::WIFSIGNALED(status) {
        Ending::Killed(libc::WTERMSIG(status) as u8)
    } else {
        Ending::Exited(libc::WEXITSTATUS(status) as u8)
    }
}

/// The user's own entries in a list variable, without the library of an outer gputape.
fn listed(variable: &str, separators: &[u8]) -> Vec<Vec<u8>> {
    let value = env::var_os(variable).unwrap_or_default();
    let is_theirs = |entry: &&[u8]| {
        Path::new(OsStr::from_bytes(entry))
            .file_name()
            .is_some_and(|name| !name.as_bytes().starts_with(injected::PREFIX.as_bytes()))
    };
    value
        .as_bytes()
        .split(|byte| separators.contains(byte))
        .filter(is_theirs)
        .map(<[u8]>::to_vec)
        .collect()
}

fn joined(entries: impl Iterator<Item = Vec<u8>>) -> OsString {
    OsString::from_vec(entries.collect::<Vec<_>>().join(&b':'))
}

fn cannot_run(program: &OsStr, error: &io::Error) -> anyhow::Error {
    let name = text::path(program.as_ref());
    let advice = match error.kind() {
        io::ErrorKind::NotFound if locate(program).is_some() => {
            "; the file is there, so its interpreter or dynamic linker is missing".into()
        }
        io::ErrorKind::NotFound if Path::new(program).is_file() => {
            format!("; write ./{name} for the one in this folder")
        }
        io::ErrorKind::NotFound if !program.as_bytes().contains(&b'/') => {
            "; it is not on the PATH".into()
        }
        _ => String::new(),
    };
    anyhow!("cannot run {name}: {}{advice}", text::cause(error))
}

pub fn locate(program: &OsStr) -> Option<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Some(PathBuf::from(program)).filter(|path| path.is_file());
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// Why a program that has ended may have left no call on the tape.
pub fn explain_silence(program: &OsStr, control: &Control) -> String {
    let why = match control.loaded.load(Relaxed) {
        0 => Program::inspect(program).obstacle(),
        _ => {
            "it may use neither OpenCL nor a KGSL or i915 device (CUDA is not recorded), may have found no library \
             (see `gputape devices`), or may use only the level that --level leaves out"
        }
    };
    format!("the program made no GPU call that gputape saw: {why}")
}
