//! Measures each launch on a tape, in as many identical passes as its counters need.
//!
//! ```no_run
//! use gputape_profile::{Options, Profiler};
//!
//! let metrics = ["instructions", "global_load_bytes"];
//! let profiler = Profiler::open("run.tape", &metrics, Options::default())?;
//! println!("{} passes", profiler.passes());
//! let profile = profiler.run(|pass, dispatch| println!("{pass}: {}", dispatch.kernel))?;
//! for launch in &profile.launches {
//!     println!("{}: {:?}", launch.launch, launch.readings[0].value);
//! }
//! # Ok::<(), gputape_profile::Error>(())
//! ```
//!
//! Each pass runs in a forked child, so it starts from new memory, and a driver that crashes gives an
//! [`Error`]. Drivers do not survive a fork: the caller must not have used OpenCL itself.

mod child;
mod join;
mod metrics;
mod pass;
mod plan;
mod results;
mod sources;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use gputape_backend_opencl::script::Edits;
use gputape_tape::{Tape, text};

use self::metrics::{Expression, Metrics};
use self::pass::{Job, Pass, Work};
pub use self::results::{Counter, Dispatch, Profile, Reading, Transfer, Value};
use self::sources::rocprof;

/// Why there is no profile. It is safe to print.
#[derive(Debug)]
pub struct Error(String);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// How to profile. Start from the default, and set what differs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// An index from `gputape devices`, or part of a name.
    pub device: Option<String>,
    /// Whether to replay the ioctls, where a tape has OpenCL launches too.
    pub ioctls: bool,
    /// Names of kernels to measure, in which `*` and `?` are wildcards, or `kernel#N`, `program#N`
    /// or `program#N:NAME`. With none, all are.
    pub kernels: Vec<String>,
    /// The launches, or submissions, to measure. All of them run.
    pub launches: Range<u64>,
    /// How often to run each pass.
    pub repeats: usize,
    /// TOML files of derived metrics.
    pub metric_files: Vec<PathBuf>,
    /// A thread trace's parameters by name, such as `("simd_mask", 3)`.
    pub trace_parameters: Vec<(String, u32)>,
    /// The longest that a wait for a kernel driver may take.
    pub timeout: Duration,
    /// The `gputape` command, which `rocprofv3` is to run.
    pub gputape: PathBuf,
    /// Where to keep working files, in place of the temporary folder.
    pub scratch: Option<PathBuf>,
    #[doc(hidden)]
    pub edits: Edits,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            device: None,
            ioctls: false,
            kernels: Vec::new(),
            launches: 0..u64::MAX,
            repeats: 1,
            metric_files: Vec::new(),
            trace_parameters: Vec::new(),
            timeout: Duration::from_secs(10),
            gputape: "gputape".into(),
            scratch: None,
            edits: Edits::default(),
        }
    }
}

impl Options {
    /// A new folder for working files.
    fn new_scratch(&self) -> Result<tempfile::TempDir, gputape_host::ScratchError> {
        self.scratch.as_deref().map_or_else(gputape_host::scratch, gputape_host::scratch_in)
    }
}

/// A tape, a device, and a plan for measuring some metrics.
pub struct Profiler {
    path: PathBuf,
    work: Work,
    options: Options,
    device: String,
    catalogue: Vec<Counter>,
    /// What was asked for, each in terms of the sources' own counters.
    wanted: Vec<(Counter, Expression)>,
    plan: Vec<Vec<Counter>>,
}

/// Hears which call a pass is about to play: the pass from 0, the call's index, and its kind.
#[doc(hidden)]
pub type Progress<'a> = &'a dyn Fn(usize, u64, u16);

impl Profiler {
    /// Reads a tape, asks the device what it can count, and plans the passes.
    ///
    /// A name that no source knows is an error. One that this device cannot count is not: its
    /// values are [`Value::Unavailable`].
    pub fn open(
        path: impl AsRef<Path>,
        metrics: &[impl AsRef<str>],
        options: Options,
    ) -> Result<Profiler, Error> {
        let path = path.as_ref();
        let tape = gputape_host::open(path).map_err(|error| Error(error.to_string()))?;
        Profiler::of_tape(&Rc::new(tape), path, metrics, options)
    }

