//! Finds out since when the program has had each number that it gives to a command.
//!
//! A number that it had shown before it read a result was not computed from that result. Equal
//! numbers can be chance, so the likelier that is, the more alike the two uses must be.

use std::collections::{BTreeSet, HashMap};

use gputape_core::schema::Format;

use super::{Needs, What};
use crate::api::Role;
use crate::api::ask::{number, words};
use crate::model::Element;
use crate::script::{Action, Argument, Command, Kernel, Kind, Launch, MemoryId, Place, Script};

/// A result of up to this many bytes is taken for a few numbers that the program may use as they are.
pub(super) const FEW_BYTES: usize = 32;
/// Integers up to this are too common to say anything.
const COMMON: u64 = 16;

struct Shown<'a> {
    script: &'a Script,
    /// The highest call up to each step.
    calls: Vec<u64>,
    /// The sizes of the elements that kernels take each root to have.
    element_sizes: HashMap<MemoryId, BTreeSet<u64>>,
    /// The first step by which it had shown each size or integer, and each value of a parameter.
    integers: HashMap<u64, usize>,
    arguments: HashMap<(String, &'a [u8]), usize>,
    /// The last read so far that holds each number: among those of few bytes, and among all.
    in_few: HashMap<u64, usize>,
    in_any: HashMap<u64, Option<usize>>,
}

pub(super) fn needs(script: &Script, usual: &[Option<Vec<u8>>]) -> Vec<Needs> {
    let mut shown = Shown::of(script);
    let mut programs = HashMap::new();
    let each = script.steps.iter().zip(usual).enumerate().map(|(at, (step, usual))| {
        let mut needs = Needs::default();
        match &step.action {
            Action::Launch(launch) => {
                shown.launch(launch, at, &mut needs);
                let program = script.kernels[launch.kernel].program;
                let built = programs.entry(program).or_insert_with(|| shown.program(program));
                needs.echoes.extend(&built.echoes);
                built.shown.into_iter().for_each(|(since, what)| needs.since(since, what));
            }
            Action::Command(command) => shown.command(command, at, &mut needs),
            Action::Write(place, _) => shown.place(*place, &mut needs),
            Action::Read(read) => shown.place(read.place, &mut needs),
            _ => {}
        }
        usual.iter().for_each(|bytes| shown.result(at, bytes));
        needs
    });
    each.collect()
}

impl Needs {
    fn since(&mut self, step: usize, what: What) {
        if self.shown.is_none_or(|shown| shown.0 < step) {
            self.shown = Some((step, what));
        }
    }
}

/// Parameters of one name mean the same in all kernels.
fn parameter_key(kernel: &Kernel, index: usize) -> String {
    match kernel.parameters.get(index).filter(|parameter| !parameter.name.is_empty()) {
        Some(parameter) => parameter.name.clone(),
        None => format!("{} {index}", kernel.name),
    }
}

fn integer(kernel: &Kernel, index: usize, bytes: &[u8]) -> Option<u64> {
    let (element, count) = Element::parse(&kernel.parameters.get(index)?.base_type)?;
    (count == 1 && element.format != Format::Float).then(|| number(bytes))
}

/// The numbers of four and of eight bytes that these could be.
fn numbers(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks(4).chain(bytes.chunks(8)).map(number)
}

