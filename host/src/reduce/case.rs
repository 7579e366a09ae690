//! What is being reduced, and the smaller forms of its launch and its data.

use std::rc::Rc;

use gputape_backend_opencl::script::variant::Variant;

use super::edits::{Order, Pass, is_named, unused_parameters};
use super::syntax::{Tidiness, Token, apply, parse, print, tidy, words};

/// A buffer is cut to a multiple of this, which suits any element.
const GRAIN: u64 = 128;
/// An input is zeroed in up to this many parts.
const MAX_PARTS: u64 = 4;

#[derive(Clone)]
pub struct Case {
    pub variant: Variant,
    /// The variant's source. It is empty if that cannot be changed.
    pub tokens: Rc<Vec<Token>>,
    pub tidiness: Tidiness,
    pub kernel: Rc<str>,
}

/// A change that may keep the fault. It can be made to a later case too.
pub struct Proposal {
    pub order: Order,
    pub change: Box<dyn Fn(&mut Case)>,
}

fn proposal(order: Order, change: impl Fn(&mut Case) + 'static) -> Proposal {
    Proposal { order, change: Box::new(change) }
}

/// 1, 2, 4 and so on, below a bound.
fn doublings(bound: u64) -> impl Iterator<Item = u64> {
    (0..63).map(|power| 1 << power).take_while(move |&it| it < bound)
}

impl Case {
    pub fn set_tokens(&mut self, tokens: Vec<Token>) {
        let tokens =
            tidy(tokens, self.tidiness, &format!("{} {}", self.kernel, self.variant.options));
        (self.variant.source, self.tokens) = (Some(print(&tokens)), tokens.into());
    }

    pub fn lines(&self) -> Option<usize> {
        self.variant.source.as_ref().map(|source| source.lines().count())
    }

    pub fn edits(&self, pass: Pass) -> Vec<Proposal> {
        let edits = pass(&self.tokens, &self.kernel).into_iter();
        edits
            .map(|(order, cuts)| {
                proposal(order, move |case| case.set_tokens(apply(&case.tokens, &cuts)))
            })
            .collect()
    }

    /// Fewer work-groups along each axis: the first ones, or the later half.
    pub fn groups(&self) -> Vec<Proposal> {
        let mut all = Vec::new();
        for (axis, &global) in self.variant.global.iter().enumerate() {
            let size = self.variant.local.as_ref().map_or(1, |local| local[axis].max(1));
            let groups = global.div_ceil(size);
            all.extend(doublings(groups).map(|count| {
                proposal([axis as i64, 0, count as i64, 0], move |case| {
                    case.variant.global[axis] = case.variant.global[axis].min(count * size)
                })
            }));
            let (skipped, offset) = (groups / 2 * size, self.variant.offset[axis]);
            all.extend((groups > 1).then(|| {
                proposal([axis as i64, 1, -(groups as i64), 0], move |Case { variant, .. }| {
                    if (variant.global[axis], variant.offset[axis]) == (global, offset) {
                        (variant.global[axis], variant.offset[axis]) =
                            (global - skipped, offset + skipped);
                    }
                })
            }));
        }
        all
    }

    /// Smaller work-groups.
    pub fn group_sizes(&self) -> Vec<Proposal> {
        let sizes = self.variant.local.iter().flatten().enumerate();
        let smaller =
            sizes.flat_map(|(axis, &size)| doublings(size).map(move |smaller| (axis, smaller)));
        let shrink = |(axis, size): (usize, u64)| {
            proposal([axis as i64, size as i64, 0, 0], move |Case { variant, .. }| {
                if let Some(local) = variant.local.as_mut().filter(|local| local[axis] > size) {
                    (variant.global[axis], local[axis]) =
                        (variant.global[axis].div_ceil(local[axis]) * size, size);
                }
            })
        };
        smaller.map(shrink).collect()
    }

    /// Without the kernel's unused arguments, and without build options: all, or the macros that nothing names.
    pub fn arguments(&self) -> Vec<Proposal> {
        let (nodes, old) = (parse(&self.tokens), self.variant.arguments.clone());
        let kernel = nodes.iter().find(|it| is_named(&self.tokens, it, &self.kernel));
        let unused = kernel
            .and_then(|it| unused_parameters(&self.tokens, it))
            .filter(|it| it.1.len() == old.len());
        let mut all = Vec::from_iter(unused.map(|(cuts, is_unused)| {
            proposal([0; 4], move |case| {
                case.variant.arguments =
                    old.iter().zip(&is_unused).filter(|it| !it.1).map(|it| *it.0).collect();
                case.set_tokens(apply(&case.tokens, &cuts));
            })
        }));
        if self.variant.source.is_some() {
            all.push(proposal([1, 0, 0, 0], |case| case.variant.options.clear()));
            all.push(proposal([2, 0, 0, 0], |Case { variant, .. }| {
                let spaced = format!(" {}", variant.options);
                let is_needed = |option: &&str| match option
                    .strip_prefix('D')
                    .and_then(|it| words(it).next())
                {
                    Some(name) => {
                        variant.source.iter().any(|source| words(source).any(|it| it == name))
                    }
                    None => !option.is_empty() && !option.starts_with('I'),
                };
                let kept = spaced.split(" -").filter(is_needed).map(|option| format!("-{option}"));
                variant.options = Vec::from_iter(kept).join(" ");
            }));
        }
        all
    }

    /// Shorter buffers, and then zeros in place of their contents.
    pub fn data(&self) -> Vec<Proposal> {
        let mut all = Vec::new();
        for (index, input) in self.variant.inputs.iter().enumerate() {
            let lens = doublings(input.len.div_ceil(GRAIN))
                .map(|it| it * GRAIN)
                .filter(|_| input.can_shrink);
            all.extend(lens.map(|len| {
                proposal([0, index as i64, len as i64, 0], move |Case { variant, .. }| {
                    variant.inputs[index].len = variant.inputs[index].len.min(len)
                })
            }));
            for parts in doublings(2 * MAX_PARTS) {
                let size = input.len.div_ceil(parts).next_multiple_of(16).max(16);
                for part in (0..input.len)
                    .step_by(size as usize)
                    .map(|start| start..input.len.min(start + size))
                {
                    all.push(proposal(
                        [1, index as i64, parts as i64, part.start as i64],
                        move |case| {
                            let zeroed = &mut case.variant.inputs[index].zeroed;
                            if !zeroed.iter().any(|it| it.start <= part.start && part.end <= it.end)
                            {
                                zeroed.push(part.clone());
                            }
                        },
                    ));
                }
            }
        }
        all
    }
}
