//! Memory that both the program and the device can reach with no call in between: host pointers,
//! fine-grained SVM and open maps.
//!
//! A view is snapshot before a command that reaches it, and after the last such command is
//! complete. Each snapshot says who can have made its changes, and replay works out the rest.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use gputape_core::record::Data;
use gputape_runtime::map::Set;
use gputape_runtime::sys::Mapping;
use gputape_runtime::{Lock, Thread, written};

use super::call::Call;
use super::reading::Reader;
use super::rescan::Rescan;
use super::{leftovers, reach, shadow};
use crate::api::geometry::{Arguments, Region};
use crate::api::schema::{SNAPSHOT, Writer};
use crate::api::{Op, Role};

/// While commands write to a view, each snapshot stores what they have done so far. After this many that
/// stored more than [`MUCH`], a host pointer or a map is not read again for each command that joins them.
const MAX_CHURNS: u8 = 3;
const MUCH: u64 = 4 << 20;

/// The same holds for one larger than [`MUCH`] that cannot be [watched](super::rescan), once this much of it
/// has been read for nothing. If the program then does write to it, the tape says so.
const MAX_WASTED: i64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    HostPointer,
    FineGrained,
    /// A map of this memory object, or of SVM if it is 0.
    Map(u64),
}

pub(super) struct View {
    /// The call that made it, which is also its name on the tape.
    pub ticket: u64,
    /// The memory object that is released last, or the SVM allocation.
    pub root: u64,
    pub region: Region,
    pub kind: Kind,
    pub host_writes: bool,
    pub device_writes: bool,
    /// Our own mapping of an import that came with a descriptor alone.
    pub _mapping: Option<Mapping>,
    /// Held while the memory is read, so that [`View::close`] waits for that.
    pub state: Lock<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// Whether the program may use the memory now.
    open: bool,
    /// Whether a command has ever reached it.
    used: bool,
    /// Unfinished commands that reach it, and how many of them may change it.
    busy: u32,
    writing: u32,
    /// Who may have changed it since the last snapshot that was taken with nothing in flight.
    changed_by: Option<Writer>,
    reader: Reader,
    churns: u8,
    /// The bytes that were read between unfinished commands, and showed no change.
    wasted: i64,
    /// Whether a command has been queued without a snapshot since the last one.
    is_unseen: bool,
}

/// One command's use of a view, and who writes to it if that command does.
pub(super) struct Touch(Arc<View>, Option<Writer>);

impl View {
    pub fn register(self) -> Arc<View> {
        let view = Arc::new(self);
        view.reinstate();
        view
    }

    pub fn reinstate(self: &Arc<View>) {
        shadow::with(|shadow| shadow.views.insert((self.root, self.ticket), self.clone()));
    }

