//! The worker's end of a check: it runs the work, and watches memory after every step.
//!
//! The *main* run has zeros in fresh memory, as most drivers do. A *twin* run follows it step by step, with
//! other bytes there and with its work-items numbered backwards. A sound program gives the same in both.
//! A value that is bad, or that differs in the twin, carries a [label](origins) that says where it was made,
//! and becomes a fault if it gets into a result.

mod bounds;
mod causes;
mod copies;
mod factors;
mod failures;
mod gaps;
mod halves;
mod memory;
mod numbers;
mod origins;
mod results;
mod turn;
mod twin;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use gputape_engine::work::{Action, Step};
use gputape_engine::{Conditions, Element, Observer, Setting, Stepper, Stop, Work};
use serde::{Deserialize, Serialize};

use self::memory::{Memory, WORD, unlike};
use self::origins::Origins;
pub use self::turn::SECOND_RUN;
use self::turn::{Extra, Run, Turn};
use super::finding::Fault;
use super::series::Point;

/// What fresh memory and guard zones hold in the twin. As a half, a float or a double it is large enough to
/// show in a sum, and small enough not to swallow the other terms.
const TWIN_FILL: u8 = 0x47;
/// Roughly what every second byte of a guard zone holds in the main run. As a float the zone is all but zero.
const GUARD: u8 = 0xa5;
/// How much of each guard zone is watched in the twin.
const TWIN_MARGIN: u64 = 256;
/// How many trials may be made before any step has added to that.
const FIRST_CREDIT: f64 = 256.0;

/// How a worker is to check.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Orders {
    /// The type of memory that kernels take as bytes, or whose type is not known.
    pub element: Option<Element>,
    /// Objects whose results may hold anything, and calls whose results may.
    pub free: Vec<crate::trial::Free>,
    /// Whether the driver watches for all but NaN and Inf itself.
    pub is_watched: bool,
    pub has_twin: bool,
    /// Kernels that the twin must not twist, and those that it must not run.
    pub unreversed: Vec<usize>,
    pub spared: Vec<usize>,
    /// How the twin failed at the launches for which those kernels are spared.
    pub failures: Vec<Fault>,
    pub wants_points: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Runs the steps up to this one, or until one has a fault.
    Until(usize),
    /// Where kernels find each block of the step that has just run.
    Addresses(usize),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    /// The first step that has not run.
    pub next: usize,
    pub faults: Vec<Fault>,
    pub remarks: Vec<String>,
    /// What could not be told.
    pub doubt: Option<String>,
    pub points: Vec<Point>,
    pub addresses: Vec<Option<u64>>,
}

pub struct Probe<O> {
    orders: Orders,
    work: Rc<dyn Work>,
    main: Box<dyn Stepper>,
    twin: Option<Box<dyn Stepper>>,
    observer: O,
    next: usize,
    memory: Memory,
    origins: Origins,
    /// Whether each kernel can run again from the same state.
    can_repeat: HashMap<usize, bool>,
    causes: twin::Causes,
    /// How many launches of each kernel have run with half their work-items.
    halved: HashMap<usize, u32>,
    /// How many launches of each kernel have made infinities, and whether the last spelt them out.
    spelt: HashMap<usize, (u32, bool)>,
    /// How often each kernel has had each extra trial.
    extras: HashMap<(Option<usize>, Extra), u32>,
    /// How many more trials may be made. Each step adds to it, so that the time stays linear.
    credit: f64,
    /// The blocks that the program is known to have read back.
    results: HashSet<usize>,
    /// The kernels and arguments that have been seen to change memory, if points are wanted.
    outputs: HashSet<(usize, Option<usize>)>,
    copyings: Vec<copies::Copying>,
    /// The kernels and operands that have had a remark on a mostly unwritten result.
    remarked: HashSet<(usize, usize)>,
    answer: Answer,
}

impl Orders {
    pub fn setting(&self) -> Setting {
        let guard = (!self.is_watched).then_some(GUARD);
        Setting { guard, leaves_fresh: self.is_watched, ..Setting::default() }
    }
}

impl<O: Observer> Probe<O> {
    /// The stepper has [`Orders::setting`].
    pub fn new(main: Box<dyn Stepper>, orders: Orders, observer: O) -> Result<Self, Stop> {
        let conditions = Conditions { fill: Some(TWIN_FILL), shift: 0 };
        let setting = Setting { conditions, guard: Some(TWIN_FILL), ..Setting::default() };
        let twin = if orders.has_twin { main.beside(setting)? } else { None };
        let mut answer = Answer::default();
        if twin.is_none() && orders.has_twin {
            answer.remarks.push(
                "races and unwritten memory cannot be looked for in this kind of work".into(),
            );
        }
        let work = main.work();
        let is_result = |step: &Step| matches!(step.action, Action::Read { is_seen: true, .. });
        let reads = work.steps().map(|(_, step)| step).filter(is_result);
        let results = reads.map(|step| step.operands[0].block).collect();
        Ok(Probe {
            memory: Memory::of(&*work),
            results,
            outputs: HashSet::new(),
            copyings: Vec::new(),
            remarked: HashSet::new(),
            orders,
            work,
            main,
            twin,
            observer,
            next: 0,
            origins: Origins::default(),
            can_repeat: HashMap::new(),
            causes: twin::Causes::default(),
            halved: HashMap::new(),
            spelt: HashMap::new(),
            extras: HashMap::new(),
            credit: FIRST_CREDIT,
            answer,
        })
    }

