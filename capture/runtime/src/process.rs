//! This process's part in a recording: joining it, and what a fork changes.

use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use spin::Once;

use crate::contents::Sent;
use crate::shared::{self, ControlFile, Folder, Heading};
use crate::sys::{self, Errno};
use crate::thread;
use crate::window::Window;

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

/// The recording's [options](gputape_core::builtin::RECORDING).
#[inline]
pub fn options() -> u64 {
    Process::get().map_or(0, |process| process.control.options.load(Relaxed))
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
            None => match start_alone(variable(shared::FOLDER_VARIABLE)?, backend) {
                Ok(started) => started,
                Err(errno) => return complain(shared::FOLDER_VARIABLE, errno),
            },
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

/// Starts or joins a recording that has no recorder.
fn start_alone(path: &CStr, backend: &Backend) -> Result<(Folder, ControlFile), Errno> {
    let mut absolute = alloc::vec![0u8; libc::PATH_MAX as usize];
    // SAFETY: the path ends with a zero, and the buffer has the size that `realpath` needs.
    let found = unsafe {
        if !is_planted(path) {
            libc::mkdir(path.as_ptr(), 0o700);
        }
        !libc::realpath(path.as_ptr(), absolute.as_mut_ptr().cast()).is_null()
    };
    let errno = Errno::get();
    if is_planted(path) {
        return Err(Errno(libc::EPERM));
    } else if !found {
        return Err(errno);
    }
    let folder = Folder::new(CStr::from_bytes_until_nul(&absolute).unwrap_or_default().to_bytes());
    let heading = Heading { schema: &(backend.schema)(), options: 0, command: &command() };
    let mut control = folder.start(&heading);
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

/// With no way into the folder, standard error is the only place to say that nothing is kept.
pub(crate) fn complain(variable: &CStr, errno: Errno) -> Option<Process> {
    let message = alloc::format!(
        "gputape: cannot record into ${} (errno {}), so process {} is not recorded\n",
        variable.to_str().unwrap_or_default(),
        errno.0,
        pid()
    );
    let _ = sys::write(2, message.as_bytes());
    None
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
    thread::forked();
    (process.backend.forked)();
}

fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: `getenv` gives null or a string, which is used before the program can change it.
    let value = unsafe { libc::getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) };
    value.filter(|value| !value.is_empty())
}

pub(crate) fn pid() -> u32 {
    // SAFETY: no arguments.
    unsafe { libc::getpid() as u32 }
}

/// The words of this process's command line, each followed by a zero.
pub(crate) fn command() -> Vec<u8> {
    sys::read_file(c"/proc/self/cmdline").unwrap_or_default()
}
