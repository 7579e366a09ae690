//! A tape's submissions and the memory around them, kept so that they can be run again and again.
//!
//! The first run is an ordinary pass, which fills the plan. Each later one restores memory, outside
//! the time, and then only writes, submits, waits and compares.

mod feedback;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use gputape_engine::{Observer, Subject, Tally};
use gputape_tape::Ranges;

pub use self::feedback::{Doubt, Feedback};
use super::check::{Check, Place};
use super::{Direction, Options, Player, Stop, Wait, bytes};
use crate::host::{Image, Object};
use crate::{ObjectId, PAGE};

#[derive(Default)]
pub struct Plan {
    /// Each object that a run changes, as it was at the first submission.
    objects: BTreeMap<ObjectId, Object>,
    /// The same without its bytes for every object that is ever written, and the index of the
    /// submission before which that first happens.
    known: HashMap<ObjectId, (Object, usize)>,
    steps: Vec<Submission>,
    /// The objects that hold command buffers.
    pub commands: HashSet<ObjectId>,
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
    /// What it wrote on the tape, and the tape's bytes wherever else it wrote in the first run.
    results: Vec<Piece>,
    /// Those of them that the first run did not give, and the words that are never checked.
    repairs: Vec<Piece>,
    /// Whether the first run gave any other result than the tape's.
    needs_repair: bool,
    /// How each object's results are shown, with the tape's pages that hold them.
    subjects: HashMap<ObjectId, (Subject, Image)>,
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
        self.tidy();
        let (inputs, overwrites) =
            (std::mem::take(&mut self.inputs), std::mem::take(&mut self.overwrites));
        let (results, repairs, subjects) = Default::default();
        self.steps.push(Submission {
            ticket,
            place: place.clone(),
            count,
            inputs,
            overwrites,
            results,
            repairs,
            subjects,
            needs_repair: false,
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
            let has = |set: &Ranges| set.overlaps(&(at..at + 4));
            step.needs_repair |= has(&unlike) && !ignored.is_some_and(has);
            if has(&unlike) || ignored.is_some_and(has) {
                push(&mut step.repairs, object, at, word);
            }
            if !ignored.is_some_and(has) {
                push(&mut step.results, object, at, word);
            }
        }
    }

    /// The first run has ended the check of an object.
    pub fn checked(&mut self, object: &Object, subject: &Subject) {
        let Some(step) = self.steps.last_mut() else { return };
        step.subjects.insert(object.id, (subject.clone(), object.image.clone()));
    }

    /// Keeps only the pages that hold results, in the last submission's copies of objects.
    fn tidy(&mut self) {
        let Some(Submission { results, subjects, .. }) = self.steps.last_mut() else { return };
        results.sort_by_key(|piece| piece.object);
        let mut pages = HashMap::<_, Image>::new();
        for piece in results.iter() {
            let Some((_, whole)) = subjects.get(&piece.object) else { continue };
            let starts =
                (piece.offset - piece.offset % PAGE as u64..piece.range().end).step_by(PAGE);
            starts
                .for_each(|start| pages.entry(piece.object).or_default().share_page(whole, start));
        }
        subjects
            .iter_mut()
            .for_each(|(id, (_, image))| *image = pages.remove(id).unwrap_or_default());
    }

    /// Whether any result changes if the CPU writes before the submissions that come first, as it may
    /// without a wait. It takes one run, with every such write made as early as it could be.
    fn writes_need_waits(&self, player: &mut dyn Player, limit: Duration) -> Result<bool, Stop> {
        self.restore(player)?;
        for batch in self.steps.chunk_by(|_, next| !next.overwrites) {
            batch.iter().try_for_each(|step| self.upload(player, &step.inputs))?;
            for step in batch {
                player.again(step.ticket).and_then(|()| player.wait(step.ticket, limit))?;
                let repaired = |piece: &Piece| {
                    step.repairs
                        .iter()
                        .filter(|it| it.object == piece.object)
                        .map(Piece::range)
                        .collect()
                };
                for (object, pieces) in self.by_object(&step.results) {
                    let (mut check, ignored): (_, Ranges) =
                        (Check::default(), repaired(&pieces[0]));
                    Self::compare(player, object, pieces, Some(&ignored), &mut check)?;
                    if check.has_wrong_write {
                        return Ok(true);
                    }
                }
                self.upload(player, &step.repairs)?;
            }
        }
        Ok(false)
    }

    /// Makes every run but the first.
    pub fn repeat(
        mut self,
        player: &mut dyn Player,
        runs: u64,
        options: &Options,
        tally: &mut Tally,
        observer: &mut dyn Observer,
    ) -> Result<(), Stop> {
        self.tidy();
        if options.wait == Wait::Last {
            // Writes over zeros are mostly new commands, which no earlier submission reads.
            let has_new_bytes =
                self.steps.iter().any(|step| !step.inputs.is_empty() && !step.overwrites);
            if has_new_bytes && self.writes_need_waits(player, options.limit).unwrap_or(true) {
                self.steps.iter_mut().for_each(|step| step.overwrites = !step.inputs.is_empty());
            }
            // The next submission must start from the tape's memory, as it did in the first run.
            for index in 1..self.steps.len() {
                self.steps[index].overwrites |= self.steps[index - 1].needs_repair;
            }
            self.drop_overwritten();
        }
        for run in 1..runs {
            observer.run(run);
            self.restore(player)?;
            let (mut times, mut total) = (Vec::new(), Duration::ZERO);
            let is_together =
                |_: &Submission, next: &Submission| options.wait == Wait::Last && !next.overwrites;
            for batch in self.steps.chunk_by(is_together) {
                observer.call(batch[0].place.call, batch[0].place.name);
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
                    tally.submissions += step.count;
                    self.check(player, step, observer)?;
                    self.upload(player, &step.repairs)?;
                }
            }
            tally.runs.push(total.as_nanos() as u64);
            tally.times.push(times);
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

    fn compare(
        player: &mut dyn Player,
        object: &Object,
        pieces: &[Piece],
        ignored: Option<&Ranges>,
        check: &mut Check,
    ) -> Result<(), Stop> {
        player.flush(object, Direction::FromGpu)?;
        let memory = bytes(player, object)?;
        for Piece { offset, bytes, .. } in pieces {
            check.compare(
                *offset,
                [bytes, bytes, &memory[*offset as usize..][..bytes.len()]],
                ignored,
                |_, _| (),
            );
        }
        Ok(())
    }

    fn check(
        &self,
        player: &mut dyn Player,
        step: &Submission,
        observer: &mut dyn Observer,
    ) -> Result<(), Stop> {
        for (object, pieces) in self.by_object(&step.results) {
            let Some((subject, recorded)) = step.subjects.get(&object.id) else { continue };
            let mut check = Check::default();
            check.has_result = true;
            Self::compare(player, object, pieces, None, &mut check)?;
            check.show(subject, recorded, observer);
        }
        Ok(())
    }
}

impl Submission {
    fn explain(&self, stop: Stop, run: u64) -> Stop {
        Stop::Failed(format!(
            "{stop}, at submission {} (call {}) of run {run}",
            self.place.submission, self.place.call
        ))
    }
}
