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
const LAYERS: &[u8] = b"OPENCL_LAYERS=";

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

/// A variable that lists libraries, made anew.
type List = heapless::Vec<u8, 2048>;

fn join(list: &mut List, name: &[u8], paths: &mut dyn Iterator<Item = &[u8]>) -> Option<()> {
    for path in paths {
        list.extend_from_slice(if list.is_empty() { name } else { b":" }).ok()?;
        list.extend_from_slice(path).ok()?;
    }
    list.push(0).ok()
}

/// Calls `run` with `given`, or with the environment that `program` needs in its place.
///
/// # Safety
/// `given` is null or an environment.
#[inline(never)]
unsafe fn start(program: Program, given: Strings, run: &dyn Fn(Strings) -> c_int) -> c_int {
    let Inheritance { parts, library, .. } = inheritance();
    let mut list = heapless::Vec::<*const c_char, MAX_VARIABLES>::new();
    let (mut preload, mut layers) = (List::new(), List::new());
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
        let listed = |name, separators: &'static [u8]| {
            let paths = value(name).unwrap_or_default().split(move |it| separators.contains(it));
            paths.filter(|path| !path.is_empty())
        };
        let has_library = listed(PRELOAD, b": ").any(is_ours);
        // In a container the library may be out of reach.
        // SAFETY: the path ends with a zero.
        let is_there = !library.to_bytes().contains(&b'/')
            || unsafe { libc::access(library.as_ptr(), libc::R_OK) } == 0;
        let fits = is_there && !program.is_32_bit();
        let wants_library = fits && (has_library || parts.is_some());
        let lacks_parts = lacks_parts.filter(|_| fits);
        // ocl-icd cuts this variable short at its first colon, in the environment itself.
        let lacks_layer = fits && parts.is_some() && !listed(LAYERS, b":").any(is_ours);
        if wants_library == has_library && lacks_parts.is_none() && !lacks_layer {
            return None;
        }
        let ours = wants_library.then_some(library.to_bytes());
        if wants_library != has_library {
            let others = listed(PRELOAD, b": ").filter(|path| !is_ours(path));
            join(&mut preload, PRELOAD, &mut ours.into_iter().chain(others))?;
        }
        if lacks_layer {
            join(&mut layers, LAYERS, &mut listed(LAYERS, b":").chain(ours))?;
        }
        let made = [(PRELOAD, &preload), (LAYERS, &layers)];
        for entry in entries.clone() {
            if !made.iter().any(|(name, new)| !new.is_empty() && entry.to_bytes().starts_with(name))
            {
                list.push(entry.as_ptr()).ok()?;
            }
        }
        for (_, new) in made.iter().filter(|(_, new)| new.len() > 1) {
            list.push(new.as_ptr().cast()).ok()?;
        }
        if let Some(parts) = lacks_parts {
            list.push(parts.as_ptr()).ok()?;
        }
        list.push(ptr::null()).ok()
    };
    run(if amend().is_some() { list.as_ptr() } else { given })
}

#[derive(Clone, Copy)]
enum Program {
    /// It goes only to the kernel, which answers a bad pointer with an error.
    Path(*const c_char),
    /// It is looked for on `PATH` unless it has a slash. The C library reads it too.
    Name(*const c_char),
}

impl Program {
    fn is_32_bit(self) -> bool {
        // SAFETY: each is null or a string.
        let text = |at: *const c_char| unsafe { at.as_ref().map(|at| CStr::from_ptr(at)) };
        let found = match self {
            Program::Name(name) if text(name).is_some_and(|it| !it.to_bytes().contains(&b'/')) => {
                // SAFETY: the name ends with a zero.
                let folders = text(unsafe { libc::getenv(c"PATH".as_ptr()) }).unwrap_or_default();
                folders.to_bytes().split(|&byte| byte == b':').find_map(|folder| {
                    let mut path = List::new();
                    let folder = if folder.is_empty() { b"." } else { folder };
                    for part in [folder, b"/", text(name)?.to_bytes_with_nul()] {
                        path.extend_from_slice(part).ok()?;
                    }
                    head(path.as_ptr().cast())
                })
            }
            Program::Name(path) | Program::Path(path) => head(path),
        };
        found == Some(*b"\x7fELF\x01")
    }
}

/// The first bytes of a file, if it opens.
fn head(path: *const c_char) -> Option<[u8; 5]> {
    let mut head = [0u8; 5];
    let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
    // SAFETY: the calls write only within `head`, and close only what they opened.
    unsafe {
        let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path, flags);
        (file >= 0).then(|| {
            libc::syscall(libc::SYS_pread64, file, head.as_mut_ptr(), head.len(), 0usize);
            libc::syscall(libc::SYS_close, file);
            head
        })
    }
}

macro_rules! hooks {
    ($($name:ident($($param:ident: $type:ty),*) = $which:literal as $real:ty, of $program:expr, with $given:expr, passing ($($arg:ident),*);)*) => {$(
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
    execve(path: *const c_char, argv: Strings, envp: Strings) = 0 as Exec, of Program::Path(path), with envp, passing (path, argv);
    execv(path: *const c_char, argv: Strings) = 0 as Exec, of Program::Path(path), with environ, passing (path, argv);
    execvpe(file: *const c_char, argv: Strings, envp: Strings) = 1 as Exec, of Program::Name(file), with envp, passing (file, argv);
    execvp(file: *const c_char, argv: Strings) = 1 as Exec, of Program::Name(file), with environ, passing (file, argv);
    posix_spawn(pid: *mut c_void, path: *const c_char, actions: *const c_void, attributes: *const c_void, argv: Strings, envp: Strings)
        = 2 as Spawn, of Program::Path(path), with envp, passing (pid, path, actions, attributes, argv);
    posix_spawnp(pid: *mut c_void, file: *const c_char, actions: *const c_void, attributes: *const c_void, argv: Strings, envp: Strings)
        = 3 as Spawn, of Program::Name(file), with envp, passing (pid, file, actions, attributes, argv);
}
