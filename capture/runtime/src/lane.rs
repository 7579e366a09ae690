//! One lane: making its file, and making room when its ring is full.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use gputape_core::builtin;
use gputape_core::chunk::{self, ChunkHeader, ChunkKind};
use gputape_core::record::{Payload, Phase, Stamp};
use gputape_core::ring::{Consumer, Memory, Producer, PushError};

use crate::clock;
use crate::process::{self, Process};
use crate::shared::{self, LaneFile, lane_name};
use crate::spare::with_descriptor;
use crate::sys::{self, Errno, File};

/// Ring sizes to try in turn. The smallest still holds a whole block.
const CAPACITIES: [usize; 3] = [2 << 20, 512 << 10, 256 << 10];

/// A process's lanes after this many start with the second size, so that many threads need less room.
const LARGE_LANES: u32 = 32;

/// The recorder is woken each time that this much more has been written.
const DOORBELL_BYTES: u32 = 256 << 10;

/// The recorder's core has the ring in its cache, and the next ticket waits for every store before it.
const PREFETCH_BYTES: u32 = 512;

const NAP_NANOSECONDS: u32 = 50_000;
const NAPS_BETWEEN_CHECKS: u32 = 200;

pub(crate) struct Lane {
    number: u32,
    producer: Producer<Memory<'static>>,
    pub file: LaneFile,
    /// Nanoseconds spent waiting for room, which no record has reported yet.
    pub stalled: u64,
}

impl Lane {
    #[cold]
    pub fn create(process: &Process) -> Result<Lane, Errno> {
        let _turn = Turn::take();
        let (folder, control) = (&process.folder, &process.control);
        let number = control.lanes.fetch_add(1, Relaxed) + 1;
        // The recorder must never map a file that does not have its full size yet.
        let draft = lane_name(number, "new");
        let is_late = process.lanes.load(Relaxed) >= LARGE_LANES;
        let mut made = None;
        let lane = with_descriptor(&mut || {
            made = Some(Self::prepare(&folder.create(&draft)?, &CAPACITIES[is_late.into()..])?);
            Ok(())
        })
        .and_then(|()| {
            let lane = made.ok_or(Errno(libc::EIO))?;
            lane.owner().store(process::pid(), Relaxed);
            crate::flight::adopt(process, &lane);
            sys::rename(&folder.path(&draft), &folder.path(&lane_name(number, shared::LANE)))?;
            Ok(lane)
        })
        .inspect_err(|_| sys::remove(&folder.path(&draft)))?;
        process.lanes.fetch_add(1, Relaxed);
        if crate::options() & builtin::SYNC != 0 {
            with_descriptor(&mut || folder.open(".", libc::O_RDONLY)?.sync())?;
        }
        control.lanes_ready.fetch_add(1, Release);
        // Once the recorder has mapped the lane, nothing that happens to the folder can lose it.
        control.ring_doorbell();
        // SAFETY: the file is new, and the lane keeps its mapping for as long as the producer.
        let producer = unsafe { Producer::new(lane.ring()) };
        Ok(Lane { number, producer, file: lane, stalled: 0 })
    }

    fn prepare(file: &File, capacities: &[usize]) -> Result<LaneFile, Errno> {
        let mut allocated = Ok(());
        for &capacity in capacities {
            allocated = file.allocate(LaneFile::size_for(capacity));
            if allocated.is_ok() {
                break;
            }
            file.truncate()?;
        }
        allocated?;
        // Where the file system has no locks, the recorder goes by the pid alone.
        let _ = file.try_lock(libc::LOCK_EX);
        LaneFile::map(file, true)
    }

    #[inline(always)]
    pub fn position(&self) -> u32 {
        self.producer.position()
    }

    /// Writes a record, however long it takes to find room.
    #[inline(always)]
    pub fn push(
        &mut self,
        process: &Process,
        kind: u16,
        phase: Phase,
        stamp: Stamp,
        payload: &(impl Payload + ?Sized),
    ) -> Result<(), Errno> {
        let before = self.producer.position();
        while let Err(error) = self.producer.push(kind, phase, stamp, payload) {
            self.make_room(process, error)?;
        }
        self.file.prefetch(self.producer.position().wrapping_add(PREFETCH_BYTES));
        if (before ^ self.producer.position()) >= DOORBELL_BYTES {
            process.control.ring_doorbell();
        }
        Ok(())
    }

    #[cold]
    fn make_room(&mut self, process: &Process, error: PushError) -> Result<(), Errno> {
        if error != PushError::Full {
            return Err(Errno(libc::EMSGSIZE));
        }
        let start = clock::nanoseconds();
        // SAFETY: this end releases bytes only once the recorder is known to be gone.
        let ring = || unsafe { Consumer::new(self.file.ring()) };
        let tail = ring().position();
        process.control.ring_doorbell();
        // The recorder may have made room since the push failed, which leaves nothing to wait for.
        for nap in 0..NAPS_BETWEEN_CHECKS {
            if ring().position() != tail || ring().waiting() == 0 {
                break;
            }
            if !process.control.is_recording() {
                return Err(Errno(libc::ECANCELED));
            }
            if nap == 0 && !has_recorder(process) {
                if process.control.log_only.load(Relaxed) != 0 {
                    process.control.finish();
                    return Err(Errno(libc::ECANCELED));
                }
                if process.control.flight.is_on() {
                    crate::flight::spill(process, self.number, &self.file)?;
                } else {
                    with_descriptor(&mut || self.spill(process, &mut ring()))?;
                }
                break;
            }
            sys::sleep(NAP_NANOSECONDS);
        }
        self.stalled += clock::nanoseconds() - start;
        Ok(())
    }

    fn spill(&self, process: &Process, ring: &mut Consumer<Memory>) -> Result<(), Errno> {
        let (_turn, flags) = (Turn::take(), libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND);
        let file = process.folder.open(&lane_name(self.number, shared::SPILL), flags)?;
        let sync = crate::options() & builtin::SYNC != 0;
        let sink = &mut |bytes: &[u8]| {
            file.append(bytes)?;
            if sync { file.sync() } else { Ok(()) }
        };
        let clock = shared::clock_fact(process.control.clock());
        chunk::write(ChunkHeader::new(ChunkKind::FACTS), &clock, sink)?;
        chunk::drain(ring, self.number, sink)
    }
}

/// Threads take turns to open files, because the program may have few descriptors to spare.
struct Turn;

/// Odd while a thread has its turn.
static TURNS: AtomicU32 = AtomicU32::new(0);

impl Turn {
    /// It goes ahead if one turn lasts a second: that may be of a thread which a fork left behind.
    fn take() -> Turn {
        let (mut seen, mut since) = (0, 0);
        while let now = TURNS.fetch_or(1, Acquire)
            && now % 2 == 1
        {
            if core::mem::replace(&mut seen, now) != now {
                since = clock::nanoseconds();
            } else if clock::nanoseconds() - since > 1_000_000_000 {
                break;
            }
            sys::wait(&TURNS, now, 100_000_000);
        }
        Turn
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = TURNS.fetch_update(Release, Relaxed, |now| Some((now | 1).wrapping_add(1)));
        sys::wake(&TURNS);
    }
}

fn has_recorder(process: &Process) -> bool {
    let _turn = Turn::take();
    // The lock cannot be tested with no descriptor to spare, or on a file system without locks.
    let by_pid = |_| sys::is_running(process.control.recorder.load(Relaxed));
    process.folder.is_locked(shared::CONTROL).unwrap_or_else(by_pid)
}
