//! All that the passes have shown of one result that was wrong, and the ruling that follows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use gputape_core::content::Hash;
use gputape_engine::{Conditions, Subject};

use super::elements::{Behaviour, Sample, wrong_elements};
use super::sighting::{Allowance, Expected, Seen, Sighting};
use super::{Doubt, Gap, Ruler, Rules, Ruling};

pub struct Suspect {
    pub subject: Subject,
    /// The run of a loop in which it was first wrong, and in how many it was.
    pub run: u64,
    pub times: u64,
    pub(super) allowance: Allowance,
    pub(super) magnitude: f64,
    /// The conditions of each look at it.
    pub(super) looks: Vec<Conditions>,
    /// Whether it had the expected values in another order, in every look at which it was wrong.
    pub(super) is_reordered: bool,
    /// The sum of its values at each look that gave one.
    pub(super) values: Vec<u64>,
    pub(super) pieces: BTreeMap<u64, Disputed>,
}

/// A piece that has been wrong.
pub(super) struct Disputed {
    pub expected: Expected,
    pub len: usize,
    /// What it held at each look, or `None` where it was right.
    pub versions: Vec<Option<Version>>,
}

#[derive(Clone)]
pub(super) struct Version {
    pub hash: Hash,
    /// `None` once the judge has no room left.
    pub bytes: Option<Rc<[u8]>>,
}

/// What the wrong units of a result have in common.
#[derive(Default)]
struct Signs {
    /// The first block that is steadily wrong, among those whose bytes are not known.
    steady_block: Option<Range<u64>>,
    /// The weightiest reason for doubt.
    doubt: Option<Doubt>,
}

impl Disputed {
    /// Each look's bytes, with `right` where it was right. `None` if some were not kept.
    pub fn samples<'a>(&'a self, looks: &[Conditions], right: &'a [u8]) -> Option<Vec<Sample<'a>>> {
        let sample = |(version, &conditions): (&'a Option<Version>, _)| {
            let bytes = version.as_ref().map_or(Some(right), |version| version.bytes.as_deref())?;
            Some(Sample { conditions, bytes })
        };
        self.versions.iter().zip(looks).map(sample).collect()
    }

    pub fn was_right(&self) -> bool {
        self.versions.iter().any(Option::is_none)
    }

    /// How it behaves as a whole, for want of its bytes.
    pub fn behaviour(&self, looks: &[Conditions]) -> Behaviour {
        let hashes: Vec<_> = self.versions.iter().map(|it| it.as_ref().map(|it| it.hash)).collect();
        let follows = |is_alike: fn(&Conditions, &Conditions) -> bool| {
            let all = || looks.iter().zip(&hashes);
            all().all(|(one, hash)| {
                all().all(|(other, again)| !is_alike(one, other) || hash == again)
            })
        };
        let filled =
            || looks.iter().zip(&hashes).filter(|(it, _)| it.fill.is_some()).map(|(_, hash)| hash);
        if follows(|_, _| true) {
            Behaviour::Steady
        } else if filled().any(|hash| Some(hash) != filled().next())
            && follows(|one, other| one.fill.is_some() && one.fill == other.fill)
        {
            Behaviour::FollowsFill
        } else {
            Behaviour::Varies
        }
    }
}

impl Suspect {
    /// `earlier` are the passes in which it was right.
    pub fn new(first: &Sighting, earlier: Vec<Conditions>) -> Suspect {
        Suspect {
            subject: first.subject.clone(),
            run: first.run,
            times: 0,
            allowance: first.allowance,
            magnitude: 0.0,
            looks: earlier,
            is_reordered: true,
            values: Vec::new(),
            pieces: BTreeMap::new(),
        }
    }

    /// Takes in a look. `room` is how many more bytes may be kept.
    pub fn see(&mut self, conditions: Conditions, sighting: Sighting, room: &mut usize) {
        self.magnitude = self.magnitude.max(sighting.magnitude);
        if sighting.is_wrong() {
            self.is_reordered &= sighting.is_reordered;
        }
        self.values.extend(sighting.values);
        self.looks.push(conditions);
        let looks = self.looks.len();
        self.pieces.values_mut().for_each(|piece| piece.versions.resize(looks, None));
        let mut take = |len: usize| room.checked_sub(len).map(|left| *room = left).is_some();
        for Seen { offset, mut expected, wrong } in sighting.pieces {
            let (recorded, len) = (expected.bytes.take(), wrong.as_ref().map_or(0, Vec::len));
            let piece = self.pieces.entry(offset).or_insert_with(|| {
                take(expected.marks.len());
                Disputed { expected, len, versions: vec![None; looks] }
            });
            if piece.expected.bytes.is_none() {
                piece.expected.bytes =
                    recorded.filter(|bytes| bytes.len() == piece.len && take(piece.len));
            }
            let Some(bytes) = wrong.filter(|bytes| bytes.len() == piece.len) else { continue };
            let hash = Hash::of(&bytes);
            let known = piece.versions.iter().flatten().find(|known| known.hash == hash).cloned();
            let new = || Version { hash, bytes: take(bytes.len()).then(|| bytes.into()) };
            piece.versions[looks - 1] = Some(known.unwrap_or_else(new));
        }
    }

