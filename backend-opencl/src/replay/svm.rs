//! Allocates and frees shared virtual memory.

use std::rc::Rc;

use super::event::Event;
use super::host::Window;
use super::pass::{Job, Pass, Stop};
use super::pointers::Allocation;
use super::views::{Kind, View};
use super::waits::PATIENTLY;
use crate::api::ask::{Api, input, words};
use crate::api::geometry::{Arguments, Region};
use crate::api::names::*;
use crate::api::{Class, Id, Op, Role};
use crate::model::{Call, Object};

impl Pass<'_> {
    /// A driver takes the size of an SVM command on trust.
    pub fn check_ranges(&self, call: &Call) -> Result<(), Stop> {
        let mut ranges = Vec::new();
        for (index, param) in call.signature.params.iter().enumerate() {
            // The host's side of a copy gets memory of its own.
            let is_host = call.signature.op == Op::SvmCopy && call.object(index).is_none();
            match param.role {
                Role::Svm | Role::SvmTarget if !is_host => {
                    ranges.push((call.words[index], call.named("size")))
                }
                Role::SvmList(_) => {
                    let [pointers, sizes] =
                        [param.name, "sizes"].map(|name| call.bytes(name, self.contents()));
                    ranges.extend(words(&pointers).zip(words(&sizes)));
                }
                _ => {}
            }
        }
        // On a damaged tape, the model's allocation need not be the one that the driver gets.
        let is_past = |(pointer, size): (u64, u64)| {
            let in_model = |object: &Rc<Object>| {
                object.memory()?.size.checked_sub(pointer.wrapping_sub(object.handle))
            };
            let real = self.allocations.of(call.process()).room(pointer);
            [call.find(pointer).and_then(in_model), real].iter().flatten().any(|&room| size > room)
        };
        if ranges.into_iter().any(is_past) {
            return Err(Stop::Cannot("it reaches past the end of its SVM allocation".into()));
        }
        Ok(())
    }

    pub fn allocate(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let mut issue = self.issue(job)?;
        let status = self.run_issue(job, &mut issue);
        let (Some(object), CL_SUCCESS) = (call.created().first(), status) else {
            return Ok(status);
        };
        let size = call.named("size");
        let (region, recorded) = Region::linear(issue.result, size)
            .zip(Region::linear(object.handle, size))
            .ok_or_else(Stop::too_large)?;
        let is_usm = call.signature.id != Id::clSVMAlloc;
        self.allocations.space(call.process()).add(
            recorded.start,
            region.start,
            size,
            object.serial,
            is_usm,
        );

        let is_fine_grained = if is_usm {
            call.signature.id != Id::clDeviceMemAllocINTEL
        } else {
            call.named("flags") as i64 & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0
        };
        if is_fine_grained {
            // SAFETY: the host can reach the allocation, and its view is dropped before it is freed.
            let window = unsafe { Window::from_driver(region) };
            let kind =
                Kind::FineGrained { atomics: call.named("flags") as i64 & CL_MEM_SVM_ATOMICS != 0 };
            self.views.insert(
                job.ticket(),
                View::new(
                    job,
                    kind,
                    object,
                    crate::model::Span::of(object, None),
                    window,
                    recorded,
                ),
            );
        } else if let Some((fill, (platform, queue))) = self
            .how
            .conditions
            .fill
            .and_then(|fill| Some((fill, self.waits.private_queue(self.targets, object)?)))
        {
            let id = if is_usm { Id::clEnqueueMemFillINTEL } else { Id::clEnqueueSVMMemFill };
            // SAFETY: the range is the allocation's, and the pattern is copied by the call.
            let _ = unsafe {
                Event::enqueue(platform, id, &[queue, region.start, input(&fill), 1, size, 0, 0])
            }
            .map(|filled| filled.wait());
        }
        Ok(status)
    }

    pub fn free(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        if call.named("pfn_free_func") != 0 && call.succeeded() {
            // The program's callback frees the memory, with calls that are on the tape.
            let mut marker = self.marker_for(job)?;
            let (status, event) = self.enqueue(job, &mut marker, true);
            self.waits.for_callback.extend(event.map(|event| (job.ticket(), event)));
            return Ok(status);
        }
        let is_queued = call.signature.id == Id::clEnqueueSVMFree;
        if !is_queued
            && call.words[1] != 0
            && call.freed().all(|object| object.twin.get().is_none())
        {
            return Err(Stop::Pointless);
        }
        let mut issue = self.issue(job)?;
        if !call.succeeded() {
            return Ok(issue.run(job.platform()));
        }
        for object in call.freed() {
            self.forget_allocation(object);
        }
        if !is_queued {
            // The program may have been relying on luck for its kernels to be over by now.
            self.waits.drain(Some(PATIENTLY));
        }
        Ok(self.enqueue(job, &mut issue, false).0)
    }

    fn forget_allocation(&mut self, object: &Object) -> Option<Rc<Allocation>> {
        self.views.retain(|_, view| view.span().root != object.serial);
        self.histories.forget(object.serial);
        self.allocations.space(object.process).remove(object.handle)
    }

    /// Frees an allocation that the program never did.
    pub fn free_allocation(&mut self, object: &Object) {
        let context = object
            .owner(Class::Context)
            .filter(|context| context.references.get() != 0)
            .and_then(|context| context.twin.get());
        if let (Some(allocation), Some(context)) = (self.forget_allocation(object), context) {
            let id = if allocation.is_usm { Id::clMemBlockingFreeINTEL } else { Id::clSVMFree };
            // SAFETY: the context is held, and no command is running.
            unsafe {
                self.targets[context.target]
                    .device
                    .platform
                    .call(id, &[context.handle, allocation.real])
            };
        }
    }
}
