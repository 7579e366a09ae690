//! How a user names kernels. A kernel is a program and a name, since programs can share names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use gputape_tape::text;
use wildmatch::WildMatch;

use super::{Error, Script};
use crate::kernels::{self, Identity};

/// Lists in messages stop after this many.
const MAX_LISTED: usize = 10;

/// `NAME`, `program#N`, `program#N:NAME` or `kernel#N`, numbered as `dump` does. In a name, `*` and
/// `?` are wildcards.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum KernelChoice {
    Named(String),
    Program(u64, Option<String>),
    Object(u64),
}

#[derive(Debug, thiserror::Error)]
#[error("write a kernel's name, or kernel#N, program#N or program#N:NAME as `gputape dump` shows")]
pub struct BadKernelChoice;

impl FromStr for KernelChoice {
    type Err = BadKernelChoice;

    fn from_str(text: &str) -> Result<KernelChoice, BadKernelChoice> {
        let number = |text: &str| text.trim().parse().map_err(|_| BadKernelChoice);
        match text.trim().split_once('#') {
            None => Ok(KernelChoice::Named(text.trim().into())),
            Some(("kernel", id)) => Ok(KernelChoice::Object(number(id)?)),
            Some(("program", rest)) => Ok(match rest.split_once(':') {
                Some((id, name)) => KernelChoice::Program(number(id)?, Some(name.trim().into())),
                None => KernelChoice::Program(number(rest)?, None),
            }),
            Some(_) => Err(BadKernelChoice),
        }
    }
}

impl KernelChoice {
    /// `has_object` says whether `kernel#N` is one of the kernel's objects.
    pub fn matches(
        &self,
        program: Option<u64>,
        name: &str,
        has_object: impl Fn(u64) -> bool,
    ) -> bool {
        let is_named = |glob: &String| WildMatch::new(glob).matches(name);
        match self {
            KernelChoice::Named(glob) => is_named(glob),
            KernelChoice::Program(id, glob) => program == Some(*id) && glob.iter().all(is_named),
            KernelChoice::Object(id) => has_object(*id),
        }
    }
}

impl fmt::Display for KernelChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            KernelChoice::Named(name) => write!(f, "{}", text::escape(name)),
            KernelChoice::Program(id, None) => write!(f, "program#{id}"),
            KernelChoice::Program(id, Some(name)) => {
                write!(f, "program#{id}:{}", text::escape(name))
            }
            KernelChoice::Object(id) => write!(f, "kernel#{id}"),
        }
    }
}

impl Script {
    /// The indices of the kernels that any of `choices` names, or with no choices, of all. It is an
    /// error if they name none.
    pub fn kernels_chosen(&self, choices: &[KernelChoice]) -> Result<BTreeSet<usize>, Error> {
        if choices.is_empty() {
            return Ok((0..self.kernels.len()).collect());
        }
        let chosen: BTreeSet<_> = choices.iter().flat_map(|choice| self.matching(choice)).collect();
        if chosen.is_empty() {
            let asked: Vec<_> = choices.iter().map(KernelChoice::to_string).collect();
            let known = listed(self.kernel_labels().into_iter().collect());
            return Err(Error::NoSuchKernel { asked: asked.join(","), known });
        }
        Ok(chosen)
    }

    /// The same for an edit, which must not reach different kernels of one name.
    pub(super) fn kernels_to_edit(&self, choice: &KernelChoice) -> Result<BTreeSet<usize>, Error> {
        let chosen = self.kernels_chosen(std::slice::from_ref(choice))?;
        let groups = self.by_name(chosen.iter().copied());
        let Some(group) = groups.into_values().find(|group| !self.are_alike(group)) else {
            return Ok(chosen);
        };
        let labels = self.kernel_labels();
        let choices = listed(group.iter().map(|&index| labels[index].clone()).collect());
        Err(Error::AmbiguousKernel { asked: choice.to_string(), choices })
    }

    /// For each kernel, the shortest [`KernelChoice`] that tells it from the others.
    pub fn kernel_labels(&self) -> Vec<String> {
        let identity = |kernel: &super::Kernel| {
            let program = &self.programs[kernel.program];
            let (name, object) = (kernel.name.clone(), kernel.objects.first().copied());
            Identity { name, program: program.name.id, object, recipe: program.recipe.original() }
        };
        kernels::labels(&Vec::from_iter(self.kernels.iter().map(identity)))
    }

    fn matching(&self, choice: &KernelChoice) -> Vec<usize> {
        let matches = |&index: &usize| {
            let kernel = &self.kernels[index];
            let program = self.programs[kernel.program].name.id;
            choice.matches(Some(program), &kernel.name, |id| kernel.objects.contains(&id))
        };
        (0..self.kernels.len()).filter(matches).collect()
    }

    fn by_name(&self, kernels: impl Iterator<Item = usize>) -> BTreeMap<&str, Vec<usize>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        kernels.for_each(|index| groups.entry(&*self.kernels[index].name).or_default().push(index));
        groups
    }

    /// Whether these kernels' programs all have the same source and options.
    fn are_alike(&self, kernels: &[usize]) -> bool {
        let recipe = |index: usize| self.programs[self.kernels[index].program].recipe.original();
        kernels.windows(2).all(|pair| recipe(pair[0]) == recipe(pair[1]))
    }
}

fn listed(labels: BTreeSet<String>) -> String {
    let more = if labels.len() > MAX_LISTED { ", and more (see `gputape dump`)" } else { "" };
    let first = labels.iter().take(MAX_LISTED).map(|label| text::escape(label).to_string());
    let first: Vec<_> = first.collect();
    if first.is_empty() { "none".into() } else { first.join(", ") + more }
}
