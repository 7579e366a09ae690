//! The replay's syncobjs and sync files.
//!
//! A tape may wait for work that it does not have: that of another program, or what a trim left out.
//! So each syncobj knows what it has been given here, and a wait for anything else is left out.

use std::cell::Cell;
use std::collections::HashMap;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use gputape_ioctl::FileId;
use gputape_runtime::clock;
use gputape_runtime::sys::Errno;

use super::node::Node;
use crate::driver::Ask;
use crate::host::{Done, ENTRY_EXTRAS, EXIT_EXTRAS};
use crate::uapi::*;

pub struct Syncobj {
    node: Rc<Node>,
    pub handle: u32,
    /// The last point that has a fence. That of a binary syncobj is 0.
    last: Cell<Option<u64>>,
}

impl Syncobj {
    fn new(node: &Rc<Node>, flags: u32) -> Result<Rc<Syncobj>, Errno> {
        let handle = node.ask(Id::SYNCOBJ_CREATE, SyncobjCreate { handle: 0, flags })?.handle;
        let last = (flags & CREATE_SIGNALED != 0).then_some(0).into();
        Ok(Rc::new(Syncobj { node: node.clone(), handle, last }))
    }

    pub fn has(&self, point: u64) -> bool {
        self.last.get() >= Some(point)
    }

    pub fn gained(&self, point: u64) {
        self.last.set(if point == 0 { Some(0) } else { self.last.get().max(Some(point)) });
    }

    /// Makes a request that takes a list of handles, and for a timeline one of points.
    fn apply(&self, binary: Id, point: u64) -> Result<(), Errno> {
        let (handles, points) = (&raw const self.handle as u64, &raw const point as u64);
        // SAFETY: both lists have one item.
        unsafe {
            if point == 0 {
                return self
                    .node
                    .ask_with_pointers(binary, SyncobjArray { handles, count_handles: 1, pad: 0 })
                    .map(drop);
            }
            let argument = TimelineArray { handles, points, count_handles: 1, flags: 0 };
            self.node.ask_with_pointers(Id::SYNCOBJ_TIMELINE_SIGNAL, argument).map(drop)
        }
    }

    fn signal(&self, point: u64) -> Result<(), Errno> {
        self.apply(Id::SYNCOBJ_SIGNAL, point).map(|()| self.gained(point))
    }

    /// The recorded deadline is a time on another machine's clock, so the replay's limit replaces it.
    fn wait(&self, point: u64, limit: Duration) -> Result<(), Errno> {
        let timeout_nsec =
            (u128::from(clock::nanoseconds()) + limit.as_nanos()).min(i64::MAX as u128) as i64;
        let (handles, points, count_handles) =
            (&raw const self.handle as u64, &raw const point as u64, 1);
        // SAFETY: both lists have one item.
        unsafe {
            if point == 0 {
                let argument =
                    SyncobjWait { handles, timeout_nsec, count_handles, ..Default::default() };
                return self.node.ask_with_pointers(Id::SYNCOBJ_WAIT, argument).map(drop);
            }
            let argument =
                TimelineWait { handles, points, timeout_nsec, count_handles, ..Default::default() };
            self.node.ask_with_pointers(Id::SYNCOBJ_TIMELINE_WAIT, argument).map(drop)
        }
    }
}

impl Drop for Syncobj {
    fn drop(&mut self) {
        let _ = self.node.ask(Id::SYNCOBJ_DESTROY, SyncobjDestroy { handle: self.handle, pad: 0 });
    }
}

#[derive(Default)]
pub struct Fences {
    /// By recorded file and handle.
    syncobjs: HashMap<(FileId, u32), Rc<Syncobj>>,
    /// What each recorded descriptor of a syncobj stands for.
    exported: HashMap<FileId, Rc<Syncobj>>,
    pub sync_files: HashMap<FileId, OwnedFd>,
}

impl Fences {
    pub fn syncobj(
        &mut self,
        node: &Rc<Node>,
        file: FileId,
        handle: u32,
    ) -> Result<Rc<Syncobj>, Errno> {
        if let Some(known) = self.syncobjs.get(&(file, handle)) {
            return Ok(known.clone());
        }
        Ok(self.syncobjs.entry((file, handle)).or_insert(Syncobj::new(node, 0)?).clone())
    }

    /// Takes a sync file that the driver has just made.
    pub fn keep(&mut self, recorded: FileId, fd: i32) {
        if fd >= 0 {
            // SAFETY: nothing else knows the descriptor.
            let fd = unsafe { OwnedFd::from_raw_fd(fd) };
            self.sync_files.extend((recorded != FileId(0)).then_some((recorded, fd)));
        }
    }

    pub fn close(&mut self, file: FileId) {
        if self.sync_files.remove(&file).is_none() && self.exported.remove(&file).is_none() {
            self.syncobjs.retain(|key, _| key.0 != file);
        }
    }

