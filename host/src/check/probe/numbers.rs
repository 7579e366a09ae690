//! Where each NaN and each infinity is made.
//!
//! A launch that has some among its inputs and its outputs may pass them on, make its own, or both. Trials
//! tell which: they run it again with ordinary numbers in place of some of them.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use gputape_engine::work::{Floats, Value};
use gputape_engine::{Element, Observer, Stop, Twist};
use gputape_tape::{Shown, text};

use super::Probe;
use super::memory::{Notes, WORD};
use super::origins::{Label, NONE};
use super::turn::{Extra, Marks, Part, Run, Turn};
use crate::check::finding::{Fault, Kind};
use crate::check::infinities::may_spell;
use crate::inspect::Place;
use crate::judge::numbers::{bits, value};

/// A launch made a value itself if it does so with each of these in place of its bad inputs.
const STAND_INS: [f64; 2] = [0.71, -0.43];
/// It has written over a bad value with the same one if that comes back after each of these.
const OVERWRITTEN: [f64; 3] = [STAND_INS[0], 1e3, STAND_INS[1]];
/// With more origins than this among its inputs, a value gets all those of its own kind.
const MAX_TOLD_APART: usize = 4;
/// After this many launches of a kernel that make infinities, the last says whether they are meant.
const MAX_FINITE_TRIES: u32 = 3;

/// A NaN or an infinity, at a byte of a part.
#[derive(Clone, Copy)]
struct Bad {
    part: usize,
    at: usize,
    element: Element,
    kind: Kind,
}

/// Whether a float is a NaN or an infinity.
#[inline]
pub fn kind_of(bytes: &[u8]) -> Option<Kind> {
    let is_bad = match *bytes {
        [_, high] => high & 0x7c == 0x7c,
        [_, _, low, high] => high & 0x7f == 0x7f && low & 0x80 != 0,
        [_, _, _, _, _, _, low, high] => high & 0x7f == 0x7f && low & 0xf0 == 0xf0,
        _ => false,
    };
    let is_nan = || value(Element::float(bytes.len()), bytes).is_nan();
    is_bad.then(|| if is_nan() { Kind::Nan } else { Kind::Inf })
}

/// The offset and the kind of each among some floats.
fn scan(bytes: &[u8], floats: Floats) -> impl Iterator<Item = (usize, Kind)> {
    let size = floats.element.size;
    let all = bytes.chunks_exact(size).enumerate();
    let bad = all.filter_map(|(index, bytes)| Some((index, kind_of(bytes)?)));
    bad.filter(move |it| floats.has(it.0)).map(move |(index, kind)| (index * size, kind))
}

/// Whether it has the bits that a language gives its NaN constant, which stray bytes seldom do.
fn is_canonical(nan: &[u8]) -> bool {
    let unsigned = bits(nan) & !(1 << (8 * nan.len() - 1));
    matches!(unsigned, 0x7e00 | 0x7fc0_0000 | 0x7ff8_0000_0000_0000) || bits(nan) == 0x7fff_ffff
}

pub fn encode(number: f64, to: &mut [u8]) {
    match to.len() {
        2 => to.copy_from_slice(&half::f16::from_f64(number).to_le_bytes()),
        4 => to.copy_from_slice(&(number as f32).to_le_bytes()),
        _ => to.copy_from_slice(&number.to_le_bytes()),
    }
}

fn spell(kind: Kind, count: usize) -> String {
    match (kind, count) {
        (Kind::Nan, _) => text::count(count as u64, "NaN"),
        (_, 1) => "1 infinity".into(),
        _ => format!("{count} infinities"),
    }
}