impl<'a> Shown<'a> {
    fn of(script: &'a Script) -> Shown<'a> {
        let mut calls: Vec<_> = script.steps.iter().map(|step| step.call).collect();
        (1..calls.len()).for_each(|at| calls[at] = calls[at].max(calls[at - 1]));
        let (element_sizes, integers, arguments, in_few, in_any) = Default::default();
        let mut shown = Shown { script, calls, element_sizes, integers, arguments, in_few, in_any };
        for used in script.launches().flat_map(|launch| launch.uses.iter()) {
            let sizes = shown.element_sizes.entry(script[used.memory].root).or_default();
            sizes.extend(used.element.map(|element| element.size as u64));
        }
        for (id, memory) in script.memories.iter().enumerate() {
            let mut sizes = shown.counts(MemoryId(id), memory.size);
            if let Kind::Image(desc, ..) = memory.kind {
                sizes.extend(desc.extent());
            }
            shown.add(sizes, shown.step_of(memory.made_by));
        }
        for kernel in &script.kernels {
            for ((index, bytes), &call) in &kernel.first_set {
                let (step, integer) = (shown.step_of(call), integer(kernel, *index, bytes));
                let first =
                    shown.arguments.entry((parameter_key(kernel, *index), bytes)).or_insert(step);
                *first = step.min(*first);
                shown.add(integer, step);
                shown.in_any.extend(Some((number(bytes), None)).filter(|it| it.0 > COMMON));
            }
        }
        for (at, step) in script.steps.iter().enumerate() {
            let sizes = match &step.action {
                Action::Launch(launch) => {
                    launch.global.into_iter().chain([items(launch)]).collect()
                }
                Action::Write(place, _) => shown.counts(place.memory, place.size()),
                Action::Read(read) => shown.counts(read.place.memory, read.place.size()),
                Action::Command(command) => operands(command).map(|operand| operand.0).collect(),
                _ => Vec::new(),
            };
            shown.add(sizes, at);
        }
        shown
    }

    /// The first step that did not come before this call.
    fn step_of(&self, call: u64) -> usize {
        self.calls.partition_point(|&highest| highest < call)
    }

    /// A size in bytes, and in each kind of element that this object has.
    fn counts(&self, memory: MemoryId, size: u64) -> Vec<u64> {
        let elements = self.element_sizes.get(&self.script[memory].root).into_iter().flatten();
        elements.chain(&[1]).map(|element| size / element).collect()
    }

    fn add(&mut self, integers: impl IntoIterator<Item = u64>, step: usize) {
        for integer in integers {
            let first = self.integers.entry(integer).or_insert(step);
            *first = step.min(*first);
        }
    }

    fn first(&self, integer: u64) -> usize {
        self.integers.get(&integer).copied().unwrap_or(usize::MAX)
    }

    fn result(&mut self, at: usize, bytes: &[u8]) {
        if bytes.len() <= FEW_BYTES {
            self.in_few.extend(numbers(bytes).map(|number| (number, at)));
        }
        for number in numbers(if self.in_any.is_empty() { &[] } else { bytes }) {
            self.in_any.entry(number).and_modify(|last| *last = Some(at));
        }
    }

    fn echo(&self, numbers: impl IntoIterator<Item = u64>, what: What, needs: &mut Needs) {
        let reads = numbers.into_iter().filter_map(|number| self.in_few.get(&number));
        needs.echoes.extend(reads.map(|&read| (read, what)));
    }

    /// A transfer's place means the same on any input, unless it is as long as a result said.
    fn place(&self, place: Place, needs: &mut Needs) {
        if place.size() != self.script[place.memory].size {
            self.echo(self.counts(place.memory, place.size()), What::Size, needs);
        }
    }

    fn launch(&self, launch: &Launch, at: usize, needs: &mut Needs) {
        let kernel = &self.script.kernels[launch.kernel];
        for (index, argument) in launch.arguments.iter().enumerate() {
            let what = What::Argument(index);
            let bytes = match argument {
                Argument::Bytes(bytes) => bytes,
                Argument::Pointer(_, offset @ 1..) => {
                    needs.since(self.first(*offset).min(at), what);
                    continue;
                }
                _ => continue,
            };
            let same =
                self.arguments.get(&(parameter_key(kernel, index), bytes)).map_or(at, |it| *it);
            let integer = integer(kernel, index, bytes).filter(|&integer| integer > COMMON);
            // A number that a result holds may have been taken from there.
            let held = self.in_any.get(&number(bytes)).copied().flatten();
            needs.echoes.extend(held.filter(|&read| read < same).map(|read| (read, what)));
            needs.since(integer.map_or(same, |integer| self.first(integer).min(same)), what);
            let set =
                kernel.first_set.get(&(index, bytes.clone())).map_or(at, |&it| self.step_of(it));
            let reads = numbers(bytes).filter_map(|number| self.in_few.get(&number));
            needs.echoes.extend(reads.filter(|&&read| read < set).map(|&read| (read, what)));
        }
        // An object that was made after a result may have taken its size from there.
        for used in launch.uses.iter() {
            let memory = &self.script[used.memory];
            for count in
                self.counts(used.memory, memory.size).into_iter().filter(|&count| count > 1)
            {
                let read = self.in_few.get(&count).filter(|&&read| read < self.first(count));
                needs.echoes.extend(read.map(|&read| (read, What::Allocation(used.memory))));
            }
        }
        let sides = (0..launch.dimensions).map(|axis| {
            // Programs round the number of items up to whole groups.
            let (size, group) = (launch.global[axis], launch.local.map_or(1, |local| local[axis]));
            let unrounded = size.saturating_sub(group.clamp(1, 1024) - 1)..=size;
            self.echo(unrounded.clone().filter(|&it| it > 0), What::Size, needs);
            if size == 1 { 0 } else { unrounded.map(|it| self.first(it)).min().unwrap_or(at) }
        });
        let since = sides.max().unwrap_or(0).min(self.first(items(launch)));
        needs.since(since, What::Size);
        for offset in launch.offset.into_iter().flatten().filter(|&offset| offset != 0) {
            needs.since(self.first(offset).min(at), What::Size);
        }
    }

    fn command(&self, command: &Command, at: usize, needs: &mut Needs) {
        let is_whole = covers_target(self.script, command);
        let matters = |&(number, what): &_| match what {
            What::Size => number > 1 && !is_whole,
            _ => number != 0,
        };
        for (number, what) in operands(command).filter(matters) {
            needs.since(if number == 1 { 0 } else { self.first(number).min(at) }, what);
            self.echo([number], what, needs);
        }
    }

    /// A program that is built late can have a result among the numbers in its text.
    fn program(&self, index: usize) -> Needs {
        let (recipe, mut needs) = (self.script.programs[index].recipe.original(), Needs::default());
        let twins = self.script.programs.iter().map(|program| program.recipe.original());
        let first = twins.filter(|twin| *twin == recipe).map(|twin| twin.built_by).min();
        let built = self.step_of(first.unwrap_or(recipe.built_by));
        let Some(literals) = recipe.numbers() else {
            needs.since(built, What::Program);
            return needs;
        };
        for (value, is_option) in literals.into_iter().filter(|literal| literal.0 != 0.0) {
            let is_common = !is_option && value <= COMMON as f64 && (4.0 * value).fract() == 0.0;
            let since = if value.fract() == 0.0 { self.first(value as u64) } else { built };
            needs.since(if is_common { 0 } else { since.min(built) }, What::Program);
            let spellings = [value as u64, (value as f32).to_bits().into(), value.to_bits()];
            self.echo(spellings.into_iter().filter(|&it| it != 0), What::Program, &mut needs);
        }
        needs.echoes.retain(|echo| echo.0 < built);
        needs.echoes.sort_by_key(|echo| echo.0);
        needs.echoes.dedup_by_key(|echo| echo.0);
        needs
    }
}

fn items(launch: &Launch) -> u64 {
    launch.global.into_iter().take(launch.dimensions).fold(1, u64::saturating_mul)
}

/// Whether a fill or a copy writes all of its target, and reads all of any source.
pub fn covers_target(script: &Script, command: &Command) -> bool {
    let params = command.id.signature().params[1..].iter().zip(&command.operands);
    let size = params.clone().find(|(param, _)| matches!(param.name, "size" | "cb"));
    let Some((_, Argument::Word(size))) = size else { return false };
    params.into_iter().all(|(_, operand)| match operand {
        Argument::Memory(id) | Argument::Pointer(id, _) => script[*id].size == *size,
        _ => true,
    })
}

/// The numbers in a copy or a fill.
fn operands(command: &Command) -> impl Iterator<Item = (u64, What)> {
    let params = command.id.signature().params[1..].iter();
    params.zip(&command.operands).flat_map(|(param, operand)| match operand {
        _ if param.name == "pattern_size" => Vec::new(),
        Argument::Word(word) | Argument::Pointer(_, word) => vec![(*word, What::Size)],
        Argument::Bytes(bytes) if param.role == Role::Triple => {
            words(bytes).map(|word| (word, What::Size)).collect()
        }
        Argument::Bytes(bytes) => bytes.chunks(4).map(|it| (number(it), What::Bytes)).collect(),
        _ => Vec::new(),
    })
}
