//! Streams one part of a tape through a player.
//!
//! After each check, any word that is not as the tape has it is put right. So each submission starts
//! from the memory that it was recorded with, and one wrong result does not spoil those after it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Instant;

use gputape_core::record::Data;
use gputape_engine::{Observer, Subject};
use gputape_tape::{Call, Origin, Record, Step};

use super::check::{Check, Place};
use super::plan::Plan;
use super::{Direction, Part, Player, Stage, Stop, bytes};
use crate::host::{self, Authors, Backend, Reader, is, is_counted, memory, words};
use crate::{By, ObjectId, kinds};

struct Pass<'a, 'b> {
    part: &'a Part,
    player: &'a mut dyn Player,
    stage: &'a mut Stage<'b>,
    observer: &'a mut dyn Observer,
    plan: Option<Plan>,
    reader: Box<dyn Reader>,
    authors: Authors,
    /// The submissions that have not been waited for, by ticket, and when each was made.
    running: HashMap<u64, (Place, Instant)>,
    /// The ticket and the place of the one that finished last.
    latest: (u64, Place),
    checks: BTreeMap<ObjectId, Check>,
    /// Objects that the CPU has written since their last flush.
    written: BTreeSet<ObjectId>,
    times: Vec<u64>,
    overdue: Option<Overdue>,
}

/// Work that has finished on the tape, and not here. It may be polling for a store of the program's,
/// which the recorder can have found only afterwards.
struct Overdue {
    tickets: Vec<u64>,
    stop: Stop,
    /// Whether memory has since been written that the program can have stored to.
    is_prodded: bool,
}

/// Returns the plan of a loop, if the stage keeps one.
pub(super) fn run(
    backends: &[&dyn Backend],
    part: &Part,
    player: &mut dyn Player,
    stage: &mut Stage,
    observer: &mut dyn Observer,
) -> Result<Option<Plan>, Stop> {
    let (tape, plan) = (stage.tape, stage.keeps.then(Plan::default));
    let (running, latest, checks, written, times, overdue) = Default::default();
    let mut pass = Pass {
        part,
        player,
        stage,
        observer,
        plan,
        reader: backends[part.backend].reader(),
        authors: Authors::default(),
        running,
        latest,
        checks,
        written,
        times,
        overdue,
    };
    let is_ours = |stage: &Stage, record: &Record| {
        (kinds::is_shared(record.kind.id) || backends[part.backend].owns(record.kind.id))
            && stage.scene.file_of(record).is_some_and(|file| part.has(file, backends))
    };
    let (mut calls, mut submissions, mut name) = (0, 0, "");
    let mut open = HashMap::new();
    for step in tape.consistent_timeline() {
        let played = match step {
            Step::Enter(call) => {
                let place =
                    Place { submission: submissions, call: calls, name: call.entry.kind.name };
                let made = host::submissions(backends, &call);
                calls += u64::from(is_counted(call.entry.kind));
                submissions += made;
                if !is_ours(pass.stage, &call.entry) {
                    continue;
                }
                (pass.stage.call, name) = (place.call, place.name);
                open.insert(call.ticket(), place.call);
                pass.observer.call(place.call, place.name);
                pass.enter(&call, place, made)
            }
            Step::Exit(call) => {
                let Some(index) = open.remove(&call.ticket()) else { continue };
                (pass.stage.call, name) = (index, call.entry.kind.name);
                pass.player.exit(&call, pass.stage)
            }
            Step::Note(origin, note) => {
                if is(&note, &kinds::FILE) || !is_ours(pass.stage, &note) {
                    pass.stage.scene.follow(origin, &note, tape.contents());
                }
                if !is_ours(pass.stage, &note) {
                    continue;
                }
                pass.note(origin, &note)
            }
            Step::Gap => {
                pass.stage.remark("the replay stops where the tape is damaged");
                break;
            }
        };
        let at = |text| {
            if name.is_empty() {
                text
            } else {
                format!("{text}, at call {} ({name})", pass.stage.call)
            }
        };
        played.map_err(|stop| stop.reworded(at))?;
    }
    pass.end()
}

