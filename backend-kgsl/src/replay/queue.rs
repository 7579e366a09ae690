//! Contexts, and the work that is queued on them.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use gputape_ioctl::host::replay::Stop;
use gputape_tape::{Call, text};

use super::device::{Device, pointer};
use super::timestamps::Timestamps;
use crate::kinds;
use crate::model::Submission;
use crate::uapi::*;

/// The timestamp that a recorded call took.
pub fn queued(call: &Call) -> Option<u32> {
    let exit = call.exit().filter(|exit| exit.values().count() > kinds::EXIT)?;
    exit.word(kinds::EXIT).try_into().ok()
}

pub struct Context {
    pub device: Rc<Device>,
    pub id: u32,
    pub picks_timestamps: bool,
    pub timestamps: Timestamps,
    pub is_destroyed: bool,
    /// Whether the tape has destroyed it, and only a loop keeps it.
    pub is_spare: bool,
    pub flags: u32,
    /// Whether a wait has been told of a recovered fault, which the next submission then reports.
    has_faulted: std::cell::Cell<bool>,
}

/// Something to wait for, in this replay's terms.
#[derive(Clone, Copy)]
pub enum Point {
    Timestamp(Timestamp),
    Fence(Fence),
    Timeline(TimelineValue),
}

/// The sync points of one call, and what they point to.
struct SyncList {
    entries: Vec<SyncPoint>,
    _timelines: Box<(TimelineList, Vec<TimelineValue>)>,
}

pub fn timeline_list(values: &[TimelineValue]) -> TimelineList {
    let timelines_size = size_of::<TimelineValue>() as u32;
    TimelineList { timelines: pointer(values), count: values.len() as u32, timelines_size }
}

impl SyncList {
    /// It points into `points`. All timelines share one entry, as the driver takes few entries.
    fn new(points: &[Point]) -> SyncList {
        fn entry<T>(r#type: u32, to: &T) -> SyncPoint {
            SyncPoint { r#priv: pointer(to), size: size_of::<T>() as u64, r#type, _0: 0 }
        }
        let (mut entries, mut values) = (Vec::new(), Vec::new());
        for point in points {
            match point {
                Point::Timestamp(point) => entries.push(entry(sync_type::TIMESTAMP, point)),
                Point::Fence(fence) => entries.push(entry(sync_type::FENCE, fence)),
                Point::Timeline(value) => values.push(*value),
            }
        }
        let timelines = Box::new((timeline_list(&values), values));
        let (list, _) = &*timelines;
        if list.count != 0 {
            entries.push(entry(sync_type::TIMELINE, list));
        }
        SyncList { entries, _timelines: timelines }
    }
}

/// What the driver made of a request to queue work.
pub struct Queued {
    pub timestamp: Option<u32>,
    /// The driver said EPROTO: earlier work of this context had faulted.
    pub after_fault: bool,
}

impl Context {
    pub fn create(device: &Rc<Device>, flags: u32) -> Result<Context, Stop> {
        let made = device.plain(Ioctl::DRAWCTXT_CREATE, CreateContext { flags, drawctxt_id: 0 });
        let made =
            made.map_err(|error| Stop::Refused(format!("cannot create a context: {error}")))?;
        Ok(Context {
            device: device.clone(),
            id: made.drawctxt_id,
            picks_timestamps: flags & context_flags::USER_GENERATED_TS != 0,
            timestamps: Timestamps::default(),
            is_destroyed: false,
            is_spare: false,
            flags,
            has_faulted: false.into(),
        })
    }

    pub fn destroy(&mut self) {
        let _ = self.device.plain(Ioctl::DRAWCTXT_DESTROY, DestroyContext { drawctxt_id: self.id });
        self.is_destroyed = true;
    }

    /// `work` has this replay's object ids. `recorded` is its timestamp on the tape.
    pub fn submit(
        &mut self,
        work: &Submission,
        points: &[Point],
        recorded: Option<u32>,
    ) -> Result<Queued, Stop> {
        let waits_only = only_waits(work.flags, work.commands.len(), work.waits.len());
        if waits_only && points.is_empty() {
            return Ok(Queued { timestamp: None, after_fault: false });
        }
        // With no commands, a sync point more or less must not change what the call is.
        let is_marker = !waits_only && work.commands.is_empty();
        let flags = work.flags | if is_marker { submit_flags::MARKER } else { 0 };
        let (syncs, timestamp) = (SyncList::new(points), self.next_timestamp(recorded));
        let (context_id, numsyncs) = (self.id, syncs.entries.len() as u32);
        let result = if work.is_old {
            let old = |entry: &SyncPoint| OldSyncPoint {
                r#type: entry.r#type,
                _0: 0,
                r#priv: entry.r#priv,
                size: entry.size,
            };
            let (list, syncs) =
                (work.descriptors(), syncs.entries.iter().map(old).collect::<Vec<_>>());
            let request = SubmitCommands {
                context_id,
                flags: flags as u32,
                cmdlist: pointer(&list[..]),
                numcmds: list.len() as u32,
                synclist: pointer(&syncs[..]),
                numsyncs,
                timestamp,
                ..Default::default()
            };
            // SAFETY: it points to those lists, with their lengths.
            unsafe { self.device.ask(Ioctl::SUBMIT_COMMANDS, request) }
                .map(|answer| answer.timestamp)
        } else {
            let (cmdlist, cmdsize, numcmds) = list(&work.commands);
            let (objlist, objsize, numobjs) = list(&work.objects);
            let (synclist, syncsize, numsyncs) = list(&syncs.entries);
            let request = GpuCommand {
                flags,
                cmdlist,
                cmdsize,
                numcmds,
                objlist,
                objsize,
                numobjs,
                synclist,
                syncsize,
                numsyncs,
                context_id,
                timestamp,
            };
            // SAFETY: it points to those lists, with their lengths.
            unsafe { self.device.ask(Ioctl::GPU_COMMAND, request) }.map(|answer| answer.timestamp)
        };
        self.took(result, !waits_only, recorded)
    }

