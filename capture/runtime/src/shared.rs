//! The folder that a program and its recorder share while recording.
//!
//! | file | holds |
//! |---|---|
//! | `control` | [`Control`], mapped by everyone. A live recorder holds an exclusive lock on it |
//! | `tape` | the start of the tape, and all that the recorder has drained |
//! | `N.lane` | the owner's pid, then a ring. The owner holds a lock through its mapping |
//! | `N.spill` | chunks that the owner drained itself, with no recorder to do it |
//! | `P.T.reel` | in a [flight recording](crate::flight), all that anyone has drained |
//!
//! At every moment, each finished record is in at least one of these.

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ops::Deref;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

use gputape_core::builtin;
use gputape_core::chunk::{self, ChunkHeader, ChunkKind, FileHeader};
use gputape_core::record::{self, Phase, Stamp, Value};
use gputape_core::ring::{self, Memory};
use zerocopy::IntoBytes;

use crate::clock::{self, Clock};
use crate::flight::Flight;
use crate::missed::Missed;
use crate::sys::{self, Errno, File, Mapping};
use crate::window::Window;

/// Set by `gputape record` to the folder that it made.
pub const PARTS_VARIABLE: &CStr = c"GPUTAPE_PARTS";
/// Set by a user to a folder to record into with no recorder.
pub const FOLDER_VARIABLE: &CStr = c"GPUTAPE_DIR";

pub const CONTROL: &str = "control";
pub const TAPE: &str = "tape";
pub const LANE: &str = "lane";
pub const SPILL: &str = "spill";

/// The state of a recording. Zero is the starting value of each counter.
#[repr(C)]
pub struct Control {
    /// The version of this layout, stored last.
    layout: AtomicU32,
    kernel_clock: AtomicU32,
    /// The `options` of [`builtin::RECORDING`].
    pub options: AtomicU64,
    pub recording: AtomicU64,
    /// 0 while recording, [`Control::FINISHED`], or an errno in the low 16 bits and a ticket above.
    stopped: AtomicU64,
    /// Processes that loaded the library, whether or not they used a GPU.
    pub loaded: AtomicU32,
    /// The last process number and lane number handed out.
    pub processes: AtomicU32,
    pub lanes: AtomicU32,
    /// Changes whenever a lane's file has appeared.
    pub lanes_ready: AtomicU32,
    /// Changes whenever a lane wants draining.
    pub doorbell: AtomicU32,
    /// The recorder's pid, or 0.
    pub recorder: AtomicU32,
    /// Not 0 if the recorder keeps no tape, so that the recording ends with it.
    pub log_only: AtomicU32,
    _padding: u32,
    pub window: Window,
    pub flight: Flight,
    _own_cache_line: [u32; 2],
    /// The next ticket.
    pub ticket: AtomicU64,
    pub missed: Missed,
}

// An earlier release's file ends before `missed`, and the rest of its page reads as zeros.
const _: () = assert!(size_of::<Control>() <= 4096);

// The format gives this offset.
const _: () = assert!(core::mem::offset_of!(Control, flight) == 96);

impl Control {
    const LAYOUT: u32 = 0x6770_7401;
    const FINISHED: u64 = u64::MAX;

    #[inline]
    pub fn clock(&self) -> Clock {
        if self.kernel_clock.load(Relaxed) == 0 { Clock::Counter } else { Clock::Kernel }
    }

    #[inline]
    pub fn is_recording(&self) -> bool {
        self.stopped.load(Relaxed) == 0
    }

    /// Stops every process from recording, because the record with `ticket` cannot be kept.
    pub fn cut(&self, errno: Errno, ticket: u64) {
        let cut = (ticket << 16) | u64::from(errno.0.max(1) as u16);
        let earliest = |now| (now == 0 || (cut < now && now != Self::FINISHED)).then_some(cut);
        let _ = self.stopped.fetch_update(Relaxed, Relaxed, earliest);
    }

