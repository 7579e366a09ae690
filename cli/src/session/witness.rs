//! Tells a signal that was sent to the process group from one that was sent to the recorder alone.
//!
//! The kernel does not say which it was, so a small process in the group is asked whether it got
//! the signal too. It holds nothing but its end of a socket, and ends when the other end closes.

#![allow(unsafe_code, reason = "a process that is cloned, and a signal handler")]

use std::ffi::c_int;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, mem, ptr};

/// The members of a group get a signal one after another, so the witness waits this long for its own.
const PATIENCE: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// The recorder's end of the socket, or -1.
static SOCKET: AtomicI32 = AtomicI32::new(-1);

pub struct Witness {
    pid: libc::pid_t,
    _socket: UnixStream,
}

impl Witness {
    /// Call it while the process has one thread. Without a witness, no signal counts as the group's.
    pub fn start() -> Option<Witness> {
        let (ours, theirs) = UnixStream::pair().ok()?;
        ours.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
        let arguments = arguments();
        // SAFETY: the child has a copy of our memory, as after a fork, and never returns. It sends no
        // signal when it ends, so an ordinary `waitpid` does not count it as a child.
        let pid = unsafe {
            let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut all);
            libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
            let pid = libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize);
            if pid == 0 {
                serve(theirs.as_raw_fd(), arguments);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &before, ptr::null_mut());
            pid as libc::pid_t
        };
        (pid > 0).then(|| {
            SOCKET.store(ours.as_raw_fd(), SeqCst);
            Witness { pid, _socket: ours }
        })
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        SOCKET.store(-1, SeqCst);
        // SAFETY: the child has not been collected, so the pid is still its own.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, ptr::null_mut(), libc::__WALL);
        }
    }
}

/// Whether the whole group got a signal that we have just got. It is safe in a handler, and must be
/// asked each time, because the witness keeps its copy until then.
pub fn group_got(signal: c_int) -> bool {
    let (socket, mut byte) = (SOCKET.load(SeqCst), signal as u8);
    // SAFETY: both calls use only `byte`.
    unsafe {
        libc::send(socket, (&raw const byte).cast(), 1, libc::MSG_NOSIGNAL) == 1
            && libc::recv(socket, (&raw mut byte).cast(), 1, 0) == 1
            && c_int::from(byte) == signal
    }
}

/// The start and end of the memory that `ps` reads our command line from.
fn arguments() -> Option<(usize, usize)> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ').skip(45).map(str::parse);
    Some((fields.next()?.ok()?, fields.next()?.ok()?)).filter(|(start, end)| start < end)
}

/// # Safety
/// This is a new process, in which nothing else will use the descriptors or the `arguments`.
unsafe fn serve(socket: c_int, arguments: Option<(usize, usize)>) -> ! {
    // SAFETY: the caller's promise; the calls otherwise write only to locals.
    unsafe {
        // Whoever signals gputape by name must miss us, or the signal would look like the group's.
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        if let Some((start, end)) = arguments {
            ptr::write_bytes(start as *mut u8, 0, end - start);
        }
        libc::dup2(socket, 0);
        if libc::syscall(libc::SYS_close_range, 1, c_int::MAX, 0) != 0 {
            (1..socket.max(1023) + 1).for_each(|descriptor| _ = libc::close(descriptor));
        }
        let mut byte = 0u8;
        while libc::read(0, (&raw mut byte).cast(), 1) == 1 {
            let mut asked = mem::zeroed();
            libc::sigaddset(&mut asked, byte.into());
            byte = libc::sigtimedwait(&asked, ptr::null_mut(), &PATIENCE).max(0) as u8;
            libc::write(0, (&raw const byte).cast(), 1);
        }
        libc::_exit(0)
    }
}
