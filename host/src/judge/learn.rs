//! Learns from the passes of a trusted device which bytes of a result are free to vary.

use super::elements::{Behaviour, Sample, wrong_elements};
use super::numbers::rounding;
use super::ruler::mark;
use super::sighting::Allowance;
use super::{POISON, Rules, Suspect};

#[derive(Default)]
pub struct Lesson {
    pub allowance: Allowance,
    pub pieces: Vec<LearnedPiece>,
    /// Whether some piece was never just as the tape has it.
    pub is_unconfirmed: bool,
    /// Whether the device wrote none of it, though the tape has other bytes there.
    pub is_untouched: bool,
}

pub struct LearnedPiece {
    pub offset: u64,
    /// The recorded bytes if they are known, and else the device's.
    pub bytes: Vec<u8>,
    pub marks: Vec<u8>,
}

impl Suspect {
    /// The recording counts as one more sample. `None` if the judge had no room for the others.
    pub fn learn(&self, rules: &Rules) -> Option<Lesson> {
        let (ruler, mut lesson, mut unwritten) = (self.ruler(rules), Lesson::default(), 0);
        let mut from_fill = Vec::new();
        for (&offset, piece) in &self.pieces {
            let first = || piece.versions.iter().flatten().next()?.bytes.as_deref();
            let right = piece.expected.bytes.as_deref().or_else(first)?;
            let (samples, mut marks) =
                (piece.samples(&self.looks, right)?, vec![mark::STEADY; piece.len]);
            for wrong in
                wrong_elements(&ruler, right, &piece.expected.marks, &samples, self.pairs_words())
            {
                let at = wrong.at;
                unwritten += u64::from(wrong.unwritten.count_ones());
                if wrong.behaviour == Behaviour::Unwritten {
                    let bytes =
                        at.enumerate().filter(|(index, _)| wrong.unwritten >> index & 1 == 1);
                    bytes.for_each(|(_, byte)| marks[byte] = mark::FREE);
                    continue;
                }
                let by_chance =
                    wrong.behaviour == Behaviour::Varies || self.subject.history.order_matters;
                lesson.allowance.races |= by_chance;
                let distance = |bytes: &[u8]| {
                    let apart =
                        (ruler.float(&bytes[at.clone()])? - ruler.float(&right[at.clone()])?).abs();
                    Some(apart).filter(|&apart| apart <= rounding(ruler.element) * self.magnitude)
                };
                let spread =
                    samples.iter().try_fold(0f64, |most, it| Some(most.max(distance(it.bytes)?)));
                match spread.filter(|_| by_chance) {
                    Some(spread) => {
                        lesson.allowance.spread = lesson.allowance.spread.max(spread);
                        marks[at.clone()].fill(mark::LOOSE);
                    }
                    None if self.pairs_words() && by_chance && at.start % 8 == 0 => {
                        marks[at.start..piece.len.min(at.start + 8)].fill(mark::FREE)
                    }
                    None => {
                        let holds_fill = |it: &Sample| {
                            it.conditions.fill.is_some_and(|fill| {
                                fill != 0 && it.bytes[at.clone()].iter().all(|&byte| byte == fill)
                            })
                        };
                        let is_written = rules.can_fill && !samples.iter().any(holds_fill);
                        marks[at.clone()].fill(if is_written { mark::WRITTEN } else { mark::FREE });
                    }
                }
                let poisoned = samples.iter().find(|it| it.conditions.fill == Some(POISON[0]));
                if let Some(sample) = poisoned.filter(|_| wrong.behaviour == Behaviour::FollowsFill)
                {
                    from_fill.push((lesson.pieces.len(), at.start, &sample.bytes[at]));
                }
            }
            // The recording took another order, though nothing shows in which bytes.
            lesson.allowance.races |=
                piece.expected.bytes.is_none() && self.subject.history.order_matters;
            lesson.is_unconfirmed |= !piece.was_right();
            lesson.pieces.push(LearnedPiece { offset, bytes: right.into(), marks });
        }
        // To free most of a result would leave little to check. The one pass that it then gets has this fill.
        let len = from_fill.iter().map(|(.., bytes)| bytes.len() as u64).sum::<u64>();
        if 2 * len > self.subject.size.saturating_sub(unwritten) && !lesson.allowance.races {
            for (index, start, bytes) in from_fill {
                let LearnedPiece { bytes: all, marks, .. } = &mut lesson.pieces[index];
                all[start..][..bytes.len()].copy_from_slice(bytes);
                marks[start..][..bytes.len()].fill(mark::STEADY);
            }
        }
        let is_permuted =
            self.values.len() > 2 && self.values.iter().all(|it| *it == self.values[0]);
        let marks = lesson.pieces.iter().flat_map(|piece| &piece.marks);
        let is_all_free = marks.filter(|&&it| it >= mark::FREE).count() as u64 == self.subject.size;
        lesson.allowance.values =
            self.values.first().copied().filter(|_| is_permuted || is_all_free);
        lesson.is_untouched = lesson.is_unconfirmed && unwritten == self.subject.size;
        Some(lesson)
    }
}
