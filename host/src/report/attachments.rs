//! What `profile --json` and `diff --json` have printed.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gputape_backend_opencl::api::Class;
use gputape_backend_opencl::model::Object;
use gputape_backend_opencl::script::KernelChoice;
use gputape_tape::text;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::plot::{Bucket, buckets};
use crate::Call;
use crate::diff::Drift;

/// Why the output of another command cannot be attached.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {}", text::path(.0), text::cause(.1))]
    Unreadable(PathBuf, io::Error),
    #[error("{} is not what `gputape {command} --json` prints: {}", text::path(path), text::escape(cause.to_string()))]
    Malformed { path: PathBuf, command: &'static str, cause: serde_json::Error },
    #[error(
        "the file of --profile is about another tape: call {call} of this one is not that launch of {}",
        text::quote(kernel.as_bytes(), 100)
    )]
    ForeignProfile { call: u64, kernel: String },
    #[error("the file of --diff is about another tape: call {call} of this one is no launch")]
    ForeignDiff { call: u64 },
}

type Result<T> = std::result::Result<T, Error>;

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
    #[serde(default)]
    reason: Option<String>,
    #[serde(default)]
    changes: Vec<Map<String, Value>>,
    #[serde(default, serialize_with = "as_buckets")]
    errors: Vec<Drift>,
}

fn as_buckets<S: serde::Serializer>(
    errors: &[Drift],
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    let bucket = |it: &Drift| Bucket {
        launch: it.launch,
        nan: it.not_finite,
        error: it.relative,
        ..Bucket::default()
    };
    buckets(errors, bucket).serialize(serializer)
}

fn read<T: DeserializeOwned>(path: &Path, command: &'static str) -> Result<T> {
    let json =
        std::fs::read_to_string(path).map_err(|cause| Error::Unreadable(path.into(), cause))?;
    serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|cause| Error::Malformed {
        path: path.into(),
        command,
        cause,
    })
}

impl Measured {
    pub fn read(path: &Path) -> Result<Measured> {
        read(path, "profile")
    }
}

/// Whether a profile's label for a kernel fits a kernel object. `kernel#N` is only the first of the
/// objects that it stands for, so it fits any.
fn names(label: &KernelChoice, object: &Object) -> bool {
    let program = object.owner(Class::Program).map(|program| program.name.id);
    object.kernel().is_some_and(|kernel| label.matches(program, &kernel.name(), |_| true))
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

    /// Takes those that this call makes.
    pub fn meet(&mut self, call: &Call) -> Vec<&'a Launch> {
        let Some(wanted) = self.0.get(&call.index) else { return Vec::new() };
        let kernels = call.opencl.as_ref().map(|call| call.launched()).unwrap_or_default();
        let is_here = |it: &&Launch| {
            let is_named = |object: &Rc<Object>| {
                object.kernel().is_some_and(|kernel| *kernel.name() == *it.kernel)
                    || it.kernel.parse().is_ok_and(|label| names(&label, object))
            };
            call.launches.contains(&it.launch)
                && kernels.get((it.launch - call.launches.start) as usize).is_none_or(is_named)
        };
        wanted.iter().all(is_here).then(|| self.0.remove(&call.index)).flatten().unwrap_or_default()
    }

    pub fn refuse_the_rest(self) -> Result<()> {
        match self.0.into_values().flatten().next() {
            Some(it) => Err(Error::ForeignProfile { call: it.call, kernel: it.kernel.clone() }),
            None => Ok(()),
        }
    }
}

impl Differences {
    pub fn read(path: &Path) -> Result<Differences> {
        read(path, "diff")
    }

    /// The launches that it names.
    pub fn launches(&self) -> impl Iterator<Item = u64> {
        self.findings.iter().filter_map(|finding| finding.get("launch")?.as_u64())
    }

    /// The calls that it takes for launches. A read names the launch that wrote it, and no program.
    pub fn launch_calls(&self) -> impl Iterator<Item = u64> {
        let launches =
            self.findings.iter().filter(|it| it.get("launch").is_some_and(Value::is_u64));
        let own = launches.filter(|it| it.get("program") != Some(&Value::Null));
        own.filter_map(|finding| finding.get("call")?.as_u64())
    }
}
