// What the NDK would link into a program.

// The loader has run the constructors. __libc_init(the stack, null, main, the destructors) does the rest.
.text
// A library that links this for the rest has no main.
.weak main
.hidden main
.globl _start
.type _start, %function
_start:
    mov x0, sp
    mov x1, #0
    adrp x2, main
    add x2, x2, :lo12:main
    adrp x3, no_destructors
    add x3, x3, :lo12:no_destructors
    mov x29, #0
    mov x30, #0
    b __libc_init

// Bionic exports this under another name, with one more argument.
.globl pthread_atfork
.hidden pthread_atfork
pthread_atfork:
    mov x3, #0
    b __register_atfork

// The standard library names the unwinder, but a panic aborts. A backtrace gets _URC_END_OF_STACK.
.globl _Unwind_Backtrace
.hidden _Unwind_Backtrace
_Unwind_Backtrace:
    mov w0, #5
    ret
.irp name, Resume, GetIP, GetIPInfo, GetCFA, GetLanguageSpecificData, GetRegionStart, GetTextRelBase, GetDataRelBase, SetGR, SetIP, FindEnclosingFunction
.globl _Unwind_\name
.hidden _Unwind_\name
_Unwind_\name:
.endr
    brk #1

.section .rodata.no_destructors, "a"
.balign 8
no_destructors:
    .zero 64

// The API level that the program is built for.
.section .note.android.ident, "a", %note
.balign 4
.long 8, 4, 1
.asciz "Android"
.long 26
.text
