//! A set of offsets.

use std::collections::BTreeMap;
use std::ops::Range;

/// Disjoint ranges that do not touch: the end of each, by its start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub fn add(&mut self, mut range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &end)) =
            self.0.range(..=range.end).next_back().filter(|(_, end)| **end >= range.start)
        {
            self.0.remove(&start);
            range = start.min(range.start)..end.max(range.end);
        }
        self.0.insert(range.start, range.end);
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.0.range(..range.end).next_back().is_some_and(|(_, &end)| end > range.start)
    }

    /// The parts of `range` that are not in it.
    pub fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut end) = (Vec::new(), range.end);
        for (&start, &stop) in
            self.0.range(..range.end).rev().take_while(|(_, stop)| **stop > range.start)
        {
            gaps.push(stop..end);
            end = start;
        }
        gaps.push(range.start..end);
        gaps.into_iter().rev().filter(|gap| !gap.is_empty()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.0.iter().map(|(&start, &end)| start..end)
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<T: IntoIterator<Item = Range<u64>>>(all: T) -> Ranges {
        let mut ranges = Ranges::default();
        all.into_iter().for_each(|range| ranges.add(range));
        ranges
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_touch_are_merged() {
        let ranges: Ranges = [10..20, 30..40, 50..60, 20..30, 70..70].into_iter().collect();
        assert_eq!(ranges.iter().collect::<Vec<_>>(), [10..40, 50..60]);
        assert_eq!(ranges.gaps(5..55), [5..10, 40..50]);
        assert!(
            ranges.overlaps(&(39..50)) && !ranges.overlaps(&(40..50)) && !ranges.overlaps(&(0..10))
        );
    }
}
