//! A long command on the device: its streams and status come here, and our signals go there.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::adb::Adb;

/// A signal that has not been passed on yet.
static PENDING: AtomicI32 = AtomicI32::new(0);

/// From here on a signal stops the command on the device, and we go on to collect what it wrote.
#[allow(unsafe_code)]
pub fn catch_signals() {
    extern "C" fn note(signal: libc::c_int) {
        PENDING.store(signal, SeqCst);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(signal, note as *const () as libc::sighandler_t) };
    }
}

/// Whether our output is a pipe that its reader has closed.
fn has_no_reader() -> bool {
    let mut output = [PollFd::from_borrowed_fd(rustix::stdio::stdout(), PollFlags::empty())];
    poll(&mut output, Some(&Timespec::default())) == Ok(1)
        && output[0].revents().contains(PollFlags::ERR)
}

/// Runs `script`, and returns its status. A link in `folder` holds the shell's pid while it runs.
pub fn run(adb: &Adb, folder: &str, script: &str) -> Result<u8> {
    if let signal @ 1.. = PENDING.swap(0, SeqCst) {
        return Ok(128 + signal as u8);
    }
    // A link needs no block of a full disk. The shell outlives a signal, to give the status.
    let link = format!("{folder}/pid");
    let script = format!(
        "trap : INT TERM; ln -s $$ {link} || exit 125; {script}; status=$?; rm -f {link}; exit $status"
    );
    let mut shell =
        adb.command().args(["shell", "-T", &script]).spawn().context("cannot run adb")?;
    let (mut sent, mut is_unread) = (0, false);
    let status = loop {
        if let Some(status) = shell.try_wait()? {
            break status;
        }
        // adb ignores SIGPIPE, and would go on for as long as the command does.
        if !is_unread && has_no_reader() {
            is_unread = true;
            PENDING.store(libc::SIGTERM, SeqCst);
        }
        let pending = PENDING.load(SeqCst);
        let signal = match sent {
            0 if pending == libc::SIGINT => "INT",
            0 | 1 => "TERM",
            _ => "KILL",
        };
        // adbd starts each shell in a group of its own, so this does what a terminal would.
        if pending != 0 && adb.shell(&format!("kill -s {signal} -- -$(readlink {link})")).is_ok() {
            PENDING.store(0, SeqCst);
            sent += 1;
        } else if pending != 0 && adb.shell("true").is_err() {
            shell.kill()?;
        }
        sleep(Duration::from_millis(20));
    };
    // adb has a status of its own when the connection drops, which a program could have too.
    let is_unfinished = !adb.shell(&format!("readlink {link}; rm -f {link}"))?.is_empty();
    match status.code() {
        _ if sent > 2 => Ok(128 + libc::SIGKILL as u8),
        _ if is_unread && sent > 0 => Ok(128 + libc::SIGPIPE as u8),
        code => {
            ensure!(!is_unfinished, adb.lost());
            code.map(|code| code as u8).ok_or_else(|| adb.lost())
        }
    }
}
