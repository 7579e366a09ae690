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
//! Each pass runs in a forked worker, so it starts from new memory, and a driver that crashes gives an
//! [`Error`]. Drivers do not survive a fork: the caller must not have used OpenCL itself.

mod error;
mod join;
mod metrics;
mod pass;
mod plan;
mod remote;
mod results;
mod sources;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use gputape_backend_opencl::script::Edits;
use gputape_engine::Devices;
use gputape_host::findings::Findings;
use gputape_host::judge::Tolerance;
use gputape_host::trial::{self, Checking, Court, Form, Trial};
use gputape_tape::Tape;

use self::error::Cause;
pub use self::error::Error;
use self::metrics::{Expression, Metrics};
use self::pass::{Job, Pass, Work};
use self::remote::Task;
pub use self::remote::serve;
pub use self::results::{Counter, Dispatch, Profile, Reading, Transfer, Value};
use self::sources::rocprof;

/// How to profile. Start from the default, and set what differs.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Options {
    /// An index from `gputape devices`, or part of a name. `adb[:SERIAL]` and `ssh:HOST` name another machine's.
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
    /// Whether to judge the results, as `gputape replay` does. After a mismatch, that takes more passes.
    pub check: bool,
    #[doc(hidden)]
    pub edits: Edits,
    #[doc(hidden)]
    pub tolerance: Option<Tolerance>,
    /// The longest that any step may take, if the user has said.
    #[doc(hidden)]
    pub step_limit: Option<Duration>,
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
            check: true,
            edits: Edits::default(),
            tolerance: None,
            step_limit: None,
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
    tape: Rc<Tape>,
    job: trial::Job,
    /// The job's folder, if it needs one and the options name none.
    _scratch: Option<tempfile::TempDir>,
    devices: Devices,
    work: Work,
    options: Options,
    catalogue: Vec<Counter>,
    /// What was asked for, each in terms of the sources' own counters.
    wanted: Vec<(Counter, Expression)>,
    plan: Vec<Vec<Counter>>,
}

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
        let tape = gputape_host::open(path).map_err(Cause::Open)?;
        Profiler::of_tape(&Rc::new(tape), path, metrics, options)
    }

    #[doc(hidden)]
    pub fn of_tape(
        tape: &Rc<Tape>,
        path: &Path,
        metrics: &[impl AsRef<str>],
        options: Options,
    ) -> Result<Profiler, Error> {
        Ok(Profiler::plan(tape, path, metrics, options)?)
    }

    fn plan(
        tape: &Rc<Tape>,
        path: &Path,
        metrics: &[impl AsRef<str>],
        options: Options,
    ) -> Result<Profiler, Cause> {
        let known = Metrics::load(&options.metric_files)?;
        sources::check_trace_parameters(&options.trace_parameters)?;
        let mut names: Vec<&str> = Vec::new();
        for name in metrics.iter().map(|name| name.as_ref().trim()) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let work = Work::of(tape, &options)?;
        let needs_folder = options.scratch.is_none() && work.has_headers();
        let scratch = needs_folder.then(gputape_host::scratch).transpose()?;
        let folder = scratch.as_ref().map(|it| it.path()).or(options.scratch.as_deref());
        let job = trial::Job {
            device: options.device.clone(),
            form: Form::Script,
            edits: options.edits.clone(),
            checking: if options.check { Checking::On } else { Checking::Off },
            tolerance: options.tolerance,
            timeout: options.step_limit,
            ..trial::Job::new(path, folder.unwrap_or("".as_ref()), work.level())
        }
        .with_kept_tolerance(tape);
        let needed = known.counters_for(&names)?;
        let audience = &mut ();
        let court = &mut Court::new(None, audience);
        let task = (&options, Task::Probe(needed.clone()));
        let (mut devices, mut catalogue) =
            Trial::new(tape, &job, court).ask(&task, || work.probe(&options, &needed))?;
        if let Some(machine) = job.machine() {
            devices.titles[0] += &format!(" on {machine}");
            let is_local = |counter: &&mut Counter| rocprof::owns(counter);
            for counter in catalogue.iter_mut().filter(is_local) {
                counter.unavailable = Some("rocprofv3 runs only on this machine".into());
            }
        }
        known.add_to(&mut catalogue)?;
        let resolve = |name: &&str| match catalogue.iter().find(|it| it.name == *name) {
            Some(counter) if !name.contains(['<', '>']) => {
                Ok((counter.clone(), known.expand(name)?))
            }
            _ => Err(Cause::NoSuchCounter(name.to_string())),
        };
        let wanted: Vec<_> = names.iter().map(resolve).collect::<Result<_, _>>()?;
        let is_used = |counter: &&Counter| {
            let mut usable = wanted.iter().filter(|(it, _)| it.unavailable.is_none());
            usable.any(|(_, expression)| expression.names().iter().any(|it| it.0 == counter.name))
        };
        let plan = plan::split(catalogue.iter().filter(is_used));
        Ok(Profiler {
            tape: tape.clone(),
            job,
            _scratch: scratch,
            devices,
            work,
            options,
            catalogue,
            wanted,
            plan,
        })
    }

    /// The device that the passes run on.
    pub fn device(&self) -> &str {
        &self.devices.titles[0]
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
        let audience = &mut ();
        let court = &mut Court::new(None, audience);
        let (profile, findings) = self.run_in(court, observe)?;
        let stopped = || findings.stopped.map(|it| it.to_string()).unwrap_or_default();
        Ok(profile.ok_or_else(|| Cause::Stopped(stopped()))?)
    }

    /// The same with all that the judge found. There is no profile if a pass crashed, hung or failed.
    #[doc(hidden)]
    pub fn run_in(
        &self,
        court: &mut Court,
        mut observe: impl FnMut(usize, &Dispatch),
    ) -> Result<(Option<Profile>, Findings), Error> {
        let trial = Trial::new(&self.tape, &self.job, court);
        let mut trial = trial.measured(self.devices.clone()).map_err(Cause::Trial)?;
        let (mut repeats, mut runs) = (Vec::new(), 0..);
        for _ in 0..self.options.repeats.max(1) {
            let mut passes: Vec<Pass> = Vec::new();
            for (number, counters) in self.plan.iter().enumerate() {
                let job = Job { options: &self.options, counters };
                let pass = if counters.first().is_some_and(rocprof::owns) {
                    Some(
                        rocprof::run(self.job.file.as_ref(), &job)
                            .map_err(|why| Cause::Rocprof(number, why))?,
                    )
                } else {
                    let run = runs.next().unwrap_or_default();
                    self.work.run(&job, &mut trial, run).map_err(|why| Cause::Pass(number, why))?
                };
                let Some(mut pass) = pass else {
                    return Ok((None, trial.conclude().map_err(Cause::Trial)?));
                };
                self.work.choose(&self.options, &mut pass.dispatches);
                pass.dispatches.iter().for_each(|dispatch| observe(number, dispatch));
                passes.push(pass);
            }
            repeats.push(passes);
        }
        let mut findings = trial.conclude().map_err(Cause::Trial)?;
        // A tape with no result is as good to measure as any.
        if findings.is_unchecked {
            (findings.verdict, findings.reason) = (None, None);
        }
        Ok((Some(join::join(self.device(), &self.wanted, &repeats, &findings)), findings))
    }
}

