//! Removes unfinished files and folders when a signal ends the command.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, RawDir, openat, unlinkat};

use crate::session::signals;

/// A list that only grows, so a handler can read it with no lock. Each name is random, so one that has
/// been renamed or removed names nothing.
struct Item {
    path: CString,
    /// A forked child leaves its parent's alone.
    owner: u32,
    next: OnceLock<&'static Item>,
}

static FIRST: OnceLock<&'static Item> = OnceLock::new();
/// How many may exist and not be on the list yet. A signal waits for them.
static MAKING: AtomicU32 = AtomicU32::new(0);
/// The signal that has come, or 0.
static SIGNAL: AtomicI32 = AtomicI32::new(0);

fn items() -> impl Iterator<Item = &'static Item> {
    std::iter::successors(FIRST.get().copied(), |item| item.next.get().copied())
}

/// Makes a file or folder that is removed if a signal ends this process.
pub fn removed_if_interrupted<T: AsRef<Path>, E>(
    make: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        if signals::action(signal) == libc::SIG_DFL {
            signals::handle(signal, on_signal);
        }
    }
    MAKING.fetch_add(1, SeqCst);
    let made = make().inspect(|made| add(made.as_ref()));
    MAKING.fetch_sub(1, SeqCst);
    end_if_due();
    made
}

fn add(path: &Path) {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return };
    let item = &*Box::leak(Item { path, owner: std::process::id(), next: OnceLock::new() }.into());
    while items().last().map_or(&FIRST, |last| &last.next).set(item).is_err() {}
}

extern "C" fn on_signal(signal: c_int, _: &libc::siginfo_t, _: *mut c_void) {
    SIGNAL.store(signal, SeqCst);
    end_if_due();
}

fn end_if_due() {
    let signal = SIGNAL.load(SeqCst);
    if signal != 0 && MAKING.load(SeqCst) == 0 {
        remove_all();
        signals::die_of(signal);
    }
}

/// Removes them now. A signal handler may call it.
pub fn remove_all() {
    items()
        .filter(|item| item.owner == std::process::id())
        .for_each(|item| remove(CWD, &item.path));
}

/// Removes a file or a whole folder without allocating, and follows no link.
fn remove(parent: BorrowedFd, name: &CStr) {
    if unlinkat(parent, name, AtFlags::empty()).is_ok() {
        return;
    }
    if let Ok(folder) = openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty()) {
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut entries = RawDir::new(&folder, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            if ![c".", c".."].contains(&entry.file_name()) {
                remove(folder.as_fd(), entry.file_name());
            }
        }
    }
    let _ = unlinkat(parent, name, AtFlags::REMOVEDIR);
}
