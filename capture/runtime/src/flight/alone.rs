//! With no recorder, a process drains and sweeps for itself, and for those that have ended.

use core::sync::atomic::Ordering::Relaxed;

use gputape_core::ring::Consumer;

use super::reels::{self, Name};
use super::sweep::Hold;
use super::{BORN, Exclusive, Reels};
use crate::process::Process;
use crate::shared::{self, LaneFile};
use crate::spare::with_descriptor;
use crate::sys::{self, Errno};

static REELS: Exclusive<Reels> = Exclusive::new(Reels::new());

/// A signal handler's calls could fill its lane, so none runs meanwhile.
fn with_reels(work: &mut dyn FnMut(&mut Reels) -> Result<(), Errno>) -> Result<(), Errno> {
    let mask = |new: u64| {
        let mut old = 0u64;
        // SAFETY: both masks have 8 bytes.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &new, &mut old, 8) };
        old
    };
    let usual = mask(u64::MAX);
    let result = REELS.with(|reels| with_descriptor(&mut || work(reels)));
    mask(usual);
    result.unwrap_or(Err(Errno(libc::EDEADLK)))
}

fn drain(reels: &mut Reels, process: &Process, lane: (u32, &LaneFile)) -> Result<(), Errno> {
    // SAFETY: there is no recorder, and the caller keeps the process's other threads out.
    let mut ring = unsafe { Consumer::new(lane.1.ring()) };
    // The contents of a ring lie in at most two spans.
    for _ in 0..2 {
        let (position, bytes) = (ring.position(), ring.read());
        if let len @ 1.. = bytes.len() {
            reels.write(&process.folder, &process.control, lane, position, bytes)?;
            ring.release(len);
        }
    }
    Ok(())
}

/// Makes room in a lane of this process's.
pub(crate) fn spill(process: &Process, number: u32, file: &LaneFile) -> Result<(), Errno> {
    with_reels(&mut |reels| drain(reels, process, (number, file)))
}

/// Drains this process's lanes and those that have no owner, and then sweeps.
pub(super) fn tidy(process: &Process) {
    let (folder, control) = (&process.folder, &*process.control);
    let tidied = with_reels(&mut |reels| {
        let is_held = |name: &str, pid| match folder.is_locked(name) {
            Err(errno @ Errno(libc::EMFILE)) => Err(errno),
            held => Ok(held.unwrap_or_else(|_| sys::is_running(pid))),
        };
        if is_held(shared::CONTROL, control.recorder.load(Relaxed))? {
            return Ok(());
        }
        // Another process's sweep is soon over, and a reader is not waited for.
        let mut tries = (0..50).map(|nap| (sys::sleep(nap * 20_000), Hold::take(folder)).1);
        let Some(_hold) = tries.find_map(Result::transpose).transpose()? else { return Ok(()) };
        for Name(number, _) in reels::list(folder, shared::LANE)? {
            let name = shared::lane_name(number as u32, shared::LANE);
            let file = LaneFile::map(&folder.open(&name, libc::O_RDWR)?, true)?;
            let born = file.born().load(Relaxed);
            if born == BORN.load(Relaxed) {
                drain(reels, process, (number as u32, &file))?;
            } else if !is_held(&name, file.owner().load(Relaxed))? {
                drain(reels, process, (number as u32, &file))?;
                reels.end(folder, control, born);
                sys::remove(&folder.path(&name));
            }
        }
        reels.tidy_held(folder, control, &reels.floors())
    });
    // With too few descriptors, the next edge tries again.
    if let Some(errno) = tidied.err().filter(|&errno| errno != Errno(libc::EMFILE)) {
        control.cut(errno, control.ticket.load(Relaxed));
    }
}

pub(super) fn forked() {
    // SAFETY: this is the child of a fork.
    unsafe { REELS.reset(Reels::new()) };
}
