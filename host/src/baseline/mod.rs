//! What a trusted device has shown about a tape's results. docs/format.md has its bytes.

mod learn;

use std::collections::BTreeMap;

use gputape_core::content::Hash;
use gputape_engine::Key;
use gputape_tape::{MissingContents, Tape};

pub use self::learn::{Learned, learn};
use crate::Level;
use crate::judge::{Allowance, Tolerance};
use crate::trial::{Checking, Job};

const RACES: u64 = 1;
const IS_FREE: u64 = 2;
const KEEPS_VALUES: u64 = 4;
/// The ticket of the entries that hold a tolerance. No note has it.
const TOLERANCE: u64 = u64::MAX;

/// A result that it does not list was steady, and as recorded. The tape has blocks for its bytes.
#[derive(Default)]
pub struct Baseline {
    pub results: BTreeMap<Key, Entry>,
    /// It holds wherever the user gives no other.
    pub tolerance: Option<Tolerance>,
}

impl Job {
    /// The same job, with the tolerance that the tape's baseline keeps unless it has one of its own.
    pub fn with_kept_tolerance(&self, tape: &Tape) -> Job {
        let applies = self.level == Level::Opencl && self.checking != Checking::Off;
        let kept = || Baseline::of(tape).ok()??.tolerance.filter(|_| applies);
        Job { tolerance: self.tolerance.or_else(kept), ..self.clone() }
    }
}

#[derive(Default)]
pub struct Entry {
    pub allowance: Allowance,
    /// The user has declared all of it free.
    pub is_free: bool,
    /// By offset, the blocks that hold a piece's bytes and their marks.
    pub pieces: BTreeMap<u64, [Hash; 2]>,
}

impl Baseline {
    pub fn of(tape: &Tape) -> Result<Option<Baseline>, MissingContents> {
        let parse = |bytes: Option<Vec<u8>>| {
            bytes.and_then(|it| Baseline::parse(&it)).ok_or(MissingContents::Damaged)
        };
        tape.has_baseline().then(|| parse(tape.baseline())).transpose()
    }

    fn parse(bytes: &[u8]) -> Option<Baseline> {
        let words: Vec<_> =
            bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        let (mut rest, mut baseline) = (&words[..], Baseline::default());
        while !rest.is_empty() {
            let (&[ticket, part, flags, spread, values, count], after) =
                rest.split_first_chunk()?;
            let (pieces, after) =
                after.split_at_checked(usize::try_from(count).ok()?.checked_mul(5)?)?;
            let piece = |&[offset, a, b, c, d]: &[u64; 5]| (offset, [Hash([a, b]), Hash([c, d])]);
            let entry = Entry {
                allowance: Allowance {
                    races: flags & RACES != 0,
                    spread: f64::from_bits(spread),
                    values: (flags & KEEPS_VALUES != 0).then_some(values),
                },
                is_free: flags & IS_FREE != 0,
                pieces: pieces.as_chunks().0.iter().map(piece).collect(),
            };
            baseline.results.insert(Key { ticket, part }, entry);
            rest = after;
        }
        let mut word =
            |part| baseline.results.remove(&Key { ticket: TOLERANCE, part })?.allowance.values;
        baseline.tolerance = Tolerance::from_words([0, 1, 2, 3].map(&mut word));
        Some(baseline)
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut words = Vec::new();
        for (key, Entry { allowance, is_free, pieces }) in &self.results {
            let flags = u64::from(allowance.races) * RACES
                + u64::from(*is_free) * IS_FREE
                + u64::from(allowance.values.is_some()) * KEEPS_VALUES;
            words.extend([
                key.ticket,
                key.part,
                flags,
                allowance.spread.to_bits(),
                allowance.values.unwrap_or(0),
                pieces.len() as u64,
            ]);
            words.extend(
                pieces
                    .iter()
                    .flat_map(|(&offset, &[Hash([a, b]), Hash([c, d])])| [offset, a, b, c, d]),
            );
        }
        for (part, word) in (0..).zip(self.tolerance.map(Tolerance::to_words).unwrap_or_default()) {
            words.extend(
                word.into_iter().flat_map(|word| [TOLERANCE, part, KEEPS_VALUES, 0, word, 0]),
            );
        }
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }
}
