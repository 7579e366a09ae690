//! The steps that stand for each command.

use std::ops::Range;

use gputape_tape::MissingContents;

use super::{Effect, Lowering};
use crate::api::ask::words;
use crate::api::geometry::{Arguments, ImageKind, Region};
use crate::api::{Area, Class, Id, Op, Role, table};
use crate::model::{Call, Span};
use crate::script::{Action, Argument, Blob, Command, Error, Kind, Place, Read, Shape, Step};
use gputape_engine::Subject;

/// Each row of a read that is passed on can become a step.
const MAX_ROWS: u64 = 1 << 24;

impl Lowering<'_> {
    pub(super) fn command(&mut self, call: &Call) -> Result<Vec<Step>, Error> {
        let is_on_host =
            |role| call.signature.find(role).is_some_and(|index| call.object(index).is_none());
        match call.signature.op {
            Op::Launch => self.launch(call).map(|launch| vec![self.step(Action::Launch(launch))]),
            Op::Commands => Ok(self.command_buffer(call)),
            Op::Write(area) => self.upload(call, self.place(call, 1, area)?, Role::Host),
            Op::Read(area) => self.download(call, 1, area, Role::Host),
            Op::SvmCopy => match [Role::SvmTarget, Role::Svm].map(is_on_host) {
                [true, true] => Ok(Vec::new()),
                [false, true] => self.upload(call, self.place(call, 2, Area::Svm)?, Role::Svm),
                [true, false] => self.download(call, 3, Area::Svm, Role::SvmTarget),
                [false, false] => self.copy_or_fill(call),
            },
            Op::Map(area) => self.map(call, area),
            Op::Unmap => {
                self.unmap(call);
                Ok(Vec::new())
            }
            Op::Acquire | Op::GiveBack | Op::Native => self.foreign(call),
            _ => self.copy_or_fill(call),
        }
    }

    /// The part of the object in parameter `index` that a transfer or a map names.
    pub(super) fn place(&self, call: &Call, index: usize, area: Area) -> Result<Place, Error> {
        let object =
            call.object(index).ok_or(self.not_plain("uses memory that the tape did not make"))?;
        let (memory, size) = (self.memory(object, call.process())?, call.named("size"));
        let triple = |name| call.read_named::<[u64; 3]>(name).ok_or(MissingContents::Damaged);
        let shape = match (area, self.script[memory].kind) {
            (Area::Linear, _) => Shape::Linear { offset: call.named("offset"), size },
            (Area::Svm, _) => Shape::Linear { offset: call.words[index] - object.handle, size },
            (Area::Rect, _) => {
                let pitches =
                    ["buffer_row_pitch", "buffer_slice_pitch"].map(|name| call.named(name));
                Shape::Rect { origin: triple("buffer_origin")?, region: triple("region")?, pitches }
            }
            (Area::Image, Kind::Image(_, _, pixel)) => {
                Shape::Image { origin: triple("origin")?, region: triple("region")?, pixel }
            }
            (Area::Image, _) => return Err(MissingContents::Damaged.into()),
        };
        self.checked(Place { memory, shape })
    }

    /// The program's side of a transfer.
    fn host_region(&self, call: &Call, place: Place, role: Role) -> Option<Region> {
        let image = || match self.script[place.memory].kind {
            Kind::Image(desc, _, element_size) => {
                Some(ImageKind { image_type: desc.image_type, element_size })
            }
            _ => None,
        };
        call.host_region(call.with_role(role), image)
    }

    fn new_slot(&mut self) -> usize {
        self.slot_count += 1;
        self.slot_count - 1
    }

    /// Steps that write to `place` the bytes in `slot` that `from` and `to` have in common.
    fn forward(
        &self,
        slot: usize,
        from: &Region,
        to: &Region,
        place: Place,
    ) -> Result<Vec<Step>, Error> {
        if to.size() != place.size() {
            return Err(MissingContents::Damaged.into());
        } else if from.rows().max(to.rows()).max(place.rows()) > MAX_ROWS {
            return Err(self.not_plain("passes on an unfinished read of over 16,777,216 rows"));
        }
        let parts = common(from, to).into_iter().flat_map(|(offset, part)| {
            let start = part.start;
            place.parts(part).into_iter().map(move |(place, at)| Action::Forward {
                slot,
                offset: offset + at - start,
                place,
                last: false,
            })
        });
        Ok(parts.map(|action| self.step(action)).collect())
    }

    fn upload(&mut self, call: &Call, place: Place, role: Role) -> Result<Vec<Step>, Error> {
        let (ticket, later) = (call.raw.ticket(), self.later);
        let bytes = later.refills.get(&ticket).cloned().or(Blob::of(call.contents()));
        let bytes = bytes.ok_or(self.not_plain("uploads bytes that were not recorded"))?;
        let mut steps = vec![self.write(call.process(), place, bytes)?];
        // Bytes that a command was still to fill are stale on the tape.
        let Some(source) = self.host_region(call, place, role) else { return Ok(steps) };
        for partner in later.partners.get(&ticket).into_iter().flatten() {
            let viewed = self.views.get(partner).and_then(|view| Some((view.place, view.region?)));
            let (slot, filled) = match (self.slots.get(partner), viewed) {
                (Some(&read), _) => read,
                (None, Some((place, region))) => {
                    let slot = self.new_slot();
                    steps.insert(
                        0,
                        self.step(Action::Read(Read {
                            place,
                            expected: None,
                            slot: Some(slot),
                            silent: false,
                        })),
                    );
                    (slot, region)
                }
                (None, None) => continue,
            };
            steps.extend(self.forward(slot, &filled, &source, place)?);
        }
        Ok(steps)
    }

    /// A read of the object in parameter `index`, to the pointer that has `role`.
    fn download(
        &mut self,
        call: &Call,
        index: usize,
        area: Area,
        role: Role,
    ) -> Result<Vec<Step>, Error> {
        let (ticket, later, place) =
            (call.raw.ticket(), self.later, self.place(call, index, area)?);
        let result = later.results.get(&ticket).cloned().flatten();
        let (expected, note) = result.filter(|(bytes, _)| bytes.size() == place.size()).unzip();
        let (note, subject) = (note.unwrap_or(0), self.histories.subject(call, index));
        let partners = later.partners.get(&ticket).map_or(&[][..], Vec::as_slice);
        let target = self
            .host_region(call, place, role)
            .filter(|_| !partners.is_empty() || later.forwarded.contains_key(&ticket));
        let Some(target) = target else {
            return Ok(vec![self.result(
                Read { place, expected, slot: None, silent: false },
                note,
                subject,
            )]);
        };
        let slot = self.new_slot();
        self.slots.insert(ticket, (slot, target));
        // Of two reads into the same bytes, the tape has for both what the later one left.
        let is_overlapped = later
            .forwarded
            .get(&ticket)
            .into_iter()
            .flatten()
            .any(|other| later.results.contains_key(other));
        let expected = expected.filter(|_| !is_overlapped);
        let mut steps = vec![self.result(
            Read { place, expected, slot: Some(slot), silent: false },
            note,
            subject,
        )];
        for view in partners.iter().filter_map(|partner| self.views.get(partner)) {
            if let Some(region) = &view.region {
                steps.extend(self.forward(slot, &target, region, view.place)?);
            }
        }
        Ok(steps)
    }

    /// Markers, barriers and migrations become nothing.
    fn copy_or_fill(&mut self, call: &Call) -> Result<Vec<Step>, Error> {
        let id = match call.signature.id {
            Id::clEnqueueMemFillINTEL | Id::clEnqueueMemsetINTEL => Id::clEnqueueSVMMemFill,
            Id::clEnqueueMemcpyINTEL => Id::clEnqueueSVMMemcpy,
            id if call.signature.is_deferred() => {
                let name = call.signature.name.replace("clCommand", "clEnqueue").replace("KHR", "");
                table::named(name.as_bytes()).next().map_or(id, |signature| signature.id)
            }
            id => id,
        };
        let signature = id.signature();
        let has_target = signature.find(Role::Target).or(signature.find(Role::SvmTarget)).is_some();
        let Some(waits) = signature.find(Role::Waits).filter(|_| has_target) else {
            return Ok(Vec::new());
        };
        let is_memset = call.signature.id == Id::clEnqueueMemsetINTEL;
        let mut operands = Vec::new();
        for param in &signature.params[1..waits - 1] {
            let name = if param.name == "svm_ptr" && call.signature.index("svm_ptr").is_none() {
                "dst_ptr"
            } else {
                param.name
            };
            let index = call.signature.index(name).unwrap_or(0);
            operands.push(match param.role {
                Role::Blocking => Argument::Word(0),
                Role::Bytes(_) if is_memset => Argument::Bytes([call.named("value") as u8].into()),
                Role::Size if is_memset && name == "pattern_size" => Argument::Word(1),
                Role::Svm | Role::SvmTarget => {
                    let Place { memory, shape } = self.place(call, index, Area::Svm)?;
                    Argument::Pointer(
                        memory,
                        if let Shape::Linear { offset, .. } = shape { offset } else { 0 },
                    )
                }
                Role::Object(_) | Role::Target => {
                    let object = call.object(index).filter(|object| object.class == Class::Mem);
                    Argument::Memory(
                        self.memory(object.ok_or(MissingContents::Damaged)?, call.process())?,
                    )
                }
                role if role.is_data() => {
                    let mut bytes = self.contents.list(call.data(index))?.into_owned();
                    let size = match role {
                        Role::Triple => 24,
                        Role::FillColor => 16,
                        _ => call.named("pattern_size"),
                    };
                    if bytes.len() as u64 != size && role != Role::FillColor {
                        return Err(MissingContents::Damaged.into());
                    }
                    bytes.resize(size as usize, 0);
                    Argument::Bytes(bytes.into())
                }
                _ => Argument::Word(call.named(name)),
            });
        }
        Ok(vec![self.step(Action::Command(Command { id, operands }))])
    }

    fn command_buffer(&self, call: &Call) -> Vec<Step> {
        let recorded =
            call.first(Class::CommandBuffer).and_then(|buffer| self.buffers.get(&buffer.serial));
        let mut steps: Vec<_> =
            recorded.into_iter().flatten().map(|step| self.step(step.action.clone())).collect();
        let launches = steps.iter_mut().filter_map(|step| {
            if let Action::Launch(launch) = &mut step.action { Some(launch) } else { None }
        });
        launches.zip(call.first_launch..).for_each(|(launch, number)| launch.number = number);
        steps
    }

    /// What GL or a native kernel did becomes writes, and what it was given becomes a result.
    fn foreign(&mut self, call: &Call) -> Result<Vec<Step>, Error> {
        let list = call
            .signature
            .params
            .iter()
            .position(|param| matches!(param.role, Role::Objects(Class::Mem, _)));
        let handles: Vec<_> = words(&self.contents.list(call.data(list.unwrap_or(0)))?).collect();
        let (mut steps, later) = (Vec::new(), self.later);
        for Effect { index, before, after, ticket } in
            later.effects.get(&call.raw.ticket()).into_iter().flatten().cloned()
        {
            let object = handles.get(index).and_then(|&handle| call.find(handle));
            let Some((object, after)) = object.zip(after) else { continue };
            let id = self.memory(object, call.process())?;
            let place = Place::whole(id, &self.script[id]);
            let history = self.histories.of(object, &Span::of(object, None), true);
            let subject = Subject { history, ..call.subject(Some(object)) };
            let read =
                |bytes: Blob, silent| Read { place, expected: Some(bytes), slot: None, silent };
            match before.filter(|before| {
                before.size() == place.size() && self.computed.contains_key(&self.script[id].root)
            }) {
                _ if after.size() != place.size() => return Err(MissingContents::Damaged.into()),
                _ if call.signature.op == Op::GiveBack => {
                    steps.push(self.result(read(after, false), ticket, subject))
                }
                Some(before) => {
                    steps.push(self.result(read(before.clone(), true), ticket, subject));
                    steps.push(self.step(Action::Patch { place, before, after, contested: false }));
                }
                None => steps.push(self.write(call.process(), place, after)?),
            }
        }
        Ok(steps)
    }
}

/// Each run of bytes that two regions share: its offset among `one`'s packed bytes, and its range
/// among `other`'s.
fn common(one: &Region, other: &Region) -> Vec<(u64, Range<u64>)> {
    let (mut ours, mut theirs) =
        (one.pieces(0..u64::MAX).peekable(), other.pieces(0..u64::MAX).peekable());
    let (mut runs, mut passed) = (Vec::<(u64, Range<u64>)>::new(), [0, 0]);
    while let (Some(a), Some(b)) = (ours.peek().cloned(), theirs.peek().cloned()) {
        let (start, end) = (a.start.max(b.start), a.end.min(b.end));
        if start < end {
            let (offset, at) = (passed[0] + start - a.start, passed[1] + start - b.start);
            match runs
                .last_mut()
                .filter(|(from, run)| run.end == at && from + (run.end - run.start) == offset)
            {
                Some((_, run)) => run.end += end - start,
                None => runs.push((offset, at..at + end - start)),
            }
        }
        if a.end <= b.end {
            passed[0] += a.end - a.start;
            ours.next();
        } else {
            passed[1] += b.end - b.start;
            theirs.next();
        }
    }
    runs
}
