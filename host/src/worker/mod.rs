//! Runs work in another process, and survives its crash or its hang.
//!
//! All that passes between the two is one [byte stream](frame) each way.

pub(crate) mod frame;
mod link;
mod monitor;
mod position;

use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::time::{Duration, Instant};

use gputape_tape::{Ending, text};
use rustix::process::{Pid, WaitOptions, waitpid};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::link::Link;
pub use self::monitor::{Channel, map_elsewhere, serve_stdio};
pub use self::position::{Beacon, Position};
use crate::remote::Connection;

/// Why a worker gave no reply. Each message follows a noun such as "the replay".
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error("{0}")]
    Crashed(Ending),
    #[error("ran out of time after {:.0} s (--timeout waits longer)", .0.as_secs_f64())]
    Hung(Duration),
    #[error("lost its process: {}", text::cause(.0))]
    Lost(#[from] io::Error),
    #[error("was interrupted")]
    Interrupted,
}

/// Dropping it ends the work.
pub struct Worker {
    stream: Stream,
    pub position: Position,
    /// When it was last asked for something, or last took a step.
    since: Instant,
    /// What it has written to standard output and to standard error, until the caller takes that.
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

enum Stream {
    Local((Link, BufReader<Link>), #[expect(dead_code, reason = "it is only dropped")] Child),
    Remote(Connection),
}

/// Dropped after its stream. The monitor sees that close, and ends the work.
struct Child(Pid);

impl Drop for Child {
    fn drop(&mut self) {
        let _ = waitpid(Some(self.0), WaitOptions::empty());
    }
}

impl Stream {
    fn links(&mut self) -> &mut (Link, BufReader<Link>) {
        match self {
            Stream::Local(links, _) => links,
            Stream::Remote(connection) => connection.links(),
        }
    }
}

impl Worker {
    /// Starts a copy of this process, which must have one thread and no driver loaded.
    pub fn fork(work: impl FnOnce(Channel)) -> io::Result<Worker> {
        let ((input, requests), (replies, output)) = (io::pipe()?, io::pipe()?);
        let mut ours = Some((requests.into(), replies.into()));
        let pid = monitor::fork(|| {
            ours = None;
            let _ = monitor::serve(input.into(), output.into(), work);
        })?;
        Ok(Worker::new(pid, ours.expect("only the child drops them")))
    }

    /// Starts a command that calls [`serve_stdio`].
    pub fn spawn(mut command: Command) -> io::Result<Worker> {
        let ((input, requests), (replies, output)) = (io::pipe()?, io::pipe()?);
        let pid = Pid::from_child(&command.stdin(input).stdout(output).spawn()?);
        Ok(Worker::new(pid, (requests.into(), replies.into())))
    }

    /// A worker on another machine.
    pub(crate) fn over(connection: Connection) -> Worker {
        Worker::with(Stream::Remote(connection))
    }

    fn new(pid: Pid, (requests, replies): (OwnedFd, OwnedFd)) -> Worker {
        let links = (Link::new(requests), BufReader::new(Link::new(replies)));
        Worker::with(Stream::Local(links, Child(pid)))
    }

    fn with(stream: Stream) -> Worker {
        let (position, stdout, stderr) = Default::default();
        Worker { stream, position, since: Instant::now(), stdout, stderr }
    }

    /// If the worker has died, the wait for its reply says how.
    pub fn send(&mut self, request: &impl Serialize) {
        let _ = frame::send(&mut self.stream.links().0, frame::MESSAGE, request);
        self.since = Instant::now();
    }

    /// Waits for a reply, but returns `None` after any other news, which comes many times a second.
    pub fn poll<R: DeserializeOwned>(&mut self) -> Result<Option<R>, Trouble> {
        let (kind, payload) = match (frame::read(&mut self.stream.links().1), &mut self.stream) {
            (Err(_), Stream::Remote(connection)) => Err(connection.lost(Some(&self.position))),
            (frame, _) => frame,
        }?;
        match (kind, &payload[..]) {
            (frame::MESSAGE, reply) => {
                return Ok(Some(postcard::from_bytes(reply).map_err(io::Error::other)?));
            }
            (frame::STDOUT, text) => self.stdout.extend(text),
            (frame::STDERR, text) => self.stderr.extend(text),
            (frame::ENDED, &[code, 0]) => return Err(Trouble::Crashed(Ending::Exited(code))),
            (frame::ENDED, &[_, signal]) => return Err(Trouble::Crashed(Ending::Killed(signal))),
            (_, position) => {
                let position: Position =
                    postcard::from_bytes(position).map_err(io::Error::other)?;
                if std::mem::replace(&mut self.position, position).steps != self.position.steps {
                    self.since = Instant::now();
                }
            }
        }
        Ok(None)
    }

    /// How long it has been at its present step.
    pub fn waited(&self) -> Duration {
        self.since.elapsed()
    }
}
