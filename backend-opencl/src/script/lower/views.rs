//! Maps, host pointers and fine-grained SVM. What the program wrote there becomes writes, and what it
//! could see there becomes reads.

use std::rc::{Rc, Weak};

use gputape_core::content::BLOCK_LEN;
use gputape_engine::{Key, Subject};
use gputape_tape::{MissingContents, Ranges, Record};

use super::Lowering;
use super::rewrites::WriteMap;
use crate::api::geometry::{Arguments, ImageKind, Region};
use crate::api::names::CL_MAP_READ;
use crate::api::schema::{Writer, withheld_ranges};
use crate::api::{Area, Role};
use crate::model::{Call, Object, Span};
use crate::script::{Action, Blob, Error, Kind, Place, Read, Shape, Step};

/// A map that the program wrote in more pieces than this becomes one patch.
const MAX_WRITES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ViewKind {
    HostPointer,
    FineGrained { atomics: bool },
    Map { reads: bool, writes: bool },
}

pub(super) struct View {
    kind: ViewKind,
    /// The call that made it.
    at: (u64, &'static str),
    pub serial: u64,
    object: Weak<Object>,
    span: Span,
    pub place: Place,
    /// Where the program had it.
    pub region: Option<Region>,
    /// Its last snapshot, and the last that was taken with no command in flight.
    base: Option<Blob>,
    settled: Option<Blob>,
    /// The bytes of a map that the program left alone, and that the tape does not have.
    withheld: Ranges,
    /// Whether a map opened with just what the program last put there.
    is_programs: bool,
}

impl View {
    pub fn new(
        call: &Call,
        kind: ViewKind,
        object: &Rc<Object>,
        place: Place,
        region: Option<Region>,
    ) -> View {
        let region = match (call.image_desc(), place.shape) {
            (Some(desc), Shape::Image { pixel, .. }) => {
                desc.region(call.with_role(Role::Host), pixel)
            }
            _ => region,
        };
        View {
            kind,
            at: (call.index, call.signature.name),
            serial: object.serial,
            object: Rc::downgrade(object),
            span: Span::of(
                object,
                match place.shape {
                    Shape::Linear { offset, size } => Some(offset..offset + size),
                    _ => None,
                },
            ),
            place,
            region,
            base: None,
            settled: None,
            withheld: Ranges::default(),
            is_programs: false,
        }
    }

    pub fn settle(&mut self, bytes: Blob) {
        self.base = Some(bytes).filter(Blob::has_bytes);
        self.settled = self.base.clone();
    }
}

impl Lowering<'_> {
    pub(super) fn map(&mut self, call: &Call, area: Area) -> Result<Vec<Step>, Error> {
        let index = call.signature.find(Role::Svm).unwrap_or(1);
        let Some(object) = call.object(index) else { return Ok(Vec::new()) };
        let (place, flags) = (self.place(call, index, area)?, call.map_flags());
        let region = match (place.shape, self.script[place.memory].kind) {
            (Shape::Image { region, pixel, .. }, Kind::Image(desc, ..)) => {
                let [row, slice] = ["image_row_pitch", "image_slice_pitch"].map(|name| {
                    call.signature.index(name).map_or(0, |index| call.output_word(index))
                });
                ImageKind { image_type: desc.image_type, element_size: pixel }.region(
                    call.result(),
                    region,
                    row,
                    slice,
                )
            }
            _ => Region::linear(
                if area == Area::Svm { call.words[index] } else { call.result() },
                place.size(),
            ),
        };
        let kind = ViewKind::Map { reads: flags & CL_MAP_READ != 0, writes: flags != CL_MAP_READ };
        let mut view = View::new(call, kind, object, place, region);
        let mut steps = Vec::new();
        if let Some((seen, note)) = self
            .later
            .results
            .get(&call.raw.ticket())
            .cloned()
            .flatten()
            .filter(|(seen, _)| seen.size() == place.size())
        {
            // The program's writes show only where they changed something. Where nothing was written
            // before, starting from the recorded bytes makes the others come out right too.
            if flags != CL_MAP_READ && seen.has_bytes() && self.order.is_idle() {
                let blank = self
                    .blank_parts(place)
                    .into_iter()
                    .map(|(place, at)| Action::Write(place, seen.part(at..at + place.size())));
                steps.extend(blank.map(|action| self.step(action)));
            }
            // A kernel that has it as `const` could write it, but on the tape none did.
            view.is_programs = flags & CL_MAP_READ == 0
                && self.order.is_idle()
                && (self.last_uploads.get(&self.script[place.memory].root))
                    .is_some_and(|(at, bytes)| *at == place && bytes.is_same_as(&seen));
            if !view.is_programs
                && !matches!(&steps[..], [Step { action: Action::Write(all, _), .. }] if *all == place)
            {
                let read = Read {
                    place,
                    expected: Some(seen.clone()),
                    slot: None,
                    silent: flags & CL_MAP_READ == 0,
                };
                steps.push(self.result(read, note, self.histories.subject(call, index)));
            }
            view.settle(seen);
        }
        self.views.insert(call.raw.ticket(), view);
        Ok(steps)
    }

