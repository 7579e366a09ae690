//! Syncobjs, timelines and sync files.

use std::cell::RefCell;
use std::rc::Rc;

use libc::{EINVAL, ETIME};

use crate::device::{Device, Shared};
use crate::ioctl::Call;
use crate::scheduler::Fence;
use crate::uapi::*;
use crate::{Result, kernel, require, sys};

const WAIT_ALL: u32 = 1;
const WAIT_FOR_SUBMIT: u32 = 2;
const WAIT_AVAILABLE: u32 = 4;

/// Points in the order that they were added. A binary syncobj has point 0, or none.
#[derive(Default)]
pub struct Syncobj(RefCell<Vec<(u64, Fence)>>);

impl Syncobj {
    pub fn set(&self, point: u64, fence: Fence) {
        let mut points = self.0.borrow_mut();
        if point == 0 {
            points.clear();
        }
        points.push((point, fence));
        kernel::announce();
    }

    /// What must finish for the point to be reached, if that has been submitted.
    pub fn fence(&self, point: u64) -> Option<Fence> {
        let points = self.0.borrow();
        let last = match point {
            0 => points.len().checked_sub(1)?,
            _ => points.iter().position(|(known, _)| *known >= point)?,
        };
        Some(points[..=last].iter().flat_map(|(_, fence)| fence).copied().collect())
    }
}

impl Device {
    /// A descriptor that becomes readable when the fence signals.
    pub fn sync_file(&mut self, fence: Fence) -> Result<i32> {
        let [near, far] = sys::socket_pair()?;
        self.sync_files.push((fence.clone(), sys::pid(), far));
        self.ring_sync_files();
        kernel::start_gpu();
        self.share(near, Shared::SyncFile(fence))
    }

    pub fn fence_of(&self, sync_file: i32) -> Result<Fence> {
        match self.behind(sync_file) {
            Ok(Shared::SyncFile(fence)) => Ok(fence),
            _ => Err(EINVAL),
        }
    }

    /// Signals those of this process's sync files whose time has come.
    pub fn ring_sync_files(&mut self) {
        let mut waiting = std::mem::take(&mut self.sync_files);
        waiting.retain(|(fence, pid, far)| {
            let due = *pid == sys::pid() && self.has_signalled(fence);
            if due {
                sys::ring(*far);
                sys::close(*far);
            }
            !due
        });
        self.sync_files = waiting;
    }
}

impl Call {
    fn syncobj(&mut self, handle: u32) -> Result<Rc<Syncobj>> {
        self.file().syncobjs.get(handle).cloned()
    }

    fn points(&mut self, handles: u64, points: u64, count: u32) -> Result<Vec<(Rc<Syncobj>, u64)>> {
        require(count != 0, EINVAL)?;
        let handles: Vec<u32> = sys::get_all(handles, count.into())?;
        let points =
            if points == 0 { vec![0; handles.len()] } else { sys::get_all(points, count.into())? };
        let found = handles.into_iter().zip(points);
        found.map(|(handle, point)| Ok((self.syncobj(handle)?, point))).collect()
    }

    pub fn create_syncobj(&mut self, args: &mut Pair) -> Result {
        require(args.value <= 1, EINVAL)?;
        let syncobj = Rc::new(Syncobj::default());
        if args.value == 1 {
            syncobj.set(0, Fence::new());
        }
        args.handle = self.file().syncobjs.add(syncobj);
        Ok(())
    }

    pub fn destroy_syncobj(&mut self, args: &mut Pair) -> Result {
        require(args.value == 0, EINVAL)?;
        self.file().syncobjs.remove(args.handle, EINVAL)
    }

    pub fn export_syncobj(&mut self, args: &mut Prime) -> Result {
        let syncobj = self.syncobj(args.handle)?;
        args.fd = match args.flags {
            0 => self.device.share(sys::marked_file(0, true)?, Shared::Syncobj(syncobj))?,
            1 => self.device.sync_file(syncobj.fence(0).ok_or(EINVAL)?)?,
            _ => return Err(EINVAL),
        };
        Ok(())
    }

    pub fn import_syncobj(&mut self, args: &mut Prime) -> Result {
        match (args.flags, self.device.behind(args.fd).map_err(|_| EINVAL)?) {
            (0, Shared::Syncobj(syncobj)) => args.handle = self.file().syncobjs.add(syncobj),
            (1, Shared::SyncFile(fence)) => self.syncobj(args.handle)?.set(0, fence),
            _ => return Err(EINVAL),
        }
        Ok(())
    }

    pub fn wait_syncobjs(&mut self, args: &mut SyncWait) -> Result {
        let SyncWait { handles, deadline, count, flags, first, pad } = *args;
        require(flags & WAIT_AVAILABLE == 0, EINVAL)?;
        let mut wait = TimelineWait { handles, points: 0, deadline, count, flags, first, pad };
        self.wait_timelines(&mut wait).map(|()| args.first = wait.first)
    }

    pub fn wait_timelines(&mut self, args: &mut TimelineWait) -> Result {
        let flags = args.flags;
        require(flags < 16, EINVAL)?;
        let points = self.points(args.handles, args.points, args.count)?;
        let submitted = points.iter().all(|(syncobj, point)| syncobj.fence(*point).is_some());
        require(submitted || flags & (WAIT_FOR_SUBMIT | WAIT_AVAILABLE) != 0, EINVAL)?;
        let first = self.device.wait(args.deadline.max(0) as u64, |device| {
            let reached = |(syncobj, point): &(Rc<Syncobj>, u64)| {
                let done = |fence| flags & WAIT_AVAILABLE != 0 || device.has_signalled(&fence);
                syncobj.fence(*point).is_some_and(done)
            };
            let enough = flags & WAIT_ALL == 0 || points.iter().all(reached);
            points.iter().position(reached).filter(|_| enough)
        });
        first.map(|first| args.first = first as u32).ok_or(ETIME)
    }

    pub fn reset_syncobjs(&mut self, args: &mut SyncArray) -> Result {
        let points = self.points(args.handles, 0, args.count)?;
        points.iter().for_each(|(syncobj, _)| syncobj.0.borrow_mut().clear());
        Ok(())
    }

    pub fn signal_syncobjs(&mut self, args: &mut SyncArray) -> Result {
        let SyncArray { handles, count, pad: flags } = *args;
        self.signal_timelines(&mut TimelineArray { handles, points: 0, count, flags })
    }

    pub fn signal_timelines(&mut self, args: &mut TimelineArray) -> Result {
        require(args.flags == 0, EINVAL)?;
        let points = self.points(args.handles, args.points, args.count)?;
        points.iter().for_each(|(syncobj, point)| syncobj.set(*point, Fence::new()));
        Ok(())
    }

    pub fn query_timelines(&mut self, args: &mut TimelineArray) -> Result {
        let timelines = self.points(args.handles, 0, args.count)?;
        let counts = |fence: &Fence| args.flags & 1 != 0 || self.device.has_signalled(fence);
        let reached = timelines.iter().map(|(syncobj, _)| {
            let points = syncobj.0.borrow();
            points.iter().take_while(|(_, fence)| counts(fence)).last().map_or(0, |last| last.0)
        });
        sys::put(args.points, &reached.collect::<Vec<u64>>()[..])
    }

    pub fn transfer(&mut self, args: &mut SyncTransfer) -> Result {
        let fence = self.syncobj(args.from)?.fence(args.from_point).ok_or(EINVAL)?;
        self.syncobj(args.to).map(|syncobj| syncobj.set(args.to_point, fence))
    }
}
