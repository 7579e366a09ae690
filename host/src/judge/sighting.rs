//! One look at one result: which of its pieces are not as expected.

use std::collections::BTreeSet;

use gputape_core::content::Hash;
use gputape_engine::{Piece, Recorded, Subject};
use serde::{Deserialize, Serialize};

use super::numbers::magnitude;
use super::ruler::{Likeness, excuse, hold_to_writing, mark};
use super::{Ruler, Tolerance};

/// What a reference has shown about a result as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    /// It changed between runs that were alike, so its steady bytes may be steady by chance.
    pub races: bool,
    /// How far its loose floats moved.
    pub spread: f64,
    /// A [sum of its values](sum_of_values), if only their order changed, or if nothing else is left to check.
    pub values: Option<u64>,
}

/// What a piece should hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Expected {
    /// Of the recorded bytes.
    pub hash: [u64; 2],
    #[serde(with = "serde_bytes")]
    pub bytes: Option<Vec<u8>>,
    /// One of [`mark`] for each byte, or none if all are steady.
    #[serde(with = "serde_bytes")]
    pub marks: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seen {
    pub offset: u64,
    pub expected: Expected,
    /// `None` if the piece was right, and is here only because the judge lacks its bytes.
    #[serde(with = "serde_bytes")]
    pub wrong: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sighting {
    pub subject: Subject,
    /// The run of a loop.
    pub run: u64,
    pub allowance: Allowance,
    /// Any other piece is right.
    pub pieces: Vec<Seen>,
    /// It has the expected values in another order, or is wrong only in bytes that the reference raced in.
    pub is_reordered: bool,
    /// The largest of the floats that it should hold, among the pieces that were measured.
    pub magnitude: f64,
    /// The [sum of its values](sum_of_values), if a reference is to learn or has learnt that.
    pub values: Option<u64>,
}

/// Where the bytes that a hash names are, and what a baseline says about a piece.
pub trait Library {
    fn block(&self, hash: Hash) -> Option<Vec<u8>>;
    /// The reference's bytes, and their marks.
    fn learned(&self, subject: &Subject, offset: u64) -> Option<[Vec<u8>; 2]>;
}

/// Sorts one result's pieces into right and wrong, as an engine gives them.
pub struct Comparison<'a> {
    subject: &'a Subject,
    ruler: Ruler,
    library: &'a dyn Library,
    /// The pieces whose recorded bytes the judge lacks.
    pub wanted: Option<&'a BTreeSet<u64>>,
    /// Whether right pieces count towards [`Sighting::magnitude`] too, which takes time.
    pub measures_all: bool,
    sighting: Sighting,
    /// The worst piece, and whether there was any that could be compared.
    worst: Likeness,
    has_compared: bool,
    /// The sum of a hash of each element expected, less that of each element seen.
    balance: Option<u64>,
    /// Pieces that are right only if the result as a whole has the reference's values, in some order.
    on_probation: Vec<Seen>,
}

/// How a result compared in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// Nothing could have written it, so it shows nothing.
    Blank,
    Right,
    Tolerated,
    Wrong,
}

