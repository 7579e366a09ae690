//! Sleeps through most of a step, for a driver that would otherwise keep a core busy until its end.
//!
//! A model's steps take much the same time, so the last few say how long the next can be left alone.

use std::time::{Duration, Instant};

/// A shorter sleep saves less than waking costs.
const SHORTEST: Duration = Duration::from_micros(200);
/// It means to wake this long before the end, since a sleep can overrun.
const LEAD: Duration = Duration::from_micros(60);
/// A wait that is this short found the device idle.
const NO_WAIT: Duration = Duration::from_micros(15);

#[derive(Default)]
pub(super) struct Nap {
    length: Duration,
    /// How long the driver waited in the step before.
    last_rest: Duration,
}

impl Nap {
    /// Whether the next wait starts with a sleep, so that the work must have been flushed.
    pub fn is_due(&self) -> bool {
        self.length >= SHORTEST
    }

    /// Sleeps, and leaves the rest to the driver's own `wait`.
    pub fn then<R>(&mut self, wait: impl FnOnce() -> R) -> R {
        if self.is_due() {
            std::thread::sleep(self.length);
        }
        let start = Instant::now();
        let outcome = wait();
        self.learn(start.elapsed());
        outcome
    }

    /// It grows only after two long waits, so that one slow step does not delay those after it.
    fn learn(&mut self, rest: Duration) {
        let spare = rest.min(std::mem::replace(&mut self.last_rest, rest));
        self.length = match self.is_due() {
            false => spare.saturating_sub(LEAD) / 2,
            true if rest < NO_WAIT => self.length.saturating_sub(LEAD.max(self.length / 16)),
            true => (self.length + spare / 4).saturating_sub(LEAD / 4),
        };
    }
}

#[test]
fn it_settles_just_short_of_a_step_and_follows_a_change() {
    let mut nap = Nap::default();
    for (step, is_due) in [(5000, true), (1000, true), (100, false), (9000, true)] {
        let step = Duration::from_micros(step);
        for _ in 0..60 {
            nap.learn(step.saturating_sub(if nap.is_due() { nap.length } else { Duration::ZERO }));
        }
        assert_eq!(nap.is_due(), is_due, "{step:?}");
        assert!(!is_due || nap.length < step && nap.length > step - 2 * LEAD, "{:?}", nap.length);
    }
}
