//! Follows memory from frame to frame. A frame may have other objects than the step at the same places.

use std::collections::{HashMap, HashSet};

use gputape_engine::model::{Access, Site};

use super::frames::Frames;

/// Memory of the step whose contents at the step's start may matter.
pub struct Carried {
    pub memory: usize,
    /// The first place that has it.
    pub site: Site,
    /// That place is sure to read it. Otherwise it may be mere working memory.
    pub is_read: bool,
    /// Some place may write it.
    pub is_written: bool,
    /// The program had given it contents before the first frame.
    pub is_filled: bool,
    pub origin: Origin,
    /// Each frame before which an op that is no part of the step wrote it, and that op.
    pub interruptions: Vec<(usize, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The frame before left it there, or left it alone.
    InPlace,
    /// The frame before left it in this other memory of the step.
    Moved(usize),
    /// The program had prepared an object for each frame.
    Prepared,
    /// It follows no rule, as with what an allocator hands out.
    Unknown,
}

/// What has happened to one of the recording's objects.
#[derive(Clone, Copy, Default)]
struct Past {
    /// The last frame that had it, and the step's memory at that place.
    had_by: Option<(usize, usize)>,
    /// The last op that may have written it, if that was no part of a frame.
    filled_by: Option<usize>,
}

/// The object that a frame had for some carried memory, as it found it.
struct Found {
    op: usize,
    memory: usize,
    past: Past,
}

pub fn carried(frames: &Frames) -> Vec<Carried> {
    let (mut seen, mut written, mut sites) = (HashSet::new(), HashSet::new(), Vec::new());
    for (place, op) in frames.template().iter().enumerate() {
        for (operand, it) in op.operands.iter().enumerate() {
            written.extend((it.access != Access::Reads).then_some(it.memory));
            let is_read = op.operands.iter().any(|other| {
                other.memory == it.memory && matches!(other.access, Access::Reads | Access::Updates)
            });
            if seen.insert(it.memory) && (is_read || it.access != Access::Replaces) {
                sites.push((Site { op: place, operand }, it.memory, is_read));
            }
        }
    }
    let found = follow(frames, &Vec::from_iter(sites.iter().map(|it| it.0)));
    let carried = |((site, memory, is_read), found): ((Site, usize, bool), Vec<Found>)| {
        let interruption = |frame: usize| {
            Some((frame, found[frame].past.filled_by.filter(|&op| op > found[frame - 1].op)?))
        };
        let interruptions = Vec::from_iter((1..found.len()).filter_map(interruption));
        Carried {
            memory,
            site,
            is_read,
            is_written: written.contains(&memory),
            is_filled: found[0].past.filled_by.is_some(),
            origin: origin(memory, &found, &interruptions),
            interruptions,
        }
    };
    sites.into_iter().zip(found).map(carried).collect()
}

/// For each site, what each frame found there.
fn follow(frames: &Frames, sites: &[Site]) -> Vec<Vec<Found>> {
    let mut places = HashMap::new();
    for (frame, ops) in frames.all.iter().enumerate() {
        places.extend(
            ops.iter().enumerate().filter_map(|(place, op)| Some(((*op)?, (frame, place)))),
        );
    }
    let (mut pasts, mut found) = (HashMap::<usize, Past>::new(), Vec::new());
    found.resize_with(sites.len(), Vec::new);
    for (index, op) in frames.ops.iter().enumerate() {
        let at = places.get(&index).copied();
        if let Some((_, place)) = at {
            let first = sites.partition_point(|site| site.op < place);
            for (site, found) in
                sites.iter().zip(&mut found).skip(first).take_while(|it| it.0.op == place)
            {
                let memory = op.operands[site.operand].memory;
                found.push(Found { op: index, memory, past: *pasts.entry(memory).or_default() });
            }
        }
        for (position, operand) in op.operands.iter().enumerate() {
            let past = pasts.entry(operand.memory).or_default();
            if let Some((frame, place)) = at {
                past.had_by = Some((frame, frames.template()[place].operands[position].memory));
            }
            if operand.access != Access::Reads {
                past.filled_by = at.is_none().then_some(index);
            }
        }
    }
    found
}

fn origin(own: usize, found: &[Found], interruptions: &[(usize, usize)]) -> Origin {
    let is_steady = |frame: &usize| interruptions.binary_search_by_key(frame, |it| it.0).is_err();
    let source =
        |frame: usize| found[frame].past.had_by.filter(|it| it.0 + 1 == frame).map(|it| it.1);
    let sources: HashSet<_> = (1..found.len()).filter(is_steady).map(source).collect();
    let is_prepared = |it: &Found| it.past.filled_by.is_some();
    match Vec::from_iter(sources)[..] {
        [] => Origin::InPlace,
        [Some(source)] if source == own => Origin::InPlace,
        [Some(source)] => Origin::Moved(source),
        _ if found.iter().all(is_prepared)
            && found.iter().any(|it| it.memory != found[0].memory) =>
        {
            Origin::Prepared
        }
        _ => Origin::Unknown,
    }
}
