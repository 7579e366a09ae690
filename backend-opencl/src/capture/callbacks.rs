//! Stands between the driver and the program's callbacks.
//!
//! A callback may tell the program that a command is complete, and may call OpenCL itself.
//!
//! PoCL holds an event's lock while its callback runs. So we never ask about or release an event
//! that is in a callback: the callback's own status says all that we need.

use alloc::boxed::Box;
use core::ptr;

use gputape_core::record::Phase;
use gputape_runtime::sys::Errno;
use gputape_runtime::{self as runtime, Thread};

use super::call::Call;
use super::route::Route;
use super::{pending, shadow};
use crate::api::names::{CL_COMPLETE, CL_RUNNING};
use crate::api::schema::CALLBACK;
use crate::api::{Callback, Op, Role};

/// What the driver gets in place of the program's `user_data`.
#[derive(Clone, Copy)]
pub(super) struct Registered {
    pub function: usize,
    pub user_data: usize,
    pub ticket: u64,
    pub api: Route,
}

/// An event callback that is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Running {
    pub event: u64,
    status: i64,
    thread: usize,
}

/// Puts ours in place of the call's callback, if it has one.
///
/// The registration is never freed: drivers differ in how often they call back, and whether they do
/// when the call fails. Only an event's callback and a destructor are sure to run once.
pub(super) fn wrap(call: &mut Call) {
    for (index, param) in call.signature.params.iter().enumerate() {
        let (Role::Callback(shape), function @ 1..) = (param.role, call.args[index] as usize)
        else {
            continue;
        };
        let registered = Registered {
            function,
            user_data: call.args[index + 1] as usize,
            ticket: call.ticket,
            api: call.api,
        };
        call.passed[index + 1] = Box::into_raw(Box::new(registered)) as u64;
        call.passed[index] = match shape {
            Callback::Errors => errors as *const (),
            Callback::Object if call.signature.op == Op::Plain => destructor as *const (),
            Callback::Object => object as *const (),
            Callback::Event => event as *const (),
            Callback::SvmFree => svm_free as *const (),
        } as u64;
    }
}

impl Registered {
    /// Runs the program's code as a recorded callback.
    pub fn run(self, object: u64, status: i64, callback: impl FnOnce()) {
        let mut callback = Some(callback);
        self.run_once(object, status, &mut || callback.take().map_or((), |callback| callback()));
    }

    #[inline(never)]
    fn run_once(self, object: u64, status: i64, callback: &mut dyn FnMut()) {
        let Some(thread) = Thread::current() else { return callback() };
        let errno = Errno::get();
        let outer = thread.running.replace(runtime::Running::Recorder);
        thread.rare(
            CALLBACK.id,
            Phase::Entry,
            &[self.ticket, object, status as u64].map(Into::into),
        );
        pending::settle(thread, self.api, false);
        thread.running.set(runtime::Running::Program);
        errno.restore();
        super::flight::in_callback(thread, callback);
        let errno = Errno::get();
        thread.running.set(runtime::Running::Recorder);
        thread.rare(CALLBACK.id, Phase::Exit, &[]);
        thread.running.set(outer);
        errno.restore();
    }

    /// # Safety
    /// The program's function has the type `F`.
    pub unsafe fn function<F>(&self) -> F {
        // SAFETY: the caller's promise.
        unsafe { core::mem::transmute_copy(&self.function) }
    }
}

/// Runs a callback in which the driver may hold any of its locks.
fn guarded(event: u64, status: i64, run: impl FnOnce()) {
    let thread = Thread::current().map_or(0, |thread| ptr::from_ref(thread) as usize);
    let running = Running { event, status, thread };
    shadow::with(|shadow| shadow.callbacks.push(running));
    run();
    shadow::with(|shadow| {
        shadow
            .callbacks
            .iter()
            .position(|other| *other == running)
            .map(|at| shadow.callbacks.swap_remove(at))
    });
}

unsafe extern "C" fn errors(text: usize, data: usize, len: usize, registered: &Registered) {
    // The program must not hear of errors that our own questions caused.
    if Thread::current().is_none_or(|thread| thread.running.get() != runtime::Running::Recorder) {
        // SAFETY: the program registered the function for this use.
        let callback = || unsafe {
            registered.function::<unsafe extern "C" fn(usize, usize, usize, usize)>()(
                text,
                data,
                len,
                registered.user_data,
            )
        };
        guarded(0, -1, || registered.run(0, 0, callback));
    }
}

unsafe extern "C" fn object(object: usize, registered: &Registered) {
    // SAFETY: the program registered the function for this use.
    let callback = || unsafe {
        registered.function::<unsafe extern "C" fn(usize, usize)>()(object, registered.user_data)
    };
    registered.run(object as u64, 0, callback);
}

unsafe extern "C" fn destructor(gone: usize, registered: Box<Registered>) {
    // SAFETY: as for any other callback that gets an object.
    unsafe { object(gone, &registered) }
}

unsafe extern "C" fn event(event: usize, status: i32, registered: Box<Registered>) {
    // SAFETY: the program registered the function for this use.
    let callback = || unsafe {
        registered.function::<unsafe extern "C" fn(usize, i32, usize)>()(
            event,
            status,
            registered.user_data,
        )
    };
    guarded(event as u64, status.into(), || registered.run(event as u64, status.into(), callback));
}

unsafe extern "C" fn svm_free(queue: usize, count: u32, pointers: usize, registered: &Registered) {
    // SAFETY: the program registered the function for this use.
    let callback = || unsafe {
        registered.function::<unsafe extern "C" fn(usize, u32, usize, usize)>()(
            queue,
            count,
            pointers,
            registered.user_data,
        )
    };
    registered.run(queue as u64, 0, callback);
}

/// The status of an event whose callback is running, on any thread.
pub(super) fn status_in_callback(event: u64) -> Option<i64> {
    shadow::with(|shadow| {
        shadow.callbacks.iter().find(|running| running.event == event).map(|running| running.status)
    })
}

/// Whether this thread is in a callback for a submission or an error, which PoCL makes while it holds
/// the locks of other events too. Such a callback says of no command that it has succeeded.
pub(super) fn driver_may_hold_locks(thread: &Thread) -> bool {
    let is_risky = |running: &Running| {
        running.thread == ptr::from_ref(thread) as usize
            && !matches!(running.status, CL_COMPLETE | CL_RUNNING)
    };
    shadow::with(|shadow| shadow.callbacks.iter().any(is_risky))
}
