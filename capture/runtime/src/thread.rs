//! Each thread's handle on the recording.

use alloc::boxed::Box;
use core::cell::{Cell, UnsafeCell};
use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::*};

use gputape_core::builtin;
use gputape_core::record::{Payload, Phase, Stamp, Value, Words};

use crate::lane::Lane;
use crate::probe::ReadablePages;
use crate::process::{self, Process};
use crate::shared::Control;
use crate::sys::{self, Errno, Mapping};
use crate::{flight, local};

/// Shorter waits for room are added up, and reported together.
const STALL_TO_REPORT_NANOSECONDS: u64 = 1_000_000;

/// After a [brief call](Thread::brief_call) of fewer ticks than this, so many are not timed. That makes one
/// in 31, so a short loop does not always have the same call timed.
const BRIEF_TICKS: u64 = 512;
const UNTIMED_CALLS: u8 = 30;

/// Every `Thread` ever made. They are never freed: a new thread takes over an ended one's lane.
static THREADS: AtomicPtr<Thread> = AtomicPtr::new(ptr::null_mut());

/// Whose code a thread is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Running {
    Program,
    /// The driver's, on the program's behalf.
    Driver,
    /// The backend's, or the driver's on the backend's behalf.
    Recorder,
}

/// Writes the calling thread's records.
pub struct Thread {
    /// Kept by the backend, to tell the program's calls from the driver's and its own.
    pub running: Cell<Running>,
    /// Set while a call to a kernel driver is being recorded, which may be within any of those.
    pub in_system_call: Cell<bool>,
    pub flight: flight::Local,
    pub(crate) process: &'static Process,
    control: &'static Control,
    pub(crate) scratch: Cell<Option<Mapping>>,
    pub(crate) pages: ReadablePages,
    lane: UnsafeCell<Option<Lane>>,
    /// Whether the lane has been told which thread this is.
    introduced: Cell<bool>,
    untimed: Cell<u8>,
    usual_signals: Cell<u64>,
    errno: Cell<*mut c_int>,
    // Other threads touch only the fields below.
    taken: AtomicBool,
    /// The lane's start and size, for [`Thread::sync`].
    mapped: [AtomicUsize; 2],
    next: AtomicPtr<Thread>,
}

