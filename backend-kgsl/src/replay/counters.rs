//! Performance counters, and the times that the driver writes to a profiling buffer.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use gputape_tape::text;
use zerocopy::FromBytes;

use super::device::{Device, Mapping};
use crate::model::Submission;
use crate::uapi::*;

/// The groups whose registers a process may take: the name, the id, and how many countables Mesa 25.2
/// knows on Adreno 5xx, 6xx and 7xx. The driver itself takes any number.
pub const GROUPS: [(&str, u32, [u32; 3]); 28] = [
    ("CP", 0x0, [31, 50, 81]),
    ("RBBM", 0x1, [14, 14, 14]),
    ("PC", 0x2, [37, 42, 52]),
    ("VFD", 0x3, [31, 23, 25]),
    ("HLSQ", 0x4, [15, 21, 58]),
    ("VPC", 0x5, [17, 28, 44]),
    ("TSE", 0x6, [19, 20, 20]),
    ("RAS", 0x7, [10, 13, 30]),
    ("UCHE", 0x8, [31, 40, 59]),
    ("TP", 0x9, [42, 57, 133]),
    ("SP", 0xa, [65, 85, 151]),
    ("RB", 0xb, [30, 48, 54]),
    ("VSC", 0x17, [4, 5, 5]),
    ("CCU", 0x18, [26, 29, 23]),
    ("LRZ", 0x19, [19, 28, 28]),
    ("CMP", 0x1a, [24, 40, 50]),
    ("UFC", 0x2b, [0, 0, 58]),
    ("BV_CP", 0x2c, [0, 0, 81]),
    ("BV_PC", 0x2d, [0, 0, 52]),
    ("BV_VFD", 0x2e, [0, 0, 25]),
    ("BV_VPC", 0x2f, [0, 0, 44]),
    ("BV_TP", 0x30, [0, 0, 133]),
    ("BV_SP", 0x31, [0, 0, 151]),
    ("BV_UFC", 0x32, [0, 0, 58]),
    ("BV_TSE", 0x33, [0, 0, 20]),
    ("BV_RAS", 0x34, [0, 0, 30]),
    ("BV_LRZ", 0x35, [0, 0, 28]),
    ("BV_HLSQ", 0x36, [0, 0, 58]),
];

/// More than any group has.
const MOST_REGISTERS: u32 = 64;

/// What a query gives for a register that is free.
const NOT_USED: u32 = u32::MAX;
/// The most counters that one read takes.
const MAX_READ: usize = 100;

