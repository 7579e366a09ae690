//! Passes signals on to the program, and keeps them from ending the recorder first.

#![allow(unsafe_code, reason = "signal handlers")]

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

use gputape_runtime::sys::Errno;
use rustix::process::{Pid, Signal, kill_process};

use super::witness;

const FORWARDED: [c_int; 7] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
];

/// The program's pid, 0 before it has started, or [`ENDED`].
static PROGRAM: AtomicI32 = AtomicI32::new(0);
const ENDED: i32 = -1;

/// A signal that came before the program had started.
static EARLY: AtomicI32 = AtomicI32::new(0);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static RECEIVED: AtomicBool = AtomicBool::new(false);
static CTRL_C: AtomicBool = AtomicBool::new(false);
static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust ignores SIGPIPE before `main`, which hides how we were started.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        PIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), SeqCst);
    }
    look
};

type Handler = extern "C" fn(c_int, &libc::siginfo_t, *mut c_void);

fn is_ignored(signal: c_int) -> bool {
    action(signal) == libc::SIG_IGN
}

/// A signal's handler, or `SIG_DFL` or `SIG_IGN`.
pub fn action(signal: c_int) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and the call writes only to that.
    unsafe {
        let mut action = std::mem::zeroed::<libc::sigaction>();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    }
}

/// A handler, unlike ignoring, is not inherited by the program.
pub fn handle(signal: c_int, handler: Handler) {
    // SAFETY: all zeros is a valid `sigaction`, and each handler uses only atomics and system calls.
    unsafe {
        let mut action = std::mem::zeroed::<libc::sigaction>();
        (action.sa_sigaction, action.sa_flags) =
            (handler as usize, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

/// Leaves alone a signal that we were started with ignored, as `nohup` does.
pub fn handle_unless_ignored(signal: c_int, handler: Handler) {
    if !is_ignored(signal) {
        handle(signal, handler);
    }
}

/// Its arrival ends the recorder's wait, which is all that it is for.
extern "C" fn wake(_: c_int, _: &libc::siginfo_t, _: *mut c_void) {}

/// Makes a write past the file size limit an error to report, and not the end of the process.
pub fn survive_size_limit() {
    handle_unless_ignored(libc::SIGXFSZ, wake);
}

extern "C" fn forward(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    let errno = Errno::get();
    let group_got_it = witness::group_got(signal);
    let program = PROGRAM.load(SeqCst);
    RECEIVED.store(true, SeqCst);
    CTRL_C.fetch_or(signal == libc::SIGINT && info.si_code > 0, SeqCst);
    // A terminal signals the whole group, so the program has its own copy. It tells only the leader
    // of its session about a hang-up.
    // SAFETY: a signal that a process sent has a sender, and the other calls pass no memory. They give 0
    // for a session or group outside this pid namespace, which rustix's types cannot hold.
    let has_it = unsafe {
        if info.si_code > 0 {
            signal != libc::SIGHUP || libc::getsid(0) != libc::getpid()
        } else {
            info.si_pid() == program || (group_got_it && libc::getpgid(program) == libc::getpgrp())
        }
    };
    match program {
        0 => EARLY.store(signal, SeqCst),
        ENDED => INTERRUPTED.store(true, SeqCst),
        // The program has not been collected, so the pid is still its own.
        _ if !has_it => send(program, signal),
        _ => {}
    }
    errno.restore();
}

fn send(pid: i32, signal: c_int) {
    if let Some((pid, signal)) = Pid::from_raw(pid).zip(Signal::from_named_raw(signal)) {
        let _ = kill_process(pid, signal);
    }
}

/// Installs the handlers, and returns what gives the program the settings that we were started with.
pub fn install() -> impl FnMut() -> io::Result<()> + Send + Sync + 'static {
    let ignored = [
        (libc::SIGPIPE, PIPE_WAS_IGNORED.load(SeqCst)),
        (libc::SIGCHLD, is_ignored(libc::SIGCHLD)),
    ];
    FORWARDED.iter().for_each(|&signal| handle_unless_ignored(signal, forward));
    handle(libc::SIGCHLD, wake);
    move || {
        for (signal, _) in ignored.into_iter().filter(|ignored| ignored.1) {
            // SAFETY: no memory is passed.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        Ok(())
    }
}

pub fn forward_to(pid: u32) {
    PROGRAM.store(pid as i32, SeqCst);
    if let signal @ 1.. = EARLY.swap(0, SeqCst) {
        send(pid as i32, signal);
    }
}

pub fn stop_forwarding() {
    PROGRAM.store(ENDED, SeqCst);
}

/// Whether a signal has come since the program ended.
pub fn interrupted() -> bool {
    INTERRUPTED.load(SeqCst)
}

/// Whether a signal has come at any time.
pub fn received() -> bool {
    RECEIVED.load(SeqCst)
}

/// Lets signals end this process again.
pub fn release() {
    for signal in FORWARDED.into_iter().filter(|&signal| !is_ignored(signal)) {
        // SAFETY: no memory is passed.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Dies of SIGINT if the terminal sent one. A shell stops its loop or script only if its child did.
pub fn die_of_ctrl_c() {
    if CTRL_C.load(SeqCst) {
        release();
        die_of(libc::SIGINT);
    }
}

/// Ends the process as this signal would have. In its handler, that happens when the handler returns.
pub fn die_of(signal: c_int) {
    // SAFETY: no memory is passed, and both calls are safe in a handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
