//! A tape's submissions and the memory around them, kept so that they can be run again and again.
//!
//! The first run is an ordinary pass, which fills the plan. Each later one restores memory, outside
//! the time, and then only writes, submits, waits and compares.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use gputape_tape::Ranges;

use super::check::{Check, Place};
use super::{Direction, Options, Player, Progress, Report, Stop, Wait, bytes};
use crate::ObjectId;
use crate::host::Object;

#[derive(Default)]
pub(super) struct Plan {
    /// Each object that a run changes, as it was at the first submission.
    objects: BTreeMap<ObjectId, Object>,
    /// The same without its bytes for every object that is ever written, and the index of the
    /// submission before which that first happens.
    known: HashMap<ObjectId, (Object, usize)>,
    steps: Vec<Submission>,
    /// What the CPU has written since the last submission.
    inputs: Vec<Piece>,
    overwrites: bool,
}

struct Submission {
    ticket: u64,
    place: Place,
    count: u64,
    inputs: Vec<Piece>,
    /// Whether its inputs replace bytes that earlier submissions may still be reading.
    overwrites: bool,
    /// What it wrote in the first run just as on the tape.
    results: Vec<Piece>,
    /// The tape's bytes where it did not.
    repairs: Vec<Piece>,
}

struct Piece {
    object: ObjectId,
    offset: u64,
    bytes: Vec<u8>,
}

impl Piece {
    fn range(&self) -> std::ops::Range<u64> {
        self.offset..self.offset + self.bytes.len() as u64
    }
}

fn push(pieces: &mut Vec<Piece>, object: ObjectId, offset: u64, bytes: &[u8]) {
    match pieces.last_mut().filter(|last| last.object == object && last.range().end == offset) {
        Some(last) => last.bytes.extend_from_slice(bytes),
        None => pieces.push(Piece { object, offset, bytes: bytes.to_vec() }),
    }
}

impl Plan {
    /// An object is about to change.
    pub fn touch(&mut self, object: &Object) {
        self.known.entry(object.id).or_insert_with(|| {
            (Object { image: Default::default(), ..object.clone() }, self.steps.len())
        });
        if !self.steps.is_empty() {
            self.objects.entry(object.id).or_insert_with(|| object.clone());
        }
    }

    pub fn write(&mut self, object: ObjectId, offset: u64, old: &[u8], new: &[u8]) {
        if !self.steps.is_empty() {
            self.overwrites |= old.iter().any(|&byte| byte != 0);
            push(&mut self.inputs, object, offset, new);
        }
    }

    pub fn submit(&mut self, ticket: u64, place: &Place, count: u64) {
        let (inputs, overwrites) =
            (std::mem::take(&mut self.inputs), std::mem::take(&mut self.overwrites));
        let (results, repairs) = Default::default();
        self.steps.push(Submission {
            ticket,
            place: place.clone(),
            count,
            inputs,
            overwrites,
            results,
            repairs,
        });
    }

    /// The GPU wrote `new` on the tape. In the first run it did so too, but for the runs in `unlike`.
    pub fn result(
        &mut self,
        object: ObjectId,
        offset: u64,
        new: &[u8],
        unlike: &[(u64, Vec<u8>)],
        ignored: Option<&Ranges>,
    ) {
        let Some(step) = self.steps.last_mut() else { return };
        let unlike: Ranges =
            unlike.iter().map(|(at, bytes)| *at..at + bytes.len() as u64).collect();
        if unlike.is_empty() && ignored.is_none() {
            return push(&mut step.results, object, offset, new);
        }
        for (at, word) in (offset..).step_by(4).zip(new.chunks(4)) {
            let is_left_out = [Some(&unlike), ignored]
                .into_iter()
                .flatten()
                .any(|set| set.overlaps(&(at..at + 4)));
            push(if is_left_out { &mut step.repairs } else { &mut step.results }, object, at, word);
        }
    }

    pub fn repair(&mut self, object: ObjectId, offset: u64, bytes: &[u8]) {
        if let Some(step) = self.steps.last_mut() {
            push(&mut step.repairs, object, offset, bytes);
        }
    }

    /// Makes every run but the first.
    pub fn repeat(
        mut self,
        player: &mut dyn Player,
        options: &Options,
        report: &mut Report,
        progress: Progress,
    ) -> Result<(), Stop> {
        if options.wait == Wait::Last {
            self.drop_overwritten();
        }
        for run in 1..options.runs {
            self.restore(player)?;
            let (mut times, mut total) = (Vec::new(), Duration::ZERO);
            let is_together =
                |_: &Submission, next: &Submission| options.wait == Wait::Last && !next.overwrites;
            for batch in self.steps.chunk_by(is_together) {
                progress(batch[0].place.call, batch[0].place.kind);
                self.upload(player, &batch[0].inputs)?;
                let start = Instant::now();
                for (index, step) in batch.iter().enumerate() {
                    self.upload(player, if index == 0 { &[] } else { &step.inputs })?;
                    player.again(step.ticket).map_err(|stop| step.explain(stop, run))?;
                }
                // The last covers the others, unless they are on other contexts.
                for step in batch.iter().rev() {
                    player
                        .wait(step.ticket, options.limit)
                        .map_err(|stop| step.explain(stop, run))?;
                }
                let time = start.elapsed();
                total += time;
                if options.wait == Wait::Each {
                    times.push(time.as_nanos() as u64);
                }
                for step in batch {
                    report.submissions += step.count;
                    self.check(player, step, run, report)?;
                    self.upload(player, &step.repairs)?;
                }
            }
            report.runs.push(total.as_nanos() as u64);
            report.times.push(times);
        }
        Ok(())
    }

