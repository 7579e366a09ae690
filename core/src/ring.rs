//! A lock-free ring of records with one producer and one consumer, over the caller's memory.
//!
//! # The shared-memory contract
//! The memory holds `head` (a `u32` at byte 0), `tail` (a `u32` at byte 128), and, from byte 256,
//! data whose size is a power of two. Zeroed memory is an empty ring.
//!
//! - `head` and `tail` count bytes and wrap at 2³². The bytes from `tail` to `head` belong to the
//!   consumer, and the rest to the producer.
//! - The producer writes a whole record, then publishes it with one release store of `head`. A
//!   producer that dies at any moment therefore leaves only whole records.
//! - The consumer moves `tail` only when it has put the bytes somewhere else.
//! - A record never wraps: padding fills the end of the data when the record would not fit there.
//! - Neither side trusts the other's counter to stay within the memory.

use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering};

use crate::record::{self, ALIGN, Payload, Phase, Stamp};

/// The bytes at the start of a ring's memory that hold its counters.
pub const HEADER_LEN: usize = 256;

const MIN_CAPACITY: usize = 64;
const MAX_CAPACITY: usize = 1 << 30;

/// Makes an empty ring in `memory`, or returns `None` if that is shorter than 320 bytes.
///
/// ```
/// use gputape_core::ring::{self, HEADER_LEN};
///
/// let mut memory = [0u64; (HEADER_LEN + 4096) / 8];
/// let (producer, consumer) = ring::split(&mut memory).unwrap();
/// assert_eq!((producer.position(), consumer.waiting()), (0, 0));
/// ```
pub fn split(memory: &mut [u64]) -> Option<(Producer<Memory<'_>>, Consumer<Memory<'_>>)> {
    memory.get_mut(..HEADER_LEN / 8)?.fill(0);
    let len = size_of_val(memory);
    // SAFETY: the memory is aligned, is borrowed for as long as the ring lives, and gets one
    // producer and one consumer.
    unsafe {
        let memory = Memory::from_raw(NonNull::from(memory).cast(), len)?;
        Some((Producer::new(memory), Consumer::new(memory)))
    }
}

/// One of a ring's two counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Where the producer writes next.
    Head,
    /// Where the consumer reads next.
    Tail,
}

/// Where a ring keeps its counters and data. [`Memory`] is the usual one.
///
/// # Safety
/// `capacity` is a constant power of two from 64 to 2³⁰. `load` and `store` are atomic, with the
/// ordering asked for. `bytes` points to `len` valid bytes whenever `offset + len <= capacity`.
pub unsafe trait Storage {
    /// The size of the data in bytes.
    fn capacity(&self) -> u32;
    /// Reads a counter.
    fn load(&self, counter: Counter, order: Ordering) -> u32;
    /// Writes a counter.
    fn store(&self, counter: Counter, value: u32, order: Ordering);
    /// Points to data that the caller is about to read, or to write if `write` is set.
    fn bytes(&self, offset: u32, len: u32, write: bool) -> *mut u8;
}

/// A ring's storage in one piece of memory, which processes may share.
///
/// ```
/// use core::ptr::NonNull;
/// use gputape_core::ring::{Memory, Storage};
///
/// let mut shared = [0u64; 200];
/// // SAFETY: the array is aligned, and outlives the result.
/// let memory = unsafe { Memory::from_raw(NonNull::from(&mut shared).cast(), 1600) }.unwrap();
/// assert_eq!(memory.capacity(), 1024);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Memory<'a> {
    start: NonNull<u8>,
    capacity: u32,
    life: PhantomData<&'a mut [u8]>,
}

// SAFETY: the counters are atomic, and they decide which thread may touch each data byte.
unsafe impl Send for Memory<'_> {}

