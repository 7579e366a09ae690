//! What `profile --json` and `diff --json` have printed.

use std::path::Path;

use anyhow::{Context, Result};
use gputape_tape::text;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Deserialize, Serialize)]
pub struct Measured {
    device: String,
    passes: u64,
    consistent: bool,
    counters: Vec<Counter>,
    pub launches: Vec<Launch>,
}

#[derive(Deserialize, Serialize)]
struct Counter {
    name: String,
    unit: String,
}

#[derive(Deserialize, Serialize)]
pub struct Launch {
    pub call: u64,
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
