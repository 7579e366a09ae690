//! What a C library would supply, so that a tracer links without one.

use core::ffi::c_int;
use core::hint::black_box;

// Link-time optimisation leaves one object file, and these names are local to it. So they never take
// the place of a program's own.
core::arch::global_asm!(
    ".set memcpy, {copy}",
    ".set memmove, {copy}",
    ".set memset, {fill}",
    ".set memcmp, {compare}",
    ".set bcmp, {compare}",
    ".set strlen, {length}",
    // The precompiled `core` names these for unwinding, which never happens here.
    ".set rust_eh_personality, {length}",
    ".set _Unwind_Resume, {length}",
    copy = sym copy,
    fill = sym fill,
    compare = sym compare,
    length = sym length,
);

// In each of these, `black_box` keeps the compiler from turning the loop into a call of itself.

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    let is_forward = to.addr().wrapping_sub(from.addr()) >= len;
    let words = if is_forward { len / 8 } else { 0 };
    // SAFETY: as for `memmove`.
    unsafe {
        for at in (0..words).map(|word| black_box(8 * word)) {
            to.add(at).cast::<u64>().write_unaligned(from.add(at).cast::<u64>().read_unaligned());
        }
        for at in (8 * words..len).map(|at| black_box(if is_forward { at } else { len - 1 - at })) {
            *to.add(at) = *from.add(at);
        }
    }
    to
}

unsafe extern "C" fn fill(to: *mut u8, byte: c_int, len: usize) -> *mut u8 {
    // SAFETY: as for `memset`.
    (0..len).for_each(|at| unsafe { *to.add(black_box(at)) = byte as u8 });
    to
}

unsafe extern "C" fn compare(one: *const u8, other: *const u8, len: usize) -> c_int {
    // SAFETY: as for `memcmp`.
    let gap = |at| unsafe { c_int::from(*one.add(black_box(at))) - c_int::from(*other.add(at)) };
    (0..len).map(gap).find(|&gap| gap != 0).unwrap_or(0)
}

unsafe extern "C" fn length(text: *const u8) -> usize {
    // SAFETY: as for `strlen`.
    (0..).take_while(|&at| unsafe { *text.add(black_box(at)) } != 0).count()
}
