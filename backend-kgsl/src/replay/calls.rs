//! What a replay does with each ioctl. Work is issued at a call's entry. New ids are bound, and waits
//! are made, at its exit. Objects follow their notes, and calls that failed or only ask are left out.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use gputape_ioctl::FileId;
use gputape_ioctl::host::replay::{Stage, Stop};
use gputape_ioctl::host::{argument, is};
use gputape_tape::{Call, Record};
use zerocopy::FromBytes;

use super::Replay;
use super::counters::Countable;
use super::device::pointer;
use super::queue::{failed_wait, timeline_list};
use crate::kinds;
use crate::model::{Submission, ioctl, list, took_effect};
use crate::uapi::*;

fn refused(error: io::Error) -> Stop {
    Stop::Refused(format!("the driver here fails a call that succeeded on the tape: {error}"))
}

impl Replay {
    pub(super) fn start(&mut self, call: &Call, stage: &mut Stage) -> Result<(), Stop> {
        if !took_effect(call) {
            return Ok(());
        } else if let Some(submission) = Submission::of(call, stage.contents) {
            return self.submit(call, submission, stage);
        } else if is(&call.entry, &kinds::UNKNOWN) {
            stage.remark(format!("the unknown ioctl {:#010x} is left out", call.entry.word(2)));
        }
        let Some(ioctl) = ioctl(call) else { return Ok(()) };
        let (entry, contents) = (&call.entry, stage.contents);
        let device = self.file(FileId(entry.word(0)))?;
        match ioctl {
            Ioctl::GPU_AUX_COMMAND => self.aux(call, stage)?,
            Ioctl::SETPROPERTY => self.set_property(call, stage),
            Ioctl::DRAWCTXT_DESTROY => {
                let id = argument::<DestroyContext>(entry, contents).drawctxt_id;
                if let Some(index) = self.context_ids.remove(&Some(id)) {
                    match stage.keeps {
                        true => self.contexts[index].is_spare = true,
                        false => self.contexts[index].destroy(),
                    }
                }
            }
            Ioctl::TIMELINE_SIGNAL => {
                let values = self.timeline_values(list(call, 0, contents));
                if !values.is_empty() {
                    // SAFETY: it points to the values, with their number.
                    unsafe { device.ask(ioctl, timeline_list(&values)) }.map_err(refused)?;
                }
            }
            Ioctl::TIMELINE_DESTROY => {
                let recorded: TimelineDestroy = argument(entry, contents);
                if let Some(id) = self.timelines.remove(&recorded.id) {
                    device.plain(ioctl, TimelineDestroy { id }).map_err(refused)?;
                }
            }
            Ioctl::GPUMEM_BIND_RANGES => {
                let ranges = self.memory.bindings(list(call, 0, contents));
                if !ranges.is_empty() {
                    self.before_binding(stage)?;
                    // It is made at once, so there is no fence for later work to wait for.
                    let request = BindRanges {
                        ranges: pointer(&ranges[..]),
                        ranges_nents: ranges.len() as u32,
                        ranges_size: size_of::<BindRange>() as u32,
                        id: self.memory.id(argument::<BindRanges>(entry, contents).id),
                        ..Default::default()
                    };
                    // SAFETY: it points to the ranges, with their number.
                    unsafe { device.ask(ioctl, request) }.map_err(refused)?;
                }
            }
            Ioctl::PERFCOUNTER_GET => {
                let recorded = argument::<CounterGet>(call.exit().unwrap_or(entry), contents);
                let countable = Countable { group: recorded.groupid, index: recorded.countable };
                match device.get_counter_in(countable, recorded.offset) {
                    Ok(true) => {}
                    Ok(false) => stage.remark(
                        "a performance counter is in another register here, so commands that read it get another's value",
                    ),
                    Err(_) => stage.remark("a performance counter that the program had is not available"),
                }
            }
            Ioctl::PERFCOUNTER_PUT => {
                _ = device.plain(ioctl, argument::<CounterPut>(entry, contents))
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, call: &Call, stage: &mut Stage) -> Result<(), Stop> {
        let (Some(ioctl), Some(exit), true) = (ioctl(call), call.exit(), took_effect(call)) else {
            return Ok(());
        };
        let (entry, contents, limit) = (&call.entry, stage.contents, stage.limit);
        let file = FileId(entry.word(0));
        match ioctl {
            Ioctl::DRAWCTXT_CREATE => {
                let recorded = argument::<CreateContext>(exit, contents).drawctxt_id;
                let flags = argument::<CreateContext>(entry, contents).flags;
                self.add_context(Some(recorded), file, flags)?;
            }
            Ioctl::DEVICE_WAITTIMESTAMP_CTXTID => {
                let WaitTimestamp { context_id, timestamp, .. } = argument(entry, contents);
                self.wait_until(Timestamp { context_id, timestamp }, stage)?;
            }
            // A program that has seen a timestamp retire has waited for it.
            Ioctl::CMDSTREAM_READTIMESTAMP_CTXTID => {
                let ReadTimestamp { context_id, r#type, timestamp } = argument(exit, contents);
                if r#type == timestamp_type::RETIRED {
                    self.wait_until(Timestamp { context_id, timestamp }, stage)?;
                }
            }
            Ioctl::TIMESTAMP_EVENT => {
                let recorded: TimestampEvent = argument(entry, contents);
                let point = self.timestamp(recorded.context_id, recorded.timestamp);
                let Some((point, context)) = point.zip(self.context(recorded.context_id)) else {
                    return Ok(());
                };
                let mut fence = Fence { fd: -1 };
                let request = TimestampEvent {
                    r#type: event_type::FENCE as i32,
                    timestamp: point.timestamp,
                    context_id: point.context_id,
                    r#priv: &raw mut fence as u64,
                    len: size_of::<Fence>() as u64,
                    _0: 0,
                };
                // SAFETY: it points to `fence`, with its size.
                unsafe { context.device.ask(ioctl, request) }.map_err(refused)?;
                self.add_fence(exit, fence.fd);
            }
            Ioctl::TIMELINE_CREATE => {
                let seqno = argument::<TimelineCreate>(entry, contents).seqno;
                let made = self.file(file)?.plain(ioctl, TimelineCreate { seqno, id: 0, _0: 0 });
                let recorded = argument::<TimelineCreate>(exit, contents).id;
                self.timelines.insert(recorded, made.map_err(refused)?.id);
            }
            Ioctl::TIMELINE_FENCE_GET => {
                let recorded: TimelineFence = argument(entry, contents);
                if let Some(&timeline) = self.timelines.get(&recorded.timeline) {
                    let request = TimelineFence { timeline, handle: -1, ..recorded };
                    self.add_fence(
                        exit,
                        self.file(file)?.plain(ioctl, request).map_err(refused)?.handle,
                    );
                }
            }
            Ioctl::TIMELINE_WAIT => {
                let values = self.timeline_values(list(call, 0, contents));
                let TimelineList { timelines, count, timelines_size } = timeline_list(&values);
                let flags = argument::<TimelineWait>(entry, contents).flags;
                let (tv_sec, tv_nsec) =
                    (limit.as_secs().min(1 << 30) as i64, limit.subsec_nanos().into());
                let request = TimelineWait {
                    tv_sec,
                    tv_nsec,
                    timelines,
                    count,
                    timelines_size,
                    flags,
                    _0: 0,
                };
                if count != 0 {
                    let device = self.file(file)?;
                    // SAFETY: it points to the values, with their number.
                    unsafe { device.ask(ioctl, request) }
                        .map_err(|error| failed_wait(&error, limit))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn wait_until(&mut self, point: Timestamp, stage: &Stage) -> Result<(), Stop> {
        let Some(&index) = self.context_ids.get(&Some(point.context_id)) else { return Ok(()) };
        let Some(fresh) = self.contexts[index].timestamps.past(point.timestamp) else {
            return Ok(());
        };
        self.end_polls(index, fresh);
        self.contexts[index].wait(fresh, stage.limit)
    }

    fn add_fence(&mut self, exit: &Record, fd: i32) {
        if fd >= 0 {
            // SAFETY: the driver has just made the descriptor for us.
            self.fences.insert(FileId(exit.word(kinds::EXIT)), unsafe { OwnedFd::from_raw_fd(fd) });
        }
    }

    /// Only a context's power constraint is set. Other properties outlive the process.
    fn set_property(&self, call: &Call, stage: &mut Stage) {
        let kind = argument::<GetProperty>(&call.entry, stage.contents).r#type;
        let (value, data) =
            (list::<u8>(call, 0, stage.contents), list::<u8>(call, 1, stage.contents));
        let is_constraint = matches!(kind, property::PWR_CONSTRAINT | property::L3_PWR_CONSTRAINT);
        let recorded = Constraint::read_from_bytes(&value).ok().filter(|_| is_constraint);
        let set = recorded.and_then(|recorded| {
            let context = self.context(recorded.context_id)?;
            let (data, size) = (pointer(&data[..]), data.len() as u64);
            let constraint =
                Constraint { r#type: recorded.r#type, context_id: context.id, data, size };
            let (value, sizebytes) = (pointer(&constraint), size_of::<Constraint>() as u64);
            let request = GetProperty { r#type: kind, value, sizebytes, _0: 0 };
            // SAFETY: it points to the constraint, and that to its data, each with its size.
            unsafe { context.device.ask(Ioctl::SETPROPERTY, request) }.ok()
        });
        if set.is_none() {
            stage.remark(format!("property {kind:#x} is not set"));
        }
    }
}
