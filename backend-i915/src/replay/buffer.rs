//! A buffer object of the replay's.

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;

use gputape_runtime::sys::{Errno, Mapping};

use super::node::Node;
use crate::driver::Ask;
use crate::uapi::*;

/// How the program made an object.
pub enum Origin {
    Plain,
    /// With `CREATE_EXT`'s flags, in one of these regions.
    Regions(u32, Vec<Region>),
    /// Of its own memory, from this address.
    User(u64),
}

pub struct Buffer {
    pub node: Rc<Node>,
    pub handle: u32,
    pub size: u64,
    /// Where the program had it, if it was the program's own memory.
    pub lent: Option<Range<u64>>,
    view: RefCell<Option<Mapping>>,
}

impl Buffer {
    /// If the object cannot be made as it was, a plain one serves.
    pub fn new(node: &Rc<Node>, size: u64, origin: Origin) -> Result<Buffer, Errno> {
        let (mut lent, mut view) = (None, None);
        let special = match origin {
            Origin::Plain => None,
            Origin::Regions(flags, regions) => in_regions(node, size, flags, regions),
            Origin::User(address) => {
                lent = Some(address..address.saturating_add(size));
                of_user_memory(node, size).map(|(handle, memory)| (view = Some(memory), handle).1)
            }
        };
        let handle = match special {
            Some(handle) => handle,
            None => node.ask(Id::I915_GEM_CREATE, Create { size, handle: 0, pad: 0 })?.handle,
        };
        Ok(Buffer { node: node.clone(), handle, size, lent, view: view.into() })
    }

    /// It stays valid until the buffer goes, or its caching changes.
    pub fn memory(&self) -> Result<NonNull<[u8]>, Errno> {
        let mut view = self.view.borrow_mut();
        let view = match &mut *view {
            Some(view) => view,
            none => none.insert(self.node.map(
                self.handle,
                self.size,
                libc::PROT_READ | libc::PROT_WRITE,
            )?),
        };
        Ok(NonNull::slice_from_raw_parts(view.start(), view.size()))
    }

    pub fn set_caching(&self, caching: u32) -> Result<(), Errno> {
        if self.lent.is_none() {
            self.view.take();
        }
        self.node.ask(Id::I915_GEM_SET_CACHING, Caching { handle: self.handle, caching }).map(drop)
    }

    /// Whether the GPU has yet to finish writing it.
    pub fn is_being_written(&self) -> bool {
        let found = self.node.ask(Id::I915_GEM_BUSY, Busy { handle: self.handle, busy: 0 });
        found.is_ok_and(|found| found.busy & 0xffff != 0)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let _ = self.node.ask(Id::GEM_CLOSE, Close { handle: self.handle, pad: 0 });
    }
}

fn of_user_memory(node: &Node, user_size: u64) -> Option<(u32, Mapping)> {
    let memory = Mapping::anonymous(user_size as usize).ok()?;
    let argument =
        Userptr { user_ptr: memory.start().as_ptr() as u64, user_size, flags: 0, handle: 0 };
    // SAFETY: the memory is ours, and outlives the handle.
    Some((unsafe { node.ask_with_pointers(Id::I915_GEM_USERPTR, argument) }.ok()?.handle, memory))
}

fn in_regions(node: &Node, size: u64, mut flags: u32, mut regions: Vec<Region>) -> Option<u32> {
    const NEEDS_CPU_ACCESS: u32 = 1;
    // The replay maps every object. For one in a card's memory, the kernel then needs a way out.
    if regions.iter().any(|region| *region != Region::default()) {
        flags |= NEEDS_CPU_ACCESS;
        regions.retain(|region| *region != Region::default());
        regions.push(Region::default());
    }
    let (num_regions, regions) = (regions.len() as u32, regions.as_ptr() as u64);
    let list = MemoryRegions { num_regions, regions, ..Default::default() };
    let argument = CreateExt { size, handle: 0, flags, extensions: &raw const list as u64 };
    // SAFETY: the extension and its regions are alive.
    Some(unsafe { node.ask_with_pointers(Id::I915_GEM_CREATE_EXT, argument) }.ok()?.handle)
}
