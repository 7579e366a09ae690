//! Labels what the twin computes otherwise than the main run, through a race or from memory that nobody wrote.

use std::collections::HashMap;
use std::ops::Range;

use gputape_core::schema::Format;
use gputape_engine::{Element, Observer, Stop};
use gputape_tape::text;

use super::memory::{WORD, unlike};
use super::origins::NONE;
use super::turn::{Marks, Part, Run, Turn};
use super::{Probe, TWIN_FILL};
use crate::check::finding::{Fault, Kind};
use crate::inspect::Place;
use crate::judge::numbers::{bits, float, rounding};

/// After this many launches of a kernel with inputs of one sort, the last cause found stands for the rest.
const MAX_DIAGNOSES: u32 = 2;

/// Words of a part that differ in the twin before the step: those that have a label, or those that nobody wrote.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Suspect {
    pub part: usize,
    pub is_labelled: bool,
}

#[derive(Clone)]
pub enum Cause {
    /// The order of atomics, an address, or another compiler's rounding.
    Excused,
    Race(&'static str),
    Inputs(Vec<Suspect>),
    /// A read from the guard zone before or after a part.
    Outside {
        part: usize,
        is_before: bool,
    },
}

/// By kernel and suspects, how often the cause has been looked for, and the last that was found.
#[derive(Default)]
pub struct Causes(HashMap<(Option<usize>, Vec<Suspect>), (u32, Cause)>);

/// Whether a word differs only in bytes that nobody has written.
pub fn is_fresh(main: &[u8], twin: &[u8]) -> bool {
    main.iter().zip(twin).all(|(&main, &twin)| main == twin || (main, twin) == (0, TWIN_FILL))
}

/// Whether two versions of a word hold floats that are a rounding error apart.
pub fn is_rounding(element: Option<Element>, one: &[u8], other: &[u8], magnitude: f64) -> bool {
    let as_float = element.unwrap_or(Element::float(WORD));
    let mut pairs = one.chunks(as_float.size).zip(other.chunks(as_float.size));
    as_float.format == Format::Float
        && pairs.all(|(one, other)| match float(one).zip(float(other)) {
            _ if one == other => true,
            Some((a, b)) if element.is_none() && a.abs() < f32::MIN_POSITIVE.into() => a == b,
            // With fast maths, one build gives an infinity where another gives a NaN.
            Some((a, b)) if !a.is_finite() && !b.is_finite() && a != -b => element.is_some(),
            Some((a, b)) => {
                (a - b).abs() <= rounding(as_float) * magnitude.max(a.abs().min(b.abs()))
            }
            None => false,
        })
}

/// The words in which two versions of a part differ, but for padding.
pub fn differences<'a>(
    part: &'a Part,
    one: &'a [u8],
    other: &'a [u8],
) -> impl Iterator<Item = Range<usize>> + 'a {
    unlike(one, other, WORD.max(part.size()))
        .filter(move |at| at.clone().any(|byte| one[byte] != other[byte] && !part.is_padding(byte)))
}

impl<O: Observer> Probe<O> {
    /// Whether the step changed a word in either run.
    fn is_touched(&self, part: &Part, at: &Range<usize>) -> bool {
        let [main, twin] = self.before(part);
        main[at.clone()] != part.main[at.clone()] || twin[at.clone()] != part.twin[at.clone()]
    }

    /// Gives the twin the main run's value for each word that the step has touched.
    pub(super) fn level(&mut self, turn: &mut Turn) -> Result<(), Stop> {
        for part in turn.parts.iter_mut().filter(|part| part.is_written) {
            if part.twin.is_empty() {
                part.twin = self.before(part)[1].into();
            }
            let mut levelled = part.twin.clone();
            for at in unlike(&part.main, &part.twin, WORD).filter(|at| self.is_touched(part, at)) {
                levelled[at.clone()].copy_from_slice(&part.main[at]);
            }
            if std::mem::replace(&mut part.twin, levelled) != part.twin {
                self.put(Run::PLAIN, part, &part.twin)?;
            }
        }
        Ok(())
    }

    /// The same for a step that the twin cannot run. A zero that it writes to fresh memory leaves no trace, so
    /// all of its outputs count as written.
    pub(super) fn take_as_written(&mut self, turn: &mut Turn) -> Result<(), Stop> {
        for part in turn.parts.iter_mut().filter(|part| !part.is_constant) {
            part.twin = part.main.clone();
            self.put(Run::PLAIN, part, &part.twin)?;
        }
        self.level(turn)
    }