    /// Why, and from which ticket, records may be missing.
    pub fn cut_at(&self) -> Option<(Errno, u64)> {
        let stopped = self.stopped.load(Relaxed);
        (stopped != 0 && stopped != Self::FINISHED)
            .then_some((Errno((stopped & 0xffff) as i32), stopped >> 16))
    }

    /// Tells processes that are still running that nobody will read what they write.
    pub fn finish(&self) {
        let _ = self.stopped.compare_exchange(0, Self::FINISHED, Relaxed, Relaxed);
    }

    #[cold]
    #[inline(never)]
    pub fn ring_doorbell(&self) {
        self.doorbell.fetch_add(1, Release);
        sys::wake(&self.doorbell);
    }
}

/// A mapped `control` file.
pub struct ControlFile(Mapping);

impl ControlFile {
    pub fn open(folder: &Folder, writable: bool) -> Result<ControlFile, Errno> {
        let file = folder.open(CONTROL, if writable { libc::O_RDWR } else { libc::O_RDONLY })?;
        if file.size() < Some(core::mem::offset_of!(Control, missed) as u64) {
            return Err(Errno(libc::EAGAIN));
        }
        let control = ControlFile(file.map(size_of::<Control>(), writable)?);
        match control.layout.load(Acquire) {
            Control::LAYOUT => Ok(control),
            0 => Err(Errno(libc::EAGAIN)),
            _ => Err(Errno(libc::EPROTO)),
        }
    }
}

impl Deref for ControlFile {
    type Target = Control;

    #[inline]
    fn deref(&self) -> &Control {
        // SAFETY: the mapping is large enough and page-aligned, and any bits are valid atomics.
        unsafe { self.0.start().cast().as_ref() }
    }
}

/// A mapped `N.lane` file.
#[derive(Debug)]
pub struct LaneFile(Mapping);

impl LaneFile {
    const RING_AT: usize = 256;

    /// The size of a file whose ring holds `capacity` bytes.
    pub const fn size_for(capacity: usize) -> usize {
        Self::RING_AT + ring::HEADER_LEN + capacity
    }

    #[inline(never)]
    pub fn map(file: &File, writable: bool) -> Result<LaneFile, Errno> {
        let size = file.size().filter(|&size| size >= Self::size_for(64) as u64);
        file.map(size.ok_or(Errno(libc::EINVAL))? as usize, writable).map(LaneFile)
    }

    pub fn owner(&self) -> &AtomicU32 {
        // SAFETY: the mapping is page-aligned and longer than a word.
        unsafe { self.0.start().cast().as_ref() }
    }

    /// In a [flight recording](crate::flight), the name of the owner's reels.
    pub fn born(&self) -> &AtomicU64 {
        // SAFETY: the mapping is page-aligned and longer than two words.
        unsafe { self.0.start().add(8).cast().as_ref() }
    }

    /// # Safety
    /// The result is not used after `self` is dropped.
    pub unsafe fn ring(&self) -> Memory<'static> {
        // SAFETY: `map` checked that a ring fits there, and the caller keeps the mapping.
        unsafe {
            Memory::from_raw(self.0.start().add(Self::RING_AT), self.0.size() - Self::RING_AT)
                .unwrap_unchecked()
        }
    }

    /// Asks the processor to get a position of the ring ready for writing.
    #[inline(always)]
    pub fn prefetch(&self, position: u32) {
        let (data, capacity) = (Self::size_for(0), self.0.size() - Self::size_for(0));
        let address = self.0.start().addr().get() + data + (position as usize & (capacity - 1));
        // SAFETY: a prefetch changes nothing, and cannot fault.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            core::arch::asm!("prefetchw [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            core::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
        }
    }

    pub fn mapping(&self) -> &Mapping {
        &self.0
    }
}

/// What the first chunks of a tape say.
pub struct Heading<'a> {
    pub schema: &'a str,
    pub options: u64,
    /// The nanoseconds that a [flight recording](crate::flight) keeps, or 0 to keep everything.
    pub last: u64,
    /// Each word ends with a zero byte.
    pub command: &'a [u8],
}

/// The absolute path of a recording's folder.
pub struct Folder(Vec<u8>);

