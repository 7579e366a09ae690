//! Shared virtual memory, which a replay gets at other addresses than the program did.
//!
//! An aligned word that points into a live allocation is taken to be a pointer wherever it is. It is
//! moved on its way to the device, and moved back before a result is compared.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::event::Event;
use super::host::Window;
use super::pass::{Job, Pass, Stop};
use super::views::{Kind, View};
use super::waits::PATIENTLY;
use crate::api::ask::{Api, input};
use crate::api::geometry::{Arguments, Region};
use crate::api::names::*;
use crate::api::{Class, Id, Role};
use crate::model::{Call, Object};

struct Allocation {
    recorded: u64,
    real: u64,
    size: u64,
    serial: u64,
    is_usm: bool,
    /// Whether its address has been put where a kernel could find it.
    escaped: Cell<bool>,
}

/// One process's allocations, by recorded address and by real address.
#[derive(Default)]
struct Space([BTreeMap<u64, Rc<Allocation>>; 2]);

#[derive(Default)]
pub(super) struct Allocations(HashMap<u32, Space>);

#[derive(Clone, Copy)]
pub(super) struct Pointers<'a>(Option<&'a Space>);

impl Allocations {
    pub fn of(&self, process: u32) -> Pointers<'_> {
        Pointers(self.0.get(&process).filter(|space| !space.0[0].is_empty()))
    }

    pub fn escaped(&self) -> impl Iterator<Item = u64> {
        self.0
            .values()
            .flat_map(|space| space.0[0].values())
            .filter(|allocation| allocation.escaped.get())
            .map(|allocation| allocation.serial)
    }
}

impl<'a> Pointers<'a> {
    /// Moves nothing.
    pub const NONE: Self = Pointers(None);

    /// The allocation that holds `address` on one side, and the offset in it.
    fn find(self, side: usize, address: u64) -> Option<(&'a Allocation, u64)> {
        let (start, allocation) = self.0?.0[side].range(..=address).next_back()?;
        Some((&**allocation, address - start))
            .filter(|(allocation, offset)| *offset <= allocation.size)
    }

    pub fn real(self, recorded: u64) -> Option<u64> {
        self.find(0, recorded).map(|(allocation, offset)| allocation.real + offset)
    }

    /// Moves the pointers in bytes that are bound for `address`.
    pub fn to_real(self, bytes: &mut [u8], address: u64) {
        self.relocate(0, bytes, address, |allocation| {
            allocation.escaped.set(true);
            allocation.real
        });
    }

    pub fn to_recorded(self, bytes: &mut [u8], address: u64) {
        self.relocate(1, bytes, address, |allocation| allocation.recorded);
    }

    fn relocate(
        self,
        side: usize,
        bytes: &mut [u8],
        address: u64,
        to: impl Fn(&Allocation) -> u64,
    ) {
        let Some(map) = self.0.map(|space| &space.0[side]) else { return };
        let (Some((low, _)), Some((high, last))) = (map.first_key_value(), map.last_key_value())
        else {
            return;
        };
        let aligned = bytes.get_mut((address.wrapping_neg() % 8) as usize..).unwrap_or_default();
        for word in aligned.as_chunks_mut::<8>().0 {
            let value = Some(u64::from_le_bytes(*word))
                .filter(|value| (*low..=high + last.size).contains(value));
            if let Some((allocation, offset)) = value.and_then(|value| self.find(side, value)) {
                *word = (to(allocation) + offset).to_le_bytes();
            }
        }
    }
}

/// A driver takes the size of an SVM command on trust.
pub(super) fn check_ranges(call: &Call) -> Result<(), Stop> {
    for (index, _) in call
        .signature
        .params
        .iter()
        .enumerate()
        .filter(|(_, param)| matches!(param.role, Role::Svm | Role::SvmTarget))
    {
        let room = call
            .object(index)
            .and_then(|object| Some(object.memory()?.size - (call.words[index] - object.handle)));
        if room.is_some_and(|room| call.named("size") > room) {
            return Err(Stop::Cannot("it reaches past the end of its SVM allocation".into()));
        }
    }
    Ok(())
}

impl Pass<'_> {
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
        let allocation = Rc::new(Allocation {
            recorded: recorded.start,
            real: region.start,
            size,
            serial: object.serial,
            is_usm,
            escaped: false.into(),
        });
        let Space([by_recorded, by_real]) = self.allocations.0.entry(call.process()).or_default();
        by_recorded.insert(recorded.start, allocation.clone());
        by_real
            .retain(|_, old| old.real + old.size <= region.start || region.span().end <= old.real);
        by_real.insert(region.start, allocation);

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
                    super::writers::Span::of(object, None),
                    window,
                    recorded,
                ),
            );
        } else if let Some((fill, (platform, queue))) = self
            .checks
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
        self.writers.forget(object.serial);
        // Its real address stays known until it is reused, since memory may still hold pointers to it.
        self.allocations.0.get_mut(&object.process)?.0[0].remove(&object.handle)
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