impl Thread {
    /// The calling thread's handle, or `None` if nothing is being recorded.
    #[inline]
    pub fn current() -> Option<&'static Thread> {
        Thread::known().or_else(|| {
            let process = Process::get().filter(|process| process.control.is_recording())?;
            let thread = Thread::take(process);
            thread.pages.may_look.set(true);
            Some(thread)
        })
    }

    /// The same, if the thread has made a call before. It makes no call itself.
    #[inline(always)]
    pub fn known() -> Option<&'static Thread> {
        // SAFETY: the slot holds null or a `Thread`, and those are never freed.
        unsafe { local::get().cast::<Thread>().as_ref() }
            .filter(|thread| thread.control.is_recording())
    }

    #[cold]
    fn take(process: &'static Process) -> &'static Thread {
        let errno = Errno::get();
        let free = all().find(|thread| !thread.taken.swap(true, Acquire));
        let thread = free.unwrap_or_else(|| Thread::add(process));
        thread.running.set(Running::Program);
        thread.in_system_call.set(false);
        thread.introduced.set(false);
        thread.pages.clear();
        thread.usual_signals.set(sys::blocked_signals());
        thread.errno.set(Errno::location());
        thread.make_current();
        errno.restore();
        thread
    }

    fn add(process: &'static Process) -> &'static Thread {
        let thread: &Thread = Box::leak(Box::new(Thread {
            running: Running::Program.into(),
            in_system_call: false.into(),
            flight: Default::default(),
            process,
            control: &process.control,
            scratch: None.into(),
            pages: ReadablePages::new(),
            lane: None.into(),
            introduced: false.into(),
            untimed: 0.into(),
            usual_signals: 0.into(),
            errno: ptr::null_mut::<c_int>().into(),
            taken: true.into(),
            mapped: Default::default(),
            next: Default::default(),
        }));
        let _ = THREADS.fetch_update(AcqRel, Acquire, |first| {
            thread.next.store(first, Relaxed);
            Some(ptr::from_ref(thread).cast_mut())
        });
        thread
    }

    fn make_current(&self) {
        local::set(self.process.key, ptr::from_ref(self).cast());
    }

    /// This thread's `errno`, which the program must find as the driver left it.
    #[inline]
    pub fn errno(&self) -> &Cell<c_int> {
        // SAFETY: it is the location of the thread that has taken `self`, and a `Cell` adds nothing.
        unsafe { &*self.errno.get().cast() }
    }

    /// Whether a signal handler is running, going by the signal that it blocks while it does.
    pub fn in_signal_handler(&self) -> bool {
        sys::blocked_signals() & !self.usual_signals.get() != 0
    }

    /// Runs `work` on another lane, because this one may be in the middle of a record.
    pub fn with_spare<R>(&self, work: impl FnOnce(&'static Thread) -> R) -> R {
        let spare = Thread::take(self.process);
        let result = work(spare);
        self.make_current();
        spare.taken.store(false, Release);
        result
    }

    /// Records the start of a call, and returns the ticket by which notes refer to it.
    #[inline(always)]
    pub fn entry(&self, kind: u16, values: &(impl Payload + ?Sized)) -> u64 {
        self.record(kind, Phase::Entry, values)
    }

    /// Records the end of the innermost open call.
    #[inline(always)]
    pub fn exit(&self, kind: u16, values: &(impl Payload + ?Sized)) {
        self.record(kind, Phase::Exit, values);
    }

    /// Records a call that `run` makes and that gives only a word, with fewer slow steps than
    /// [`Thread::entry`] and [`Thread::exit`]. No later call may depend on when it ended.
    ///
    /// The exit follows its entry directly in the order. Where reading the clock takes longer than such
    /// calls have lately, most exits also get their entry's time. The thread [allows](Self::allows_brief_calls) it.
    #[inline(always)]
    pub fn brief_call(&self, kind: u16, values: &impl Payload, run: impl FnOnce() -> u64) -> u64 {
        let entry = self.stamp(Phase::Entry);
        self.push(kind, Phase::Entry, entry, values);
        let position = self.position();
        let result = run();
        let mut exit = Stamp { ticket: entry.ticket + 1, ..entry };
        if self.untimed.get() == 0 || self.position() != position {
            exit = self.stamp(Phase::Exit);
            let is_brief =
                cfg!(target_arch = "x86_64") && exit.time.wrapping_sub(entry.time) < BRIEF_TICKS;
            self.untimed.set(if is_brief { UNTIMED_CALLS } else { 0 });
        } else {
            self.untimed.set(self.untimed.get() - 1);
        }
        self.push(kind, Phase::Exit, exit, &Words([result]));
        result
    }

    /// A flight recorder must see every record.
    #[inline(always)]
    pub fn allows_brief_calls(&self) -> bool {
        !self.in_system_call.get() && !self.control.flight.is_on()
    }

    #[inline(always)]
    fn position(&self) -> Option<u32> {
        // SAFETY: as in `push`.
        unsafe { &*self.lane.get() }.as_ref().map(Lane::position)
    }

    pub fn note(&self, kind: u16, values: &[Value]) {
        self.numbered_note(kind, values);
    }

    /// Writes a note, and returns the ticket by which later records refer to it.
    pub fn numbered_note(&self, kind: u16, values: &[Value]) -> u64 {
        self.rare(kind, Phase::Note, values)
    }

    /// Writes a record of any phase, with no code of its own at the place that it is called from.
    #[inline(never)]
    pub fn rare(&self, kind: u16, phase: Phase, values: &[Value]) -> u64 {
        self.record(kind, phase, values)
    }

    #[inline(always)]
    fn record(&self, kind: u16, phase: Phase, values: &(impl Payload + ?Sized)) -> u64 {
        if self.control.flight.is_on() && kind != builtin::BLOCK.id {
            return flight::tap(self, kind, phase, values.size(), &|out| values.write(out));
        }
        self.write(kind, phase, values)
    }

    #[inline(always)]
    pub(crate) fn write(&self, kind: u16, phase: Phase, values: &(impl Payload + ?Sized)) -> u64 {
        let stamp = self.stamp(phase);
        self.push(kind, phase, stamp, values);
        stamp.ticket
    }

    #[inline(always)]
    fn stamp(&self, phase: Phase) -> Stamp {
        let control = self.control;
        if !self.introduced.get() {
            self.introduce();
        }
        // Relaxed is enough: whatever orders two calls in the program also orders their accesses
        // to this one counter.
        let ticket = match phase {
            Phase::Exit => control.ticket.load(Relaxed),
            _ => control.ticket.fetch_add(1, Relaxed),
        };
        Stamp { ticket, time: control.clock().ticks() }
    }

    #[inline(always)]
    fn push(&self, kind: u16, phase: Phase, stamp: Stamp, values: &(impl Payload + ?Sized)) {
        // SAFETY: only the thread that has taken `self` gets here, and nothing below re-enters.
        let Some(lane) = (unsafe { &mut *self.lane.get() }) else { return };
        if let Err(errno) = lane.push(self.process, kind, phase, stamp, values) {
            // An exit comes before the entry that holds its ticket, so the cut must too.
            self.control.cut(errno, stamp.ticket.saturating_sub((phase == Phase::Exit).into()));
        } else if lane.stalled >= STALL_TO_REPORT_NANOSECONDS {
            let stalled = core::mem::take(&mut lane.stalled);
            self.note(builtin::STALL.id, &[stalled.into()]);
        }
    }

    #[cold]
    fn introduce(&self) {
        self.introduced.set(true);
        let control = &self.process.control;
        let ticket = control.ticket.load(Relaxed);
        match self.make_lane() {
            Ok(()) => {}
            // A forked child that has become another user is left out, as after an exec.
            Err(errno @ Errno(libc::EACCES)) if self.process.lanes.load(Relaxed) == 0 => {
                return drop(process::complain(crate::shared::PARTS_VARIABLE, errno));
            }
            Err(errno) => return control.cut(errno, ticket),
        }
        let (number, forked_from) = self.process.number();
        // SAFETY: no arguments.
        let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
        self.note(builtin::THREAD.id, &[number, process::pid(), tid].map(|n| u64::from(n).into()));
        if let Some((parent, forked_at)) = forked_from {
            let command = process::command();
            self.note(
                builtin::PROCESS.id,
                &[u64::from(parent).into(), self.store(&command).into(), forked_at.into()],
            );
        }
    }

    pub(crate) fn make_lane(&self) -> Result<(), Errno> {
        // SAFETY: as in `push`.
        let slot = unsafe { &mut *self.lane.get() };
        if slot.is_none() {
            let mapping = slot.insert(Lane::create(self.process)?).file.mapping();
            self.mapped[1].store(mapping.size(), Relaxed);
            self.mapped[0].store(mapping.start().as_ptr() as usize, Release);
        }
        Ok(())
    }

    /// With `--sync`, returns once all that this process has recorded would survive a reboot.
    #[inline]
    pub fn sync(&self) {
        if self.process.control.options.load(Relaxed) & builtin::SYNC == 0 {
            return;
        }
        for [start, size] in all().map(|thread| &thread.mapped) {
            let start = start.load(Acquire);
            if start != 0 {
                let _ = sys::sync_memory(start, size.load(Relaxed), libc::MS_SYNC);
            }
        }
    }
}

fn all() -> impl Iterator<Item = &'static Thread> {
    // SAFETY: each link is null or a `Thread`, and those are never freed.
    let follow = |link: &AtomicPtr<Thread>| unsafe { link.load(Acquire).as_ref() };
    core::iter::successors(follow(&THREADS), move |thread| follow(&thread.next))
}

/// The destructor of the thread key.
pub(crate) unsafe extern "C" fn ended(thread: *mut c_void) {
    // SAFETY: the key holds a `Thread`.
    let thread = unsafe { &*thread.cast::<Thread>() };
    local::set(thread.process.key, ptr::null());
    thread.taken.store(false, Release);
}

/// Lets go of the parent's lanes in the child of a fork.
pub(crate) fn forked() {
    crate::crew::forked();
    crate::written::forked();
    let current = local::get().cast::<Thread>();
    for thread in all() {
        // SAFETY: the child has one thread, and it is in `fork`, not in `write`. A lane that is not
        // in `mapped` may be half made, so it is not dropped.
        unsafe {
            let lane = ptr::replace(thread.lane.get(), None);
            if thread.mapped[0].swap(0, Relaxed) == 0 {
                core::mem::forget(lane);
            }
        }
        thread.introduced.set(false);
        thread.taken.store(ptr::eq(thread, current), Relaxed);
    }
}
