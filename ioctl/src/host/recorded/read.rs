//! Reads a tape's submissions, and makes steps of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::rc::Rc;

use gputape_engine::Stop;
use gputape_engine::work::{Access, Action, Image, Operand, Step};
use gputape_tape::{self as tape, Tape};

use super::results::{self, Spot};
use super::{Object, Recorded};
use crate::host::footprint::{Buffer, Footprint};
use crate::host::{Backend, Scene, is, is_counted, memory};
use crate::{By, ObjectId, kinds};

pub(super) struct Submission {
    call: u64,
    name: &'static str,
    backend: usize,
    pub footprint: Footprint,
    /// Where each of the program's writes since the submission before starts.
    pub sent: Vec<Spot>,
    /// The notes from its start to the last of its results, and the objects that they may show it to write.
    notes: Range<usize>,
    changed: BTreeSet<ObjectId>,
}

/// What the tape says of an object, over all its life.
#[derive(Default)]
struct Facts {
    number: u64,
    size: u64,
    /// The end of the last word that ever changed.
    used: u64,
    /// The notes that write it.
    notes: Vec<usize>,
    times: Vec<Range<u64>>,
}

impl Recorded {
    pub fn of(tape: &Tape, backends: &[&dyn Backend]) -> Result<Recorded, Stop> {
        let (notes, steps, objects, kernels) = Default::default();
        let readers = backends.iter().map(|backend| backend.reader()).collect();
        let limits = tape.facts.limits.iter().map(ToString::to_string).collect();
        let mut work = Recorded {
            notes,
            steps,
            objects,
            kernels,
            readers,
            submissions: 0,
            limits,
            unfinished: None,
        };
        let (mut submissions, mut facts) = work.read(tape, backends)?;
        submissions.iter_mut().for_each(|it| it.widen(&mut facts));
        let (numbers, blocks, kernels) = Default::default();
        let mut steps = Steps { work, facts, numbers, blocks, kernels };
        let results = results::unread(&submissions);
        for (index, submission) in submissions.into_iter().enumerate() {
            steps.add(submission, |it| results.contains(&(index, (it.object, it.start))));
        }
        Ok(steps.work)
    }

    fn read(
        &mut self,
        tape: &Tape,
        backends: &[&dyn Backend],
    ) -> Result<(Vec<Submission>, HashMap<ObjectId, Facts>), Stop> {
        let (mut scene, contents, mut calls) = (Scene::default(), tape.contents(), 0);
        let (mut submissions, mut facts) =
            (Vec::<Submission>::new(), HashMap::<ObjectId, Facts>::new());
        // The submissions that are running, by ticket, and those whose results are coming.
        let (mut running, mut finished) = (BTreeMap::new(), Vec::new());
        let mut sent = Vec::new();
        for step in tape.consistent_timeline() {
            match step {
                tape::Step::Enter(call) => {
                    finished.clear();
                    let backend = backends.iter().position(|it| it.owns(call.entry.kind.id));
                    if let Some(backend) = backend {
                        self.readers[backend].enter(&call, &scene, contents);
                    }
                    for backend in backend
                        .into_iter()
                        .flat_map(|it| (0..backends[it].submissions(&call)).map(move |_| it))
                    {
                        let overlap = "some submissions ran at once, so one may be shown with another's results";
                        if !running.is_empty() && !self.limits.iter().any(|it| it == overlap) {
                            self.limits.push(overlap.into());
                        }
                        let footprint = self.readers[backend]
                            .footprint(&call, &scene, contents)
                            .unwrap_or_default();
                        let (name, notes) =
                            (call.entry.kind.name, self.notes.len()..self.notes.len());
                        running.insert(call.ticket(), submissions.len());
                        submissions.push(Submission {
                            call: calls,
                            name,
                            backend,
                            footprint,
                            sent: std::mem::take(&mut sent),
                            notes,
                            changed: BTreeSet::new(),
                        });
                    }
                    calls += u64::from(is_counted(call.entry.kind));
                }
                tape::Step::Note(origin, note) => {
                    scene.follow(origin, &note, contents);
                    if let Some(object) = scene
                        .objects
                        .get(&ObjectId(note.stamp.ticket))
                        .filter(|_| is(&note, &kinds::OBJECT))
                    {
                        facts.insert(
                            object.id,
                            Facts { number: object.number, size: object.size, ..Facts::default() },
                        );
                    } else if is(&note, &kinds::DONE) {
                        finished.extend(running.remove(&note.word(1)));
                    }
                    if let Some((id, by)) = memory(&note) {
                        let facts = facts.entry(id).or_default();
                        let (mut first, mut used) = (None, 0);
                        let written = scene.write(&note, contents, |at, _, new| {
                            first.get_or_insert(at);
                            used = at + new.len() as u64;
                        });
                        written.map_err(|missing| {
                            Stop::Refused(format!("it lacks what an object held: {missing}"))
                        })?;
                        sent.extend(first.filter(|_| by == By::Cpu).map(|at| (id, at)));
                        facts.used = facts.used.max(used);
                        facts.notes.push(self.notes.len());
                        for &index in
                            finished.iter().chain(running.values()).filter(|_| by != By::Cpu)
                        {
                            submissions[index].notes.end = self.notes.len() + 1;
                            submissions[index].changed.insert(id);
                        }
                    }
                    self.readers.iter_mut().for_each(|reader| reader.note(&note, &scene, contents));
                    if [kinds::OBJECT, kinds::FREED, kinds::MEMORY]
                        .iter()
                        .any(|kind| is(&note, kind))
                    {
                        self.notes.push((origin, note));
                    }
                }
                tape::Step::Exit(_) => {}
                tape::Step::Gap => break,
            }
        }
        self.unfinished = running.into_values().next();
        Ok((submissions, facts))
    }
}

