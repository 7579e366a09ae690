//! Compares results with the tape, and tells a wrong result from an unstable one.
//!
//! A result that differs in the first pass is a suspect, and later passes look at it again. It
//! is *unstable* if it changes between two passes that are alike, or if all that is wrong in it
//! changes with what fresh memory holds. Otherwise it *differs*.

use std::collections::{BTreeMap, HashMap};

use gputape_core::content::{BLOCK_LEN, Hash};
use gputape_core::record::Data;
use gputape_core::schema::Format;
use gputape_tape::{Contents, MissingContents};

use super::host::Window;
use super::observation::{Observation, Wanted};
use super::pass::Pass;
use super::pointers::Pointers;
use super::report::MAX_LISTED;
use super::writers::{Span, Writers};
use super::{Cause, Difference, Mismatch, Outcome, Report, Tolerance, Writer};
use crate::api::ask::number;
use crate::api::names::{CL_FLOAT, CL_HALF_FLOAT};
use crate::model::{Call, Element, Name, Object};

/// Beyond this many wrong elements in all, a block is remembered by its hash alone.
const MAX_ELEMENTS: usize = 4 << 20;

/// Where a result comes from.
#[derive(Clone)]
pub(super) struct Subject {
    call: u64,
    name: &'static str,
    pub process: u32,
    object: Option<Name>,
    pub span: Option<Span>,
    /// The type of an image's channels.
    element: Option<Element>,
    /// What last could have written it, and the type that that writes.
    writer: Option<Writer>,
    written_as: Option<Element>,
    /// Whether the program may never look at it, so that it counts only if it differs.
    pub silent: bool,
}

impl Subject {
    fn difference(&self, outcome: Outcome) -> Difference {
        Difference {
            call: self.call,
            name: self.name,
            object: self.object,
            writer: self.writer.clone(),
            outcome,
        }
    }

    /// Notes who could have written it by now.
    pub fn traced(mut self, writers: &Writers) -> Subject {
        (self.writer, self.written_as) =
            self.span.as_ref().map(|span| writers.last(span)).unwrap_or_default();
        self
    }

    pub fn new(call: &Call, object: Option<&Object>, span: Option<Span>) -> Subject {
        let element = object.and_then(|object| object.memory()?.image).map(|(_, format)| {
            match format.data_type.into() {
                CL_FLOAT => Element::float(4),
                CL_HALF_FLOAT => Element::float(2),
                _ => Element { format: Format::Unsigned, size: 1 },
            }
        });
        let object = object.map(|object| object.name);
        Subject {
            call: call.index,
            name: call.signature.name,
            process: call.process(),
            object,
            span,
            element,
            writer: None,
            written_as: None,
            silent: false,
        }
    }
}

/// A result, and what the tape says that it should be.
struct Observed<'a> {
    window: &'a Window,
    recorded: Data<'a>,
    contents: Contents<'a>,
    pointers: Pointers<'a>,
}

struct Suspect {
    difference: Difference,
    silent: bool,
    size: u64,
    element: Element,
    /// The blocks in which something has been wrong in the same way in every pass so far.
    wrong: Vec<WrongBlock>,
    /// The hash of the whole result under each fill.
    by_fill: HashMap<Option<u8>, Hash>,
    /// Whether two passes have had the same fill, and whether the result changed between them.
    repeated: bool,
    races: bool,
}

struct WrongBlock {
    index: u64,
    hash: Hash,
    /// `None` without the recorded bytes at hand.
    elements: Option<Vec<WrongElement>>,
}

#[derive(Clone, Copy)]
struct WrongElement {
    /// In bytes, within its block.
    offset: u32,
    recorded: u64,
    replayed: u64,
}

pub(super) struct Checks {
    tolerance: Option<Tolerance>,
    /// What this pass puts in fresh memory. The first pass leaves it alone.
    pub fill: Option<u8>,
    /// What a later pass is to look at, and what it has seen.
    wanted: Wanted,
    pub observations: Vec<Observation>,
    /// Views in which words were taken to be the program's, by the ticket of the call that made each.
    contested: BTreeMap<u64, Difference>,
    matched: u64,
    within_tolerance: u64,
    /// By the ticket of the note that gave the result.
    suspects: BTreeMap<u64, Suspect>,
    elements_kept: usize,
}

