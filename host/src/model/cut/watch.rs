//! Runs the recording, and keeps what each frame sent, got and started with.

use std::collections::HashMap;

use gputape_core::content::Hash;
use gputape_engine::model::{Access, Kind, Recording, Site};
use gputape_engine::{Observer, Stop};

use super::error::Refusal;
use super::flow::{Carried, Origin};
use super::frames::Frames;
use super::named::Named;
use super::spool::{Saved, Spool};
use super::untangle::Reordered;

#[derive(Default)]
pub struct Seen {
    /// For each place that is a transfer, its bytes in each frame.
    pub transfers: Vec<Vec<Option<Saved>>>,
    /// The same for operands that may become ports: before their op, and after it.
    pub before: HashMap<Site, Vec<Saved>>,
    pub after: HashMap<Site, Vec<Saved>>,
    /// One for each [`Carried`].
    pub starts: Vec<Start>,
}

/// What carried memory held as frames began.
#[derive(Default)]
pub struct Start {
    /// In the first frame. It is empty for working memory that held nothing.
    pub first: Vec<u8>,
    /// A later frame found other bytes there, and no interruption explains that.
    pub has_changed: bool,
    /// Its first place was seen to give the same whatever the memory held.
    pub is_overwritten: bool,
    /// The interruptions after which it held other bytes than at first.
    pub unlike: Vec<(usize, usize)>,
}

pub fn watch(
    frames: &Frames,
    carried: &[Carried],
    named: &Named,
    recording: &mut Reordered,
    spool: &mut Spool,
    observer: &mut dyn Observer,
) -> Result<Seen, Refusal> {
    let mut seen = Seen {
        transfers: vec![vec![None; frames.all.len()]; frames.step.len()],
        starts: carried.iter().map(|_| Start::default()).collect(),
        ..Seen::default()
    };
    let prepared = carried.iter().filter(|it| it.origin == Origin::Prepared).map(|it| it.site);
    seen.before.extend(named.written.iter().copied().chain(prepared).map(|it| (it, Vec::new())));
    seen.after.extend(named.read.iter().map(|&site| (site, Vec::new())));
    let mut visits = Vec::new();
    for (frame, ops) in frames.all.iter().enumerate() {
        visits
            .extend(ops.iter().enumerate().filter_map(|(place, op)| Some(((*op)?, frame, place))));
    }
    visits.sort_by_key(|visit| recording.order[visit.0]);
    for (index, frame, place) in visits {
        let op = &frames.ops[index];
        observer.call(op.call, op.name);
        recording.reach(index)?;
        let first = carried.partition_point(|it| it.site.op < place);
        let here = carried.iter().zip(&mut seen.starts).skip(first);
        for (carried, start) in here.take_while(|it| it.0.site.op == place) {
            start.look(carried, frames, frame, recording)?;
        }
        keep(&mut seen.before, place, recording, spool)?;
        let bytes = recording.run()?;
        if matches!(op.kind, Kind::Upload { .. } | Kind::Download) {
            seen.transfers[place][frame] = Some(spool.save(&bytes)?);
        }
        keep(&mut seen.after, place, recording, spool)?;
    }
    Ok(seen)
}

fn keep(
    operands: &mut HashMap<Site, Vec<Saved>>,
    place: usize,
    recording: &mut dyn Recording,
    spool: &mut Spool,
) -> Result<(), Refusal> {
    for (site, frames) in operands.iter_mut().filter(|it| it.0.op == place) {
        frames.push(spool.save(&recording.read_operand(site.operand)?)?);
    }
    Ok(())
}

impl Start {
    /// The recording has reached the memory's first place in this frame.
    fn look(
        &mut self,
        carried: &Carried,
        frames: &Frames,
        frame: usize,
        recording: &mut dyn Recording,
    ) -> Result<(), Stop> {
        let Some(op) = frames.all[frame][carried.site.op].map(|op| &frames.ops[op]) else {
            return Ok(());
        };
        let (memory, is_moved) =
            (op.operands[carried.site.operand].memory, matches!(carried.origin, Origin::Moved(_)));
        let interruption = carried.interruptions.iter().find(|it| it.0 == frame);
        let may_change = carried.is_written || carried.origin != Origin::InPlace;
        // A look at every frame would take long, and two tell state from weights well enough.
        let is_sample = may_change && (frame == 1 || frame + 1 == frames.all.len());
        if !carried.is_read && !carried.is_filled && !is_moved {
            self.is_overwritten = true;
        } else if self.first.is_empty() {
            self.first = recording.read(memory)?;
        } else if is_sample || interruption.is_some() {
            let now = recording.read(memory)?;
            if now.iter().zip(&self.first).all(|(now, first)| now == first) {
                return Ok(());
            }
            self.unlike.extend(interruption);
            if !carried.is_read && !self.has_changed {
                let written = op.operands.iter().filter(|it| it.access != Access::Reads);
                let written = Vec::from_iter(written.map(|it| it.memory));
                self.is_overwritten = is_overwritten(recording, &written, memory, &self.first)?;
            }
            self.has_changed |= interruption.is_none();
        }
        Ok(())
    }
}

/// Whether the op that has been reached leaves the same in all that it may write, if `memory` starts with
/// `other` bytes. Afterwards all is as it was.
fn is_overwritten(
    recording: &mut dyn Recording,
    written: &[usize],
    memory: usize,
    other: &[u8],
) -> Result<bool, Stop> {
    let before = written.iter().map(|&it| recording.read(it)).collect::<Result<Vec<_>, _>>()?;
    let mut outcome = |changed: Option<&[u8]>| {
        changed.map_or(Ok(()), |bytes| recording.write(memory, bytes.into()))?;
        recording.run()?;
        let hashes = written.iter().map(|&it| Ok(Hash::of(&recording.read(it)?)));
        let hashes = hashes.collect::<Result<Vec<_>, Stop>>()?;
        written
            .iter()
            .zip(&before)
            .try_for_each(|(&it, bytes)| recording.write(it, bytes.clone()))?;
        Ok::<_, Stop>(hashes)
    };
    Ok(outcome(None)? == outcome(Some(other))?)
}
