//! What a recording lacks, where no lane can say so: between `vfork` and `exec`, in a process that
//! can no longer open the recording's folder, or when it may have to be taken back.
//!
//! It is a small table in the memory that all processes share. Nothing here allocates, locks or
//! makes a system call.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering::*};

use crate::process::Process;

const TEXT_LEN: usize = 248;

#[repr(C)]
pub struct Missed {
    /// How many slots have been handed out, which may be more than there are.
    taken: AtomicU32,
    /// How many entries found no slot.
    others: AtomicU32,
    slots: [Slot; 12],
}

#[repr(C)]
struct Slot {
    /// How many entries have this text, and have not been taken back.
    count: AtomicU32,
    /// 0 until the text is whole.
    len: AtomicU32,
    text: [AtomicU8; TEXT_LEN],
}

impl Slot {
    fn text(&self) -> impl Iterator<Item = u8> {
        self.text.iter().take(self.len.load(Acquire) as usize).map(|byte| byte.load(Relaxed))
    }
}

impl Missed {
    /// Each thing that is lacking, as the end of "the tape lacks …".
    pub fn list(&self) -> Vec<Vec<u8>> {
        let slots = self.slots.iter().filter(|slot| slot.count.load(Acquire) != 0);
        let others = b"the calls of further processes that could not be recorded";
        let others = (self.others.load(Relaxed) != 0).then(|| others.to_vec());
        slots.map(|slot| slot.text().collect()).chain(others).collect()
    }
}

/// One use of a text.
pub struct Entry {
    count: &'static AtomicU32,
    is_ours: AtomicBool,
}

impl Entry {
    pub fn take_back(&self) {
        if self.is_ours.swap(false, Relaxed) {
            self.count.fetch_sub(1, Relaxed);
        }
    }

    pub(crate) fn disown(&self) {
        self.is_ours.store(false, Relaxed);
    }
}

/// Marks the tape as incomplete, because it lacks what `parts` say together.
pub fn add(parts: &[&[u8]]) -> Option<Entry> {
    let missed = &Process::get()?.control.missed;
    let text = || parts.iter().copied().flatten().copied().take(TEXT_LEN);
    let fresh = || {
        let slot = missed.slots.get(missed.taken.fetch_add(1, Relaxed) as usize)?;
        let len = slot.text.iter().zip(text()).map(|(to, byte)| to.store(byte, Relaxed)).count();
        slot.len.store(len as u32, Release);
        Some(slot)
    };
    let slot = missed.slots.iter().find(|slot| slot.text().eq(text())).or_else(fresh);
    let count = slot.map_or(&missed.others, |slot| &slot.count);
    count.fetch_add(1, Release);
    Some(Entry { count, is_ours: true.into() })
}
