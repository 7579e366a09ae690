//! Starts the two workers, and watches each for a crash or a hang.

use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use gputape_backend_opencl::api::ask::Answers;
use gputape_backend_opencl::script::diff::{Reply, Request, Sides, Trouble};
use serde::de::DeserializeOwned;

use super::worker::{self, Greeting};
use crate::session::launch;
use crate::terminal::Progress;

/// With no `--timeout`, a side hangs once it has taken this long, and this many times what the other took.
const PATIENCE: Duration = Duration::from_secs(30);
const TIMES_SLOWER: u32 = 20;

/// How one side differs from this process.
pub struct Plan<'a> {
    pub device: Option<&'a String>,
    /// Whether any device will do if there is no such one.
    pub or_any: bool,
    pub environment: &'a [(OsString, OsString)],
    pub build_options: Option<&'a String>,
}

pub struct Workers<'a> {
    pub devices: [Answers; 2],
    plans: &'a [Plan<'a>; 2],
    file: &'a Path,
    scratch: &'a Path,
    timeout: Option<Duration>,
    children: Vec<Process>,
    progress: Progress,
    /// How many steps the script has.
    steps: u64,
}

struct Process {
    child: Child,
    /// When it was last asked for something.
    asked: Instant,
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl<'a> Workers<'a> {
    pub fn start(
        file: &'a Path,
        scratch: &'a Path,
        plans: &'a [Plan; 2],
        timeout: Option<Duration>,
        steps: u64,
    ) -> Result<Workers<'a>> {
        let progress = Progress::new("comparing");
        let mut workers = Workers {
            devices: Default::default(),
            plans,
            file,
            scratch,
            timeout,
            children: Vec::new(),
            progress,
            steps,
        };
        workers.children = vec![workers.spawn(0)?, workers.spawn(1)?];
        for (side, name) in super::report::SIDES.into_iter().enumerate() {
            workers.devices[side] = workers.greeting(side).map_err(|trouble| {
                anyhow!("on the {name} side, {}", super::report::trouble(&trouble))
            })?;
        }
        Ok(workers)
    }

    fn spawn(&self, side: usize) -> std::io::Result<Process> {
        let (plan, mut command) = (&self.plans[side], Command::new(std::env::current_exe()?));
        command.arg("diff-worker").args(plan.or_any.then_some("--or-any"));
        command.args(plan.device.map(|device| format!("--device={device}")));
        command.args(plan.build_options.map(|options| format!("--build-options={options}")));
        command
            .arg("--")
            .arg(self.file)
            .arg(self.scratch.join(side.to_string()))
            .envs(plan.environment.iter().cloned());
        Ok(Process {
            child: command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?,
            asked: Instant::now(),
        })
    }

    fn greeting(&mut self, side: usize) -> Result<Answers, Trouble> {
        self.message::<Greeting>(side, None)?.map(Answers).map_err(Trouble::Refused)
    }

    fn pipe(&self, side: usize) -> libc::pollfd {
        let fd = self.children[side].child.stdout.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        libc::pollfd { fd, events: libc::POLLIN, revents: 0 }
    }

    fn message<T: DeserializeOwned>(
        &mut self,
        side: usize,
        mut other: Option<Duration>,
    ) -> Result<T, Trouble> {
        let asked = self.children[side].asked;
        loop {
            // The other side's answer starts the clock, if this one is the slower.
            let mut pipes = [self.pipe(side), self.pipe(1 - side)];
            // SAFETY: the call uses only `pipes`.
            unsafe { libc::poll(pipes.as_mut_ptr(), if other.is_none() { 2 } else { 1 }, 100) };
            if pipes[0].revents != 0 {
                break;
            }
            if other.is_none() && pipes[1].revents != 0 {
                other = Some(asked.elapsed());
            }
            if self
                .timeout
                .or(other.map(|other| PATIENCE + other * TIMES_SLOWER))
                .is_some_and(|limit| asked.elapsed() > limit)
            {
                let _ = self.children[side].child.kill();
                return Err(Trouble::Hung(asked.elapsed()));
            }
        }
        let child = &mut self.children[side].child;
        child.stdout.as_mut().and_then(|replies| worker::receive(replies).ok()).ok_or_else(|| {
            let status = child.wait().map_or(0, std::os::unix::process::ExitStatusExt::into_raw);
            Trouble::Crashed(launch::ending(status).to_string())
        })
    }
}

impl Sides for Workers<'_> {
    fn send(&mut self, side: usize, request: &Request) {
        let process = &mut self.children[side];
        process.asked = Instant::now();
        // If it has died, the wait for its reply says how.
        let _ = process.child.stdin.as_mut().map(|requests| worker::send(requests, request));
    }

    fn receive(&mut self, side: usize, other: Option<Duration>) -> Result<Reply, Trouble> {
        self.message(side, other)
    }

    fn restart(&mut self, side: usize) -> Result<(), Trouble> {
        self.children[side] =
            self.spawn(side).map_err(|error| Trouble::Refused(error.to_string()))?;
        self.greeting(side).map(drop)
    }

    fn progress(&mut self, step: usize) {
        self.progress.set(step as u64, self.steps);
    }
}
