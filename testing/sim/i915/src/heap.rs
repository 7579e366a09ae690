//! This library's heap, which forked processes share at one address.
//!
//! So nothing allocated may be owned by a static or a thread-local, which a fork would duplicate.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::sys;

const SIZE: usize = 4 << 30;
const PAGE: usize = 4096;

#[global_allocator]
static HEAP: Heap = Heap(OnceLock::new());

struct Heap(OnceLock<usize>);

/// The heap's first page. It starts as zeros.
struct Header {
    locked: AtomicBool,
    blocks: Blocks,
}

struct Blocks {
    used: usize,
    /// For each power of two, a list of free blocks that is linked through their first words.
    free: [*mut u8; usize::BITS as usize],
}

impl Heap {
    fn with<T>(&self, work: impl FnOnce(*mut u8, &mut Blocks) -> T) -> T {
        let base = *self.0.get_or_init(|| sys::shared_memory(SIZE as u64)) as *mut Header;
        // SAFETY: the mapping lives for ever, zeros are a valid header, and the flag guards `blocks`.
        unsafe {
            while (*base).locked.swap(true, Ordering::Acquire) {
                libc::sched_yield();
            }
            let result = work(base.cast(), &mut (*base).blocks);
            (*base).locked.store(false, Ordering::Release);
            result
        }
    }
}

fn block_size(layout: Layout) -> usize {
    layout.size().max(layout.align()).max(16).next_power_of_two()
}

// SAFETY: blocks do not overlap, and are aligned to their size or to a page.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = block_size(layout);
        self.with(|base, blocks| {
            let head = &mut blocks.free[size.ilog2() as usize];
            if !head.is_null() {
                // SAFETY: a free block starts with the address of the next one.
                return std::mem::replace(head, unsafe { *head.cast() });
            }
            let start = blocks.used.max(PAGE).next_multiple_of(size.min(PAGE));
            if size > SIZE - start {
                return null_mut();
            }
            blocks.used = start + size;
            base.wrapping_add(start)
        })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.with(|_, blocks| {
            let head = &mut blocks.free[block_size(layout).ilog2() as usize];
            // SAFETY: the block is the heap's again, and holds at least a word.
            unsafe { *block.cast() = std::mem::replace(head, block) };
        });
    }
}
