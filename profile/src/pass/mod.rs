//! One run of a tape, with some counters sampled around each chosen dispatch.

mod kernel;
mod opencl;
mod tap;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use gputape_backend_opencl::script::play::Player;
use gputape_backend_opencl::script::{Script, lower};
use gputape_engine::{Conditions, Devices, Engine, Observer, Stop, Tally};
use gputape_host::Level;
use gputape_host::trial::{self, Measured};
use gputape_tape::Tape;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use self::tap::Tap;
use crate::error::Cause;
use crate::remote::Task;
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
}

#[derive(Default, Serialize, Deserialize)]
pub struct Pass {
    /// In the order in which they ran.
    pub dispatches: Vec<Dispatch>,
    pub transfers: Vec<Transfer>,
    pub busy: Vec<(u64, Range<u64>)>,
    pub results: u64,
    /// Calls, and hashes of the pieces that are not as recorded. Two passes that agree have the same.
    pub digests: BTreeSet<(u64, [u64; 2])>,
    pub unlike_tape: u64,
}

impl Work {
    pub fn of(tape: &Rc<Tape>, options: &Options) -> Result<Work, Cause> {
        if options.ioctls || gputape_host::level_of(tape) == Level::Kernel {
            match kernel::Work::of(tape, options)? {
                Some(work) => return Ok(Work::Kernel(work)),
                None if options.ioctls => return Err(Cause::NoSubmissions),
                None => {}
            }
        }
        let mut script = lower::lower(tape)?;
        script.edit(&options.edits)?;
        Ok(Work::OpenCl(script.into()))
    }

    pub fn level(&self) -> Level {
        if let Work::OpenCl(_) = self { Level::Opencl } else { Level::Kernel }
    }

    pub fn has_headers(&self) -> bool {
        matches!(self, Work::OpenCl(script) if script.has_headers())
    }

    /// The device, and its counters with those of `wanted` that belong to a family.
    pub fn probe(
        &self,
        options: &Options,
        wanted: &[String],
    ) -> Result<(Devices, Vec<Counter>), Stop> {
        let (devices, title, counters) = match self {
            Work::OpenCl(script) => opencl::with_runner(script, options, |runner| {
                let (title, counters) =
                    (runner.device.title(), sources::list(&Target::OpenCl(&runner), wanted));
                Ok((Player::new(runner).devices(), title, counters))
            })?,
            Work::Kernel(work) => {
                let (title, target) = work.target(options)?;
                (work.replay.devices(), title, sources::list(&target, wanted))
            }
        };
        Ok((Devices { titles: vec![title], ..devices }, counters))
    }

    /// Makes run `number` of a trial. `None` if the device did not get through it.
    pub fn run(
        &self,
        job: &Job,
        trial: &mut Measured,
        number: u64,
    ) -> Result<Option<Pass>, trial::Error> {
        // GPU addresses belong to a process, so each recorded one gets its own.
        let parts = if let Work::Kernel(work) = self { work.parts().collect() } else { vec![0] };
        let mut all = Pass::default();
        for part in parts {
            let pass = trial.run(
                number,
                &(job.options, Task::Run(job.counters.into(), part)),
                |conditions, observer| self.run_part(job, part, conditions, observer),
            )?;
            let Some(pass) = pass else { return Ok(None) };
            all.dispatches.extend(pass.dispatches);
            all.transfers.extend(pass.transfers);
            all.busy.extend(pass.busy);
            all.digests.extend(pass.digests);
            all.results += pass.results;
            all.unlike_tape += pass.unlike_tape;
        }
        Ok(Some(all))
    }

    /// Runs one part in this process.
    pub fn run_part(
        &self,
        job: &Job,
        part: usize,
        conditions: Conditions,
        observer: &mut dyn Observer,
    ) -> Result<(Tally, Pass), Stop> {
        let call = Cell::new(0);
        let mut tap = Tap { inner: observer, call: &call, seen: Pass::default() };
        let (tally, pass) = match self {
            Work::OpenCl(script) => opencl::run(script, job, conditions, &mut tap),
            Work::Kernel(work) => work.run(part, job, &call, &mut tap),
        }?;
        let Pass { results, digests, unlike_tape, .. } = tap.seen;
        Ok((tally, Pass { results, digests, unlike_tape, ..pass }))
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

fn nanoseconds(name: &str, time: Result<u64, &str>) -> Reading {
    let value =
        time.map_or_else(|why| Value::Unavailable(why.into()), |it| Value::Number(it as f64));
    Reading::new(name, value)
}
