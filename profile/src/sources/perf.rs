//! `perf_event_open`: over all the threads of a CPU driver, and on i915's PMU.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::FromRawFd;

use perf_event_open_sys::{bindings as perf, perf_event_open};

use super::error::{Result, Unavailable, cannot};
use super::{Sampler, Source, Target};
use crate::pass::Job;
use crate::{Counter, Value};

pub const CPU: Source =
    Source { name: "perf", has_run_on_hardware: true, list: list_cpu, sampler: Some(start) };
pub const I915: Source =
    Source { name: "i915-pmu", has_run_on_hardware: false, list: list_i915, sampler: Some(start) };

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Hardware,
    Software,
    /// A software event that happens only in the kernel, so that leaving that out would give 0.
    Scheduler,
    I915,
}

/// A name, a unit, a description, and `type` and `config` as in perf_event.h and i915_drm.h.
const EVENTS: [(&str, &str, &str, Unit, u64); 17] = [
    ("cpu.task_clock", "ns", "CPU time of all the driver's threads", Unit::Software, 1),
    ("cpu.page_faults", "events", "page faults", Unit::Software, 2),
    ("cpu.context_switches", "events", "context switches", Unit::Scheduler, 3),
    ("cpu.migrations", "events", "moves to another core", Unit::Scheduler, 4),
    ("cpu.cycles", "cycles", "cycles outside the kernel", Unit::Hardware, 0),
    ("cpu.instructions", "instructions", "instructions outside the kernel", Unit::Hardware, 1),
    ("cpu.cache_references", "events", "accesses to the last cache", Unit::Hardware, 2),
    ("cpu.cache_misses", "events", "misses of the last cache", Unit::Hardware, 3),
    ("cpu.branches", "instructions", "branches", Unit::Hardware, 4),
    ("cpu.branch_misses", "events", "mispredicted branches", Unit::Hardware, 5),
    ("i915.render_busy", "ns", "the first render engine was busy", Unit::I915, 0),
    ("i915.render_wait", "ns", "it waited for an event", Unit::I915, 1),
    ("i915.copy_busy", "ns", "the first copy engine was busy", Unit::I915, 1 << 12),
    ("i915.video_busy", "ns", "the first video engine was busy", Unit::I915, 2 << 12),
    ("i915.compute_busy", "ns", "the first compute engine was busy", Unit::I915, 4 << 12),
    ("i915.interrupts", "events", "interrupts from the GPU", Unit::I915, 0x10_0002),
    ("i915.rc6_residency", "ns", "the GPU slept", Unit::I915, 0x10_0003),
];

/// The type of i915's PMU, and the core that it counts on. That of a discrete card has a suffix.
fn i915_pmu() -> Option<(u32, i32)> {
    let all = fs::read_dir("/sys/bus/event_source/devices").ok()?.flatten();
    let own = all.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"i915"));
    let folder = own.map(|entry| entry.path()).min()?;
    let number = |name| {
        let text = fs::read_to_string(folder.join(name)).ok()?;
        text.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
    };
    Some((number("type")?, number("cpumask").unwrap_or(0) as i32))
}

