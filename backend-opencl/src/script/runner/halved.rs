//! Half of a launch's work-items, where each then does just what it does among all of them.

use super::Runner;
use crate::script::Launch;
use crate::source::names_reached;

/// A kernel that reaches a name with one of these in it can tell the size of its grid, or may share a word.
const GRID_WIDE: [&str; 7] = [
    "get_global_size",
    "get_num_groups",
    "linear_id",
    "atom",
    "asm",
    "__builtin",
    "enqueue_kernel",
];
/// One that reaches these needs its work-groups as they are.
const GROUP_WIDE: [&str; 4] = ["barrier", "get_local", "get_enqueued", "group"];

impl Runner {
    pub fn halved(&self, launch: &Launch) -> Option<Launch> {
        let kernel = &self.script.kernels[launch.kernel];
        let recipe = self.script.programs[kernel.program].recipe.original();
        // Expansion shows pasted names, and the text as written shows those of other devices.
        let texts = [recipe.flattened(true)?, recipe.flattened(false)?];
        let names = texts.map(|text| names_reached(&text, &kernel.name));
        let reaches = |words: &[&str]| {
            names.iter().flatten().any(|name| words.iter().any(|it| name.contains(it)))
        };
        let is_known = names[0].len() > 1;
        let groups = |local: [u64; 3], axis: usize| launch.global[axis] / local[axis].max(1);
        let widest = |local| {
            (0..launch.dimensions).rfind(|&axis| groups(local, axis) > 1).map(|axis| (axis, local))
        };
        let (kept, mut halved) = (launch.local.and_then(widest), launch.clone());
        let (axis, local) = kept.or_else(|| widest([1; 3]).filter(|_| !reaches(&GROUP_WIDE)))?;
        (halved.global[axis], halved.local) =
            (groups(local, axis) / 2 * local[axis], kept.map(|it| it.1));
        Some(halved).filter(|_| is_known && !reaches(&GRID_WIDE))
    }
}