    pub(super) fn ruler(&self, rules: &Rules) -> Ruler {
        Ruler::new(&self.subject.history, rules.tolerance, self.allowance.spread)
    }

    /// A kernel driver's results have no types, and its command streams write 64-bit times.
    pub(super) fn pairs_words(&self) -> bool {
        self.subject.submission.is_some()
    }

    /// Whether a reference has shown that this result has just one right value.
    pub(super) fn is_settled(&self, rules: &Rules) -> bool {
        let Subject { history, is_contested, .. } = &self.subject;
        let may_vary = self.allowance.races || history.order_matters;
        rules.has_reference && !may_vary && !(*is_contested && self.pairs_words())
    }

    /// Whether more passes could change the ruling.
    pub(super) fn is_open(&self, rules: &Rules) -> bool {
        let can_be_told = rules.has_reference || !self.subject.is_contested;
        can_be_told && !self.pieces.is_empty() && !self.is_settled(rules)
    }

    pub fn rule(&self, rules: &Rules) -> Ruling {
        self.examine(rules).0
    }

    /// Also says whether any unit was seen to vary.
    pub(super) fn examine(&self, rules: &Rules) -> (Ruling, bool) {
        let (ruler, is_settled) = (self.ruler(rules), self.is_settled(rules));
        let (mut gap, mut signs) = (Gap::new(ruler.element, self.magnitude), Signs::default());
        // The recorded driver gives the same padding again.
        let padded_from = self.subject.history.maybe_padded_from.filter(|_| !rules.is_own);
        let may_be_padding = |at: u64| {
            padded_from.is_some_and(|before| (at + before) / ruler.element.size as u64 % 4 == 3)
        };
        for (&offset, piece) in &self.pieces {
            let Expected { bytes, marks, .. } = &piece.expected;
            let known = bytes
                .as_deref()
                .and_then(|right| Some((right, piece.samples(&self.looks, right)?)));
            let Some((right, samples)) = known else {
                self.examine_block(offset, piece, (is_settled, padded_from.is_some()), &mut signs);
                continue;
            };
            // On the recording's own device, padding that some pass reproduces is no fault.
            let is_reproduced = rules.trusts_luck() && piece.was_right();
            for wrong in wrong_elements(&ruler, right, marks, &samples, self.pairs_words()) {
                let doubt = match wrong.behaviour {
                    Behaviour::IfFloat => Some(Doubt::Type),
                    _ if may_be_padding(offset + wrong.at.start as u64) => Some(Doubt::Padding),
                    Behaviour::Steady => None,
                    _ if is_settled => None,
                    Behaviour::Unwritten if rules.has_reference => None,
                    Behaviour::Unwritten | Behaviour::FollowsFill if is_reproduced => continue,
                    Behaviour::Unwritten | Behaviour::FollowsFill => Some(Doubt::Uninitialised),

                    Behaviour::Varies => Some(Doubt::Race),
                };
                signs.doubt = signs.doubt.max(doubt);
                if doubt.is_none() {
                    let (at, got) = (wrong.at, samples[wrong.sample].bytes);
                    gap.add(&ruler, offset + at.start as u64, &right[at.clone()], &got[at]);
                }
            }
        }
        let varies = signs.doubt >= Some(Doubt::Race);
        let wrong = match signs.steady_block {
            _ if gap.count != 0 => Some(Ruling::Differs(gap)),
            block => block.map(Ruling::BlockDiffers),
        };
        let order_explains =
            self.subject.history.order_matters && (!rules.has_baseline || self.is_reordered);
        let ruling = match (wrong, signs.doubt) {
            (None, None) => Ruling::Matches,
            _ if self.subject.is_contested && !rules.has_reference => Ruling::Doubt(Doubt::Shared),
            (Some(_), _) if order_explains => Ruling::Doubt(Doubt::Order),
            (Some(wrong), _) => wrong,
            (None, Some(doubt)) => Ruling::Doubt(doubt),
        };
        (ruling, varies)
    }

    fn examine_block(
        &self,
        offset: u64,
        piece: &Disputed,
        (is_settled, may_pad): (bool, bool),
        signs: &mut Signs,
    ) {
        let doubt = match piece.behaviour(&self.looks) {
            _ if is_settled => None,
            // Its hash also covers bytes that may hold anything.
            Behaviour::Steady if may_pad || !piece.expected.marks.is_empty() => {
                Some(Doubt::Padding)
            }
            Behaviour::Steady => None,
            Behaviour::FollowsFill => Some(Doubt::Uninitialised),
            _ => Some(Doubt::Race),
        };
        signs.doubt = signs.doubt.max(doubt);
        if doubt.is_none() {
            signs.steady_block.get_or_insert(offset..offset + piece.len as u64);
        }
    }
}
