//! Keeps a child in the recording when its parent gives it an environment without our variables, as
//! `env -i` and many test runners do. Keeps the library out of a child that cannot load it, because
//! bionic would refuse to start that.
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
    /// The recorder's `NAME=folder`.
    parts: Option<CString>,
    /// The path of this library.
    library: Option<&'static CStr>,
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
            parts,
            library: linker::library_of(prepare as *const () as usize),
        }
    })
}

/// Calls `run` with `given`, or with the environment that `program` needs in its place.
///
/// # Safety
/// `given` is null or an environment.
#[inline(never)]
unsafe fn start(program: *const c_char, given: Strings, run: &dyn Fn(Strings) -> c_int) -> c_int {
    let Inheritance { parts, library, .. } = inheritance();
    let (mut list, mut preload) =
        (heapless::Vec::<*const c_char, MAX_VARIABLES>::new(), heapless::Vec::<u8, 2048>::new());
    let mut amend = || {
        let library = (*library)?;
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
        let lacks_parts = parts
            .as_ref()
            .filter(|parts| value(&parts.to_bytes()[..=PARTS_VARIABLE.count_bytes()]).is_none());
        let is_ours = |path: &[u8]| {
            path == library.to_bytes() || path.windows(11).any(|part| part == b"libgputape-")
        };
        let preloaded = value(PRELOAD).unwrap_or_default().split(|byte| b": ".contains(byte));
        let has_library = preloaded.clone().any(is_ours);
        // In a container the library may be out of reach.
        // SAFETY: both paths end with a zero.
        let fits = unsafe {
            (!library.to_bytes().contains(&b'/') || libc::access(library.as_ptr(), libc::R_OK) == 0)
                && !is_32_bit(program)
        };
        let wants_library = fits && (has_library || parts.is_some());
        let lacks_parts = lacks_parts.filter(|_| fits);
        let keeps_preload = wants_library == has_library;
        if keeps_preload && lacks_parts.is_none() {
            return None;
        }
        for entry in
            entries.clone().filter(|entry| keeps_preload || !entry.to_bytes().starts_with(PRELOAD))
        {
            list.push(entry.as_ptr()).ok()?;
        }
        let others = preloaded.filter(|path| !path.is_empty() && !is_ours(path));
        for path in wants_library.then_some(library.to_bytes()).into_iter().chain(others) {
            preload.extend_from_slice(if preload.is_empty() { PRELOAD } else { b":" }).ok()?;
            preload.extend_from_slice(path).ok()?;
        }
        preload.push(0).ok()?;
        let added = [
            lacks_parts.map(|parts| parts.as_ptr()),
            (!keeps_preload && preload.len() > 1).then_some(preload.as_ptr().cast()),
            Some(ptr::null()),
        ];
        added.into_iter().flatten().try_for_each(|entry| list.push(entry)).ok()
    };
    run(if amend().is_some() { list.as_ptr() } else { given })
}

/// The path goes only to the kernel, which answers a bad one with an error.
fn is_32_bit(program: *const c_char) -> bool {
    let mut head = [0u8; 5];
    let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
    // SAFETY: the calls write only within `head`, and close only what they opened.
    unsafe {
        let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, program, flags);
        if file >= 0 {
            libc::syscall(libc::SYS_pread64, file, head.as_mut_ptr(), head.len(), 0usize);
            libc::syscall(libc::SYS_close, file);
        }
    }
    head == *b"\x7fELF\x01"
}

macro_rules! hooks {
    ($($name:ident($($param:ident: $type:ty),*) = $which:literal as $real:ty, of $program:ident with $given:expr, passing ($($arg:ident),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($param: $type),*) -> c_int {
            // SAFETY: the function has this type, and these are the program's arguments.
            unsafe {
                let real = core::mem::transmute::<usize, $real>(inheritance().real[$which]);
                start($program, $given, &|environment| real($($arg,)* environment))
            }
        }
    )*};
}

hooks! {
    execve(path: *const c_char, argv: Strings, envp: Strings) = 0 as Exec, of path with envp, passing (path, argv);
    execv(path: *const c_char, argv: Strings) = 0 as Exec, of path with environ, passing (path, argv);
    execvpe(file: *const c_char, argv: Strings, envp: Strings) = 1 as Exec, of file with envp, passing (file, argv);
    execvp(file: *const c_char, argv: Strings) = 1 as Exec, of file with environ, passing (file, argv);
    posix_spawn(pid: *mut c_void, path: *const c_char, actions: *const c_void, attributes: *const c_void, argv: Strings, envp: Strings)
        = 2 as Spawn, of path with envp, passing (pid, path, actions, attributes, argv);
    posix_spawnp(pid: *mut c_void, file: *const c_char, actions: *const c_void, attributes: *const c_void, argv: Strings, envp: Strings)
        = 3 as Spawn, of file with envp, passing (pid, file, actions, attributes, argv);
}