    /// The parts of a place that nothing has written, each with its offset in that place.
    fn blank_parts(&self, place: Place) -> Vec<(Place, u64)> {
        let memory = &self.script[place.memory];
        let (span, touched) = (place.span(memory).0, self.touched.get(&memory.root));
        match touched.filter(|touched| touched.overlaps(&span)) {
            None => vec![(place, 0)],
            Some(touched) if matches!(place.shape, Shape::Linear { .. }) => {
                let gaps = touched.gaps(span.clone()).into_iter();
                gaps.flat_map(|gap| place.parts(gap.start - span.start..gap.end - span.start))
                    .collect()
            }
            Some(_) => Vec::new(),
        }
    }

    pub(super) fn unmap(&mut self, call: &Call) {
        let pointer =
            call.signature.find(Role::Host).map_or(call.words[1], |index| call.words[index]);
        let open = self.views.iter().filter_map(|(&ticket, view)| {
            let ViewKind::Map { writes, .. } = view.kind else { return None };
            let is_it = call.object(1)?.serial == view.serial && view.region?.start == pointer;
            is_it.then_some((writes, view.place.size(), ticket))
        });
        // The same choice as capture makes among maps that share a pointer.
        let Some(view) = open.min().and_then(|it| self.views.remove(&it.2)) else { return };
        if let ViewKind::Map { reads, writes: true } = view.kind
            && self.is_recording(call.process())
        {
            let root = |view: &View| self.script[view.place.memory].root;
            let mut lent =
                self.views.values().filter(|it| !matches!(it.kind, ViewKind::Map { .. }));
            self.write_maps.push(WriteMap {
                call: view.at.0,
                name: view.at.1,
                place: view.place,
                is_read: reads,
                is_lent: lent.any(|it| root(it) == root(&view)),
                end: self.script.steps.len(),
                bytes: view.base,
                withheld: view.withheld,
            });
        }
    }

    pub(super) fn withheld(&mut self, process: u32, note: &Record) -> Result<(), Error> {
        let Some(mut view) = self.views.remove(&note.word(0)) else { return Ok(()) };
        let before = Blob::of(note.data(1)).filter(|it| it.size() == view.place.size());
        let before = before.ok_or(MissingContents::Damaged)?;
        view.withheld = withheld_ranges(&self.contents.read(note.data(2))?);
        if view.base.is_none() && self.is_recording(process) && self.is_computed(view.place) {
            (self.call, self.name) = view.at;
            for (place, at) in self.blank_parts(view.place) {
                for (place, at) in known_parts(&view, place, at) {
                    self.emit(self.step(Action::Write(place, before.part(at..at + place.size()))));
                }
            }
        }
        view.settle(before);
        self.views.insert(note.word(0), view);
        Ok(())
    }

    fn is_computed(&self, place: Place) -> bool {
        let memory = &self.script[place.memory];
        self.computed.get(&memory.root).is_some_and(|it| it.overlaps(&place.span(memory).0))
    }

    pub(super) fn snapshot(&mut self, process: u32, note: &Record) -> Result<(), Error> {
        let writer =
            Writer::ALL.get(note.word(1) as usize).copied().ok_or(MissingContents::Damaged)?;
        let Some(now) = Blob::of(note.data(2)).filter(Blob::has_bytes) else { return Ok(()) };
        let Some(mut view) = self.views.remove(&note.word(0)) else { return Ok(()) };
        if now.size() != view.place.size() {
            return Err(MissingContents::Damaged.into());
        }
        (self.call, self.name) = view.at;
        if writer == Writer::Either && view.kind == (ViewKind::FineGrained { atomics: true }) {
            return Err(
                self.not_plain("makes memory through which the program talks to a running kernel")
            );
        }
        // Another thread may have written while this one waited.
        let is_fine_grained = matches!(view.kind, ViewKind::FineGrained { .. });
        let contested = writer == Writer::Either
            || writer == Writer::Device
                && is_fine_grained
                && self.later.threaded.contains(&process);
        if self.is_recording(process) && (contested || writer == Writer::Host) {
            self.find_escapes(process, &now)?;
            self.apply(&view, &now, contested.then_some(note.stamp.ticket))?;
        }
        if self.is_recording(process)
            && writer == Writer::Device
            && view.settled.as_ref() != Some(&now)
        {
            let read = Read {
                place: view.place,
                expected: Some(now.clone()),
                slot: None,
                silent: !is_fine_grained && view.kind != ViewKind::HostPointer,
            };
            self.emit(self.result(read, note.stamp.ticket, self.subject_now(&view)));
        }
        if writer == Writer::Either {
            view.base = Some(now);
        } else {
            view.settle(now);
        }
        self.views.insert(note.word(0), view);
        Ok(())
    }

