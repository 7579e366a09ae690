//! Decides whether results are right. It uses no driver, clock or file.
//!
//! A [`Comparison`] looks at one result in one pass. A result that is wrong becomes a [`Suspect`], and
//! the [`Judge`] asks for more passes under other conditions until it can give each a [`Ruling`].
//! docs/replay.md states the rules.

mod elements;
mod gap;
mod learn;
pub mod numbers;
mod ruler;
mod sighting;
mod suspect;
#[cfg(test)]
mod tests;
mod tolerance;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use gputape_core::content::Hash;
use gputape_engine::{Conditions, Key};
use serde::Serialize;

pub use self::gap::{Bounds, Gap, WrongElement};
pub use self::learn::{LearnedPiece, Lesson};
pub use self::ruler::{Likeness, Ruler, excuse, mark};
pub use self::sighting::{Allowance, Comparison, Library, Look, Sighting, sum_of_values};
pub use self::suspect::Suspect;
pub use self::tolerance::{BadTolerance, Tolerance};

/// What fresh memory is poisoned with. As a number of any type, neither is likely to be a right result.
pub const POISON: [u8; 2] = [0xa5, 0x5a];

/// The fill of each pass. Only the recording's own device starts with the first.
const SCHEDULE: [Option<u8>; 13] = {
    let [one, other, zeros, ones] = [Some(POISON[0]), Some(POISON[1]), Some(0), Some(0xff)];
    [None, one, other, zeros, one, ones, zeros, other, one, other, zeros, ones, one]
};

/// So many of the schedule always run after a mismatch. The rest run while there is time.
const LEAST_PASSES: usize = 5;
/// So many run for a baseline, and where part of a result races, since the rest may be steady by chance.
const CAREFUL_PASSES: usize = 9;

/// The judge keeps no more bytes of wrong results than this. Further pieces are judged by their hashes.
pub const MAX_KEPT: usize = 2 << 30;
/// It keeps no more looks at a result from the runs of a loop.
const MAX_LOOKS: usize = 8;

/// What evidence there is besides the passes.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    pub tolerance: Option<Tolerance>,
    /// The passes run on the recorded device and driver, with the recorded kernels.
    pub is_own: bool,
    /// The engine can fill fresh memory.
    pub can_fill: bool,
    /// A baseline, or the reference side of a `diff`, has shown which bytes are free.
    pub has_reference: bool,
    /// A baseline has shown that the recording took an order that a good driver takes.
    pub has_baseline: bool,
    /// The passes are to become a baseline.
    pub is_learning: bool,
}

impl Rules {
    /// Whether a pass that gives the recorded bytes counts, though fresh memory may have held them.
    fn trusts_luck(&self) -> bool {
        self.is_own && !self.has_reference && !self.is_learning
    }
}

#[derive(Clone, Debug)]
pub enum Ruling {
    Matches,
    Differs(Gap),
    /// These bytes differ, and the tape has only their hash.
    BlockDiffers(Range<u64>),
    Doubt(Doubt),
}

impl Ruling {
    pub fn differs(&self) -> bool {
        matches!(self, Ruling::Differs(_) | Ruling::BlockDiffers(_))
    }
}

/// Why a mismatch may be no fault. Of several in one result, the last of these is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Doubt {
    /// It is within the tolerance as floats, and part of it may be of another type.
    Type,
    /// It may be wrong only in padding.
    Padding,
    /// It changes with what fresh memory holds.
    Uninitialised,

    /// It changes between passes with the same fill, as with a race, a clock or an address.
    Race,
    /// It is steady, and atomics or unordered queues could explain it.
    Order,
    /// The program could write it while the device did, or it is computed from such memory.
    Shared,
    /// A pass that was to show whether it is steady did not finish.
    Unfinished,
}

pub struct Judge {
    rules: Rules,
    /// The conditions of each pass so far, and the place of the next in [`SCHEDULE`].
    passes: Vec<Conditions>,
    next: usize,
    /// How far the schedule must run whatever the time, and how far while there is time.
    extent: Option<(usize, usize)>,
    suspects: BTreeMap<Key, Suspect>,
    room: usize,
    is_cut_short: bool,
}

impl Judge {
    pub fn new(rules: Rules) -> Judge {
        let (passes, suspects) = Default::default();
        let next = usize::from(!rules.trusts_luck());
        Judge { rules, passes, next, extent: None, suspects, room: MAX_KEPT, is_cut_short: false }
    }

