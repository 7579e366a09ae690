//! What a chunk's header says of its records, so that a reader can pass over them unread.

use gputape_core::chunk::{ChunkHeader, ChunkKind};

/// What a record means for the names in later calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// It may make, change or end an object, so every reader needs it.
    Lasting,
    Passing,
    /// The entry of a command. A reader need only count its event and its launch.
    Command {
        makes_event: bool,
        is_launch: bool,
    },
}

/// Calls that a reader has passed over, and the events and launches that they made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub calls: u64,
    pub events: u64,
    /// This is 0 unless the tape [counts launches](crate::Tape::counts_launches).
    pub launches: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.calls += other.calls;
        self.events += other.events;
        self.launches += other.launches;
    }
}

impl Tally {
    /// Puts it in the upper halves of a span's key.
    pub(crate) fn mark(self, header: &mut ChunkHeader, is_passing: bool) {
        header.key[0] |= (self.calls + 1) << 32;
        if is_passing && self.calls != 0 {
            header.key[1] |= (self.events + 1) << 32;
        }
    }

    /// How many calls start in a span, if its writer counted them.
    pub(crate) fn calls_in(header: &ChunkHeader) -> Option<u64> {
        (header.key[0] >> 32).checked_sub(1).filter(|_| header.kind == ChunkKind::RECORDS)
    }

    /// The tally of a span that has calls, and no lasting record.
    pub(crate) fn of_passing(header: &ChunkHeader) -> Option<Tally> {
        Some(Tally {
            calls: Self::calls_in(header)?,
            events: (header.key[1] >> 32).checked_sub(1)?,
            launches: 0,
        })
    }
}

/// What names a span in a [`ChunkKind::LAUNCHES`], wherever in the file the span lies.
pub(crate) fn span_name(header: &ChunkHeader) -> [u64; 2] {
    [header.ticket, u64::from(header.lane) << 32 | u64::from(positions(header)[0])]
}

/// Where a span starts and ends in its ring.
pub(crate) fn positions(header: &ChunkHeader) -> [u32; 2] {
    header.key.map(|word| word as u32)
}
