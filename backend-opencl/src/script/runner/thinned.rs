//! Kernels in which every other work-item returns at once, while the grid keeps its sizes.
//!
//! Those that return have an odd number of ones in their ids. That parts neighbours along every axis, and any
//! two that lie a power of two apart. Where work-items may work together, whole groups return in their place.

use super::Runner;
use super::halved::{Reach, SHARING, Texts};

/// `GPUTAPE_RESTING` is 1 for that, and 0 to run only the others.
pub(super) const PRELUDE: &str = "\
static inline int gputape_is_odd(uint id) \
{ id ^= id >> 16; id ^= id >> 8; id ^= id >> 4; return (0x6996 >> (id & 15)) & 1; } \
static inline int gputape_item_rests(void) \
{ return gputape_is_odd(get_global_id(0) ^ get_global_id(1) ^ get_global_id(2)) == GPUTAPE_RESTING; } \
static inline int gputape_group_rests(void) \
{ return gputape_is_odd(get_group_id(0) ^ get_group_id(1) ^ get_group_id(2)) == GPUTAPE_RESTING; }
#line 1
";

/// A kernel with one of these may wait for another group, which would never come.
const WAITING: [&str; 3] = ["volatile", "mem_fence", "pipe"];
/// With these, the work-items of a group work together.
const TOGETHER: [&str; 4] = ["barrier", "work_group_", "sub_group", "wait_group"];

/// A kernel's name, and the statement that it is to start with.
pub(super) type Opening<'a> = (&'a str, &'static str);

impl Runner {
    /// Those kernels of a program that can be thinned, of the ones that are `wanted`.
    pub(super) fn openings(
        &self,
        program: usize,
        wanted: impl Fn(&str) -> bool,
    ) -> Vec<Opening<'_>> {
        let recipe = self.script.programs[program].recipe.original();
        let Some(texts) = Texts::of(&recipe) else { return Vec::new() };
        let own = self.script.kernels.iter().filter(|it| it.program == program);
        let mut names = Vec::from_iter(own.map(|it| &*it.name));
        names.sort_unstable();
        names.dedup();
        let opening = |name: &str, reach: Reach| {
            // A kernel that it calls might return for other work-items than it does itself.
            let calls_another = names.iter().any(|it| *it != name && reach.0.contains(*it));
            // Work-items that run in lockstep share local memory with no barrier.
            let has_local = reach.0.contains("local") || reach.0.contains("__local");
            match () {
                _ if calls_another || reach.has_any(&SHARING) || reach.has_any(&WAITING) => None,
                _ if has_local || reach.has_any(&TOGETHER) => {
                    Some("if (gputape_group_rests()) return;")
                }
                _ => Some("if (gputape_item_rests()) return;"),
            }
        };
        let wanted = names.iter().copied().filter(|name| wanted(name));
        wanted.filter_map(|name| Some((name, opening(name, texts.reach(name)?)?))).collect()
    }

    /// Whether a kernel would be thinned in that variant of its program.
    pub fn can_thin(&self, kernel: usize) -> bool {
        let kernel = &self.script.kernels[kernel];
        let recipe = self.script.programs[kernel.program].recipe.original();
        let crate::model::Code::Source(source) = &*recipe.code else { return false };
        let openings = self.openings(kernel.program, |name| *name == *kernel.name);
        with_openings(source, &openings).len() > source.len()
    }
}

/// Puts its opening first in each kernel whose head the source spells out. Every line keeps its number.
/// A return in any other function would change what a work-item computes, so nothing but a whole head counts.
pub(super) fn with_openings(source: &[u8], openings: &[Opening]) -> Vec<u8> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (mut text, mut rest) = (Vec::new(), source);
    // The opening of the kernel whose name has come, and how many of its brackets are open.
    let (mut due, mut depth) = (None, 0usize);
    while let [first, ..] = rest {
        let through = |end: &[u8]| {
            let found = rest[2..].windows(end.len()).position(|it| it == end);
            found.map_or(rest.len(), |at| 2 + at + end.len())
        };
        let (len, is_blank) = match rest {
            [b'/', b'/', ..] => (through(b"\n"), true),
            [b'/', b'*', ..] => (through(b"*/"), true),
            _ if is_word(first) => (rest.iter().take_while(|it| is_word(it)).count(), false),
            _ => (1, first.is_ascii_whitespace()),
        };
        let piece;
        (piece, rest) = rest.split_at(len);
        text.extend_from_slice(piece);
        match (piece, due) {
            _ if is_blank => {}
            (b"(", Some(_)) => depth += 1,
            (b")", Some(_)) if depth > 0 => depth -= 1,
            (b"{", Some(opening)) if depth == 0 => {
                text.extend_from_slice(str::as_bytes(opening));
                due = None;
            }
            (b"{" | b";", _) => (due, depth) = (None, 0),
            _ if depth > 0 => {}
            _ => due = openings.iter().find(|it| it.0.as_bytes() == piece).map(|it| it.1),
        }
    }
    text
}

#[test]
fn only_a_kernels_own_body_gets_its_opening() {
    let source = "void add(int);\n// add(a)\nvoid up(int a) { add(a); }\nKERNEL void add (int a /* :) */) // Adds.\n{ int add[] = {1}; }";
    let opened = source.replace("{ int", "{return; int");
    assert_eq!(with_openings(source.as_bytes(), &[("add", "return;")]), opened.as_bytes());
}
