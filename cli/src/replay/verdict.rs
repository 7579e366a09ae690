//! What a replay at any level has to say.

use std::fmt::Display;

use gputape_tape::{Limit, Tape, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::supervisor::Stopped;
use crate::FAILED;
use crate::terminal::{BAD, GOOD, Paint, WARNING};

/// The status when something differs.
pub const DIFFERS: u8 = 1;

/// The text lists no more differences than this.
pub const MAX_SHOWN: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub status: u8,
    pub text: String,
    pub json: Value,
    pub remarks: Vec<String>,
    /// Why the tape could not be replayed. The text and the JSON are then empty.
    pub error: Option<String>,
}

impl Verdict {
    pub fn refused(tape: &Tape, cause: impl Display) -> Verdict {
        let causes: Vec<_> = [cause.to_string()].into_iter().chain(tape.problems()).collect();
        Verdict::failed(causes.join("; "))
    }

    pub fn failed(error: String) -> Verdict {
        Verdict {
            status: FAILED,
            text: String::new(),
            json: json!({}),
            remarks: Vec::new(),
            error: Some(error),
        }
    }

    /// A driver that crashes or hangs is a finding.
    pub fn stopped(Stopped { reason, position }: &Stopped, paint: Paint) -> Verdict {
        let reason = format!("the replay {reason}");
        let stopped = json!({ "reason": reason, "call": position.call, "name": position.name, "kernel": position.kernel });
        Verdict {
            status: DIFFERS,
            text: format!("{} in {position}", paint.with(BAD, &reason)),
            json: json!({ "launches": position.launches, "submissions": 0, "checks": null, "stopped": stopped }),
            remarks: Vec::new(),
            error: None,
        }
    }

    /// What the tape lacks, and what no replay of it can do.
    pub fn remarks_on<'a>(tape: &Tape, limits: impl IntoIterator<Item = &'a Limit>) -> Vec<String> {
        let problems =
            tape.problems().into_iter().map(|problem| format!("the tape is incomplete: {problem}"));
        problems.chain(limits.into_iter().map(Limit::to_string)).collect()
    }
}

/// The last line of a report.
pub struct Totals {
    pub work: String,
    pub matched: u64,
    pub differed: u64,
    pub unstable: u64,
    pub tolerated: u64,
    pub statuses: u64,
}

impl Totals {
    pub fn to_text(&self, paint: Paint) -> String {
        let Totals { matched, differed, unstable, .. } = *self;
        let shown = |style, count: u64, what: &str| match count {
            0 => format!("0 {what}"),
            _ => paint.with(style, format_args!("{count} {what}")).to_string(),
        };
        let tolerated = match self.tolerated {
            0 => String::new(),
            count => format!(" ({count} within the tolerance)"),
        };
        let statuses = match self.statuses {
            0 => String::new(),
            count => format!(
                " {}",
                paint.with(BAD, format_args!("{} had another status.", text::count(count, "call")))
            ),
        };
        format!(
            "Replayed {}. Results: {}{tolerated}, {}, {}.{statuses}",
            self.work,
            shown(GOOD, matched, "matched"),
            shown(BAD, differed, "differed"),
            shown(WARNING, unstable, "unstable"),
        )
    }
}

/// The runs that count. The first of several also makes every object, with cold caches and a driver
/// that may still be compiling.
pub fn warm<T>(runs: &[T]) -> &[T] {
    &runs[usize::from(runs.len() > 1)..]
}

/// The minimum, median and 99th percentile of some times, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Spread {
    min: u64,
    median: u64,
    p99: u64,
}

impl Spread {
    pub fn of(times: impl IntoIterator<Item = u64>) -> Option<Spread> {
        let mut times: Vec<_> = times.into_iter().collect();
        times.sort_unstable();
        let rank = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
        Some(Spread { min: *times.first()?, median: rank(50), p99: rank(99) })
    }

    pub fn to_json(self) -> Value {
        json!({ "min_ns": self.min, "median_ns": self.median, "p99_ns": self.p99 })
    }
}

impl Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [min, median, p99] = [self.min, self.median, self.p99].map(text::duration);
        write!(f, "min {min}, median {median}, p99 {p99}")
    }
}
