//! An ordered map with little code. Each `BTreeMap` type would add 7 KiB to the injected library.
//!
//! Entries lie sorted in short runs. A look-up is two binary searches, and a change moves at most one
//! run, and now and then the list of runs.

use alloc::vec::Vec;
use core::borrow::Borrow;
use core::ops::{Bound, RangeBounds};

const MAX_RUN: usize = 128;

/// No run is empty.
#[derive(Clone, Debug)]
pub struct Map<K, V>(Vec<Vec<(K, V)>>);

/// A run, and a place in it or at its end.
type Place = (usize, usize);

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Map::new()
    }
}

impl<K, V> Map<K, V> {
    pub const fn new() -> Self {
        Map(Vec::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> + Clone {
        self.0.iter().flatten().map(|(key, value)| (key, value))
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &K> {
        self.iter().map(|entry| entry.0)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> {
        self.iter().map(|entry| entry.1)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        self.0.retain_mut(|run| {
            run.retain_mut(|(key, value)| keep(key, value));
            !run.is_empty()
        });
    }
}

impl<K: Ord, V> Map<K, V> {
    /// Where `key` is, or else where it belongs.
    #[inline(never)]
    fn find<Q: Ord + ?Sized>(&self, key: &Q) -> Result<Place, Place>
    where
        K: Borrow<Q>,
    {
        let run = self.0.partition_point(|run| run[0].0.borrow() <= key).saturating_sub(1);
        let entries = self.0.get(run).ok_or((0, 0))?;
        let found = entries.binary_search_by(|entry| entry.0.borrow().cmp(key));
        found.map(|at| (run, at)).map_err(|at| (run, at))
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.find(key).ok().map(|(run, at)| &self.0[run][at].1)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.find(key).ok().map(|(run, at)| &mut self.0[run][at].1)
    }

    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.find(key).is_ok()
    }

    /// Changes a key's value, if it has one.
    pub fn modify(&mut self, key: K, change: impl FnOnce(&mut V)) {
        self.get_mut(&key).map(change);
    }

    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        let (run, at) = self.find(&key).unwrap_or_else(|place| self.put(place, key, V::default()));
        &mut self.0[run][at].1
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.find(&key) {
            Ok((run, at)) => Some(core::mem::replace(&mut self.0[run][at].1, value)),
            Err(place) => {
                self.put(place, key, value);
                None
            }
        }
    }

    #[inline(never)]
    fn put(&mut self, (mut run, mut at): Place, key: K, value: V) -> Place {
        if self.0.is_empty() {
            self.0.push(Vec::new());
        } else if self.0[run].len() == MAX_RUN {
            let upper = self.0[run].split_off(MAX_RUN / 2);
            self.0.insert(run + 1, upper);
            if at > MAX_RUN / 2 {
                (run, at) = (run + 1, at - MAX_RUN / 2);
            }
        }
        self.0[run].insert(at, (key, value));
        (run, at)
    }

    #[inline(never)]
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (run, at) = self.find(key).ok()?;
        let (_, value) = self.0[run].remove(at);
        if self.0[run].is_empty() {
            self.0.remove(run);
        }
        Some(value)
    }

    /// The entries whose keys are in `keys`, in order. A range that runs backwards has none.
    pub fn range(&self, keys: impl RangeBounds<K>) -> Range<'_, K, V> {
        let place = |key, is_after| match self.find(key) {
            Ok((run, at)) => (run, at + usize::from(is_after)),
            Err(place) => place,
        };
        let start = match keys.start_bound() {
            Bound::Included(key) => place(key, false),
            Bound::Excluded(key) => place(key, true),
            Bound::Unbounded => (0, 0),
        };
        let end = match keys.end_bound() {
            Bound::Included(key) => place(key, true),
            Bound::Excluded(key) => place(key, false),
            Bound::Unbounded => (self.0.len(), 0),
        };
        Range { runs: &self.0, start, end }
    }
}

impl<K: Ord, V> Extend<(K, V)> for Map<K, V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| drop(self.insert(key, value)));
    }
}

impl<K: Ord, V> core::ops::Index<&K> for Map<K, V> {
    type Output = V;

    fn index(&self, key: &K) -> &V {
        self.get(key).expect("the key is in the map")
    }
}

pub struct Range<'a, K, V> {
    runs: &'a [Vec<(K, V)>],
    start: Place,
    end: Place,
}

impl<'a, K, V> Iterator for Range<'a, K, V> {
    type Item = (&'a K, &'a V);

    fn next(&mut self) -> Option<Self::Item> {
        while self.start < self.end {
            let (run, at) = self.start;
            let entry = self.runs[run].get(at);
            self.start = if entry.is_some() { (run, at + 1) } else { (run + 1, 0) };
            if let Some((key, value)) = entry {
                return Some((key, value));
            }
        }
        None
    }
}

impl<K, V> DoubleEndedIterator for Range<'_, K, V> {
    fn next_back(&mut self) -> Option<Self::Item> {
        while self.start < self.end {
            match self.end {
                (run, 0) => self.end = (run - 1, self.runs[run - 1].len()),
                (run, at) => {
                    self.end = (run, at - 1);
                    let (key, value) = &self.runs[run][at - 1];
                    return Some((key, value));
                }
            }
        }
        None
    }
}

/// A set of handles or addresses.
#[derive(Clone, Debug, Default)]
pub struct Set(Map<u64, ()>);

impl Set {
    pub const fn new() -> Set {
        Set(Map::new())
    }

    /// Says whether it is new.
    pub fn insert(&mut self, word: u64) -> bool {
        self.0.insert(word, ()).is_none()
    }

    pub fn remove(&mut self, word: &u64) -> bool {
        self.0.remove(word).is_some()
    }

    pub fn contains(&self, word: &u64) -> bool {
        self.0.contains_key(word)
    }

    pub fn iter(&self) -> impl Iterator<Item = &u64> {
        self.0.keys()
    }
}

impl Extend<u64> for Set {
    fn extend<I: IntoIterator<Item = u64>>(&mut self, words: I) {
        self.0.extend(words.into_iter().map(|word| (word, ())));
    }
}

#[cfg(test)]
mod tests {
    use alloc::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_the_standard_map() {
        let (mut ours, mut standard) = (Map::new(), BTreeMap::new());
        let mut state = 1u64;
        let mut random = |below: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) % below
        };
        let mut most_runs = 0;
        for step in 0..40_000u64 {
            let key = random(1500);
            // It grows and empties in turns.
            if step / 10_000 % 2 == 0 && random(4) != 0 {
                assert_eq!(ours.insert(key, step), standard.insert(key, step));
            } else {
                assert_eq!(ours.remove(&key), standard.remove(&key));
            }
            if step % 1000 == 0 {
                *ours.get_or_default(key + 1) += 1;
                *standard.entry(key + 1).or_default() += 1;
                ours.retain(|key, _| key % 97 != 0);
                standard.retain(|key, _| key % 97 != 0);
                assert!(ours.iter().eq(&standard) && ours.range(key..).eq(standard.range(key..)));
            }
            let end = key + random(200);
            assert!(ours.range(key..end).eq(standard.range(key..end)));
            assert!(ours.range(key..=end).rev().eq(standard.range(key..=end).rev()));
            assert_eq!(ours.range(..=key).next_back(), standard.range(..=key).next_back());
            assert_eq!(ours.get(&end), standard.get(&end));
            most_runs = most_runs.max(ours.0.len());
        }
        assert!(most_runs > 5);
    }
}
