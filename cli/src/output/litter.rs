//! Removes unfinished files and folders when a signal ends the command.

use std::ffi::{CStr, CString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use crate::session::signals;

/// Never freed. Each name is random, so one that has been renamed or removed names nothing.
struct Item {
    path: CString,
    /// A forked child leaves its parent's alone.
    owner: u32,
    next: *const Item,
}

static ITEMS: AtomicPtr<Item> = AtomicPtr::new(ptr::null_mut());

/// Has `path` removed if a signal ends this process.
pub fn remove_if_interrupted(path: &Path) {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return };
    let item = Item { path, owner: std::process::id(), next: ITEMS.load(SeqCst) };
    ITEMS.store(Box::leak(item.into()), SeqCst);
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        if signals::action(signal) == libc::SIG_DFL {
            signals::handle(signal, clean_up);
        }
    }
}

extern "C" fn clean_up(signal: c_int, _: &libc::siginfo_t, _: *mut c_void) {
    remove_all();
    // SAFETY: these calls are safe in a handler. The signal is blocked until the handler returns, and
    // then ends the process.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// Removes them now. A signal handler may call it.
pub fn remove_all() {
    // SAFETY: items last for ever.
    let item = |pointer: *const Item| unsafe { pointer.as_ref() };
    std::iter::successors(item(ITEMS.load(SeqCst)), |last| item(last.next))
        .filter(|item| item.owner == std::process::id())
        .for_each(|item| remove(libc::AT_FDCWD, &item.path));
}

/// Removes a file or a whole folder without allocating, and follows no link.
fn remove(parent: c_int, name: &CStr) {
    /// Where a `linux_dirent64` has its length and its name.
    const LEN_AT: usize = 16;
    const NAME_AT: usize = 19;
    let mut buffer = [0u8; 1024];
    // SAFETY: each name ends with a zero, and the kernel writes within the buffer.
    unsafe {
        if libc::unlinkat(parent, name.as_ptr(), 0) == 0 {
            return;
        }
        let folder = libc::openat(parent, name.as_ptr(), libc::O_DIRECTORY | libc::O_NOFOLLOW);
        while let len @ 1.. =
            libc::syscall(libc::SYS_getdents64, folder, buffer.as_mut_ptr(), buffer.len())
        {
            let mut entries = &buffer[..len as usize];
            while let Some(Ok(name)) = entries.get(NAME_AT..).map(CStr::from_bytes_until_nul) {
                if name != c"." && name != c".." {
                    remove(folder, name);
                }
                entries = &entries
                    [usize::from(u16::from_ne_bytes([entries[LEN_AT], entries[LEN_AT + 1]]))..];
            }
        }
        libc::close(folder);
        libc::unlinkat(parent, name.as_ptr(), libc::AT_REMOVEDIR);
    }
}
