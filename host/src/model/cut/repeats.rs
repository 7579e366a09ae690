//! Finds where a list of numbers repeats itself.

use std::ops::Range;

/// A stretch in which each item equals the one `period` before it. It has two periods or more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub items: Range<usize>,
    pub period: usize,
}

/// Every run that cannot be made longer, shortest period first. It takes time of about `n log² n`.
pub fn runs(items: &[u64]) -> Vec<Run> {
    let (hashes, mut runs) = (Hashes::of(items), Vec::new());
    for period in 1..=items.len() / 2 {
        // A run has a multiple of its period in its first one.
        let mut at = 0;
        while at + period < items.len() {
            let is_same =
                |start: usize, len| hashes.get(start, len) == hashes.get(start + period, len);
            let ahead = longest(items.len() - period - at, |len| is_same(at, len));
            let behind = longest(at, |len| is_same(at - len, len));
            if ahead + behind >= period {
                runs.push(Run { items: at - behind..at + ahead + period, period });
            }
            at += period * (ahead / period + 1);
        }
    }
    runs
}

/// The greatest length up to `most` for which `holds` does, given that it then holds for all shorter ones.
fn longest(most: usize, holds: impl Fn(usize) -> bool) -> usize {
    let (mut len, mut stride) = (0, 1);
    while len + stride <= most && holds(len + stride) {
        (len, stride) = (len + stride, 2 * stride);
    }
    while stride > 1 {
        stride /= 2;
        len += if len + stride <= most && holds(len + stride) { stride } else { 0 };
    }
    len
}

/// A polynomial hash of each start of a list, from which that of any stretch follows.
struct Hashes {
    starts: Vec<u64>,
    powers: Vec<u64>,
}

const PRIME: u128 = (1 << 61) - 1;
const BASE: u64 = 0x0123_4567_89ab_cdef;

fn multiply_add(one: u64, other: u64, more: u64) -> u64 {
    ((u128::from(one) * u128::from(other) + u128::from(more)) % PRIME) as u64
}

impl Hashes {
    fn of(items: &[u64]) -> Hashes {
        let (mut starts, mut powers) = (vec![0], vec![1]);
        for (at, &item) in items.iter().enumerate() {
            starts.push(multiply_add(starts[at], BASE, item));
            powers.push(multiply_add(powers[at], BASE, 0));
        }
        Hashes { starts, powers }
    }

    fn get(&self, start: usize, len: usize) -> u64 {
        multiply_add(PRIME as u64 - self.starts[start], self.powers[len], self.starts[start + len])
    }
}

#[test]
fn it_finds_what_comparing_every_item_finds() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let items = Vec::from_iter((0..random.usize(..40)).map(|_| random.u64(..2)));
        let mut expected = Vec::new();
        for period in 1..=items.len() / 2 {
            let is_same = Vec::from_iter(items.iter().zip(&items[period..]).map(|(a, b)| a == b));
            let mut start = 0;
            for stretch in is_same.chunk_by(|a, b| a == b) {
                let run = Run { items: start..start + stretch.len() + period, period };
                expected.extend((stretch[0] && stretch.len() >= period).then_some(run));
                start += stretch.len();
            }
        }
        assert_eq!(runs(&items), expected, "{items:?}");
    }
}
