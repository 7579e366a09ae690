//! Tells from a program's file, before it starts, whether it can be recorded.

use core::ffi::{CStr, c_int};
use core::fmt::Write as _;

use gputape_runtime::missed::{self, Entry};
use gputape_runtime::sys::{self, File};
use gputape_runtime::{Running, Thread};

use super::{Text, environment};

/// Helpers that libraries run by themselves. None uses a GPU or starts another program, so a tape lacks
/// nothing without them. Python runs `ldconfig`, which is static, to find a library.
const HARMLESS: [&str; 10] = [
    "ldconfig",
    "ldconfig.real",
    "nvidia-modprobe",
    "mount",
    "umount",
    "fusermount",
    "fusermount3",
    "ping",
    "unix_chkpwd",
    "utempter",
];

/// The kernel follows no longer chain of `#!` lines.
const MAX_SCRIPTS: usize = 4;
const OWN_MACHINE: u16 = if cfg!(target_arch = "aarch64") { 183 } else { 62 };

/// How a call names its program.
#[derive(Clone, Copy)]
pub enum Program {
    Path(Text),
    /// It is looked for on `PATH` unless it has a slash.
    Name(Text),
    /// A path from an open folder, or if that is empty, an open file.
    At(c_int, Text),
}

pub struct Prospect {
    /// If not, `LD_PRELOAD` must not name the library: the child would complain, or fail to start.
    pub takes_library: bool,
    /// What the tape has been told.
    pub missed: Option<Entry>,
}

#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    Static,
    Privileged,
    ThirtyTwoBit,
    OtherMachine,
    OtherLibc,
    OutOfReach,
}

impl Obstacle {
    fn clause(self) -> &'static str {
        match self {
            Obstacle::Static => "is linked statically",
            Obstacle::Privileged => "is setuid or setgid, or has file capabilities",
            Obstacle::ThirtyTwoBit => "is a 32-bit program",
            Obstacle::OtherMachine => "is for another processor",
            Obstacle::OtherLibc => "is linked against another C library, such as musl",
            Obstacle::OutOfReach => {
                "ran as another user, or where gputape's files are out of reach"
            }
        }
    }
}

/// A path that ends with a zero.
struct Path(heapless::Vec<u8, { libc::PATH_MAX as usize }>);

impl Path {
    /// Becomes these parts, and says whether that is a file which can be run.
    fn set(&mut self, parts: &[&[u8]]) -> bool {
        self.0.clear();
        let fits = parts.iter().chain([&&b"\0"[..]]).all(|it| self.0.extend_from_slice(it).is_ok());
        // SAFETY: the path ends with a zero.
        fits && unsafe { libc::access(self.get().as_ptr(), libc::X_OK) } == 0
            && self.status().st_mode & libc::S_IFMT == libc::S_IFREG
    }

    fn get(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }

    fn status(&self) -> libc::stat {
        // SAFETY: all zeros is a valid `stat`, and the call writes only to that.
        unsafe {
            let mut status = core::mem::zeroed();
            libc::stat(self.get().as_ptr(), &mut status);
            status
        }
    }
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

impl Program {
    /// Marks the tape as incomplete if it cannot be recorded.
    #[inline(never)]
    pub fn inspect(self) -> Prospect {
        let (mut path, mut target) = (Path(heapless::Vec::new()), [0; 256]);
        let reaches_library = environment::reaches_library();
        let exists = self.find(&mut path);
        let obstacle = exists.then(|| obstacle(&mut path)).flatten().or_else(|| {
            (exists && !(reaches_library && environment::reaches_recording()))
                .then_some(Obstacle::OutOfReach)
        });
        let name = match self {
            Program::At(..) => sys::read_link(path.get(), &mut target),
            _ => None,
        };
        let name = file_name(name.unwrap_or(path.get().to_bytes()));
        // What a driver runs, such as its linker, is its own affair.
        let is_drivers = Thread::known().is_some_and(|it| it.running.get() != Running::Program);
        let is_harmless = is_drivers
            || is_dynamic_linker(name)
            || HARMLESS.iter().any(|known| known.as_bytes() == name);
        let missed = obstacle.filter(|_| !is_harmless).and_then(|obstacle| {
            let name = &name[..name.len().min(128)];
            missed::add(&[b"any calls of ", name, b", which ", obstacle.clause().as_bytes()])
        });
        // A static program ignores the library, and its own children may take it.
        let rejects = [Obstacle::ThirtyTwoBit, Obstacle::OtherMachine, Obstacle::OtherLibc];
        let takes_library = reaches_library && !obstacle.is_some_and(|it| rejects.contains(&it));
        Prospect { takes_library, missed }
    }

