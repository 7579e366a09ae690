//! A set of offsets.

use std::ops::Range;

use rangemap::RangeSet;

/// Unlike a bare [`RangeSet`], it takes the empty and backward ranges that a tape can hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(RangeSet<u64>);

impl Ranges {
    pub fn add(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.0.insert(range);
        }
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.0.overlaps(range)
    }

    /// The parts of `range` that are not in it.
    pub fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        self.0.gaps(&range).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.0.iter().cloned()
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

    #[test]
    fn an_empty_or_backward_range_has_no_gaps() {
        let ranges: Ranges = [10..20, Range { start: 40, end: 30 }].into_iter().collect();
        assert_eq!(ranges.iter().count(), 1);
        for (start, end) in [(5, 5), (15, 15), (25, 5)] {
            assert_eq!(ranges.gaps(start..end), []);
        }
        assert!(!ranges.overlaps(&Range { start: 25, end: 5 }));
    }
}
