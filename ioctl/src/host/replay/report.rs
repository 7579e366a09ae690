//! What a replay found.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::Stop;

/// A report lists no more differences, statuses, or words of one result, than this.
pub(super) const MAX_LISTED: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub devices: BTreeSet<String>,
    pub calls: u64,
    pub submissions: u64,
    /// Results: one for each object that a submission changed.
    pub matched: u64,
    pub differed: u64,
    pub unstable: u64,
    pub differences: Vec<Difference>,
    pub statuses_differ: u64,
    pub statuses: Vec<Status>,
    pub remarks: BTreeSet<String>,
    /// How long each run took, in nanoseconds.
    pub runs: Vec<u64>,
    /// The same for each submission of each run, if each was waited for.
    pub times: Vec<Vec<u64>>,
    pub stop: Option<Stop>,
    /// It was refused an address that this process was using, so another process may do better.
    pub was_crowded: bool,
}

/// A call that ended otherwise than on the tape. An error is its `errno` negated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub call: u64,
    pub name: String,
    pub recorded: i64,
    pub replayed: i64,
}

/// A result that does not match.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Difference {
    /// Counted from 0, as the submission is.
    pub run: u64,
    /// The submission that finished last before the check, with its call's index and name.
    pub submission: u64,
    pub call: u64,
    pub name: String,
    pub object: String,
    pub size: u64,
    /// How many words differ, and the first of them.
    pub count: u64,
    pub words: Vec<Word>,
    pub unstable: Option<Cause>,
    /// The check's ticket and the object's id, which are the same in every pass.
    pub(super) key: (u64, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Word {
    pub offset: u64,
    pub recorded: u32,
    pub replayed: u32,
}

/// Why a result is not a function of the recorded inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// It changes from one replay to the next.
    Race,
    /// It changed only on the tape, while the program may have been writing it.
    Shared,
}

impl Report {
    pub(super) fn add_status(&mut self, status: Status) {
        self.statuses_differ += 1;
        self.statuses.extend(Some(status).filter(|_| self.statuses.len() < MAX_LISTED));
    }

    pub(super) fn add_difference(&mut self, difference: Difference) {
        *if difference.unstable.is_some() { &mut self.unstable } else { &mut self.differed } += 1;
        // What fails the run is never crowded out.
        let listed = if difference.unstable.is_some() { self.unstable } else { self.differed };
        self.differences.extend(Some(difference).filter(|_| listed <= MAX_LISTED as u64));
    }

    pub fn differs(&self) -> bool {
        self.differed != 0
            || self.statuses_differ != 0
            || matches!(self.stop, Some(Stop::Failed(_)))
    }

    /// Whether a second pass could show a difference to be unstable.
    pub fn has_suspects(&self) -> bool {
        self.stop.is_none()
            && self.differences.iter().any(|item| item.run == 0 && item.unstable.is_none())
    }

    /// Marks as unstable each result that `other`, a pass in another process, got wrong in another
    /// way. One that `other` got right still differs: the device gave a wrong result once.
    ///
    /// Words count in aligned pairs, because the top half of a time is the same in both passes.
    pub fn compare(&mut self, other: &Report) {
        let theirs: HashMap<_, _> = other.differences.iter().map(|item| (item.key, item)).collect();
        let pair = |words: &[Word], offset: u64| -> Vec<Word> {
            words.iter().filter(|word| word.offset / 8 == offset / 8).copied().collect()
        };
        let unlisted = self.differed.saturating_sub(MAX_LISTED as u64);
        for item in
            self.differences.iter_mut().filter(|item| item.run == 0 && item.unstable.is_none())
        {
            let Some(other) = theirs.get(&item.key) else { continue };
            let is_steady =
                |word: &Word| pair(&item.words, word.offset) == pair(&other.words, word.offset);
            match item.words.iter().position(is_steady) {
                Some(first) => drop(item.words.drain(..first)),
                None => {
                    item.unstable = Some(Cause::Race);
                    (self.differed, self.unstable) = (self.differed - 1, self.unstable + 1);
                }
            }
        }
        if unlisted != 0 && self.differed == unlisted {
            self.remarks.insert(format!("the first {MAX_LISTED} results that did not match are unstable, so the rest are taken to be"));
            (self.differed, self.unstable) = (0, self.unstable + unlisted);
        }
    }

    /// Adds the report of another part of the tape, in the same runs.
    pub fn add_part(&mut self, mut other: Report) {
        let len = self.runs.len().max(other.runs.len());
        self.runs.resize(len, 0);
        self.times.resize(len, Vec::new());
        self.runs.iter_mut().zip(&other.runs).for_each(|(time, more)| *time += more);
        self.times.iter_mut().zip(&mut other.times).for_each(|(times, more)| times.append(more));
        self.add_counts(other);
    }

    /// Adds the report of more runs of the same part.
    pub fn add_runs(&mut self, mut other: Report) {
        other.differences.iter_mut().for_each(|item| item.run += self.runs.len() as u64);
        self.runs.append(&mut other.runs);
        self.times.append(&mut other.times);
        self.add_counts(other);
    }

    fn add_counts(&mut self, other: Report) {
        self.devices.extend(other.devices);
        self.remarks.extend(other.remarks);
        self.differences.extend(other.differences);
        self.statuses.extend(other.statuses);
        self.calls += other.calls;
        self.submissions += other.submissions;
        self.matched += other.matched;
        self.differed += other.differed;
        self.unstable += other.unstable;
        self.statuses_differ += other.statuses_differ;
        self.stop = self.stop.take().or(other.stop);
    }
}