    #[doc(hidden)]
    pub fn of_tape(
        tape: &Rc<Tape>,
        path: &Path,
        metrics: &[impl AsRef<str>],
        options: Options,
    ) -> Result<Profiler, Error> {
        let known = Metrics::load(&options.metric_files).map_err(Error)?;
        sources::check_trace_parameters(&options.trace_parameters)
            .map_err(|why| Error(why.to_string()))?;
        let mut names: Vec<&str> = Vec::new();
        for name in metrics.iter().map(|name| name.as_ref().trim()) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let work = Work::of(tape, &options).map_err(Error)?;
        let needed = known.counters_for(&names).map_err(Error)?;
        let (device, mut catalogue) =
            child::run(|| work.probe(&options, &needed)).map_err(Error)?;
        known.add_to(&mut catalogue).map_err(Error)?;
        let resolve = |name: &&str| match catalogue.iter().find(|it| it.name == *name) {
            Some(counter) if !name.contains(['<', '>']) => {
                Ok((counter.clone(), known.expand(name)?))
            }
            _ => Err(format!(
                "there is no counter or metric called {}; `gputape profile FILE --list` shows them",
                text::quote(name.as_bytes(), 100)
            )),
        };
        let wanted: Vec<_> = names.iter().map(resolve).collect::<Result<_, _>>().map_err(Error)?;
        let is_used = |counter: &&Counter| {
            let mut usable = wanted.iter().filter(|(it, _)| it.unavailable.is_none());
            usable.any(|(_, expression)| expression.names().iter().any(|it| it.0 == counter.name))
        };
        let plan = plan::split(catalogue.iter().filter(is_used));
        Ok(Profiler { path: path.into(), work, options, device, catalogue, wanted, plan })
    }

    /// The device that the passes run on.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// Every counter and metric, available here or not. A name with `<N>` stands for a family.
    pub fn counters(&self) -> &[Counter] {
        &self.catalogue
    }

    /// How often the tape must run to give each metric once.
    pub fn passes(&self) -> usize {
        self.plan.len()
    }

    /// Runs the passes. After each, `observe` gets its number from 0 and each chosen dispatch, with
    /// the counters of that pass.
    pub fn run(&self, observe: impl FnMut(usize, &Dispatch)) -> Result<Profile, Error> {
        self.run_with_progress(observe, &|_, _, _| ())
    }

    #[doc(hidden)]
    pub fn run_with_progress(
        &self,
        mut observe: impl FnMut(usize, &Dispatch),
        progress: Progress,
    ) -> Result<Profile, Error> {
        let mut repeats = Vec::new();
        for _ in 0..self.options.repeats.max(1) {
            let mut passes: Vec<Pass> = Vec::new();
            for (number, counters) in self.plan.iter().enumerate() {
                let progress = &|call, kind| progress(number, call, kind);
                let job = Job { options: &self.options, counters, progress };
                let pass = match counters.first().is_some_and(rocprof::owns) {
                    true => rocprof::run(&self.path, &job).map_err(|why| why.to_string()),
                    false => child::run(|| self.work.run(&job)),
                };
                let mut pass =
                    pass.map_err(|why| Error(format!("in pass {}, {why}", number + 1)))?;
                self.work.choose(&self.options, &mut pass.dispatches);
                pass.dispatches.iter().for_each(|dispatch| observe(number, dispatch));
                passes.push(pass);
            }
            repeats.push(passes);
        }
        Ok(join::join(&self.device, &self.wanted, &repeats))
    }
}

/// Loads files of metrics and evaluates each with every counter at `value`, for the fuzz targets.
#[doc(hidden)]
pub fn try_metrics(files: &[PathBuf], value: f64) -> Result<Vec<Value>, Error> {
    let known = Metrics::load(files).map_err(Error)?;
    let counters = known.counters_for(&[]).map_err(Error)?;
    let mut catalogue = counters.iter().map(|name| Counter::new(name, "", "")).collect();
    known.add_to(&mut catalogue).map_err(Error)?;
    let value = Value::Number(value);
    let evaluate = |it: &Counter| Ok(known.expand(&it.name)?.evaluate(&|_| Some(&value)));
    catalogue[counters.len()..].iter().map(evaluate).collect::<Result<_, _>>().map_err(Error)
}

/// Runs one pass in this process for a tool that is watching it, on the edits in `out`, and leaves its
/// results there.
#[doc(hidden)]
pub fn watched_pass(tape: &Rc<Tape>, options: &Options, out: &Path) -> Result<(), Error> {
    let edits = std::fs::read(out).map_err(|error| Error(text::cause(&error)))?;
    let edits = postcard::from_bytes(&edits).map_err(|error| Error(error.to_string()))?;
    let options = &Options { edits, ..options.clone() };
    let job = Job { options, counters: &[], progress: &|_, _| () };
    let pass = Work::of(tape, options).and_then(|work| work.run(&job)).map_err(Error)?;
    let bytes = postcard::to_stdvec(&pass).map_err(|error| Error(error.to_string()))?;
    std::fs::write(out, bytes).map_err(|error| Error(text::cause(&error)))
}
