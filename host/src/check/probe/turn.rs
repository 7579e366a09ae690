//! One launch, copy or fill while it is looked at, and the trials that run it again on other inputs.
//!
//! Until the turn is committed, shadows hold what was there before it.

use std::ops::Range;

use gputape_core::schema::Format;
use gputape_engine::work::{Access, Floats, Step};
use gputape_engine::{Element, Observer, Stepper, Stop, Twist};

use super::bounds::Stray;
use super::memory::{WORD, unlike};
use super::numbers::kind_of;
use super::origins::Label;
use super::{FIRST_CREDIT, Probe, narrow};
use crate::check::finding::{Fault, Kind};
use crate::check::series::Point;

/// What a worker's position calls any run of a step but the main one.
pub const SECOND_RUN: &str = "a second run of the launch";

pub struct Turn {
    pub index: usize,
    pub step: Step,
    pub parts: Vec<Part>,
    pub strays: Vec<Stray>,
    pub can_repeat: bool,
    /// Whether the twin was asked to number its work-items backwards.
    pub is_reversed: bool,
    /// Whether a trial has left other bytes in the twin, or with no twin, in the main run.
    pub is_disturbed: bool,
}

/// Memory that the step can reach. Operands with the same bytes share one.
pub struct Part {
    pub operand: usize,
    pub block: usize,
    pub span: Range<usize>,
    /// Where the kernel's pointer points, within the span.
    pub start: usize,
    pub is_written: bool,
    /// Whether it is declared as read-only, which a kernel may ignore.
    pub is_constant: bool,
    /// `None` for a struct, for bytes that may be anything, and for the memory of a copy.
    pub element: Option<Element>,
    pub is_padded: bool,
    /// Those that may be NaN: its elements, or some members of a struct.
    pub numbers: Option<Floats>,
    /// What the step left there in the main run and in the twin, if it is written.
    pub main: Vec<u8>,
    pub twin: Vec<u8>,
    pub has_changed: bool,
}

/// A part, a byte of it, and the label that the word there is to get.
pub type Marks = Vec<(usize, usize, Label)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Run {
    Twin {
        is_reversed: bool,
    },
    /// In the twin too, with this twist. It fails if the kernel cannot have that.
    Twisted(Twist),
    Main,
}

/// A trial that is made though nothing looks wrong.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Extra {
    /// Whether the step has written the bad values that it seems to have left alone.
    Rewriting,
    /// Whether a NaN in the unwritten elements of this part would get into a result.
    Factor(usize),
    /// Whether the step has copied the unwritten words of this part. Only results are tried for long.
    Copying { part: usize, is_result: bool },
}

/// How many launches of a kernel get an extra trial before that has to wait for credit to spare.
const FIRST_EXTRAS: u32 = 3;

impl Run {
    pub const PLAIN: Run = Run::Twin { is_reversed: false };
}

impl Turn {
    pub fn kernel(&self) -> Option<usize> {
        self.step.launch().map(|(_, kernel)| kernel)
    }

    pub fn written(&self) -> impl Iterator<Item = (usize, &Part)> {
        self.parts.iter().enumerate().filter(|(_, part)| part.is_written)
    }

    /// A fault of `count` elements of a part, of which the first is at this byte.
    pub fn fault(&self, kind: Kind, part: usize, byte: i64, count: usize, reason: String) -> Fault {
        let part = &self.parts[part];
        let element = Some((byte - part.start as i64).div_euclid(part.size() as i64));
        Fault {
            element,
            count: count as u64,
            ..Fault::new(kind, (self.index, part.operand), reason)
        }
    }
}

impl Part {
    /// Of an element. Memory of no type is counted in bytes.
    pub fn size(&self) -> usize {
        self.element.map_or(1, |it| it.size)
    }

    pub fn floats(&self) -> Option<Element> {
        self.element.filter(|it| it.format == Format::Float)
    }

    /// Whether the step says where its floats are, if it has any.
    pub fn is_typed(&self) -> bool {
        self.element.is_some() || self.numbers.is_some()
    }

    pub fn is_padding(&self, byte: usize) -> bool {
        self.is_padded && byte / self.size() % 4 == 3
    }
}

/// Gives every call but a build the name of a second run.
struct Second<'a>(&'a mut dyn Observer);

impl Observer for Second<'_> {
    fn call(&mut self, index: u64, name: &'static str) {
        self.0.call(index, if name.contains("Program") { name } else { SECOND_RUN })
    }

    fn launch(&mut self, number: u64, kernel: &str) {
        self.0.launch(number, kernel)
    }
}

fn framed(stepper: &dyn Stepper, part: &Part) -> Range<u64> {
    let guard = stepper.guard(part.block);
    guard + part.span.start as u64..guard + part.span.end as u64
}

