//! What a pass counts, and the remarks that come of it.

use gputape_engine::Tally;
use gputape_tape::text;

#[derive(Default)]
pub(super) struct Counts {
    pub tally: Tally,
    /// Calls that failed when recorded, and that were not tried again.
    pub failures_skipped: u64,
    /// Calls that lacked an object, and the index and name of the first.
    pub orphans: u64,
    pub first_orphan: Option<(u64, &'static str)>,
    /// Reads whose bytes the program never got to see.
    pub unseen_reads: u64,
    pub rebuilt_binaries: u64,
    pub stopped_at_gap: bool,
    /// Whether the unused objects that shift the others' addresses have been made.
    pub is_shifted: bool,
    /// Whether commands were still behind an unset user event when it gave up waiting.
    pub abandoned: bool,
}

impl Counts {
    pub fn into_tally(self) -> Tally {
        let mut tally = self.tally;
        let mut remark = |count: u64, noun, rest: &str| {
            if count != 0 {
                tally.remarks.insert(format!("{} {rest}", text::count(count, noun)));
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
            tally.remarks.insert("the replay stopped where the tape is damaged".into());
        }
        if self.abandoned {
            tally.remarks.insert("commands were still unfinished at the end, as they may have been when the program ended".into());
        }
        tally
    }
}