impl Pass<'_, '_> {
    fn enter(&mut self, call: &Rc<Call>, place: Place, submissions: u64) -> Result<(), Stop> {
        self.catch_up()?;
        self.stage.tally.calls += 1;
        self.stage.tally.submissions += submissions;
        self.flush_written()?;
        self.authors.scanned();
        if submissions != 0 {
            let Stage { scene, contents, .. } = &*self.stage;
            let footprint =
                self.part.overlaps.then(|| self.reader.footprint(call, scene, *contents));
            self.authors.submitted(call.ticket(), footprint.flatten().as_ref());
            if let Some(plan) = &mut self.plan {
                plan.submit(call.ticket(), &place, submissions);
                plan.commands.extend(self.stage.commands.drain());
            }
            self.running.insert(call.ticket(), (place, Instant::now()));
        }
        self.player.enter(call, self.stage)
    }

    fn flush_written(&mut self) -> Result<(), Stop> {
        for id in std::mem::take(&mut self.written) {
            if let Some(object) = self.stage.scene.objects.get(&id) {
                self.player.flush(object, Direction::ToGpu)?;
            }
        }
        Ok(())
    }

    fn note(&mut self, origin: Origin, note: &Record) -> Result<(), Stop> {
        match (&mut self.overdue, memory(note)) {
            (Some(overdue), Some((_, By::Either))) => overdue.is_prodded = true,
            _ if is(note, &kinds::DONE) => return self.done(note.word(1)),
            _ => self.catch_up()?,
        }
        if let Some((id, by)) = memory(note) {
            return self.memory(note, id, by);
        }
        if is(note, &kinds::FREED) {
            self.checks.remove(&ObjectId(note.word(1)));
        }
        if !is(note, &kinds::FILE) {
            self.stage.scene.follow(origin, note, self.stage.contents);
        }
        if is(note, &kinds::SCANNED) {
            self.scanned(note)
        } else {
            self.reader.note(note, &self.stage.scene, self.stage.contents);
            self.player.note(note, self.stage)
        }
    }

    fn done(&mut self, ticket: u64) -> Result<(), Stop> {
        self.authors.done(ticket);
        if let Some(overdue) = &mut self.overdue {
            overdue.tickets.push(ticket);
        } else if let Err(stop) = self.wait(ticket) {
            self.overdue = Some(Overdue { tickets: vec![ticket], stop, is_prodded: false });
        }
        Ok(())
    }

    fn catch_up(&mut self) -> Result<(), Stop> {
        match self.overdue.take() {
            None => Ok(()),
            Some(Overdue { is_prodded: false, stop, .. }) => Err(stop),
            Some(Overdue { tickets, .. }) => {
                self.flush_written()?;
                tickets.into_iter().try_for_each(|ticket| self.wait(ticket))
            }
        }
    }

    fn wait(&mut self, ticket: u64) -> Result<(), Stop> {
        self.player.wait(ticket, self.stage.limit)?;
        if let Some((place, start)) = self.running.remove(&ticket) {
            self.times.push(start.elapsed().as_nanos() as u64);
            self.latest = (ticket, place);
        }
        Ok(())
    }

