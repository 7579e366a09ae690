//! What `std` would otherwise supply.

use crate::heap::Heap;

#[link(name = "c")]
#[link(name = "dl")]
#[cfg_attr(not(target_os = "android"), link(name = "pthread"))]
unsafe extern "C" {}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    let message = c"gputape: the injected library is out of memory, or has a bug\n";
    // SAFETY: the calls read within `message`.
    unsafe {
        libc::write(2, message.as_ptr().cast(), message.count_bytes());
        #[cfg(target_os = "android")]
        libc::syslog(libc::LOG_ERR, message.as_ptr());
        libc::abort()
    }
}

#[global_allocator]
pub static HEAP: Heap = Heap::new();

// The precompiled `core` and `alloc` name these two for unwinding, which never happens here. They are
// hidden, so that they cannot stand in for those of the program.
core::arch::global_asm!(
    ".weak rust_eh_personality, _Unwind_Resume",
    ".hidden rust_eh_personality, _Unwind_Resume",
    "rust_eh_personality:",
    "_Unwind_Resume:",
    ".zero 4",
);
