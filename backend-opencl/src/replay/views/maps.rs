//! Maps: a view that starts with one command and ends with another.

use gputape_core::record::Data;
use gputape_tape::{MissingContents, Ranges, Record};

use super::{Kind, View};
use crate::api::geometry::{Arguments, Region};
use crate::api::names::*;
use crate::api::schema::withheld_ranges;
use crate::api::{Area, Class, Id, Role, ask};
use crate::model::Span;
use crate::replay::host::Window;
use crate::replay::pass::{Job, Pass, Stop};
use crate::replay::survey::blocks;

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
        if status != CL_SUCCESS || !call.succeeded() {
            return Ok(status);
        }
        let (Some(object), Some((span, _))) = (call.object(index), Span::of_argument(call, index))
        else {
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
        view.subject = self.histories.subject(call, index);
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
            if let Some(event) = event.take() {
                event.wait();
            }
            let by_device =
                pass.histories.by_device(&view.span) || pass.histories.by_doubtful(&view.span);
            let to_fill = flags != CL_MAP_READ && !pass.histories.by_anyone(&view.span);
            view.subject.is_unseen = flags & CL_MAP_READ == 0;
            if by_device || !to_fill && !view.subject.is_unseen {
                pass.check(
                    note.stamp.ticket,
                    &view.window,
                    recorded,
                    (view.subject.clone(), view.process),
                )?;
            }
            if flags != CL_MAP_READ {
                pass.start_from(view, recorded, &Ranges::default())?;
            }
            view.base = recorded;
            pass.settle_view(ticket, view);
            Ok(())
        })
    }

    /// The tape says what to compare the next snapshot of a map with.
    pub fn withheld(&mut self, ticket: u64, note: &Record) -> Result<(), MissingContents> {
        let withheld = withheld_ranges(&self.contents().read(note.data(2))?);
        self.with_view(ticket, |pass, view| {
            let before = blocks(note.data(1));
            if !matches!(view.base, Data::Stored(..)) {
                pass.start_from(view, before, &withheld)?;
            }
            view.base = before;
            Ok(())
        })
    }

    /// The program's writes show only where they changed something. Where nothing was computed,
    /// starting from the recorded bytes makes the others come out right too.
    fn start_from(
        &self,
        view: &View,
        recorded: Data,
        withheld: &Ranges,
    ) -> Result<(), MissingContents> {
        if self.histories.by_doubtful(&view.span) || !matches!(recorded, Data::Stored(..)) {
            return Ok(());
        }
        let mut holes = self.histories.computed(&view.span);
        let start = view.span.bytes.start;
        let place = Region::linear(start, recorded.len()).ok_or(MissingContents::Damaged)?;
        if !holes.is_empty() && place.span() != view.span.bytes {
            return Ok(());
        }
        holes.extend(withheld.iter().map(|part| start + part.start..start + part.end));
        view.window.fill_around(
            self.contents(),
            recorded,
            self.allocations.of(view.process),
            &place,
            holes,
        )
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
            return Err(if call.succeeded() && object.class == Class::Mem {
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
            self.histories.host(
                view.span,
                replaces
                    && call.signature.id == Id::clEnqueueUnmapMemObject
                    && object.memory().is_some_and(|memory| memory.image.is_none()),
            );
        }
        Ok(self.enqueue(job, &mut issue, false).0)
    }
}
