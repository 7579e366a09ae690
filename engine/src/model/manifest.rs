//! What makes a tape a model. docs/format.md describes it.

use gputape_core::schema::{Field, Kind};
use serde::{Deserialize, Serialize};

use crate::Element;

/// The note that holds a [`Manifest`] as JSON.
pub const MANIFEST: Kind = Kind::note(0x7ff, "model.manifest", &[Field::text("json")]);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub passed: Vec<Passed>,
    /// How many of the tape's uploads come before its step.
    pub setup: usize,
    /// The rest is for people.
    pub state: Vec<State>,
    pub weight_bytes: u64,
    /// How many recorded frames it was proved on.
    pub frames: usize,
}

/// An input or an output.
#[derive(Clone, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub bytes: u64,
    /// `None` where neither the recording nor the user has given it.
    #[serde(rename = "type")]
    pub element: Option<Element>,
    pub shape: Option<Vec<u64>>,
    #[serde(flatten)]
    pub slot: Slot,
    /// Where it was in the recording, for people.
    pub origin: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Slot {
    Upload(usize),
    Download(usize),
    Arguments(Vec<Argument>),
}

/// An argument of one of the step's launches.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    pub launch: usize,
    pub index: usize,
}

/// An upload that is a download's bytes, from `offset` on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Passed {
    pub download: usize,
    pub offset: usize,
    pub upload: usize,
    /// The download is that of the step before. Otherwise it comes earlier in the same step.
    pub is_state: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    pub bytes: u64,
    pub origin: String,
}
