//! Where counters come from. A [`Source`] lists them, and its [`Sampler`] reads some around a dispatch.

mod amd;
mod error;
mod kgsl;
mod oa;
mod oclgrind;
mod perf;
pub mod rocprof;

use std::rc::Rc;

use gputape_backend_opencl::script::runner::Runner;
use gputape_tape::text;

use self::error::Result;
use crate::pass::Job;
use crate::{Counter, Reading, Value};

pub const DEVICE_TIME: &str = "device_time";
pub const WALL_TIME: &str = "wall_time";
pub const WORK_ITEMS: &str = "work_items";

const SOURCES: [Source; 8] = [
    Source { name: "time", has_run_on_hardware: true, list: times, sampler: None },
    perf::CPU,
    oclgrind::SOURCE,
    kgsl::SOURCE,
    perf::I915,
    oa::SOURCE,
    amd::SOURCE,
    rocprof::SOURCE,
];

/// The device that a tape runs on.
pub enum Target<'a> {
    OpenCl(&'a Runner),
    Kgsl(Rc<gputape_backend_kgsl::replay::Device>),
    I915(Rc<gputape_backend_i915::Observed>),
}

pub struct Source {
    name: &'static str,
    has_run_on_hardware: bool,
    /// Its counters, on any device. Of a family, it gives one entry for all and one for each wanted name.
    list: fn(&Target, &[String]) -> Vec<Counter>,
    /// Runs in a process with one thread, before the driver is loaded. Without it, the pass measures.
    sampler: Option<Start>,
}

type Start = fn(&[&str], &Job) -> Result<Box<dyn Sampler>>;

pub trait Sampler {
    /// The device has been opened.
    fn attach(&mut self, _: &Target) -> Result<()> {
        Ok(())
    }
    /// The device is idle, and a dispatch comes next.
    fn begin(&mut self) -> Result<()>;
    /// It has finished. Gives a value for each of the sampler's counters.
    fn end(&mut self) -> Result<Vec<Value>>;
}

fn times(target: &Target, _: &[String]) -> Vec<Counter> {
    let untimed = "i915 gives no times for a submission; use wall_time or i915.render_busy";
    vec![
        Counter::new(DEVICE_TIME, "ns", "from its start to its end, by the device's clock")
            .unless(matches!(target, Target::I915(_)).then_some(untimed)),
        Counter::new(WALL_TIME, "ns", "from handing it over to seeing it finished"),
        Counter::new(WORK_ITEMS, "items", "the product of its global sizes").unless(
            (!matches!(target, Target::OpenCl(_))).then_some("only an OpenCL launch has them"),
        ),
    ]
}

pub fn list(target: &Target, wanted: &[String]) -> Vec<Counter> {
    let of = |source: &Source| {
        let (name, is_real) = (source.name, source.has_run_on_hardware);
        (source.list)(target, wanted).into_iter().map(move |counter| {
            let is_kgsl_timer = counter.name == DEVICE_TIME && matches!(target, Target::Kgsl(_));
            Counter {
                source: name.into(),
                has_run_on_hardware: is_real && !is_kgsl_timer,
                ..counter
            }
        })
    };
    SOURCES.iter().flat_map(of).collect()
}

#[derive(Debug, thiserror::Error)]
#[error(
    "a thread trace has no parameter {}; it has {}",
    text::quote(.0.as_bytes(), 100),
    trace_parameters().join(", ")
)]
pub struct NoSuchParameter(String);

fn trace_parameters() -> Vec<&'static str> {
    [&amd::TRACE_PARAMETERS[..], &["buffer_size", "shader_engine_mask"]].concat()
}

pub fn check_trace_parameters(given: &[(String, u32)]) -> std::result::Result<(), NoSuchParameter> {
    let unknown = given.iter().find(|(name, _)| !trace_parameters().contains(&&**name));
    unknown.map_or(Ok(()), |(name, _)| Err(NoSuchParameter(name.clone())))
}

/// The samplers of one pass. One that fails makes its own counters unavailable, and no others.
pub struct Samplers(Vec<Member>);

struct Member {
    names: Vec<String>,
    sampler: Result<Box<dyn Sampler>>,
    begun: Result<()>,
}

impl Samplers {
    pub fn new(job: &Job) -> Samplers {
        let member = |source: &Source| {
            let own = job.counters.iter().filter(|counter| counter.source == source.name);
            let names: Vec<_> = own.map(|counter| &*counter.name).collect();
            let sampler = source.sampler.filter(|_| !names.is_empty())?(&names, job);
            Some(Member {
                names: names.into_iter().map(String::from).collect(),
                sampler,
                begun: Ok(()),
            })
        };
        Samplers(SOURCES.iter().filter_map(member).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn attach(&mut self, target: &Target) {
        for member in &mut self.0 {
            if let Ok(Err(why)) = member.sampler.as_mut().map(|sampler| sampler.attach(target)) {
                member.sampler = Err(why);
            }
        }
    }

    /// Those that count the CPU's work start last and end first, so that they miss the others'.
    pub fn begin(&mut self) {
        for Member { sampler, begun, .. } in self.0.iter_mut().rev() {
            *begun = sampler.as_mut().map_err(|why| why.clone()).and_then(|it| it.begin());
        }
    }

    pub fn end(&mut self) -> Vec<Reading> {
        let mut readings = Vec::new();
        for Member { names, sampler, begun } in &mut self.0 {
            let values =
                begun.clone().and_then(|()| sampler.as_mut().map_err(|why| why.clone())?.end());
            let values = values.unwrap_or_else(|why| vec![why.into_value(); names.len()]);
            readings
                .extend(names.iter().zip(values).map(|(name, value)| Reading::new(name, value)));
        }
        readings
    }
}
