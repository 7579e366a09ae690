//! What `profile --json` and `diff --json` have printed.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use gputape_backend_opencl::model::Event;
use gputape_tape::text;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::backends;

#[derive(Deserialize, Serialize)]
pub struct Measured {
    device: String,
    passes: u64,
    consistent: bool,
    counters: Vec<Counter>,
    launches: Vec<Launch>,
}

#[derive(Deserialize, Serialize)]
struct Counter {
    name: String,
    unit: String,
}

#[derive(Deserialize, Serialize)]
pub struct Launch {
    launch: u64,
    call: u64,
    #[serde(skip_serializing)]
    kernel: String,
    time_ns: Option<f64>,
    pub counters: Map<String, Value>,
    #[serde(default)]
    unavailable: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
pub struct Differences {
    findings: Vec<Map<String, Value>>,
    races: Vec<Map<String, Value>>,
    reference: Value,
    against: Value,
}

fn read<T: DeserializeOwned>(path: &Path, command: &str) -> Result<T> {
    let name = text::path(path);
    let json = std::fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .with_context(|| format!("{name} is not what `gputape {command} --json` prints"))
}

impl Measured {
    pub fn read(path: &Path) -> Result<Measured> {
        read(path, "profile")
    }
}

/// The launches of a profile that a walk over the tape has not met yet, by their calls.
pub struct Unmet<'a>(BTreeMap<u64, Vec<&'a Launch>>);

impl<'a> Unmet<'a> {
    pub fn of(measured: Option<&'a Measured>) -> Self {
        let mut by_call = BTreeMap::<_, Vec<_>>::new();
        for launch in measured.iter().flat_map(|it| &it.launches) {
            by_call.entry(launch.call).or_default().push(launch);
        }
        Unmet(by_call)
    }

    /// Takes those that this event starts.
    pub fn meet(&mut self, event: &Event) -> Vec<&'a Launch> {
        let index = match event {
            Event::Enter(call) if self.0.contains_key(&call.index) => {
                let (deferred, first) = (call.deferred(), call.first_launch);
                let launching = std::iter::once(&**call).chain(deferred.iter().map(|it| &**it));
                let kernels = Vec::from_iter(launching.filter_map(|it| it.launch.as_ref()));
                let is_here = |it: &&Launch| {
                    let own = kernels.get(it.launch.wrapping_sub(first) as usize);
                    own.is_some_and(|own| *own.kernel == *it.kernel)
                };
                self.0[&call.index].iter().all(is_here).then_some(call.index)
            }
            Event::OtherEnter(index, call) if backends::submissions(call) != 0 => Some(*index),
            _ => None,
        };
        index.and_then(|index| self.0.remove(&index)).unwrap_or_default()
    }

    pub fn refuse_the_rest(self) -> Result<()> {
        let Some(Launch { call, kernel, .. }) = self.0.into_values().flatten().next() else {
            return Ok(());
        };
        bail!(
            "the file of --profile is about another tape: call {call} of this one is not that launch of {}",
            text::quote(kernel.as_bytes(), 100)
        )
    }
}

impl Differences {
    pub fn read(path: &Path) -> Result<Differences> {
        read(path, "diff")
    }

    pub fn launch_calls(&self) -> impl Iterator<Item = u64> {
        let launches =
            self.findings.iter().filter(|it| it.get("launch").is_some_and(Value::is_u64));
        launches.filter_map(|finding| finding.get("call")?.as_u64())
    }
}
