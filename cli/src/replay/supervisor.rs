//! Runs a replay in a process of its own, so that a driver that crashes or hangs is reported, with
//! the call that it was in.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gputape_backend_opencl::model::Call;
use gputape_backend_opencl::replay::{self, Device};
use gputape_backend_opencl::script::Script;
use gputape_tape::{Ending, Schema, text};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Request;
use crate::session::{launch, signals};
use crate::terminal::{self, Progress};

/// Internal: names the file through which a replay asks a new process for one more pass.
pub const PASS_VARIABLE: &str = "GPUTAPE_LATER_PASS";
/// Internal: names the tape of that pass.
pub const TAPE_VARIABLE: &str = "GPUTAPE_LATER_TAPE";

/// A call that has run for this long is mentioned.
const PATIENCE: Duration = Duration::from_secs(10);

/// How far the worker has got, in memory that both processes share. It starts as zeros.
#[repr(C)]
struct Shared {
    pass: AtomicU64,
    total: AtomicU64,
    /// Changes with every step.
    steps: AtomicU64,
    call: AtomicU64,
    /// The call's kind, or 0 when no call is running.
    kind: AtomicU64,
    launches: AtomicU64,
    kernel: [AtomicU8; 256],
}

/// Where a replay was when it crashed or was stopped.
pub struct Position {
    pub call: u64,
    pub name: Option<&'static str>,
    pub launches: u64,
    /// The last kernel that it launched.
    pub kernel: Option<String>,
}

/// A worker that did not finish.
pub struct Stopped {
    /// Such as `ran out of time`.
    pub reason: String,
    pub position: Position,
}

/// The worker's side.
pub struct Reporter {
    shared: &'static Shared,
    kernel: Option<Rc<str>>,
    scratch: PathBuf,
    file: PathBuf,
}

impl Reporter {
    /// A pass over `calls` calls starts. The first is number 1.
    pub fn start(&mut self, number: usize, calls: u64) {
        self.shared.pass.store(number as u64, Relaxed);
        self.shared.total.store(calls, Relaxed);
    }

    /// The worker is about to play the call with this index and kind.
    pub fn at(&mut self, call: u64, kind: u16) {
        self.shared.steps.store(self.shared.steps.load(Relaxed) + 1, Relaxed);
        self.shared.call.store(call, Relaxed);
        self.shared.kind.store(kind.into(), Relaxed);
    }

    /// It has got to a launch of this kernel.
    fn launching(&mut self, kernel: &Rc<str>) {
        if self.kernel.as_ref().is_none_or(|last| !Rc::ptr_eq(last, kernel)) {
            self.shared
                .kernel
                .iter()
                .zip(kernel.bytes().chain([0]))
                .for_each(|(to, byte)| to.store(byte, Relaxed));
            self.kernel = Some(kernel.clone());
        }
    }

    /// Starts a pass over a script. The result hears which step is about to run.
    pub fn follow<'a>(&'a mut self, script: &'a Script) -> impl FnMut(usize) + 'a {
        self.start(1, script.steps.last().map_or(0, |last| last.call));
        let mut kinds = HashMap::new();
        let mut kind = |name| {
            *kinds.entry(name).or_insert_with(|| {
                script.tape.schema.kinds().find(|kind| kind.name == name).map_or(0, |kind| kind.id)
            })
        };
        let kinds: Vec<u16> = script.steps.iter().map(|step| kind(step.name)).collect();
        move |index| {
            let step = &script.steps[index];
            self.at(step.call, kinds[index]);
            if let Some(launch) = step.launch() {
                self.shared.launches.store(launch.number, Relaxed);
                self.launching(&script.kernels[launch.kernel].name);
            }
        }
    }
}

impl replay::Progress for Reporter {
    fn pass(&mut self, number: usize, calls: u64, devices: &[&Device]) {
        self.start(number, calls);
        if number == 1 && !devices.is_empty() {
            let titles: Vec<_> = devices
                .iter()
                .map(|device| format!("device {}, {}", device.index, device.title()))
                .collect();
            terminal::remark(format_args!("replaying on {}", titles.join(" and ")));
        } else if let Ok(null) = File::options().write(true).open("/dev/null") {
            // What kernels and the compiler print has been seen once.
            // SAFETY: both descriptors are open.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::dup2(null.as_raw_fd(), 1);
                libc::dup2(null.as_raw_fd(), 2);
            }
        }
    }

    fn call(&mut self, call: &Call) {
        self.at(call.index, call.raw.entry.kind.id);
        self.shared.launches.store(call.first_launch, Relaxed);
        if let Some(kernel) = call.launches().last() {
            self.launching(kernel);
        }
    }

    fn end(&mut self) {
        self.shared.steps.fetch_add(1, Relaxed);
        self.shared.kind.store(0, Relaxed);
    }

    fn elsewhere(&mut self, request: &[u8]) -> Option<Vec<u8>> {
        let path = self.scratch.join("pass");
        std::fs::write(&path, request).ok()?;
        let mut child = later_pass_command(&path, &self.file).ok()?.spawn().ok()?;
        loop {
            // That process has a supervisor of its own to time it.
            self.shared.steps.fetch_add(1, Relaxed);
            match child.try_wait().ok()? {
                Some(status) => return std::fs::read(path).ok().filter(|_| status.success()),
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        }
    }
}