    /// Gives a label to each word that the step has computed otherwise in the twin.
    pub(super) fn trace_differences(&mut self, turn: &mut Turn) -> Result<Marks, Stop> {
        let mut words = Vec::new();
        for (index, part) in turn.written().filter(|_| self.twin.is_some() && turn.can_repeat) {
            if part.has_changed || self.before(part)[1] != part.twin {
                let is_computed = |at: &Range<usize>| {
                    self.is_touched(part, at)
                        && !is_fresh(&part.main[at.clone()], &part.twin[at.clone()])
                };
                let found = differences(part, &part.main, &part.twin).filter(is_computed);
                words.extend(found.map(|at| (index, at)));
            }
        }
        let Some((first, at)) = words.first().cloned() else { return Ok(Vec::new()) };
        self.load_inputs(turn)?;
        let all = (0..turn.parts.len())
            .flat_map(|part| [false, true].map(|is_labelled| Suspect { part, is_labelled }));
        let suspects = Vec::from_iter(all.filter(|it| self.words_of(turn, *it).next().is_some()));
        let key = (turn.kernel(), suspects);
        let cause = match self.causes.0.get(&key).cloned() {
            // Whatever follows from an overflow has been reported with it.
            _ if !turn.strays.is_empty() => Cause::Excused,
            _ if turn.kernel().is_none() => Cause::Inputs(key.1),
            Some((count, cause)) if count >= MAX_DIAGNOSES || self.credit <= 0.0 => cause,
            known => {
                let cause = self.diagnose(turn, &key.1)?;
                self.causes.0.insert(key, (known.map_or(1, |it| it.0 + 1), cause.clone()));
                cause
            }
        };
        let part = &turn.parts[first];
        let byte = at.clone().find(|&it| part.main[it] != part.twin[it]).unwrap_or(at.start);
        let count = words.iter().filter(|it| it.0 == first).count();
        let output = turn.fault(Kind::Race, first, byte as i64, count, String::new());
        let name = Place::of(&*self.work, turn.index, Some(part.operand)).argument();
        let effect = format!("changes {name}[{}]", output.element.unwrap_or(0));
        let (mut labels, mut faults) = (Vec::new(), Vec::new());
        match cause {
            Cause::Excused => return self.level(turn).map(|()| Vec::new()),
            Cause::Race(how) => {
                let show = |bytes: &[u8]| {
                    let element = part.element.unwrap_or(Element::WORD);
                    let value =
                        bytes[byte / element.size * element.size..].iter().take(element.size);
                    element.show(bits(&Vec::from_iter(value.copied())))
                };
                let (one, other) = (show(&part.main), show(&part.twin));
                let reason = format!("on the same inputs it gives {one}, or {other} {how}");
                faults.push(Fault { reason, ..output });
            }
            Cause::Outside { part, is_before } => {
                let (side, byte) = match is_before {
                    true => ("before its start", -1),
                    false => ("past its end", turn.parts[part].span.len() as i64),
                };
                let reason = format!("it reads {side}, and what lies there {effect}");
                faults.push(turn.fault(Kind::Uninitialised, part, byte, 1, reason));
            }
            Cause::Inputs(culprits) => {
                // Adding zero to unwritten memory leaves it as it was, and that is no second fault.
                let is_new = |it: &&Suspect| {
                    it.is_labelled || !culprits.contains(&Suspect { is_labelled: true, ..**it })
                };
                for &culprit in culprits.iter().filter(is_new) {
                    let (part, found) =
                        (&turn.parts[culprit.part], Vec::from_iter(self.words_of(turn, culprit)));
                    let taint = &self.memory.shadows[&part.block].taint;
                    labels.extend(found.iter().map(|at| taint.at(part.span.start + at.start)));
                    labels.dedup();
                    if let (Some(at), false, Some(_)) =
                        (found.first(), culprit.is_labelled, turn.kernel())
                    {
                        let count = found.iter().map(|at| at.len()).sum::<usize>() / part.size();
                        let noun = if part.element.is_some() { "element" } else { "byte" };
                        let what = text::count(count as u64, noun);
                        let reason =
                            format!("nobody has written {what} of it, and what they hold {effect}");
                        faults.push(turn.fault(
                            Kind::Uninitialised,
                            culprit.part,
                            at.start as i64,
                            count,
                            reason,
                        ));
                    }
                }
            }
        }
        labels.extend(faults.into_iter().map(|fault| self.origins.add(fault, turn.kernel())));
        let label = self.origins.union(labels);
        let bytes =
            words.into_iter().flat_map(|(part, at)| at.step_by(WORD).map(move |at| (part, at)));
        Ok(bytes.map(|(part, at)| (part, at, label)).collect())
    }

    pub(super) fn words_of<'a>(
        &'a self,
        turn: &'a Turn,
        suspect: Suspect,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let part = &turn.parts[suspect.part];
        let ([main, twin], taint) = (self.before(part), &self.memory.shadows[&part.block].taint);
        let len = if suspect.is_labelled && taint.is_empty() { 0 } else { main.len() };
        differences(part, &main[..len], &twin[..len])
            .filter(move |at| (taint.at(part.span.start + at.start) != NONE) == suspect.is_labelled)
    }
}
