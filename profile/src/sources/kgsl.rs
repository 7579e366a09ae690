//! Adreno's counters through KGSL. They are device-wide, so each value is a difference.

use std::rc::Rc;

use gputape_backend_kgsl::replay::Device;
use gputape_backend_kgsl::replay::counters::{Countable, GROUPS};

use super::error::{Result, Unavailable};
use super::{Sampler, Source, Target};
use crate::pass::Job;
use crate::{Counter, Value};

pub const SOURCE: Source =
    Source { name: "kgsl", has_run_on_hardware: false, list, sampler: Some(start) };

const NOT_KGSL: Unavailable = Unavailable::Needs("a replay of KGSL's ioctls");

fn parse(name: &str) -> Option<(&str, Countable)> {
    let (group, index) = name.strip_prefix("kgsl.")?.split_once('.')?;
    let id = GROUPS.iter().find(|it| it.0.eq_ignore_ascii_case(group))?;
    Some((id.0, Countable { group: id.1, index: index.parse().ok()? }))
}

fn list(target: &Target, wanted: &[String]) -> Vec<Counter> {
    let device = if let Target::Kgsl(device) = target { Ok(device) } else { Err(NOT_KGSL) };
    let free = |group| -> Result<usize> { Ok(device.clone()?.free_registers(group)?) };
    let mut counters = Vec::new();
    let has_it = |group| device.as_ref().is_ok_and(|it| it.countables(group) != Some(0));
    for (name, group, _) in GROUPS.into_iter().filter(|it| has_it(it.1)) {
        let registers = free(group);
        let about =
            format!("countable N of the group; {} at a time", registers.clone().unwrap_or(0));
        let family = Counter::new(format!("kgsl.{name}.<N>"), "events", about);
        let readable = registers
            .and_then(|_| Ok(device.clone()?.read_counters(&[Countable { group, index: 0 }])?));
        counters.push(family.unless(readable.err()));
    }
    if let Err(why) = &device {
        counters.push(
            Counter::new("kgsl.<GROUP>.<N>", "events", "an Adreno's countable")
                .unless(Some(why.clone())),
        );
    }
    for name in wanted {
        let Some((group, countable)) = parse(name) else { continue };
        let registers = free(countable.group);
        let tried = registers.clone().and_then(|_| {
            let device = device.clone()?;
            device.get_counter(countable)?;
            let read = device.read_counters(&[countable]);
            device.put_counter(countable);
            Ok(read?)
        });
        let counter =
            Counter::new(name, "events", format!("countable {} of {group}", countable.index));
        counters.push(counter.within(group, registers.unwrap_or(1)).unless(tried.err()));
    }
    counters
}

struct Registers {
    device: Option<Rc<Device>>,
    countables: Vec<Countable>,
    before: Vec<u64>,
}

fn start(names: &[&str], _: &Job) -> Result<Box<dyn Sampler>> {
    let countables = names.iter().filter_map(|name| Some(parse(name)?.1)).collect();
    Ok(Box::new(Registers { device: None, countables, before: Vec::new() }))
}

impl Registers {
    fn read(&self) -> Result<Vec<u64>> {
        Ok(self.device.as_ref().ok_or(NOT_KGSL)?.read_counters(&self.countables)?)
    }
}

impl Sampler for Registers {
    fn attach(&mut self, target: &Target) -> Result<()> {
        let Target::Kgsl(device) = target else { return Ok(()) };
        self.device = Some(device.clone());
        Ok(self.countables.iter().try_for_each(|&countable| device.get_counter(countable))?)
    }

    fn begin(&mut self) -> Result<()> {
        self.read().map(|values| self.before = values)
    }

    fn end(&mut self) -> Result<Vec<Value>> {
        let change = |(after, before): (u64, &u64)| match after.checked_sub(*before) {
            Some(change) => Value::Number(change as f64),
            None => Value::Unavailable("its register was reset or wrapped around".into()),
        };
        Ok(self.read()?.into_iter().zip(&self.before).map(change).collect())
    }
}

impl Drop for Registers {
    fn drop(&mut self) {
        let Some(device) = &self.device else { return };
        self.countables.iter().for_each(|&countable| device.put_counter(countable));
    }
}
