//! Compares one object with the tape, after a submission.

use gputape_tape::Ranges;

use super::report::{Cause, Difference, MAX_LISTED, Report, Word};
use crate::host::Object;
use crate::host::image::{WORD, differences};

/// Where a check stands on the tape.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub submission: u64,
    pub call: u64,
    pub kind: u16,
    pub name: &'static str,
}

/// One result, as far as it has been compared.
#[derive(Default)]
pub(super) struct Check {
    /// Whether any word that counts has been compared.
    has_result: bool,
    count: u64,
    words: Vec<Word>,
    /// Whether the replay wrote a wrong word, and did not only leave one as it was.
    pub has_wrong_write: bool,
}

impl Check {
    /// A check of bytes that are known to be a result.
    pub fn of_result() -> Check {
        Check { has_result: true, ..Check::default() }
    }

    /// Compares the bytes from `offset` on, which the tape has as `recorded`, and had as `before`.
    /// `unlike` gets the offset of each word that is otherwise, ignored or not, and its recorded bytes.
    pub fn compare(
        &mut self,
        offset: u64,
        [before, recorded, replayed]: [&[u8]; 3],
        ignored: Option<&Ranges>,
        mut unlike: impl FnMut(u64, &[u8]),
    ) {
        let is_ignored = |start: usize, end: usize| {
            ignored.is_some_and(|ignored| {
                ignored.overlaps(&(offset + start as u64..offset + end as u64))
            })
        };
        self.has_result = self.has_result
            || before != recorded
                && (0..recorded.len()).step_by(WORD).any(|at| !is_ignored(at, at + WORD));
        if recorded == replayed {
            return;
        }
        for run in differences(offset, recorded, replayed) {
            unlike(offset + run.start as u64, &recorded[run.clone()]);
            for at in run.clone().step_by(WORD) {
                let word = at..run.end.min(at + WORD);
                if is_ignored(word.start, word.end) {
                    continue;
                }
                let value = |bytes: &[u8]| {
                    bytes[word.clone()]
                        .iter()
                        .rev()
                        .fold(0, |value, &byte| (value << 8) | u32::from(byte))
                };
                self.count += 1;
                self.has_wrong_write |= value(replayed) != value(before);
                if self.words.len() < MAX_LISTED {
                    self.words.push(Word {
                        offset: offset + at as u64,
                        recorded: value(recorded),
                        replayed: value(replayed),
                    });
                }
            }
        }
    }

    /// Counts the result. `excuse` says why it would be unstable, if it does not match.
    pub fn finish(
        mut self,
        object: &Object,
        place: &Place,
        (run, ticket): (u64, u64),
        excuse: Option<Cause>,
        report: &mut Report,
    ) {
        if self.count == 0 {
            report.matched += u64::from(self.has_result);
            return;
        }
        self.words.sort_by_key(|word| word.offset);
        report.add_difference(Difference {
            run,
            submission: place.submission,
            call: place.call,
            name: place.name.into(),
            object: object.to_string(),
            size: object.size,
            count: self.count,
            words: self.words,
            unstable: excuse,
            key: (ticket, object.id.0),
        });
    }
}
