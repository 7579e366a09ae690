//! What a pass did, apart from its results.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Stop, Writer};

/// No more findings of one kind than this are listed. The rest are only counted.
pub const MAX_LISTED: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub devices: Vec<String>,
    /// The calls that were made, and the launches and submissions among them that succeeded.
    pub calls: u64,
    pub launches: u64,
    pub submissions: u64,
    /// Launches that could not be replayed.
    pub launches_left_out: u64,
    /// How many calls ended otherwise than on the tape, and the first of them.
    pub statuses_differ: u64,
    pub statuses: Vec<Status>,
    /// What the tape lacks, or says cannot be replayed.
    pub limits: BTreeSet<String>,
    pub remarks: BTreeSet<String>,
    /// How long each run took, in nanoseconds.
    pub runs: Vec<u64>,
    /// The same for each submission of each run, if each was waited for.
    pub times: Vec<Vec<u64>>,
    /// The outputs that were asked for, as the last run left them.
    pub outputs: Vec<Vec<u8>>,
    /// Why the pass ended early, after the work that is counted here.
    pub stop: Option<Stop>,
}

/// A call that ended otherwise than on the tape.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub call: u64,
    pub name: Cow<'static, str>,
    pub object: Option<String>,
    /// The launch that it made or waited for.
    pub writer: Option<Writer>,
    pub recorded: String,
    pub replayed: String,
    pub build_log: Vec<u8>,
}

impl Tally {
    pub fn add_status(&mut self, status: Status) {
        self.statuses_differ += 1;
        if self.statuses.len() < MAX_LISTED {
            self.statuses.push(status);
        }
    }

    /// Adds another part of the same runs.
    pub fn add_part(&mut self, mut other: Tally) {
        self.runs.resize(self.runs.len().max(other.runs.len()), 0);
        self.times.resize(self.times.len().max(other.times.len()), Vec::new());
        self.runs.iter_mut().zip(&other.runs).for_each(|(time, more)| *time += more);
        self.times.iter_mut().zip(&mut other.times).for_each(|(times, more)| times.append(more));
        self.add_counts(other);
    }

    /// Adds more runs of the same part.
    pub fn add_runs(&mut self, mut other: Tally) {
        self.runs.append(&mut other.runs);
        self.times.append(&mut other.times);
        self.add_counts(other);
    }

    fn add_counts(&mut self, mut other: Tally) {
        other.devices.retain(|device| !self.devices.contains(device));
        self.devices.extend(other.devices);
        self.calls += other.calls;
        self.launches += other.launches;
        self.submissions += other.submissions;
        self.launches_left_out += other.launches_left_out;
        self.statuses_differ += other.statuses_differ;
        self.statuses.extend(other.statuses);
        self.statuses.truncate(MAX_LISTED);
        self.limits.extend(other.limits);
        self.remarks.extend(other.remarks);
        self.outputs.extend(other.outputs);
        self.stop = self.stop.take().or(other.stop);
    }
}
