//! Holds the judge to its rules over made-up devices, as a table and as seeded properties.

use std::collections::BTreeMap;

use fastrand::Rng;
use gputape_engine::{Element, History, Piece, Recorded, Retyped, Subject, Writer};

use super::*;

/// Small pieces keep the tests quick. The judge takes any size.
const PIECE: usize = 64;
const WORDS: usize = 64;

/// What a device leaves in one 4-byte element.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Word {
    Is(u32),
    /// It stores only the lowest byte, or nothing.
    Padded(u8),
    Unwritten,
    /// It adds this to what fresh memory held.
    FromFill(u32),
    Random,
    /// It is one or the other, by chance.
    Either(u32, u32),
    /// It is this, or by chance anything.
    Sometimes(u32),
    /// A float that moves in its last bits.
    Near(f32),
}

use Word::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Match,
    Differ,
    Unsure(Doubt),
}

use Outcome::*;

type Device = Vec<Word>;

/// The words 1, 2, 3 and so on, but for some.
fn device(changes: &[(usize, Word)]) -> Device {
    let mut words: Vec<_> = (1..=WORDS as u32).map(Is).collect();
    changes.iter().for_each(|&(index, word)| words[index] = word);
    words
}

fn run(device: &Device, fresh: u8, rng: &mut Rng) -> Vec<u8> {
    let fresh = u32::from_ne_bytes([fresh; 4]);
    let value = |word: &Word| match *word {
        Is(value) => value,
        Padded(low) => fresh & !0xff | u32::from(low),
        Unwritten => fresh,
        FromFill(more) => fresh.wrapping_add(more),
        Random => rng.u32(..),
        Either(one, other) => [one, other][rng.usize(..2)],
        Sometimes(value) => [value, rng.u32(..)][rng.usize(..2)],
        Near(value) => value.to_bits() + rng.u32(..64),
    };
    device.iter().map(value).flat_map(u32::to_le_bytes).collect()
}

#[derive(Clone)]
struct Case {
    recorded: Vec<u8>,
    keeps_bytes: bool,
    subject: Subject,
    rules: Rules,
    /// What fresh memory holds where nothing fills it.
    litter: u8,
    baseline: BTreeMap<u64, [Vec<u8>; 2]>,
    allowance: Allowance,
    rng: Rng,
}

impl Library for Case {
    fn block(&self, hash: Hash) -> Option<Vec<u8>> {
        let mut blocks = self.recorded.chunks(PIECE).filter(|_| self.keeps_bytes);
        blocks.find(|block| Hash::of(block) == hash).map(Into::into)
    }

    fn learned(&self, _: &Subject, offset: u64) -> Option<[Vec<u8>; 2]> {
        self.baseline.get(&offset).cloned()
    }
}

impl Case {
    /// A recording on `device`, whose fresh memory held zeros, to be replayed on one of its kind.
    fn new(device: &Device, keeps_bytes: bool, seed: u64) -> Case {
        let mut rng = Rng::with_seed(seed);
        let history = History {
            writer: Some(Writer { call: 0, name: "".into(), kernel: None }),
            ..History::default()
        };
        Case {
            recorded: run(device, 0, &mut rng),
            keeps_bytes,
            subject: Subject { size: 4 * WORDS as u64, history, ..Subject::default() },
            rules: Rules { is_own: true, can_fill: true, ..Rules::default() },
            litter: 0x11,
            baseline: BTreeMap::new(),
            allowance: Allowance::default(),
            rng,
        }
    }

    fn with(mut self, change: impl FnOnce(&mut History)) -> Case {
        change(&mut self.subject.history);
        self
    }

    fn floats(self) -> Case {
        self.with(|history| history.element = Some(Element::float(4)))
    }

    fn within(mut self, tolerance: &str) -> Case {
        self.rules.tolerance = Some(tolerance.parse().unwrap());
        self
    }

    fn away(mut self) -> Case {
        self.rules.is_own = false;
        self
    }

    /// Makes the passes that the judge asks for, and shows it what a worker would.
    fn hear(&mut self, device: &Device, rules: Rules) -> Judge {
        let mut judge = Judge::new(rules);
        while let Some(conditions) = judge.next_pass(false) {
            let bytes = run(device, conditions.fill.unwrap_or(self.litter), &mut self.rng);
            let watched = judge.watched();
            let mut comparison =
                Comparison::new(&self.subject, self, rules.tolerance, self.allowance);
            (comparison.wanted, comparison.measures_all) = (watched.values().next(), true);
            for (index, (recorded, replayed)) in
                self.recorded.chunks(PIECE).zip(bytes.chunks(PIECE)).enumerate()
            {
                let (offset, recorded) =
                    ((index * PIECE) as u64, Recorded::Hash(Hash::of(recorded)));
                comparison.add(&Piece { offset, recorded, replayed: replayed.into() });
            }
            if comparison.look() == Look::Wrong || !watched.is_empty() {
                judge.see(comparison.into_sighting(0));
            }
        }
        judge
    }

