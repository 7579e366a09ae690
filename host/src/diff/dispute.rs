//! Puts one object on which the two sides disagree before the judge.

use std::rc::Rc;

use gputape_core::content::Hash;
use gputape_core::schema::Format;
use gputape_engine::{Conditions, Element, History, Piece, Recorded, Subject};

use crate::judge::numbers::bits;
use crate::judge::{
    Comparison, Doubt, Gap, Lesson, Library, POISON, Ruler, Rules, Ruling, Sighting, Suspect,
    Tolerance, excuse, mark, sum_of_values,
};

pub type Bytes = Rc<Vec<u8>>;

pub struct Dispute {
    subject: Subject,
    tolerance: Option<Tolerance>,
    /// What each side got in each run of the step. The reference's first is what is expected.
    pub runs: [Vec<Bytes>; 2],
    pub witness: Option<Vec<u8>>,
    /// The bytes that the tape itself excuses.
    marks: Vec<u8>,
    /// Between the two first runs.
    pub gap: Gap,
    /// Whether even rounding errors go before the judge, since the tape's baseline shows that the program races.
    pub may_jitter: bool,
}

impl Library for Option<&Lesson> {
    fn block(&self, _: Hash) -> Option<Vec<u8>> {
        None
    }

    fn learned(&self, _: &Subject, _: u64) -> Option<[Vec<u8>; 2]> {
        self.as_ref()?.pieces.first().map(|piece| [piece.bytes.clone(), piece.marks.clone()])
    }
}

impl Dispute {
    pub fn new(subject: Subject, tolerance: Option<Tolerance>, first: [Vec<u8>; 2]) -> Dispute {
        let mut marks = Vec::new();
        excuse(&subject.history, 0..subject.size, &mut marks);
        let gap = Gap::between(
            &Ruler::new(&subject.history, tolerance, 0.0),
            &first[0],
            &marks,
            &first[1],
        );
        Dispute {
            subject,
            tolerance,
            runs: first.map(|bytes| vec![bytes.into()]),
            witness: None,
            marks,
            gap,
            may_jitter: false,
        }
    }

    /// Whether it needs more runs. With no tolerance, mere rounding errors do not.
    pub fn needs_evidence(&self) -> bool {
        self.gap.count != 0
            && (self.may_jitter || self.tolerance.is_some() || self.gap.rounding.is_none())
    }

    /// The first side on which it has changed between runs.
    pub fn racing_side(&self) -> Option<usize> {
        self.runs.iter().position(|runs| runs.iter().any(|run| !Rc::ptr_eq(run, &runs[0])))
    }

    fn suspect<'a>(
        &self,
        lesson: Option<&Lesson>,
        looks: impl Iterator<Item = (u8, &'a [u8])>,
    ) -> Suspect {
        let (allowance, mut room) =
            (lesson.map(|lesson| lesson.allowance).unwrap_or_default(), usize::MAX);
        let mut suspect = Suspect::new(
            &Sighting { subject: self.subject.clone(), allowance, ..Sighting::default() },
            Vec::new(),
        );
        for (fill, bytes) in looks {
            let mut comparison = Comparison::new(&self.subject, &lesson, self.tolerance, allowance);
            comparison.add(&Piece {
                offset: 0,
                recorded: Recorded::Bytes(self.runs[0][0].to_vec()),
                replayed: bytes.into(),
            });
            suspect.see(
                Conditions { fill: Some(fill), shift: 0 },
                comparison.into_sighting(0),
                &mut room,
            );
        }
        suspect
    }

    /// The reference shows which bytes are free, and the other side is held to the rest.
    pub fn rule(&self, has_baseline: bool) -> Ruling {
        let rules = Rules {
            tolerance: self.tolerance,
            has_reference: true,
            has_baseline,
            can_fill: true,
            ..Rules::default()
        };
        let runs = |side: usize| self.runs[side].iter().map(|bytes| (POISON[0], &bytes[..]));
        let witness = self.witness.iter().map(|bytes| (POISON[1], &bytes[..]));
        let lesson = self.suspect(None, runs(0).chain(witness)).learn(&rules);
        match self.suspect(lesson.as_ref(), runs(1)).rule(&rules) {
            Ruling::Matches if self.has_extra_store() || self.is_computed_otherwise() => {
                Ruling::Doubt(Doubt::Uninitialised)
            }
            Ruling::Matches if self.has_other_values() => Ruling::Doubt(Doubt::Order),
            ruling => ruling,
        }
    }

