//! `system`, `popen` and `wordexp`, which start a shell with the process's own environment, by a way
//! that no library can hook.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int, c_void};
use core::mem::transmute;

use gputape_runtime::missed;
use gputape_runtime::sys::Errno;

use super::program::Program;
use super::{Text, environ, environment, next};

const SHELL: &CStr = if cfg!(target_os = "android") { c"/system/bin/sh" } else { c"/bin/sh" };

/// The kernel takes no longer argument.
const MAX_COMMAND: usize = 128 << 10;

/// The variables that the shell must have other values for. `None` unsets one.
fn differences() -> Vec<(&'static CStr, Option<Vec<u8>>)> {
    let errno = Errno::get();
    let takes_library = Program::Path(SHELL.as_ptr()).inspect().takes_library;
    // SAFETY: both are environments.
    let differences = unsafe {
        let own = environ;
        environment::amend(own, takes_library, &mut |amended| {
            let values = environment::NAMES.map(|name| (name, environment::value(amended, name)));
            let changed =
                values.into_iter().filter(|&(name, new)| environment::value(own, name) != new);
            changed.map(|(name, new)| (name, new.map(Vec::from))).collect()
        })
    };
    errno.restore();
    differences
}

fn push_quoted(line: &mut Vec<u8>, text: &[u8]) {
    line.push(b'\'');
    for byte in text {
        line.extend_from_slice(if *byte == b'\'' { b"'\\''" } else { core::slice::from_ref(byte) });
    }
    line.push(b'\'');
}

/// A command that sets the variables and then becomes a shell that has the library, if `command` needs
/// that. Changing the environment itself would not be safe beside other threads.
unsafe fn wrapped(command: Text) -> Option<CString> {
    // SAFETY: it is null or the program's string.
    let command = unsafe { CStr::from_ptr(command.as_ref()?) };
    let mut line = Vec::new();
    for (name, value) in Some(differences()).filter(|all| !all.is_empty())? {
        line.extend_from_slice(if value.is_some() { b"export " } else { b"unset " });
        line.extend_from_slice(name.to_bytes());
        if let Some(value) = value {
            line.push(b'=');
            push_quoted(&mut line, &value);
        }
        line.push(b';');
    }
    line.extend([b"exec ", SHELL.to_bytes(), b" -c "].concat());
    push_quoted(&mut line, command.to_bytes());
    line.extend_from_slice(b" sh");
    if line.len() >= MAX_COMMAND {
        missed::add(&[b"any calls of a shell command that was too long to follow"]);
        return None;
    }
    CString::new(line).ok()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn system(command: Text) -> c_int {
    // SAFETY: the function has this type, and this is the program's argument.
    unsafe {
        let real = transmute::<usize, unsafe extern "C" fn(Text) -> c_int>(next("system"));
        real(wrapped(command).as_ref().map_or(command, |line| line.as_ptr()))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn popen(command: Text, mode: Text) -> *mut c_void {
    // SAFETY: the function has this type, and these are the program's arguments.
    unsafe {
        let real =
            transmute::<usize, unsafe extern "C" fn(Text, Text) -> *mut c_void>(next("popen"));
        real(wrapped(command).as_ref().map_or(command, |line| line.as_ptr()), mode)
    }
}

/// This one may change the environment itself, so no other thread may be using that.
#[cfg(target_env = "gnu")]
#[unsafe(no_mangle)]
unsafe extern "C" fn wordexp(words: Text, out: *mut c_void, flags: c_int) -> c_int {
    type Wordexp = unsafe extern "C" fn(Text, *mut c_void, c_int) -> c_int;
    // SAFETY: the function has this type, these are the program's arguments, and strings end with a zero.
    unsafe {
        let exchange = |(name, value): &mut (&CStr, Option<Vec<u8>>)| {
            let old = environment::value(environ, name).map(Vec::from);
            match core::mem::replace(value, old).and_then(|new| CString::new(new).ok()) {
                Some(new) => libc::setenv(name.as_ptr(), new.as_ptr(), 1),
                None => libc::unsetenv(name.as_ptr()),
            };
        };
        let has_command = CStr::from_ptr(words).to_bytes().iter().any(|byte| b"(`".contains(byte));
        let mut values = if has_command { differences() } else { Vec::new() };
        values.iter_mut().for_each(exchange);
        let result = transmute::<usize, Wordexp>(next("wordexp"))(words, out, flags);
        values.iter_mut().for_each(exchange);
        result
    }
}
