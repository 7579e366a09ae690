//! System calls, made directly: through libc they would reach the hooks of whatever is preloaded.

use std::ffi::CStr;
use std::sync::atomic::AtomicU32;

use libc::{EFAULT, c_long, syscall};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Result, require};

/// The permissions that mark a memfd as one of the simulator's.
const MARK: u32 = 0o1606;

/// What all descriptors of one open file have in common.
pub type Inode = (u64, u64);

fn checked(result: c_long) -> Result<c_long> {
    if result == -1 { Err(errno()) } else { Ok(result) }
}

pub fn errno() -> i32 {
    // SAFETY: each thread has an `errno`.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: i32) {
    // SAFETY: each thread has an `errno`.
    unsafe { *libc::__errno_location() = value }
}

pub fn pid() -> i32 {
    std::process::id() as i32
}

/// `CLOCK_MONOTONIC`, in nanoseconds.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn close(fd: i32) {
    // SAFETY: no memory is passed.
    unsafe { syscall(libc::SYS_close, fd) };
}

fn stat(fd: i32) -> Result<libc::stat> {
    // SAFETY: zeros are a valid `stat`, and it is writable.
    unsafe {
        let mut found = std::mem::zeroed();
        checked(syscall(libc::SYS_fstat, fd, &raw mut found)).map(|_| found)
    }
}

pub fn inode(fd: i32) -> Result<Inode> {
    stat(fd).map(|found| (found.st_dev, found.st_ino))
}

pub fn is_marked(mode: u32) -> bool {
    mode == libc::S_IFREG | MARK
}

/// The descriptor's inode, if it may be a [`marked_file`] or a [`socket_pair`].
pub fn candidate(fd: i32) -> Option<Inode> {
    let found = stat(fd).ok()?;
    let may_be = is_marked(found.st_mode) || found.st_mode & libc::S_IFMT == libc::S_IFSOCK;
    may_be.then_some((found.st_dev, found.st_ino))
}

/// An empty file of this size, which stands for a device, a dma-buf or a syncobj.
pub fn marked_file(size: u64, close_on_exec: bool) -> Result<i32> {
    let flags = if close_on_exec { libc::MFD_CLOEXEC } else { 0 };
    // SAFETY: the name ends with a zero byte.
    unsafe {
        let fd = checked(syscall(libc::SYS_memfd_create, c"sim-i915".as_ptr(), flags))?;
        syscall(libc::SYS_ftruncate, fd, size);
        syscall(libc::SYS_fchmod, fd, MARK);
        Ok(fd as i32)
    }
}

pub fn socket_pair() -> Result<[i32; 2]> {
    let (mut ends, kind) = ([0; 2], libc::SOCK_STREAM | libc::SOCK_CLOEXEC);
    // SAFETY: `ends` has room for two descriptors.
    checked(unsafe { syscall(libc::SYS_socketpair, libc::AF_UNIX, kind, 0, &raw mut ends) })?;
    Ok(ends)
}

/// Makes the other end of a socket readable.
pub fn ring(fd: i32) {
    // SAFETY: one byte is read.
    unsafe { libc::send(fd, c"!".as_ptr().cast(), 1, libc::MSG_NOSIGNAL) };
}

pub fn append(path: &CStr, bytes: &[u8]) -> Result {
    let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND | libc::O_CLOEXEC;
    // SAFETY: the path ends with a zero byte, and `bytes` is readable.
    unsafe {
        let fd = checked(syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags, 0o666))?;
        let written = checked(syscall(libc::SYS_write, fd, bytes.as_ptr(), bytes.len()));
        close(fd as i32);
        require(written? as usize == bytes.len(), libc::ENOSPC)
    }
}

