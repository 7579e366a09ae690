//! The ioctls that queue work, and the driver's rules for them.

use std::time::Instant;

use libc::{EDEADLK, EINVAL, EPROTO, ERANGE};

use crate::argument::Argument;
use crate::device::State;
use crate::gpu::Run;
use crate::log;
use crate::queue::{Job, Profile, reached};
use crate::settings::Fault;
use crate::sync::{Condition, Effect};
use crate::sys::{Result, require};

const MEMLIST: u64 = 0x1;
const MARKER: u64 = 0x2;
const PROFILING: u64 = 0x10;
const SYNC: u64 = 0x400;

const MOST_BUFFERS: u32 = 2000;
const MOST_SYNC_POINTS: u32 = 32;

pub struct Buffer {
    pub address: u64,
    pub len: u64,
    /// It is left out when the last work was from the same context.
    pub skippable: bool,
}

#[derive(Default)]
struct Submission {
    context: u32,
    flags: u64,
    buffers: Vec<Buffer>,
    profile: Option<u64>,
    conditions: Vec<Condition>,
    effects: Vec<Effect>,
}

impl Submission {
    fn new(context: u32, flags: u64, buffers: u32, objects: u32, points: u32) -> Result<Self> {
        require(buffers.max(objects) <= MOST_BUFFERS && points <= MOST_SYNC_POINTS, EINVAL)?;
        let flags = match (flags & (MARKER | SYNC), buffers, points) {
            (SYNC, _, 0) => return Err(EINVAL),
            (0, 0, 0) => flags | MARKER,
            (0, 0, _) => flags | SYNC,
            _ => flags,
        };
        Ok(Submission { context, flags, ..Submission::default() })
    }

    fn runs_commands(&self) -> bool {
        self.flags & (MARKER | SYNC) == 0
    }
}

impl State {
    pub fn gpu_command(&mut self, argument: &mut Argument) -> Result {
        let [buffers, objects, points] = [20, 36, 52].map(|offset| argument.u32(offset));
        let mut work =
            Submission::new(argument.u32(56), argument.u64(0), buffers, objects, points)?;
        self.memory.look_at_mappings();
        self.add_sync_list(&mut work, argument.u64(40), points, argument.u32(48))?;
        let list = |at: usize, count| {
            let len = argument.u32(at + 8).into();
            Argument::list(&self.memory.program, argument.u64(at), count, len, 32)
        };
        if work.runs_commands() {
            for entry in list(8, buffers)? {
                require(entry.u32(24) & 7 != 0, EINVAL)?;
                let skippable = entry.u32(24) & 2 != 0;
                work.buffers.push(Buffer { address: entry.u64(8), len: entry.u64(16), skippable });
            }
            for entry in list(24, objects)? {
                require(entry.u32(24) & 8 != 0, EINVAL)?;
                let address = match entry.u32(28) {
                    0 => Ok(entry.u64(8)),
                    id => self.memory.get(id).map(|o| o.address.wrapping_add(entry.u64(0))),
                };
                if entry.u32(24) & 0x10 != 0 {
                    work.profile = work.profile.or(address.ok());
                }
            }
        }
        self.queue(work, argument, 60)
    }

    /// The driver runs these commands again and again. Here they run once.
    pub fn recurring_command(&mut self, argument: &Argument) -> Result {
        let mut once = Argument::zeroed();
        [8, 16, 24, 32].into_iter().for_each(|at| once.set_u64(at, argument.u64(at)));
        once.set_u32(56, argument.u32(40));
        self.gpu_command(&mut once)
    }

    pub fn submit_commands(&mut self, argument: &mut Argument) -> Result {
        let (flags, buffers, points) = (argument.u32(4).into(), argument.u32(16), argument.u32(32));
        let mut work = Submission::new(argument.u32(0), flags, buffers, 0, points)?;
        self.memory.look_at_mappings();
        let program = &self.memory.program;
        for point in Argument::list(program, argument.u64(24), points, 24, 24)? {
            self.add_sync_point(&mut work, point.u32(0), point.u64(8), point.u64(16))?;
        }
        let buffers = if work.runs_commands() { buffers } else { 0 };
        for entry in Argument::list(program, argument.u64(8), buffers, 32, 32)? {
            let (address, len) = (entry.u64(0), entry.u64(16).saturating_mul(4));
            if flags & MEMLIST == 0 || entry.u32(24) & 1 == 0 {
                work.buffers.push(Buffer { address, len, skippable: work.buffers.is_empty() });
            } else if entry.u32(24) & 2 != 0 {
                work.profile = work.profile.or(Some(address));
            }
        }
        self.queue(work, argument, 36)
    }