    /// Whether the reference's runs differ only in the order of their values, and the other side has others.
    fn has_other_values(&self) -> bool {
        let ruler = Ruler::new(&self.subject.history, self.tolerance, 0.0);
        let sum = |bytes: &Bytes| sum_of_values(&ruler, bytes);
        let ([reference, against], first) = (&self.runs, sum(&self.runs[0][0]));
        let is_reordered = self.racing_side() == Some(0)
            || self.witness.as_ref().is_some_and(|witness| sum_of_values(&ruler, witness) == first);
        is_reordered
            && !ruler.has_tolerance()
            && reference.iter().all(|run| sum(run) == first)
            && against.iter().any(|run| sum(run) != first)
    }

    /// Whether bytes that only the witness has freed are numbers, and so rest on the fill, which both sides
    /// share. An integer that is wide enough may be an address.
    fn is_computed_otherwise(&self) -> bool {
        let is_number = |it: Element| it.size < 8 || it.format == Format::Float;
        self.subject.history.element.is_some_and(is_number)
            && !self.subject.history.order_matters
            && self.racing_side().is_none()
            && self.gap.rounding.is_none()
    }

    /// Whether the other side stored a number that the reference did not. Unlike a struct, a number has no padding.
    fn has_extra_store(&self) -> bool {
        let (Some(element), Some(witness)) = (self.subject.history.element, &self.witness) else {
            return false;
        };
        let holds = |bytes: &[u8], at: usize, fill: u8| {
            bytes[at..].iter().take(element.size).all(|&byte| byte == fill)
        };
        (0..witness.len()).step_by(element.size).any(|at| {
            let is_unwritten =
                holds(&self.runs[0][0], at, POISON[0]) && holds(witness, at, POISON[1]);
            is_unwritten
                && !holds(&self.runs[1][0], at, POISON[0])
                && self.marks.get(at) != Some(&mark::FREE)
        })
    }

    /// For each 8 bytes, whether they are the same in every run of the reference and not in the witness.
    fn follows_process(&self) -> Vec<bool> {
        let (first, witness) =
            (&self.runs[0][0], self.witness.as_deref().unwrap_or(&self.runs[0][0]));
        let word =
            |bytes: &[u8], index: usize| bits(bytes.chunks(8).nth(index).unwrap_or_default());
        let follows = |index| {
            word(first, index) != word(witness, index)
                && self.runs[0].iter().all(|run| word(run, index) == word(first, index))
        };
        (0..first.len().div_ceil(8)).map(follows).collect()
    }

    /// Whether it seems to hold addresses.
    pub fn has_addresses(&self) -> bool {
        let words = self.runs[0][0].chunks(8).zip(self.follows_process());
        words.into_iter().any(|(word, follows)| follows && !is_poisoned(word))
    }

    /// What a side goes on from: the reference's bytes, but for its own addresses. The witness also keeps
    /// all that rests on its own fill.
    pub fn settled(&self, own: &[u8], is_witness: bool) -> Vec<u8> {
        let History { element, order_matters, .. } = self.subject.history;
        // Small numbers in another order of atomics are no addresses, and two orders must not be mixed.
        let is_reordered = order_matters && element.is_some_and(|it| it.size < 8);
        let may_be_address = !is_reordered && element.is_none_or(|it| it.format != Format::Float);
        let mut bytes = self.runs[0][0].to_vec();
        for ((word, own), follows) in
            bytes.chunks_mut(8).zip(own.chunks(8)).zip(self.follows_process())
        {
            let is_own = if is_witness {
                !is_reordered || is_poisoned(word)
            } else {
                may_be_address && !is_poisoned(word)
            };
            if follows && is_own {
                word.copy_from_slice(own);
            }
        }
        bytes
    }
}

/// One byte of an address can equal the poison by chance.
fn is_poisoned(word: &[u8]) -> bool {
    word.iter().filter(|&&byte| byte == POISON[0]).count() > 1
}
