//! The addresses that a program gets in place of a driver's: one for each function on each route.
//!
//! There are a thousand, so each is two instructions that pass its number to [`enter`]. That works
//! because every parameter in OpenCL is an integer or a pointer, with a register or a word of the
//! stack to itself. `clSetKernelArg` has ordinary functions, for its direct path.

use core::arch::naked_asm;

use super::route::{ROUTES, Route};
use crate::api::table::{COUNT, MAX_PARAMS};
use crate::api::{Id, Role, TABLE};

/// How many arguments come in registers, and the bytes of code in a thunk.
const REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };
pub(super) const THUNK_LEN: usize = if cfg!(target_arch = "x86_64") { 11 } else { 8 };

/// The address of the code that records `id` and follows `route`.
pub(super) fn thunk(id: Id, route: Route) -> usize {
    type SetArg = unsafe extern "C" fn(u64, u32, u64, u64) -> i32;
    const SET_ARG: [SetArg; ROUTES] =
        [set_arg::<0>, set_arg::<1>, set_arg::<2>, set_arg::<3>, set_arg::<4>, set_arg::<5>];
    let route = usize::from(route.0);
    match id {
        Id::clSetKernelArg => SET_ARG[route] as usize,
        _ => thunks as *const () as usize + (id as usize * ROUTES + route) * THUNK_LEN,
    }
}

unsafe extern "C" fn set_arg<const ROUTE: u8>(
    kernel: u64,
    index: u32,
    size: u64,
    value: u64,
) -> i32 {
    // SAFETY: these are the program's arguments.
    unsafe { super::set_arg::intercept(Route(ROUTE), [kernel, index.into(), size, value]) as i32 }
}

/// Every thunk in turn, then the code that they share.
#[unsafe(naked)]
unsafe extern "C" fn thunks() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        ".set .Lthunk, 0",
        ".rept {count}",
        "mov r11d, offset .Lthunk",
        // A `jmp 2f` that the assembler cannot shorten.
        ".byte 0xe9", ".long 2f - . - 4",
        ".set .Lthunk, .Lthunk + 1",
        ".endr",
        "2:", "sub rsp, 56", ".cfi_adjust_cfa_offset 56",
        "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
        "mov edi, r11d", "mov rsi, rsp", "lea rdx, [rsp + 64]",
        "call {enter}",
        "add rsp, 56", ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
        count = const COUNT * ROUTES,
        enter = sym enter,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        ".set .Lthunk, 0",
        ".rept {count}",
        "mov x9, #.Lthunk", "b 2f",
        ".set .Lthunk, .Lthunk + 1",
        ".endr",
        "2:", "stp x29, x30, [sp, #-80]!",
        ".cfi_def_cfa_offset 80", ".cfi_offset x29, -80", ".cfi_offset x30, -72",
        "mov x29, sp",
        "stp x0, x1, [sp, #16]", "stp x2, x3, [sp, #32]",
        "stp x4, x5, [sp, #48]", "stp x6, x7, [sp, #64]",
        "mov x0, x9", "add x1, sp, #16", "add x2, sp, #80",
        "bl {enter}",
        "ldp x29, x30, [sp], #80",
        ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        count = const COUNT * ROUTES,
        enter = sym enter,
    );
}

unsafe extern "C" fn enter(number: usize, registers: &[u64; REGISTERS], stack: *const u64) -> u64 {
    let newest = &TABLE[number / ROUTES];
    let signature = super::extensions::form(newest, registers[0]);
    let mut args = [0; MAX_PARAMS];
    for (index, param) in signature.params.iter().enumerate() {
        let word = match registers.get(index) {
            Some(&word) => word,
            // SAFETY: the caller has put the rest of the arguments there.
            None => unsafe { *stack.add(index - REGISTERS) },
        };
        // The upper half of a 32-bit argument holds anything. These are the roles that `c_type!` narrows.
        args[index] = match param.role {
            Role::U32 | Role::Bool | Role::Blocking | Role::Info => word as u32 as u64,
            Role::I32 | Role::Enum(_) => word as i32 as u64,
            _ => word,
        };
    }
    let route = Route((number % ROUTES) as u8);
    // SAFETY: these are the program's arguments.
    unsafe {
        super::intercept_as(
            signature,
            route.next(newest.id),
            route,
            &args[..signature.params.len()],
        )
    }
}
