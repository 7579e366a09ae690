//! The device's state: what each descriptor stands for, and what each open file owns.

use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use libc::{EINVAL, ENOENT};

use crate::context::{Context, Vm};
use crate::memory::{Memory, Object};
use crate::oa::Oa;
use crate::scheduler::{Fence, Job};
use crate::sync::Syncobj;
use crate::sys::{self, Inode};
use crate::{Result, require};

pub struct Device {
    pub memory: Memory,
    pub files: BTreeMap<Inode, File>,
    pub shared: BTreeMap<Inode, Shared>,
    /// Objects with a global name, which is the index plus one. Framebuffers count as such.
    pub names: Vec<Weak<Object>>,
    /// Each mapping, by process and address. It keeps its object alive.
    pub mappings: BTreeMap<(i32, usize), Rc<Object>>,
    /// Unfinished submissions, by a serial number.
    pub jobs: BTreeMap<u64, Job>,
    pub last_job: u64,
    pub oa: Oa,
    /// The far end of each sync file that has yet to signal, and the process that holds it.
    pub sync_files: Vec<(Fence, i32, i32)>,
}

/// What a descriptor that is not the device's own stands for.
#[derive(Clone)]
pub enum Shared {
    DmaBuf(Rc<Object>),
    Syncobj(Rc<Syncobj>),
    SyncFile(Fence),
}

/// An open file description of the device.
pub struct File {
    pub minor: u32,
    pub objects: Table<Rc<Object>>,
    pub contexts: Table<Context>,
    pub vms: Table<Rc<Vm>>,
    pub syncobjs: Table<Rc<Syncobj>>,
    pub submissions: u64,
    /// Whether the `eintr` fault struck the last call that it could.
    pub interrupted: bool,
}

/// Things by handle. As in the kernel, a new one gets the lowest free number from 1.
pub struct Table<T>(pub BTreeMap<u32, T>);

impl<T> Table<T> {
    pub fn add(&mut self, item: T) -> u32 {
        let free = (1..).find(|handle| !self.0.contains_key(handle)).unwrap_or(u32::MAX);
        self.0.insert(free, item);
        free
    }

    pub fn get(&self, handle: u32) -> Result<&T> {
        self.0.get(&handle).ok_or(ENOENT)
    }

    pub fn get_mut(&mut self, handle: u32) -> Result<&mut T> {
        self.0.get_mut(&handle).ok_or(ENOENT)
    }

    pub fn remove(&mut self, handle: u32, errno: i32) -> Result {
        self.0.remove(&handle).map(drop).ok_or(errno)
    }
}

impl Device {
    pub fn new() -> Self {
        Self {
            memory: Memory::new(),
            files: BTreeMap::new(),
            shared: BTreeMap::new(),
            names: Vec::new(),
            mappings: BTreeMap::new(),
            jobs: BTreeMap::new(),
            last_job: 0,
            oa: Oa::default(),
            sync_files: Vec::new(),
        }
    }

    pub fn open(&mut self, minor: u32, flags: i32) -> Result<i32> {
        let fd = sys::marked_file(0, flags & libc::O_CLOEXEC != 0)?;
        let file = File {
            minor,
            objects: Table(BTreeMap::new()),
            contexts: Table(BTreeMap::from([(0, Context::default())])),
            vms: Table(BTreeMap::new()),
            syncobjs: Table(BTreeMap::new()),
            submissions: 0,
            interrupted: false,
        };
        self.files.insert(sys::inode(fd)?, file);
        Ok(fd)
    }

    pub fn file(&mut self, inode: Inode) -> &mut File {
        self.files.get_mut(&inode).expect("files are never removed")
    }

    pub fn share(&mut self, fd: i32, what: Shared) -> Result<i32> {
        self.shared.insert(sys::inode(fd)?, what);
        Ok(fd)
    }

    pub fn behind(&self, fd: i32) -> Result<Shared> {
        self.shared.get(&sys::inode(fd)?).cloned().ok_or(EINVAL)
    }

    /// The object that `mmap` finds at this offset of a descriptor, and the offset within it.
    pub fn mappable(&self, inode: Inode, offset: u64) -> Option<Result<(Rc<Object>, u64)>> {
        if let Some(Shared::DmaBuf(object)) = self.shared.get(&inode) {
            return Some(Ok((object.clone(), offset)));
        }
        let mut objects = self.files.get(&inode)?.objects.0.values();
        let found = objects.find(|object| object.map_offset.get() == Some(offset));
        Some(found.map(|object| (object.clone(), 0)).ok_or(EINVAL))
    }

    pub fn map(
        &mut self,
        (object, offset): (Rc<Object>, u64),
        len: usize,
        access: i32,
        fixed: Option<usize>,
    ) -> Result<usize> {
        require(len != 0 && offset % 4096 == 0 && object.holds(offset, len as u64), EINVAL)?;
        let source = object.device_address().ok_or(libc::ENXIO)?;
        let address = sys::alias(source + offset as usize, len, access, fixed)?;
        self.mappings.insert((sys::pid(), address), object);
        Ok(address)
    }
}
