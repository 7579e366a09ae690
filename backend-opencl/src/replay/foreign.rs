//! Stands in for GL and for native kernels, with plain memory that gets what they put there.

use std::ops::Range;
use std::rc::Rc;

use gputape_core::content::BLOCK_LEN;
use gputape_core::record::Data;
use gputape_tape::{MissingContents, Record};
use zerocopy::IntoBytes;

use super::commands::queue_of;
use super::event::Event;
use super::host::{HostMemory, PAGE, Window, runs};
use super::issue::Issue;
use super::library::Platform;
use super::pass::{Job, Pass, Stop};
use super::survey::Effect;
use super::transfers::Read;
use crate::api::ask::{self, Api, input};
use crate::api::geometry::Region;
use crate::api::names::*;
use crate::api::{Class, Id, Op, Role};
use crate::model::Object;
use crate::model::Span;
use gputape_engine::Subject;

/// Commands of our own that run one after the other, on the queue of the call that they stand for.
struct Chain {
    platform: &'static Platform,
    queue: u64,
    last: Event,
}

impl Chain {
    /// # Safety
    /// The arguments between the queue and the wait list are valid until the command is complete.
    unsafe fn then(&mut self, id: Id, args: &[u64]) -> Result<(), Stop> {
        let args = [&[self.queue], args, &[1, input(&self.last.handle)]].concat();
        // SAFETY: the caller's promise.
        self.last = unsafe { Event::enqueue(self.platform, id, &args) }.map_err(failed)?;
        Ok(())
    }

    /// Moves all of an object to or from a packed window of its size.
    ///
    /// # Safety
    /// The object is live, and the window is kept until the command is complete.
    unsafe fn transfer(
        &mut self,
        object: &Object,
        handle: u64,
        window: &Window,
        write: bool,
    ) -> Result<(), Stop> {
        let Region { start, .. } = *window.region();
        let [buffer, image] = if write {
            [Id::clEnqueueWriteBuffer, Id::clEnqueueWriteImage]
        } else {
            [Id::clEnqueueReadBuffer, Id::clEnqueueReadImage]
        };
        // SAFETY: the caller's promise.
        unsafe {
            match object.memory().and_then(|memory| memory.image) {
                Some((desc, _)) => self.then(
                    image,
                    &[handle, 0, input(&[0u64; 3]), input(&desc.extent()), 0, 0, start],
                ),
                None => self.then(buffer, &[handle, 0, 0, window.region().size(), start]),
            }
        }
    }
}

fn failed(status: i64) -> Stop {
    Stop::Cannot(format!("a command that stands in for it failed with status {status}"))
}

/// Packed memory of the size that this driver gives an object.
fn staging(platform: &Platform, object: &Object, handle: u64) -> Result<Window, Stop> {
    let memory = object.memory().ok_or(Stop::Orphan)?;
    let region = match memory.image {
        // SAFETY: the handle is the image's live twin.
        Some((image, _)) => unsafe { ask::image_kind(platform, handle) }
            .and_then(|kind| kind.region(0, image.extent(), 0, 0)),
        None => Region::linear(0, memory.size),
    };
    let window = region.and_then(|region| {
        let memory = Rc::new(HostMemory::new(region.size(), 0, PAGE)?);
        Window::onto(&memory, region.at(memory.start))
    });
    window.ok_or_else(Stop::too_large)
}

