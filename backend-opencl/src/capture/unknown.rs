//! OpenCL functions that the table lacks. A call of one marks the tape as incomplete.
//!
//! The program gets a thunk that knows nothing of the function's parameters. It keeps every register
//! that can hold one, makes the mark, and jumps to the function with the stack as it was.

use alloc::boxed::Box;
use core::arch::naked_asm;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gputape_core::builtin;
use gputape_runtime::sys::Errno;
use gputape_runtime::{Running, Thread};
use spin::Once;

use super::thunks::THUNK_LEN;

const COUNT: usize = 256;

struct Function {
    name: Box<[u8]>,
    address: usize,
    is_called: AtomicBool,
}

static FUNCTIONS: [Once<Function>; COUNT] = [const { Once::new() }; COUNT];

/// What to give a program in place of `address`. With no thunk left, the tape is marked at once.
pub(super) fn wrap(name: &[u8], address: usize) -> usize {
    let new = || Function { name: name.into(), address, is_called: false.into() };
    match FUNCTIONS.iter().position(|slot| slot.call_once(new).address == address) {
        Some(index) => thunks as *const () as usize + index * THUNK_LEN,
        None => {
            mark(name);
            address
        }
    }
}

/// Marks the tape as incomplete, because calls to this function do not reach it.
pub(super) fn mark(name: &[u8]) {
    let what = [b"calls to the extension function ", &name[..name.len().min(128)]].concat();
    if let Some(thread) = Thread::current() {
        thread.note(builtin::UNRECORDED.id, &[what[..].into()]);
    }
}

/// Returns the function's address.
extern "C" fn called(index: usize) -> usize {
    let (function, errno) = (FUNCTIONS[index].wait(), Errno::get());
    let is_programs = || Thread::current().is_some_and(|it| it.running.get() == Running::Program);
    if !function.is_called.load(Relaxed) && is_programs() {
        function.is_called.store(true, Relaxed);
        mark(&function.name);
    }
    errno.restore();
    function.address
}

/// Every thunk in turn, then the code that they share.
#[unsafe(naked)]
unsafe extern "C" fn thunks() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".set .Lunknown, 0",
        ".rept {count}",
        "mov r11d, offset .Lunknown",
        // A `jmp 2f` that the assembler cannot shorten.
        ".byte 0xe9", ".long 2f - . - 4",
        ".set .Lunknown, .Lunknown + 1",
        ".endr",
        "2:", ".irp saved, rax, rdi, rsi, rdx, rcx, r8, r9", "push \\saved", ".endr",
        "sub rsp, 128",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movups [rsp + 16 * \\n], xmm\\n", ".endr",
        "mov edi, r11d", "call {called}", "mov r11, rax",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movups xmm\\n, [rsp + 16 * \\n]", ".endr",
        "add rsp, 128",
        ".irp saved, r9, r8, rcx, rdx, rsi, rdi, rax", "pop \\saved", ".endr",
        "jmp r11",
        count = const COUNT,
        called = sym called,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".set .Lunknown, 0",
        ".rept {count}",
        "mov x9, #.Lunknown", "b 2f",
        ".set .Lunknown, .Lunknown + 1",
        ".endr",
        "2:", "sub sp, sp, #208",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "str q\\n, [sp, #16 * \\n]", "str x\\n, [sp, #128 + 8 * \\n]",
        ".endr",
        "stp x8, x30, [sp, #192]",
        "mov x0, x9", "bl {called}", "mov x16, x0",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "ldr q\\n, [sp, #16 * \\n]", "ldr x\\n, [sp, #128 + 8 * \\n]",
        ".endr",
        "ldp x8, x30, [sp, #192]",
        "add sp, sp, #208",
        "br x16",
        count = const COUNT,
        called = sym called,
    );
}
