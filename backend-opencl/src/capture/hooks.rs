//! What each irregular call needs before and after the driver runs it.

use alloc::vec::Vec;

use gputape_runtime::flight;

use super::call::Call;
use super::views::{Touch, View};
use super::{
    callbacks, creation, describe, extensions, foreign, includes, pending, reach, recordings,
    shadow, times, transfers, views,
};
use crate::api::geometry::Arguments;
use crate::api::info::*;
use crate::api::{Class, Id, Op, Role};

const COUNTS: [u32; 3] =
    [CL_CONTEXT_REFERENCE_COUNT, CL_QUEUE_REFERENCE_COUNT, CL_MEM_REFERENCE_COUNT];

/// What a call's hooks hand on to each other.
#[derive(Default)]
pub(super) struct Work {
    /// The shared memory that its command reaches.
    pub touches: Vec<Touch>,
    /// The map that it ends.
    pub unmapped: Option<alloc::sync::Arc<View>>,
    /// Kept until the driver has copied it.
    pub native: Option<foreign::NativeArgs>,
    pub disguise: times::Disguise,
}

fn is_command(call: &Call) -> bool {
    use Op::*;
    matches!(
        call.signature.op,
        Read(_)
            | Write(_)
            | Map(_)
            | Command
            | Launch
            | Native
            | Commands
            | SvmCopy
            | Acquire
            | GiveBack
    )
}

fn waits(call: &Call) -> bool {
    matches!(call.signature.op, Op::Wait | Op::Finish | Op::SvmFree)
        || call.with_role(Role::Blocking) != 0
}

/// Runs before the entry is written, so that a replay meets its notes first.
#[inline]
pub(super) fn before(call: &Call) -> Work {
    let mut work = Work::default();
    if let Some(window) = gputape_runtime::window() {
        super::window::before(call, window);
    } else if flight::is_on() {
        super::flight::before(call);
    }
    if call.signature.op == Op::Commands && call.signature.is_of_recordings() {
        recordings::before_enqueue(call);
    }
    match call.signature.op {
        // An event that we still hold would show in the count of its queue or context.
        Op::Query
            if shadow::has_pending() && COUNTS.contains(&(call.with_role(Role::Info) as u32)) =>
        {
            pending::settle(call.thread, call.api, false)
        }
        Op::SetArg | Op::Query | Op::Plain | Op::Retain => {}
        Op::Build => includes::capture(call),
        Op::SetUserEvent => {
            pending::refill_uploads(call.thread);
            views::before_wait(call.thread, true);
        }
        Op::Unmap => work.unmapped = transfers::before_unmap(call),
        Op::SvmFree => creation::before_free(call),
        Op::Release => creation::before_release(call),
        _ if shadow::has_views() => {
            if waits(call) {
                views::before_wait(call.thread, false);
            }
            if is_command(call) && !call.signature.is_deferred() {
                work.touches = views::before_command(call);
            }
        }
        _ => {}
    }
    work
}

/// Chooses what the driver gets.
#[inline]
pub(super) fn prepare(call: &mut Call, work: &mut Work) {
    if times::are_wanted() {
        work.disguise = times::prepare(call);
    }
    match call.signature.op {
        Op::SetArg | Op::Query | Op::Retain | Op::Release => return,
        Op::Native => work.native = foreign::wrap_native(call),
        Op::GiveBack => foreign::before_give_back(call),
        _ => {}
    }
    callbacks::wrap(call);
    if is_command(call) && !call.signature.is_deferred() && transfers::needs_event(call, work) {
        call.want_event();
    }
    call.thread.sync();
}

/// Runs before the exit is written.
#[inline]
pub(super) fn after(call: &mut Call, work: Work) {
    if times::are_wanted() {
        times::after(call, &work.disguise);
    }
    if call.signature.is_of_recordings() && call.succeeded() {
        recordings::after(call);
    }
    match call.signature.op {
        Op::SetArgPointer | Op::ExecInfo
            if call.succeeded() && super::addresses::are_given(call) =>
        {
            return super::addresses::given(call);
        }
        Op::SetArg | Op::SetArgPointer | Op::ExecInfo if call.succeeded() => {
            return reach::set(call);
        }
        Op::Build => describe::build(call),
        Op::Unmap => transfers::after_unmap(call, work.unmapped),
        _ if is_command(call) && !call.signature.is_deferred() => {
            if call.signature.op == Op::Native
                && work.native.is_none()
                && call.succeeded()
                && super::keeps_contents()
            {
                super::unreplayable(
                    call.thread,
                    "the effect of a native kernel whose arguments could not be followed",
                );
            }
            return transfers::after_command(call, work.touches);
        }
        _ if !call.succeeded() => {}
        Op::Launch | Op::Command => reach::defer(call),
        Op::Enumerate => describe::enumerated(call),
        Op::Context => describe::context(call),
        Op::Query => describe::binaries(call),
        Op::Poll => pending::hide_reference(call),
        Op::Memory | Op::SubBuffer | Op::Import | Op::SvmAlloc | Op::Retain => {
            creation::after(call)
        }
        Op::UserEvent => shadow::count_user_events(1),
        Op::SetUserEvent => shadow::count_user_events(-1),
        Op::Plain if call.signature.returns == crate::api::Returns::New(Class::CommandBuffer) => {
            reach::forget(call.result);
            if call.signature.id == Id::clCreateCommandBufferKHR {
                extensions::command_buffer_made(call);
            }
        }
        _ => {}
    }
    // After any of these, the program may know that a command is complete. Releasing a queue or a
    // memory object waits on some drivers.
    let releases = call.signature.op == Op::Release
        && call.signature.params[0].role != Role::Object(Class::Event);
    if matches!(call.signature.op, Op::Wait | Op::Finish | Op::Poll) || releases {
        pending::settle(call.thread, call.api, matches!(call.signature.op, Op::Wait | Op::Finish));
    }
}

/// Runs after the exit is written, when a reader knows the objects that the call made.
#[inline]
pub(super) fn last(call: &mut Call) {
    if let Some(window) = gputape_runtime::window() {
        super::window::after(call, window);
    } else if flight::is_on() {
        super::flight::after(call);
    }
    match call.signature.op {
        Op::Kernel if call.succeeded() => describe::kernels(call),
        Op::SubDevices if call.succeeded() => describe::sub_devices(call),
        Op::Lookup => extensions::looked_up(call),
        // A library that uses OpenCL makes one of these calls soon after it is loaded.
        Op::Enumerate | Op::Context | Op::Queue => extensions::wrap_linked(true),
        _ if call.signature.returns == crate::api::Returns::New(Class::Program) => {
            describe::forget_kernels()
        }
        _ => {}
    }
    if flight::is_on() {
        super::flight::last(call);
    }
}

/// Runs in place of the others.
#[cold]
pub(super) fn left_out(call: &Call) {
    if !matches!(call.signature.op, Op::Query | Op::Aside) {
        let what =
            b"the memory of a call that a signal handler made while gputape was recording another";
        call.thread.note(gputape_core::builtin::UNRECORDED.id, &[what[..].into()]);
    }
}