    pub fn aux_command(&mut self, argument: &mut Argument) -> Result {
        let flags = argument.u64(0);
        require(argument.u32(20) == 1 && flags & 3 != 0, EINVAL)?;
        let points = if flags & SYNC != 0 { argument.u32(36) } else { 0 };
        let mut work = Submission::new(argument.u32(40), MARKER, 0, 0, points)?;
        self.add_sync_list(&mut work, argument.u64(24), points, argument.u32(32))?;
        let generic = self.record(argument.u64(8), argument.u32(16).into())?;
        let command = self.record(generic.u64(0), generic.u64(8))?;
        work.effects = match generic.u32(16) {
            1 => {
                let (ranges, count) = (command.u64(0), command.u32(8));
                vec![self.binding(command.u32(24), ranges, count, command.u64(16))?]
            }
            2 => {
                let points = self.points(command.u64(0), command.u32(8), command.u32(12))?;
                points.into_iter().map(Effect::SignalTimeline).collect()
            }
            _ => return Err(EINVAL),
        };
        self.queue(work, argument, 44)
    }

    fn add_sync_list(&self, work: &mut Submission, address: u64, count: u32, len: u32) -> Result {
        let points = Argument::list(&self.memory.program, address, count, len.into(), 24)?;
        points.iter().try_for_each(|p| self.add_sync_point(work, p.u32(16), p.u64(0), p.u64(8)))
    }

    fn add_sync_point(&self, work: &mut Submission, kind: u32, address: u64, len: u64) -> Result {
        let point = self.record(address, len)?;
        match kind {
            0 => {
                let (id, timestamp) = (point.u32(0), point.u32(4));
                let queued = self.contexts.get(&id).ok_or(EINVAL)?.queued;
                require(id != work.context || reached(queued, timestamp), EINVAL)?;
                work.conditions.push(self.timestamp(id, timestamp)?);
            }
            1 => work.conditions.push(Condition::fence(point.u32(0))?),
            2 => {
                let points = self.points(point.u64(0), point.u32(8), point.u32(12))?;
                work.conditions.extend(points.into_iter().map(Condition::Timeline));
            }
            _ => return Err(EINVAL),
        }
        Ok(())
    }

    /// Queues the work, and gives its timestamp in the member at `offset`.
    fn queue(&mut self, work: Submission, argument: &mut Argument, offset: usize) -> Result {
        for buffer in &work.buffers {
            let sized = (1..=0xf_ffff).contains(&(buffer.len / 4));
            require(sized && buffer.address.is_multiple_of(4), EINVAL)?;
            self.memory.id_at(buffer.address)?;
        }
        let context = self.contexts.get(&work.context).ok_or(EINVAL)?;
        require(!context.banned, EDEADLK)?;
        let timestamp = if work.flags & (MARKER | SYNC) == SYNC {
            None
        } else if context.picks_timestamps() {
            require(!reached(context.queued, argument.u32(offset)), ERANGE)?;
            Some(argument.u32(offset))
        } else {
            Some(context.queued.wrapping_add(1))
        };
        argument.set_u32(offset, timestamp.unwrap_or(0));

        let known = |address: &u64| self.memory.id_at(*address).is_ok();
        let profile = work.profile.filter(known).filter(|_| work.flags & PROFILING != 0);
        if let Some(address) = profile.filter(|address| !self.memory.profiled.contains(address)) {
            self.memory.profiled.push(address);
        }
        let mut fault = None;
        if work.runs_commands() {
            let faults = [Fault::Hang, Fault::Lost, Fault::Recover, Fault::Wrong];
            fault = faults.into_iter().find(|&f| self.settings.strikes(f, self.submissions));
            self.submissions += 1;
            if let Some(path) = &self.settings.log {
                log::append(path, &self.memory, &work.buffers);
            }
        }
        let job = Job {
            conditions: work.conditions,
            due: Instant::now() + self.settings.latency,
            run: Run::new(work.buffers, fault),
            profile: profile.map(Profile::queued),
            effects: work.effects,
            timestamp,
        };
        let context = self.contexts.get_mut(&work.context).ok_or(EINVAL)?;
        context.queued = timestamp.unwrap_or(context.queued);
        context.jobs.push_back(job);
        require(!std::mem::take(&mut context.faulted), EPROTO)
    }
}