impl Checks {
    pub fn new(tolerance: Option<Tolerance>) -> Checks {
        Checks {
            tolerance,
            fill: None,
            wanted: Wanted::new(),
            observations: Vec::new(),
            contested: BTreeMap::new(),
            matched: 0,
            within_tolerance: 0,
            suspects: BTreeMap::new(),
            elements_kept: 0,
        }
    }

    pub fn start_later_pass(&mut self, fill: u8, wanted: Wanted) {
        (self.fill, self.wanted) = (Some(fill), wanted);
    }

    pub fn wanted(&self) -> Wanted {
        let blocks = |suspect: &Suspect| {
            suspect
                .wrong
                .iter()
                .filter(|block| block.elements.is_some())
                .map(|block| block.index)
                .collect()
        };
        self.suspects.iter().map(|(&key, suspect)| (key, blocks(suspect))).collect()
    }

    /// Words of a view had changed on the tape while a kernel could write them, and not here. Either
    /// the program wrote them or this device failed to, and nothing says which.
    pub fn contest(&mut self, view: u64, subject: &Subject) {
        if self.fill.is_none() {
            self.contested
                .entry(view)
                .or_insert_with(|| subject.difference(Outcome::Unstable(Cause::Shared)));
        }
    }

    /// Whether another pass could still change an outcome, or its cause.
    pub fn has_suspects(&self) -> bool {
        self.suspects.values().any(|suspect| {
            !suspect.races && (!suspect.wrong.is_empty() || !suspect.silent && !suspect.repeated)
        })
    }

    /// The first look at a result.
    fn first(
        &mut self,
        key: u64,
        seen: &Observed,
        subject: &Subject,
    ) -> Result<(), MissingContents> {
        let element = Tolerance::element(self.tolerance, subject.element.or(subject.written_as));
        let tolerance = self.tolerance.filter(|_| element.format == Format::Float);
        let (mut wrong, mut exact) = (Vec::new(), true);
        for index in 0..seen.window.blocks() {
            let ours = seen.window.read(index, seen.pointers);
            let hash = Hash::of(&ours);
            if seen.contents.leaf(seen.recorded, index)?.0 == hash {
                continue;
            }
            exact = false;
            let theirs = match seen.contents.block(seen.recorded, index) {
                Err(MissingContents::NotRecorded) => None,
                theirs => Some(theirs?),
            };
            let elements = theirs.map(|theirs| {
                let pairs = theirs.chunks(element.size).zip(ours.chunks(element.size)).enumerate();
                let is_wrong = |(_, (a, b)): &(_, (&[u8], &[u8]))| {
                    a != b
                        && !tolerance.is_some_and(|tolerance| {
                            a.len() == element.size && tolerance.accepts(a, b)
                        })
                };
                let entry = |(at, (a, b))| WrongElement {
                    offset: (at * element.size) as u32,
                    recorded: number(a),
                    replayed: number(b),
                };
                pairs.filter(is_wrong).map(entry).collect::<Vec<_>>()
            });
            if elements.as_ref().is_none_or(|elements| !elements.is_empty()) {
                let elements = elements.filter(|_| self.elements_kept < MAX_ELEMENTS);
                self.elements_kept += elements.as_ref().map_or(0, Vec::len);
                wrong.push(WrongBlock { index, hash, elements });
            }
        }
        if wrong.is_empty() {
            self.matched += u64::from(!subject.silent);
            self.within_tolerance += u64::from(!subject.silent && !exact);
            return Ok(());
        }
        let difference = subject.difference(Outcome::Unstable(Cause::Uninitialised));
        let size = seen.recorded.len();
        self.suspects.insert(
            key,
            Suspect {
                difference,
                silent: subject.silent,
                size,
                element,
                wrong,
                by_fill: HashMap::new(),
                repeated: false,
                races: false,
            },
        );
        Ok(())
    }