    /// The pass to make next, if one is needed. `is_late` says that the later passes have had their time.
    pub fn next_pass(&mut self, is_late: bool) -> Option<Conditions> {
        if self.next >= LEAST_PASSES && self.extent.is_none() {
            self.extent = Some(self.extent());
        }
        let (least, most) = self.extent.unwrap_or((LEAST_PASSES, LEAST_PASSES));
        let is_open =
            || self.rules.is_learning || self.suspects.values().any(|it| it.is_open(&self.rules));
        let is_needed =
            self.next < if is_late { least } else { most } && !self.is_cut_short && is_open();
        if !self.passes.is_empty() && !is_needed {
            return None;
        }
        let fill = SCHEDULE[self.next].filter(|_| self.rules.can_fill);
        self.next += 1;
        self.passes.push(Conditions { fill, shift: self.passes.len() as u32 });
        self.passes.last().copied()
    }

    fn extent(&self) -> (usize, usize) {
        let open = self.suspects.values().filter(|suspect| suspect.is_open(&self.rules));
        let extent = |suspect: &Suspect| match suspect.examine(&self.rules) {
            (ruling, true) if ruling.differs() => (CAREFUL_PASSES, SCHEDULE.len()),

            // A fill of ones may yet reproduce it.
            (Ruling::Doubt(Doubt::Uninitialised), _) if self.rules.trusts_luck() => {
                (LEAST_PASSES, LEAST_PASSES + 1)
            }
            _ => (LEAST_PASSES, LEAST_PASSES),
        };
        match self.rules.is_learning {
            true => (CAREFUL_PASSES, SCHEDULE.len()),
            false => open.map(extent).max().unwrap_or_default(),
        }
    }

    /// The results that a later pass is to report, right or wrong, each with the pieces whose recorded
    /// bytes are still unknown.
    pub fn watched(&self) -> BTreeMap<Key, BTreeSet<u64>> {
        let unknown = |suspect: &Suspect| {
            let pieces = suspect.pieces.iter().filter(|(_, piece)| piece.expected.bytes.is_none());
            pieces.map(|(&offset, _)| offset).collect()
        };
        self.suspects.iter().map(|(&key, suspect)| (key, unknown(suspect))).collect()
    }

    /// Takes in a result of the latest pass.
    pub fn see(&mut self, sighting: Sighting) {
        let Some((&conditions, before)) = self.passes.split_last() else { return };
        let suspect = self.suspects.entry(sighting.subject.key).or_insert_with(|| {
            let earlier_run = (sighting.run != 0).then_some(conditions);
            Suspect::new(&sighting, before.iter().copied().chain(earlier_run).collect())
        });
        if before.is_empty() {
            // A result that is right comes here for the first time only if it rests on a contested one.
            suspect.times += u64::from(sighting.is_wrong() || suspect.pieces.is_empty());
            let is_news = !sighting.is_wrong() && !suspect.pieces.values().all(|it| it.was_right());
            if suspect.looks.len() >= MAX_LOOKS && !is_news {
                return;
            }
        }
        suspect.see(conditions, sighting, &mut self.room);
    }

    /// The latest pass, which was not the first, did not finish.
    pub fn cut_short(&mut self) {
        self.is_cut_short = true;
    }

    /// Gives it recorded bytes that it lacks.
    pub fn recover(&mut self, block: impl Fn(Hash) -> Option<Vec<u8>>) {
        let pieces = self.suspects.values_mut().flat_map(|suspect| suspect.pieces.values_mut());
        for piece in pieces.filter(|piece| piece.expected.bytes.is_none()) {
            piece.expected.bytes =
                block(Hash(piece.expected.hash)).filter(|bytes| bytes.len() == piece.len);
        }
    }

    pub fn passes(&self) -> usize {
        self.passes.len()
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Each suspect with its ruling, in the order of the tape.
    pub fn rulings(&self) -> impl Iterator<Item = (&Suspect, Ruling)> {
        let is_unsure = self.is_cut_short && self.passes.len() <= LEAST_PASSES;
        let mut is_contested = false;
        self.suspects.values().map(move |suspect| {
            let ruling = match suspect.rule(&self.rules) {
                _ if is_unsure && suspect.is_open(&self.rules) => Ruling::Doubt(Doubt::Unfinished),
                ruling => ruling,
            };
            // The engine wrote the contested words, so whatever follows from them proves nothing.
            let is_tainted =
                is_contested && suspect.subject.history.follows_contest && !self.rules.is_learning;
            is_contested |= matches!(ruling, Ruling::Doubt(Doubt::Shared));
            (suspect, if is_tainted { Ruling::Doubt(Doubt::Shared) } else { ruling })
        })
    }
}