/// A CPU's event follows this thread, and every thread that is started later.
fn open(unit: Unit, config: u64) -> Result<File> {
    let (type_, pid, cpu) = match unit {
        Unit::Hardware => (perf::PERF_TYPE_HARDWARE, 0, -1),
        Unit::Software | Unit::Scheduler => (perf::PERF_TYPE_SOFTWARE, 0, -1),
        Unit::I915 => {
            let (type_, cpu) = i915_pmu().ok_or(Unavailable::Needs("a kernel with an i915 PMU"))?;
            (type_, -1, cpu)
        }
    };
    let mut attributes = perf::perf_event_attr {
        type_,
        // Every kernel knows this size, and it has all that is set here.
        size: perf::PERF_ATTR_SIZE_VER0,
        config,
        read_format: (perf::PERF_FORMAT_TOTAL_TIME_ENABLED | perf::PERF_FORMAT_TOTAL_TIME_RUNNING)
            .into(),
        ..Default::default()
    };
    let is_user_only = matches!(unit, Unit::Hardware | Unit::Software);
    attributes.set_inherit((unit != Unit::I915).into());
    attributes.set_exclude_kernel(is_user_only.into());
    attributes.set_exclude_hv(is_user_only.into());
    // SAFETY: the attributes are whole, and a descriptor that the call returns is ours.
    unsafe {
        let fd = perf_event_open(&mut attributes, pid, cpu, -1, perf::PERF_FLAG_FD_CLOEXEC.into());
        if fd >= 0 {
            return Ok(File::from_raw_fd(fd));
        }
    }
    let error = io::Error::last_os_error();
    Err(match error.raw_os_error() {
        Some(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP) => Unavailable::NoSuchEvent,
        Some(libc::EACCES | libc::EPERM) => {
            Unavailable::Needs("CAP_PERFMON, or a lower kernel.perf_event_paranoid")
        }
        _ => cannot("open its perf event")(error),
    })
}

fn list(of_i915: bool, misfit: Option<&str>) -> Vec<Counter> {
    let own = EVENTS.into_iter().filter(|event| (event.3 == Unit::I915) == of_i915);
    let counter = |(name, unit_name, about, unit, config)| {
        let reason =
            misfit.map(String::from).or_else(|| Some(open(unit, config).err()?.to_string()));
        let counter = Counter::new(name, unit_name, about).unless(reason);
        // Every x86 and Arm core has at least this many.
        if unit == Unit::Hardware { counter.within("cpu", 4) } else { counter }
    };
    own.map(counter).collect()
}

fn list_cpu(target: &Target, _: &[String]) -> Vec<Counter> {
    let runs_on_cpu = matches!(target, Target::OpenCl(it)
        if it.device.kind() == "CPU" || it.device.title().contains("llvmpipe"));
    list(false, (!runs_on_cpu).then_some("this device does not run kernels on the CPU"))
}

fn list_i915(target: &Target, _: &[String]) -> Vec<Counter> {
    let is_intel = match target {
        Target::OpenCl(it) => it.device.kind() == "GPU" && it.device.title().contains("Intel"),
        other => matches!(other, Target::I915(_)),
    };
    list(true, (!is_intel).then_some("this device is no Intel GPU"))
}

/// Each event, with its count and the times that it has been enabled and running.
struct Events(Vec<(File, [u64; 3])>);

fn start(names: &[&str], _: &Job) -> Result<Box<dyn Sampler>> {
    let events = names.iter().filter_map(|name| EVENTS.iter().find(|event| event.0 == *name));
    let opened = events.map(|event| Ok((open(event.3, event.4)?, [0; 3])));
    Ok(Box::new(Events(opened.collect::<Result<_>>()?)))
}

fn read(mut event: &File) -> Result<[u64; 3]> {
    let mut words = [[0; 8]; 3];
    event.read_exact(words.as_flattened_mut()).map_err(cannot("read its perf event"))?;
    Ok(words.map(u64::from_ne_bytes))
}

impl Sampler for Events {
    fn begin(&mut self) -> Result<()> {
        self.0.iter_mut().try_for_each(|(event, before)| read(event).map(|now| *before = now))
    }

    fn end(&mut self) -> Result<Vec<Value>> {
        let value = |(event, before): &(File, [u64; 3])| {
            let now = read(event)?;
            let [count, enabled, running] = [0, 1, 2].map(|at| now[at].wrapping_sub(before[at]));
            Ok(match running < enabled - enabled / 100 {
                true => {
                    Value::Unavailable("another user had its register for part of the time".into())
                }
                false => Value::Number(count as f64),
            })
        };
        self.0.iter().map(value).collect()
    }
}
