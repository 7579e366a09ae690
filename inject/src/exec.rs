//! Keeps a child in the recording when its parent gives it an environment without our variables, as
//! `env -i` and many test runners do.
//!
//! These run between `vfork` and `exec`, so they allocate nothing and take no lock.

use alloc::ffi::CString;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;

use gputape_runtime::linker;
use gputape_runtime::shared::PARTS_VARIABLE;
use spin::Once;

type Strings = *const *const c_char;
type Exec = unsafe extern "C" fn(*const c_char, Strings, Strings) -> c_int;
type Spawn = unsafe extern "C" fn(
    *mut c_void,
    *const c_char,
    *const c_void,
    *const c_void,
    Strings,
    Strings,
) -> c_int;

const PRELOAD: &[u8] = b"LD_PRELOAD=";

/// A larger environment is one that was inherited, and has the variables already.
const MAX_VARIABLES: usize = 512;

unsafe extern "C" {
    static environ: Strings;
}

struct Inheritance {
    /// `execve`, `execvpe`, `posix_spawn` and `posix_spawnp`.
    real: [usize; 4],
    /// The recorder's `NAME=folder`, and the path of this library.
    variables: Option<(CString, &'static CStr)>,
}

pub fn prepare() {
    inheritance();
}

fn inheritance() -> &'static Inheritance {
    static INHERITANCE: Once<Inheritance> = Once::new();
    INHERITANCE.call_once(|| {
        // SAFETY: `getenv` gives null or a string.
        let folder = unsafe {
            libc::getenv(PARTS_VARIABLE.as_ptr()).as_ref().map(|folder| CStr::from_ptr(folder))
        };
        let parts = folder.and_then(|folder| {
            CString::new([PARTS_VARIABLE.to_bytes(), b"=", folder.to_bytes()].concat()).ok()
        });
        Inheritance {
            real: ["execve", "execvpe", "posix_spawn", "posix_spawnp"]
                .map(|name| linker::in_global_scope(name).unwrap_or(0)),
            variables: parts.zip(linker::library_of(prepare as *const () as usize)),
        }
    })
}

/// Runs real function number `which` with `given`, plus whichever of our variables that lacks.
///
/// # Safety
/// `given` is null or an environment, and the function has the type `F`.
unsafe fn start<F>(which: usize, given: Strings, run: impl FnOnce(F, Strings) -> c_int) -> c_int {
    let Inheritance { real, variables } = inheritance();
    let (mut list, mut preload) =
        (heapless::Vec::<*const c_char, MAX_VARIABLES>::new(), heapless::Vec::<u8, 2048>::new());
    let mut amend = || {
        let (parts, library) = variables.as_ref()?;
        // SAFETY: the caller's promise: each entry is a string, up to a null one.
        let entry = |index| unsafe {
            given
                .as_ref()
                .and_then(|_| given.add(index).read().as_ref())
                .map(|entry| CStr::from_ptr(entry))
        };
        let entries = (0..).map_while(entry);
        let value =
            |name: &[u8]| entries.clone().find_map(|entry| entry.to_bytes().strip_prefix(name));
        let has_parts = value(&parts.to_bytes()[..=PARTS_VARIABLE.count_bytes()]).is_some();
        let preloaded = value(PRELOAD).unwrap_or_default();
        let has_library = preloaded.windows(10).any(|window| window == b"libgputape");
        // In a container the library may be out of reach, and the dynamic linker would complain.
        // SAFETY: the path ends with a zero.
        if has_parts && has_library || unsafe { libc::access(library.as_ptr(), libc::R_OK) } != 0 {
            return None;
        }
        for entry in
            entries.clone().filter(|entry| has_library || !entry.to_bytes().starts_with(PRELOAD))
        {
            list.push(entry.as_ptr()).ok()?;
        }
        let pieces = [
            PRELOAD,
            library.to_bytes(),
            &b":"[..usize::from(!preloaded.is_empty())],
            preloaded,
            b"\0",
        ];
        pieces.iter().try_for_each(|piece| preload.extend_from_slice(piece)).ok()?;
        let added = [
            (!has_parts).then_some(parts.as_ptr()),
            (!has_library).then_some(preload.as_ptr().cast()),
            Some(ptr::null()),
        ];
        added.into_iter().flatten().try_for_each(|entry| list.push(entry)).ok()
    };
    let environment = if amend().is_some() { list.as_ptr() } else { given };
    // SAFETY: the C library has all four, and the caller gives the type.
    run(unsafe { core::mem::transmute_copy(&real[which]) }, environment)
}

macro_rules! hooks {
    ($($name:ident($($param:ident: $type:ty),*) = $which:literal as $real:ty, with $given:expr, passing ($($arg:ident),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($param: $type),*) -> c_int {
            // SAFETY: these are the program's arguments.
            unsafe { start($which, $given, |real: $real, environment| real($($arg,)* environment)) }
        }
    )*};
}

hooks! {
    execve(path: *const c_char, argv: Strings, envp: Strings) = 0 as Exec, with envp, passing (path, argv);
    execv(path: *const c_char, argv: Strings) = 0 as Exec, with environ, passing (path, argv);
    execvpe(file: *const c_char, argv: Strings, envp: Strings) = 1 as Exec, with envp, passing (file, argv);
    execvp(file: *const c_char, argv: Strings) = 1 as Exec, with environ, passing (file, argv);
    posix_spawn(pid: *mut c_void, path: *const c_char, actions: *const c_void, attributes: *const c_void, argv: Strings, envp: Strings)
        = 2 as Spawn, with envp, passing (pid, path, actions, attributes, argv);
    posix_spawnp(pid: *mut c_void, file: *const c_char, actions: *const c_void, attributes: *const c_void, argv: Strings, envp: Strings)
        = 3 as Spawn, with envp, passing (pid, file, actions, attributes, argv);
}