    /// The view as a result, with all that has happened to it so far.
    fn subject_now(&self, view: &View) -> Subject {
        let (object, (call, name)) =
            (Some(self.script[view.place.memory].name.to_string()), view.at);
        let history =
            view.object.upgrade().map(|object| self.histories.of(&object, &view.span, true));
        Subject {
            call,
            name: name.into(),
            object,
            history: history.unwrap_or_default(),
            ..Subject::default()
        }
    }

    /// Writes what the program changed in a view. A `contest` has the ticket of a snapshot in which the
    /// device may have made some of the changes.
    fn apply(&mut self, view: &View, now: &Blob, contest: Option<u64>) -> Result<(), Error> {
        let place = view.place;
        let is_computed = self.is_computed(place) && (!view.is_programs || contest.is_some());
        let is_map = matches!(view.kind, ViewKind::Map { .. });
        if !is_computed && !view.withheld.is_empty() {
            return self.write_known(view, now);
        }
        let Some(base) = view.base.as_ref().filter(|_| is_computed || !is_map) else {
            // This replaces the write that only stood for the map's first contents.
            self.script.steps.truncate(self.stand_in(place).unwrap_or(usize::MAX));
            self.emit(self.step(Action::Write(place, now.clone())));
            return Ok(());
        };
        if let Some(ticket) = contest.filter(|_| is_computed && base != now) {
            let (key, size) = (Key { ticket, part: 1 }, place.size());
            let subject =
                Some(Subject { key, size, is_contested: true, ..self.subject_now(view) }.into());
            let patch =
                Action::Patch { place, before: base.clone(), after: now.clone(), contested: true };
            self.emit(Step { subject, ..self.step(patch) });
            self.histories.contest(&view.span);
            return Ok(());
        }
        let mut changed = Ranges::default();
        match place.shape {
            Shape::Linear { size, .. } if !is_map => {
                let hashes =
                    base.hashes(self.contents)?.into_iter().zip(now.hashes(self.contents)?);
                let starts = (0..size)
                    .step_by(BLOCK_LEN)
                    .zip(hashes)
                    .filter(|(_, (before, after))| before != after);
                starts
                    .for_each(|(start, _)| changed.add(start..size.min(start + BLOCK_LEN as u64)));
            }
            _ => changed.add(0..place.size()),
        }
        for (place, at) in changed.iter().flat_map(|part| place.parts(part)) {
            let [before, after] = [base, now].map(|bytes| bytes.part(at..at + place.size()));
            let action = if is_computed {
                Action::Patch { place, before, after, contested: false }
            } else {
                Action::Write(place, after)
            };
            self.emit(self.step(action));
        }
        Ok(())
    }

    /// Writes all of a map but what is withheld.
    fn write_known(&mut self, view: &View, now: &Blob) -> Result<(), Error> {
        let parts = known_parts(view, view.place, 0);
        if matches!(view.place.shape, Shape::Linear { .. }) && parts.len() <= MAX_WRITES {
            for (place, at) in parts {
                self.emit(self.step(Action::Write(place, now.part(at..at + place.size()))));
            }
            return Ok(());
        }
        let mut before = now.read(self.contents)?;
        for known in view.withheld.gaps(0..now.size()) {
            before[known.start as usize..known.end as usize].iter_mut().for_each(|it| *it = !*it);
        }
        let (before, after) = (Blob::Own(before.into()), now.clone());
        self.emit(self.step(Action::Patch { place: view.place, before, after, contested: false }));
        Ok(())
    }

    /// The index of a write of all of `place` by the current call, if only a wait has come after it.
    fn stand_in(&self, place: Place) -> Option<usize> {
        let index =
            self.script.steps.iter().rposition(|step| !matches!(step.action, Action::Finish))?;
        let step = &self.script.steps[index];
        matches!(step.action, Action::Write(written, _) if written == place && step.call == self.call).then_some(index)
    }
}

/// The parts of `place`, which is at `at` in a view, that are not withheld. Each has its offset in the view.
fn known_parts(view: &View, place: Place, at: u64) -> Vec<(Place, u64)> {
    let parts = match place.shape {
        Shape::Linear { size, .. } => view.withheld.gaps(at..at + size),
        _ => return Vec::from_iter(view.withheld.is_empty().then_some((place, at))),
    };
    let parts = parts.into_iter().flat_map(|part| place.parts(part.start - at..part.end - at));
    parts.map(|(part, offset)| (part, at + offset)).collect()
}
