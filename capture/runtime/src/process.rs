//! This process's part in a recording: joining it, and what a fork changes.

use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use spin::Once;

use crate::contents::Sent;
use crate::settings::{BadSetting, Settings};
use crate::shared::{self, ControlFile, Folder, Heading};
use crate::sys::{self, Errno, variable};
use crate::window::Window;
use crate::{level, missed, thread};

/// What the runtime needs from the code that produces records.
pub struct Backend {
    /// The schema of its records.
    pub schema: fn() -> String,
    /// Runs in the child of a fork, where other threads and the locks that they held are gone.
    pub forked: fn(),
}

pub(crate) struct Process {
    pub folder: Folder,
    pub control: ControlFile,
    pub key: libc::pthread_key_t,
    pub sent: Sent,
    /// How many lanes this process has made.
    pub lanes: AtomicU32,
    /// This process's number in the recording. It is 0 until its first record.
    number: AtomicU32,
    forked_from: AtomicU32,
    forked_at: AtomicU64,
    /// The ticket when this process last began a fork.
    forking_at: AtomicU64,
    backend: &'static Backend,
}

static PROCESS: Once<Option<Process>> = Once::new();

/// Joins the recording that the environment names, if any. Only the first call does anything.
#[inline]
pub fn attach(backend: &'static Backend) {
    PROCESS.call_once(|| {
        let errno = Errno::get();
        let process = Process::join(backend);
        errno.restore();
        process
    });
}

/// Whether the environment names a recording.
pub fn is_asked_for() -> bool {
    [shared::PARTS_VARIABLE, shared::FOLDER_VARIABLE].iter().any(|name| variable(name).is_some())
}

/// The recording's [options](gputape_core::builtin::RECORDING).
#[inline]
pub fn options() -> u64 {
    Process::get().map_or(0, |process| process.control.options.load(Relaxed))
}

/// The recording's folder, if this process has joined one.
pub fn folder() -> Option<&'static Folder> {
    Process::get().map(|process| &process.folder)
}

/// The recording's window, if it has one.
#[inline]
pub fn window() -> Option<&'static Window> {
    Process::get().map(|process| &process.control.window).filter(|window| window.is_set())
}

impl Process {
    #[inline]
    pub fn get() -> Option<&'static Process> {
        PROCESS.get()?.as_ref()
    }

    #[cold]
    fn join(backend: &'static Backend) -> Option<Process> {
        let (folder, control) = match variable(shared::PARTS_VARIABLE) {
            Some(path) => {
                let folder = Folder::new(path.to_bytes());
                match ControlFile::open(&folder, true) {
                    Ok(control) => (folder, control),
                    // The recorder has finished, and has named those left running.
                    Err(Errno(libc::ENOENT)) => return None,
                    Err(errno) => return complain(shared::PARTS_VARIABLE, errno),
                }
            }
            None => {
                let path = variable(shared::FOLDER_VARIABLE)?;
                let settings = Settings::from_environment()
                    .inspect_err(|BadSetting(name, why)| {
                        give_up(&[name.to_bytes(), b" ", why.as_bytes()])
                    })
                    .ok()?;
                match start_alone(path, settings, backend) {
                    Ok(started) => started,
                    Err(errno) => return complain(shared::FOLDER_VARIABLE, errno),
                }
            }
        };
        let mut key = 0;
        // SAFETY: the library is never unloaded, so the destructor stays valid.
        let failed = unsafe { libc::pthread_key_create(&mut key, Some(thread::ended)) } != 0
            || !sys::at_fork(Some(forking), None, Some(forked));
        control.loaded.fetch_add(1, Relaxed);
        let Some(sent) = Sent::new().filter(|_| !failed) else {
            control.cut(Errno(libc::ENOMEM), control.ticket.load(Relaxed));
            return None;
        };
        Some(Process {
            folder,
            control,
            key,
            sent,
            lanes: 0.into(),
            number: 0.into(),
            forked_from: 0.into(),
            forked_at: 0.into(),
            forking_at: 0.into(),
            backend,
        })
    }

    /// This process's number. The first thread to ask also learns whom it was forked from, and when.
    pub fn number(&self) -> (u32, Option<(u32, u64)>) {
        let known = self.number.load(Relaxed);
        if known != 0 {
            return (known, None);
        }
        let fresh = self.control.processes.fetch_add(1, Relaxed) + 1;
        match self.number.compare_exchange(0, fresh, Relaxed, Relaxed) {
            Ok(_) => (fresh, Some((self.forked_from.load(Relaxed), self.forked_at.load(Relaxed)))),
            Err(known) => (known, None),
        }
    }
}

