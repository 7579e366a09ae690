//! Variants of a program, each made by some lines before its source.
//!
//! In one, work-items and work-groups are numbered backwards. A device runs them in much the same order each
//! time, and a CPU runs a group's one after another. So a race can give the same result in every run, and
//! another result only when they change places.

use gputape_engine::Twist;

use super::staggered;
use super::thinned::{self, Opening};
use crate::model::{Code, Recipe};
use crate::script::Launch;

/// The functions come before the macros, so they still call the driver's own.
const REVERSED: &str = "\
static inline size_t gputape_local(uint d) { return get_local_size(d) - 1 - get_local_id(d); } \
static inline size_t gputape_group(uint d) { return get_num_groups(d) - 1 - get_group_id(d); } \
static inline size_t gputape_global(uint d) \
{ return 2 * get_global_offset(d) + get_global_size(d) - 1 - get_global_id(d); }
#undef get_local_id
#undef get_group_id
#undef get_global_id
#define get_local_id gputape_local
#define get_group_id gputape_group
#define get_global_id gputape_global
#line 1
";

/// The sum of a few of these still fits a half.
const FINITE: &str = "\
#undef INFINITY
#undef HUGE_VALF
#undef HUGE_VAL
#define INFINITY 10000.0f
#define HUGE_VALF 10000.0f
#define HUGE_VAL 10000.0
#line 1
";

/// A source with any of these may learn a work-item's place in some other way, or wait for an earlier group.
const UNSUITED: [&str; 7] = [
    "sub_group",
    "work_group_scan",
    "work_group_broadcast",
    "linear_id",
    "asm",
    "__builtin_",
    "enqueue_kernel",
];

/// `None` if it has no source, or is not sure to compute the same. `on_gpu` has the names of its kernels if they
/// are to run on one, where reversed work-items are [staggered] too. `openings` are for [thinned] kernels.
pub(super) fn twisted(
    recipe: &Recipe,
    twist: Twist,
    on_gpu: &[&str],
    openings: &[Opening],
) -> Option<Recipe> {
    let Code::Source(source) = &*recipe.code else { return None };
    let headers = recipe.includes.files.iter().map(|header| &header.text);
    let is_unsuited = |text: &Vec<u8>| {
        let text = String::from_utf8_lossy(text);
        UNSUITED.iter().any(|word| text.contains(word))
    };
    let prelude = match twist {
        Twist::Reversed if headers.chain([source]).any(is_unsuited) => return None,
        Twist::Reversed if on_gpu.is_empty() => REVERSED,
        Twist::Reversed => &[staggered::PRELUDE, REVERSED].concat(),
        Twist::Finite => FINITE,
        Twist::Thinned => &["#define GPUTAPE_RESTING 1\n", thinned::PRELUDE].concat(),
        Twist::Rest => &["#define GPUTAPE_RESTING 0\n", thinned::PRELUDE].concat(),
    };
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    let source = match twist {
        Twist::Reversed => staggered::with_waits(source, on_gpu),
        Twist::Finite => source.into(),
        Twist::Thinned | Twist::Rest => thinned::with_openings(source, openings),
    };
    let mut twisted = recipe.clone();
    twisted.code = Code::Source([prelude.as_bytes(), &source].concat()).into();
    for edge in twisted.includes.edges.iter_mut().filter(|edge| edge.from.is_none()) {
        edge.line += prelude.lines().count() as u32;
    }
    Some(twisted)
}

/// Whether all its groups have the same size, so that each can stand for another.
pub(super) fn is_uniform(launch: &Launch) -> bool {
    let divides = |local: [u64; 3]| {
        (0..launch.dimensions).all(|axis| launch.global[axis].is_multiple_of(local[axis]))
    };
    launch.local.is_none_or(divides)
}
