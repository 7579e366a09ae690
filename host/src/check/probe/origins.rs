//! Where doubtful values were made. A *label* names a set of such places.

use std::collections::{BTreeSet, HashMap};

use crate::check::finding::{Fault, Kind};

pub type Label = u32;
pub const NONE: Label = 0;

/// A label keeps no more origins than this: the earliest.
const MAX_IN_A_LABEL: usize = 16;

#[derive(Default)]
pub struct Origins {
    all: Vec<Origin>,
    /// The origins of each label from 1 on, and the other way round.
    sets: Vec<Vec<usize>>,
    labels: HashMap<Vec<usize>, Label>,
}

struct Origin {
    fault: Fault,
    /// The kernel or the upload, the operand, the kind, and whether it is meant. Of origins that are alike, the
    /// first says it all.
    likeness: (Option<usize>, usize, Kind, bool),
    is_reached: bool,
}

impl Origins {
    pub fn add(&mut self, fault: Fault, kernel: Option<usize>) -> Label {
        let likeness = (kernel, fault.operand, fault.kind, fault.is_meant);
        self.all.push(Origin { fault, likeness, is_reached: false });
        self.label(vec![self.all.len() - 1])
    }

    fn label(&mut self, set: Vec<usize>) -> Label {
        if set.is_empty() {
            return NONE;
        }
        *self.labels.entry(set).or_insert_with_key(|set| {
            self.sets.push(set.clone());
            self.sets.len() as Label
        })
    }

    fn members(&self, label: Label) -> &[usize] {
        (label as usize).checked_sub(1).map_or(&[], |index| &self.sets[index])
    }

    pub fn union(&mut self, labels: impl IntoIterator<Item = Label>) -> Label {
        let all = labels.into_iter().flat_map(|label| self.members(label).iter().copied());
        let mut set = Vec::<usize>::new();
        for new in BTreeSet::from_iter(all) {
            let is_like = |old: &usize| self.all[*old].likeness == self.all[new].likeness;
            if set.len() < MAX_IN_A_LABEL && !set.iter().any(is_like) {
                set.push(new);
            }
        }
        self.label(set)
    }

    /// The earliest origin of a label.
    pub fn first(&self, label: Label) -> Option<&Fault> {
        self.members(label).first().map(|&index| &self.all[index].fault)
    }

    /// The same label without the infinities that the program meant to have.
    pub fn unmeant(&mut self, label: Label) -> Label {
        let kept = self.members(label).iter().copied().filter(|&it| !self.all[it].fault.is_meant);
        self.label(kept.collect())
    }

    /// The faults that a label stands for, and that no result has had before the read at `step`.
    pub fn reach(
        &mut self,
        label: Label,
        step: usize,
        counts: impl Fn(&Fault) -> bool,
    ) -> Vec<Fault> {
        let mut faults = Vec::new();
        for index in self.members(label).to_vec() {
            let origin = &mut self.all[index];
            if counts(&origin.fault) && !std::mem::replace(&mut origin.is_reached, true) {
                faults.push(Fault { result: Some(step), ..origin.fault.clone() });
            }
        }
        faults
    }
}