/// Maps sparse memory that a fork shares.
pub fn shared_memory(size: u64) -> usize {
    let mapped = marked_file(size, true).and_then(|fd| {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED);
        // SAFETY: the kernel chooses the address.
        let mapped = unsafe { syscall(libc::SYS_mmap, 0usize, size, access, flags, fd, 0usize) };
        close(fd);
        checked(mapped)
    });
    let Ok(address) = mapped else {
        eprintln!("sim-i915: cannot map the device's memory");
        std::process::abort()
    };
    // SAFETY: this only keeps the mapping out of core dumps.
    unsafe { libc::madvise(address as _, size as usize, libc::MADV_DONTDUMP) };
    address as usize
}

/// Maps part of a [`shared_memory`] again, at the address `fixed` or else anywhere.
pub fn alias(source: usize, len: usize, access: i32, fixed: Option<usize>) -> Result<usize> {
    let flags = libc::MREMAP_MAYMOVE | fixed.map_or(0, |_| libc::MREMAP_FIXED);
    let (to, len) = (fixed.unwrap_or(0), len.next_multiple_of(4096));
    // SAFETY: with an old size of 0 the source stays, and only `MAP_FIXED` replaces a mapping.
    unsafe {
        let address = checked(syscall(libc::SYS_mremap, source, 0usize, len, flags, to))?;
        syscall(libc::SYS_mprotect, address, len, access);
        Ok(address as usize)
    }
}

/// Sleeps while `word` holds `seen`, for at most this many nanoseconds.
pub fn sleep_on(word: &AtomicU32, seen: u32, nanoseconds: u64) {
    let (tv_sec, tv_nsec) =
        ((nanoseconds / 1_000_000_000) as _, (nanoseconds % 1_000_000_000) as _);
    let time = libc::timespec { tv_sec, tv_nsec };
    // SAFETY: both pointers are to live values.
    unsafe { syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, seen, &raw const time) };
}

pub fn wake(word: &AtomicU32) {
    // SAFETY: the pointer is to a live value.
    unsafe { syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// Copies between an address of this process and one of that process.
fn transfer(call: c_long, pid: i32, here: u64, there: u64, len: usize) -> Result {
    let [local, remote] = [here, there].map(|at| libc::iovec { iov_base: at as _, iov_len: len });
    // SAFETY: the kernel checks both ranges, and the one that is ours is borrowed by the caller.
    let done =
        unsafe { syscall(call, pid, &raw const local, 1usize, &raw const remote, 1usize, 0usize) };
    require(len == 0 || done == len as c_long, EFAULT)
}

pub fn read_process(process: i32, address: u64, bytes: &mut [u8]) -> Result {
    let (ours, len) = (bytes.as_mut_ptr() as u64, bytes.len());
    // Only as the local side is a write-only mapping readable, as it is to a driver. IGT has one.
    match process == pid() {
        true => transfer(libc::SYS_process_vm_writev, process, address, ours, len),
        false => transfer(libc::SYS_process_vm_readv, process, ours, address, len),
    }
}

pub fn write_process(pid: i32, address: u64, bytes: &[u8]) -> Result {
    transfer(libc::SYS_process_vm_writev, pid, bytes.as_ptr() as u64, address, bytes.len())
}

/// Copies a value from the caller's memory.
pub fn get<T: FromBytes + IntoBytes>(address: u64) -> Result<T> {
    let mut value = T::new_zeroed();
    read_process(pid(), address, value.as_mut_bytes()).map(|()| value)
}

pub fn get_all<T: FromBytes + IntoBytes + Clone>(address: u64, count: u64) -> Result<Vec<T>> {
    require(count <= (256 << 20) / size_of::<T>() as u64, libc::ENOMEM)?;
    let mut values = vec![T::new_zeroed(); count as usize];
    read_process(pid(), address, values.as_mut_bytes()).map(|()| values)
}

/// Copies a value to the caller's memory.
pub fn put<T: IntoBytes + Immutable + ?Sized>(address: u64, value: &T) -> Result {
    write_process(pid(), address, value.as_bytes())
}
