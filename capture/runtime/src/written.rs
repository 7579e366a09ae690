//! Asks the kernel which pages of the program's own memory a processor has written.
//!
//! A userfaultfd in its asynchronous mode has the kernel mark each page at its first write, with no signal and
//! no handler, and `PAGEMAP_SCAN` lists and clears the marks. Both came with Linux 6.7. Writes by a
//! device, or through another mapping, leave no mark.

use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use core::ops::Range;

use crate::Lock;
use crate::sys::{self, File};

const UFFD_USER_MODE_ONLY: c_int = 1;
const UFFDIO_API: u32 = 0xc018_aa3f;
const UFFDIO_REGISTER: u32 = 0xc020_aa00;
const UFFDIO_UNREGISTER: u32 = 0x8010_aa01;
const UFFD_API: u64 = 0xaa;
const UFFD_FEATURE_WP_UNPOPULATED: u64 = 1 << 13;
const UFFD_FEATURE_WP_ASYNC: u64 = 1 << 15;
const UFFDIO_REGISTER_MODE_WP: u64 = 2;

const PAGEMAP_SCAN: u32 = 0xc060_6610;
const PM_SCAN_WP_MATCHING: u64 = 1;
const PM_SCAN_CHECK_WPASYNC: u64 = 2;
const PAGE_IS_WRITTEN: u64 = 2;
const PAGE_IS_FILE: u64 = 4;

/// Our descriptor is moved here or above, so that the program gets the numbers that it would have.
const HIGH_DESCRIPTOR: c_int = 63;

/// Android keeps a tag in the top byte of each heap pointer.
const ADDRESS_BITS: u64 = u64::MAX >> 8;

struct Watches {
    /// The userfaultfd and its identity. The program may close it, which ends every watch.
    descriptor: Option<(c_int, (u64, u64))>,
    /// The pages of each watch, and whether something other than a processor has written there.
    pages: Vec<(Range<u64>, bool)>,
}

static WATCHES: Lock<Watches> = Lock::new(Watches { descriptor: None, pages: Vec::new() });

/// The whole pages within some memory. A page that it shares with its neighbours counts as written.
pub struct Watch {
    memory: Range<u64>,
    pages: Range<u64>,
}

impl Watch {
    /// `None` if the kernel cannot do it, if another watch has some of the pages, or if they are a file's
    /// or are shared. The memory has been read before. At first all of it counts as written.
    pub fn new(memory: Range<u64>) -> Option<Watch> {
        // SAFETY: no memory is passed.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        let memory = memory.start & ADDRESS_BITS..memory.end & ADDRESS_BITS;
        let pages = memory.start.next_multiple_of(page)..memory.end / page * page;
        let watches = &mut *WATCHES.lock();
        if pages.is_empty() || watches.pages.iter().any(|other| overlap(&other.0, &pages)) {
            return None;
        }
        let descriptor = watches.open()?;
        let mut is_private = true;
        scan(&pages, 0, PAGE_IS_FILE, &mut |_| is_private = false).filter(|()| is_private)?;
        let mut request = [pages.start, pages.end - pages.start, UFFDIO_REGISTER_MODE_WP, 0];
        ioctl(descriptor, UFFDIO_REGISTER, &mut request)?;
        watches.pages.push((pages.clone(), false));
        Some(Watch { memory, pages })
    }

    /// Gives `see` the offsets of each part that may have changed since the last call, in order. `None` if the
    /// watch has ended, as when the memory was mapped anew.
    pub fn take(&self, see: &mut dyn FnMut(Range<u64>)) -> Option<()> {
        let Watch { memory, pages } = self;
        let see = &mut |part: Range<u64>| see(part.start - memory.start..part.end - memory.start);
        let is_disturbed = core::mem::take(&mut WATCHES.lock().find(pages)?.1);
        let flags = PM_SCAN_WP_MATCHING | PM_SCAN_CHECK_WPASYNC;
        see(memory.start..if is_disturbed { pages.end } else { pages.start });
        scan(pages, flags, PAGE_IS_WRITTEN, &mut |part| _ = (!is_disturbed).then(|| see(part)))?;
        see(pages.end..memory.end);
        Some(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let (watches, pages) = (&mut *WATCHES.lock(), &self.pages);
        watches.pages.retain(|other| other.0 != *pages);
        if let Some(descriptor) = watches.opened() {
            ioctl(descriptor, UFFDIO_UNREGISTER, &mut [pages.start, pages.end - pages.start]);
        }
    }
}

/// Says that a device may have written this memory.
pub fn by_device(memory: Range<u64>) {
    let memory = memory.start & ADDRESS_BITS..memory.end & ADDRESS_BITS;
    for (pages, is_disturbed) in &mut WATCHES.lock().pages {
        *is_disturbed |= overlap(pages, &memory);
    }
}

impl Watches {
    fn find(&mut self, pages: &Range<u64>) -> Option<&mut (Range<u64>, bool)> {
        self.pages.iter_mut().find(|other| other.0 == *pages)
    }