    fn judge(&mut self, device: &Device) -> Outcome {
        let judge = self.hear(device, self.rules);
        match judge.rulings().next().map(|(_, ruling)| ruling) {
            None | Some(Ruling::Matches) => Match,
            Some(Ruling::Doubt(doubt)) => Unsure(doubt),
            Some(_) => Differ,
        }
    }

    /// `None` if the device contradicts the recording.
    fn learn(mut self, device: &Device) -> Option<Case> {
        let rules = Rules { is_learning: true, ..self.rules };
        let judge = self.hear(device, rules);
        if let Some((suspect, ruling)) = judge.rulings().next() {
            let lesson = suspect.learn(&rules).filter(|_| !ruling.differs())?;
            self.allowance = lesson.allowance;
            self.baseline
                .extend(lesson.pieces.into_iter().map(|it| (it.offset, [it.bytes, it.marks])));
        }
        (self.keeps_bytes, self.rules.has_reference, self.rules.has_baseline) = (true, true, true);
        Some(self)
    }
}

#[test]
fn each_kind_of_fault_gets_its_verdict() {
    const DROPPED: Outcome = Unsure(Doubt::Uninitialised);
    const VARIES: Outcome = Unsure(Doubt::Race);
    type Changes = &'static [(usize, Word)];
    // The good device and the faulty one. Then the verdicts on each from hashes, and on each from bytes.
    let table: &[(Changes, Changes, [Outcome; 4])] = &[
        (&[], &[(5, Is(0))], [Match, Differ, Match, Differ]),
        (&[], &[(5, Unwritten)], [Match, DROPPED, Match, DROPPED]),
        (&[(5, Padded(1))], &[(5, Padded(2))], [Match, DROPPED, Match, Differ]),
        (&[(5, FromFill(3))], &[(5, FromFill(3)), (6, Is(0))], [Match, DROPPED, Match, Differ]),
        (&[(5, Random)], &[(5, Random), (6, Is(0))], [VARIES, VARIES, VARIES, Differ]),
        (&[(5, Random)], &[(5, Random), (60, Is(0))], [VARIES, Differ, VARIES, Differ]),
        (&[], &[(5, Random)], [Match, VARIES, Match, VARIES]),
    ];
    for (good, faulty, expected) in table {
        let (good, faulty) = (device(good), device(faulty));
        let verdicts = [(false, &good), (false, &faulty), (true, &good), (true, &faulty)]
            .map(|(keeps_bytes, tried)| Case::new(&good, keeps_bytes, 1).judge(tried));
        assert_eq!(verdicts, *expected, "{faulty:?}");
        for keeps_bytes in [false, true] {
            let mut settled = Case::new(&good, keeps_bytes, 1).learn(&good).unwrap();
            assert_eq!(
                [settled.judge(&good), settled.judge(&faulty)],
                [Match, Differ],
                "{faulty:?}"
            );
        }
    }
}

#[test]
fn luck_counts_only_on_the_recorded_device() {
    let (good, faulty) = (device(&[(5, Is(0))]), device(&[(5, Unwritten)]));
    let case = || Case { litter: 0, ..Case::new(&good, false, 1) };
    assert_eq!(case().judge(&faulty), Match);
    assert_eq!(case().away().judge(&faulty), Unsure(Doubt::Uninitialised));
    assert_eq!(case().learn(&good).unwrap().judge(&faulty), Differ);
}

#[test]
fn a_tape_that_matches_takes_one_pass() {
    let good = device(&[(5, Padded(1)), (6, Random)]);
    let mut settled = Case::new(&good, false, 1).learn(&good).unwrap();
    assert_eq!(settled.hear(&good, settled.rules).passes(), 1);
}

#[test]
fn movement_within_the_tolerance_is_no_movement() {
    let (good, faulty) = (vec![Near(1000.0); WORDS], vec![Near(2000.0); WORDS]);
    let case = || Case::new(&good, true, 1).floats();
    assert_eq!(case().judge(&good), Unsure(Doubt::Race));
    let mut tolerant = case().within("rel=1e-4");
    assert_eq!([tolerant.judge(&good), tolerant.judge(&faulty)], [Match, Differ]);
    let mut settled = case().learn(&good).unwrap();
    assert_eq!([settled.judge(&good), settled.judge(&faulty)], [Match, Differ]);
}

#[test]
fn a_tolerance_does_not_reach_integers() {
    let judged = |retyped, recorded: u32, replayed: u32| {
        let case = Case::new(&device(&[(5, Is(recorded))]), true, 1).floats().within("1e-6");
        case.with(|history| history.retyped = retyped).judge(&device(&[(5, Is(replayed))]))
    };
    let one = 1f32.to_bits();
    assert_eq!(judged(Retyped::No, 7, 1007), Match);
    assert_eq!(judged(Retyped::Overwritten, 7, 1007), Differ);
    assert_eq!(judged(Retyped::Partly, -7i32 as u32, -8i32 as u32), Differ);
    assert_eq!(judged(Retyped::Overwritten, one, one + 1), Match);
    assert_eq!(judged(Retyped::Partly, one, one + 1), Unsure(Doubt::Type));
}