    /// What a map holds as it opens. `is_read` says that the program asked to read it.
    pub fn mapped(&self, thread: &Thread, is_read: bool) -> Option<Data<'static>> {
        self.state.lock().reader.mapped(thread, self, is_read)
    }

    /// Looks at fine-grained SVM that has just been allocated.
    pub fn allocated(&self) {
        self.state.lock().reader.allocated(self);
    }

    /// Lets the program use it. `contents` is what the tape says that it holds.
    pub fn open(&self, contents: Option<Data<'static>>) {
        let state = &mut *self.state.lock();
        (state.open, state.reader.last) = (true, contents.or(state.reader.last));
    }

    /// Stops reading the memory, which is about to go away. Says whether it was open.
    pub fn close(&self) -> bool {
        shadow::with(|shadow| shadow.views.remove(&(self.root, self.ticket)));
        let state = &mut *self.state.lock();
        state.reader.rescan = None;
        core::mem::take(&mut state.open)
    }

    /// Whether its bytes are not yet what they will be when the commands now queued have run.
    pub fn is_filling(&self) -> bool {
        let state = self.state.lock();
        !state.open || state.writing != 0
    }

    /// Records what the program has written.
    pub fn flush(&self, thread: &Thread) {
        let state = &mut *self.state.lock();
        let quiet = state.writing == 0 && state.changed_by.is_none();
        if self.host_writes {
            self.snapshot(thread, state, &[if quiet { Writer::Host } else { Writer::Either }]);
        }
    }

    /// Whether the device works on the very bytes that the program sees.
    fn is_shared(&self) -> bool {
        self.kind == Kind::FineGrained || shadow::ZERO_COPY.load(Relaxed)
    }

    /// Stores all of it, as a window opens. A device may have a newer copy of a host pointer's memory.
    pub fn store_afresh(&self, thread: &Thread) {
        let counts = self.host_writes && (self.is_shared() || self.kind != Kind::HostPointer);
        let state = &mut *self.state.lock();
        (state.reader.last, state.reader.guarded) = (None, None);
        self.snapshot(thread, state, &[if counts { Writer::Host } else { Writer::Driver }]);
    }

    /// Records what the program has written, if the device sees that. Says whether the tape and the
    /// device now agree, which they need not while the program writes to a map that is only a copy.
    pub fn flush_if_shared(&self, thread: &Thread) -> bool {
        self.is_shared().then(|| self.flush(thread)).is_some()
            || !self.host_writes
            || self.kind == Kind::HostPointer
    }

    fn snapshot(&self, thread: &Thread, state: &mut State, writers: &[Writer]) {
        if !state.open {
            return;
        }
        let (earlier, is_quiet) = (state.reader.last, writers == [Writer::Host]);
        let Some(now) = state.reader.read(thread, self, is_quiet) else { return };
        let changed = state.reader.last.replace(now) != Some(now);
        if core::mem::take(&mut state.is_unseen) && changed && is_quiet && earlier.is_some() {
            state.wasted = i64::MIN;
            let what = "the moment of a write to large shared memory, between commands that were unfinished";
            super::unreplayable(thread, what);
        }
        // That the device changed nothing is a result too.
        for &writer in writers.iter().filter(|&&writer| changed || writer == Writer::Device) {
            thread.note(SNAPSHOT.id, &[self.ticket.into(), (writer as u64).into(), now.into()]);
        }
    }

    /// Records what the program has written, before a command that joins unfinished ones.
    fn flush_between(&self, thread: &Thread) {
        let (size, state) = (self.region.size(), &mut *self.state.lock());
        let is_written = state.writing != 0 || state.changed_by.is_some();
        let is_watched = state.reader.rescan.as_ref().is_some_and(Rescan::is_watched);
        if !self.host_writes || is_written && state.churns >= MAX_CHURNS {
            return;
        } else if !is_watched && size > MUCH && state.wasted >= MAX_WASTED {
            state.is_unseen = true;
            return;
        }
        let earlier = state.reader.last;
        self.snapshot(thread, state, &[if is_written { Writer::Either } else { Writer::Host }]);
        if state.reader.last == earlier {
            state.wasted += if is_watched { 0 } else { size as i64 };
        } else if is_written {
            state.churns +=
                u8::from(state.reader.rescan.as_ref().map_or(size, |it| it.changed) > MUCH);
        } else {
            state.wasted = i64::MIN;
        }
    }

    /// Starts a command's use, if it has to be followed to its end.
    pub fn touch(self: &Arc<View>, thread: &Thread, writer: Option<Writer>) -> Option<Touch> {
        let shared = self.is_shared();
        let (open, busy, used) = {
            let state = &mut *self.state.lock();
            (state.open, state.busy != 0, core::mem::replace(&mut state.used, true))
        };
        match self.kind {
            Kind::FineGrained => self.flush(thread),
            // A device with memory of its own may copy a host pointer as late as its first use.
            Kind::HostPointer if !shared && !used => self.flush(thread),
            _ if !shared => {}
            _ if busy => self.flush_between(thread),
            _ => self.flush(thread),
        }
        (open && shared).then(|| self.follow(writer))
    }

    /// Starts a command's use, without a snapshot.
    pub fn follow(self: &Arc<View>, writer: Option<Writer>) -> Touch {
        let state = &mut *self.state.lock();
        state.busy += 1;
        state.writing += u32::from(writer.is_some());
        Touch(self.clone(), writer)
    }
}

impl Touch {
    pub fn is_of(&self, view: &View) -> bool {
        self.0.ticket == view.ticket
    }

