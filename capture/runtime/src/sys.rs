//! The few system calls that the runtime makes, behind safe interfaces.
//!
//! Those that the C library makes cancellation points go through `syscall`, so that a thread of the
//! program is never cancelled where it could not have been without us. So do those that the
//! injected library exports, which would come back to it.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicU32;

/// The `errno` of a failed call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

impl Errno {
    #[inline]
    pub(crate) fn location() -> *mut c_int {
        cfg_if::cfg_if! {
            if #[cfg(target_os = "android")] {
                use libc::__errno as location;
            } else {
                use libc::__errno_location as location;
            }
        }
        // SAFETY: it only returns the address of this thread's errno.
        unsafe { location() }
    }

    #[inline]
    pub fn get() -> Errno {
        // SAFETY: the location is this thread's own.
        Errno(unsafe { *Self::location() })
    }

    #[inline]
    pub fn restore(self) {
        // SAFETY: the location is this thread's own.
        unsafe { *Self::location() = self.0 }
    }
}

/// Repeats a call that a signal interrupted.
fn retry<T: Default + PartialOrd>(mut call: impl FnMut() -> T) -> Result<T, Errno> {
    loop {
        match call() {
            result if result >= T::default() => return Ok(result),
            _ if Errno::get().0 == libc::EINTR => {}
            _ => return Err(Errno::get()),
        }
    }
}

/// An open file. None is kept for long, because programs close descriptors that they do not know.
pub struct File(c_int);

impl File {
    /// Opens `path`. A file that this creates is for its owner alone.
    #[inline(never)]
    pub fn open(path: &CStr, flags: c_int) -> Result<File, Errno> {
        let flags = flags | libc::O_CLOEXEC;
        // SAFETY: the path ends with a zero.
        retry(|| unsafe {
            libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags, 0o600)
        })
        .map(|descriptor| File(descriptor as c_int))
    }

    pub fn descriptor(&self) -> c_int {
        self.0
    }

    /// The file's size, or `None` if it is not a regular file.
    #[inline(never)]
    pub fn size(&self) -> Option<u64> {
        // SAFETY: all zeros is a valid `stat`, and the call writes only to that.
        let stat = unsafe {
            let mut stat = core::mem::zeroed::<libc::stat>();
            libc::fstat(self.0, &mut stat);
            stat
        };
        (stat.st_mode & libc::S_IFMT == libc::S_IFREG).then_some(stat.st_size as u64)
    }

    pub fn read_to_end(&self) -> Result<Vec<u8>, Errno> {
        let mut bytes = Vec::<u8>::new();
        loop {
            bytes.try_reserve(4096).map_err(|_| Errno(libc::ENOMEM))?;
            let room = bytes.spare_capacity_mut();
            // SAFETY: the call writes within the spare capacity.
            match retry(|| unsafe {
                libc::syscall(libc::SYS_read, self.0, room.as_mut_ptr(), room.len())
            })? {
                0 => return Ok(bytes),
                // SAFETY: that many more bytes are now initialised.
                count => unsafe { bytes.set_len(bytes.len() + count as usize) },
            }
        }
    }

    /// Fills `out` from an offset.
    #[inline(never)]
    pub fn read_at(&self, out: &mut [u8], offset: u64) -> Result<(), Errno> {
        let len = out.len();
        if self.read_some(offset, out).len() == len { Ok(()) } else { Err(Errno(libc::EIO)) }
    }

    /// Gives `see` each name in a folder.
    #[inline(never)]
    pub fn list(&self, see: &mut dyn FnMut(&[u8])) -> Result<(), Errno> {
        let mut entries = alloc::vec![0u8; 32 << 10];
        // SAFETY: the call writes within `entries`.
        while let len @ 1.. = retry(|| unsafe {
            libc::syscall(libc::SYS_getdents64, self.0, entries.as_mut_ptr(), entries.len())
        })? {
            let mut rest = &entries[..len as usize];
            // Each has an inode, an offset, its own length and a type before its name.
            while let Some((&[.., low, high, _], name)) = rest.split_first_chunk::<19>() {
                see(CStr::from_bytes_until_nul(name).unwrap_or_default().to_bytes());
                rest = rest.get(usize::from(u16::from_le_bytes([low, high]))..).unwrap_or_default();
            }
        }
        Ok(())
    }

    /// Reads once, and returns what came.
    pub fn read_some<'a>(&self, offset: u64, room: &'a mut [u8]) -> &'a [u8] {
        // SAFETY: the call writes within `room`.
        let count = retry(|| unsafe {
            libc::syscall(libc::SYS_pread64, self.0, room.as_mut_ptr(), room.len(), offset)
        });
        &room[..count.unwrap_or(0) as usize]
    }

    #[inline(never)]
    pub fn append(&self, mut bytes: &[u8]) -> Result<(), Errno> {
        check_size_limit(self.size().unwrap_or(0) + bytes.len() as u64)?;
        while !bytes.is_empty() {
            bytes = &bytes[write(self.0, bytes)?..];
        }
        Ok(())
    }

    /// Gives the file `len` real bytes. A write to a sparse mapping on a full disk is a SIGBUS.
    pub fn allocate(&self, len: usize) -> Result<(), Errno> {
        check_size_limit(len as u64)?;
        loop {
            // SAFETY: no memory is passed.
            match unsafe { libc::posix_fallocate(self.0, 0, len as libc::off_t) } {
                0 => return Ok(()),
                libc::EINTR => {}
                errno => return Err(Errno(errno)),
            }
        }
    }

    pub fn truncate(&self) -> Result<(), Errno> {
        // SAFETY: no memory is passed.
        retry(|| unsafe { libc::ftruncate(self.0, 0) }).map(drop)
    }

    /// Takes a lock that lasts until the file is both closed and unmapped, or its holder dies.
    #[inline(never)]
    pub fn try_lock(&self, operation: c_int) -> Result<(), Errno> {
        // SAFETY: no memory is passed.
        retry(|| unsafe { libc::flock(self.0, operation | libc::LOCK_NB) }).map(drop)
    }

    #[inline(never)]
    pub fn sync(&self) -> Result<(), Errno> {
        // SAFETY: no memory is passed.
        retry(|| unsafe { libc::syscall(libc::SYS_fsync, self.0) }).map(drop)
    }

    #[inline(never)]
    pub fn map(&self, len: usize, writable: bool) -> Result<Mapping, Errno> {
        let protection = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
        Mapping::new(self.0, len, protection, libc::MAP_SHARED)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }
}