    /// A later look, which matters only for a suspect.
    fn again(&mut self, key: u64, seen: &Observed) {
        let Some(wanted) = self.wanted.get(&key) else { return };
        let mut observation = Observation { key, hashes: Vec::new(), blocks: BTreeMap::new() };
        for index in 0..seen.window.blocks() {
            let ours = seen.window.read(index, seen.pointers);
            observation.hashes.push(Hash::of(&ours));
            if wanted.binary_search(&index).is_ok() {
                observation.blocks.insert(index, ours);
            }
        }
        self.observations.push(observation);
    }

    /// Clears each suspect of what a later pass has seen change.
    pub fn learn(&mut self, Observation { key, hashes, blocks }: Observation) {
        let Some(suspect) = self.suspects.get_mut(&key) else { return };
        for block in &mut suspect.wrong {
            let size = suspect.element.size;
            let now = |offset: u32| {
                Some(number(blocks.get(&block.index)?.get(offset as usize..)?.chunks(size).next()?))
            };
            match &mut block.elements {
                Some(elements) => {
                    elements.retain(|wrong| now(wrong.offset) == Some(wrong.replayed))
                }
                elements if hashes.get(block.index as usize) != Some(&block.hash) => {
                    *elements = Some(Vec::new())
                }
                None => {}
            }
        }
        suspect
            .wrong
            .retain(|block| block.elements.as_ref().is_none_or(|elements| !elements.is_empty()));
        let whole = Hash::of(zerocopy::IntoBytes::as_bytes(&hashes[..]));
        if let Some(before) = suspect.by_fill.insert(self.fill, whole) {
            suspect.repeated = true;
            suspect.races |= before != whole;
        }
    }

    pub fn add_to(self, report: &mut Report) {
        (report.matched, report.within_tolerance) = (self.matched, self.within_tolerance);
        report.unstable = self.contested.len() as u64;
        report.differences.extend(self.contested.into_values().take(MAX_LISTED));
        for suspect in self.suspects.into_values() {
            let (outcome, count) = match suspect.mismatch() {
                Some(mismatch) => (Outcome::Differs(mismatch), &mut report.differed),
                None if suspect.silent => continue,
                None if suspect.races || !suspect.varies_with_fill() => {
                    (Outcome::Unstable(Cause::Race), &mut report.unstable)
                }
                None => (Outcome::Unstable(Cause::Uninitialised), &mut report.unstable),
            };
            *count += 1;
            if *count <= MAX_LISTED as u64 {
                report.differences.push(Difference { outcome, ..suspect.difference });
            }
        }
    }
}

impl Suspect {
    fn varies_with_fill(&self) -> bool {
        self.by_fill.values().any(|hash| Some(hash) != self.by_fill.values().next())
    }

    fn mismatch(&self) -> Option<Mismatch> {
        let block = self.wrong.first().filter(|_| !self.races)?;
        let start = block.index * BLOCK_LEN as u64;
        let Some(&WrongElement { offset, recorded, replayed }) =
            block.elements.as_ref().and_then(|elements| elements.first())
        else {
            return Some(Mismatch {
                size: self.size,
                place: start..self.size.min(start + BLOCK_LEN as u64),
                values: None,
            });
        };
        let count = self
            .wrong
            .iter()
            .filter_map(|block| block.elements.as_ref())
            .map(|elements| elements.len() as u64)
            .sum();
        let start = start + u64::from(offset);
        Some(Mismatch {
            size: self.size,
            place: start..self.size.min(start + self.element.size as u64),
            values: Some((self.element.show(recorded), self.element.show(replayed), count)),
        })
    }
}

impl Pass<'_> {
    /// Checks a result against the contents in the note with ticket `key`.
    pub fn check(
        &mut self,
        key: u64,
        window: &Window,
        recorded: Data,
        subject: &Subject,
    ) -> Result<(), MissingContents> {
        if recorded.len() != window.region().size() {
            return Err(MissingContents::Damaged);
        }
        let seen = Observed {
            window,
            recorded,
            contents: self.tape.contents(),
            pointers: self.allocations.of(subject.process),
        };
        match self.checks.fill {
            _ if !self.counting => {}
            None => self.checks.first(key, &seen, subject)?,
            Some(_) => self.checks.again(key, &seen),
        }
        Ok(())
    }
}