    /// Ends the use by a command that was never queued.
    pub fn cancel(&self) {
        let state = &mut *self.0.state.lock();
        state.busy -= 1;
        state.writing -= u32::from(self.1.is_some());
    }

    /// Ends the use by a command that is complete. `waited` says that the program has been in a wait
    /// since the last snapshot, and so cannot have written anything.
    pub fn complete(&self, thread: &Thread, waited: bool) {
        let (view, state) = (&self.0, &mut *self.0.state.lock());
        state.busy -= 1;
        state.writing -= u32::from(self.1.is_some());
        if self.1.is_some() {
            written::by_device(view.region.span());
        }
        if state.changed_by != Some(Writer::Device) {
            state.changed_by = self.1.or(state.changed_by);
        }
        if let Some(writer) = state.changed_by.take_if(|_| state.writing == 0) {
            let both = [Writer::Either, writer];
            view.snapshot(thread, state, &both[usize::from(waited || !view.host_writes)..]);
        }
    }
}

/// Records the program's writes to the views that a command reaches, and starts its use of them.
pub(super) fn before_command(call: &Call) -> Vec<Touch> {
    if matches!(call.signature.op, Op::Read(_) | Op::SvmCopy) && leftovers::are_any_guarded() {
        before_read(call);
    }
    let is_kernel = matches!(call.signature.op, Op::Launch | Op::Commands);
    let mut roots: Vec<(u64, bool)> = shadow::with(|shadow| {
        let mut reach = reach::of(call, shadow);
        if reach.iter().any(|reach| reach.word == reach::ANY_ALLOCATION) {
            reach
                .extend(shadow.allocations.keys().map(|&word| reach::Reach { word, writes: true }));
        }
        reach.iter().map(|reach| (shadow.root(reach.word), reach.writes)).collect()
    });
    // Those that are written come off the end first, so that a root named twice counts as written.
    let written = Vec::from_iter(roots.extract_if(.., |root| root.1));
    roots.extend(written);
    let (mut touches, mut seen) = (Vec::new(), Set::new());
    while let Some((root, writes)) = roots.pop() {
        let views: Vec<_> = shadow::with(|shadow| shadow.views_of(root).cloned().collect());
        for view in views.iter().filter(|view| seen.insert(view.ticket)) {
            let writes = writes && (view.device_writes || !is_kernel);
            touches.extend(view.touch(call.thread, writes.then_some(Writer::Device)));
            if is_kernel {
                roots.extend(view.state.lock().reader.points_to.iter().map(|&root| (root, true)));
            }
            super::pending::aim_reads_at(call.thread, view);
        }
    }
    touches
}

/// A replay fills a map with what the first snapshot says it held, which must not undo a read into it.
fn before_read(call: &Call) {
    let target =
        call.with_role(if call.signature.op == Op::SvmCopy { Role::SvmTarget } else { Role::Host });
    let around: Vec<_> = shadow::with(|shadow| {
        shadow.views.values().filter(|view| view.region.span().contains(&target)).cloned().collect()
    });
    for view in around.iter().filter(|view| view.state.lock().reader.guarded.is_some()) {
        view.flush(call.thread);
    }
}

/// Records what the program wrote while commands were in flight: before it waits for them, so that
/// the changes after that are the device's, or before it lets them start.
pub(super) fn before_wait(thread: &Thread, starting: bool) {
    if !shadow::has_views() || !shadow::has_pending() {
        return;
    }
    // Whichever list is shorter has every view that is in use.
    let views: Vec<_> = shadow::with(|shadow| {
        let (views, commands) = (shadow.views.values(), shadow.pending.commands.values());
        let shorter = shadow.views.values().zip(shadow.pending.commands.values()).count();
        if shadow.views.values().nth(shorter).is_some() {
            commands.flat_map(|it| &it.touches).map(|touch| touch.0.clone()).collect()
        } else {
            views.cloned().collect()
        }
    });
    let mut seen = Set::new();
    for view in views.iter().filter(|view| seen.insert(view.ticket)) {
        let is_due = {
            let state = view.state.lock();
            state.busy != 0 && (starting || state.writing != 0 || state.is_unseen)
        };
        if is_due {
            view.flush(thread);
        }
    }
}