impl Submission {
    /// What its shaders are given. Where that is not known, it is the objects that changed.
    pub fn buffers(&self) -> Vec<Buffer> {
        let Footprint { launches, stores, is_whole, .. } = &self.footprint;
        if *is_whole && !launches.is_empty() {
            return launches.iter().flat_map(|launch| &launch.buffers).copied().collect();
        }
        let is_its = |id: &&ObjectId| !is_whole || stores.iter().any(|store| store.0 == **id);
        let whole = |&object| Buffer {
            object,
            start: 0,
            is_read: false,
            is_written: true,
            element: None,
            pixels: None,
        };
        self.changed.iter().filter(is_its).map(whole).collect()
    }

    /// An array may end in zeros, which no change shows. Each work group writes as much of it as the next.
    fn widen(&mut self, facts: &mut HashMap<ObjectId, Facts>) {
        for (object, range) in self.footprint.times.drain(..) {
            let times = &mut facts.entry(object).or_default().times;
            if !times.contains(&range) {
                times.push(range);
            }
        }
        for launch in &self.footprint.launches {
            for buffer in &launch.buffers {
                let (facts, unit) = (
                    facts.entry(buffer.object).or_default(),
                    buffer.element.map_or(4, |it| it.size as u64),
                );
                let len = match buffer.pixels {
                    Some([width, height]) => Some(width * height * 4 * unit),
                    None => {
                        let groups = launch
                            .groups
                            .iter()
                            .fold(1, |all: u64, &side| all.saturating_mul(side));
                        let step = if buffer.is_written {
                            groups.max(1).saturating_mul(unit)
                        } else {
                            unit
                        };
                        facts
                            .used
                            .saturating_sub(buffer.start)
                            .max(1)
                            .checked_next_multiple_of(step)
                    }
                };
                let end = len
                    .and_then(|len| buffer.start.checked_add(len))
                    .filter(|&end| end <= facts.size);
                facts.used = facts.used.max(end.unwrap_or(facts.used));
            }
        }
    }
}

/// A launch's groups, local size and shader.
type Likeness = ([u64; 3], [u64; 3], Rc<[u8]>);

struct Steps {
    work: Recorded,
    facts: HashMap<ObjectId, Facts>,
    /// The number of each object, or part of one, that has been an operand.
    numbers: HashMap<(ObjectId, Range<u64>), usize>,
    /// How many notes had passed when each object was last given to a step.
    blocks: HashMap<ObjectId, usize>,
    kernels: HashMap<Vec<Likeness>, usize>,
}