impl Folder {
    pub fn new(path: &[u8]) -> Folder {
        Folder(path.into())
    }

    #[inline(never)]
    pub fn path(&self, name: &str) -> CString {
        CString::new([&self.0, &b"/"[..], name.as_bytes()].concat()).unwrap_or_default()
    }

    #[inline(never)]
    pub fn open(&self, name: &str, flags: libc::c_int) -> Result<File, Errno> {
        File::open(&self.path(name), flags | libc::O_NOFOLLOW)
    }

    pub fn create(&self, name: &str) -> Result<File, Errno> {
        self.open(name, libc::O_RDWR | libc::O_CREAT | libc::O_EXCL)
    }

    /// Starts a recording in the folder. Fails with `EEXIST` if it has one.
    pub fn start(&self, heading: &Heading) -> Result<ControlFile, Errno> {
        let file = self.create(CONTROL)?;
        file.allocate(size_of::<Control>())?;
        let control = ControlFile(file.map(size_of::<Control>(), true)?);
        let recording = clock::nanoseconds() ^ (u64::from(crate::process::pid()) << 40);
        control.recording.store(recording, Relaxed);
        control.options.store(heading.options, Relaxed);
        control.flight.set(heading.last);
        control.kernel_clock.store((Clock::detect() == Clock::Kernel).into(), Relaxed);

        // SAFETY: a null pointer asks only for the return value.
        let now = unsafe { libc::time(core::ptr::null_mut()) } as u64;
        let name = self.0.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let recorder = concat!("gputape ", env!("CARGO_PKG_VERSION")).as_bytes();
        let values = [
            now.into(),
            heading.options.into(),
            recorder.into(),
            heading.command.into(),
            name.into(),
        ];
        let mut facts = fact(builtin::RECORDING.id, Stamp::default(), &values);
        // Two readings now, so that even a recording that is killed at once has a tick rate.
        facts.extend(clock_fact(control.clock()));
        sys::sleep(200_000);
        facts.extend(clock_fact(control.clock()));

        let tape = self.create(TAPE)?;
        let sink = &mut |bytes: &[u8]| tape.append(bytes);
        sink(FileHeader::new(recording).as_bytes())?;
        chunk::write(ChunkHeader::new(ChunkKind::FACTS), &facts, sink)?;
        chunk::write(ChunkHeader::new(ChunkKind::SCHEMA), heading.schema.as_bytes(), sink)?;
        control.layout.store(Control::LAYOUT, Release);
        Ok(control)
    }

    /// Whether a live process holds the lock on a file: the recorder, or a lane's owner.
    #[inline(never)]
    pub fn is_locked(&self, name: &str) -> Result<bool, Errno> {
        match self.open(name, libc::O_RDONLY)?.try_lock(libc::LOCK_SH) {
            Ok(()) => Ok(false),
            Err(Errno(libc::EWOULDBLOCK)) => Ok(true),
            Err(errno) => Err(errno),
        }
    }
}

/// The name of one of a lane's files.
#[inline(never)]
pub fn lane_name(lane: u32, extension: &str) -> alloc::string::String {
    format!("{lane}.{extension}")
}

/// Encodes one record for a [`ChunkKind::FACTS`] chunk.
pub fn fact(kind: u16, stamp: Stamp, values: &[Value]) -> Vec<u8> {
    let mut bytes = alloc::vec![0; record::encoded_len(values)];
    record::encode(&mut bytes, kind, Phase::Note, stamp, values);
    bytes
}

/// A [`builtin::CLOCK`] record for this moment.
pub fn clock_fact(clock: Clock) -> Vec<u8> {
    horizon_fact(clock.pair(), 0)
}

/// A [`builtin::CLOCK`] record that also says how far a tape that ends here can be trusted: whatever
/// led to a record below `ticket` is on it. A tape's last such record counts, and 0 sets no bound.
pub fn horizon_fact((time, nanoseconds): (u64, u64), ticket: u64) -> Vec<u8> {
    fact(builtin::CLOCK.id, Stamp { ticket, time }, &[nanoseconds.into()])
}