    /// The syncobjs that a call lists, each with its point.
    fn listed(&mut self, node: &Rc<Node>, call: &Done) -> Result<Vec<(Rc<Syncobj>, u64)>, Errno> {
        let points = call.list(1).into_iter().chain(std::iter::repeat(0));
        let listed = call.list(0).into_iter().zip(points);
        listed.map(|(handle, point)| Ok((self.syncobj(node, call.file, handle)?, point))).collect()
    }

    /// Plays what another thread may be waiting for.
    pub fn enter(&mut self, node: &Rc<Node>, call: &Done) -> Result<(), Errno> {
        match call.id {
            Id::SYNCOBJ_DESTROY => {
                drop(self.syncobjs.remove(&(call.file, call.before::<SyncobjDestroy>().handle)))
            }
            Id::SYNCOBJ_RESET => {
                for (syncobj, _) in self.listed(node, call)? {
                    syncobj.apply(Id::SYNCOBJ_RESET, 0)?;
                    syncobj.last.set(None);
                }
            }
            Id::SYNCOBJ_SIGNAL | Id::SYNCOBJ_TIMELINE_SIGNAL => {
                self.listed(node, call)?
                    .iter()
                    .try_for_each(|(syncobj, point)| syncobj.signal(*point))?;
            }
            Id::SYNCOBJ_FD_TO_HANDLE if call.before::<SyncobjHandle>().flags & SYNC_FILE != 0 => {
                let syncobj =
                    self.syncobj(node, call.file, call.before::<SyncobjHandle>().handle)?;
                let Some(fd) = self.sync_files.get(&FileId(call.entry.word(ENTRY_EXTRAS))) else {
                    return syncobj.signal(0);
                };
                let argument = SyncobjHandle {
                    handle: syncobj.handle,
                    flags: SYNC_FILE,
                    fd: fd.as_raw_fd(),
                    pad: 0,
                };
                node.ask(Id::SYNCOBJ_FD_TO_HANDLE, argument)?;
                syncobj.gained(0);
            }
            _ => {}
        }
        Ok(())
    }

    /// Plays what gives out a number, and what waits.
    pub fn exit(&mut self, node: &Rc<Node>, call: &Done, limit: Duration) -> Result<(), Errno> {
        match call.id {
            Id::SYNCOBJ_CREATE => {
                let SyncobjCreate { handle, flags } = call.after();
                self.syncobjs
                    .insert((call.file, handle), Syncobj::new(node, flags & CREATE_SIGNALED)?);
            }
            Id::SYNCOBJ_HANDLE_TO_FD => {
                let SyncobjHandle { handle, flags, .. } = call.before();
                let (syncobj, made) =
                    (self.syncobj(node, call.file, handle)?, FileId(call.exit.word(EXIT_EXTRAS)));
                if flags & SYNC_FILE == 0 {
                    self.exported.insert(made, syncobj);
                } else if syncobj.has(0) {
                    let argument =
                        SyncobjHandle { handle: syncobj.handle, flags: SYNC_FILE, fd: -1, pad: 0 };
                    self.keep(made, node.ask(Id::SYNCOBJ_HANDLE_TO_FD, argument)?.fd);
                }
            }
            Id::SYNCOBJ_FD_TO_HANDLE if call.before::<SyncobjHandle>().flags & SYNC_FILE == 0 => {
                let key = (call.file, call.after::<SyncobjHandle>().handle);
                let known = self.exported.get(&FileId(call.entry.word(ENTRY_EXTRAS)));
                match known.filter(|known| Rc::ptr_eq(&known.node, node)) {
                    Some(known) => self.syncobjs.insert(key, known.clone()),
                    None => self.syncobjs.remove(&key),
                };
            }
            Id::SYNCOBJ_TRANSFER => {
                let recorded: SyncobjTransfer = call.before();
                let from = self.syncobj(node, call.file, recorded.src_handle)?;
                let to = self.syncobj(node, call.file, recorded.dst_handle)?;
                if !from.has(recorded.src_point) {
                    return to.signal(recorded.dst_point);
                }
                let argument = SyncobjTransfer {
                    src_handle: from.handle,
                    dst_handle: to.handle,
                    flags: 0,
                    ..recorded
                };
                node.ask(Id::SYNCOBJ_TRANSFER, argument)?;
                to.gained(recorded.dst_point);
            }
            Id::SYNCOBJ_WAIT | Id::SYNCOBJ_TIMELINE_WAIT => {
                let (flags, first) = match (call.id, call.after(), call.after()) {
                    (Id::SYNCOBJ_WAIT, SyncobjWait { flags, first_signaled, .. }, _)
                    | (_, _, TimelineWait { flags, first_signaled, .. }) => {
                        (flags, first_signaled as usize)
                    }
                };
                for (index, (syncobj, point)) in self.listed(node, call)?.iter().enumerate() {
                    let was_seen = flags & wait::WAIT_ALL != 0 || index == first;
                    if was_seen && flags & wait::WAIT_AVAILABLE == 0 && syncobj.has(*point) {
                        syncobj.wait(*point, limit)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}
