//! A ring of either mode, whose state lies at the start of the caller's memory.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use gputape_core::flight::FlightRecorder;
use gputape_core::record::{Payload, Phase, Stamp, Words};
use gputape_core::ring::{self, Consumer, Memory, Producer, PushError};
use gputape_core::{builtin, chunk};

use crate::kind::{CKind, CValue};
use crate::sink::Sink;
use crate::{FULL, INVALID, TOO_LONG, items, status};

/// With the ring's own header, this is the 512 of `GPUTAPE_RING_SIZE`.
const STATE_LEN: usize = 256;
const _: () = assert!(size_of::<Ring>() <= STATE_LEN && align_of::<Ring>() <= 8);

type Wait = Option<unsafe extern "C" fn(*mut c_void)>;

/// The header says who may use which cell when.
enum Ring {
    Waiting {
        producer: UnsafeCell<Producer<Memory<'static>>>,
        consumer: UnsafeCell<Consumer<Memory<'static>>>,
        wait: Wait,
        context: *mut c_void,
    },
    Flight(UnsafeCell<FlightRecorder<'static>>),
}

impl Ring {
    /// # Safety
    /// `memory` is null, or has `size` bytes that are the ring's from now on.
    unsafe fn place(
        memory: *mut Ring,
        size: usize,
        make: impl FnOnce(&'static mut [u64]) -> Option<Ring>,
    ) -> *mut Ring {
        if memory.is_null() || !memory.addr().is_multiple_of(8) || size < STATE_LEN {
            return null_mut();
        }
        // SAFETY: the caller's promise, and the checks above.
        unsafe {
            let words = memory.byte_add(STATE_LEN).cast::<u64>();
            let rest = core::slice::from_raw_parts_mut(words, (size - STATE_LEN) / 8);
            let Some(ring) = make(rest) else { return null_mut() };
            memory.write(ring);
        }
        memory
    }

    /// # Safety
    /// This thread is the ring's only writer.
    unsafe fn push(
        &self,
        kind: u16,
        phase: Phase,
        stamp: Stamp,
        payload: &impl Payload,
    ) -> Result<(), c_int> {
        // SAFETY: the caller's promise, and `wait` came with its context.
        let pushed = unsafe {
            match self {
                Ring::Flight(ring) => (*ring.get()).push(kind, phase, stamp, payload),
                Ring::Waiting { producer, wait: None, .. } => {
                    (*producer.get()).push(kind, phase, stamp, payload)
                }
                Ring::Waiting { producer, wait: Some(wait), context, .. } => {
                    (*producer.get()).push_waiting(kind, phase, stamp, payload, || wait(*context))
                }
            }
        };
        pushed.map_err(|error| if error == PushError::Full { FULL } else { TOO_LONG })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputape_ring_init(
    memory: *mut Ring,
    size: usize,
    wait: Wait,
    context: *mut c_void,
) -> *mut Ring {
    let make = |memory| {
        let (producer, consumer) = ring::split(memory)?;
        Some(Ring::Waiting { producer: producer.into(), consumer: consumer.into(), wait, context })
    };
    // SAFETY: the caller's promise.
    unsafe { Ring::place(memory, size, make) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputape_flight_init(memory: *mut Ring, size: usize) -> *mut Ring {
    // SAFETY: the caller's promise.
    unsafe {
        Ring::place(memory, size, |memory| Some(Ring::Flight(FlightRecorder::new(memory)?.into())))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputape_write(
    ring: Option<&Ring>,
    kind: Option<&CKind>,
    phase: u32,
    stamp: Stamp,
    values: *const CValue,
    count: usize,
) -> c_int {
    status(|| {
        let (ring, kind) = ring.zip(kind).ok_or(INVALID)?;
        let phase = *[Phase::Note, Phase::Entry, Phase::Exit].get(phase as usize).ok_or(INVALID)?;
        // SAFETY: the caller's promise.
        unsafe { ring.push(kind.id()?, phase, stamp, &kind.payload(phase, items(values, count)?)?) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputape_thread(
    ring: Option<&Ring>,
    stamp: Stamp,
    pid: u32,
    tid: u32,
) -> c_int {
    let fields = Words([pid, pid, tid].map(u64::from));
    // SAFETY: the caller's promise.
    status(|| unsafe { ring.ok_or(INVALID)?.push(builtin::THREAD.id, Phase::Note, stamp, &fields) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputape_dropped(ring: Option<&Ring>) -> u64 {
    match ring {
        // SAFETY: one thread at a time uses a flight recorder.
        Some(Ring::Flight(ring)) => unsafe { (*ring.get()).dropped() },
        _ => 0,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputape_drain(sink: Option<&Sink>, ring: Option<&Ring>, lane: u32) -> c_int {
    // SAFETY: the caller is the only one that drains this ring.
    Sink::with(sink, |sink| unsafe {
        match ring.ok_or(INVALID)? {
            Ring::Flight(ring) => (*ring.get()).drain(lane, sink),
            Ring::Waiting { consumer, .. } => chunk::drain(&mut *consumer.get(), lane, sink),
        }
    })
}
