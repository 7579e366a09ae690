//! Memory that both the program and the device could reach: maps, host pointers, fine-grained SVM.
//!
//! The tape has snapshots of it. Replay writes only the words that the program changed between two
//! of them, so a word that this device computed wrongly stays wrong, and is seen.

use std::rc::{Rc, Weak};
use std::time::Duration;

use gputape_core::content::BLOCK_LEN;
use gputape_core::record::Data;
use gputape_tape::{MissingContents, Record};

use super::checks::Subject;
use super::event::Event;
use super::host::{Window, runs};
use super::library::Platform;
use super::pass::{Job, Pass, Stop};
use super::survey::blocks;
use super::writers::Span;
use crate::api::ask::{self, Api, input, output};
use crate::api::geometry::{Arguments, Region};
use crate::api::names::*;
use crate::api::schema::Writer;
use crate::api::{Area, Id, Role};
use crate::model::Object;

/// How long to let a kernel finish with a view. One that uses SVM atomics may be waiting for the very
/// write that we are about to make.
const PATIENCE: Duration = Duration::from_secs(120);
const PATIENCE_WITH_ATOMICS: Duration = Duration::from_secs(1);

pub(super) enum Kind {
    HostPointer,
    FineGrained { atomics: bool },
    Map { flags: i64, event: Option<Event> },
}