impl<O: Observer> Probe<O> {
    pub(super) fn begin(&mut self, index: usize, step: Step) -> Result<Turn, Stop> {
        let mut order = Vec::from_iter(step.operands.iter().enumerate());
        // Where one object is both an input and an output, the output is the one to name.
        order.sort_by_key(|(_, it)| std::cmp::Reverse(it.access));
        let mut parts = Vec::<Part>::new();
        for (operand, it) in order {
            let span = narrow(&it.span);
            let is_bytes = it.image.is_none() && it.element.is_none_or(|it| it.size == 1);
            let told = self.orders.element.filter(|_| step.launch().is_some());
            let element = if is_bytes { told } else { it.element };
            let members = || self.work.members(index, operand).filter(|_| element.is_none());
            if !parts.iter().any(|part| part.block == it.block && part.span == span) {
                parts.push(Part {
                    operand,
                    block: it.block,
                    span,
                    start: it.start as usize,
                    is_written: it.access != Access::Reads,
                    is_constant: it.access != Access::Writes,
                    element,
                    numbers: element.and_then(|own| Floats::of(own, it.is_padded)).or_else(members),
                    is_padded: it.is_padded,
                    main: Vec::new(),
                    twin: Vec::new(),
                    has_changed: false,
                });
            }
        }
        for part in &parts {
            if part.is_written {
                self.memory.load(part.block, &mut *self.main, &mut self.twin)?;
            }
            let notes = self.memory.notes(part.block);
            let own = &step.operands[part.operand];
            let is_plain =
                |_: &Element| own.lanes > 1 || self.work.has_plain_bytes(index, part.operand);
            let element = part.element.or_else(|| own.element.filter(is_plain));
            notes.element = element.map(|it| (it, part.is_padded)).or(notes.element);
            notes.numbers = if part.is_typed() { part.numbers } else { notes.numbers };
            notes.taker = notes.taker.or(part.numbers.map(|_| (index, part.operand)));
        }
        let can_repeat = match step.launch() {
            None => true,
            Some((_, kernel)) => match self.can_repeat.get(&kernel) {
                Some(&known) => known,
                None => {
                    let can = !self.main.prepare(index, &mut self.observer)?.has_variables
                        && !self.orders.spared.contains(&kernel);
                    *self.can_repeat.entry(kernel).or_insert(can)
                }
            },
        };
        let (strays, is_reversed, is_disturbed) = Default::default();
        Ok(Turn { index, step, parts, strays, can_repeat, is_reversed, is_disturbed })
    }

    /// Gives the parts that are only read their shadows too.
    pub(super) fn load_inputs(&mut self, turn: &Turn) -> Result<(), Stop> {
        turn.parts
            .iter()
            .try_for_each(|it| self.memory.load(it.block, &mut *self.main, &mut self.twin))
    }

    /// What a part held before the step: in the main run, and in any twin.
    pub(super) fn before(&self, part: &Part) -> [&[u8]; 2] {
        let shadow = &self.memory.shadows[&part.block];
        [&shadow.main()[part.span.clone()], shadow.twin.get(part.span.clone()).unwrap_or_default()]
    }

    /// What each part held before the step in the main run. They must have been loaded.
    pub(super) fn inputs(&self, turn: &Turn) -> Vec<Vec<u8>> {
        turn.parts.iter().map(|it| self.before(it)[0].to_vec()).collect()
    }

    pub(super) fn may_try(&mut self, turn: &Turn, extra: Extra) -> bool {
        let tries = self.extras.entry((turn.kernel(), extra)).or_default();
        *tries = tries.saturating_add(1);
        let may_go_on = !matches!(extra, Extra::Copying { is_result: false, .. });
        turn.can_repeat && (*tries <= FIRST_EXTRAS || may_go_on && self.credit > FIRST_CREDIT / 2.0)
    }

    fn stepper(&mut self, run: Run) -> (&mut dyn Stepper, Second<'_>) {
        let twin = self.twin.as_mut().filter(|_| run != Run::Main);
        (&mut **twin.unwrap_or(&mut self.main), Second(&mut self.observer))
    }

    /// Runs the step on memory as it is, and returns what each written part then holds.
    pub(super) fn run_again(&mut self, turn: &Turn, run: Run) -> Result<Vec<Vec<u8>>, Stop> {
        self.run_with_margins(turn, run, 0)
    }

    /// The same with so many more bytes on each side of a part, if its block has guard zones.
    pub(super) fn run_with_margins(
        &mut self,
        turn: &Turn,
        run: Run,
        margin: u64,
    ) -> Result<Vec<Vec<u8>>, Stop> {
        let (stepper, mut observer) = self.stepper(run);
        let twist = match run {
            Run::Twin { is_reversed } => is_reversed.then_some(Twist::Reversed),
            Run::Twisted(twist) => Some(twist),
            Run::Main => None,
        };
        let is_twisted = match twist {
            Some(twist) => stepper.start_twisted(turn.index, twist, &mut observer)?,
            None => stepper.start(turn.index, &mut observer).map(|_| false)?,
        };
        stepper.finish()?;
        if matches!(run, Run::Twisted(_)) && !is_twisted {
            return Err(Stop::Failed("its text cannot be changed".into()));
        }
        let read = |part: &Part| match part.is_written {
            true => {
                let (own, margin) = (framed(stepper, part), margin.min(stepper.guard(part.block)));
                stepper.read_block(part.block, own.start - margin..own.end + margin)
            }
            false => Ok(Vec::new()),
        };
        turn.parts.iter().map(read).collect()
    }