impl Memory<'_> {
    /// Uses the ring that is already at `start`. Returns `None` if `len` is too short for one.
    ///
    /// # Safety
    /// `start` is aligned to 8 and is valid for `len` bytes for as long as the result is used.
    pub unsafe fn from_raw(start: NonNull<u8>, len: usize) -> Option<Self> {
        let room = len.checked_sub(HEADER_LEN).filter(|&room| room >= MIN_CAPACITY)?;
        let capacity = 1 << room.min(MAX_CAPACITY).ilog2();
        Some(Memory { start, capacity, life: PhantomData })
    }

    #[inline]
    fn counter(&self, counter: Counter) -> &AtomicU32 {
        let offset = if counter == Counter::Head { 0 } else { HEADER_LEN / 2 };
        // SAFETY: both offsets are aligned, lie in the header, and are only accessed atomically.
        unsafe { self.start.add(offset).cast().as_ref() }
    }
}

// SAFETY: `from_raw` chose a capacity that fits in the memory behind the header.
unsafe impl Storage for Memory<'_> {
    #[inline]
    fn capacity(&self) -> u32 {
        self.capacity
    }

    #[inline]
    fn load(&self, counter: Counter, order: Ordering) -> u32 {
        self.counter(counter).load(order)
    }

    #[inline]
    fn store(&self, counter: Counter, value: u32, order: Ordering) {
        self.counter(counter).store(value, order);
    }

    #[inline]
    fn bytes(&self, offset: u32, _len: u32, _write: bool) -> *mut u8 {
        self.start.as_ptr().wrapping_add(HEADER_LEN + offset as usize)
    }
}

/// Why a record was not written. The ring is as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PushError {
    /// There is no room until the consumer releases some.
    Full,
    /// The record is longer than half the ring, so there may never be room.
    TooLong,
}

impl core::fmt::Display for PushError {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(match self {
            PushError::Full => "the ring is full",
            PushError::TooLong => "the record is longer than half the ring",
        })
    }
}

impl core::error::Error for PushError {}

/// The writing end of a ring.
///
/// ```
/// # use gputape_core::record::{Phase, Records, Stamp, Words};
/// # let mut memory = [0u64; 40];
/// # let (mut producer, mut consumer) = gputape_core::ring::split(&mut memory).unwrap();
/// let mut push = || producer.push(0x8000, Phase::Note, Stamp::default(), &Words([1]));
/// // This ring holds 64 bytes, and each of these records takes 32.
/// assert_eq!([push(), push(), push()], [Ok(()), Ok(()), Err(gputape_core::ring::PushError::Full)]);
/// ```
#[derive(Debug)]
pub struct Producer<S> {
    storage: S,
    head: u32,
    /// A recent `tail`, so that most records do not touch the consumer's cache line.
    tail: u32,
}

impl<S: Storage> Producer<S> {
    /// Takes up writing where the ring's last producer stopped.
    ///
    /// # Safety
    /// No other producer uses the same ring while this one does.
    pub unsafe fn new(storage: S) -> Self {
        let head = storage.load(Counter::Head, Ordering::Acquire) & !(ALIGN as u32 - 1);
        let tail = storage.load(Counter::Tail, Ordering::Acquire);
        Producer { storage, head, tail }
    }

    /// The number of bytes written so far, wrapping at 2³².
    pub fn position(&self) -> u32 {
        self.head
    }

    /// Writes and publishes one record.
    #[inline(always)]
    pub fn push(
        &mut self,
        kind: u16,
        phase: Phase,
        stamp: Stamp,
        payload: &(impl Payload + ?Sized),
    ) -> Result<(), PushError> {
        let capacity = self.storage.capacity();
        let len = record::encoded_len(payload);
        if len > capacity as usize / 2 {
            return Err(PushError::TooLong);
        }
        let len = len as u32;
        let to_end = capacity - (self.head & (capacity - 1));
        let padding = if len > to_end { to_end } else { 0 };
        let most_used = capacity - (padding + len);
        if self.head.wrapping_sub(self.tail) > most_used {
            self.tail = self.storage.load(Counter::Tail, Ordering::Acquire);
            if self.head.wrapping_sub(self.tail) > most_used {
                return Err(PushError::Full);
            }
        }
        if padding != 0 {
            record::encode_padding(self.advance(padding));
        }
        record::encode(self.advance(len), kind, phase, stamp, payload);
        self.storage.store(Counter::Head, self.head, Ordering::Release);
        Ok(())
    }

