//! What a profiler lists and measures.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Something that can be measured: a source's counter, or a metric that is derived from some.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counter {
    pub name: String,
    pub unit: String,
    pub description: String,
    /// Such as `oclgrind`, `kgsl` or `derived`.
    pub source: String,
    /// Why it cannot be measured here.
    pub unavailable: Option<String>,
    /// Whether gputape's code for it has ever run on the real device.
    pub has_run_on_hardware: bool,
    pub(crate) needs: Option<Register>,
}

/// One of the few registers of a hardware block. Counters with the same setting share one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Register {
    pub block: String,
    pub of: usize,
    pub setting: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Value {
    Number(f64),
    /// One blob for each hardware instance, with that instance's index.
    Trace(Vec<(u32, Vec<u8>)>),
    /// There is no value, for this reason.
    Unavailable(String),
}

impl Value {
    pub fn number(&self) -> Option<f64> {
        if let Value::Number(number) = self { Some(*number) } else { None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reading {
    pub name: String,
    /// Of repeats, the median.
    pub value: Value,
    /// The least and the greatest of repeats.
    pub spread: Option<[f64; 2]>,
}

/// One kernel launch, or one submission to a kernel driver.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Dispatch {
    /// Counted from 0, in the order of the tape.
    pub launch: u64,
    /// Its call's index in `gputape dump`.
    pub call: u64,
    /// Safe to print. Where different kernels have one name, it is `program#N:NAME`, or else `kernel#N`.
    /// A submission has the name of its ioctl.
    pub kernel: String,
    /// In a [`Profile`], one for each metric that was asked for, in that order.
    pub readings: Vec<Reading>,
    /// Its time on the device, in nanoseconds. Where a device gives none, it is the wall time.
    pub time: Reading,
}

impl Dispatch {
    pub fn value(&self, name: &str) -> Option<&Value> {
        self.readings.iter().find(|reading| reading.name == name).map(|reading| &reading.value)
    }
}

/// An upload, a read-back, a copy or a fill.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transfer {
    pub call: u64,
    /// `write`, `read`, `copy` or `fill`.
    pub kind: String,
    pub bytes: u64,
    pub nanoseconds: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    pub device: String,
    pub passes: usize,
    pub repeats: usize,
    /// The metrics that were asked for.
    pub counters: Vec<Counter>,
    pub launches: Vec<Dispatch>,
    /// Those of the first pass.
    pub transfers: Vec<Transfer>,
    /// When the device ran each command of the first pass, by its own clock, with the command's call.
    pub busy: Vec<(u64, Range<u64>)>,
    /// How many results each pass computed.
    pub results: u64,
    /// The calls whose results were not the same in every pass.
    pub inconsistent: Vec<u64>,
    /// How many results of the first pass were not those on the tape.
    pub unlike_tape: u64,
    /// `match`, `differ` or `inconclusive`, as `gputape replay` would say. `None` if nothing was checked.
    pub verdict: Option<String>,
    /// Why it is inconclusive, and which command settles that.
    pub reason: Option<String>,
}

impl Reading {
    pub(crate) fn new(name: &str, value: Value) -> Reading {
        Reading { name: name.into(), value, spread: None }
    }
}

impl Counter {
    pub(crate) fn new(name: impl Into<String>, unit: &str, about: impl Into<String>) -> Counter {
        let (name, description) = (name.into(), about.into());
        Counter { name, unit: unit.into(), description, ..Counter::default() }
    }

    pub(crate) fn unless(self, reason: Option<impl ToString>) -> Counter {
        Counter { unavailable: self.unavailable.or(reason.map(|it| it.to_string())), ..self }
    }

    /// It takes one of the `of` registers of a block.
    pub(crate) fn within(self, block: &str, of: usize) -> Counter {
        let setting = self.name.clone();
        Counter { needs: Some(Register { block: block.into(), of, setting }), ..self }
    }
}