    /// The same on these inputs, one for each part. It uses the twin if there is one.
    pub(super) fn trial(
        &mut self,
        turn: &mut Turn,
        inputs: &[Vec<u8>],
        run: Run,
    ) -> Result<Vec<Vec<u8>>, Stop> {
        (turn.is_disturbed, self.credit) = (true, self.credit - 1.0);
        for (part, bytes) in turn.parts.iter().zip(inputs) {
            self.put(run, part, bytes)?;
        }
        self.run_again(turn, run)
    }

    pub(super) fn put(&mut self, run: Run, part: &Part, bytes: &[u8]) -> Result<(), Stop> {
        let (stepper, _) = self.stepper(run);
        stepper.write_block(part.block, framed(stepper, part).start, bytes)
    }

    /// Undoes the trials.
    pub(super) fn restore(&mut self, turn: &Turn) -> Result<(), Stop> {
        let has_twin = self.twin.is_some();
        let run = if has_twin { Run::PLAIN } else { Run::Main };
        // The written parts come first in the list, and may overlap the others.
        for part in turn.parts.iter().rev().filter(|_| turn.is_disturbed) {
            match part.is_written {
                true => self.put(run, part, if has_twin { &part.twin } else { &part.main })?,
                false => {
                    self.put(run, part, &Vec::from(self.before(part)[usize::from(has_twin)]))?
                }
            }
        }
        Ok(())
    }

    /// Moves the shadows on to after the step.
    pub(super) fn commit(&mut self, turn: &Turn, bad: Marks, taint: Marks) {
        for (_, part) in turn.written() {
            let (shadow, start) = (self.memory.shadow(part.block), part.span.start);
            let main = &mut shadow.frame[shadow.guard..][part.span.clone()];
            if part.has_changed && !shadow.bad.is_empty() {
                // Two halves share a label, which the one that is left alone still needs.
                let keeps_bad_half = |at: &Range<usize>| {
                    let mut halves =
                        main[at.clone()].chunks(2).zip(part.main[at.clone()].chunks(2));
                    part.floats().is_some_and(|it| it.size == 2)
                        && halves.any(|(then, now)| then == now && kind_of(now).is_some())
                };
                let changed = unlike(main, &part.main, WORD.max(part.size()));
                for at in changed.filter(|at| !keeps_bad_half(at)) {
                    shadow.bad.clear(start + at.start..start + at.end);
                }
            }
            main.copy_from_slice(&part.main);
            if let Some(twin) = shadow.twin.get_mut(part.span.clone()) {
                let untainted =
                    shadow.taint.within(part.span.clone()).map(|(at, _)| at).filter(|&at| {
                        let word = at.max(start) - start..(at + WORD - start).min(twin.len());
                        twin[word.clone()] != part.twin[word.clone()]
                            || part.twin[word.clone()] == part.main[word]
                    });
                Vec::from_iter(untainted).into_iter().for_each(|at| shadow.taint.clear(at..at + 1));
                twin.copy_from_slice(&part.twin);
            }
            let (notes, this) = (self.memory.notes(part.block), Some((turn.index, part.operand)));
            if part.has_changed && part.numbers.is_none() {
                (notes.giver, notes.taker) = (this, None);
            }
            notes.is_list |= part.has_changed
                && turn.kernel().is_some_and(|it| self.work.kernel(it).order_matters);
            notes.user =
                this.filter(|_| !part.is_constant && turn.kernel().is_some()).or(notes.user);
            notes.writer =
                this.filter(|_| part.has_changed && turn.kernel().is_some()).or(notes.writer);
        }
        for (marks, is_bad) in [(bad, true), (taint, false)] {
            for (part, byte, label) in marks {
                let (part, shadow) =
                    (&turn.parts[part], self.memory.shadow(turn.parts[part].block));
                let labels = if is_bad { &mut shadow.bad } else { &mut shadow.taint };
                labels.set(part.span.start + byte, label);
            }
        }
        if let Some((launch, kernel)) = turn.step.launch().filter(|_| self.orders.wants_points) {
            self.plot(turn, launch, kernel);
        }
    }

    /// A launch may write the bytes that were there already, as in a repeated frame. So its outputs are the
    /// arguments that its kernel has ever changed, or until it has changed one, those that it may write.
    fn plot(&mut self, turn: &Turn, launch: u64, kernel: usize) {
        let key = |part: &Part| (kernel, turn.step.operands[part.operand].argument);
        self.outputs.extend(turn.parts.iter().filter(|it| it.has_changed).map(key));
        let is_known = |part: &Part| part.is_written && self.outputs.contains(&key(part));
        let has_known = turn.parts.iter().any(is_known);
        let parts =
            turn.parts.iter().filter(|it| if has_known { is_known(it) } else { !it.is_constant });
        let outputs = parts.filter_map(|it| Some((it.element?, &it.main[..], it.is_padded)));
        self.answer.points.push(Point::of(launch, outputs));
    }
}