    pub fn answer(&mut self, question: Question) -> Result<Answer, Stop> {
        match question {
            Question::Until(end) => {
                // A fault goes out at once, since the next step may crash because of it.
                while self.next < end && self.answer.faults.is_empty() {
                    self.step(self.next)?;
                    self.next += 1;
                }
            }
            Question::Addresses(index) => {
                let operands = self.work.step(index).operands;
                let addresses = operands.iter().map(|it| self.main.address(it.block));
                self.answer.addresses = addresses.collect();
            }
        }
        Ok(Answer { next: self.next, ..std::mem::take(&mut self.answer) })
    }

    fn step(&mut self, index: usize) -> Result<(), Stop> {
        let step = self.work.step(index);
        match step.action {
            Action::Launch { .. } | Action::Copy => return self.compute(index, step),
            Action::Read { is_seen, is_forwarded } => {
                self.deliver(index, &step.operands[0], &self.work.touched(index), is_seen)?;
                if !is_forwarded {
                    return Ok(());
                }
            }
            _ => {}
        }
        for stepper in [Some(&mut self.main), self.twin.as_mut()].into_iter().flatten() {
            stepper.start(index, &mut self.observer)?;
        }
        match (step.action, step.operands.first()) {
            (Action::Create, Some(it)) if it.object == it.block => self.mark_zones(it)?,
            (Action::Release, Some(it)) if it.object == it.block => self.memory.forget(it.block),
            (Action::Upload, Some(it)) => self.upload(index, it.block)?,
            _ => {}
        }
        Ok(())
    }

    /// Runs a launch, a copy or a fill, and looks at all that it did.
    fn compute(&mut self, index: usize, step: Step) -> Result<(), Stop> {
        let mut turn = self.begin(index, step)?;
        self.credit += 0.5;
        self.main.start(index, &mut self.observer)?;
        self.main.finish()?;
        self.collect(&mut turn)?;
        self.follow(&mut turn)?;
        let (bad, mut taint) = (self.trace_numbers(&mut turn)?, self.trace_differences(&mut turn)?);
        if taint.is_empty() && turn.strays.is_empty() {
            taint = self.trace_shared_words(&mut turn)?;
        }
        if taint.is_empty() && turn.strays.is_empty() {
            taint = self.trace_factors(&mut turn)?;
        }
        self.trace_copies(&mut turn, &mut taint)?;
        self.restore(&turn)?;
        self.mend_bounds(&turn)?;
        self.commit(&turn, bad, taint);
        // With nothing read back, all that is computed stands for a result.
        let is_result = self.results.is_empty();
        for part in turn.parts.iter().filter(|part| is_result && part.has_changed) {
            let operand = &turn.step.operands[part.operand];
            self.deliver(index, operand, std::slice::from_ref(&operand.span), false)?;
        }
        Ok(())
    }

    /// Has the twin run the step too. If it must not, it gets the main run's bytes.
    fn follow(&mut self, turn: &mut Turn) -> Result<(), Stop> {
        let (Some(_), kernel) = (&self.twin, turn.kernel()) else { return Ok(()) };
        let is_among = |kernels: &[usize]| kernel.is_some_and(|it| kernels.contains(&it));
        if !turn.can_repeat {
            self.explain_failure(turn)?;
            return self.take_as_written(turn);
        }
        turn.is_reversed = !is_among(&self.orders.unreversed);
        let run = Run::Twin { is_reversed: turn.is_reversed };
        let outputs = match self.run_with_margins(turn, run, TWIN_MARGIN) {
            // The reversed kernel may need more registers than the device has.
            Err(Stop::Failed(_)) if std::mem::take(&mut turn.is_reversed) => {
                self.orders.unreversed.extend(kernel);
                self.run_with_margins(turn, Run::PLAIN, TWIN_MARGIN)
            }
            outputs => outputs,
        }?;
        for (index, bytes) in outputs.into_iter().enumerate() {
            self.collect_twin(turn, index, bytes);
        }
        Ok(())
    }

    /// Takes in what an upload has written.
    fn upload(&mut self, index: usize, block: usize) -> Result<(), Stop> {
        let touched = self.work.touched(index);
        self.memory.notes(block).uploaded_by(index);
        let unit = self.memory.notes(block).numbers.map_or(WORD, |it| WORD.max(it.element.size));
        let Some(shadow) = self.memory.shadows.get_mut(&block) else { return Ok(()) };
        let start = touched.iter().map(|it| it.start).min().unwrap_or(0);
        let hull = start..touched.iter().map(|it| it.end).max().unwrap_or(start);
        let framed = hull.start + shadow.guard as u64..hull.end + shadow.guard as u64;
        let now = self.main.read_block(block, framed.clone())?;
        // A bad value that the host only hands back is still the launch's that made it.
        if !shadow.bad.is_empty() {
            for at in unlike(&shadow.frame[narrow(&framed)], &now, unit) {
                shadow.bad.clear(start as usize + at.start..start as usize + at.end);
            }
        }
        shadow.frame[narrow(&framed)].copy_from_slice(&now);
        if let Some(twin) = &mut self.twin {
            shadow.twin[narrow(&hull)].copy_from_slice(&twin.read_block(block, framed)?);
        }
        touched.iter().map(narrow).for_each(|range| shadow.taint.clear(range));
        Ok(())
    }
}

fn narrow(range: &Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}