impl<O: Observer> Probe<O> {
    /// Labels the bad floats in some of a block that no kernel made as floats. A label stays as it is.
    pub(super) fn label_given(
        &mut self,
        block: usize,
        span: Range<usize>,
        floats: Floats,
        is_used: bool,
    ) {
        let Notes { giver: Some(giver), taker, .. } = *self.memory.notes(block) else { return };
        let (shadow, size) = (self.memory.shadow(block), floats.element.size);
        let found =
            scan(&shadow.main()[span.clone()], floats).map(|(at, kind)| (span.start + at, kind));
        let is_sure = |at: usize, kind| {
            is_used || kind == Kind::Inf || is_canonical(&shadow.main()[at..][..size])
        };
        let found = Vec::from_iter(
            found.filter(|&(at, kind)| shadow.bad.at(at) == NONE && is_sure(at, kind)),
        );
        let launch = if found.is_empty() { return } else { self.work.step(giver.0).launch() };
        for kind in [Kind::Nan, Kind::Inf] {
            let places = Vec::from_iter(found.iter().filter(|it| it.1 == kind).map(|it| it.0));
            let Some(first) = places.first() else { continue };
            let (what, place) = (spell(kind, places.len()), Place::of(&*self.work, giver.0, None));
            let (user, reason) = match launch {
                Some(_) => {
                    (giver, format!("it leaves {what} there, as a later step takes those bytes"))
                }
                None => {
                    (taker.unwrap_or(giver), format!("it is given {what}, put there by {place}"))
                }
            };
            let operand = &self.work.step(user.0).operands[user.1];
            // Structs are counted in bytes.
            let members =
                self.work.members(user.0, user.1).filter(|_| self.orders.element.is_none());
            let unit = members.map_or(size as i64, |_| 1);
            let element = (*first as i64 - (operand.span.start + operand.start) as i64) / unit;
            let fault = Fault {
                element: Some(element),
                count: places.len() as u64,
                is_meant: kind == Kind::Inf && launch.is_none(),
                ..Fault::new(kind, user, reason)
            };
            let label = self.origins.add(fault, launch.map(|(_, kernel)| kernel));
            places.into_iter().for_each(|at| self.memory.shadow(block).bad.set(at, label));
        }
    }

    /// The floats of a part. One of no type has those that its block last had.
    fn floats_of(&mut self, part: &Part) -> Option<Floats> {
        if part.is_typed() { part.numbers } else { self.memory.notes(part.block).numbers }
    }

    fn bad_inputs(&mut self, turn: &Turn) -> Result<Vec<(Bad, Label)>, Stop> {
        self.load_inputs(turn)?;
        let mut all = Vec::new();
        for (index, part) in turn.parts.iter().enumerate() {
            let Some(floats @ Floats { element, .. }) = self.floats_of(part) else { continue };
            if part.is_typed() {
                self.label_given(part.block, part.span.clone(), floats, true);
            }
            let labels = &self.memory.shadows[&part.block].bad;
            let found = scan(self.before(part)[0], floats).map(|(at, kind)| {
                (Bad { part: index, at, element, kind }, labels.at(part.span.start + at))
            });
            all.extend(found.filter(|(_, label)| *label != NONE));
        }
        Ok(all)
    }

    /// Those that the step has written over others with the same bits, as happens in a buffer that is reused.
    fn rewritten(&mut self, turn: &mut Turn) -> Result<Vec<Bad>, Stop> {
        let mut unchanged = Vec::new();
        for (index, part) in turn.written().filter(|(_, part)| !part.is_constant) {
            let Some(floats @ Floats { element, .. }) = self.floats_of(part) else { continue };
            let before = self.before(part)[0];
            let found = scan(&part.main, floats)
                .filter(|&(at, _)| before[at..][..element.size] == part.main[at..][..element.size]);
            unchanged.extend(found.map(|(at, kind)| Bad { part: index, at, element, kind }));
        }
        if unchanged.is_empty() || !self.may_try(turn, Extra::Rewriting) {
            return Ok(Vec::new());
        }
        self.load_inputs(turn)?;
        let mut rewritten = unchanged.clone();
        for stand_in in OVERWRITTEN {
            if !rewritten.is_empty() {
                let replaced = unchanged.iter().copied();
                let stays = self.stay_bad(turn, replaced, stand_in, &rewritten, Run::PLAIN)?;
                rewritten =
                    rewritten.into_iter().zip(stays).filter(|it| it.1).map(|it| it.0).collect();
            }
        }
        Ok(rewritten)
    }

    /// Those that the step has changed. Memory of no type is taken to hold `guess`.
    fn bad_outputs(&self, turn: &Turn, guess: Option<Element>) -> Vec<Bad> {
        let mut all = Vec::new();
        for (index, part) in turn.written().filter(|(_, part)| part.has_changed) {
            let guess = guess.filter(|_| !part.is_typed()).and_then(|it| Floats::of(it, false));
            let Some(floats @ Floats { element, .. }) = part.numbers.or(guess) else { continue };
            let before = self.before(part)[0];
            let is_new =
                |at: usize| before[at..][..element.size] != part.main[at..][..element.size];
            let found = scan(&part.main, floats).filter(|it| is_new(it.0));
            all.extend(found.map(|(at, kind)| Bad { part: index, at, element, kind }));
        }
        all
    }

