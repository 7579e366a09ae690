//! Submissions, what they wait for, and their repeats in a loop.

use std::os::fd::AsRawFd;
use std::time::Duration;

use gputape_ioctl::FileId;
use gputape_ioctl::host::replay::{Stage, Stop};
use gputape_ioctl::host::{argument, result};
use gputape_tape::Call;

use super::Replay;
use super::counters::{self, Timer};
use super::device::pointer;
use super::memory::{Memory, Spot};
use super::queue::{Context, Point, Queued, queued, timeline_list};
use crate::model::{Submission, list};
use crate::uapi::*;

/// A submission that this replay has made.
pub struct Made {
    context: usize,
    timestamp: Option<u32>,
    polls: Vec<Poll>,
    times: Option<Times>,
    /// What a loop needs to make it again: itself, and its profiling buffer.
    kept: Option<(Submission, Option<Spot>)>,
}

/// Where the driver writes a submission's times.
enum Times {
    Program(Spot),
    /// An offset in the replay's [`Timer`].
    Own(u64),
}

/// A word that the commands start by waiting for. The tape cannot say just when the program stored
/// it, so it is stored when the tape says that the work has finished.
struct Poll {
    spot: Spot,
    before: Vec<u8>,
    release: u32,
}

impl Poll {
    fn end(&self, memory: &mut Memory) {
        memory.edit(&self.spot, |word| {
            if *word == self.before {
                word.copy_from_slice(&self.release.to_le_bytes());
            }
        });
    }
}

impl Replay {
    pub(super) fn add_context(
        &mut self,
        recorded: Option<u32>,
        file: FileId,
        flags: u32,
    ) -> Result<usize, Stop> {
        self.contexts.push(Context::create(&self.file(file)?, flags)?);
        self.context_ids.insert(recorded, self.contexts.len() - 1);
        Ok(self.contexts.len() - 1)
    }

    /// An imported file has no contexts, and a program can inherit one that the tape never made.
    fn context_for(&mut self, recorded: Option<u32>, file: FileId) -> Result<usize, Stop> {
        let flags = context_flags::PREAMBLE | context_flags::NO_GMEM_ALLOC;
        let known = self.context_ids.get(&recorded).copied();
        known.map_or_else(|| self.add_context(recorded, file, flags), Ok)
    }

    pub(super) fn context(&self, recorded: u32) -> Option<&Context> {
        self.contexts.get(*self.context_ids.get(&Some(recorded))?).filter(|it| !it.is_destroyed)
    }

    /// A recorded timestamp in this replay's terms, if it is one that this replay reaches.
    pub(super) fn timestamp(&self, recorded: u32, timestamp: u32) -> Option<Timestamp> {
        let context = self.context(recorded)?;
        let end = self.survey.ends.get(&recorded).filter(|_| context.picks_timestamps);
        let future = || context.timestamps.future(timestamp, *end?);
        let timestamp = context.timestamps.past(timestamp).or_else(future)?;
        Some(Timestamp { context_id: context.id, timestamp })
    }

    pub(super) fn timeline_values(&self, recorded: Vec<TimelineValue>) -> Vec<TimelineValue> {
        let here = |value: TimelineValue| {
            Some(TimelineValue { timeline: *self.timelines.get(&value.timeline)?, _0: 0, ..value })
        };
        recorded.into_iter().filter_map(here).collect()
    }

    /// Leaves out what this replay will never signal.
    fn points(&self, waits: &[Wait], stage: &mut Stage) -> Vec<Point> {
        let point = |&Wait { r#type, id, value }| match r#type {
            sync_type::TIMESTAMP => self.timestamp(id, value as u32).map(Point::Timestamp),
            sync_type::FENCE => {
                if value == 0 {
                    stage.remark("sync points on fences that KGSL did not make are left out");
                }
                let fence = self.fences.get(&FileId(value))?;
                Some(Point::Fence(Fence { fd: fence.as_raw_fd() }))
            }
            sync_type::MEMORY => None,
            _ => {
                let timeline = *self.timelines.get(&id)?;
                Some(Point::Timeline(TimelineValue { seqno: value, timeline, _0: 0 }))
            }
        };
        waits.iter().filter_map(point).collect()
    }

