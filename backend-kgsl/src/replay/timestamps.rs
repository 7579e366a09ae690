//! Ties a context's recorded timestamps to those of its replay.

use crate::uapi::reached;

/// Timestamps are widened to 64 bits here, so that wrap-around is dealt with once.
#[derive(Default)]
pub struct Timestamps {
    /// Each submission's recorded timestamp, widened, and its fresh one.
    submitted: Vec<(i64, u32)>,
    /// The latest fresh one. A new context starts at 0.
    last: u32,
}

impl Timestamps {
    /// The timestamp to give a context whose caller picks them. It keeps the recorded steps where
    /// it can, so that a wait for one that is not submitted yet still means the same.
    pub fn pick(&self, recorded: Option<u32>) -> u32 {
        let step = recorded.map_or(1, |recorded| recorded.wrapping_sub(self.last_recorded()));
        self.last.wrapping_add(if (1..1 << 31).contains(&step) { step } else { 1 })
    }

    pub fn last_recorded(&self) -> u32 {
        self.submitted.last().map_or(0, |(recorded, _)| *recorded as u32)
    }

    fn widen(&self, recorded: u32) -> i64 {
        let last = self.submitted.last().map_or(0, |(recorded, _)| *recorded);
        last + i64::from(recorded.wrapping_sub(last as u32) as i32)
    }

    /// `recorded` is `None` for a submission that a loop repeats.
    pub fn add(&mut self, recorded: Option<u32>, fresh: u32) {
        self.submitted.extend(recorded.map(|recorded| (self.widen(recorded), fresh)));
        self.last = fresh;
    }

    /// The fresh timestamp of the submission that ends a wait for `recorded`. It is `None` if that
    /// has not been made yet, or came before the start of a trimmed tape.
    pub fn past(&self, recorded: u32) -> Option<u32> {
        let wanted = self.widen(recorded);
        let index = self.submitted.partition_point(|(known, _)| *known < wanted);
        let &(known, fresh) = self.submitted.get(index)?;
        // One that is half the range behind would seem to the driver to lie ahead.
        let is_recent = self.submitted.last()?.0 - known < 1 << 31;
        ((index != 0 || known == wanted) && is_recent).then_some(fresh)
    }

    /// What `recorded` will be, if it is still to come on a tape that ends with `end`.
    pub fn future(&self, recorded: u32, end: u32) -> Option<u32> {
        let is_ahead = !reached(self.last_recorded(), recorded) && reached(end, recorded);
        is_ahead.then(|| self.pick(Some(recorded)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trimmed_context_starts_afresh_and_wraps() {
        let mut timestamps = Timestamps::default();
        for recorded in [0xf000_0000, 0xffff_fff0, 0x10] {
            timestamps.add(Some(recorded), timestamps.pick(Some(recorded)));
        }
        assert_eq!(timestamps.past(0xf000_0000), Some(1));
        assert_eq!(timestamps.past(0x5), Some(0x1000_0011));
        assert_eq!(timestamps.past(0xe000_0000), None);
        assert_eq!(timestamps.past(0x11), None);
        assert_eq!(timestamps.future(0x11, 0x20), Some(0x1000_0012));
        assert_eq!(timestamps.future(0x21, 0x20), None);
    }
}