pub(super) struct View {
    kind: Kind,
    object: Weak<Object>,
    subject: Subject,
    span: Span,
    window: Window,
    /// Where the program had it.
    recorded: Region,
    /// Whether this is the device that was recorded.
    same: bool,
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
        let subject = Subject::new(job.call, Some(object), Some(span.clone()));
        View {
            kind,
            object: Rc::downgrade(object),
            subject,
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
    pub fn map(&mut self, job: Job, area: Area) -> Result<i64, Stop> {
        let call = job.call;
        let mut issue = self.issue(job)?;
        self.check_ranges(call)?;
        let index = call.signature.find(Role::Svm).unwrap_or(1);
        if call.words[index] != 0 && call.object(index).is_none() {
            return Err(Stop::Pointless);
        }
        let (status, event) = self.enqueue(job, &mut issue, true);
        let (Some(object), Some((span, _)), true) = (
            call.object(index),
            Span::of_argument(call, index),
            status == CL_SUCCESS && call.succeeded(),
        ) else {
            return Ok(status);
        };
        let regions = match area {
            Area::Image => {
                // SAFETY: the driver has just mapped the image.
                let kind = unsafe { ask::image_kind(job.platform(), issue.get("image")) };
                let pitches = ["image_row_pitch", "image_slice_pitch"]
                    .map(|name| call.signature.index(name).unwrap_or(0));
                let region = |start, [row, slice]: [u64; 2]| {
                    kind?.region(start, call.read_named("region")?, row, slice)
                };
                let ours = pitches.map(|index| issue.array(index).first().copied().unwrap_or(0));
                region(issue.result, ours)
                    .zip(region(call.result(), pitches.map(|index| call.output_word(index))))
            }
            Area::Svm => Region::linear(issue.get("svm_ptr"), call.named("size"))
                .zip(Region::linear(call.words[index], call.named("size"))),
            _ => Region::linear(issue.result, call.named("size"))
                .zip(Region::linear(call.result(), call.named("size"))),
        };
        let (real, recorded) =
            regions.ok_or(Stop::Cannot("the driver's pitches for the map make no sense".into()))?;
        // SAFETY: the driver has mapped this region, and the view is dropped at the unmap or release.
        let window = unsafe { Window::from_driver(real) };
        let mut view = View::new(
            job,
            Kind::Map { flags: call.map_flags(), event },
            object,
            span,
            window,
            recorded,
        );
        view.subject = view.subject.traced(&self.writers);
        self.views.insert(job.ticket(), view);
        Ok(status)
    }

    /// The tape says that a map is complete, and what it held.
    pub fn map_complete(&mut self, ticket: u64, note: &Record) -> Result<(), MissingContents> {
        self.with_view(ticket, |pass, view| {
            let Kind::Map { flags, event } = &mut view.kind else { return Ok(()) };
            let (flags, recorded) = (*flags, blocks(note.data(1)));
            // With nothing to see, the program may not have waited, and only a snapshot shows that it did.
            if recorded == Data::Null {
                return Ok(());
            }
            event.take().as_ref().map(Event::wait);
            let by_device =
                pass.writers.by_device(&view.span) || pass.writers.by_doubtful(&view.span);
            let to_fill = flags != CL_MAP_READ && !pass.writers.by_anyone(&view.span);
            view.subject.silent = flags & CL_MAP_READ == 0;
            if by_device || !to_fill && !view.subject.silent {
                pass.check(note.stamp.ticket, &view.window, recorded, &view.subject)?;
            }
            // The program's writes show only where they changed something. Where nothing was
            // computed, starting from the recorded bytes makes the others come out right too.
            if flags != CL_MAP_READ
                && !pass.writers.by_doubtful(&view.span)
                && matches!(recorded, Data::Stored(..))
            {
                let place = Region::linear(view.span.bytes.start, recorded.len())
                    .filter(|place| place.span() == view.span.bytes);
                let pointers = pass.allocations.of(view.subject.process);
                match place {
                    _ if !by_device => view.window.fill(pass.contents(), recorded, pointers)?,
                    Some(place) => view.window.fill_around(
                        pass.contents(),
                        recorded,
                        pointers,
                        &place,
                        pass.writers.computed(&view.span),
                    )?,
                    None => {}
                }
            }
            view.base = recorded;
            pass.settle_view(ticket, view);
            Ok(())
        })
    }

    pub fn unmap(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let mut issue = self.issue(job)?;
        let pointer =
            call.signature.find(Role::Host).map_or(call.words[1], |index| call.words[index]);
        let Some(object) = call.object(1).filter(|_| pointer != 0) else {
            return if call.words[1] == 0 || pointer == 0 {
                Ok(issue.run(job.platform()))
            } else {
                Err(Stop::Pointless)
            };
        };
        // The same choice as capture makes among maps that share a pointer.
        let open = self
            .views
            .iter()
            .filter(|(_, view)| view.is_map_of(object) && view.recorded.start == pointer);
        let writes =
            |view: &View| matches!(view.kind, Kind::Map { flags, .. } if flags != CL_MAP_READ);
        let ticket = open
            .min_by_key(|&(&ticket, view)| (writes(view), view.recorded.size(), ticket))
            .map(|(&ticket, _)| ticket);
        let Some(view) = ticket.and_then(|ticket| self.views.get(&ticket)) else {
            return Err(if call.succeeded() && object.class == crate::api::Class::Mem {
                Stop::Orphan
            } else {
                Stop::Pointless
            });
        };
        // SAFETY: the driver gave this pointer for a map that is still open.
        unsafe { issue.set("mapped_ptr", view.window.region().start) };
        if let Some(view) = ticket
            .filter(|_| call.succeeded())
            .and_then(|ticket| self.views.remove(&ticket))
            .filter(writes)
        {
            let replaces = matches!(view.kind, Kind::Map { flags, .. } if flags & CL_MAP_WRITE_INVALIDATE_REGION != 0);
            self.writers.host(
                view.span,
                replaces
                    && call.signature.id == Id::clEnqueueUnmapMemObject
                    && object.memory().is_some_and(|memory| memory.image.is_none()),
            );
        }
        Ok(self.enqueue(job, &mut issue, false).0)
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
            self.writers.forget(object.serial);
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
        let pointers = self.allocations.of(view.subject.process);
        let read =
            || (0..view.window.blocks()).map(|index| view.window.read(index, pointers)).collect();
        let is_fine_grained = matches!(view.kind, Kind::FineGrained { .. });
        view.untouched = (is_fine_grained || self.survey.contested.contains(&ticket)).then(read);
    }

    pub fn snapshot(&mut self, ticket: u64, note: &Record) -> Result<(), MissingContents> {
        let writer =
            Writer::ALL.get(note.word(1) as usize).copied().ok_or(MissingContents::Damaged)?;
        let recorded = blocks(note.data(2));
        self.with_view(ticket, |pass, view| {
            if let Kind::Map { event, .. } = &mut view.kind {
                event.take().as_ref().map(Event::wait);
            }
            let is_fine_grained = matches!(view.kind, Kind::FineGrained { .. });
            let atomics = matches!(view.kind, Kind::FineGrained { atomics: true });
            let ran = writer == Writer::Device
                || writer == Writer::Either
                    && pass.waits.catch_up(if atomics { PATIENCE_WITH_ATOMICS } else { PATIENCE });
            let mapped = pass.map_for_access(view);
            // Another thread may have written while this one waited.
            let contested = writer == Writer::Either || writer == Writer::Device && is_fine_grained;
            let supplied =
                (contested || writer == Writer::Host) && pass.apply(view, recorded, contested)?;
            if supplied && contested && ran && pass.counting && pass.writers.by_device(&view.span) {
                pass.checks.contest(ticket, &view.subject.clone().traced(&pass.writers));
            }
            let outcome = match writer {
                // Our copy may be stale if it could not be mapped, and the recorded one if it did not change.
                Writer::Device
                    if mapped.is_none() && !view.same && matches!(view.kind, Kind::HostPointer) =>
                {
                    Ok(())
                }
                Writer::Device if view.same || recorded != view.settled || is_fine_grained => {
                    let mut subject = view.subject.clone().traced(&pass.writers);
                    // Where the program asks for its results by a call, those are what count.
                    let asks = view
                        .object
                        .upgrade()
                        .and_then(|object| object.made_by)
                        .is_some_and(|call| pass.survey.read_back.contains(&call));
                    subject.silent = recorded == view.settled || asks;
                    pass.check(note.stamp.ticket, &view.window, recorded, &subject)
                }
                _ => Ok(()),
            };
            view.base = recorded;
            if writer != Writer::Either {
                pass.settle_view(ticket, view);
            }
            drop(mapped);
            outcome
        })
    }

    /// Writes the words that the program changed. In a `contested` snapshot, those are the changed
    /// words that this device has left alone. Says whether there were any.
    fn apply(
        &mut self,
        view: &mut View,
        recorded: Data,
        contested: bool,
    ) -> Result<bool, MissingContents> {
        let (contents, pointers) = (self.contents(), self.allocations.of(view.subject.process));
        if recorded.len() != view.window.region().size() {
            return Err(MissingContents::Damaged);
        }
        if !matches!(view.base, Data::Stored(len, _) if len == recorded.len()) {
            return view.window.fill(contents, recorded, pointers).map(|()| true);
        }
        let mut any = false;
        for index in 0..view.window.blocks() {
            if contents.leaf(view.base, index)? == contents.leaf(recorded, index)? {
                continue;
            }
            let (before, after) =
                (contents.block(view.base, index)?, contents.block(recorded, index)?);
            let ours = view.window.read(index, pointers);
            let untouched = view
                .untouched
                .as_mut()
                .filter(|_| contested)
                .map(|blocks| &mut blocks[index as usize]);
            let mut real = after.clone();
            pointers.to_real(&mut real, view.window.region().start);
            // A pointer is written whole, though only its low half may have changed.
            let pair = |word: &std::ops::Range<usize>| {
                word.start & !7..after.len().min((word.start & !7) + 8)
            };
            let changed = runs(after.len(), |word| {
                let word = if real[pair(&word)] == after[pair(&word)] { word } else { pair(&word) };
                let left_alone = untouched.as_ref().is_none_or(|untouched| {
                    untouched[word.clone()] == ours[word.clone()]
                        && ours[word.clone()] != after[word.clone()]
                });
                before[word.clone()] != after[word] && left_alone
            });
            if let Some(untouched) = untouched {
                changed
                    .iter()
                    .for_each(|run| untouched[run.clone()].copy_from_slice(&after[run.clone()]));
            }
            any |= !changed.is_empty();
            for run in changed {
                view.window.write(index * BLOCK_LEN as u64 + run.start as u64, &real[run]);
            }
        }
        Ok(any)
    }

    /// Another device may keep its own copy of a host pointer's memory, which only a map brings back.
    fn map_for_access(&mut self, view: &View) -> Option<OwnMap> {
        let object = view
            .object
            .upgrade()
            .filter(|_| !view.same && matches!(view.kind, Kind::HostPointer))?;
        if self.views.values().any(|other| {
            other.span.root == view.span.root && matches!(other.kind, Kind::Map { .. })
        }) {
            return None;
        }
        let ((platform, queue), memory, handle) = (
            self.waits.private_queue(self.targets, &object)?,
            object.memory()?,
            object.twin.get()?.handle,
        );
        let flags = (CL_MAP_READ | CL_MAP_WRITE) as u64;
        let mut pitches = [0u64; 2];
        // SAFETY: the object is live, the map covers exactly all of it, and it blocks.
        let pointer = unsafe {
            match memory.image {
                None => platform
                    .call(Id::clEnqueueMapBuffer, &[queue, handle, 1, flags, 0, memory.size]),
                Some((image, _)) => platform.call(
                    Id::clEnqueueMapImage,
                    &[
                        queue,
                        handle,
                        1,
                        flags,
                        input(&[0u64; 3]),
                        input(&image.extent()),
                        output(&mut pitches[0]),
                        output(&mut pitches[1]),
                    ],
                ),
            }
        };
        pointer
            .filter(|&pointer| pointer != 0)
            .map(|pointer| OwnMap { platform, args: [queue, handle, pointer, 0, 0] })
    }
}

/// A map of our own, which ends when this is dropped.
struct OwnMap {
    platform: &'static Platform,
    args: [u64; 5],
}

impl Drop for OwnMap {
    fn drop(&mut self) {
        // SAFETY: these are the queue, object and pointer of an open map.
        let _ = unsafe { Event::enqueue(self.platform, Id::clEnqueueUnmapMemObject, &self.args) }
            .map(|unmapped| unmapped.wait());
    }
}
