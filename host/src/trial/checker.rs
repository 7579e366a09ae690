//! The observer that compares each result with the tape, and passes on only what the judge needs.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use gputape_core::content::Hash;
use gputape_engine::{Key, Observer, Pieces, Recorded, Subject};
use gputape_tape::{Blocks, MissingContents, Tape};
use serde::{Deserialize, Serialize};

use super::{Checking, Form, Job};
use crate::baseline::Baseline;
use crate::judge::{Comparison, Library, Look, Sighting};

/// What the judge wants of one pass.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Brief {
    pub is_first: bool,
    /// The runs of a loop that earlier processes have made.
    pub runs_done: u64,
    /// As [`Judge::watched`](crate::judge::Judge::watched) gives them.
    pub watched: BTreeMap<Key, BTreeSet<u64>>,
}

#[derive(Serialize, Deserialize)]
pub enum Evidence {
    Sighting(Box<Sighting>),
    /// For a baseline: recorded bytes of which the tape has only the hash.
    Block(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// The results that the judge did not need to see.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Those within the tolerance are among the matches.
    pub matched: u64,
    pub tolerated: u64,
    /// Those that the job declares free, and the indices of the declarations that cover any.
    pub freed: BTreeSet<Key>,
    pub declarations_used: BTreeSet<usize>,
}

pub struct Checker<'a> {
    shelf: Shelf<'a>,
    job: &'a Job,
    brief: Brief,
    /// It hears all but the results.
    inner: &'a mut dyn Observer,
    report: &'a mut dyn FnMut(Evidence),
    run: u64,
    /// Whether the engine has written contested words that no baseline excuses.
    has_contest: bool,
    sent: HashSet<Hash>,
    pub counts: Counts,
}

struct Shelf<'a> {
    tape: &'a Tape,
    baseline: Baseline,
}

impl Library for Shelf<'_> {
    fn block(&self, hash: Hash) -> Option<Vec<u8>> {
        self.tape.block(hash)
    }

    fn learned(&self, subject: &Subject, offset: u64) -> Option<[Vec<u8>; 2]> {
        let [bytes, marks] = self.baseline.results.get(&subject.key)?.pieces.get(&offset)?;
        Some([self.block(*bytes)?, self.block(*marks)?])
    }
}

impl Counts {
    pub fn add(&mut self, other: Counts) {
        self.matched += other.matched;
        self.tolerated += other.tolerated;
        self.freed.extend(other.freed);
        self.declarations_used.extend(other.declarations_used);
    }
}

impl<'a> Checker<'a> {
    pub fn new(
        tape: &'a Tape,
        job: &'a Job,
        brief: Brief,
        inner: &'a mut dyn Observer,
        report: &'a mut dyn FnMut(Evidence),
    ) -> Result<Checker<'a>, MissingContents> {
        let baseline = match job.checking {
            Checking::On => Baseline::of(tape)?.unwrap_or_default(),
            _ => {
                let mut old = Baseline::of(tape).ok().flatten().unwrap_or_default();
                old.results.retain(|_, entry| entry.is_free);
                old
            }
        };
        let (shelf, run, (sent, counts)) =
            (Shelf { tape, baseline }, brief.runs_done, Default::default());
        Ok(Checker { shelf, job, brief, inner, report, run, has_contest: false, sent, counts })
    }

    fn is_declared_free(&mut self, subject: &Subject) -> bool {
        for (index, _) in self.job.free.iter().enumerate().filter(|(_, free)| free.covers(subject))
        {
            self.counts.declarations_used.insert(index);
            self.counts.freed.insert(subject.key);
        }
        self.counts.freed.contains(&subject.key)
    }
}

impl Observer for Checker<'_> {
    fn call(&mut self, index: u64, name: &'static str) {
        self.inner.call(index, name);
    }

    fn launch(&mut self, number: u64, kernel: &str) {
        self.inner.launch(number, kernel);
    }

    fn run(&mut self, number: u64) {
        self.run = self.brief.runs_done + number;
    }

    fn result(&mut self, subject: &Subject, pieces: Pieces) -> Result<(), MissingContents> {
        let is_learning = self.job.checking == Checking::Learn;
        let is_watched = self.brief.watched.contains_key(&subject.key);
        if !self.job.is_checked() || !self.brief.is_first && !is_watched && !is_learning {
            return Ok(());
        }
        let is_counted =
            !subject.is_unseen && (!subject.is_contested || subject.submission.is_some());
        let is_declared = self.is_declared_free(subject);
        let entry = self.shelf.baseline.results.get(&subject.key);
        if is_declared || entry.is_some_and(|entry| entry.is_free) {
            self.counts.matched += u64::from(is_counted);
            return Ok(());
        }
        let allowance = entry.map(|entry| entry.allowance).unwrap_or_default();
        let mut comparison = Comparison::new(subject, &self.shelf, self.job.tolerance, allowance);
        comparison.wanted = self.brief.watched.get(&subject.key);
        comparison.measures_all = is_learning || self.job.form == Form::FromSource;
        for piece in pieces {
            let piece = piece?;
            if comparison.add(&piece)
                && let Recorded::Hash(hash) = piece.recorded
                && is_learning
                && self.brief.is_first
                && !self.shelf.tape.facts.keeps_results()
                && self.sent.insert(hash)
            {
                (self.report)(Evidence::Block(piece.replayed.into()));
            }
        }
        let look = comparison.look();
        let is_tainted = self.has_contest && subject.history.follows_contest && look != Look::Blank;
        if look == Look::Wrong || is_watched || is_tainted {
            (self.report)(Evidence::Sighting(comparison.into_sighting(self.run).into()));
            self.brief.watched.entry(subject.key).or_default();
        }
        let has_baseline = self.shelf.tape.has_baseline();
        self.has_contest |=
            look == Look::Wrong && subject.is_contested && !has_baseline && !is_learning;
        if is_counted && !is_tainted {
            self.counts.matched += u64::from(matches!(look, Look::Right | Look::Tolerated));
            self.counts.tolerated += u64::from(look == Look::Tolerated);
        }
        Ok(())
    }
}
