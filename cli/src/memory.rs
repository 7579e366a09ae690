//! Makes running out of memory an error like any other, with a message, a status and no litter.
//!
//! Rust aborts when an allocation fails, unless its caller asked with `try_reserve`. The allocator
//! cannot tell which it is, so an abort after any failure is taken to be for that.

#![allow(unsafe_code, reason = "an allocator and a signal handler")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::output::litter;
use crate::session::signals;

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// The system's allocator, which also notes whether an allocation has failed.
pub struct Allocator;

#[inline]
fn noted(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() {
        HAS_FAILED.store(true, Relaxed);
    }
    pointer
}

// SAFETY: each call goes to `System` as it is, and so does the caller's promise.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        noted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        noted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        noted(unsafe { System.realloc(pointer, layout, size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn fail_cleanly() {
    if signals::action(libc::SIGABRT) == libc::SIG_DFL {
        signals::handle(libc::SIGABRT, aborted);
    }
}

extern "C" fn aborted(signal: c_int, _: &libc::siginfo_t, _: *mut c_void) {
    const MESSAGE: &str =
        "gputape: out of memory; the input needs more than this process may have\n";
    litter::remove_all();
    if HAS_FAILED.load(Relaxed) {
        let _ = rustix::io::write(rustix::stdio::stderr(), MESSAGE.as_bytes());
        // SAFETY: unlike `exit`, it is safe in a handler.
        unsafe { libc::_exit(crate::FAILED.into()) };
    }
    signals::die_of(signal);
}