    /// Makes one run in which some objects start with other bytes, and checks nothing.
    pub fn run_with<'a>(
        &self,
        player: &mut dyn Player,
        limit: Duration,
        inputs: impl Iterator<Item = (ObjectId, &'a [u8])> + Clone,
    ) -> Result<(), Stop> {
        self.restore(player)?;
        for (index, step) in self.steps.iter().enumerate() {
            self.upload(player, &step.inputs)?;
            for (id, new) in inputs.clone() {
                let Some((object, _)) = self.known.get(&id).filter(|known| known.1 == index) else {
                    continue;
                };
                bytes(player, object)?[..new.len()].copy_from_slice(new);
                player.flush(object, Direction::ToGpu)?;
            }
            player
                .again(step.ticket)
                .and_then(|()| player.wait(step.ticket, limit))
                .map_err(|stop| step.explain(stop, 1))?;
        }
        Ok(())
    }

    /// Copies out all of an object.
    pub fn read(
        &self,
        player: &mut dyn Player,
        id: ObjectId,
        out: &mut Vec<u8>,
    ) -> Result<(), Stop> {
        let Some((object, _)) = self.known.get(&id) else { return Ok(()) };
        player.flush(object, Direction::FromGpu)?;
        out.clear();
        out.extend_from_slice(bytes(player, object)?);
        Ok(())
    }

    /// Without a wait in between, a result that a later submission overwrites cannot be seen.
    fn drop_overwritten(&mut self) {
        let mut later = HashMap::<ObjectId, Ranges>::new();
        for step in self.steps.iter_mut().rev() {
            let own = step.results.iter().chain(&step.repairs).chain(&step.inputs);
            let own: Vec<_> = own.map(|piece| (piece.object, piece.range())).collect();
            let lasts = |piece: &Piece| {
                later.get(&piece.object).is_none_or(|later| !later.overlaps(&piece.range()))
            };
            step.results.retain(lasts);
            step.repairs.retain(lasts);
            own.into_iter().for_each(|(object, range)| later.entry(object).or_default().add(range));
            if step.overwrites {
                later.clear();
            }
        }
    }

    fn restore(&self, player: &mut dyn Player) -> Result<(), Stop> {
        for object in self.objects.values() {
            player.flush(object, Direction::FromGpu)?;
            let memory = bytes(player, object)?;
            for (offset, first) in object.image.pieces(0..object.size) {
                let here = &mut memory[offset as usize..][..first.len()];
                if here != first {
                    here.copy_from_slice(first);
                }
            }
            player.flush(object, Direction::ToGpu)?;
        }
        Ok(())
    }

    fn by_object<'a>(
        &'a self,
        pieces: &'a [Piece],
    ) -> impl Iterator<Item = (&'a Object, &'a [Piece])> {
        let groups = pieces.chunk_by(|one, next| one.object == next.object);
        groups.filter_map(|group| Some((self.objects.get(&group[0].object)?, group)))
    }

    fn upload(&self, player: &mut dyn Player, pieces: &[Piece]) -> Result<(), Stop> {
        for (object, pieces) in self.by_object(pieces) {
            let memory = bytes(player, object)?;
            for piece in pieces {
                memory[piece.offset as usize..][..piece.bytes.len()].copy_from_slice(&piece.bytes);
            }
            player.flush(object, Direction::ToGpu)?;
        }
        Ok(())
    }

    fn check(
        &self,
        player: &mut dyn Player,
        step: &Submission,
        run: u64,
        report: &mut Report,
    ) -> Result<(), Stop> {
        for (object, pieces) in self.by_object(&step.results) {
            player.flush(object, Direction::FromGpu)?;
            let (memory, mut check) = (bytes(player, object)?, Check::of_result());
            for Piece { offset, bytes, .. } in pieces {
                check.compare(
                    *offset,
                    [bytes, bytes, &memory[*offset as usize..][..bytes.len()]],
                    None,
                    |_, _| (),
                );
            }
            check.finish(object, &step.place, (run, step.ticket), None, report);
        }
        Ok(())
    }
}

impl Submission {
    fn explain(&self, stop: Stop, run: u64) -> Stop {
        let (Stop::Refused(text) | Stop::Failed(text)) = stop;
        Stop::Failed(format!(
            "{text}, at submission {} (call {}) of run {run}",
            self.place.submission, self.place.call
        ))
    }
}
