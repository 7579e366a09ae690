//! OpenCL's part in a [flight recording](gputape_runtime::flight).
//!
//! The [`ledger`] has the calls that made each object which the program still has, and [`memory`] knows
//! what may have changed. An [`edge`] closes the [`gate`] to other threads, waits for the queues, and
//! says all of that again.

mod edge;
mod gate;
mod ledger;
mod memory;

use gputape_runtime::Thread;
use gputape_runtime::flight::{self, Work};

use super::call::Call;
use crate::api::info::CL_PROGRAM_BINARIES;
use crate::api::{Class, Id, Op, Role, schema};

/// What a call is to an edge.
#[derive(PartialEq, Eq)]
enum Part {
    /// It only asks or waits.
    Idle,
    /// It may run beside an edge. It takes too long to wait for, or changes no memory.
    Beside,
    /// An edge waits for it, and it for an edge.
    Gated,
}

fn part(call: &Call) -> Part {
    match call.signature.op {
        Op::Query if is_about_binaries(call) => Part::Beside,
        Op::Query | Op::Poll | Op::Wait | Op::Finish | Op::Enumerate | Op::Lookup | Op::Aside => {
            Part::Idle
        }
        Op::Retain | Op::Release if call.signature.params[0].role == Role::Object(Class::Event) => {
            Part::Idle
        }
        Op::Plain if call.signature.id == Id::clFlush => Part::Idle,
        Op::SetArg | Op::SetArgPointer | Op::ExecInfo | Op::Build => Part::Beside,
        _ => Part::Gated,
    }
}

fn is_about_binaries(call: &Call) -> bool {
    call.signature.id == Id::clGetProgramInfo && call.args[1] as u32 == CL_PROGRAM_BINARIES
}

/// Runs before all other hooks.
#[inline(never)]
pub(super) fn before(call: &Call) {
    flight::listen(schema::CALLBACK.id, ledger::listen);
    let (thread, part) = (call.thread, part(call));
    if part == Part::Gated {
        let work = Work { is_opencl: true, is_launch: super::window::is_launch(call) };
        if flight::is_due(thread, work) {
            edge::make(thread, work);
        }
        // An edge that waits for the queues may be waiting for this very event.
        gate::enter(thread, call.signature.op == Op::SetUserEvent);
        if work.is_launch {
            edge::check_at_exit();
        }
    }
    if part == Part::Gated || call.signature.op == Op::Build {
        ledger::before(call);
    }
    thread.flight.is_idle.set(part == Part::Idle);
}

/// Runs just after the exit is written.
#[inline(never)]
pub(super) fn after(call: &Call) {
    if call.succeeded() && part(call) != Part::Idle {
        ledger::after(call);
    }
}

/// Runs after all other hooks.
#[inline(never)]
pub(super) fn last(call: &Call) {
    if part(call) == Part::Gated {
        gate::leave(call.thread);
    }
}

/// Runs a callback of the program's, whose calls can neither make an edge nor wait long for one.
pub(super) fn in_callback(thread: &Thread, callback: impl FnOnce()) {
    let callbacks = &thread.flight.callbacks;
    callbacks.set(callbacks.get() + 1);
    callback();
    callbacks.set(callbacks.get() - 1);
}

pub(super) fn forked() {
    gate::forked();
    ledger::forked();
}
