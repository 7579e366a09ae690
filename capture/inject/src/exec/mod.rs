//! Follows the children of a recorded process, through each way that the C library has of starting one.
//!
//! A child gets the library whatever [`environment`] its parent chose. If its [`program`] cannot take
//! the library, the tape says so. The calls that go through a [`shell`] need a way of their own.
//!
//! The functions here run between `vfork` and `exec`, so they allocate nothing and take no lock.

mod environment;
#[cfg(target_env = "gnu")]
mod forks;
mod program;
mod shell;

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::mem::transmute;

use gputape_runtime::linker;
use gputape_runtime::sys::Errno;
use spin::Once;

use self::program::Program;

type Text = *const c_char;
type Strings = *const Text;

unsafe extern "C" {
    static environ: Strings;
}

/// The functions that this module and those below it hide.
const NAMES: &[&str] = &[
    #[cfg(target_env = "gnu")]
    "_Fork",
    #[cfg(target_env = "gnu")]
    "clone",
    "execve",
    "execvpe",
    "fexecve",
    "posix_spawn",
    "posix_spawnp",
    "pidfd_spawn",
    "pidfd_spawnp",
    "system",
    "popen",
    "wordexp",
    "execveat",
    "execv",
    "execvp",
    "execl",
    "execle",
    "execlp",
];

/// The address of each of [`NAMES`] past our own, or 0 if this C library lacks it.
fn next_functions() -> &'static [usize; NAMES.len()] {
    static NEXT: Once<[usize; NAMES.len()]> = Once::new();
    NEXT.call_once(|| {
        core::array::from_fn(|index| linker::in_global_scope(NAMES[index]).unwrap_or(0))
    })
}

fn next(name: &str) -> usize {
    NAMES.iter().position(|known| *known == name).map_or(0, |index| next_functions()[index])
}

/// Learns now what the child of a `vfork` could not.
pub fn prepare() {
    next_functions();
    environment::prepare();
}

/// Whether a look-up in the C library by this name would pass one of our functions by.
pub fn is_hooked(name: &CStr) -> bool {
    NAMES.iter().any(|known| known.as_bytes() == name.to_bytes())
}

/// Has `run` start `program` with the environment that it needs. `run` returns 0 only if it has started.
///
/// # Safety
/// `given` is null or an environment.
#[inline(never)]
unsafe fn start(program: Program, given: Strings, run: &dyn Fn(Strings) -> c_int) -> c_int {
    let errno = Errno::get();
    let prospect = program.inspect();
    // SAFETY: the caller's promise.
    let result = unsafe {
        environment::amend(given, prospect.takes_library, &mut |amended| {
            errno.restore();
            run(amended)
        })
    };
    prospect.missed.iter().filter(|_| result != 0).for_each(|missed| missed.take_back());
    result
}

unsafe fn exec(name: &str, program: Program, file: usize, argv: Strings, envp: Strings) -> c_int {
    type Exec = unsafe extern "C" fn(usize, Strings, Strings) -> c_int;
    // SAFETY: each function that callers name has this type, and these are the program's arguments.
    unsafe {
        let Some(real) = transmute::<usize, Option<Exec>>(next(name)) else {
            Errno(libc::ENOSYS).restore();
            return -1;
        };
        start(program, envp, &|envp| real(file, argv, envp))
    }
}

/// Declares exports whose arguments are the program's, and whose bodies pass them on.
macro_rules! exports {
    ($($name:ident($($param:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($param: $type),*) -> c_int {
            // SAFETY: these are the program's arguments.
            unsafe { $body }
        }
    )*};
}

unsafe fn by_path(path: Text, argv: Strings, envp: Strings) -> c_int {
    // SAFETY: these are the program's arguments.
    unsafe { exec("execve", Program::Path(path), path as usize, argv, envp) }
}

unsafe fn by_name(file: Text, argv: Strings, envp: Strings) -> c_int {
    // SAFETY: these are the program's arguments.
    unsafe { exec("execvpe", Program::Name(file), file as usize, argv, envp) }
}

exports! {
    execve(path: Text, argv: Strings, envp: Strings) { by_path(path, argv, envp) }
    execv(path: Text, argv: Strings) { by_path(path, argv, environ) }
    execvpe(file: Text, argv: Strings, envp: Strings) { by_name(file, argv, envp) }
    execvp(file: Text, argv: Strings) { by_name(file, argv, environ) }
    fexecve(fd: c_int, argv: Strings, envp: Strings) {
        exec("fexecve", Program::At(fd, c"".as_ptr()), fd as usize, argv, envp)
    }
    execveat(fd: c_int, path: Text, argv: Strings, envp: Strings, flags: c_int) {
        let [folder, flags] = [fd, flags].map(c_long::from);
        let run = |envp: Strings| libc::syscall(libc::SYS_execveat, folder, path, argv, envp, flags) as c_int;
        start(Program::At(fd, path), envp, &run)
    }
}

unsafe fn spawn(name: &str, program: Program, args: [*const c_void; 5], envp: Strings) -> c_int {
    type P = *const c_void;
    type Spawn = unsafe extern "C" fn(P, P, P, P, P, Strings) -> c_int;
    let [child, file, actions, attributes, argv] = args;
    // SAFETY: each function that callers name has this type, and these are the program's arguments.
    unsafe {
        let Some(real) = transmute::<usize, Option<Spawn>>(next(name)) else { return libc::ENOSYS };
        start(program, envp, &|envp| real(child, file, actions, attributes, argv, envp))
    }
}

macro_rules! spawns {
    ($($name:ident: $found_by:ident;)*) => { exports! {$(
        $name(child: *const c_void, file: Text, actions: *const c_void, attributes: *const c_void, argv: Strings, envp: Strings) {
            spawn(stringify!($name), Program::$found_by(file), [child, file.cast(), actions, attributes, argv.cast()], envp)
        }
    )*}};
}

spawns! {
    posix_spawn: Path;
    posix_spawnp: Name;
}

#[cfg(target_env = "gnu")]
spawns! {
    pidfd_spawn: Path;
    pidfd_spawnp: Name;
}

/// Rust cannot define a variadic function. Each of these stores the arguments that came in registers
/// just below those that came on the stack, which makes one array of them all.
macro_rules! lists {
    ($($name:ident($file:ident, $argv:ident) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name(file: Text, first: Text) -> c_int {
            unsafe extern "C" fn with_array($file: Text, $argv: Strings) -> c_int {
                // SAFETY: these are the program's arguments.
                unsafe { $body }
            }
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(
                "pop rax", "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                "mov rsi, rsp", "push rax",
                "call {with_array}",
                "pop rcx", "add rsp, 40", "push rcx", "ret",
                with_array = sym with_array,
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(
                "stp x29, x30, [sp, #-80]!", "stp x0, x1, [sp, #16]", "stp x2, x3, [sp, #32]",
                "stp x4, x5, [sp, #48]", "stp x6, x7, [sp, #64]",
                "add x1, sp, #24", "bl {with_array}",
                "ldp x29, x30, [sp], #80", "ret",
                with_array = sym with_array,
            );
        }
    )*};
}

lists! {
    execl(path, argv) { by_path(path, argv, environ) }
    execlp(file, argv) { by_name(file, argv, environ) }
    execle(path, argv) {
        let words = environment::strings(argv).count();
        by_path(path, argv, argv.add(words + 1).read().cast())
    }
}
