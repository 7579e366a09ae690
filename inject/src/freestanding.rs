//! What `std` would otherwise supply.

use core::alloc::{GlobalAlloc, Layout};

#[link(name = "c")]
#[link(name = "dl")]
#[link(name = "pthread")]
unsafe extern "C" {}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    let message = "gputape: the injected library is out of memory, or has a bug\n";
    // SAFETY: the call reads within `message`.
    unsafe {
        libc::write(2, message.as_ptr().cast(), message.len());
        libc::abort()
    }
}

#[global_allocator]
static MALLOC: Malloc = Malloc;

struct Malloc;

// SAFETY: `posix_memalign` gives memory of the size and alignment asked for, which `free` takes back.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut start = core::ptr::null_mut();
        // SAFETY: the alignment is a power of two, and at least that of a pointer.
        unsafe {
            libc::posix_memalign(&mut start, layout.align().max(size_of::<usize>()), layout.size())
        };
        start.cast()
    }

    unsafe fn dealloc(&self, start: *mut u8, _: Layout) {
        // SAFETY: it came from `alloc`.
        unsafe { libc::free(start.cast()) };
    }
}

// The precompiled `core` and `alloc` name these two for unwinding, which never happens here. They are
// hidden, so that they cannot stand in for those of the program.
core::arch::global_asm!(
    ".weak rust_eh_personality, _Unwind_Resume",
    ".hidden rust_eh_personality, _Unwind_Resume",
    "rust_eh_personality:",
    "_Unwind_Resume:",
    ".zero 4",
);
