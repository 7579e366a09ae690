//! The birth and death of memory objects and SVM allocations.

use alloc::sync::Arc;
use alloc::vec::Vec;

use gputape_core::record::Data;

use super::call::Call;
use super::imports::{self, Found};
use super::shadow::{self, Memory};
use super::views::{self, Kind, View};
use super::{keeps_contents, pending, transfers};
use crate::api::ask;
use crate::api::geometry::{Arguments, Region};
use crate::api::info::{CL_IMAGE_ELEMENT_SIZE, EXTERNAL_MEMORY};
use crate::api::names::*;
use crate::api::{Class, Id, Op, Returns, Role};

/// Runs after a call that made or retained an object has succeeded.
#[inline]
pub(super) fn after(call: &mut Call) {
    match call.signature.op {
        Op::Retain
            if shadow::has_memories()
                && call.signature.params[0].role == Role::Object(Class::Mem) =>
        {
            shadow::with(|shadow| {
                shadow.memories.get_mut(&call.args[0]).map(|memory| memory.references += 1)
            });
        }
        Op::SvmAlloc => allocation(call),
        _ if call.signature.returns == Returns::New(Class::Mem) => memory(call),
        _ => {}
    }
}

fn memory(call: &mut Call) {
    let handle = call.result;
    let flags = call.memory_flags();
    let image = call.image_desc();
    let mut parent = image.map_or(0, |image| image.parent);
    match call.signature.op {
        Op::SubBuffer => parent = call.args[0],
        Op::Memory if image.is_none() => super::addresses::created(call),
        // SAFETY: the object has just been made.
        Op::Import => call.details = unsafe { ask::describe_memory(&call.api, handle) }.0,
        _ => {}
    }
    let properties =
        call.signature.find(Role::Properties).filter(|_| call.signature.op == Op::Memory);
    if properties
        .is_some_and(|index| call.list(index).step_by(2).any(|key| EXTERNAL_MEMORY.contains(&key)))
    {
        super::unreplayable(
            call.thread,
            "the contents of memory imported with cl_khr_external_memory",
        );
    }
    // The handle may be that of an object which was released while it was mapped.
    if shadow::has_views() {
        close_views(handle);
    }
    let host = if call.with_role(Role::Host) != 0 { host_memory(call) } else { None };
    let shares = host.is_some() && flags & CL_MEM_USE_HOST_PTR != 0 && keeps_contents();
    let in_svm = host
        .as_ref()
        .filter(|_| shares)
        .and_then(|host| shadow::with(|shadow| shadow.allocation(host.0.start)));
    if parent != 0 || shares {
        shadow::with(|shadow| {
            let root =
                in_svm.unwrap_or_else(|| if parent == 0 { handle } else { shadow.root(parent) });
            shadow.memories.modify(parent, |parent| parent.references += 1);
            shadow.memories.insert(handle, Memory { root, parent, references: 1 });
        });
    }
    let Some((region, mapping)) = host.filter(|_| in_svm.is_none()) else { return };
    call.contents = transfers::source_contents(call, &region, true);
    if shares {
        let device_writes = flags & CL_MEM_READ_ONLY == 0;
        let view = View {
            ticket: call.ticket,
            root: handle,
            region,
            kind: Kind::HostPointer,
            host_writes: true,
            device_writes,
            _mapping: mapping,
            state: Default::default(),
        };
        view.register().open(Some(call.contents));
    }
}

/// The program's memory that a new object starts from.
fn host_memory(call: &mut Call) -> Option<Found> {
    let region = match call.image_desc() {
        None => Region::linear(0, call.named("size")),
        Some(image) => {
            // SAFETY: the image has just been made.
            let element_size = unsafe { ask::image_kind(&call.api, call.result) }?.element_size;
            let mut details = ask::Answers::default();
            details.push(CL_IMAGE_ELEMENT_SIZE, &element_size.to_le_bytes());
            call.details = details.0;
            image.region(0, element_size)
        }
    };
    let (pointer, flags) = (call.with_role(Role::Host), call.memory_flags());
    let found = match region {
        _ if call.signature.id == Id::clImportMemoryARM => imports::arm(call),
        Some(region) if flags & CL_MEM_EXT_HOST_PTR_QCOM != 0 => {
            imports::qualcomm(call, pointer, region)
        }
        region => region.map(|region| (region.at(pointer), None)),
    };
    // A driver accepts a pointer that it is only to use later without having read it.
    let is_readable =
        |region: &Region| call.peek(region.start, region.span().end - region.start).is_some();
    let found = found.filter(|(region, _)| flags & CL_MEM_USE_HOST_PTR == 0 || is_readable(region));
    if found.is_none() {
        call.contents = Data::Unreadable(0);
        super::unreplayable(
            call.thread,
            "the contents of a memory object whose host memory cannot be read, such as a protected or Android buffer",
        );
    }
    found
}

fn allocation(call: &Call) {
    let Some(region) = Region::linear(call.result, call.named("size")) else { return };
    shadow::with(|shadow| shadow.allocations.insert(region.start, region.span().end));
    let is_fine_grained = match call.signature.id {
        Id::clSVMAlloc => call.named("flags") as i64 & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0,
        id => id != Id::clDeviceMemAllocINTEL,
    };
    if is_fine_grained && keeps_contents() {
        let view = View {
            ticket: call.ticket,
            root: region.start,
            region,
            kind: Kind::FineGrained,
            host_writes: true,
            device_writes: true,
            _mapping: None,
            state: Default::default(),
        };
        view.allocated();
        view.register().open(None);
    }
}

fn close_views(root: u64) {
    let views: Vec<Arc<View>> = shadow::with(|shadow| shadow.views_of(root).cloned().collect());
    for view in views {
        view.close();
    }
}

/// Stops reading a host pointer before the release that lets the program free it.
#[inline]
pub(super) fn before_release(call: &Call) {
    if !shadow::has_memories() || call.signature.params[0].role != Role::Object(Class::Mem) {
        return;
    }
    let mut handle = call.args[0];
    while let Some(memory) = shadow::with(|shadow| {
        let memory = shadow.memories.get_mut(&handle)?;
        memory.references -= 1;
        (memory.references == 0).then(|| shadow.memories.remove(&handle))?
    }) {
        if memory.root == handle {
            pending::settle(call.thread, call.api, false);
            close_views(handle);
        }
        handle = memory.parent;
    }
}

/// Stops reading SVM before it is freed.
pub(super) fn before_free(call: &Call) {
    views::before_wait(call.thread, false);
    pending::settle(call.thread, call.api, true);
    let pointers: Vec<u64> = match call.signature.id {
        // The program's callback does the freeing, with a call of its own.
        Id::clEnqueueSVMFree if call.named("pfn_free_func") != 0 => return,
        Id::clEnqueueSVMFree => call.list(2).collect(),
        _ => alloc::vec![call.args[1]],
    };
    for pointer in pointers {
        if shadow::with(|shadow| shadow.allocations.remove(&pointer)).is_some() {
            close_views(pointer);
        }
    }
}
