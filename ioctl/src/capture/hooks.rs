//! What the injected library does with each of the C library's calls that can concern a GPU.
//!
//! A call about any other file costs a load or two. Each function here runs the real call once,
//! returns what that returned, and leaves `errno` as that left it.

#![expect(clippy::missing_safety_doc, reason = "all take the program's own arguments")]

use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;

use gputape_core::record::{Phase, Value};
use gputape_core::schema::Kind;
use gputape_runtime::sys::Errno;
use gputape_runtime::{Running, Thread, level};

use super::files::{self, State};
use super::{Device, Driver, Ioctl, Turn, addresses, lock, memory};
use crate::{Request, kinds};

/// A function of the C library. On every supported machine, any of them can be called this way.
pub type Real = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

/// A call of the program's, and where it was going.
#[derive(Clone, Copy)]
pub struct Call {
    pub real: Real,
    pub args: [usize; 6],
}

/// What the injected library supplies.
pub struct Setup {
    pub drivers: &'static [&'static Driver],
    /// Joins the recording, because a call can come before the library's constructor.
    pub attach: fn(),
    /// The `ioctl` that the program reaches without us.
    pub ioctl: fn() -> Real,
}

/// What a call returned, and the `errno` that it left.
type Outcome = (usize, Errno);

impl Call {
    #[inline(always)]
    unsafe fn pass(self) -> usize {
        let [a, b, c, d, e, f] = self.args;
        // SAFETY: these are the program's arguments.
        unsafe { (self.real)(a, b, c, d, e, f) }
    }

    /// Runs the call with the program's own `errno` in place.
    unsafe fn run(self, errno: Errno) -> Outcome {
        errno.restore();
        // SAFETY: as above.
        (unsafe { self.pass() }, Errno::get())
    }

    /// Runs the call between an entry and an exit.
    unsafe fn record(self, thread: &Thread, errno: Errno, kind: &Kind, values: &[u64]) -> Outcome {
        let mut fields = [Value::Word(0); 7];
        fields.iter_mut().zip(values).for_each(|(field, &value)| *field = value.into());
        thread.rare(kind.id, Phase::Entry, &fields[..values.len()]);
        // SAFETY: as above.
        let (result, errno) = unsafe { self.run(errno) };
        let signed =
            if kind.id == kinds::MMAP.id { result as i64 } else { (result as c_int).into() };
        thread.rare(kind.id, Phase::Exit, &[result_value(signed, errno)]);
        (result, errno)
    }

    fn fd(&self) -> c_int {
        self.args[0] as c_int
    }

    /// The pages that its first two arguments name.
    fn pages(&self) -> Range<usize> {
        pages(self.args[0], self.args[1])
    }

    /// Lets `work` record the call. If it is not the program's, or `work` declines, just runs it.
    #[inline(never)]
    unsafe fn intercept(
        self,
        work: impl FnOnce(&'static Thread, Errno) -> Option<Outcome>,
    ) -> usize {
        let errno = Errno::get();
        // SAFETY: as above.
        let outcome =
            recording(|thread| work(thread, errno)).unwrap_or_else(|| unsafe { self.run(errno) });
        outcome.1.restore();
        outcome.0
    }
}

fn pages(start: usize, len: usize) -> Range<usize> {
    start..start.saturating_add(len).checked_next_multiple_of(crate::PAGE).unwrap_or(usize::MAX)
}

fn result_value(result: i64, errno: Errno) -> Value<'static> {
    Value::Word(if result == -1 { -i64::from(errno.0) } else { result } as u64)
}

/// Runs `work` if this thread's calls are to be recorded now. Those that a simulator or the
/// recorder makes within a recorded call are not. Those of a signal handler go to a spare lane.
pub(super) fn recording<R>(work: impl FnOnce(&'static Thread) -> Option<R>) -> Option<R> {
    let Some(thread) = Thread::current() else {
        // Once the tape is cut, nothing follows the program's mappings.
        super::tracks_writes().then(super::guard::remove_all);
        return None;
    };
    let guarded = |thread: &'static Thread| {
        lock::watch_forks();
        thread.in_system_call.set(true);
        let result = if level::records_ioctls() { work(thread) } else { stop_following(thread) };
        thread.in_system_call.set(false);
        result
    };
    let is_nested = thread.in_system_call.get();
    let is_busy = is_nested || thread.running.get() == Running::Recorder;
    match is_busy && thread.in_signal_handler() {
        true if lock::is_held_here() || lock::is_changing_hands() => {
            let what = "a call that a signal handler made while gputape was reading GPU memory";
            thread.with_spare(|spare| super::unrecorded(spare, what));
            None
        }
        true => thread.with_spare(guarded),
        false if is_nested || lock::is_held_here() => None,
        false => guarded(thread),
    }
}