/// Starts a recording that has no recorder, or joins it, with the settings that it was started with.
fn start_alone(
    path: &CStr,
    settings: Settings,
    backend: &Backend,
) -> Result<(Folder, ControlFile), Errno> {
    if !is_planted(path) {
        // SAFETY: the path ends with a zero.
        let made = unsafe { libc::mkdir(path.as_ptr(), 0o700) };
        if let (-1, errno @ Errno(libc::ENOSPC | libc::EDQUOT | libc::EROFS)) = (made, Errno::get())
        {
            return Err(errno);
        }
    }
    let absolute = sys::real_path(path);
    if is_planted(path) {
        return Err(Errno(libc::EPERM));
    }
    let folder = Folder::new(absolute?.to_bytes());
    let Settings { options, last, .. } = settings;
    let heading = Heading { schema: &(backend.schema)(), options, last, command: &command() };
    let mut control = folder.start(&heading);
    if let (Ok(control), Some(launches)) = (&control, settings.window) {
        control.window.set(launches);
    }
    // Another process may be starting the same recording at this moment.
    for _ in 0..1000 {
        if !matches!(control, Err(Errno(libc::EEXIST | libc::EAGAIN))) {
            break;
        }
        sys::sleep(1_000_000);
        control = ControlFile::open(&folder, true);
    }
    Ok((folder, control?))
}

/// Whether the folder is another user's, or the way to it has such a user's link in a shared folder.
fn is_planted(path: &CStr) -> bool {
    let (mut way, mut is_shared) = (path.to_bytes_with_nul().to_vec(), true);
    for end in 1..way.len() {
        let byte = core::mem::replace(&mut way[end], 0);
        if byte == b'/' || byte == 0 {
            // SAFETY: the path ends with a zero, and the call fills the struct.
            let (status, is_foreign) = unsafe {
                let mut status: libc::stat = core::mem::zeroed();
                let found = libc::lstat(way.as_ptr().cast(), &mut status) == 0;
                (status, found && ![0, libc::geteuid()].contains(&status.st_uid))
            };
            let is_link = status.st_mode & libc::S_IFMT == libc::S_IFLNK;
            if is_foreign && (byte == 0 || is_link && is_shared) {
                return true;
            }
            is_shared = status.st_mode & 0o002 != 0;
        }
        way[end] = byte;
    }
    false
}

/// Says that this process has no way into the folder that `variable` names.
pub(crate) fn complain(variable: &CStr, errno: Errno) -> Option<Process> {
    // The child of a fork still shares the recording's memory.
    missed::add(&[b"the calls of a process that became another user"]);
    // SAFETY: it gives a string, which is used at once.
    let cause = unsafe { CStr::from_ptr(libc::strerror(errno.0)) };
    give_up(&[b"cannot record into $", variable.to_bytes(), b" (", cause.to_bytes(), b")"]);
    None
}

fn give_up(why: &[&[u8]]) {
    let ending = alloc::format!(", so process {} is not recorded", pid());
    sys::say(&[&why.concat(), ending.as_bytes()]);
}

extern "C" fn forking() {
    Process::get()
        .inspect(|process| process.forking_at.store(process.control.ticket.load(Relaxed), Relaxed));
}

extern "C" fn forked() {
    let Some(process) = Process::get() else { return };
    let parent = process.number.swap(0, Relaxed);
    if parent != 0 {
        process.forked_from.store(parent, Relaxed);
        process.forked_at.store(process.forking_at.load(Relaxed), Relaxed);
    }
    process.lanes.store(0, Relaxed);
    crate::flight::forked();
    level::forked();
    thread::forked();
    (process.backend.forked)();
}

pub(crate) fn pid() -> u32 {
    // SAFETY: no arguments.
    unsafe { libc::getpid() as u32 }
}

/// The words of this process's command line, each followed by a zero.
pub(crate) fn command() -> Vec<u8> {
    sys::read_file(c"/proc/self/cmdline").unwrap_or_default()
}
