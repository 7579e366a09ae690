//! Which descriptors are a GPU's. State belongs to the open file description, as in the kernel.

use alloc::vec::Vec;
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use gputape_runtime::map::Map;
use gputape_runtime::{Thread, sys};

use super::{Device, Driver, Guarded, lock};
use crate::{FileId, kinds};

/// An open file description that is followed.
#[derive(Clone, Copy)]
pub struct File {
    pub id: FileId,
    /// For a fence or a dma-buf, the device's file that made it or took it in.
    pub parent: Option<FileId>,
    pub(super) driver: &'static Driver,
    /// Its device and inode, which show when a descriptor was closed behind our back.
    identity: Option<(u64, u64)>,
    /// [`lock::forks`] when it was opened.
    forks: u32,
}

impl File {
    /// Whether there has been a fork since it was opened, so that another process may be using it.
    pub fn has_forked(&self) -> bool {
        self.forks != lock::forks()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Unknown,
    /// No driver claims it.
    Other,
    /// It may be in the table.
    Followed,
}

/// The state of each low descriptor. The last stands for all higher ones, and is never reset.
static STATES: [AtomicU8; 4096] = [const { AtomicU8::new(0) }; 4096];
static FILES: Guarded<Map<c_int, File>> = Guarded::new(Map::new());
static ANY_FOLLOWED: AtomicBool = AtomicBool::new(false);

#[inline]
pub(super) fn state(fd: c_int) -> State {
    match STATES[(fd as usize).min(STATES.len() - 1)].load(Relaxed) {
        0 => State::Unknown,
        1 => State::Other,
        _ => State::Followed,
    }
}

pub(super) fn set_state(fd: c_int, state: State) {
    let index = (fd as usize).min(STATES.len() - 1);
    if index < STATES.len() - 1 || state == State::Followed {
        STATES[index].store(state as u8, Relaxed);
    }
}

/// The file that a descriptor stands for, if it is followed.
pub fn find(fd: c_int) -> Option<File> {
    (state(fd) == State::Followed).then(|| FILES.with(|files| files.get(&fd).copied()))?
}

/// The same, at the cost of a system call to see that it was not closed unseen, as by `fclose`.
pub fn confirm(thread: &Thread, fd: c_int) -> Option<File> {
    let file = find(fd)?;
    if file.identity == sys::identity(fd) {
        return Some(file);
    }
    forget(thread, fd);
    None
}

/// Follows a fence or a dma-buf of `device`, so that its dups, mappings and closes are recorded.
pub fn follow(thread: &Thread, device: File, fd: c_int) -> File {
    add(thread, device.driver, Some(device.id), fd, b"")
}

pub(super) fn add(
    thread: &Thread,
    driver: &'static Driver,
    parent: Option<FileId>,
    fd: c_int,
    path: &[u8],
) -> File {
    forget(thread, fd);
    super::flight::listen();
    let values = [
        parent.unwrap_or_default().0.into(),
        (fd as u64).into(),
        driver.name.as_bytes().into(),
        thread.store(path).into(),
    ];
    let id = FileId(thread.numbered_note(kinds::FILE.id, &values));
    let file = File { id, parent, driver, identity: sys::identity(fd), forks: lock::forks() };
    share(thread, file, fd);
    file
}

/// Makes `fd` one more descriptor of `file`.
pub(super) fn share(thread: &Thread, file: File, fd: c_int) {
    let replaced = FILES.with(|files| files.insert(fd, file));
    set_state(fd, State::Followed);
    ANY_FOLLOWED.store(true, Relaxed);
    replaced.inspect(|&replaced| released(thread, replaced));
}

/// Follows a device's descriptor that was not seen to be opened: it was inherited, or passed.
pub(super) fn adopt(thread: &Thread, driver: &'static Driver, device: Device) -> Option<File> {
    // Only one thread may name a new file, or its state would be split in two.
    static ADOPTING: lock::Latch = lock::Latch::new();
    if !(driver.claims)(thread, device) {
        set_state(device.fd, State::Other);
        return None;
    }
    let deadline = gputape_runtime::clock::nanoseconds() + 1_000_000_000;
    ADOPTING.take(|| gputape_runtime::clock::nanoseconds() > deadline);
    let known: Vec<_> = FILES.with(|files| files.iter().map(|(fd, file)| (*fd, *file)).collect());
    let file =
        match known.iter().find(|(fd, _)| *fd == device.fd || sys::is_same_file(*fd, device.fd)) {
            Some(&(_, file)) => {
                share(thread, file, device.fd);
                file
            }
            None => {
                let file = add(thread, driver, None, device.fd, &sys::path_of(device.fd));
                (driver.opened)(thread, file, device);
                file
            }
        };
    ADOPTING.release();
    Some(file)
}

/// Takes a descriptor out of the table. [`released`] follows, once the call has been recorded.
pub(super) fn take(fd: c_int) -> Option<File> {
    let was = state(fd);
    set_state(fd, State::Unknown);
    (was == State::Followed).then(|| FILES.with(|files| files.remove(&fd)))?
}

pub(super) fn forget(thread: &Thread, fd: c_int) {
    take(fd).inspect(|&file| released(thread, file));
}

/// One of a file's descriptors has gone.
pub(super) fn released(thread: &Thread, file: File) {
    if descriptor(file.id).is_none() {
        (file.driver.closed)(thread, file);
        super::flight::closed(file);
        if !file.has_forked() {
            thread.note(kinds::CLOSED.id, &[file.id.0.into()]);
        }
    }
}

/// Any descriptor that this process has for a file.
pub fn descriptor(id: FileId) -> Option<c_int> {
    FILES.with(|files| files.iter().find(|(_, file)| file.id == id).map(|(fd, _)| *fd))
}

/// Whether a file has been followed since the last [`leave_all`].
pub(super) fn any_followed() -> bool {
    ANY_FOLLOWED.load(Relaxed)
}

/// Stops following every file, and says on the tape that its later calls are left out.
pub(super) fn leave_all(thread: &Thread) {
    ANY_FOLLOWED.store(false, Relaxed);
    for (&fd, file) in FILES.with(core::mem::take).iter() {
        set_state(fd, State::Other);
        thread.note(kinds::LEFT.id, &[file.id.0.into()]);
    }
}