    /// Gives a label to each bad value that the step has written.
    pub(super) fn trace_numbers(&mut self, turn: &mut Turn) -> Result<Marks, Stop> {
        let has_labels =
            |it: &Part| self.memory.shadows.get(&it.block).is_some_and(|it| !it.bad.is_empty());
        let may_pass_on = turn.parts.iter().any(has_labels)
            && turn.parts.iter().any(|it| it.has_changed && !it.is_typed());
        let rewritten = self.rewritten(turn)?;
        if !may_pass_on && rewritten.is_empty() && self.bad_outputs(turn, None).is_empty() {
            return Ok(Vec::new());
        }
        let inputs = self.bad_inputs(turn)?;
        let mut outputs = self.bad_outputs(turn, inputs.first().map(|it| it.0.element));
        outputs.extend(rewritten);
        outputs.sort_by_key(|it| (it.part, it.at));
        let sources = Vec::from_iter(BTreeSet::from_iter(
            inputs.iter().map(|(bad, label)| (*label, bad.kind)),
        ));
        let all_of = |kinds: &[Kind]| {
            let chosen = sources.iter().enumerate().filter(|(_, it)| kinds.contains(&it.1));
            chosen.fold(0u32, |set, (index, _)| set | 1 << index.min(31))
        };
        let [nans, infinities] = [Kind::Nan, Kind::Inf].map(|kind| all_of(&[kind]));
        // For each output, the set of sources that it comes from. It is empty if the step made it.
        let guess = |bad: &Bad| if bad.kind == Kind::Nan && nans != 0 { nans } else { infinities };
        let mut causes = Vec::from_iter(outputs.iter().map(guess));
        if !outputs.is_empty() && !sources.is_empty() && turn.can_repeat && self.credit > 0.0 {
            let mut stays = |kept: Option<(Label, Kind)>, stand_in| {
                let others = inputs.iter().filter(|(bad, label)| Some((*label, bad.kind)) != kept);
                self.stay_bad(turn, others.map(|it| it.0), stand_in, &outputs, Run::PLAIN)
            };
            let [one, other] = [stays(None, STAND_INS[0])?, stays(None, STAND_INS[1])?];
            let mut shown = vec![0; outputs.len()];
            let is_worth_it = (2..=MAX_TOLD_APART).contains(&sources.len());
            for (index, source) in sources.iter().enumerate().filter(|_| is_worth_it) {
                let stayed = stays(Some(*source), STAND_INS[0])?.into_iter().zip(&one);
                for (set, (stayed, anyway)) in shown.iter_mut().zip(stayed) {
                    *set |= u32::from(stayed && !anyway) << index;
                }
            }
            for (index, cause) in causes.iter_mut().enumerate() {
                *cause = match shown[index] {
                    _ if one[index] && other[index] => 0,
                    0 if *cause == 0 => nans,
                    0 => *cause,
                    shown => shown,
                };
            }
        }
        let meant = self.meant(turn, &inputs, &outputs, &causes)?;
        Ok(self.label_outputs(turn, &outputs, (&causes, &meant), &sources))
    }

    /// Whether each output is as bad when these inputs are ordinary numbers.
    fn stay_bad(
        &mut self,
        turn: &mut Turn,
        replaced: impl Iterator<Item = Bad>,
        stand_in: f64,
        outputs: &[Bad],
        run: Run,
    ) -> Result<Vec<bool>, Stop> {
        let mut inputs = self.inputs(turn);
        for Bad { part, at, element, .. } in replaced {
            // Equal numbers would cancel, and make new ones.
            let spread = 1.0 + ((at / element.size + 3 * part) % 7) as f64 / 32.0;
            encode(stand_in * spread, &mut inputs[part][at..][..element.size]);
        }
        let got = self.trial(turn, &inputs, run)?;
        let stays = |it: &Bad| kind_of(&got[it.part][it.at..][..it.element.size]) == Some(it.kind);
        Ok(outputs.iter().map(stays).collect())
    }

