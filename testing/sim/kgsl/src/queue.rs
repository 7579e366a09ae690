//! Contexts, and the order in which their work runs.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use libc::EINVAL;

use crate::argument::Argument;
use crate::device::State;
use crate::gpu::{self, Gpu, Progress, Run};
use crate::memory::{Backing, MEMSTORE, MEMSTORE_LEN};
use crate::settings::Fault;
use crate::shader::Processor;
use crate::sync::{Condition, Effect};
use crate::sys::{Result, require};

const NO_GMEM_ALLOC: u32 = 0x2;
const PREAMBLE: u32 = 0x10;
const PER_CONTEXT_TS: u32 = 0x40;
const USER_GENERATED_TS: u32 = 0x80;
const NO_FAULT_TOLERANCE: u32 = 0x200;

/// The size of a context's record on the timestamp page.
const RECORD: u64 = 40;
const SAVED_STATE: u64 = 192 << 10;

#[derive(Default)]
pub struct Context {
    flags: u32,
    pub queued: u32,
    pub retired: u32,
    pub jobs: VecDeque<Job>,
    /// It recovered from a fault, and has not been told yet.
    pub faulted: bool,
    pub banned: bool,
    /// Its registers are the ones on the GPU.
    current: bool,
    processor: Processor,
    /// The object that its state is saved in when it is preempted.
    saved_in: Option<u32>,
}

pub struct Job {
    pub conditions: Vec<Condition>,
    pub due: Instant,
    pub run: Run,
    pub profile: Option<Profile>,
    pub effects: Vec<Effect>,
    pub timestamp: Option<u32>,
}

pub struct Profile {
    address: u64,
    wall_clock: Duration,
    ticks: u64,
}

impl Profile {
    pub fn queued(address: u64) -> Self {
        let wall_clock = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Profile { address, wall_clock, ticks: gpu::ticks() }
    }
}

/// Whether `now` is at or past `timestamp`, with wrap-around.
pub fn reached(now: u32, timestamp: u32) -> bool {
    now.wrapping_sub(timestamp) < 1 << 31
}

impl Context {
    pub fn picks_timestamps(&self) -> bool {
        self.flags & USER_GENERATED_TS != 0
    }

    pub fn is_busy(&self) -> bool {
        !self.jobs.is_empty()
    }
}

impl State {
    pub fn create_context(&mut self, argument: &mut Argument) -> Result {
        let flags = argument.u32(0) | PER_CONTEXT_TS;
        require(!flags & (PREAMBLE | NO_GMEM_ALLOC) == 0, EINVAL)?;
        let id = self.free_id(&self.contexts);
        require(u64::from(id) < MEMSTORE_LEN / RECORD, libc::ENOSPC)?;
        let saved_in =
            self.settings.preempts.then(|| self.memory.create(SAVED_STATE, 0, Backing::Own));
        self.contexts
            .insert(id, Context { flags, saved_in: saved_in.transpose()?, ..Context::default() });
        self.publish(id, 0);
        argument.set_u32(0, flags);
        argument.set_u32(4, id);
        Ok(())
    }

    pub fn destroy_context(&mut self, id: u32) -> Result {
        let context = self.contexts.remove(&id).ok_or(EINVAL)?;
        context.saved_in.map_or(Ok(()), |object| self.memory.free(object))
    }

    pub fn read_timestamp(&mut self, argument: &mut Argument) -> Result {
        let context = self.contexts.get(&argument.u32(0)).ok_or(EINVAL)?;
        let timestamp = match argument.u32(4) {
            1 | 2 => context.retired,
            3 => context.queued,
            _ => return Err(EINVAL),
        };
        argument.set_u32(8, timestamp);
        Ok(())
    }

    fn publish(&self, id: u32, timestamp: u32) {
        let record = [timestamp, 0, timestamp].map(u32::to_le_bytes);
        let _ = self.memory.file.write(MEMSTORE + u64::from(id) * RECORD, record.as_flattened());
    }

    /// The first job of each context, where its sync points let it run.
    fn unblocked(&self) -> impl Iterator<Item = (u32, &Job)> {
        let firsts = self.contexts.iter().filter_map(|(&id, c)| Some((id, c.jobs.front()?)));
        firsts.filter(|(_, job)| job.conditions.iter().all(|condition| self.holds(condition)))
    }

    pub fn can_advance(&self) -> bool {
        self.unblocked().any(|(_, job)| !job.run.is_stuck(&self.memory))
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.unblocked().filter_map(|(_, job)| job.due.checked_duration_since(Instant::now())).min()
    }

    /// Runs the oldest job that can run, for a while. Returns whether there was one.
    pub fn advance(&mut self) -> bool {
        self.settle();
        let ready = |job: &Job| job.due <= Instant::now() && !job.run.is_stuck(&self.memory);
        let next = self.unblocked().filter(|(_, job)| ready(job)).min_by_key(|(_, job)| job.due);
        let Some((id, _)) = next else { return false };
        let Some(mut context) = self.contexts.remove(&id) else { return false };
        if let Some(mut job) = context.jobs.pop_front() {
            let switched = !context.current;
            if job.run.has_commands() {
                self.contexts.values_mut().for_each(|other| other.current = false);
                context.current = true;
            }
            let State { memory, settings, counters, .. } = &*self;
            let mut gpu = Gpu { memory, settings, counters, processor: &mut context.processor };
            match job.run.resume(&mut gpu, switched) {
                Progress::Unfinished => context.jobs.push_front(job),
                Progress::Finished => self.retire(&mut context, job),
                Progress::Faulted => {
                    let tolerant = context.flags & NO_FAULT_TOLERANCE == 0;
                    context.faulted = tolerant && job.run.fault != Some(Fault::Lost);
                    context.banned = !context.faulted;
                    self.retire(&mut context, job);
                }
            }
        }
        if context.banned {
            context.jobs.clear();
            context.retired = context.queued;
        }
        self.publish(id, context.retired);
        self.contexts.insert(id, context);
        self.settle();
        true
    }

    fn retire(&mut self, context: &mut Context, job: Job) {
        if let Some(Profile { address, wall_clock, ticks }) = job.profile {
            let (seconds, nanoseconds) = (wall_clock.as_secs(), wall_clock.subsec_nanos().into());
            let (start, end) = (job.run.started, job.run.started + job.run.work.ticks());
            let times = [seconds, nanoseconds, ticks, start, end].map(u64::to_le_bytes);
            let _ = self.memory.write(address, times.as_flattened());
        }
        self.counters.add(&job.run.work);
        job.effects.into_iter().for_each(|effect| self.apply(effect));
        context.retired = job.timestamp.unwrap_or(context.retired);
    }
}