impl<'a> Comparison<'a> {
    pub fn new(
        subject: &'a Subject,
        library: &'a dyn Library,
        tolerance: Option<Tolerance>,
        allowance: Allowance,
    ) -> Comparison<'a> {
        let history = &subject.history;
        Comparison {
            subject,
            ruler: Ruler::new(history, tolerance, allowance.spread),
            library,
            wanted: None,
            measures_all: false,
            sighting: Sighting { allowance, ..Sighting::default() },
            worst: Likeness::Same,
            has_compared: !matches!(&history.unwritten[..], [all] if all.start == 0 && all.end >= subject.size),
            balance: history.order_matters.then_some(0),
            on_probation: Vec::new(),
        }
    }

    /// Returns whether the piece is exactly as recorded.
    pub fn add(&mut self, Piece { offset, recorded, replayed }: &Piece) -> bool {
        let (offset, history) = (*offset, &self.subject.history);
        let (is_exact, hash) = match recorded {
            Recorded::Hash(hash) => (*hash == Hash::of(replayed), Some(*hash)),
            Recorded::Bytes(bytes) => (bytes[..] == replayed[..], None),
        };
        if history.order_matters && (self.measures_all || self.sighting.allowance.values.is_some())
        {
            let sum = self.sighting.values.get_or_insert(0);
            *sum = sum.wrapping_add(sum_of_values(&self.ruler, replayed));
        }
        if is_exact {
            if self.measures_all {
                self.measure(replayed);
            }
            if let Some(hash) =
                hash.filter(|_| self.wanted.is_some_and(|wanted| wanted.contains(&offset)))
            {
                let expected =
                    Expected { hash: hash.0, bytes: Some(replayed.to_vec()), marks: Vec::new() };
                self.sighting.pieces.push(Seen { offset, expected, wrong: None });
            }
            return true;
        }
        let fits = |bytes: &Vec<u8>| bytes.len() == replayed.len();
        let learned =
            self.library.learned(self.subject, offset).filter(|both| both.iter().all(fits));
        let (reference, marks) = learned.map(|[bytes, marks]| (bytes, marks)).unzip();
        let mut marks = marks.unwrap_or_default();
        hold_to_writing(&mut marks, replayed);
        excuse(history, offset..offset + replayed.len() as u64, &mut marks);
        let bytes = reference.or_else(|| match recorded {
            Recorded::Bytes(bytes) => Some(bytes.clone()),
            Recorded::Hash(hash) => {
                self.library.block(*hash).or_else(|| self.guess(*hash, &marks, replayed))
            }
        });
        let bytes = bytes.filter(fits);
        self.measure(bytes.as_deref().unwrap_or(replayed));
        self.weigh(bytes.as_deref(), replayed);
        let likeness = match &bytes {
            Some(bytes) => self.ruler.compare_all(bytes, &marks, replayed),
            None if marks.is_empty() => Likeness::Wrong,
            // The hash covers memory that nothing wrote, beside at most what the program uploaded.
            None if history.writer.is_none() || !marks.contains(&mark::STEADY) => Likeness::Same,
            None => Likeness::Wrong,
        };
        self.worst = self.worst.max(likeness);
        let mut expected = Expected { hash: hash.map_or([0; 2], |hash| hash.0), bytes, marks };
        if likeness > Likeness::Tolerated {
            self.sighting.pieces.push(Seen { offset, expected, wrong: Some(replayed.to_vec()) });
        } else if self.sighting.allowance.values.is_some()
            && expected.marks.contains(&mark::WRITTEN)
        {
            expected
                .marks
                .iter_mut()
                .filter(|it| **it == mark::WRITTEN)
                .for_each(|it| *it = mark::STEADY);
            let is_wrong = |bytes: &Vec<u8>| {
                self.ruler.compare_all(bytes, &expected.marks, replayed) == Likeness::Wrong
            };
            if expected.bytes.as_ref().is_some_and(is_wrong) {
                self.on_probation.push(Seen { offset, expected, wrong: Some(replayed.to_vec()) });
            }
        }
        false
    }

    /// Finds the recorded bytes from their hash, if they differ from ours only in excused bytes, and
    /// those held zeros or a copy of one of the three lanes before them.
    fn guess(&self, hash: Hash, marks: &[u8], replayed: &[u8]) -> Option<Vec<u8>> {
        let lanes = if self.subject.history.padded_from.is_some() { 3 } else { 0 };
        let candidate = |back: usize| {
            let mut bytes = replayed.to_vec();
            for at in (0..marks.len()).filter(|&at| marks[at] == mark::FREE) {
                let from = at.checked_sub(back * self.ruler.element.size).filter(|_| back != 0);
                bytes[at] = from.map_or(0, |from| replayed[from]);
            }
            bytes
        };
        (0..=lanes)
            .filter(|_| !marks.is_empty())
            .map(candidate)
            .find(|bytes| Hash::of(bytes) == hash)
    }

    fn measure(&mut self, bytes: &[u8]) {
        self.sighting.magnitude = self.sighting.magnitude.max(magnitude(self.ruler.element, bytes));
    }

    fn weigh(&mut self, expected: Option<&[u8]>, replayed: &[u8]) {
        let sum = |bytes| sum_of_values(&self.ruler, bytes);
        self.balance = self.balance.zip(expected).map(|(balance, expected)| {
            balance.wrapping_add(sum(expected)).wrapping_sub(sum(replayed))
        });
    }

    /// A tolerance lets values move, so that no sum of them holds.
    fn has_other_values(&self) -> bool {
        let Sighting { values, allowance, .. } = &self.sighting;
        !self.on_probation.is_empty() && *values != allowance.values && !self.ruler.has_tolerance()
    }

    pub fn look(&self) -> Look {
        match self.worst {
            _ if !self.has_compared => Look::Blank,
            _ if self.has_other_values() => Look::Wrong,
            Likeness::Same => Look::Right,
            Likeness::Tolerated => Look::Tolerated,
            Likeness::IfFloat | Likeness::Wrong => Look::Wrong,
        }
    }

    pub fn into_sighting(mut self, run: u64) -> Sighting {
        let mut is_reordered = self.look() == Look::Wrong && self.balance == Some(0);
        if self.has_other_values() && self.worst <= Likeness::Tolerated {
            self.sighting.pieces.append(&mut self.on_probation);
            is_reordered = true;
        }
        Sighting { subject: self.subject.clone(), run, is_reordered, ..self.sighting }
    }
}

/// The sum of a hash of each element, which their order does not change.
pub fn sum_of_values(ruler: &Ruler, bytes: &[u8]) -> u64 {
    bytes.chunks(ruler.element.size).map(|it| Hash::of(it).0[0]).fold(0, u64::wrapping_add)
}

impl Sighting {
    pub fn is_wrong(&self) -> bool {
        self.pieces.iter().any(|piece| piece.wrong.is_some())
    }
}
