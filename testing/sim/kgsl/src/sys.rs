//! System calls. They are made directly, so that a recorder in the same process never sees them.

use std::fs;
use std::sync::OnceLock;

pub type Errno = i32;
pub type Result<T = ()> = std::result::Result<T, Errno>;

pub fn require(condition: bool, errno: Errno) -> Result {
    condition.then_some(()).ok_or(errno)
}

/// Makes a system call and leaves `errno` alone.
pub fn call<const N: usize>(number: libc::c_long, arguments: [u64; N]) -> Result<i64> {
    let [a, b, c, d, e, f] = std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
    let before = errno();
    // SAFETY: each address is a buffer of ours with its true length, or one that the program gave
    // for this purpose, which the kernel checks.
    let result = unsafe { libc::syscall(number, a, b, c, d, e, f) };
    let after = errno();
    set_errno(before);
    if result == -1 { Err(after) } else { Ok(result) }
}

fn errno() -> Errno {
    std::io::Error::last_os_error().raw_os_error().unwrap_or(0)
}

pub fn set_errno(errno: Errno) {
    #[cfg(target_os = "android")]
    use libc::__errno as location;
    #[cfg(not(target_os = "android"))]
    use libc::__errno_location as location;
    // SAFETY: the location is this thread's own.
    unsafe { *location() = errno };
}

pub fn page() -> u64 {
    // SAFETY: it takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

pub fn close(fd: i32) {
    let _ = call(libc::SYS_close, [fd as u64]);
}

pub fn status(fd: i32) -> Option<libc::stat> {
    // SAFETY: the struct is all integers.
    let mut status: libc::stat = unsafe { std::mem::zeroed() };
    call(libc::SYS_fstat, [fd as u64, &raw mut status as u64]).ok().map(|_| status)
}

/// A descriptor of the simulator's own, kept clear of the numbers that a program expects.
#[derive(Debug)]
pub struct File(pub i32);

impl File {
    pub fn copy_of(fd: i32) -> Result<File> {
        let copy = call(libc::SYS_fcntl, [fd as u64, libc::F_DUPFD_CLOEXEC as u64, 512]);
        copy.map(|fd| File(fd as i32))
    }

    pub fn in_memory(name: &std::ffi::CStr, len: u64) -> Result<File> {
        let flags = libc::MFD_CLOEXEC.into();
        let low = File(call(libc::SYS_memfd_create, [name.as_ptr() as u64, flags])? as i32);
        call(libc::SYS_ftruncate, [low.0 as u64, len])?;
        File::copy_of(low.0)
    }

    /// Gives the program a descriptor for the same file.
    pub fn share(&self, close_on_exec: bool) -> Result<i64> {
        let command = if close_on_exec { libc::F_DUPFD_CLOEXEC } else { libc::F_DUPFD };
        call(libc::SYS_fcntl, [self.0 as u64, command as u64, 0])
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result {
        self.transfer(libc::SYS_pread64, offset, out.as_mut_ptr() as u64, out.len())
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result {
        self.transfer(libc::SYS_pwrite64, offset, bytes.as_ptr() as u64, bytes.len())
    }

    fn transfer(&self, number: libc::c_long, offset: u64, address: u64, len: usize) -> Result {
        let done = call(number, [self.0 as u64, address, len as u64, offset])?;
        require(done == len as i64, libc::EFAULT)
    }

    pub fn clear(&self, offset: u64, len: u64) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        let _ = call(libc::SYS_fallocate, [self.0 as u64, mode as u64, offset, len]);
    }

    pub fn is_readable(&self) -> bool {
        let mut poll = libc::pollfd { fd: self.0, events: libc::POLLIN, revents: 0 };
        let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        call(libc::SYS_ppoll, [&raw mut poll as u64, 1, &raw const now as u64]) == Ok(1)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        close(self.0);
    }
}

/// Copies to and from the program through a file, so that a bad pointer gives EFAULT.
#[derive(Debug)]
pub struct Program(File);

impl Program {
    pub fn new() -> Result<Program> {
        File::in_memory(c"kgsl-copies", 0).map(Program)
    }

    pub fn read(&self, address: u64, out: &mut [u8]) -> Result {
        self.0.transfer(libc::SYS_pwrite64, 0, address, out.len())?;
        self.0.read(0, out)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result {
        self.0.write(0, bytes)?;
        self.0.transfer(libc::SYS_pread64, 0, address, bytes.len())
    }
}

/// The arguments of `mmap`.
#[derive(Clone, Copy)]
pub struct Map {
    pub address: u64,
    pub len: u64,
    pub protection: i32,
    pub flags: i32,
    pub fd: i32,
    pub offset: u64,
}

impl Map {
    pub fn issue(self) -> Result<u64> {
        let [protection, flags, fd] = [self.protection, self.flags, self.fd].map(|n| n as u64);
        let arguments = [self.address, self.len, protection, flags, fd, self.offset];
        call(libc::SYS_mmap, arguments).map(|address| address as u64)
    }

    /// Maps at exactly `address`, if that is free.
    pub fn issue_at(self, address: u64) -> Option<u64> {
        let got = Map { address, ..self }.issue().ok()?;
        if got != address {
            let _ = call(libc::SYS_munmap, [got, self.len]);
        }
        (got == address).then_some(got)
    }
}

/// A part of a file that this process has mapped.
pub struct Mapping {
    pub address: u64,
    pub offsets: std::ops::Range<u64>,
}

pub fn mappings_of(inode: u64) -> Vec<Mapping> {
    let parse = |line: &str| {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let words: Vec<_> = line.split_whitespace().collect();
        let (start, end) = words.first()?.split_once('-')?;
        let (address, end, offset) = (hex(start)?, hex(end)?, hex(words.get(2)?)?);
        let ours = words.get(4)?.parse() == Ok(inode) && line.contains("kgsl-3d0");
        ours.then_some(Mapping { address, offsets: offset..offset + (end - address) })
    };
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().filter_map(parse).collect()
}

pub fn descriptors() -> Vec<i32> {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn monotonic_ns() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Starts a thread that takes none of the program's signals.
pub fn spawn(work: impl FnOnce() + Send + 'static) {
    // SAFETY: both sets are live, and all zeros is a valid set.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        std::thread::spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
}

/// Runs `forget` in every later forked child.
pub fn on_fork(forget: extern "C" fn()) {
    static REGISTERED: OnceLock<i32> = OnceLock::new();
    // SAFETY: the function lives as long as the process.
    REGISTERED.get_or_init(|| unsafe { libc::pthread_atfork(None, None, Some(forget)) });
}