pub(crate) fn write(descriptor: c_int, bytes: &[u8]) -> Result<usize, Errno> {
    // SAFETY: the call reads within `bytes`.
    retry(|| unsafe { libc::syscall(libc::SYS_write, descriptor, bytes.as_ptr(), bytes.len()) })
        .map(|count| count as usize)
}

pub(crate) fn sync_memory(start: usize, len: usize, flags: c_int) -> Result<(), Errno> {
    // SAFETY: the call changes no memory.
    retry(|| unsafe { libc::syscall(libc::SYS_msync, start, len, flags) }).map(drop)
}

/// Growing a file past the process's limit would kill the program with SIGXFSZ.
fn check_size_limit(len: u64) -> Result<(), Errno> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the call writes only to `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if len > limit.rlim_cur { Err(Errno(libc::EFBIG)) } else { Ok(()) }
}

/// Memory from `mmap`.
#[derive(Debug)]
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping hands out only raw pointers.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Zeroed memory that costs nothing until it is touched.
    pub fn anonymous(len: usize) -> Result<Mapping, Errno> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        Mapping::new(-1, len, libc::PROT_READ | libc::PROT_WRITE, flags)
    }

    /// A view of a descriptor that belongs to the program.
    pub fn read_only(descriptor: c_int, len: usize) -> Result<Mapping, Errno> {
        Mapping::new(descriptor, len, libc::PROT_READ, libc::MAP_SHARED)
    }

    fn new(
        descriptor: c_int,
        len: usize,
        protection: c_int,
        flags: c_int,
    ) -> Result<Mapping, Errno> {
        let [descriptor, protection, flags] =
            [descriptor, protection, flags].map(libc::c_long::from);
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let start = unsafe {
            libc::syscall(libc::SYS_mmap, 0usize, len, protection, flags, descriptor, 0usize)
        };
        Mapping::from_result(start as *mut libc::c_void, len)
    }

    /// A view of a device from `offset`. It goes through the C library, where a simulator can see it.
    pub fn of_device(
        descriptor: c_int,
        offset: u64,
        len: usize,
        protection: c_int,
    ) -> Result<Mapping, Errno> {
        let offset = offset as libc::off_t;
        // SAFETY: the kernel picks the address, so nothing is replaced.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), len, protection, libc::MAP_SHARED, descriptor, offset)
        };
        Mapping::from_result(start, len)
    }

    /// Takes over a mapping, such as one that a driver has made in an ioctl.
    ///
    /// # Safety
    /// It is that long, and nothing else will unmap it.
    pub unsafe fn adopt(start: *mut libc::c_void, len: usize) -> Result<Mapping, Errno> {
        Mapping::from_result(start, len)
    }

    fn from_result(start: *mut libc::c_void, len: usize) -> Result<Mapping, Errno> {
        match NonNull::new(start.cast()) {
            Some(mapped) if start != libc::MAP_FAILED => Ok(Mapping { start: mapped, len }),
            _ => Err(Errno::get()),
        }
    }

    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    #[inline(never)]
    pub fn size(&self) -> usize {
        self.len
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::syscall(libc::SYS_munmap, self.start.as_ptr(), self.len) };
    }
}

/// The device and inode of a descriptor's file, as the kernel has them.
pub fn identity(descriptor: c_int) -> Option<(u64, u64)> {
    // SAFETY: all zeros is a valid `stat`, and the call writes only to that.
    unsafe {
        let mut stat = core::mem::zeroed::<libc::stat>();
        (libc::syscall(libc::SYS_fstat, descriptor, &raw mut stat) == 0)
            .then_some((stat.st_dev, stat.st_ino))
    }
}

/// Whether two descriptors are known to share one open file description.
pub fn is_same_file(one: c_int, other: c_int) -> bool {
    let pid = crate::process::pid();
    // Android's sandbox kills an app for this call.
    // SAFETY: no memory is passed.
    !cfg!(target_os = "android")
        && unsafe { libc::syscall(libc::SYS_kcmp, pid, pid, 0, one as usize, other as usize) } == 0
}

/// The path that a descriptor was opened by, or nothing.
pub fn path_of(descriptor: c_int) -> Vec<u8> {
    let link = CString::new(alloc::format!("/proc/self/fd/{descriptor}")).unwrap_or_default();
    read_link(&link, &mut [0; 256]).unwrap_or_default().into()
}

/// As much of a link's target as fits.
pub fn read_link<'a>(link: &CStr, room: &'a mut [u8]) -> Option<&'a [u8]> {
    let (link, to) = (link.as_ptr(), room.as_mut_ptr());
    // SAFETY: the link's name ends with a zero, and the call writes within `room`.
    let len = unsafe { libc::syscall(libc::SYS_readlinkat, libc::AT_FDCWD, link, to, room.len()) };
    room.get(..usize::try_from(len).ok()?)
}

/// An absolute path with no link in it.
pub fn real_path(path: &CStr) -> Result<CString, Errno> {
    let mut room = alloc::vec![0u8; libc::PATH_MAX as usize];
    // SAFETY: the path ends with a zero, and the buffer has the size that `realpath` needs.
    if unsafe { libc::realpath(path.as_ptr(), room.as_mut_ptr().cast()) }.is_null() {
        return Err(Errno::get());
    }
    Ok(CStr::from_bytes_until_nul(&room).unwrap_or_default().into())
}

pub type ForkHandler = Option<unsafe extern "C" fn()>;

/// Registers handlers for the rest of the process's life, and says whether that worked.
pub fn at_fork(before: ForkHandler, parent: ForkHandler, child: ForkHandler) -> bool {
    if !crate::fork_handlers::add([before, parent, child]) {
        return false;
    }
    cfg_if::cfg_if! {
        if #[cfg(target_os = "android")] {
            unsafe extern "C" {
                // Bionic has `pthread_atfork` only in its start files.
                fn __register_atfork(a: ForkHandler, b: ForkHandler, c: ForkHandler, library: usize) -> c_int;
            }
            // SAFETY: the library is never unloaded, so the handlers stay valid.
            unsafe { __register_atfork(before, parent, child, 0) == 0 }
        } else {
            // SAFETY: as above.
            unsafe { libc::pthread_atfork(before, parent, child) == 0 }
        }
    }
}

/// Runs `handler` at exit, before those that were registered earlier.
pub fn at_exit(handler: extern "C" fn()) {
    unsafe extern "C" {
        // Bionic has `atexit` only in its start files.
        fn __cxa_atexit(handler: extern "C" fn(), argument: usize, library: usize) -> c_int;
    }
    // SAFETY: the library is never unloaded, and the handler ignores the argument.
    unsafe { __cxa_atexit(handler, 0, 0) };
}

#[inline(never)]
pub fn rename(from: &CStr, to: &CStr) -> Result<(), Errno> {
    // SAFETY: both paths end with a zero.
    retry(|| unsafe { libc::rename(from.as_ptr(), to.as_ptr()) }).map(drop)
}

#[inline(never)]
pub fn remove(path: &CStr) {
    // SAFETY: the path ends with a zero.
    unsafe { libc::unlink(path.as_ptr()) };
}

/// Sleeps for less than a second. Unlike `nanosleep`, this is no cancellation point.
#[inline(never)]
pub fn sleep(nanoseconds: u32) {
    wait(&AtomicU32::new(0), 0, nanoseconds);
}

/// Sleeps while `word` holds `value`, until a [`wake`] or for less than a second.
pub fn wait(word: &AtomicU32, value: u32, nanoseconds: u32) {
    let time = libc::timespec { tv_sec: 0, tv_nsec: nanoseconds.into() };
    // SAFETY: the kernel only reads `word` and `time`.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &time) };
}

/// Wakes whoever waits on `word`, in any process.
pub fn wake(word: &AtomicU32) {
    // SAFETY: the kernel uses only the address.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, c_int::MAX) };
}

/// Whether a process with this id exists.
#[inline(never)]
pub fn is_running(pid: u32) -> bool {
    // SAFETY: signal 0 is never delivered.
    pid != 0 && (unsafe { libc::kill(pid as libc::pid_t, 0) } == 0 || Errno::get().0 == libc::EPERM)
}

/// The signals that this thread blocks, one bit each.
pub fn blocked_signals() -> u64 {
    let mut mask = 0u64;
    // SAFETY: with no new mask, the call only writes the old one, which has 8 bytes.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, 0, ptr::null::<u64>(), &mut mask, 8) };
    mask
}

/// Tells the user one line, in parts: on standard error, and in logcat, since an app discards that.
#[cold]
pub fn say(parts: &[&[u8]]) {
    let line = [b"gputape: ", &parts.concat()[..], b"\n\0"].concat();
    let _ = write(2, &line[..line.len() - 1]);
    #[cfg(target_os = "android")]
    // SAFETY: the line ends with a zero.
    unsafe {
        libc::syslog(libc::LOG_WARNING, c"%s".as_ptr(), line.as_ptr())
    };
}

/// The contents of a regular file. Opening anything else could block, or take the program's input.
pub fn read_file(path: &CStr) -> Option<Vec<u8>> {
    let file = File::open(path, libc::O_RDONLY | libc::O_NONBLOCK | libc::O_NOCTTY).ok()?;
    file.size()?;
    file.read_to_end().ok()
}

/// The value of an environment variable, unless it is empty. Use it before the program can change it.
///
/// It does not ask `getenv`, because a program may have its own. Bash's knows nothing before `main`.
pub fn variable(name: &CStr) -> Option<&'static CStr> {
    unsafe extern "C" {
        static environ: *const *const core::ffi::c_char;
    }
    // SAFETY: the environment is null, or strings up to a null one.
    let mut entries = (0..).map_while(|index| unsafe {
        environ
            .as_ref()
            .and_then(|_| environ.add(index).read().as_ref())
            .map(|it| CStr::from_ptr(it))
    });
    let value = entries.find_map(|entry| {
        entry.to_bytes_with_nul().strip_prefix(name.to_bytes())?.strip_prefix(b"=")
    });
    CStr::from_bytes_until_nul(value?).ok().filter(|value| !value.is_empty())
}
