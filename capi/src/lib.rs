//! The functions of `include/gputape.h`, which documents them and what their callers promise.

// As a wrapper it has no code, and `build.rs` supplies the freestanding build.
#![cfg(not(wrapper))]
#![no_std]

// Only an unoptimised build has panics that unwind.
#[cfg(panic = "unwind")]
extern crate std;

// On bare metal, Rust has these functions already.
#[cfg(all(panic = "abort", not(target_os = "none")))]
mod freestanding;
mod kind;
mod ring;
mod sink;

use core::ffi::c_int;

const OK: c_int = 0;
const FULL: c_int = 1;
const TOO_LONG: c_int = 2;
const SINK_FAILED: c_int = 3;
const INVALID: c_int = 4;

fn status(work: impl FnOnce() -> Result<(), c_int>) -> c_int {
    work().err().unwrap_or(OK)
}

/// # Safety
/// `start` is null, or points to `count` items that outlive `'a`.
unsafe fn items<'a, T>(start: *const T, count: usize) -> Result<&'a [T], c_int> {
    match count {
        0 => Ok(&[]),
        _ if start.is_null() => Err(INVALID),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { core::slice::from_raw_parts(start, count) }),
    }
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
