//! Memory that both the program and the device could reach: maps, host pointers, fine-grained SVM.
//!
//! The tape has snapshots of it. Replay writes only the words that the program changed between two
//! of them, so a word that this device computed wrongly stays wrong, and is seen.

mod maps;
mod snapshots;

use std::rc::{Rc, Weak};

use gputape_core::record::Data;
use gputape_tape::MissingContents;

use super::event::Event;
use super::host::Window;
use super::pass::{Job, Pass};
use crate::api::geometry::Region;
use crate::model::Object;
use crate::model::Span;
use gputape_engine::Subject;

pub(super) enum Kind {
    HostPointer,
    FineGrained { atomics: bool },
    Map { flags: i64, event: Option<Event> },
}

pub(super) struct View {
    kind: Kind,
    object: Weak<Object>,
    subject: Subject,
    process: u32,
    span: Span,
    window: Window,
    /// Where the program had it.
    recorded: Region,
    /// Whether this is the device that was recorded, and it treats the memory as it did then.
    pub same: bool,
    /// The tape's last snapshot of it.
    pub base: Data<'static>,
    /// The last one that was taken with no command in flight.
    settled: Data<'static>,
    /// For a contested view, our bytes when the device last had nothing to do with it.
    untouched: Option<Vec<Vec<u8>>>,
}

impl View {
    pub fn new(
        job: Job,
        kind: Kind,
        object: &Rc<Object>,
        span: Span,
        window: Window,
        recorded: Region,
    ) -> View {
        View {
            kind,
            object: Rc::downgrade(object),
            subject: job.call.subject(Some(object)),
            process: job.call.process(),
            span,
            window,
            recorded,
            same: job.target.same,
            base: Data::Null,
            settled: Data::Null,
            untouched: None,
        }
    }

    pub fn span(&self) -> &Span {
        &self.span
    }

    /// Whether a region of the program's is within it, and if so how far ours is from that.
    pub fn part(&self, part: &Region) -> Option<(Window, u64)> {
        let (whole, ours) = (self.recorded.span(), self.window.region());
        let inside = self.recorded.is_packed()
            && ours.is_packed()
            && whole.start <= part.start
            && part.span().end <= whole.end;
        (inside && ours.size() == self.recorded.size())
            .then(|| (self.window.clone(), ours.start.wrapping_sub(whole.start)))
    }

    fn is_map_of(&self, object: &Object) -> bool {
        matches!(self.kind, Kind::Map { .. }) && std::ptr::eq(self.object.as_ptr(), object)
    }
}

impl Pass<'_> {
    /// The view as a result, with all that has happened to it so far.
    fn subject_now(&self, view: &View) -> Subject {
        let object = view.object.upgrade();
        let history = object.map(|object| self.histories.of(&object, &view.span, true));
        Subject { history: history.unwrap_or_default(), ..view.subject.clone() }
    }

    /// Runs before the program's last release of a memory object.
    pub fn memory_released(&mut self, object: &Rc<Object>) {
        self.transfers.imported.remove(&object.serial);
        // The model holds it twice here: for the program, and for this call. Any more is a child.
        let is_gone = Rc::strong_count(object) <= 2;
        self.views.retain(|_, view| {
            let is_ours = std::ptr::eq(view.object.as_ptr(), &**object);
            !(is_ours && (is_gone || matches!(view.kind, Kind::Map { .. })))
                && view.object.strong_count() != 0
        });
        if is_gone {
            self.histories.forget(object.serial);
        }
    }

    fn with_view(
        &mut self,
        ticket: u64,
        work: impl FnOnce(&mut Self, &mut View) -> Result<(), MissingContents>,
    ) -> Result<(), MissingContents> {
        let Some(mut view) =
            self.views.remove(&ticket).filter(|view| view.object.strong_count() != 0)
        else {
            return Ok(());
        };
        let outcome = work(self, &mut view);
        self.views.insert(ticket, view);
        outcome
    }

    /// Notes the view as it is now, with no command in flight.
    pub fn settle_view(&self, ticket: u64, view: &mut View) {
        view.settled = view.base;
        let pointers = self.allocations.of(view.process);
        let read =
            || (0..view.window.blocks()).map(|index| view.window.read(index, pointers)).collect();
        let is_fine_grained = matches!(view.kind, Kind::FineGrained { .. });
        view.untouched = (is_fine_grained || self.survey.contested.contains(&ticket)).then(read);
    }
}
