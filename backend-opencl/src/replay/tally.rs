//! What a pass counts, and the remarks that come of it.

use gputape_tape::text;

use super::{Difference, Report};

/// What a pass did.
#[derive(Default)]
pub(super) struct Tally {
    pub calls: u64,
    pub launches: u64,
    pub launches_left_out: u64,
    pub statuses: u64,
    pub differences: Vec<Difference>,
    /// Calls that failed when recorded, and that were not tried again.
    pub failures_skipped: u64,
    /// Calls that lacked an object, and the index and name of the first.
    pub orphans: u64,
    pub first_orphan: Option<(u64, &'static str)>,
    /// Reads whose bytes the program never got to see.
    pub unseen_reads: u64,
    pub rebuilt_binaries: u64,
    pub stopped_at_gap: bool,
    /// Whether commands were still running when it gave up waiting.
    pub abandoned: bool,
}

impl Tally {
    pub fn add_to(mut self, report: &mut Report) {
        (report.calls, report.launches, report.statuses) =
            (self.calls, self.launches, self.statuses);
        report.launches_left_out = self.launches_left_out;
        report.differences.append(&mut self.differences);
        let mut remark = |count: u64, noun, rest: &str| {
            if count != 0 {
                report.remarks.push(format!("{} {rest}", text::count(count, noun)));
            }
        };
        remark(
            self.failures_skipped,
            "call",
            "that failed when recorded could not be tried again here",
        );
        if let Some((call, name)) = self.first_orphan {
            remark(
                self.orphans,
                "call",
                &format!(
                    "could not be replayed for want of an object that an earlier call did not make; the first is call {call} ({name})"
                ),
            );
        }
        remark(
            self.rebuilt_binaries,
            "program",
            "that the tape loads as binaries had to be built from source",
        );
        remark(
            self.unseen_reads,
            "read",
            "went unchecked, because the memory was reused or gone before the program could see it",
        );
        if self.stopped_at_gap {
            report.remarks.push("the replay stopped where the tape is damaged".into());
        }
        if self.abandoned {
            report.remarks.push("commands were still unfinished at the end, as they may have been when the program ended".into());
        }
    }
}