/// Lets go of the devices that the process used before it turned to OpenCL.
fn stop_following<R>(thread: &Thread) -> Option<R> {
    if files::any_followed() && !lock::is_borrowing_memory() {
        files::leave_all(thread);
        memory::forget_all();
    }
    None
}

/// Whether a device that turns up now is an OpenCL driver's, which is not followed by default.
fn is_beneath_opencl(thread: &Thread) -> bool {
    thread.running.get() != Running::Program && level::is_automatic()
}

#[inline(always)]
pub unsafe fn ioctl(setup: &Setup, call: Call) -> usize {
    let family = Request(call.args[1] as u32).family();
    let driver = setup.drivers.iter().find(|driver| driver.family == family);
    let Some(&driver) = driver.filter(|_| files::state(call.fd()) != State::Other) else {
        // SAFETY: the caller's promise.
        return unsafe { call.pass() };
    };
    (setup.attach)();
    let work = |thread, errno| {
        let device = Device { fd: call.fd(), real: call.real };
        let adopt =
            || (!is_beneath_opencl(thread)).then(|| files::adopt(thread, driver, device))?;
        let file = files::find(device.fd).filter(|file| file.parent.is_none());
        let file = file.or_else(adopt)?;
        let mut ioctl = Ioctl::new(thread, file, device, [call.args[1], call.args[2]], errno);
        if file.driver.family == family {
            (file.driver.ioctl)(&mut ioctl);
        }
        Some(ioctl.finish())
    };
    // SAFETY: the caller's promise.
    unsafe { call.intercept(work) }
}

/// `path` is the index of that argument. The flags follow it.
#[inline(always)]
pub unsafe fn open(setup: &Setup, call: Call, path: usize) -> usize {
    // SAFETY: the caller's promise. The path is read only once the kernel has shown that it can be.
    unsafe {
        let result = call.pass();
        let name = call.args[path] as *const c_char;
        let is_readable =
            result as c_int >= 0 || !matches!(Errno::get().0, libc::EFAULT | libc::EINVAL);
        if !name.is_null() && is_readable && libc::strncmp(name, c"/dev/".as_ptr(), 5) == 0 {
            opened(
                setup,
                result as c_int,
                CStr::from_ptr(name).to_bytes(),
                call.args[path + 1] as u32,
            );
        } else if result as c_int >= 0 && files::state(result as c_int) != State::Unknown {
            replaced(result as c_int);
        }
        result
    }
}

#[inline(never)]
fn opened(setup: &Setup, fd: c_int, path: &[u8], flags: u32) {
    let Some(&driver) =
        setup.drivers.iter().find(|driver| path.starts_with(driver.path.as_bytes()))
    else {
        return replaced(fd);
    };
    let errno = Errno::get();
    (setup.attach)();
    recording(|thread| {
        (!lock::is_borrowing_memory() && (fd >= 0 || driver.owns_path)).then_some(())?;
        let device = Device { fd, real: (setup.ioctl)() };
        let is_opencls = is_beneath_opencl(thread);
        if fd >= 0 && !driver.owns_path && (is_opencls || !(driver.claims)(thread, device)) {
            files::forget(thread, fd);
            files::set_state(fd, State::Other);
            return None;
        } else if is_opencls {
            // A phone's drivers may share one descriptor, so it is still adopted if the program uses it.
            (fd >= 0).then(|| files::forget(thread, fd));
            return None;
        }
        thread.rare(
            kinds::OPEN.id,
            Phase::Entry,
            &[Value::from(thread.store(path)), u64::from(flags).into()],
        );
        let file = (fd >= 0).then(|| files::add(thread, driver, None, fd, path));
        let id = file.map_or(0, |file| file.id.0);
        thread.rare(kinds::OPEN.id, Phase::Exit, &[result_value(fd.into(), errno), id.into()]);
        file.map(|file| (driver.opened)(thread, file, device))
    });
    errno.restore();
}

/// `fd` now stands for a file that is not known to be a GPU's.
#[inline(never)]
fn replaced(fd: c_int) {
    let errno = Errno::get();
    match files::state(fd) {
        State::Unknown => {}
        State::Other => files::set_state(fd, State::Unknown),
        State::Followed => drop(recording(|thread| {
            (!lock::is_borrowing_memory()).then(|| files::forget(thread, fd))
        })),
    }
    errno.restore();
}

#[inline(always)]
pub unsafe fn close(call: Call) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        match files::state(call.fd()) {
            State::Unknown => call.pass(),
            State::Other => {
                files::set_state(call.fd(), State::Unknown);
                call.pass()
            }
            State::Followed => call.intercept(|thread, errno| {
                (!lock::is_borrowing_memory()).then_some(())?;
                files::confirm(thread, call.fd())?;
                Turn::settle(thread);
                // Once it is closed, another thread can be given the same number.
                let file = files::take(call.fd())?;
                let outcome =
                    call.record(thread, errno, &kinds::CLOSE, &[file.id.0, call.fd() as u64]);
                files::released(thread, file);
                Some(outcome)
            }),
        }
    }
}