    /// The same, but it calls `wait` for as long as the ring is full. That may sleep, or drain the ring.
    ///
    /// ```
    /// # use gputape_core::record::{Phase, Records, Stamp, Words};
    /// # let mut memory = [0u64; 40];
    /// # let (mut producer, mut consumer) = gputape_core::ring::split(&mut memory).unwrap();
    /// let mut sink = |_: &[u8]| Ok::<_, ()>(());
    /// for _ in 0..100 {
    ///     let make_room = || gputape_core::chunk::drain(&mut consumer, 0, &mut sink).unwrap();
    ///     producer.push_waiting(0x8000, Phase::Note, Stamp::default(), &Words([1]), make_room).unwrap();
    /// }
    /// ```
    pub fn push_waiting(
        &mut self,
        kind: u16,
        phase: Phase,
        stamp: Stamp,
        payload: &(impl Payload + ?Sized),
        mut wait: impl FnMut(),
    ) -> Result<(), PushError> {
        loop {
            match self.push(kind, phase, stamp, payload) {
                Err(PushError::Full) => wait(),
                outcome => return outcome,
            }
        }
    }

    #[inline]
    fn advance(&mut self, len: u32) -> &mut [u8] {
        let start = self.storage.bytes(self.head & (self.storage.capacity() - 1), len, true);
        self.head = self.head.wrapping_add(len);
        // SAFETY: `push` checked that these bytes end within the data and are not the consumer's.
        unsafe { core::slice::from_raw_parts_mut(start, len as usize) }
    }
}

/// The reading end of a ring.
///
/// ```
/// # use gputape_core::record::{Phase, Records, Stamp, Words};
/// # let mut memory = [0u64; 40];
/// # let (mut producer, mut consumer) = gputape_core::ring::split(&mut memory).unwrap();
/// producer.push(0x8000, Phase::Note, Stamp::default(), &Words([1])).unwrap();
/// let span = consumer.read();
/// assert_eq!(Records::new(span).count(), 1);
/// consumer.release(span.len());
/// assert_eq!(consumer.waiting(), 0);
/// ```
#[derive(Debug)]
pub struct Consumer<S> {
    storage: S,
    tail: u32,
}

impl<S: Storage> Consumer<S> {
    /// Takes up reading where the ring's last consumer stopped.
    ///
    /// # Safety
    /// No other consumer releases bytes of the same ring while this one is in use.
    pub unsafe fn new(storage: S) -> Self {
        let tail = storage.load(Counter::Tail, Ordering::Acquire);
        Consumer { storage, tail }
    }

    /// The number of bytes released so far, wrapping at 2³².
    pub fn position(&self) -> u32 {
        self.tail
    }

    /// The number of bytes that wait to be read.
    pub fn waiting(&self) -> usize {
        let head = self.storage.load(Counter::Head, Ordering::Acquire);
        head.wrapping_sub(self.tail).min(self.storage.capacity()) as usize
    }

    /// The oldest records, up to the end of the data. Walk them with [`record::Records`].
    pub fn read(&self) -> &[u8] {
        let offset = self.tail & (self.storage.capacity() - 1);
        let len = (self.waiting() as u32).min(self.storage.capacity() - offset);
        // SAFETY: the span ends within the data, and the producer leaves it alone until `release`,
        // which needs this borrow to have ended.
        unsafe { core::slice::from_raw_parts(self.storage.bytes(offset, len, false), len as usize) }
    }

    /// Everything that waits: what [`Consumer::read`] gives, then the rest, from the data's start.
    pub(crate) fn spans(&self) -> [&[u8]; 2] {
        let waiting = self.waiting();
        let first = self.read();
        let len = waiting.saturating_sub(first.len());
        // SAFETY: as in `read`.
        [first, unsafe {
            core::slice::from_raw_parts(self.storage.bytes(0, len as u32, false), len)
        }]
    }

    /// Gives the first `len` waiting bytes, which are whole records, back to the producer.
    pub fn release(&mut self, len: usize) {
        self.tail = self.tail.wrapping_add(len.min(self.waiting()) as u32);
        self.storage.store(Counter::Tail, self.tail, Ordering::Release);
    }
}
