//! `profile`, `record --device-times`, and the pictures.

mod metrics;
mod pictures;
mod sources;
mod times;

use crate::harness::{Lab, Run, TAPE, list};
use serde_json::Value;

#[track_caller]
pub fn profile(lab: &Lab, options: &[&str]) -> Value {
    lab.gputape(&["profile", TAPE, "--json"]).args(options).run().ok().json()
}

/// A counter's value for each launch.
pub fn column(profile: &Value, counter: &str) -> Value {
    list(&profile["launches"]).iter().map(|launch| launch["counters"][counter].clone()).collect()
}
