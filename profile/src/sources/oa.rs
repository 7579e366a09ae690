//! Intel's OA unit. It has one metric set loaded at a time, so each set takes a pass.

use gputape_backend_i915::{OA_COUNTERS, OaStream};

use super::error::{Result, Unavailable};
use super::{Sampler, Source, Target};
use crate::pass::Job;
use crate::results::Register;
use crate::{Counter, Value};

pub const SOURCE: Source =
    Source { name: "i915-oa", has_run_on_hardware: false, list, sampler: Some(start) };

const NOT_I915: Unavailable = Unavailable::Needs("a replay of i915's ioctls");

/// The set's id, and the counter's index in a report.
fn parse(name: &str) -> Option<(u64, usize)> {
    let (set, counter) = name.strip_prefix("oa.")?.split_once('.')?;
    let bank = |&(letter, first, count): &(char, usize, usize)| {
        Some(
            first
                + counter
                    .strip_prefix(letter)?
                    .parse()
                    .ok()
                    .filter(|&index: &usize| index < count)?,
        )
    };
    let index = [('A', 0, 36), ('B', 36, 8), ('C', 44, 8)].iter().find_map(bank);
    Some((set.parse().ok()?, index.or((counter == "clocks").then_some(OA_COUNTERS - 1))?))
}

fn open(target: &Target, set: u64) -> Result<OaStream> {
    let Target::I915(device) = target else {
        return Err(NOT_I915);
    };
    Ok(device.oa_stream(set)?)
}

fn list(target: &Target, wanted: &[String]) -> Vec<Counter> {
    // The kernel numbers the sets that it is given from 2, or has one of its own as 1.
    let sets: Vec<_> =
        (1..=64).filter(|&set| open(target, set).is_ok()).map(|it| it.to_string()).collect();
    let about = format!("A0 to A35, B0 to B7, C0 to C7 or clocks, of the sets {}", sets.join(", "));
    let lack = sets.is_empty().then(|| open(target, 1).err()).flatten();
    let family = Counter::new("oa.<SET>.<COUNTER>", "events", about).unless(lack);
    let counter = |name: &String| {
        let (set, _) = parse(name)?;
        let needs = Some(Register { block: "oa".into(), of: 1, setting: set.to_string() });
        let counter = Counter::new(name, "events", format!("a raw counter of metric set {set}"));
        Some(Counter { needs, ..counter }.unless(open(target, set).err()))
    };
    [family].into_iter().chain(wanted.iter().filter_map(counter)).collect()
}

struct Reports {
    wanted: Vec<(u64, usize)>,
    stream: Option<OaStream>,
}

fn start(names: &[&str], _: &Job) -> Result<Box<dyn Sampler>> {
    Ok(Box::new(Reports {
        wanted: names.iter().filter_map(|it| parse(it)).collect(),
        stream: None,
    }))
}

impl Reports {
    fn advance(&mut self) -> Result<[u64; OA_COUNTERS]> {
        Ok(self.stream.as_mut().ok_or(NOT_I915)?.advance()?)
    }
}

impl Sampler for Reports {
    fn attach(&mut self, target: &Target) -> Result<()> {
        open(target, self.wanted[0].0).map(|stream| self.stream = Some(stream))
    }

    fn begin(&mut self) -> Result<()> {
        // Reports that were lost before the dispatch do not matter.
        self.advance().or_else(|_| self.advance()).map(drop)
    }

    fn end(&mut self) -> Result<Vec<Value>> {
        let counts = self.advance()?;
        Ok(self.wanted.iter().map(|&(_, index)| Value::Number(counts[index] as f64)).collect())
    }
}