    /// Queues a bind or a signal of timelines.
    ///
    /// # Safety
    /// `command` is what the driver expects for `kind`, and its pointer is good.
    pub unsafe fn aux<T>(
        &mut self,
        kind: u32,
        command: &T,
        points: &[Point],
        recorded: Option<u32>,
    ) -> Result<Queued, Stop> {
        let generic = [AuxGeneric {
            r#priv: pointer(command),
            size: size_of::<T>() as u64,
            r#type: kind,
            _0: 0,
        }];
        let syncs = SyncList::new(points);
        let ((cmdlist, cmdsize, numcmds), (synclist, syncsize, numsyncs)) =
            (list(&generic), list(&syncs.entries));
        let flags = u64::from(kind) | if points.is_empty() { 0 } else { aux_flags::SYNC };
        let (context_id, timestamp) = (self.id, self.next_timestamp(recorded));
        let request = AuxCommand {
            flags,
            cmdlist,
            cmdsize,
            numcmds,
            synclist,
            syncsize,
            numsyncs,
            context_id,
            timestamp,
        };
        // SAFETY: it points to those lists, and the caller vouches for the command.
        let result = unsafe { self.device.ask(Ioctl::GPU_AUX_COMMAND, request) };
        self.took(result.map(|answer| answer.timestamp), true, recorded)
    }

    fn next_timestamp(&self, recorded: Option<u32>) -> u32 {
        if self.picks_timestamps { self.timestamps.pick(recorded) } else { 0 }
    }

    fn took(
        &mut self,
        result: io::Result<u32>,
        is_stamped: bool,
        recorded: Option<u32>,
    ) -> Result<Queued, Stop> {
        let after_fault =
            result.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EPROTO));
        let result = if after_fault {
            let request =
                ReadTimestamp { context_id: self.id, r#type: timestamp_type::QUEUED, timestamp: 0 };
            self.device
                .plain(Ioctl::CMDSTREAM_READTIMESTAMP_CTXTID, request)
                .map(|now| now.timestamp)
        } else {
            result
        };
        let timestamp = result.map_err(|error| match error.raw_os_error() {
            Some(libc::EDEADLK | libc::ENOENT) => lost(),
            _ => Stop::Refused(format!("the driver will not take the submission: {error}")),
        })?;
        if is_stamped {
            self.timestamps.add(recorded, timestamp);
        }
        let after_fault = self.has_faulted.take() || after_fault;
        Ok(Queued { timestamp: is_stamped.then_some(timestamp), after_fault })
    }

    pub fn wait(&self, timestamp: u32, limit: Duration) -> Result<(), Stop> {
        if self.is_destroyed {
            return Ok(());
        }
        match self.device.wait(self.id, timestamp, limit) {
            Err(error) if error.raw_os_error() == Some(libc::EPROTO) => self.has_faulted.set(true),
            Err(error) => return Err(failed_wait(&error, limit)),
            Ok(()) => {}
        }
        Ok(())
    }
}

/// A list's address, the size of each entry and their number.
fn list<T>(entries: &[T]) -> (u64, u32, u32) {
    match entries.len() {
        0 => (0, 0, 0),
        count => (pointer(entries), size_of::<T>() as u32, count as u32),
    }
}

fn lost() -> Stop {
    Stop::Failed("the GPU faulted, and the context was lost (EDEADLK)".into())
}

pub fn failed_wait(error: &io::Error, limit: Duration) -> Stop {
    match error.raw_os_error() {
        Some(libc::EDEADLK) => lost(),
        Some(libc::ETIMEDOUT | libc::ETIME | libc::EINTR) => {
            let limit = text::duration(limit.as_nanos() as u64);
            Stop::Failed(format!("the GPU hung: the wait timed out after {limit} (see --timeout)"))
        }
        _ => Stop::Failed(format!("a wait for the GPU failed: {error}")),
    }
}