/// `kind` is that of `dup`, `dup2`, `dup3` or `fcntl`.
#[inline(always)]
pub unsafe fn dup(call: Call, kind: &Kind) -> usize {
    let is_fcntl = kind.id == kinds::FCNTL.id;
    // SAFETY: the caller's promise.
    unsafe {
        if is_fcntl && !matches!(call.args[1] as c_int, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) {
            return call.pass();
        }
        let other = |result: usize| {
            if result as c_int >= 0 && result as c_int != call.fd() {
                replaced(result as c_int);
            }
            result
        };
        if files::state(call.fd()) != State::Followed {
            return other(call.pass());
        }
        let mut followed = false;
        let result = call.intercept(|thread, errno| {
            (!lock::is_borrowing_memory()).then_some(())?;
            let file = files::confirm(thread, call.fd())?;
            let values =
                [file.id.0, call.fd() as u64, (call.args[1 + usize::from(is_fcntl)] as u32).into()];
            let outcome = call.record(thread, errno, kind, &values[..kind.entry.len()]);
            if outcome.0 as c_int >= 0 {
                files::share(thread, file, outcome.0 as c_int);
            }
            followed = true;
            Some(outcome)
        });
        if followed { result } else { other(result) }
    }
}

#[inline(always)]
pub unsafe fn mmap(call: Call) -> usize {
    let [address, len, protection, flags, fd, offset] = call.args;
    let (flags, fd) = (flags as c_int, fd as c_int);
    let is_followed = flags & libc::MAP_ANONYMOUS == 0 && files::state(fd) == State::Followed;
    let is_plain =
        protection as c_int == libc::PROT_READ | libc::PROT_WRITE && flags & libc::MAP_SHARED != 0;
    let replaces = flags & libc::MAP_FIXED != 0 && addresses::may_be_followed(&call.pages());
    // SAFETY: the caller's promise.
    unsafe {
        if !is_followed && !replaces {
            return call.pass();
        }
        call.intercept(|thread, errno| {
            if replaces {
                memory::unmapping(thread, &call.pages());
            }
            let file = files::confirm(thread, fd).filter(|_| is_followed)?;
            let (protection, flags) = ((protection as u32).into(), (flags as u32).into());
            let values = [
                file.id.0,
                fd as u64,
                address as u64,
                len as u64,
                protection,
                flags,
                offset as u64,
            ];
            let outcome = call.record(thread, errno, &kinds::MMAP, &values);
            if outcome.0 != libc::MAP_FAILED as usize {
                let seen = (file.driver.mapped)(thread, file, offset as u64, outcome.0 as u64);
                if !is_plain {
                    seen.inspect(|&(id, _)| memory::never_track(thread, id));
                }
                memory::mapped(thread, file.id, outcome.0 as u64, len as u64, seen);
            }
            Some(outcome)
        })
    }
}

#[inline(always)]
pub unsafe fn munmap(call: Call) -> usize {
    let [address, len, ..] = call.args;
    // SAFETY: the caller's promise.
    unsafe {
        if !addresses::may_be_followed(&call.pages()) || !address.is_multiple_of(crate::PAGE) {
            return call.pass();
        }
        call.intercept(|thread, errno| {
            memory::mapping_at(address).inspect(|_| Turn::settle(thread));
            let file = memory::unmapping(thread, &call.pages())?;
            Some(call.record(thread, errno, &kinds::MUNMAP, &[file.0, address as u64, len as u64]))
        })
    }
}

#[inline(always)]
pub unsafe fn mremap(call: Call) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        if !addresses::may_be_followed(&call.pages()) {
            return call.pass();
        }
        call.intercept(|thread, errno| {
            let [address, old_len, new_len, ..] = call.args;
            let (file, seen) = memory::mapping_at(address)?;
            memory::unmapping(thread, &call.pages());
            let outcome = call.run(errno);
            let failed = outcome.0 == libc::MAP_FAILED as usize;
            let (address, len) = if failed { (address, old_len) } else { (outcome.0, new_len) };
            memory::mapped(thread, file, address as u64, len as u64, seen);
            Some(outcome)
        })
    }
}

#[inline(always)]
pub unsafe fn mprotect(call: Call) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        let hides = call.args[2] as c_int & libc::PROT_READ == 0;
        if !addresses::may_be_followed(&call.pages()) || !hides && !super::tracks_writes() {
            return call.pass();
        }
        call.intercept(|thread, errno| {
            Some(memory::protecting(thread, &call.pages(), hides, || call.run(errno)))
        })
    }
}
