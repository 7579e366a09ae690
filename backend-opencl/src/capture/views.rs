//! Memory that both the program and the device can reach with no call in between: host pointers,
//! fine-grained SVM and open maps.
//!
//! A view is snapshot before a command that reaches it, and after the last such command is
//! complete. Each snapshot says who can have made its changes, and replay works out the rest.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::sync::atomic::Ordering::Relaxed;

use gputape_core::record::Data;
use gputape_runtime::map::Set;
use gputape_runtime::sys::Mapping;
use gputape_runtime::{Keep, Lock, Source, Thread};

use super::call::Call;
use super::{reach, shadow};
use crate::api::ask;
use crate::api::geometry::Region;
use crate::api::schema::{SNAPSHOT, Writer};

/// A larger view, unless it is fine-grained SVM, is not hashed again for each command that joins
/// those already using it. The program has no defined way to write to it at such a time.
const RESNAPSHOT_LIMIT: u64 = 4 << 20;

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
    last: Option<Data<'static>>,
    /// The SVM allocations that it holds pointers to.
    points_to: Set,
}

/// One command's use of a view, and who writes to it if that command does.
pub(super) struct Touch(Arc<View>, Option<Writer>);

/// Sends the packed bytes of a region, or returns `None` if the program has unmapped it.
pub(super) fn contents(
    thread: &Thread,
    region: &Region,
    keep: Keep,
    see: &dyn Fn(&[u8]),
) -> Option<Data<'static>> {
    if super::window::is_shut() {
        return Some(Data::Omitted(region.size()));
    }
    let span = region.span();
    gputape_runtime::is_mapped(span.start as usize, (span.end - span.start) as usize).then(|| {
        let copy = |offset, block: &mut [u8]| {
            // SAFETY: the region is mapped.
            unsafe { region.read(offset, block) };
            see(block);
        };
        thread.contents(Source::Copied(region.size(), &copy), keep)
    })
}

impl View {
    pub fn register(self) -> Arc<View> {
        let view = Arc::new(self);
        view.reinstate();
        view
    }

    pub fn reinstate(self: &Arc<View>) {
        shadow::with(|shadow| shadow.views.insert((self.root, self.ticket), self.clone()));
    }

    /// Lets the program use it. `contents` is what the tape says that it holds.
    pub fn open(&self, contents: Option<Data<'static>>) {
        let state = &mut *self.state.lock();
        (state.open, state.last) = (true, contents.or(state.last));
    }

    /// Stops reading the memory, which is about to go away. Says whether it was open.
    pub fn close(&self) -> bool {
        shadow::with(|shadow| shadow.views.remove(&(self.root, self.ticket)));
        core::mem::take(&mut self.state.lock().open)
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
        state.last = None;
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
        let others = match self.kind {
            Kind::FineGrained => shadow::with(|shadow| {
                shadow.allocations.iter().map(|(&start, &end)| (start, end)).collect()
            }),
            _ => Vec::new(),
        };
        let found = RefCell::new(Set::new());
        let find_pointers = |block: &[u8]| {
            let [(low, _), .., (_, high)] = others[..] else { return };
            for word in ask::words(block).filter(|word| (low..=high).contains(word)) {
                let (start, end) = others[others.partition_point(|other| other.0 <= word) - 1];
                found.borrow_mut().extend((word <= end).then_some(start));
            }
        };
        let Some(now) = contents(thread, &self.region, Keep::Bytes, &find_pointers) else { return };
        state.points_to = found.into_inner();
        let changed = state.last.replace(now) != Some(now);
        // That the device changed nothing is a result too.
        for &writer in writers.iter().filter(|&&writer| changed || writer == Writer::Device) {
            thread.note(SNAPSHOT.id, &[self.ticket.into(), (writer as u64).into(), now.into()]);
        }
    }

    /// Starts a command's use, if it has to be followed to its end.
    pub fn touch(self: &Arc<View>, thread: &Thread, writer: Option<Writer>) -> Option<Touch> {
        let shared = self.is_shared();
        let (open, busy, used) = {
            let state = &mut *self.state.lock();
            (state.open, state.busy != 0, core::mem::replace(&mut state.used, true))
        };
        let worth_it = match self.kind {
            Kind::FineGrained => true,
            // A device with memory of its own may copy a host pointer as late as its first use.
            _ if !shared => self.kind == Kind::HostPointer && !used,
            _ => !busy || self.region.size() <= RESNAPSHOT_LIMIT,
        };
        if worth_it {
            self.flush(thread);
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
    let is_kernel = matches!(call.signature.op, crate::api::Op::Launch | crate::api::Op::Commands);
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
                roots.extend(view.state.lock().points_to.iter().map(|&root| (root, true)));
            }
            super::pending::aim_reads_at(call.thread, view);
        }
    }
    touches
}

/// Records what the program wrote while commands were in flight: before it waits for them, so that
/// the changes after that are the device's, or before it lets them start.
pub(super) fn before_wait(thread: &Thread, starting: bool) {
    if !shadow::has_views() || !shadow::has_pending() {
        return;
    }
    let pending = shadow::with(|shadow| shadow.pending.clone());
    let mut seen = Set::new();
    for Touch(view, writer) in pending.iter().flat_map(|pending| &pending.touches) {
        if (starting || writer.is_some()) && seen.insert(view.ticket) {
            view.flush(thread);
        }
    }
}