impl Shared {
    fn position(&self, schema: &Schema) -> Position {
        let kernel: Vec<_> = self
            .kernel
            .iter()
            .map(|byte| byte.load(Relaxed))
            .take_while(|&byte| byte != 0)
            .collect();
        Position {
            call: self.call.load(Relaxed),
            name: Some(self.kind.load(Relaxed) as u16)
                .filter(|&kind| kind != 0)
                .map(|kind| schema.kind(kind).name),
            launches: self.launches.load(Relaxed),
            kernel: (!kernel.is_empty()).then(|| text::escape(kernel)),
        }
    }
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.name {
            Some(name) => write!(f, "call {} ({name})", self.call)?,
            None if self.call == 0 => f.write_str("the driver's start-up")?,
            None => f.write_str("the commands left after the last call")?,
        }
        match &self.kernel {
            Some(kernel) => write!(f, "; the last kernel launched was {kernel}"),
            None => Ok(()),
        }
    }
}

/// This command again, to make the one pass over `tape` that the file `asked` describes.
pub fn later_pass_command(asked: &Path, tape: &Path) -> io::Result<Command> {
    let mut again = Command::new(std::env::current_exe()?);
    again.args(std::env::args_os().skip(1)).env(PASS_VARIABLE, asked).env(TAPE_VARIABLE, tape);
    Ok(again)
}

static SIGNAL: AtomicI32 = AtomicI32::new(0);

extern "C" fn note_signal(signal: c_int, _: &libc::siginfo_t, _: *mut c_void) {
    SIGNAL.store(signal, Relaxed);
}

/// The signal that asked this process to end while the worker ran, if one did.
pub fn interruption() -> Option<u8> {
    Some(SIGNAL.load(Relaxed) as u8).filter(|&signal| signal != 0)
}

/// Runs `work` in a child, and gives what it returns. Call it before any thread has been started.
pub fn run<R: Serialize + DeserializeOwned>(
    request: &Request,
    schema: &Schema,
    work: impl FnOnce(&mut Reporter) -> R,
) -> Result<Result<R, Stopped>> {
    let (reader, mut writer) = io::pipe().context("cannot make a pipe")?;
    // SAFETY: the mapping is new and never unmapped, and zeros are valid atomics. The process has one
    // thread, so the child can go on as usual, and must be able to be waited for.
    let (shared, pid) = unsafe {
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        let memory = libc::mmap(
            std::ptr::null_mut(),
            size_of::<Shared>(),
            libc::PROT_READ | libc::PROT_WRITE,
            flags,
            -1,
            0,
        );
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let pid = if memory == libc::MAP_FAILED { -1 } else { libc::fork() };
        if pid < 0 {
            return Err(io::Error::last_os_error())
                .context("cannot start a process for the replay");
        }
        (&*memory.cast::<Shared>(), pid)
    };
    if pid == 0 {
        // SAFETY: no memory is passed. What kernels print goes to standard error, and stays out of the
        // report. `_exit` skips the driver's destructors, which could wait for a kernel that never ends.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::dup2(2, 1);
            let report = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                let (scratch, file) = (request.scratch.into(), request.file.into());
                serde_json::to_vec(&work(&mut Reporter { shared, kernel: None, scratch, file }))
                    .unwrap_or_default()
            }));
            libc::fflush(std::ptr::null_mut());
            libc::_exit(i32::from(!report.is_ok_and(|report| writer.write_all(&report).is_ok())));
        }
    }
    drop(writer);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        signals::handle_unless_ignored(signal, note_signal);
    }
    let report = watch(reader, shared, schema, request.timeout);
    let mut status = 0;
    // SAFETY: the pid is our child's, and the call writes only to `status`.
    unsafe {
        if report.is_none() {
            libc::kill(pid, libc::SIGKILL);
        }
        libc::waitpid(pid, &mut status, 0);
    }
    let reason = match (report, launch::ending(status)) {
        (None, _) => "ran out of time".into(),
        (Some(report), Ending::Exited(0)) if !report.is_empty() => {
            return Ok(Ok(serde_json::from_slice(&report)?));
        }
        (_, ending) => ending.to_string(),
    };
    Ok(Err(Stopped { reason, position: shared.position(schema) }))
}

/// Shows progress until the worker closes the pipe, and returns what it sent. Gives up with `None`.
fn watch(
    mut reader: io::PipeReader,
    shared: &Shared,
    schema: &Schema,
    timeout: Option<Duration>,
) -> Option<Vec<u8>> {
    let (mut pass, mut progress) = (0, Progress::new("reading"));
    let (mut steps, mut since, mut told) = (0, Instant::now(), false);
    loop {
        let mut pipe = libc::pollfd { fd: reader.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the call uses only `pipe`.
        if unsafe { libc::poll(&mut pipe, 1, 100) } > 0 {
            let mut report = Vec::new();
            return reader.read_to_end(&mut report).ok().map(|_| report);
        }
        if std::mem::replace(&mut steps, shared.steps.load(Relaxed)) != steps || pass == 0 {
            (since, told) = (Instant::now(), false);
        }
        if std::mem::replace(&mut pass, shared.pass.load(Relaxed)) != pass {
            progress = Progress::new(if pass == 1 {
                "replaying".into()
            } else {
                format!("pass {pass}, to tell wrong from unstable")
            });
        }
        if interruption().is_some() || timeout.is_some_and(|timeout| since.elapsed() > timeout) {
            return None;
        }
        if since.elapsed() > PATIENCE && !std::mem::replace(&mut told, true) {
            progress.clear();
            terminal::warn(format_args!("Waiting for {}", shared.position(schema)));
        }
        if pass != 0 {
            progress.set(shared.call.load(Relaxed), shared.total.load(Relaxed));
        }
    }
}
