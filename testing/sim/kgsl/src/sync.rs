//! What work can wait for, and what can follow it: timestamps, fences and timelines.

use libc::{EINVAL, ENODEV};

use crate::argument::Argument;
use crate::device::State;
use crate::memory::{Backing, Binding};
use crate::queue::reached;
use crate::sys::{self, File, Result, require};

/// A timeline's id, and a value on it.
pub type Point = (u32, u64);

pub enum Condition {
    Always,
    Timestamp {
        context: u32,
        timestamp: u32,
    },
    /// Any descriptor passes for a fence. It is signalled when it can be read.
    Fence(File),
    Timeline(Point),
}

pub enum Effect {
    Free(u32),
    SignalFence(File),
    SignalTimeline(Point),
    Bind(u32, Vec<Binding>),
}

impl Condition {
    pub fn fence(fd: u32) -> Result<Self> {
        File::copy_of(fd as i32).map(Condition::Fence).map_err(|_| EINVAL)
    }
}

impl State {
    /// What has been destroyed holds nothing up.
    pub fn holds(&self, condition: &Condition) -> bool {
        match condition {
            Condition::Always => true,
            Condition::Timestamp { context, timestamp } => {
                self.contexts.get(context).is_none_or(|c| reached(c.retired, *timestamp))
            }
            Condition::Fence(file) => file.is_readable(),
            Condition::Timeline((id, value)) => self.timelines.get(id).is_none_or(|n| n >= value),
        }
    }

    pub fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Free(id) => drop(self.memory.free(id)),
            Effect::SignalFence(file) => {
                let one = 1u64;
                let _ = sys::call(libc::SYS_write, [file.0 as u64, &raw const one as u64, 8]);
            }
            Effect::SignalTimeline((id, value)) => {
                self.timelines.entry(id).and_modify(|now| *now = value.max(*now));
            }
            Effect::Bind(id, new) => {
                let backing = self.memory.get_mut(id).map(|object| &mut object.backing);
                if let Ok(Backing::Virtual(bindings)) = backing {
                    bindings.extend(new);
                }
            }
        }
    }

    /// Applies the effects whose time has come.
    pub fn settle(&mut self) {
        while let Some(index) = self.deferred.iter().position(|(when, _)| self.holds(when)) {
            let (_, effect) = self.deferred.remove(index);
            self.apply(effect);
        }
    }

    /// Only a context that picks its own timestamps can be asked about one that is not queued yet.
    pub fn timestamp(&self, id: u32, timestamp: u32) -> Result<Condition> {
        let context = self.contexts.get(&id).ok_or(EINVAL)?;
        require(context.picks_timestamps() || reached(context.queued, timestamp), EINVAL)?;
        Ok(Condition::Timestamp { context: id, timestamp })
    }

    pub fn new_fence(&mut self, condition: Condition) -> Result<u32> {
        let fd = sys::call(libc::SYS_eventfd2, [0, libc::EFD_CLOEXEC as u64])? as i32;
        self.deferred.push((condition, Effect::SignalFence(File::copy_of(fd)?)));
        Ok(fd as u32)
    }

    pub fn timestamp_event(&mut self, argument: &Argument) -> Result {
        require(argument.u32(0) == 2 && argument.u64(24) == 4, EINVAL)?;
        let fd = self.new_fence(self.timestamp(argument.u32(8), argument.u32(4))?)?;
        self.memory.program.write(argument.u64(16), &fd.to_le_bytes())
    }

    pub fn points(&self, address: u64, count: u32, len: u32) -> Result<Vec<Point>> {
        require(count != 0, EINVAL)?;
        let point = |value: Argument| {
            require(self.timelines.contains_key(&value.u32(8)), ENODEV)?;
            Ok((value.u32(8), value.u64(0)))
        };
        let values = Argument::list(&self.memory.program, address, count, len.into(), len.into())?;
        values.into_iter().map(point).collect()
    }

    pub fn create_timeline(&mut self, argument: &mut Argument) -> Result {
        let id = self.free_id(&self.timelines);
        self.timelines.insert(id, argument.u64(0));
        argument.set_u32(8, id);
        Ok(())
    }

    pub fn query_timeline(&mut self, argument: &mut Argument) -> Result {
        argument.set_u64(0, *self.timelines.get(&argument.u32(8)).ok_or(ENODEV)?);
        Ok(())
    }

    pub fn signal_timelines(&mut self, argument: &Argument) -> Result {
        let points = self.points(argument.u64(0), argument.u32(8), argument.u32(12))?;
        points.into_iter().for_each(|point| self.apply(Effect::SignalTimeline(point)));
        Ok(())
    }

    pub fn timeline_fence(&mut self, argument: &mut Argument) -> Result {
        require(self.timelines.contains_key(&argument.u32(8)), ENODEV)?;
        let fd = self.new_fence(Condition::Timeline((argument.u32(8), argument.u64(0))))?;
        argument.set_u32(12, fd);
        Ok(())
    }
}
