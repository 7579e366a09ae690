//! One pointer for each thread.
//!
//! A pthread key holds it, for the key's destructor. On x86-64 with glibc a thread-local variable
//! holds it too, which is two instructions to read and leaves a call's arguments in their registers.

use core::ffi::c_void;

pub fn set(key: libc::pthread_key_t, pointer: *const c_void) {
    // SAFETY: the key is valid.
    unsafe { libc::pthread_setspecific(key, pointer) };
    set_copy(pointer);
}

cfg_if::cfg_if! {
    if #[cfg(all(target_arch = "x86_64", target_env = "gnu"))] {
        use core::arch::{asm, global_asm};

        // Stable Rust has no thread-local variables without `std`.
        global_asm!(
            ".pushsection .tbss.gputape_thread, \"awT\", @nobits",
            ".globl gputape_thread",
            ".hidden gputape_thread",
            ".balign 8",
            "gputape_thread: .zero 8",
            ".popsection",
        );

        #[inline(always)]
        pub fn get() -> *const c_void {
            let pointer;
            // SAFETY: it reads this thread's copy of the variable above.
            unsafe {
                asm!("mov {0}, [rip + gputape_thread@GOTTPOFF]", "mov {0}, fs:[{0}]", out(reg) pointer, options(nostack, readonly));
            }
            pointer
        }

        fn set_copy(pointer: *const c_void) {
            // SAFETY: it writes this thread's copy of the variable above.
            unsafe {
                asm!("mov {0}, [rip + gputape_thread@GOTTPOFF]", "mov fs:[{0}], {1}", out(reg) _, in(reg) pointer, options(nostack));
            }
        }
    } else {
        #[inline]
        pub fn get() -> *const c_void {
            // SAFETY: the key is valid.
            crate::process::Process::get().map_or(core::ptr::null(), |process| unsafe { libc::pthread_getspecific(process.key) })
        }

        fn set_copy(_: *const c_void) {}
    }
}
