//! Commands that move bytes between the program and the device: reads, writes, copies and maps.
//!
//! Memory is read only after the driver has accepted the call, which vouches for the range.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use gputape_core::record::Data;
use gputape_runtime::{Keep, Source};

use super::call::Call;
use super::hooks::Work;
use super::pending::{self, Pending};
use super::views::{Kind, Touch, View};
use super::{foreign, keeps_contents, shadow, times};
use crate::api::ask::{self, Api};
use crate::api::geometry::{Arguments, Region};
use crate::api::names::*;
use crate::api::schema::Writer;
use crate::api::{Area, Id, Op, Role};

/// Whether we have to know when the command completes.
pub(super) fn needs_event(call: &Call, work: &Work) -> bool {
    let needed = match call.signature.op {
        Op::Read(_) | Op::Map(_) | Op::SvmCopy | Op::Acquire => true,
        Op::Write(_) => shadow::has_unset_user_events(),
        _ => false,
    };
    (needed || !work.touches.is_empty()) && call.with_role(Role::Blocking) == 0 && keeps_contents()
        || times::is_timed(call)
}

#[inline]
pub(super) fn after_command(call: &mut Call, touches: Vec<Touch>) {
    let is_plain = matches!(call.signature.op, Op::Launch | Op::Command | Op::Commands);
    if !is_plain || !touches.is_empty() || times::is_timed(call) {
        follow(call, touches);
    }
}

fn follow(call: &mut Call, touches: Vec<Touch>) {
    let blocking = call.with_role(Role::Blocking) != 0;
    let is_timed = times::is_timed(call);
    let mut command = Pending { ticket: call.ticket, touches, is_timed, ..Pending::default() };
    if !call.succeeded() {
        command.touches.drain(..).for_each(|touch| touch.cancel());
    } else {
        describe(call, &mut command, blocking);
    }
    if blocking {
        command.take(call.thread, true, true);
        if is_timed {
            Pending { ticket: call.ticket, is_timed, ..Pending::default() }.keep(call);
        }
        pending::settle(call.thread, call.api, true);
    } else if command.is_needed() {
        command.keep(call);
    } else if let Some((event, false)) = call.event() {
        // SAFETY: the event is ours alone.
        unsafe { call.api.call(Id::clReleaseEvent, &[event]) };
    }
}

fn describe(call: &mut Call, command: &mut Pending, blocking: bool) {
    // SAFETY: the driver has accepted the second argument as an image.
    let image = || unsafe { ask::image_kind(&call.api, call.args[1]) };
    let region = |role| call.host_region(call.with_role(role), image);
    let host = |role| {
        region(role)
            .filter(|region| shadow::with(|shadow| shadow.allocation(region.start)).is_none())
    };
    let (source, target) = match call.signature.op {
        Op::Write(_) => (Some(region(Role::Host)), None),
        Op::Read(_) => (None, Some(region(Role::Host))),
        Op::SvmCopy => (host(Role::Svm).map(Some), host(Role::SvmTarget).map(Some)),
        Op::Map(area) if keeps_contents() => return map(call, area, command),
        Op::Acquire if keeps_contents() => return foreign::after_acquire(call),
        _ => return,
    };
    if source == Some(None) || target == Some(None) {
        super::unreplayable(call.thread, "a transfer whose rows overlap in the program's memory");
    }
    if let Some(source) = source.flatten() {
        upload(call, source, command, blocking);
    }
    if let Some(target) = target.flatten().filter(|_| keeps_contents()) {
        for earlier in pending::reads_into(&target) {
            let Some(read) = &earlier.read else { continue };
            if target.covers(read) {
                shadow::with(|shadow| shadow.pending.forget_read(&earlier));
            }
            if earlier.precedes(call.args[0]) && target.covers(read) {
                earlier.overwritten.store(true, Relaxed);
            } else {
                earlier.overlapped_by.lock().push(call.ticket);
                pending::depends(call.thread, (call.ticket, &target), (earlier.ticket, read));
            }
        }
        command.read = Some(target);
        refreshes(call, &target, command);
    }
}

/// The bytes of a region that the program has just handed to the driver.
pub(super) fn source_contents(call: &Call, region: &Region, steady: bool) -> Data<'static> {
    // SAFETY: the driver has accepted the region as one that it may read.
    let copy = |offset, block: &mut [u8]| unsafe { region.read(offset, block) };
    let source = match region.size() {
        len if !keeps_contents() || super::window::is_shut() => return Data::Omitted(len),
        // SAFETY: as above, and the program may not change it while the driver has it.
        len if steady && region.is_packed() && len != 0 => Source::Steady(unsafe {
            core::slice::from_raw_parts(region.start as *const u8, len as usize)
        }),
        len => Source::Copied(len, &copy),
    };
    call.thread.contents(source, Keep::Bytes)
}