    /// Uploads an input, or compares a result.
    fn memory(&mut self, note: &Record, id: ObjectId, by: By) -> Result<(), Stop> {
        let Stage { scene, contents, ignored, .. } = &mut *self.stage;
        let Some(object) = scene.objects.get(&id) else { return Ok(()) };
        if by != By::Cpu && !self.checks.contains_key(&id) {
            self.player.flush(object, Direction::FromGpu)?;
        }
        if let Some(plan) = &mut self.plan {
            plan.touch(object);
        }
        let (name, memory) = (object.to_string(), bytes(self.player, object)?);
        let mut check = (by != By::Cpu).then(|| self.checks.entry(id).or_default());
        let (mut repairs, mut is_written) = (Vec::new(), false);
        let applied = scene.write(note, *contents, |start, old, new| {
            let runs = match by {
                By::Either => self.authors.split(id, start, new.len()),
                _ => vec![(0..new.len(), by == By::Gpu)],
            };
            for (run, may_be_gpu) in runs {
                let (offset, old, new) = (start + run.start as u64, &old[run.clone()], &new[run]);
                let here = &mut memory[offset as usize..][..new.len()];
                // What the GPU has written here is a result, wherever the commands seemed to write.
                let is_result = may_be_gpu || (here != old && here != new);
                let Some(check) = check.as_mut().filter(|_| is_result) else {
                    here.copy_from_slice(new);
                    is_written = true;
                    if let Some(plan) = &mut self.plan {
                        plan.write(id, offset, old, new);
                    }
                    continue;
                };
                let first = repairs.len();
                check.compare(offset, [old, new, here], ignored.get(&id), |at, bytes| {
                    repairs.push((at, bytes.to_vec()))
                });
                if let Some(plan) = &mut self.plan {
                    plan.result(id, offset, new, &repairs[first..], ignored.get(&id));
                }
            }
        });
        applied
            .map_err(|missing| Stop::Refused(format!("cannot get what {name} held: {missing}")))?;
        for (at, bytes) in &repairs {
            memory[*at as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        if by == By::Cpu || is_written || !repairs.is_empty() {
            self.written.insert(id);
        }
        if by == By::Either {
            self.finish(id, note.stamp.ticket, true);
        }
        Ok(())
    }

    /// Looks for writes that the tape does not have, and counts the results.
    fn scanned(&mut self, note: &Record) -> Result<(), Stop> {
        let Stage { scene, contents, ignored, .. } = &mut *self.stage;
        let mut reached: Vec<_> = words(note, 1, *contents).into_iter().map(ObjectId).collect();
        if note.data(1) == Data::Null {
            let process = |file| scene.files.get(&file).map(|file| (file.process, &file.driver));
            let own = process(crate::FileId(note.word(0)));
            reached.extend(
                scene
                    .objects
                    .values()
                    .filter(|object| process(object.file) == own)
                    .map(|object| object.id),
            );
        }
        // Work that is still running may be further on than it was on the tape.
        let watched = reached
            .iter()
            .filter_map(|id| scene.objects.get(id))
            .filter(|object| !object.watched.is_empty());
        for object in watched.filter(|_| self.running.is_empty()) {
            if !self.checks.contains_key(&object.id) {
                self.player.flush(object, Direction::FromGpu)?;
            }
            let (memory, check) =
                (bytes(self.player, object)?, self.checks.entry(object.id).or_default());
            for (offset, recorded) in
                object.watched.iter().flat_map(|range| object.image.pieces(range))
            {
                let here = &mut memory[offset as usize..][..recorded.len()];
                if here != recorded {
                    if let Some(plan) = &mut self.plan {
                        plan.touch(object);
                    }
                    let repair = |at, bytes: &[u8]| {
                        if let Some(plan) = &mut self.plan {
                            plan.result(
                                object.id,
                                at,
                                bytes,
                                &[(at, bytes.into())],
                                ignored.get(&object.id),
                            );
                        }
                    };
                    check.compare(
                        offset,
                        [recorded, recorded, here],
                        ignored.get(&object.id),
                        repair,
                    );
                    here.copy_from_slice(recorded);
                    self.written.insert(object.id);
                }
            }
        }
        let is_busy = !self.running.is_empty();
        if !is_busy {
            self.stage.ignored.clear();
        }
        for id in self.checks.keys().copied().collect::<Vec<_>>() {
            self.finish(id, note.stamp.ticket, is_busy);
        }
        Ok(())
    }

    /// `is_unsure` says that the program ran while the GPU could write the object.
    fn finish(&mut self, id: ObjectId, ticket: u64, is_unsure: bool) {
        let (Some(check), Some(object)) =
            (self.checks.remove(&id), self.stage.scene.objects.get(&id))
        else {
            return;
        };
        let may_be_cpu = is_unsure || self.part.is_shared_at(self.latest.0);
        let is_early = is_unsure && !self.running.is_empty();
        let is_contested = is_early || may_be_cpu && !check.has_wrong_write;
        // Until a submission has ended, a result is the work of the oldest that still runs.
        let oldest = self.running.iter().min_by_key(|(ticket, _)| **ticket);
        let place = match oldest {
            Some((_, (place, _))) if self.times.is_empty() => place,
            _ => &self.latest.1,
        };
        let subject = Subject { is_contested, ..place.subject(object, ticket) };
        if let Some(plan) = &mut self.plan {
            plan.checked(object, &subject);
        }
        check.show(&subject, &object.image, self.observer);
    }

    fn end(mut self) -> Result<Option<Plan>, Stop> {
        self.catch_up()?;
        // Such a submission may be the one that hung the program, or the machine.
        let mut left: Vec<_> =
            self.running.iter().map(|(ticket, (place, _))| (*ticket, place.clone())).collect();
        left.sort_by_key(|(ticket, _)| *ticket);
        for (ticket, Place { submission, call, .. }) in left {
            self.wait(ticket).map_err(|stop| match stop {
                Stop::Failed(text) => Stop::Failed(format!("{text}, in submission {submission} (call {call}), whose end the tape does not have")),
                refused => refused,
            })?;
        }
        self.stage.tally.runs.push(self.times.iter().sum());
        self.stage.tally.times.push(self.times);
        Ok(self.plan)
    }
}