    /// Says whether there is such a program.
    fn find(self, path: &mut Path) -> bool {
        let (Program::Path(given) | Program::Name(given) | Program::At(_, given)) = self;
        // The kernel answers a bad pointer with an error, so it must not be read here.
        if given.is_null() || !gputape_runtime::is_readable(given as usize & !7) {
            return false;
        }
        // SAFETY: it is the program's string.
        let given = unsafe { CStr::from_ptr(given) }.to_bytes();
        match self {
            Program::Name(_) if !given.contains(&b'/') => {
                let folders = sys::variable(c"PATH").unwrap_or(c"/bin:/usr/bin:/system/bin");
                folders.to_bytes().split(|&byte| byte == b':').any(|folder| {
                    path.set(&[if folder.is_empty() { b"." } else { folder }, b"/", given])
                })
            }
            Program::At(fd, _) if fd != libc::AT_FDCWD && !given.starts_with(b"/") => {
                let mut open = heapless::String::<32>::new();
                let _ = write!(open, "/proc/self/fd/{}", fd as u32);
                path.set(&[open.as_bytes(), if given.is_empty() { b"" } else { b"/" }, given])
            }
            _ => path.set(&[given]),
        }
    }
}

/// It has no interpreter, and yet loads libraries. `ldd` runs those of several kinds.
fn is_dynamic_linker(name: &[u8]) -> bool {
    ["ld-linux", "ld.so", "linker64"].iter().any(|start| name.starts_with(start.as_bytes()))
}

/// If it is a script, `path` becomes that of its interpreter.
fn obstacle(path: &mut Path) -> Option<Obstacle> {
    let mut head = [0; 256];
    for _ in 0..=MAX_SCRIPTS {
        let file = File::open(path.get(), libc::O_RDONLY).ok();
        let head = file.as_ref().map_or(&[][..], |file| file.read_some(0, &mut head));
        let Some(line) = head.strip_prefix(b"#!") else {
            let of_file = file.and_then(|file| of_elf(&file, head));
            return of_file.or_else(|| gains_rights(path).then_some(Obstacle::Privileged));
        };
        let interpreter = line.trim_ascii_start().split(|byte| b" \t\n\0".contains(byte)).next()?;
        path.set(&[interpreter]).then_some(())?;
    }
    None
}

fn of_elf(file: &File, head: &[u8]) -> Option<Obstacle> {
    let number = |bytes: &[u8], at: usize, len: usize| {
        Some(bytes.get(at..at + len)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    };
    if head.strip_prefix(b"\x7fELF")?.first() == Some(&1) {
        return Some(Obstacle::ThirtyTwoBit);
    } else if number(head, 18, 2)? != u64::from(OWN_MACHINE) {
        return Some(Obstacle::OtherMachine);
    }
    let (segments, stride) = (number(head, 32, 8)?, number(head, 54, 2)?);
    for index in 0..number(head, 56, 2)? {
        let (mut segment, mut linker) = ([0; 16], [0; 256]);
        let segment = file.read_some(segments.wrapping_add(index * stride), &mut segment);
        if number(segment, 0, 4)? == u64::from(libc::PT_INTERP) {
            let linker = file.read_some(number(segment, 8, 8)?, &mut linker);
            let name = file_name(linker.split(|&byte| byte == 0).next()?);
            let is_bionic = name.starts_with(b"linker");
            let is_other = is_bionic != cfg!(target_os = "android") || name.starts_with(b"ld-musl");
            return is_other.then_some(Obstacle::OtherLibc);
        }
    }
    Some(Obstacle::Static)
}

/// Whether the kernel will tell the dynamic linker not to trust the environment.
fn gains_rights(path: &Path) -> bool {
    const GET_NO_NEW_PRIVS: usize = 39;
    let (status, path) = (path.status(), path.get().as_ptr());
    // SAFETY: the strings end with a zero, and only `statvfs` writes, to its struct.
    unsafe {
        let (user, group) = (libc::getuid(), libc::getgid());
        let capabilities = c"security.capability".as_ptr();
        let asks = status.st_mode & libc::S_ISUID != 0 && status.st_uid != user
            || status.st_mode & libc::S_ISGID != 0 && status.st_gid != group
            || user != 0
                && libc::syscall(libc::SYS_getxattr, path, capabilities, 0usize, 0usize) > 0;
        let is_granted = || {
            let mut mount = core::mem::zeroed::<libc::statvfs>();
            libc::statvfs(path, &mut mount);
            mount.f_flag & libc::ST_NOSUID == 0
                && libc::syscall(libc::SYS_prctl, GET_NO_NEW_PRIVS, 0usize, 0usize, 0usize, 0usize)
                    != 1
        };
        (user, group) != (libc::geteuid(), libc::getegid()) || asks && is_granted()
    }
}