/// Records an upload's bytes, and where those will come from that are not there yet.
fn upload(call: &mut Call, source: Region, command: &mut Pending, blocking: bool) {
    let depends = |on: u64, region: &Region| {
        pending::depends(call.thread, (call.ticket, &source), (on, region))
    };
    let covers = |region: &Region| region.covers(&source);
    let mut reads = pending::reads_into(&source);
    // A read that a later one covers contributes nothing.
    if let Some(last) = reads.iter().rposition(|read| read.read.as_ref().is_some_and(covers)) {
        reads.drain(..last);
    }
    reads.iter().for_each(|read| read.read.iter().for_each(|region| depends(read.ticket, region)));
    let mut steady = reads.is_empty();
    if steady && shadow::has_views() && shadow::has_pending() {
        let around: Vec<_> = shadow::with(|shadow| {
            shadow.views.values().filter(|view| covers(&view.region)).cloned().collect()
        });
        if let Some(view) = around.iter().find(|view| view.is_filling()) {
            depends(view.ticket, &view.region);
            steady = false;
        }
    }
    call.contents = source_contents(call, &source, steady);
    if steady && !blocking && keeps_contents() && shadow::has_unset_user_events() {
        command.upload = Some((source, call.contents.into()));
    }
}

/// A read or a map may be how a driver brings the program's copy of a host pointer up to date.
fn refreshes(call: &Call, target: &Region, command: &mut Pending) {
    if shadow::has_views() && shadow::ZERO_COPY.load(Relaxed) {
        let views: Vec<_> =
            shadow::with(|shadow| shadow.views_of(shadow.root(call.args[1])).cloned().collect());
        let refreshed = views
            .iter()
            .filter(|view| view.kind == Kind::HostPointer && view.region.overlaps(target));
        command.touches.extend(refreshed.map(|view| view.follow(Some(Writer::Driver))));
    }
}

fn map(call: &Call, area: Area, command: &mut Pending) {
    let (object, region) = match area {
        Area::Svm => (0, Region::linear(call.with_role(Role::Svm), call.named("size"))),
        Area::Image => (call.args[1], mapped_image(call)),
        _ => (call.args[1], Region::linear(call.result, call.named("size"))),
    };
    let Some(region) = region else {
        return super::unreplayable(call.thread, "a map whose pitches make no sense");
    };
    refreshes(call, &region, command);
    let (root, is_fine_grained) = shadow::with(|shadow| {
        let root = shadow.root(if object == 0 { region.start } else { object });
        (root, shadow.views_of(root).any(|view| view.kind == Kind::FineGrained))
    });
    let flags = call.map_flags();
    let view = View {
        ticket: call.ticket,
        root,
        region,
        kind: Kind::Map(object),
        // Writes to fine-grained memory are followed whether or not it is mapped.
        host_writes: flags != CL_MAP_READ && !is_fine_grained,
        device_writes: true,
        _mapping: None,
        state: Default::default(),
    };
    let shown = (flags & CL_MAP_WRITE_INVALIDATE_REGION == 0).then_some(flags & CL_MAP_READ != 0);
    command.map = Some((view.register(), shown));
}

fn mapped_image(call: &Call) -> Option<Region> {
    let pitch = |name| call.signature.index(name).map(|index| call.output(index));
    // SAFETY: the driver has accepted the image.
    let kind = unsafe { ask::image_kind(&call.api, call.args[1]) }?;
    kind.region(
        call.result,
        call.read_named("region")?,
        pitch("image_row_pitch")?,
        pitch("image_slice_pitch")?,
    )
}

/// Records what the program wrote to a map, and closes it. Returns it if it was open.
pub(super) fn before_unmap(call: &Call) -> Option<Arc<View>> {
    if !shadow::has_views() {
        return None;
    }
    let (object, pointer) = match call.signature.id {
        Id::clEnqueueSVMUnmap => (0, call.args[1]),
        _ => (call.args[1], call.args[2]),
    };
    pending::settle(call.thread, call.api, false);
    let views: Vec<_> =
        shadow::with(|shadow| shadow.views_of(shadow.root(call.args[1])).cloned().collect());
    let is_named =
        |view: &&Arc<View>| view.kind == Kind::Map(object) && view.region.start == pointer;
    views
        .iter()
        .filter(|view| is_named(view) || view.kind == Kind::FineGrained)
        .for_each(|view| view.flush(call.thread));
    // Maps that share a pointer cannot be told apart, so the one that matters least ends first.
    let view = views
        .iter()
        .filter(is_named)
        .min_by_key(|view| (view.host_writes, view.region.size(), view.ticket))?;
    pending::aim_reads_at(call.thread, view);
    pending::abandon_map(call.thread, view);
    view.close().then(|| view.clone())
}

pub(super) fn after_unmap(call: &Call, unmapped: Option<Arc<View>>) {
    if let Some(view) = unmapped.filter(|_| !call.succeeded()) {
        view.open(None);
        view.reinstate();
    }
}