impl Steps {
    fn operand(&mut self, id: ObjectId, span: Range<u64>, access: Access) -> Operand {
        let facts = &self.facts[&id];
        let [block, object] = [0..facts.used, span.clone()].map(|span| {
            let start = if span.start == 0 { String::new() } else { format!("+{}", span.start) };
            *self.numbers.entry((id, span)).or_insert_with(|| {
                let name = format!("object#{}{start}", facts.number);
                self.work.objects.push(Object { id, name, times: facts.times.clone() });
                self.work.objects.len() - 1
            })
        });
        let (argument, element, image) = (None, None, None);
        Operand {
            object,
            block,
            span,
            argument,
            start: 0,
            access,
            element,
            lanes: 1,
            is_padded: false,
            image,
        }
    }

    /// One for each place that the submission is given, up to the next such place.
    fn operands(&mut self, buffers: &[Buffer]) -> Vec<(Buffer, Operand)> {
        let starts = BTreeSet::from_iter(buffers.iter().map(|it| (it.object, it.start)));
        let mut all = Vec::<(Buffer, Operand)>::new();
        for &buffer in buffers {
            let Buffer { object, start, element, pixels, .. } = buffer;
            let access = if buffer.is_written { Access::Writes } else { Access::Reads };
            if let Some((known, operand)) =
                all.iter_mut().find(|it| (it.0.object, it.0.start) == (object, start))
            {
                known.is_written |= buffer.is_written;
                operand.access = operand.access.max(access);
                // It is shown as what was last written there.
                if operand.image.is_none() && (buffer.is_written || operand.element.is_none()) {
                    operand.element = element.or(operand.element);
                }
                continue;
            }
            let used = self.facts.get(&object).map_or(0, |it| it.used);
            let next = starts.range((object, start + 1)..=(object, u64::MAX)).next();
            let len = pixels
                .zip(element)
                .map(|([width, height], it)| width * height * 4 * it.size as u64);
            let pixels = pixels.filter(|_| len.is_some_and(|len| start + len <= used));
            let end =
                pixels.and(len).map_or(next.map_or(used, |it| it.1.min(used)), |len| start + len);
            if start < end {
                let image = pixels.map(|[width, height]| Image {
                    extent: [width, height, 1],
                    colours: [0, 1, 2],
                    format: [""; 2],
                });
                let (argument, lanes) = (Some(all.len()), if image.is_some() { 4 } else { 1 });
                all.push((
                    buffer,
                    Operand {
                        argument,
                        element,
                        image,
                        lanes,
                        ..self.operand(object, start..end, access)
                    },
                ));
            }
        }
        all
    }

    fn add(&mut self, submission: Submission, is_result: impl Fn(&Buffer) -> bool) {
        let buffers = submission.buffers();
        let (operands, mixed) = (self.operands(&buffers), results::mixed(&buffers));
        let Submission { call, name, backend, footprint, notes, .. } = submission;
        let step = |action, operands| Step { call, name, action, operands };
        for id in operands.iter().map(|it| it.0.object) {
            let whole = self.operand(id, 0..self.facts[&id].used, Access::Writes);
            let seen = self.blocks.insert(id, notes.start);
            let written = &self.facts[&id].notes;
            let next = written.get(written.partition_point(|&note| note < seen.unwrap_or(0)));
            self.work.steps.extend(
                seen.is_none().then(|| (step(Action::Create, vec![whole.clone()]), notes.start)),
            );
            if next.is_some_and(|&note| note < notes.start) {
                self.work.steps.push((step(Action::Upload, vec![whole]), notes.start));
            }
        }
        self.blocks.extend(
            operands.iter().filter(|it| it.0.is_written).map(|it| (it.0.object, notes.end)),
        );
        let key =
            footprint.launches.iter().map(|it| (it.groups, it.local, it.code.clone())).collect();
        let kernel = *self.kernels.entry(key).or_insert_with(|| {
            self.work.kernels.push((footprint.launches, backend));
            self.work.kernels.len() - 1
        });
        let launch = Action::Launch { number: self.work.submissions, kernel };
        self.work.submissions += 1;
        self.work
            .steps
            .push((step(launch, operands.iter().map(|it| it.1.clone()).collect()), notes.end));
        // The program may also have looked at an array that a later launch reads.
        for (buffer, operand) in operands.into_iter().filter(|it| it.0.is_written) {
            let is_seen = is_result(&buffer);
            if !is_seen && mixed.contains(&buffer.object) {
                continue;
            }
            let read = Operand { access: Access::Reads, argument: None, ..operand };
            self.work
                .steps
                .push((step(Action::Read { is_seen, is_forwarded: false }, vec![read]), notes.end));
        }
    }
}
