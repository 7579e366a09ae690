//! What the second of two tapes asks of the device that the first did not.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use gputape_engine::work::{Argument, Image, Launch, Operand, Step, Value};
use gputape_engine::{MAX_LISTED, Work};
use gputape_tape::Shown;
use serde::Serialize;

use super::items::shared_with;
use crate::findings::as_json;
use crate::inspect::printable;

const SHARED: &str = "shared with argument";

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    /// The launch is of a kernel with another name.
    Kernel,
    Source,
    Options,
    GlobalSize,
    LocalSize,
    Offset,
    /// A plain value, or the size, the format or the sharing of some memory.
    Argument,
    Added,
    Removed,
}

#[derive(Clone, Serialize)]
pub struct Change {
    pub kind: What,
    /// The first launch that has it, in each tape, and how many have.
    pub launch: Option<u64>,
    pub against_launch: Option<u64>,
    pub count: u64,
    pub kernel: Rc<str>,
    pub arg: Option<usize>,
    pub parameter: Option<String>,
    /// What that launch had in the first tape, and in the second.
    #[serde(serialize_with = "as_json")]
    pub reference: Shown,
    #[serde(serialize_with = "as_json")]
    pub against: Shown,
    /// For a source, in the unified format.
    pub diff: Option<String>,
    /// Whether an argument shares its memory with another in one tape only.
    #[serde(skip)]
    pub is_of_sharing: bool,
}

pub struct Changes<'a> {
    works: [&'a dyn Work; 2],
    pub list: Vec<Change>,
    indices: HashMap<(What, Rc<str>, Option<usize>), usize>,
    /// The pairs of kernels and of programs that have been compared.
    kernels: HashMap<[usize; 2], Vec<usize>>,
    programs: HashSet<[String; 2]>,
}

/// An argument of each launch, by name where all have one and else by position.
pub fn paired_arguments(launches: [&Launch; 2]) -> Vec<[Option<usize>; 2]> {
    let [one, other] = launches.map(|it| &it.arguments);
    let find = |all: &[Argument], name: &str| all.iter().position(|it| it.name == name);
    let has_names = one.iter().chain(other).all(|it| !it.name.is_empty());
    let is_renamed =
        one.len() == other.len() && one.iter().any(|it| find(other, &it.name).is_none());
    if !has_names || is_renamed {
        let pair = |index| [one, other].map(|all| (index < all.len()).then_some(index));
        return (0..one.len().max(other.len())).map(pair).collect();
    }
    let kept = one.iter().enumerate().map(|(index, it)| [Some(index), find(other, &it.name)]);
    let added = other.iter().enumerate().filter(|(_, it)| find(one, &it.name).is_none());
    kept.chain(added.map(|(index, _)| [None, Some(index)])).collect()
}

fn describe(argument: &Argument, step: &Step) -> Shown {
    match &argument.value {
        Value::Plain(value) => value.clone(),
        Value::Local(size) => Shown::symbol(format!("{size} bytes of local memory")),
        Value::Memory(operand) => {
            let Operand { span, start, image, .. } = &step.operands[*operand];
            let mut words = match image {
                Some(Image { extent: [width, height, depth], format: [order, kind], .. }) => {
                    format!("{width}x{height}x{depth} {order} {kind}").trim_end().into()
                }
                None => format!("{} bytes", (span.end - span.start).saturating_sub(*start)),
            };
            words.extend(shared_with(step, *operand).map(|it| format!(" {SHARED} {it}")));
            Shown::symbol(words)
        }
    }
}

/// Whether some words of no known type are the bits of a number, as when one tape has only a binary.
fn spells(words: &Shown, number: &Shown) -> bool {
    let word = |it: &Shown| u64::from_str_radix(it.to_string().strip_prefix("0x")?, 16).ok();
    let (bits, is_wide) = match words {
        Shown::List(pair) if pair.len() == 2 => {
            (word(&pair[0]).zip(word(&pair[1])).map(|(low, high)| high << 32 | low), true)
        }
        _ => (word(words), false),
    };
    let own = match *number {
        Shown::Unsigned(number) => number,
        Shown::Signed(number) if is_wide => number as u64,
        Shown::Signed(number) => (number as u32).into(),
        Shown::Float(number) if is_wide => number.to_bits(),
        Shown::Float(number) => (number as f32).to_bits().into(),
        _ => return false,
    };
    bits == Some(own)
}

fn sides(sides: Option<&Vec<u64>>) -> Shown {
    sides
        .map_or(Shown::Null, |all| Shown::List(all.iter().map(|&it| Shown::Unsigned(it)).collect()))
}

