//! Sums a profile up, and words it.

pub mod list;
pub mod table;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use gputape_core::builtin;
use gputape_host::trace;
use gputape_profile::{Dispatch, Profile, Reading, Value};
use gputape_tape::Tape;
use serde_json::{Map, json};

/// How many of the longest gaps are listed.
const MAX_GAPS: usize = 5;

pub struct Summary<'a> {
    profile: &'a Profile,
    /// The one that took longest comes first.
    kernels: Vec<Kernel<'a>>,
    /// By kind: how many, their bytes, and their nanoseconds.
    transfers: BTreeMap<&'a str, [u64; 3]>,
    idle: Idle,
}

struct Kernel<'a> {
    name: &'a str,
    launches: u64,
    /// The total, the median and the 99th percentile, if the device gave times.
    times: Option<[u64; 3]>,
}

#[derive(Default)]
struct Idle {
    /// Whether these are the recorded program's gaps, and not the replay's.
    is_recorded: bool,
    /// From the first command's start to the last one's end.
    span: u64,
    /// Each gap's length and the call that ended it, longest first.
    gaps: Vec<(u64, u64)>,
}

impl Idle {
    fn between(mut busy: Vec<(u64, Range<u64>)>, is_recorded: bool) -> Idle {
        busy.sort_by_key(|(_, span)| span.start);
        let first = busy.first().map_or(0, |(_, span)| span.start);
        let (mut end, mut gaps) = (first, Vec::new());
        for (call, span) in busy {
            if span.start > end {
                gaps.push((span.start - end, call));
            }
            end = end.max(span.end);
        }
        gaps.sort_by(|a, b| b.cmp(a));
        Idle { is_recorded, span: end - first, gaps }
    }

    fn total(&self) -> u64 {
        self.gaps.iter().map(|gap| gap.0).sum()
    }
}

impl<'a> Summary<'a> {
    pub fn of(tape: &Tape, profile: &'a Profile) -> Result<Summary<'a>> {
        let mut by_name = BTreeMap::<&str, Vec<&Dispatch>>::new();
        profile.launches.iter().for_each(|it| by_name.entry(&it.kernel).or_default().push(it));
        let kernel = |(name, launches): (_, Vec<&Dispatch>)| {
            let times = launches.iter().filter_map(|it| Some(it.time.value.number()? as u64));
            let mut times: Vec<_> = times.collect();
            times.sort_unstable();
            let rank = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
            let times = (!times.is_empty()).then(|| [times.iter().sum(), rank(50), rank(99)]);
            Kernel { name, launches: launches.len() as u64, times }
        };
        let mut kernels: Vec<_> = by_name.into_iter().map(kernel).collect();
        kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.times));
        let mut transfers = BTreeMap::<&str, [u64; 3]>::new();
        for transfer in &profile.transfers {
            let sums = transfers.entry(&transfer.kind).or_default();
            *sums = [sums[0] + 1, sums[1] + transfer.bytes, sums[2] + transfer.nanoseconds];
        }
        let mut recorded = Vec::new();
        if tape.facts.options & builtin::DEVICE_TIMES != 0 {
            let queues = trace::queues(tape, &mut |_, _| ());
            recorded.extend(
                queues.iter().flat_map(|it| &it.commands).map(|it| (it.call, it.span.clone())),
            );
        }
        let idle = match recorded.is_empty() {
            true => Idle::between(profile.busy.clone(), false),
            false => Idle::between(recorded, true),
        };
        Ok(Summary { profile, kernels, transfers, idle })
    }

    /// `device_time`, or `wall_time` where the device gives none.
    fn clock(&self) -> &str {
        self.profile.launches.first().map_or("device_time", |launch| &launch.time.name)
    }

    pub fn to_json(&self, traces: &Path) -> serde_json::Value {
        let Summary { profile, kernels, transfers, idle } = self;
        let kernel = |Kernel { name, launches, times }: &Kernel| {
            let [total, median, p99] = [0, 1, 2].map(|at| times.map(|times| times[at]));
            json!({ "kernel": name, "launches": launches, "total_ns": total, "median_ns": median, "p99_ns": p99 })
        };
        let transfer = |(kind, &[count, bytes, time]): (_, &[u64; 3])| json!({ "kind": kind, "count": count, "bytes": bytes, "total_ns": time, "bytes_per_second": bandwidth(bytes, time) });
        let gaps = idle
            .gaps
            .iter()
            .take(MAX_GAPS)
            .map(|(time, call)| json!({ "ns": time, "before_call": call }));
        json!({
            "verdict": profile.verdict,
            "reason": profile.reason,
            "device": profile.device,
            "passes": profile.passes,
            "repeats": profile.repeats,
            "results": profile.results,
            "consistent": profile.inconsistent.is_empty(),
            "inconsistent_calls": profile.inconsistent,
            "unlike_tape": profile.unlike_tape,
            "clock": self.clock(),
            "counters": profile.counters.iter().map(list::counter_json).collect::<Vec<_>>(),
            "kernels": kernels.iter().map(kernel).collect::<Vec<_>>(),
            "transfers": transfers.iter().map(transfer).collect::<Vec<_>>(),
            "idle": (idle.span != 0).then(|| json!({
                "of": if idle.is_recorded { "recording" } else { "replay" }, "span_ns": idle.span,
                "total_ns": idle.total(), "gaps": idle.gaps.len(), "longest": gaps.collect::<Vec<_>>(),
            })),
            "launches": profile.launches.iter().map(|it| launch_json(it, traces)).collect::<Vec<_>>(),
        })
    }
}

fn bandwidth(bytes: u64, nanoseconds: u64) -> Option<f64> {
    (nanoseconds != 0).then(|| bytes as f64 * 1e9 / nanoseconds as f64)
}

pub fn trace_file(launch: u64, counter: &str, instance: u32) -> String {
    format!("launch-{launch}.{counter}.{instance}.bin")
}

/// A trace counts as its size.
fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Trace(blobs) => Some(blobs.iter().map(|blob| blob.1.len()).sum::<usize>() as f64),
        other => other.number(),
    }
}

fn number_json(number: f64) -> serde_json::Value {
    if number == number as i64 as f64 { (number as i64).into() } else { number.into() }
}

fn launch_json(launch: &Dispatch, folder: &Path) -> serde_json::Value {
    let [mut counters, mut unavailable, mut spreads, mut traces] = [(); 4].map(|()| Map::new());
    for Reading { name, value, spread, .. } in &launch.readings {
        counters.insert(name.clone(), number(value).map(number_json).into());
        let spread = spread.map(|it| it.map(number_json));
        spreads.extend(spread.map(|[min, max]| (name.clone(), json!({ "min": min, "max": max }))));
        let file = |(instance, bytes): &(u32, Vec<u8>)| {
            let path = folder.join(trace_file(launch.launch, name, *instance));
            json!({ "instance": instance, "bytes": bytes.len(), "file": path.to_string_lossy() })
        };
        match value {
            Value::Unavailable(why) => _ = unavailable.insert(name.clone(), why.as_str().into()),
            Value::Trace(blobs) => {
                _ = traces.insert(name.clone(), blobs.iter().map(file).collect())
            }
            _ => {}
        }
    }
    let mut value = json!({
        "launch": launch.launch, "kernel": launch.kernel, "call": launch.call,
        "time_ns": launch.time.value.number().map(number_json), "counters": counters,
    });
    for (key, map) in [("unavailable", unavailable), ("spread", spreads), ("traces", traces)] {
        if !map.is_empty() {
            value[key] = map.into();
        }
    }
    value
}