    pub(super) fn submit(
        &mut self,
        call: &Call,
        mut work: Submission,
        stage: &mut Stage,
    ) -> Result<(), Stop> {
        let index = self.context_for(work.context, work.file)?;
        if work.context.is_none() {
            stage.remark("an .rd file has no results, so nothing is checked");
        }
        let is_missing =
            |it: &&CommandObject| it.gpuaddr != 0 && self.memory.spot(it.gpuaddr, 0).is_none();
        if let Some(lost) = work.buffers().find(is_missing) {
            let address = lost.gpuaddr;
            return Err(Stop::Refused(format!(
                "the command buffer at {address:#x} was not recorded"
            )));
        }
        let spots = work.buffers().filter_map(|buffer| self.memory.spot(buffer.gpuaddr, 0));
        spots.for_each(|spot| stage.has_commands(spot.object));
        let profile = work.profile().and_then(|entry| self.memory.profile(entry));
        if let Some(spot) = &profile {
            self.memory.edit(spot, |times| times.fill(0));
        }
        let polls = work.waits.extract_if(.., |wait| wait.r#type == sync_type::MEMORY);
        let polls: Vec<_> = polls
            .filter_map(|wait| {
                let spot = self.memory.spot(wait.value, size_of::<u32>())?;
                let before = self.memory.edit(&spot, |word| word.to_vec())?;
                Some(Poll { spot, before, release: wait.id })
            })
            .collect();
        for spot in polls.iter().map(|poll| &poll.spot).chain(&profile) {
            stage.ignore(spot.object, spot.offsets.clone());
        }
        for entry in work.commands.iter_mut().chain(&mut work.objects) {
            entry.id = self.memory.id(entry.id);
        }
        let times = match &profile {
            _ if self.times.is_none() || work.buffers().next().is_none() => None,
            Some(spot) => Some(Times::Program(spot.clone())),
            None => {
                let device = self.file(work.file)?;
                self.timer = self.timer.take().or_else(|| Timer::new(&device).ok());
                self.timer.as_mut().map(|timer| Times::Own(timer.add_to(&mut work)))
            }
        };
        let points = self.points(&work.waits, stage);
        let context = &mut self.contexts[index];
        let recorded = queued(call).or(context.picks_timestamps.then_some(work.given));
        let Queued { timestamp, after_fault } = context.submit(&work, &points, recorded)?;
        report_fault(call, after_fault, stage);
        self.latest = timestamp.map(|timestamp| (index, timestamp)).or(self.latest);
        let kept = stage.keeps.then_some((work, profile));
        self.made.insert(call.ticket(), Made { context: index, timestamp, polls, times, kept });
        self.running.insert(call.ticket());
        Ok(())
    }

    pub(super) fn aux(&mut self, call: &Call, stage: &mut Stage) -> Result<(), Stop> {
        let (request, contents) =
            (argument::<AuxCommand>(&call.entry, stage.contents), stage.contents);
        let index = self.context_for(Some(request.context_id), FileId(call.entry.word(0)))?;
        let points = self.points(&list(call, 0, contents), stage);
        let queued = if let Some(bind) = list::<AuxBind>(call, 3, contents).first() {
            self.before_binding(stage)?;
            let ranges = self.memory.bindings(list(call, 4, contents));
            let command = AuxBind {
                rangeslist: pointer(&ranges[..]),
                numranges: ranges.len() as u64,
                rangesize: size_of::<BindRange>() as u64,
                target: self.memory.id(bind.target),
                _0: 0,
            };
            // SAFETY: it points to the ranges, with their number.
            unsafe { self.contexts[index].aux(aux_type::BIND, &command, &points, queued(call)) }?
        } else {
            let values = self.timeline_values(list(call, 5, contents));
            if values.is_empty() {
                return Ok(());
            }
            let command = timeline_list(&values);
            // SAFETY: it points to the values, with their number.
            unsafe {
                self.contexts[index].aux(aux_type::TIMELINE, &command, &points, queued(call))
            }?
        };
        report_fault(call, queued.after_fault, stage);
        Ok(())
    }

    /// A loop repeats only submissions, so each of them must have met the same bindings.
    pub(super) fn before_binding(&self, stage: &Stage) -> Result<(), Stop> {
        match stage.keeps && self.latest.is_some() {
            true => Err(Stop::Refused("a loop cannot undo a binding of virtual memory".into())),
            false => Ok(()),
        }
    }

    /// Makes the stores that a context's work up to this timestamp is waiting for.
    pub(super) fn end_polls(&mut self, context: usize, timestamp: u32) {
        let is_due = |made: &&Made| {
            made.context == context && made.timestamp.is_some_and(|own| reached(timestamp, own))
        };
        let due = self.running.iter().filter_map(|ticket| self.made.get(ticket)).filter(is_due);
        due.flat_map(|made| &made.polls).for_each(|poll| poll.end(&mut self.memory));
    }

    pub(super) fn wait_for(&mut self, ticket: u64, limit: Duration) -> Result<(), Stop> {
        let Some(made) = self.made.get(&ticket).filter(|_| self.running.contains(&ticket)) else {
            return Ok(());
        };
        let (context, is_kept) = (made.context, made.kept.is_some());
        if let Some(timestamp) = made.timestamp {
            self.end_polls(context, timestamp);
            self.contexts[context].wait(timestamp, limit)?;
        }
        let span = self.made.get(&ticket).and_then(|made| match made.times.as_ref()? {
            Times::Program(spot) => self.memory.edit(spot, |times| counters::span(times))?,
            Times::Own(offset) => counters::span(self.timer.as_mut()?.slot(*offset)),
        });
        if let (Some(times), Some(span)) = (&mut self.times, span) {
            times.insert(ticket, span);
        }
        self.running.remove(&ticket);
        if !is_kept {
            self.made.remove(&ticket);
            if self.running.is_empty() {
                self.memory.free_lingering();
            }
        }
        Ok(())
    }

    /// A tape that can loop ran its submissions one after another. So in place of its own sync
    /// points, each waits for the one before, if that is still running on another context.
    pub(super) fn repeat(&mut self, ticket: u64) -> Result<(), Stop> {
        let Some(made) = self.made.get_mut(&ticket).filter(|made| made.timestamp.is_some()) else {
            return Ok(());
        };
        let Some((work, profile)) = &made.kept else { return Ok(()) };
        if let Some(spot) = &profile {
            self.memory.edit(spot, |times| times.fill(0));
        }
        let before =
            self.latest.filter(|&(index, _)| index != made.context && !self.running.is_empty());
        let before = before.map(|(index, timestamp)| {
            Point::Timestamp(Timestamp { context_id: self.contexts[index].id, timestamp })
        });
        let context = &mut self.contexts[made.context];
        if context.is_destroyed {
            *context = Context::create(&context.device, context.flags)?;
        }
        let queued = context.submit(work, before.as_slice(), None)?;
        if queued.after_fault {
            return Err(Stop::Failed("the GPU faulted in earlier work (EPROTO)".into()));
        }
        made.polls.iter().for_each(|poll| poll.end(&mut self.memory));
        made.timestamp = queued.timestamp;
        self.latest = queued.timestamp.map(|timestamp| (made.context, timestamp));
        self.running.insert(ticket);
        Ok(())
    }
}

fn report_fault(call: &Call, after_fault: bool, stage: &mut Stage) {
    let replayed = if after_fault { -i64::from(libc::EPROTO) } else { 0 };
    if result(call).unwrap_or(0).min(0) != replayed {
        stage.status(call, replayed);
    }
}