impl<'a> Changes<'a> {
    pub fn new(works: [&'a dyn Work; 2]) -> Self {
        let (list, indices, kernels, programs) = Default::default();
        Changes { works, list, indices, kernels, programs }
    }

    fn blank(&self, kind: What, launches: [Option<(u64, usize)>; 2]) -> Change {
        let side = usize::from(launches[0].is_none());
        let [launch, against_launch] = launches.map(|it| it.map(|(number, _)| number));
        let kernel = self.works[side].kernel(launches[side].map_or(0, |it| it.1)).name;
        let (arg, parameter, diff, reference, against) =
            (None, None, None, Shown::Null, Shown::Null);
        Change {
            kind,
            launch,
            against_launch,
            count: 1,
            kernel,
            arg,
            parameter,
            reference,
            against,
            diff,
            is_of_sharing: false,
        }
    }

    /// One that is like an earlier one only counts.
    fn add(&mut self, change: Change) {
        match self.indices.get(&(change.kind, change.kernel.clone(), change.arg)) {
            Some(&index) => self.list[index].count += 1,
            None if self.list.len() >= MAX_LISTED => {}
            None => {
                self.indices
                    .insert((change.kind, change.kernel.clone(), change.arg), self.list.len());
                self.list.push(change);
            }
        }
    }

    /// Takes in a step that only this side has.
    pub fn alone(&mut self, side: usize, step: usize) {
        let mut launches = [None; 2];
        launches[side] = self.works[side].step(step).launch();
        if launches[side].is_some() {
            self.add(self.blank([What::Removed, What::Added][side], launches));
        }
    }

    pub fn pair(&mut self, indices: [usize; 2]) {
        let steps = [0, 1].map(|side| self.works[side].step(indices[side]));
        let [Some(one), Some(other)] = [0, 1].map(|side| self.works[side].launch(indices[side]))
        else {
            return;
        };
        let launches = steps.each_ref().map(Step::launch);
        self.pair_kernels(launches);
        let mut found = vec![
            (What::GlobalSize, None, [&one, &other].map(|it| sides(Some(&it.global)))),
            (What::LocalSize, None, [&one, &other].map(|it| sides(it.local.as_ref()))),
            (What::Offset, None, [&one, &other].map(|it| sides(it.offset.as_ref()))),
        ];
        for at in paired_arguments([&one, &other]) {
            let arguments =
                [0, 1].map(|side| Some((at[side]?, &[&one, &other][side].arguments[at[side]?])));
            let values = [0, 1].map(|side| {
                arguments[side].map_or(Shown::symbol("none"), |it| describe(it.1, &steps[side]))
            });
            found.push((What::Argument, arguments[0].or(arguments[1]), values));
        }
        // As text, so that a NaN is like itself.
        found.retain(|(.., [one, other])| one != other && one.to_string() != other.to_string());
        found.retain(|(.., [one, other])| !spells(one, other) && !spells(other, one));
        for (kind, argument, [reference, against]) in found {
            let parameter = argument.map(|it| it.1.name.clone()).filter(|name| !name.is_empty());
            let arg = argument.map(|(index, _)| index);
            let is_shared = |it: &Shown| it.to_string().contains(SHARED);
            let is_of_sharing = is_shared(&reference) != is_shared(&against);
            self.add(Change {
                arg,
                parameter,
                is_of_sharing,
                reference,
                against,
                ..self.blank(kind, launches)
            });
        }
    }

    fn pair_kernels(&mut self, launches: [Option<(u64, usize)>; 2]) {
        let indices = launches.map(|it| it.map_or(0, |(_, kernel)| kernel));
        if let Some(known) = self.kernels.get(&indices) {
            return known.iter().for_each(|&index| self.list[index].count += 1);
        }
        let [one, other] = [0, 1].map(|side| self.works[side].kernel(indices[side]));
        let mut found = vec![(What::Kernel, [one.name.to_string(), other.name.to_string()])];
        let is_new = self.programs.insert([one.program.clone(), other.program.clone()]);
        if is_new {
            let source = |side: usize| {
                self.works[side].source(indices[side]).map(|it| printable(&it) + "\n")
            };
            found.extend(source(0).zip(source(1)).map(|sources| (What::Source, sources.into())));
            found.push((What::Options, [one.options, other.options]));
        }
        let start = self.list.len();
        for (kind, [old, new]) in found.into_iter().filter(|(_, [old, new])| old != new) {
            let blank = self.blank(kind, launches);
            self.list.push(match kind {
                What::Source => {
                    let diff = similar::TextDiff::configure()
                        .timeout(std::time::Duration::from_secs(5))
                        .diff_lines(&old, &new);
                    let diff = diff.unified_diff().header(&one.program, &other.program).to_string();
                    Change { diff: Some(diff), ..blank }
                }
                _ => Change { reference: Shown::symbol(old), against: Shown::symbol(new), ..blank },
            });
        }
        self.kernels.insert(indices, (start..self.list.len()).collect());
    }
}

#[test]
fn a_number_is_like_its_own_bits() {
    let words = ["0x3f800000", "0xffffffff"].map(Shown::symbol);
    assert!(spells(&words[0], &Shown::Float(1.0)) && spells(&words[1], &Shown::Signed(-1)));
    assert!(spells(&Shown::List(words.to_vec()), &Shown::Unsigned(0xffff_ffff_3f80_0000)));
    assert!(!spells(&words[0], &Shown::Float(1.5)));
}