/// Loads files of metrics and evaluates each with every counter at `value`, for the fuzz targets.
#[doc(hidden)]
pub fn try_metrics(files: &[PathBuf], value: f64) -> Result<Vec<Value>, Error> {
    let evaluate_all = || {
        let known = Metrics::load(files)?;
        let counters = known.counters_for(&[])?;
        let mut catalogue = counters.iter().map(|name| Counter::new(name, "", "")).collect();
        known.add_to(&mut catalogue)?;
        let value = Value::Number(value);
        let evaluate = |it: &Counter| Ok(known.expand(&it.name)?.evaluate(&|_| Some(&value)));
        catalogue[counters.len()..].iter().map(evaluate).collect::<Result<_, _>>()
    };
    Ok(evaluate_all().map_err(Cause::Metrics)?)
}

/// Runs one pass in this process for a tool that is watching it, on the edits in `out`, and leaves its
/// results there.
#[doc(hidden)]
pub fn watched_pass(tape: &Rc<Tape>, options: &Options, out: &Path) -> Result<(), Error> {
    let run = || -> Result<(), Cause> {
        let edits = postcard::from_bytes(&std::fs::read(out)?).map_err(std::io::Error::other)?;
        let options = &Options { edits, ..options.clone() };
        let job = Job { options, counters: &[] };
        let (_, pass) = Work::of(tape, options)?.run_part(&job, 0, Default::default(), &mut ())?;
        Ok(std::fs::write(out, postcard::to_stdvec(&pass).map_err(std::io::Error::other)?)?)
    };
    Ok(run()?)
}
