//! Half of a launch's work-items, where each then does just what it does among all of them.

use std::collections::HashSet;

use gputape_engine::Cut;

use super::Runner;
use crate::model::Recipe;
use crate::script::Launch;
use crate::source::names_reached;

/// A kernel that reaches a name with one of these in it may share a word, or do what its text does not show.
pub(super) const SHARING: [&str; 4] = ["atom", "asm", "__builtin", "enqueue_kernel"];
/// With these it can tell the size of its grid.
const GRID_WIDE: [&str; 3] = ["get_global_size", "get_num_groups", "linear_id"];
/// With these it needs its work-groups as they are.
const GROUP_WIDE: [&str; 4] = ["barrier", "get_local", "get_enqueued", "group"];

/// A program's text, expanded and as written. The one shows pasted names, and the other those of other devices.
pub(super) struct Texts([String; 2]);

/// The names that a kernel mentions, itself or through functions and macros.
pub(super) struct Reach(pub HashSet<String>);

impl Texts {
    pub fn of(recipe: &Recipe) -> Option<Texts> {
        Some(Texts([recipe.flattened(true)?, recipe.flattened(false)?]))
    }

    /// `None` if the kernel is not found.
    pub fn reach(&self, kernel: &str) -> Option<Reach> {
        let [expanded, written] = self.0.each_ref().map(|text| names_reached(text, kernel));
        (expanded.len() > 1).then(|| Reach(expanded.into_iter().chain(written).collect()))
    }
}

impl Reach {
    pub fn has_any(&self, words: &[&str]) -> bool {
        self.0.iter().any(|name| words.iter().any(|word| name.contains(word)))
    }
}

impl Runner {
    pub fn halved(&self, launch: &Launch, cut: Cut) -> Option<Launch> {
        let local = if cut.splits_groups { None } else { Some(launch.local?) };
        let unit = local.map_or(1, |it| it[cut.axis].max(1));
        let units = Some(launch.global[cut.axis] / unit).filter(|&it| it > 1)?;
        let kernel = &self.script.kernels[launch.kernel];
        let recipe = self.script.programs[kernel.program].recipe.original();
        let reach = Texts::of(&recipe)?.reach(&kernel.name)?;
        let can_tell = reach.has_any(&GRID_WIDE) || cut.splits_groups && reach.has_any(&GROUP_WIDE);
        let mut halved = Launch { local, ..launch.clone() };
        // Neighbours mostly share a word in even numbers, so an odd cut falls among them.
        halved.global[cut.axis] = ((units / 2) | 1) * unit;
        (!can_tell && !reach.has_any(&SHARING)).then_some(halved)
    }
}
