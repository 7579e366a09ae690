//! The ring as a flight recorder: it keeps the newest records, and counts those that it drops.

use crate::builtin;
use crate::chunk::{self, ChunkHeader};
use crate::record::{self, Payload, Phase, Record, Records, Stamp, Values, Words};
use crate::ring::{self, Consumer, Memory, Producer, PushError};

/// A ring that makes room by dropping its oldest records.
///
/// Writing moves both ends of the ring, so one value owns both. To drain it from another thread or
/// an interrupt, put it behind a lock.
///
/// ```
/// use gputape_core::flight::FlightRecorder;
/// use gputape_core::record::{Phase, Stamp, Words};
///
/// let mut memory = [0u64; 64];
/// let mut ring = FlightRecorder::new(&mut memory).unwrap();
/// for ticket in 0..100 {
///     ring.push(0x8000, Phase::Note, Stamp { ticket, time: 0 }, &Words([7])).unwrap();
/// }
/// assert_eq!(ring.dropped(), 92);
/// assert!(ring.records().map(|record| record.stamp.ticket).eq(92..100));
///
/// let mut tape = Vec::new();
/// ring.drain(0, &mut |bytes| Ok::<_, ()>(tape.extend_from_slice(bytes))).unwrap();
/// assert_eq!(ring.records().count(), 0);
/// ```
#[derive(Debug)]
pub struct FlightRecorder<'a> {
    producer: Producer<Memory<'a>>,
    consumer: Consumer<Memory<'a>>,
    dropped: u64,
    /// How many of those a tape has been told of.
    reported: u64,
    /// The stamp of the last record dropped.
    lost_at: Stamp,
    /// The fields of the last thread note that left the ring.
    thread: [u64; 3],
    /// The bytes drained so far. A reader expects each chunk of a lane to start where the last ended.
    position: u32,
}

impl<'a> FlightRecorder<'a> {
    /// Makes an empty one in `memory`, or returns `None` if that is shorter than 320 bytes.
    pub fn new(memory: &'a mut [u64]) -> Option<Self> {
        let (producer, consumer) = ring::split(memory)?;
        let lost_at = Stamp::default();
        Some(Self {
            producer,
            consumer,
            dropped: 0,
            reported: 0,
            lost_at,
            thread: [0; 3],
            position: 0,
        })
    }

    /// Writes one record. The only error is [`PushError::TooLong`], which drops nothing.
    pub fn push(
        &mut self,
        kind: u16,
        phase: Phase,
        stamp: Stamp,
        payload: &(impl Payload + ?Sized),
    ) -> Result<(), PushError> {
        loop {
            match self.producer.push(kind, phase, stamp, payload) {
                Err(PushError::Full) => self.drop_oldest(),
                outcome => return outcome,
            }
        }
    }

    fn drop_oldest(&mut self) {
        let span = self.consumer.read();
        let mut records = Records::new(span);
        if let Some(Ok(record)) = records.next() {
            self.dropped += 1;
            self.lost_at = record.stamp;
            self.thread = thread_of(record).unwrap_or(self.thread);
        }
        self.consumer.release(span.len() - records.rest().len());
    }

    /// How many records have been dropped in all.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// The records that it holds, oldest first.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.consumer.spans().into_iter().flat_map(Records::new).flatten()
    }

    /// Moves what it holds to `sink`, as chunks of lane `lane`. If records were dropped since the last
    /// time, a note comes first that says how many, and `gputape info` repeats it.
    ///
    /// Room is given back only after `sink` has taken the bytes, so an error loses nothing.
    pub fn drain<E>(
        &mut self,
        lane: u32,
        sink: &mut dyn FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.dropped != self.reported {
            let mut buffer = [0; 192];
            let notes = self.notes_of_loss(&mut buffer);
            send(lane, &mut self.position, notes, sink)?;
            self.reported = self.dropped;
        }
        while let span @ [_, ..] = self.consumer.read() {
            send(lane, &mut self.position, span, sink)?;
            let threads = Records::new(span).flatten().filter_map(thread_of);
            self.thread = threads.last().unwrap_or(self.thread);
            self.consumer.release(span.len());
        }
        Ok(())
    }

    /// The thread note may have been dropped too. It also keeps a reader from pairing an entry from
    /// before the loss with an exit from after it.
    fn notes_of_loss<'b>(&self, buffer: &'b mut [u8]) -> &'b [u8] {
        const DIGITS: usize = 20;
        let mut text =
            *b"                     of its older records, which a flight recorder dropped";
        let (mut start, mut left) = (DIGITS, self.dropped - self.reported);
        while left != 0 {
            start -= 1;
            (text[start], left) = (b'0' + (left % 10) as u8, left / 10);
        }
        let (thread, what) = (Words(self.thread), [record::Value::from(&text[start..])]);
        let middle = record::encoded_len(&thread);
        let end = middle + record::encoded_len(&what);
        record::encode(
            &mut buffer[..middle],
            builtin::THREAD.id,
            Phase::Note,
            self.lost_at,
            &thread,
        );
        record::encode(
            &mut buffer[middle..end],
            builtin::UNRECORDED.id,
            Phase::Note,
            self.lost_at,
            &what,
        );
        &buffer[..end]
    }
}

fn thread_of(record: Record) -> Option<[u64; 3]> {
    let mut values = Values::new(record.payload);
    (record.kind == builtin::THREAD.id).then(|| [(); 3].map(|()| values.word().unwrap_or(0)))
}

fn send<E>(
    lane: u32,
    position: &mut u32,
    span: &[u8],
    sink: &mut dyn FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    chunk::write(ChunkHeader::for_span(lane, *position, span), span, sink)?;
    *position = position.wrapping_add(span.len() as u32);
    Ok(())
}