impl Pass<'_> {
    /// Makes a plain object for one of GL's, or a complete event for one of its fences.
    pub fn import(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let object = call.created().first().filter(|_| call.succeeded()).ok_or(Stop::Pointless)?;
        let image = object.memory().and_then(|memory| memory.image);
        let id = match object.class {
            Class::Event => Id::clCreateUserEvent,
            _ if image.is_some() => Id::clCreateImage,
            _ => Id::clCreateBuffer,
        };
        let mut issue =
            Issue::new(id.signature(), call, self.contents(), self.allocations.of(call.process()))?;
        // SAFETY: a size and two descriptions that hold no handle.
        unsafe {
            issue.set("size", object.memory().map_or(0, |memory| memory.size));
            if let Some((mut desc, format)) = image {
                // A texture buffer's own buffer is not an OpenCL object.
                if i64::from(desc.image_type) == CL_MEM_OBJECT_IMAGE1D_BUFFER {
                    desc.image_type = CL_MEM_OBJECT_IMAGE1D as u32;
                }
                issue.set_array("image_desc", desc.as_bytes());
                issue.set_array("image_format", format.as_bytes());
            }
        }
        let status = self.run_issue(job, &mut issue);
        if object.class == Class::Event && status == CL_SUCCESS {
            // SAFETY: the event has just been made.
            unsafe {
                job.platform().call(Id::clSetUserEventStatus, &[issue.result, CL_COMPLETE as u64])
            };
        }
        if object.class == Class::Mem {
            self.transfers.imported.insert(object.serial);
        }
        Ok(status)
    }

    /// An acquire, a release or a native kernel becomes copies between two markers.
    pub fn foreign_command(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        if !call.succeeded() {
            return Err(Stop::Pointless);
        }
        let mut marker = self.marker_for(job)?;
        let (platform, queue) = (job.platform(), queue_of(call)?);
        let waits = marker.signature.find(Role::Waits).map_or(&[][..], |index| marker.list(index));
        // SAFETY: these are the call's own queue and events.
        let last = unsafe { Event::marker(platform, queue, waits) }.map_err(failed)?;
        let mut chain = Chain { platform, queue, last };
        let list = call
            .signature
            .params
            .iter()
            .position(|param| matches!(param.role, Role::Objects(Class::Mem, _)))
            .unwrap_or(0);
        let handles: Vec<_> = ask::words(&self.contents().list(call.data(list))?).collect();
        for &effect in self.survey.effects.get(&job.ticket()).into_iter().flatten() {
            let object = handles
                .get(effect.index)
                .and_then(|&handle| call.find(handle))
                .ok_or(Stop::Orphan)?;
            let handle = object
                .twin
                .get()
                .filter(|_| object.class == Class::Mem)
                .ok_or(Stop::Orphan)?
                .handle;
            match call.signature.op {
                Op::Native => self.restore(job, &mut chain, object, handle, effect)?,
                Op::GiveBack => self.peek(job, &mut chain, object, handle, effect)?,
                _ => self.upload(job, &mut chain, object, handle, effect.after)?,
            }
            if call.signature.op == Op::Acquire {
                self.histories.host(Span::of(object, None), true);
            }
        }
        // SAFETY: the event is live until the marker has been queued.
        unsafe { marker.set_array("event_wait_list", chain.last.handle.as_bytes()) };
        Ok(self.enqueue(job, &mut marker, false).0)
    }

    /// Fills `handle`, which has the size and shape of `object`, from the tape.
    fn upload(
        &mut self,
        job: Job,
        chain: &mut Chain,
        object: &Object,
        handle: u64,
        data: Data,
    ) -> Result<(), Stop> {
        let window = staging(chain.platform, object, handle)?;
        window.fill(self.contents(), data, self.allocations.of(job.call.process()))?;
        // SAFETY: the window is held until the write is complete.
        unsafe { chain.transfer(object, handle, &window, true) }?;
        self.waits.hold(chain.last.clone(), Some(window));
        Ok(())
    }

    /// Reads `handle` for [`Pass::effect_seen`] to check.
    fn peek(
        &mut self,
        job: Job,
        chain: &mut Chain,
        object: &Object,
        handle: u64,
        effect: Effect,
    ) -> Result<(), Stop> {
        let window = staging(chain.platform, object, handle)?;
        // SAFETY: the window is kept with the read's event.
        unsafe { chain.transfer(object, handle, &window, false) }?;
        let subject = Subject {
            history: self.histories.of(object, &Span::of(object, None), true),
            is_unseen: job.call.signature.op == Op::Native,
            ..job.call.subject(Some(object))
        };
        let subject = (subject, job.call.process());
        self.transfers.peeks.insert(
            (job.ticket(), effect.index),
            Read { window, event: Some(chain.last.clone()), subject },
        );
        Ok(())
    }

    /// Repeats a native kernel's changes through a buffer of our own, since the host may have no
    /// access to the program's.
    fn restore(
        &mut self,
        job: Job,
        chain: &mut Chain,
        object: &Object,
        handle: u64,
        effect: Effect,
    ) -> Result<(), Stop> {
        let size =
            object.memory().filter(|memory| memory.image.is_none()).ok_or(Stop::Orphan)?.size;
        let context = object
            .owner(Class::Context)
            .and_then(|context| context.twin.get())
            .ok_or(Stop::Orphan)?;
        // SAFETY: the context is live, and no pointer is passed.
        let spare = unsafe { chain.platform.call(Id::clCreateBuffer, &[context.handle, 0, size]) }
            .filter(|&spare| spare != 0)
            .ok_or_else(Stop::too_large)?;
        let span = Span::of(object, None);
        let changed = if self.histories.by_device(&span) {
            // SAFETY: both buffers have that size.
            unsafe { chain.then(Id::clEnqueueCopyBuffer, &[handle, spare, 0, 0, size]) }?;
            self.peek(job, chain, object, spare, effect)?;
            self.changes(effect)?
        } else {
            self.histories.host(span, true);
            vec![0..size; 1]
        };
        self.upload(job, chain, object, spare, effect.after)?;
        for run in changed {
            // SAFETY: the upload has shown that the contents, and so the run, have the buffers' size.
            unsafe {
                chain.then(
                    Id::clEnqueueCopyBuffer,
                    &[spare, handle, run.start, run.start, run.end - run.start],
                )
            }?;
        }
        // SAFETY: the buffer is ours, and the driver keeps it for the commands that use it.
        unsafe { chain.platform.call(Id::clReleaseMemObject, &[spare]) };
        Ok(())
    }

    fn changes(
        &self,
        Effect { before, after, .. }: Effect,
    ) -> Result<Vec<Range<u64>>, MissingContents> {
        let (contents, mut changed) = (self.contents(), Vec::new());
        for index in 0..after.len().div_ceil(BLOCK_LEN as u64) {
            if contents.leaf(before, index)? != contents.leaf(after, index)? {
                let (old, new) = (contents.block(before, index)?, contents.block(after, index)?);
                let start = index * BLOCK_LEN as u64;
                let found = runs(new.len(), |word| old.get(word.clone()) != new.get(word));
                changed.extend(
                    found.into_iter().map(|run| start + run.start as u64..start + run.end as u64),
                );
            }
        }
        Ok(changed)
    }

    /// The tape has reached the point where GL or a native kernel had seen this memory.
    pub fn effect_seen(&mut self, ticket: u64, note: &Record) -> Result<(), MissingContents> {
        let Some(read) = self.transfers.peeks.remove(&(ticket, note.word(1) as usize)) else {
            return Ok(());
        };
        let seen =
            Some(note.data(2)).filter(|before| *before != Data::Null).unwrap_or(note.data(3));
        self.finish_read(read, note.stamp.ticket, seen)
    }
}
