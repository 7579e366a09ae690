//! What the environment says about the device.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

pub struct Settings {
    pub chip_id: u32,
    pub latency: Duration,
    /// The lowest id of an object, a context or a timeline.
    pub first_id: u32,
    /// The lowest address that the driver picks.
    pub base: u64,
    pub counters_allowed: bool,
    pub runs_shaders: bool,
    pub has_cache: bool,
    /// How long an object that was bound or profiled keeps its address once it is freed.
    pub late_free: Duration,
    /// Whether each context has a hidden object.
    pub preempts: bool,
    /// How many registers of each group of counters belong to other processes.
    pub counters_taken: u32,
    pub log: Option<PathBuf>,
    faults: Vec<(Fault, Option<u64>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Hang,
    /// The GPU faults, and the context is banned.
    Lost,
    /// The GPU faults, and recovers if the context allows it.
    Recover,
    Wrong,
    Interrupted,
    NoMemory,
}

const FAULTS: [(&str, Fault); 6] = [
    ("hang", Fault::Hang),
    ("lost", Fault::Lost),
    ("recover", Fault::Recover),
    ("wrong", Fault::Wrong),
    ("eintr", Fault::Interrupted),
    ("enomem", Fault::NoMemory),
];

impl Settings {
    pub fn from_environment() -> Result<Self, String> {
        let faults = env::var("KGSL_SIM_FAULTS").unwrap_or_default();
        let faults = faults.split(',').filter(|item| !item.is_empty()).map(parse_fault);
        Ok(Settings {
            chip_id: number("KGSL_SIM_CHIP", 0x0603_0001)? as u32,
            latency: Duration::from_micros(number("KGSL_SIM_LATENCY_US", 200)?),
            first_id: number("KGSL_SIM_FIRST_ID", 1)?.clamp(1, 1000) as u32,
            base: number("KGSL_SIM_BASE", crate::memory::PICKED.start)?,
            counters_allowed: number("KGSL_SIM_COUNTERS", 1)? != 0,
            runs_shaders: number("KGSL_SIM_SHADERS", 1)? != 0,
            has_cache: number("KGSL_SIM_CACHE", 0)? != 0,
            late_free: Duration::from_micros(number("KGSL_SIM_LATE_FREE_US", 0)?),
            preempts: number("KGSL_SIM_PREEMPTION", 0)? != 0,
            counters_taken: number("KGSL_SIM_COUNTERS_TAKEN", 0)? as u32,
            log: env::var_os("KGSL_SIM_LOG").map(PathBuf::from),
            faults: faults.collect::<Result<_, _>>()?,
        })
    }

    /// Whether the fault strikes the occasion with this number.
    pub fn strikes(&self, fault: Fault, occasion: u64) -> bool {
        self.faults.iter().any(|&(kind, at)| kind == fault && at.is_none_or(|at| at == occasion))
    }

    /// The Adreno 702 is a 6xx design.
    pub fn generation(&self) -> u32 {
        if self.chip_id >> 8 == 0x07_0020 { 6 } else { (self.chip_id >> 24).min(7) }
    }
}

fn parse_fault(item: &str) -> Result<(Fault, Option<u64>), String> {
    let bad = || format!("KGSL_SIM_FAULTS: {item:?} is not a fault, such as hang or wrong@3");
    let (name, at) = item.split_once('@').map_or((item, None), |(name, at)| (name, Some(at)));
    let (_, fault) = FAULTS.iter().find(|(known, _)| *known == name).ok_or_else(bad)?;
    Ok((*fault, at.map(str::parse).transpose().map_err(|_| bad())?))
}

fn number(name: &str, default: u64) -> Result<u64, String> {
    let Ok(text) = env::var(name) else { return Ok(default) };
    let parsed = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    parsed.map_err(|_| format!("{name}: {text:?} is not a number"))
}
