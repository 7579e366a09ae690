//! Gathers what one object holds after a submission, and shows it to the observer.

use std::collections::BTreeMap;

use gputape_engine::{Element, History, Key, Observer, Piece, Recorded, Subject};
use gputape_tape::Ranges;

use crate::PAGE;
use crate::host::image::{WORD, differences};
use crate::host::{Image, Object};

/// Where a check stands on the tape.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub submission: u64,
    pub call: u64,
    pub name: &'static str,
}

/// One result, as far as it has been compared.
#[derive(Default)]
pub(super) struct Check {
    /// Whether any word that counts has been compared.
    pub has_result: bool,
    /// The runs of words that are not as on the tape, by their offset. None crosses a page.
    unlike: BTreeMap<u64, Vec<u8>>,
    /// Whether the replay wrote a wrong word, and did not only leave one as it was.
    pub has_wrong_write: bool,
}

impl Check {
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
            let words = run.clone().step_by(WORD).map(|at| at..run.end.min(at + WORD));
            for word in words.filter(|word| !is_ignored(word.start, word.end)) {
                self.has_wrong_write |= replayed[word.clone()] != before[word.clone()];
                let at = offset + word.start as u64;
                let adjoins = |(start, run): &(&u64, &mut Vec<u8>)| {
                    **start + run.len() as u64 == at && !at.is_multiple_of(PAGE as u64)
                };
                match self.unlike.range_mut(..at).next_back().filter(adjoins) {
                    Some((_, run)) => run.extend(&replayed[word]),
                    None => _ = self.unlike.insert(at, replayed[word].into()),
                }
            }
        }
    }

    /// Shows each page that is not as `recorded` has it.
    pub fn show(self, subject: &Subject, recorded: &Image, observer: &mut dyn Observer) {
        if self.unlike.is_empty() && !self.has_result {
            return;
        }
        let runs: Vec<_> = self.unlike.into_iter().collect();
        let pages = runs.chunk_by(|(one, _), (next, _)| one / PAGE as u64 == next / PAGE as u64);
        let mut pieces = pages.map(|runs| {
            let offset = runs[0].0 - runs[0].0 % PAGE as u64;
            let mut page = vec![0; (subject.size - offset).min(PAGE as u64) as usize];
            recorded.read(offset, &mut page);
            let mut replayed = page.clone();
            for (at, run) in runs {
                let to = replayed[(at - offset) as usize..].iter_mut();
                to.zip(run).for_each(|(to, byte)| *to = *byte);
            }
            Ok(Piece { offset, recorded: Recorded::Bytes(page), replayed: replayed.into() })
        });
        // These pieces need nothing from the tape, so nothing can be missing.
        let _ = observer.result(subject, &mut pieces);
    }
}

impl Place {
    /// `object` as a result, which the note with this ticket ends.
    pub fn subject(&self, object: &Object, ticket: u64) -> Subject {
        Subject {
            key: Key { ticket, part: object.id.0 },
            call: self.call,
            name: self.name.into(),
            object: Some(object.to_string()),
            size: object.size,
            submission: Some(self.submission),
            history: History {
                element: Element::parse("uint").map(|it| it.0),
                ..History::default()
            },
            ..Subject::default()
        }
    }
}
