//! The library's own heap.
//!
//! A program can lend pages of its `malloc` heap to a GPU. Were our allocations among them, what we
//! write there during a submission would be taken for the GPU's results.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::*};

use gputape_runtime::sys::Mapping;

const PAGE: usize = 4096;
/// A larger block is a mapping by itself.
const MAX_BLOCK: usize = 128 << 10;

/// The free blocks of one size, linked through their first words. Any thread may add one at any
/// time. Only one takes at a time, so that a block cannot go and come back while it is being taken.
struct List {
    head: AtomicPtr<u8>,
    is_taking: AtomicBool,
}

pub struct Heap([List; MAX_BLOCK.ilog2() as usize + 1]);

impl List {
    /// It never waits for long, because the taker may be the code that a signal interrupted.
    fn take(&self) -> Option<*mut u8> {
        (0..1000).find(|_| !self.is_taking.swap(true, Acquire))?;
        // SAFETY: a free block starts with the address of the next one.
        let next = |head: *mut u8| (!head.is_null()).then(|| unsafe { *head.cast() });
        let taken = self.head.fetch_update(Acquire, Acquire, next);
        self.is_taking.store(false, Release);
        taken.ok()
    }

    /// # Safety
    /// The block is of this list's size, and nothing uses it.
    unsafe fn add(&self, block: *mut u8) {
        let _ = self.head.fetch_update(Release, Relaxed, |head| {
            // SAFETY: the caller's promise.
            unsafe { *block.cast() = head };
            Some(block)
        });
    }
}

impl Heap {
    pub const fn new() -> Heap {
        Heap(
            [const { List { head: AtomicPtr::new(null_mut()), is_taking: AtomicBool::new(false) } };
                _],
        )
    }

    /// In the child of a fork, a thread that was taking a block is gone.
    pub fn forked(&self) {
        self.0.iter().for_each(|list| list.is_taking.store(false, Relaxed));
    }

    /// The size of the block for a layout, and its list if it has one.
    fn class(&self, layout: Layout) -> (usize, Option<&List>) {
        match layout.size().max(layout.align()).max(16) {
            size @ ..=MAX_BLOCK => {
                let size = size.next_power_of_two();
                (size, self.0.get(size.ilog2() as usize))
            }
            size => (size, None),
        }
    }
}

// SAFETY: blocks do not overlap, and each is aligned to its size or to a page.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (size, list) = self.class(layout);
        if layout.align() > PAGE {
            return null_mut();
        } else if let Some(block) = list.and_then(List::take) {
            return block;
        }
        let Ok(mapping) = Mapping::anonymous(size.max(PAGE)) else { return null_mut() };
        let start = core::mem::ManuallyDrop::new(mapping).start().as_ptr();
        for offset in (size..PAGE).step_by(size) {
            // SAFETY: the block is within the new mapping.
            list.inspect(|list| unsafe { list.add(start.add(offset)) });
        }
        start
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: it came from `alloc`, with this layout.
        unsafe {
            match self.class(layout) {
                (_, Some(list)) => list.add(block),
                (size, None) => drop(Mapping::adopt(block.cast(), size)),
            }
        }
    }
}
