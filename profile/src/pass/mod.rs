//! One run of a tape, with some counters sampled around each chosen dispatch.

mod kernel;
mod opencl;

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use gputape_backend_opencl::script::{Script, lower};
use gputape_core::content::Hash;
use gputape_host::Level;
use gputape_tape::Tape;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::sources::{self, Target};
use crate::{Counter, Dispatch, Options, Reading, Transfer, Value};

/// What there is to run.
pub enum Work {
    OpenCl(Rc<Script>),
    Kernel(kernel::Work),
}

pub struct Job<'a> {
    pub options: &'a Options,
    pub counters: &'a [Counter],
    /// Hears the index and the kind of each call.
    pub progress: &'a dyn Fn(u64, u16),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Pass {
    /// In the order in which they ran.
    pub dispatches: Vec<Dispatch>,
    pub transfers: Vec<Transfer>,
    pub busy: Vec<(u64, Range<u64>)>,
    pub results: u64,
    /// Calls and hashes. Two passes that computed the same results have the same.
    pub digests: BTreeSet<(u64, String)>,
    pub unlike_tape: u64,
}

impl Work {
    pub fn of(tape: &Rc<Tape>, options: &Options) -> Result<Work, String> {
        let Options { ioctls, edits, .. } = options;
        if *ioctls || gputape_host::level_of(tape) == Level::Kernel {
            match kernel::Work::of(tape)? {
                Some(_) if !edits.is_empty() => {
                    return Err("only OpenCL kernels can be edited".into());
                }
                Some(work) => return Ok(Work::Kernel(work)),
                None if *ioctls => return Err("the tape has no submissions to KGSL or i915".into()),
                None => {}
            }
        }
        let mut script = lower::lower(tape).map_err(|error| error.to_string())?;
        script.edit(edits).map_err(|error| error.to_string())?;
        Ok(Work::OpenCl(script.into()))
    }

    /// The device's name, and its counters with those of `wanted` that belong to a family.
    pub fn probe(
        &self,
        options: &Options,
        wanted: &[String],
    ) -> Result<(String, Vec<Counter>), String> {
        let list = |target: Target| sources::list(&target, wanted);
        match self {
            Work::OpenCl(script) => opencl::with_runner(script, options, |runner| {
                Ok((runner.device.title(), list(Target::OpenCl(runner))))
            }),
            Work::Kernel(work) => work.target(options).map(|(name, target)| (name, list(target))),
        }
    }

    pub fn run(&self, job: &Job) -> Result<Pass, String> {
        match self {
            Work::OpenCl(script) => opencl::run(script, job),
            Work::Kernel(work) => work.run(job),
        }
    }

    /// Keeps the dispatches that the options choose, and tells kernels of one name apart.
    pub fn choose(&self, options: &Options, dispatches: &mut Vec<Dispatch>) {
        if let Work::OpenCl(script) = self {
            let mut labels = opencl::chosen(script, options);
            dispatches.retain_mut(|it| {
                labels.remove(&it.launch).map(|label| it.kernel = label).is_some()
            });
            return;
        }
        let globs: Vec<_> = options.kernels.iter().map(|glob| WildMatch::new(glob)).collect();
        dispatches.retain(|it| {
            options.launches.contains(&it.launch)
                && (globs.is_empty() || globs.iter().any(|glob| glob.matches(&it.kernel)))
        });
    }
}

fn digest(bytes: &[u8]) -> String {
    format!("{:?}", Hash::of(bytes))
}

fn nanoseconds(name: &str, time: Result<u64, &str>) -> Reading {
    let value =
        time.map_or_else(|why| Value::Unavailable(why.into()), |it| Value::Number(it as f64));
    Reading::new(name, value)
}