#[test]
fn atomics_explain_a_steady_mismatch_until_there_is_a_baseline() {
    let (good, wrong, swapped) =
        (device(&[]), device(&[(5, Is(0))]), device(&[(0, Is(64)), (63, Is(1))]));
    let mut case = Case::new(&good, true, 1).with(|history| history.order_matters = true);
    assert_eq!(case.judge(&wrong), Unsure(Doubt::Order));
    let mut settled = case.clone().learn(&good).unwrap();
    assert_eq!([settled.judge(&wrong), settled.judge(&swapped)], [Differ, Unsure(Doubt::Order)]);
    assert_eq!(settled.judge(&device(&[(5, Random)])), Unsure(Doubt::Race));
    // The recording is one of the samples.
    let mut settled = case.learn(&swapped).unwrap();
    assert_eq!(
        [settled.judge(&good), settled.judge(&swapped), settled.judge(&wrong)],
        [Match, Match, Differ]
    );
}

#[test]
fn the_tape_itself_excuses_padding_and_unwritten_memory() {
    let (good, lane, value) = (device(&[(7, Is(0))]), device(&[(7, Is(9))]), device(&[(6, Is(0))]));
    let padded = |keeps_bytes| {
        Case::new(&good, keeps_bytes, 1).floats().with(|it| it.padded_from = Some(0)).away()
    };
    assert_eq!([padded(true).judge(&lane), padded(true).judge(&value)], [Match, Differ]);
    assert_eq!(padded(false).judge(&lane), Unsure(Doubt::Padding));
    let unwritten = || Case::new(&good, true, 1).with(|it| it.unwritten = vec![28..32; 1]).away();
    assert_eq!([unwritten().judge(&lane), unwritten().judge(&value)], [Match, Differ]);
}

#[test]
fn a_contested_word_needs_a_baseline() {
    let (recorded, left_alone, also) =
        (device(&[]), device(&[(5, Is(0))]), device(&[(5, Is(0)), (6, Is(0))]));
    let mut case = Case::new(&recorded, true, 1);
    case.subject.is_contested = true;
    assert_eq!(case.judge(&left_alone), Unsure(Doubt::Shared));
    let mut settled = case.learn(&left_alone).unwrap();
    assert_eq!([settled.judge(&left_alone), settled.judge(&also)], [Match, Differ]);
}

/// A correct program with any mix of padding, uninitialised memory and races, and an element that has none.
fn any_program(rng: &mut Rng) -> (Device, usize) {
    let mut words: Vec<_> = (0..WORDS).map(|_| Is(rng.u32(0x100..0x8000))).collect();
    for _ in 0..rng.usize(..6) {
        words[rng.usize(..WORDS)] =
            [Padded(rng.u8(1..0x50)), Unwritten, FromFill(rng.u32(1..9)), Random][rng.usize(..4)];
    }
    let steady =
        std::iter::repeat_with(|| rng.usize(..WORDS)).find(|&index| matches!(words[index], Is(_)));
    (words, steady.unwrap())
}

fn for_any_case(check: impl Fn(Case, &Device, usize, &mut Rng)) {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (good, steady) = any_program(rng);
        let mut case = Case::new(&good, rng.bool(), seed);
        (case.rules.is_own, case.litter) = (rng.bool(), [0, 0x11][rng.usize(..2)]);
        check(case, &good, steady, rng);
    }
}

#[test]
fn a_good_device_never_differs_and_matches_its_baseline() {
    for_any_case(|mut case, good, _, _| {
        assert_ne!(case.judge(good), Differ, "{good:?}");
        assert_eq!(case.learn(good).unwrap().judge(good), Match, "{good:?}");
    });
}

#[test]
fn a_wrong_or_dropped_store_never_matches_and_differs_from_a_baseline() {
    for_any_case(|mut case, good, steady, rng| {
        let mut faulty = good.clone();
        faulty[steady] = [Is(rng.u32(0x8000..)), Unwritten][rng.usize(..2)];
        assert_ne!(case.judge(&faulty), Match, "{faulty:?}");
        assert_eq!(case.learn(good).unwrap().judge(&faulty), Differ, "{faulty:?}");
    });
}

#[test]
fn a_steadily_wrong_word_differs_whatever_its_neighbours_do_and_gets_no_baseline() {
    for_any_case(|mut case, good, steady, _| {
        let mut faulty = good.clone();
        (faulty[steady], case.keeps_bytes) = (Is(u32::MAX - 1), true);
        assert_eq!(case.judge(&faulty), Differ, "{faulty:?}");
        assert!(case.learn(&faulty).is_none(), "{faulty:?}");
    });
}

#[test]
fn a_device_that_was_seen_to_be_wrong_once_never_matches() {
    for_any_case(|mut case, good, steady, _| {
        let (mut faulty, Is(right)) = (good.clone(), good[steady]) else { unreachable!() };
        for word in [Either(right, right + 1), Sometimes(right)] {
            faulty[steady] = word;
            let first = run(&faulty, 0, &mut case.rng.clone());
            if first[4 * steady..][..4] != right.to_le_bytes() {
                assert_ne!(case.judge(&faulty), Match, "{faulty:?}");
            }
        }
    });
}