/// Something that a register of a group can be set to count.
#[derive(Clone, Copy)]
pub struct Countable {
    pub group: u32,
    pub index: u32,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum CounterError {
    #[error("it is not permitted; as root, write 1 to /sys/class/kgsl/kgsl-3d0/perfcounter")]
    NotPermitted,
    #[error("all the registers of its group are taken")]
    Busy,
    #[error("this GPU has no such {0}")]
    NoSuch(&'static str),
    #[error("this GPU has no such countable; its group has {0}, counted from 0")]
    NoSuchCountable(u32),
    #[error("{}", text::cause(.0))]
    Other(Rc<io::Error>),
}

/// `invalid` is what the request names.
fn explain(error: io::Error, invalid: &'static str) -> CounterError {
    match error.raw_os_error() {
        Some(libc::EPERM) => CounterError::NotPermitted,
        Some(libc::EBUSY) => CounterError::Busy,
        Some(libc::EINVAL) => CounterError::NoSuch(invalid),
        _ => CounterError::Other(error.into()),
    }
}

impl Device {
    pub fn free_registers(&self, groupid: u32) -> Result<usize, CounterError> {
        let mut held = [0u32; MOST_REGISTERS as usize];
        let (countables, count) = (held.as_mut_ptr() as u64, held.len() as u32);
        let request = CounterQuery { groupid, countables, count, ..Default::default() };
        // SAFETY: it points to the list, with its length.
        let answer = unsafe { self.ask(Ioctl::PERFCOUNTER_QUERY, request) };
        let registers = answer.map_err(|error| explain(error, "group"))?.max_counters as usize;
        Ok(held.iter().take(registers).filter(|&&it| it == NOT_USED).count())
    }

    /// How many countables a group has on this GPU, if that is known.
    pub fn countables(&self, group: u32) -> Option<u32> {
        let generation = self.gpu().ok()?.generation()?.number();
        let (.., counts) = GROUPS.iter().find(|it| it.1 == group)?;
        counts.get(generation.checked_sub(5)? as usize).copied()
    }

    pub fn get_counter(&self, countable: Countable) -> Result<(), CounterError> {
        match self.countables(countable.group).filter(|&count| countable.index >= count) {
            Some(count) => Err(CounterError::NoSuchCountable(count)),
            None => self.take_register(countable).map(drop),
        }
    }

    /// Returns the register that the driver has picked.
    fn take_register(&self, Countable { group, index }: Countable) -> Result<u32, CounterError> {
        let request = CounterGet { groupid: group, countable: index, ..Default::default() };
        let answer = self.plain(Ioctl::PERFCOUNTER_GET, request);
        answer.map(|it| it.offset).map_err(|it| explain(it, "countable"))
    }

    /// Returns whether it got the register that recorded commands name. The driver picks a free one,
    /// so other countables take each wrong one for a moment.
    pub(super) fn get_counter_in(
        &self,
        wanted: Countable,
        register: u32,
    ) -> Result<bool, CounterError> {
        let mut others = (0..MOST_REGISTERS).filter(|&index| index != wanted.index);
        let mut fillers = Vec::new();
        let is_there = loop {
            if self.take_register(wanted).is_ok_and(|got| got == register) {
                break true;
            }
            self.put_counter(wanted);
            let filler = others.next().map(|index| Countable { index, ..wanted });
            let Some(filler) = filler.filter(|&it| self.take_register(it).is_ok()) else {
                break false;
            };
            fillers.push(filler);
        };
        fillers.into_iter().for_each(|filler| self.put_counter(filler));
        if is_there { Ok(true) } else { self.take_register(wanted).map(|_| false) }
    }

    pub fn put_counter(&self, Countable { group, index }: Countable) {
        let request = CounterPut { groupid: group, countable: index, ..Default::default() };
        let _ = self.plain(Ioctl::PERFCOUNTER_PUT, request);
    }

    /// One that has no register reads as 0, so get each first.
    pub fn read_counters(&self, countables: &[Countable]) -> Result<Vec<u64>, CounterError> {
        let entry =
            |it: &Countable| CounterValue { groupid: it.group, countable: it.index, value: 0 };
        let mut entries: Vec<_> = countables.iter().map(entry).collect();
        for list in entries.chunks_mut(MAX_READ) {
            let (reads, count) = (list.as_mut_ptr() as u64, list.len() as u32);
            // SAFETY: it points to the list, with its length.
            unsafe {
                self.ask(
                    Ioctl::PERFCOUNTER_READ,
                    CounterRead { reads, count, ..Default::default() },
                )
            }
            .map_err(|error| explain(error, "group"))?;
        }
        Ok(entries.iter().map(|entry| entry.value).collect())
    }
}

/// Profiling buffers of the replay's own, which it hands out in turn.
pub(super) struct Timer {
    id: u32,
    mapping: Mapping,
    next: u64,
}

const SLOT: u64 = 64;
const SLOTS: u64 = 1024;

impl Timer {
    /// Its GPU address is that of its mapping, so it takes none that the tape's objects need.
    pub fn new(device: &Device) -> io::Result<Timer> {
        let flags = memory_flags::USE_CPU_MAP as u32;
        let request = AllocateId { flags, size: SLOT * SLOTS, ..Default::default() };
        let made = device.plain(Ioctl::GPUMEM_ALLOC_ID, request)?;
        Ok(Timer { id: made.id, mapping: device.map(made.id, made.mmapsize, 0)?, next: 0 })
    }

    /// Gives a submission that has none a profiling buffer, and returns its offset.
    pub fn add_to(&mut self, work: &mut Submission) -> u64 {
        let (offset, size) = (self.next % SLOTS * SLOT, size_of::<ProfilingBuffer>() as u64);
        self.next += 1;
        self.slot(offset).fill(0);
        let (gpuaddr, flags) =
            (self.mapping.address() + offset, list_flags::MEMOBJ | list_flags::PROFILE);
        work.objects.retain(|entry| entry.flags & list_flags::PROFILE == 0);
        work.objects.push(CommandObject { gpuaddr, size, flags, id: self.id, offset });
        work.flags |= submit_flags::PROFILING | if work.is_old { submit_flags::MEMLIST } else { 0 };
        offset
    }

    pub fn slot(&mut self, offset: u64) -> &mut [u8] {
        // SAFETY: the mapping is alive, and the driver writes a slot only while its submission runs.
        let all = unsafe { self.mapping.bytes().as_mut() };
        &mut all[offset as usize..][..size_of::<ProfilingBuffer>()]
    }
}

/// The times in a profiling buffer, in nanoseconds. Its ticks are the always-on counter's, at 19.2 MHz.
pub(super) fn span(buffer: &[u8]) -> Option<Range<u64>> {
    let times = ProfilingBuffer::read_from_bytes(buffer).ok()?;
    let ticks = times.gpu_ticks_retired.checked_sub(times.gpu_ticks_submitted)?;
    let nanoseconds = |ticks: u64| (u128::from(ticks) * 625 / 12) as u64;
    let start = nanoseconds(times.gpu_ticks_submitted);
    (start != 0).then(|| start..start.saturating_add(nanoseconds(ticks)))
}