    fn label_outputs(
        &mut self,
        turn: &Turn,
        outputs: &[Bad],
        (causes, meant): (&[u32], &[bool]),
        sources: &[(Label, Kind)],
    ) -> Marks {
        let mut groups = HashMap::<_, Vec<usize>>::new();
        for ((bad, cause), is_meant) in outputs.iter().zip(causes).zip(meant) {
            groups.entry((bad.part, bad.kind, *is_meant, *cause)).or_default().push(bad.at);
        }
        let (mut groups, mut marks) = (Vec::from_iter(groups), Marks::new());
        groups.sort_by_key(|((part, ..), places)| (*part, places[0]));
        for ((part, kind, is_meant, cause), places) in groups {
            let chosen = sources.iter().enumerate().filter(|it| cause >> it.0.min(31) & 1 != 0);
            let is_passed_on =
                chosen.clone().any(|(_, source)| source.1 == kind || source.1 == Kind::Nan);
            let mut label = self.origins.union(chosen.map(|(_, source)| source.0));
            if !is_passed_on && turn.parts[part].is_typed() {
                let from =
                    self.origins.first(label).map(|it| Place::of(&*self.work, it.step, None));
                let from = from.map_or(String::new(), |it| format!(" out of infinities from {it}"));
                let reason = format!("it makes {}{from}", spell(kind, places.len()));
                let mut fault = turn.fault(kind, part, places[0] as i64, places.len(), reason);
                fault.is_meant = is_meant;
                let both = [self.origins.unmeant(label), self.origins.add(fault, turn.kernel())];
                label = self.origins.union(both);
            }
            marks.extend(places.into_iter().filter(|_| label != NONE).map(|at| (part, at, label)));
        }
        // Two halves share a word.
        marks.sort_unstable();
        marks.dedup_by(|next, kept| {
            let is_shared = (next.0, next.1 / WORD) == (kept.0, kept.1 / WORD);
            if is_shared && next.2 != kept.2 {
                kept.2 = self.origins.union([kept.2, next.2]);
            }
            is_shared
        });
        marks
    }

    /// For each output, whether it is an infinity that the step got as an argument, or that its kernel spells
    /// out. A constant may only be the start of a maximum, so a trial shows which outputs come from it.
    fn meant(
        &mut self,
        turn: &mut Turn,
        inputs: &[(Bad, Label)],
        outputs: &[Bad],
        causes: &[u32],
    ) -> Result<Vec<bool>, Stop> {
        let is_made = |(bad, cause): (&Bad, &u32)| bad.kind == Kind::Inf && *cause == 0;
        let mut meant = Vec::from_iter(outputs.iter().zip(causes).map(is_made));
        let launch = turn.kernel().filter(|_| meant.contains(&true));
        let Some((kernel, launch)) = launch.zip(self.work.launch(turn.index)) else {
            return Ok(vec![false; outputs.len()]);
        };
        let first = || (0, may_spell(&*self.work, kernel));
        let (tries, was_spelt) = *self.spelt.entry(kernel).or_insert_with(first);
        let mut stays = vec![!was_spelt; outputs.len()];
        let can_try = turn.can_repeat && !self.orders.unreversed.contains(&kernel);
        if tries < MAX_FINITE_TRIES && can_try && may_spell(&*self.work, kernel) {
            let replaced = inputs.iter().map(|it| it.0);
            match self.stay_bad(turn, replaced, STAND_INS[0], outputs, Run::Twisted(Twist::Finite))
            {
                Err(Stop::Failed(_)) => {}
                tried => stays = tried?,
            }
        }
        let is_spelt = meant.iter().zip(&stays).any(|(&is_made, &stays)| is_made && !stays);
        self.spelt.insert(kernel, (tries.saturating_add(1), is_spelt));
        let is_given = |infinity| {
            launch.arguments.iter().any(|it| it.value == Value::Plain(Shown::Float(infinity)))
        };
        let given = [f64::INFINITY, f64::NEG_INFINITY].map(is_given);
        for ((is_meant, stays), bad) in meant.iter_mut().zip(stays).zip(outputs) {
            let is_negative = turn.parts[bad.part].main[bad.at + bad.element.size - 1] >= 0x80;
            *is_meant &= !stays || given[usize::from(is_negative)];
        }
        Ok(meant)
    }
}
