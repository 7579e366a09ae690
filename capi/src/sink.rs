//! Where a tape goes, and its start and end.

use core::ffi::{c_char, c_int, c_void};

use gputape_core::file;

use crate::kind::{self, CKind, Schema};
use crate::{INVALID, SINK_FAILED, items, status};

#[repr(C)]
pub struct Sink {
    write: Option<unsafe extern "C" fn(*mut c_void, *const u8, usize) -> c_int>,
    context: *mut c_void,
}

type Outcome = Result<(), c_int>;

impl Sink {
    pub fn with(
        sink: Option<&Sink>,
        work: impl FnOnce(&mut dyn FnMut(&[u8]) -> Outcome) -> Outcome,
    ) -> c_int {
        let Some(&Sink { write: Some(write), context }) = sink else { return INVALID };
        // SAFETY: a sink comes only from C, with the context that its function takes.
        let mut send = |bytes: &[u8]| match unsafe { write(context, bytes.as_ptr(), bytes.len()) } {
            0 => Ok(()),
            _ => Err(SINK_FAILED),
        };
        status(|| work(&mut send))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputape_start(
    sink: Option<&Sink>,
    kinds: *const Option<&CKind>,
    count: usize,
    more: *const c_char,
) -> c_int {
    Sink::with(sink, |sink| {
        // SAFETY: the caller's promise.
        let (kinds, more) = unsafe { (items(kinds, count)?, kind::text(more)?) };
        file::start(&[&Schema::check(kinds)?, &more, &"\n"], sink)
    })
}

#[unsafe(no_mangle)]
extern "C" fn gputape_clock(sink: Option<&Sink>, ticks: u64, nanoseconds: u64) -> c_int {
    Sink::with(sink, |sink| file::clock(ticks, nanoseconds, sink))
}

#[unsafe(no_mangle)]
extern "C" fn gputape_finish(sink: Option<&Sink>) -> c_int {
    Sink::with(sink, |sink| file::finish(sink))
}