    fn opened(&self) -> Option<c_int> {
        let (descriptor, identity) = self.descriptor?;
        (sys::identity(descriptor) == Some(identity)).then_some(descriptor)
    }

    fn open(&mut self) -> Option<c_int> {
        // The sandbox of an older Android kills an app for the call, so it is not just tried.
        if self.opened().is_none() && kernel_version() >= [6, 7] {
            // SAFETY: no memory is passed, and the first descriptor is ours to close.
            let descriptor = unsafe {
                let flags = libc::O_CLOEXEC | UFFD_USER_MODE_ONLY;
                let low = libc::syscall(libc::SYS_userfaultfd, flags);
                let features = UFFD_FEATURE_WP_ASYNC | UFFD_FEATURE_WP_UNPOPULATED;
                let high =
                    ioctl(low as c_int, UFFDIO_API, &mut [UFFD_API, features, 0]).map(|_| {
                        libc::syscall(libc::SYS_fcntl, low, libc::F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR)
                    });
                libc::syscall(libc::SYS_close, low);
                high? as c_int
            };
            self.descriptor = Some((descriptor, sys::identity(descriptor)?));
        }
        self.opened()
    }
}

/// The child of a fork has none of the marks, and the descriptor still names its parent's memory.
pub(crate) fn forked() {
    // SAFETY: the child has one thread, and it holds no lock while it is in `fork`.
    unsafe { WATCHES.force_unlock() };
    let watches = &mut *WATCHES.lock();
    // SAFETY: the descriptor is ours.
    watches.opened().map(|descriptor| unsafe { libc::syscall(libc::SYS_close, descriptor) });
    core::mem::forget(core::mem::replace(watches, Watches { descriptor: None, pages: Vec::new() }));
}

/// Gives `see` each run of pages that is in a category.
fn scan(
    pages: &Range<u64>,
    flags: u64,
    category: u64,
    see: &mut dyn FnMut(Range<u64>),
) -> Option<()> {
    let pagemap = File::open(c"/proc/self/pagemap", libc::O_RDONLY).ok()?;
    let (mut start, mut runs) = (pages.start, [[0u64; 3]; 64]);
    while start < pages.end {
        let (list, room) = (runs.as_mut_ptr() as u64, runs.len() as u64);
        // A `pm_scan_arg`. Its fifth word gets the address at which the kernel stopped.
        let mut request = [96, flags, start, pages.end, 0, list, room, 0, 0, category, 0, category];
        let count = ioctl(pagemap.descriptor(), PAGEMAP_SCAN, &mut request)?;
        runs.iter().take(count).for_each(|&[start, end, _]| see(start..end));
        start = Some(request[4]).filter(|&stopped| stopped > start)?;
    }
    Some(())
}

fn ioctl(descriptor: c_int, request: u32, words: &mut [u64]) -> Option<usize> {
    // SAFETY: each caller passes the struct that its request takes.
    let result = unsafe { libc::syscall(libc::SYS_ioctl, descriptor, request, words.as_mut_ptr()) };
    result.try_into().ok()
}

fn kernel_version() -> [u32; 2] {
    // SAFETY: all zeros is a valid `utsname`, and the call fills it with strings.
    unsafe {
        let mut names: libc::utsname = core::mem::zeroed();
        libc::uname(&mut names);
        let release = CStr::from_ptr(names.release.as_ptr()).to_bytes();
        let mut numbers = release.split(|byte| !byte.is_ascii_digit());
        let number =
            |digits: &[u8]| digits.iter().fold(0, |n, digit| 10 * n + u32::from(digit - b'0'));
        [(); 2].map(|()| numbers.next().map_or(0, number))
    }
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}
