//! Lines up the items of two tapes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

use super::items::Item;

/// After this long, tapes that have little in common are lined up more roughly.
const PATIENCE: Duration = Duration::from_secs(20);

/// All are indices of items.
#[derive(Debug, Default, PartialEq)]
pub struct Alignment {
    /// In the order of both tapes.
    pub pairs: Vec<[usize; 2]>,
    /// Items that compute the same at other places, as when two threads took other turns.
    pub moved: Vec<[usize; 2]>,
    /// Those that only the first tape has, and only the second.
    pub alone: [Vec<usize>; 2],
}

pub fn align(items: [&[Item]; 2]) -> Alignment {
    let all = items.map(|items| 0..items.len());
    let (same, rest) = by_lineage(items, all.clone().map(Vec::from_iter));
    if rest.iter().all(Vec::is_empty) {
        let pairs = rising(&same);
        let moved = same.into_iter().filter(|pair| pairs.binary_search(pair).is_err()).collect();
        return Alignment { pairs, moved, alone: rest };
    }
    let mut pairs = Vec::new();
    by_key(items, all.clone(), 0, Instant::now() + PATIENCE, &mut pairs);
    let left = [0, 1].map(|side| {
        let is_paired = |index: &usize| pairs.binary_search_by_key(index, |it| it[side]).is_ok();
        all[side].clone().filter(|index| !is_paired(index)).collect()
    });
    let (moved, alone) = by_lineage(items, left);
    Alignment { pairs, moved, alone }
}

/// Pairs those of the chosen items that have one lineage, and gives the others too.
fn by_lineage(items: [&[Item]; 2], chosen: [Vec<usize>; 2]) -> (Vec<[usize; 2]>, [Vec<usize>; 2]) {
    let (mut waiting, mut pairs, mut alone) =
        (HashMap::<_, VecDeque<_>>::new(), Vec::new(), Vec::new());
    chosen[1]
        .iter()
        .for_each(|&index| waiting.entry(items[1][index].lineage).or_default().push_back(index));
    for &index in &chosen[0] {
        match waiting.get_mut(&items[0][index].lineage).and_then(VecDeque::pop_front) {
            Some(other) => pairs.push([index, other]),
            None => alone.push(index),
        }
    }
    let mut others = Vec::from_iter(waiting.into_values().flatten());
    others.sort_unstable();
    (pairs, [alone, others])
}

/// The longest list of these pairs in which the second index rises too.
fn rising(pairs: &[[usize; 2]]) -> Vec<[usize; 2]> {
    let (mut ends, mut before) = (Vec::<usize>::new(), Vec::new());
    for (index, pair) in pairs.iter().enumerate() {
        let len = ends.partition_point(|&end| pairs[end][1] < pair[1]);
        before.push(len.checked_sub(1).map(|shorter| ends[shorter]));
        ends.resize(ends.len().max(len + 1), 0);
        ends[len] = index;
    }
    let chain = std::iter::successors(ends.last().copied(), |&index| before[index]);
    let mut chain = Vec::from_iter(chain.map(|index| pairs[index]));
    chain.reverse();
    chain
}

/// Pairs items by one key, and those that are left between such pairs by the next.
fn by_key(
    items: [&[Item]; 2],
    spans: [Range<usize>; 2],
    key: usize,
    deadline: Instant,
    pairs: &mut Vec<[usize; 2]>,
) {
    let keys = |side: usize, key: usize| {
        items[side][spans[side].clone()].iter().map(move |it| it.keys[key])
    };
    // Where kernels were fused or split, like parameters do not mean like results.
    let is_uneven = key == 2 && spans[0].len() != spans[1].len();
    if key == 3 || is_uneven || spans.iter().any(Range::is_empty) {
        return;
    } else if keys(0, 1).eq(keys(1, 1)) {
        return pairs.extend(spans[0].clone().zip(spans[1].clone()).map(<[_; 2]>::from));
    }
    // Items with no likeness on the other side would only make the search slow.
    let [(ones, one_keys), (others, other_keys)]: [(Vec<_>, Vec<_>); 2] = [0, 1].map(|side| {
        let known = HashSet::<_>::from_iter(keys(1 - side, key));
        spans[side].clone().zip(keys(side, key)).filter(|(_, key)| known.contains(key)).unzip()
    });
    let ops =
        capture_diff_slices_deadline(Algorithm::Myers, &one_keys, &other_keys, Some(deadline));
    let equal = ops.iter().filter(|op| matches!(op, DiffOp::Equal { .. }));
    let mut next = [spans[0].start, spans[1].start];
    for (one, other) in equal.flat_map(|op| op.old_range().zip(op.new_range())) {
        let pair = [ones[one], others[other]];
        by_key(items, [next[0]..pair[0], next[1]..pair[1]], key + 1, deadline, pairs);
        pairs.push(pair);
        next = pair.map(|index| index + 1);
    }
    by_key(items, [next[0]..spans[0].end, next[1]..spans[1].end], key + 1, deadline, pairs);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a kernel's letter, its argument, and its lineage.
    fn aligned(tapes: [&str; 2]) -> Alignment {
        let item = |word: &str| {
            let [name, argument, lineage] = [0, 1, 2].map(|at| u64::from(word.as_bytes()[at]));
            Item { step: 0, own: 0, lineage, keys: [name << 8 | argument, name, name / 2] }
        };
        let items = tapes.map(|tape| Vec::from_iter(tape.split(' ').map(item)));
        align([&items[0], &items[1]])
    }

    #[test]
    fn an_added_launch_is_told_from_its_namesakes_by_its_arguments() {
        let found = aligned(["b1p b2q f1r", "b1p b9s b2t f7u"]);
        assert_eq!((found.pairs, found.alone), (vec![[0, 0], [1, 2], [2, 3]], [vec![], vec![1]]));
    }

    #[test]
    fn changed_arguments_and_names_still_pair() {
        assert_eq!(aligned(["b2p b3q", "b3r b4s"]).pairs, [[0, 0], [1, 1]]);
        assert_eq!(aligned(["b1p f1q", "c1r f1s"]).pairs, [[0, 0], [1, 1]]);
    }

    #[test]
    fn a_fused_kernel_pairs_with_none_of_its_parts() {
        assert_eq!(aligned(["b1p b2q f1r", "c1s f1t"]).pairs, [[2, 1]]);
    }

    #[test]
    fn threads_that_took_other_turns_pair_with_themselves() {
        let found = aligned(["b1p b1q b1r b1s", "b1r b1p b1q b1s"]);
        assert_eq!((found.pairs, found.moved), (vec![[0, 1], [1, 2], [3, 3]], vec![[2, 0]]));
    }
}
