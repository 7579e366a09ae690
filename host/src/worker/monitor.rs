//! The worker's end of the stream.
//!
//! A worker is two processes. The inner one does the work, and may crash or hang. The outer one, the
//! *monitor*, loads no driver: it passes on the inner one's replies and output, and reports its position
//! and its end. So all that the starter learns comes through the one stream, from any machine.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::frame;
use super::position::{Beacon, Shared};

const HEARTBEAT: Duration = Duration::from_millis(50);
/// A process that is stuck in a GPU driver may outlast SIGKILL. It is waited for no longer than this.
const GRACE: Duration = Duration::from_secs(2);

/// What the work hears and says.
pub struct Channel {
    requests: File,
    replies: PipeWriter,
    pub beacon: Beacon,
}

impl Channel {
    /// `None` once the starter has no more to ask.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        frame::receive(&mut self.requests).ok()
    }

    /// All that the driver has printed so far arrives before it.
    pub fn send(&mut self, reply: &impl Serialize) {
        // SAFETY: no memory is passed.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        // If the monitor has gone, this process is about to be killed.
        let _ = frame::send(&mut self.replies, frame::MESSAGE, reply);
    }
}

/// Runs `work` in a child that ends with it, or with this process. Drivers do not survive a fork, so this
/// process must not have loaded one.
pub(super) fn fork(work: impl FnOnce()) -> io::Result<Pid> {
    // SAFETY: no memory is passed. The child never returns, and `_exit` skips the drivers' destructors,
    // which could wait for a kernel that never ends.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        // A process that inherited SIG_IGN for it could not learn how its children end.
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGCHLD, std::ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_IGN {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        }
        match libc::fork() {
            0 => {
                let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
                let has_panicked = catch_unwind(AssertUnwindSafe(work)).is_err();
                libc::fflush(std::ptr::null_mut());
                libc::_exit(i32::from(has_panicked))
            }
            pid => Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error),
        }
    }
}

/// Has a command's libraries and mappings start from far below their usual addresses.
pub fn map_elsewhere(command: &mut Command) {
    // SAFETY: it is a plain system call. Where a sandbox forbids it, a new process still gets new random addresses.
    unsafe {
        command.pre_exec(|| {
            libc::personality(libc::ADDR_COMPAT_LAYOUT as _);
            Ok(())
        })
    };
}

/// Is a worker whose stream is this process's standard input and output.
pub fn serve_stdio(work: impl FnOnce(Channel)) -> io::Result<()> {
    serve(
        io::stdin().as_fd().try_clone_to_owned()?,
        io::stdout().as_fd().try_clone_to_owned()?,
        work,
    )
}

pub(super) fn serve(input: OwnedFd, output: OwnedFd, work: impl FnOnce(Channel)) -> io::Result<()> {
    // SAFETY: the mapping is new and never unmapped, and zeros are valid atomics.
    let shared: &Shared = unsafe {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        &*mmap_anonymous(std::ptr::null_mut(), size_of::<Shared>(), access, MapFlags::SHARED)?
            .cast()
    };
    let ((from_work, replies), (from_stdout, stdout), (from_stderr, stderr)) =
        (io::pipe()?, io::pipe()?, io::pipe()?);
    let channel = Channel { requests: input.try_clone()?.into(), replies, beacon: Beacon(shared) };
    let pid = fork(move || {
        // SAFETY: the child has one thread. Oclgrind's reports must come to us, and not go to a file.
        unsafe { std::env::remove_var("OCLGRIND_LOG") };
        if rustix::stdio::dup2_stdout(stdout).and(rustix::stdio::dup2_stderr(stderr)).is_ok() {
            work(channel);
        }
    })?;
    let outputs = vec![(frame::STDOUT, from_stdout), (frame::STDERR, from_stderr)];
    let mut monitor =
        Monitor { pid, shared, input, output: output.into(), from_work: Some(from_work), outputs };
    if monitor.relay().is_err() {
        let (_, start) = (process::kill_process(pid, Signal::KILL), Instant::now());
        while matches!(process::waitpid(Some(pid), WaitOptions::NOHANG), Ok(None))
            && start.elapsed() < GRACE
        {
            std::thread::sleep(Duration::from_micros(500));
        }
    }
    Ok(())
}

struct Monitor {
    pid: Pid,
    shared: &'static Shared,
    input: OwnedFd,
    output: File,
    /// The pipes that the inner process still has open.
    from_work: Option<PipeReader>,
    outputs: Vec<(u8, PipeReader)>,
}

impl Monitor {
    /// Returns once the inner process has ended. Fails if the starter goes first.
    fn relay(&mut self) -> io::Result<()> {
        let (mut last_beat, mut steps) = (Instant::now(), 0);
        loop {
            let nap = if self.from_work.is_some() { HEARTBEAT } else { Duration::from_millis(1) };
            let pipes = self.from_work.iter().chain(self.outputs.iter().map(|(_, pipe)| pipe));
            let mut watched = vec![PollFd::new(&self.input, PollFlags::RDHUP)];
            watched.extend(pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)));
            let is_quiet = poll(&mut watched, Timespec::try_from(nap).ok().as_ref()) == Ok(0);
            if !watched[0].revents().is_empty() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            let has_reply = self.from_work.is_some() && !watched[1].revents().is_empty();
            self.relay_output()?;
            match self.from_work.as_mut().filter(|_| has_reply).map(frame::read) {
                Some(Ok((kind, reply))) => {
                    // If the next request takes the machine down, the starter knows where that was.
                    let position = self.shared.position();
                    if std::mem::replace(&mut steps, position.steps) != steps {
                        frame::send(&mut self.output, frame::POSITION, &position)?;
                    }
                    frame::write(&mut self.output, kind, &reply)?
                }
                Some(Err(_)) => self.from_work = None,
                None => {}
            }
            // A program that the driver started may hold the pipes open for longer.
            let ended = match is_quiet || self.from_work.is_none() {
                true if !self.from_work.as_ref().is_some_and(is_readable) => {
                    process::waitpid(Some(self.pid), WaitOptions::NOHANG)?
                }
                _ => None,
            };
            if ended.is_some() || last_beat.elapsed() >= HEARTBEAT {
                frame::send(&mut self.output, frame::POSITION, &self.shared.position())?;
                last_beat = Instant::now();
            }
            if let Some((_, status)) = ended {
                let ending = [status.exit_status(), status.terminating_signal()]
                    .map(|it| it.unwrap_or(0) as u8);
                // It has been waited for, so its pid may now be another's, and must not be killed.
                let _ = self
                    .relay_output()
                    .and_then(|()| frame::write(&mut self.output, frame::ENDED, &ending));
                return Ok(());
            }
        }
    }

    /// One read empties a pipe.
    fn relay_output(&mut self) -> io::Result<()> {
        let mut sent = Ok(());
        self.outputs.retain_mut(|(kind, pipe)| {
            if !is_readable(pipe) || sent.is_err() {
                return true;
            }
            let mut bytes = vec![0; 1 << 20];
            let len = pipe.read(&mut bytes).unwrap_or(0);
            sent = frame::write(&mut self.output, *kind, &bytes[..len]);
            len != 0
        });
        sent
    }
}

fn is_readable(pipe: &PipeReader) -> bool {
    poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}
