//! Child processes, each with a time limit and a process group of its own.

use serde_json::Value;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};
use tempfile::NamedTempFile;

const TIME_LIMIT: Duration = Duration::from_secs(180);

pub trait Run {
    /// Starts the command, with its standard output sent to `stdout` or else kept.
    fn start_with(&mut self, stdout: Option<Stdio>) -> Running;

    fn start(&mut self) -> Running {
        self.start_with(None)
    }

    fn run(&mut self) -> Outcome {
        self.start().finish()
    }
}

impl Run for Command {
    fn start_with(&mut self, stdout_to: Option<Stdio>) -> Running {
        let capture = || NamedTempFile::new_in(super::settings::shared_folder("output")).unwrap();
        let append = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        let (stdout, stderr) = (capture(), capture());
        self.stdin(Stdio::piped())
            .stdout(stdout_to.unwrap_or_else(|| append(&stdout).into()))
            .stderr(append(&stderr))
            .process_group(0);
        let prepare = || {
            let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            // SAFETY: both calls take plain values and are safe after a fork.
            unsafe {
                libc::setrlimit(libc::RLIMIT_CORE, &none);
                // A shell has these ignored in what it starts in the background.
                for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
                    libc::signal(signal, libc::SIG_DFL);
                }
            }
            Ok(())
        };
        // SAFETY: `prepare` neither allocates nor locks.
        unsafe { self.pre_exec(prepare) };
        let words: Vec<_> = [self.get_program()].into_iter().chain(self.get_args()).collect();
        let command = format!("{words:?}");
        let child = self.spawn().unwrap_or_else(|error| panic!("{command}: {error}"));
        Running { command, child, stdout, stderr, deadline: Instant::now() + TIME_LIMIT }
    }
}

/// Dropping it kills whatever is left of its process group.
pub struct Running {
    command: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    deadline: Instant,
}

impl Running {
    pub fn allowing(mut self, time: Duration) -> Self {
        self.deadline = Instant::now() + time;
        self
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Signals one of this child's own processes, or with `-self.pid()` all of them.
    pub fn signal(&self, pid: i32, signal: i32) {
        // SAFETY: `kill` takes plain values.
        assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, done: impl Fn(&Self) -> bool) {
        loop {
            let gone = !self.group_is_alive();
            if done(self) {
                return;
            }
            let late = Instant::now() > self.deadline;
            assert!(!gone && !late, "{what} never came\n{}", self.outcome(-1));
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits for the program's `pause_for_test`, and returns the program's process id.
    #[track_caller]
    pub fn wait_for_pause(&self) -> i32 {
        let pid =
            |run: &Self| run.stderr().split_once("paused ")?.1.split_once('.')?.0.parse().ok();
        self.wait_until("the pause", |run| pid(run).is_some());
        pid(self).unwrap()
    }

    /// Sends an empty line, and leaves the child's standard input open.
    pub fn type_line(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    /// Writes the child's standard input and closes it, which also ends a pause.
    pub fn send(&mut self, input: &str) {
        if let Some(mut stdin) = self.child.stdin.take() {
            stdin.write_all(input.as_bytes()).unwrap();
        }
    }

    /// Waits for the child itself, leaving its input open. The status is the one a shell shows.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> i32 {
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return status.code().unwrap_or_else(|| 128 + status.signal().unwrap());
            }
            assert!(Instant::now() < self.deadline, "out of time\n{}", self.outcome(-1));
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits for the processes that outlive the child.
    #[track_caller]
    pub fn wait_for_group(&self) {
        self.wait_until("the end of the group", |run| !run.group_is_alive());
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.send("");
        let status = self.wait_for_exit();
        self.outcome(status)
    }

    fn outcome(&self, status: i32) -> Outcome {
        Outcome {
            command: self.command.clone(),
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// Reads /proc, because `kill(-pid, 0)` counts zombies, which a container may never reap.
    fn group_is_alive(&self) -> bool {
        let group = self.pid().to_string();
        fs::read_dir("/proc").unwrap().flatten().any(|entry| {
            let stat = fs::read_to_string(entry.path().join("stat")).unwrap_or_default();
            let fields: Vec<_> = stat.rsplit(") ").next().unwrap().split(' ').take(18).collect();
            // A process shows as a zombie as soon as its first thread has ended.
            matches!(fields[..], [state, _, its_group, .., threads]
                if its_group == group && (state != "Z" || threads != "1"))
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // SAFETY: `kill` takes plain values.
        unsafe { libc::kill(-self.pid(), libc::SIGKILL) };
        let _ = self.child.wait();
    }
}

pub struct Outcome {
    command: String,
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert!(self.status == status, "expected exit status {status}\n{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// A failure with nothing on standard output and one line, with these parts, on standard error.
    #[track_caller]
    pub fn refuses(self, status: i32, parts: &[&str]) -> Self {
        let is_cause = |line: &&str| !line.starts_with("gputape: replaying on ");
        let message =
            self.stderr.lines().filter(is_cause).collect::<Vec<_>>().join("\n").to_lowercase();
        let clear = message.lines().count() == 1
            && !message.contains("panicked")
            && parts.iter().all(|part| message.contains(&part.to_lowercase()));
        assert!(clear && self.stdout.is_empty(), "expected one message with {parts:?}\n{self}");
        self.exits(status)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    pub fn json_lines(&self) -> Vec<Value> {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        self.stdout.lines().map(parse).collect()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} exited with {}", self.command, self.status)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(4000))..];
            writeln!(f, "--- {name}\n{tail}")?;
        }
        Ok(())
    }
}
