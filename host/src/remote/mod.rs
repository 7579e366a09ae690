//! Workers on another machine, reached through adb or ssh.
//!
//! Each worker is one [connection](connection), whose far end is `gputape worker --remote`. One more
//! lasts for the whole command: its [porter](porter) keeps the tape over there, and removes it when the
//! connection ends. So nothing is left behind, however this process ends.

mod connection;
mod machine;
mod porter;

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::rc::Rc;

use gputape_tape::Tape;
use serde::{Deserialize, Serialize};

pub(crate) use self::connection::Connection;
pub use self::machine::Machine;
use self::porter::Porter;
use crate::trial::Job;
use crate::worker::{Worker, frame, map_elsewhere};

/// What a new connection is for.
#[derive(Serialize, Deserialize)]
enum Order {
    Porter,
    Worker(Manner),
}

/// How a worker's process is to start.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manner {
    /// After `gputape worker`.
    pub arguments: Vec<String>,
    pub environment: Vec<(OsString, OsString)>,
    pub is_elsewhere: bool,
}

impl Manner {
    pub fn command(&self, gputape: impl AsRef<std::ffi::OsStr>, script: &[OsString]) -> Command {
        let mut command = Command::new(gputape);
        command
            .args(script)
            .arg("worker")
            .args(&self.arguments)
            .envs(self.environment.iter().cloned());
        if self.is_elsewhere {
            map_elsewhere(&mut command);
        }
        command
    }
}

thread_local!(static PORTERS: RefCell<Vec<Porter>> = const { RefCell::new(Vec::new()) });

fn with_porter<R>(
    machine: &Machine,
    work: impl FnOnce(&mut Porter) -> io::Result<R>,
) -> io::Result<R> {
    PORTERS.with_borrow_mut(|porters| {
        let known = porters.iter().position(|porter| porter.is_on(machine));
        let index = known.unwrap_or(porters.len());
        porters.extend(known.is_none().then(|| Porter::start(machine)).transpose()?);
        work(&mut porters[index])
    })
}

/// Starts a worker on a machine, and gives `job` the names that its files have there.
pub(crate) fn start(
    machine: &Machine,
    tape: &Rc<Tape>,
    job: &mut Job,
    manner: Manner,
) -> io::Result<Worker> {
    with_porter(machine, |porter| {
        job.file = porter.put_tape(tape, job.file.as_ref())?;
        job.scratch = porter.folder_for(&job.scratch)?;
        for (_, source) in &mut job.edits.sources {
            *source = porter.put_file(source.as_ref())?;
        }
        if let Some(cut) = &mut job.trim {
            cut.out = porter.put_output()?;
        }
        Ok(())
    })?;
    Ok(Worker::over(Connection::open(machine, &Order::Worker(manner))?))
}

/// Brings the tape that a remote worker has cut to where the job wants it.
pub(crate) fn fetch_cut(job: &Job) -> io::Result<()> {
    let Some((machine, cut)) = job.machine().zip(job.trim.as_ref()) else {
        return Ok(());
    };
    with_porter(&machine, |porter| porter.fetch_output(File::create(&cut.out)?))
}

/// Ends every connection that is still open, and waits for the far ends to clear up.
pub fn hang_up() {
    PORTERS.take();
}

/// Is the far end of a connection, on this process's standard input and output.
pub fn serve() -> io::Result<()> {
    // Unbuffered, so that a worker gets all that follows the order.
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    output.write_all(connection::greeting().as_bytes())?;
    match frame::receive(&mut input)? {
        Order::Porter => porter::serve(input, output),
        Order::Worker(manner) => Err(manner.command(std::env::current_exe()?, &[]).exec()),
    }
}
