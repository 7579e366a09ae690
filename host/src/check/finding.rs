//! What a `check` found. Its JSON is [`Report`].

use std::collections::HashMap;
use std::rc::Rc;

use gputape_engine::Work;
use serde::{Deserialize, Serialize};

use super::infinities::is_probe;
use super::series::Point;
use crate::findings::{FAILED, Verdict};
use crate::inspect::Place;

/// Of two findings in one launch, the earlier kind is the likelier cause of the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Overflow,
    Nan,
    Inf,
    Uninitialised,
    Race,
    /// Anything else that Oclgrind reports, such as a barrier that only some work-items reach.
    Undefined,
    Crash,
    Hang,
    Failure,
}

/// A finding as a worker gives it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fault {
    pub kind: Kind,
    pub step: usize,
    /// It is past the step's last if no one operand is at fault.
    pub operand: usize,
    pub element: Option<i64>,
    pub count: u64,
    pub reason: String,
    /// The step that read the first result which it reached.
    pub result: Option<usize>,
    /// It is an infinity that the program uploaded or spelt out.
    pub is_meant: bool,
    pub lines: Vec<Line>,
}

/// A line of a kernel's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: u64,
    pub text: String,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub place: Place,
    pub kind: Kind,
    /// The first element at fault, counted from where the argument points, and how many there are.
    pub element: Option<i64>,
    pub count: u64,
    pub reason: String,
    pub result: Option<Place>,
    pub lines: Vec<Line>,
    /// In how many launches of the kernel it was found.
    pub launches: u64,
    #[serde(skip)]
    steps: [usize; 2],
}

#[derive(Default, Serialize)]
pub struct Report {
    /// `None` if nothing was found and the tape is damaged.
    pub verdict: Option<Verdict>,
    /// Why it is inconclusive.
    pub reason: Option<String>,
    pub first: Option<Finding>,
    /// In the order of their launches, with one for each kernel, argument and kind.
    pub findings: Vec<Finding>,
    pub launches: u64,
    pub device: String,
    pub remarks: Vec<String>,
    #[serde(skip)]
    pub points: Vec<Point>,
    #[serde(skip)]
    pub(super) indices: HashMap<Likeness, usize>,
}

/// A finding's program, kernel, argument, kind and first line.
pub(super) type Likeness = (Option<String>, Option<Rc<str>>, Option<usize>, Kind, Option<u64>);

impl Fault {
    pub fn new(kind: Kind, (step, operand): (usize, usize), reason: String) -> Fault {
        let (element, result, is_meant, lines) = Default::default();
        Fault { kind, step, operand, element, count: 1, reason, result, is_meant, lines }
    }
}

impl Report {
    pub(super) fn add(&mut self, work: &dyn Work, fault: Fault) {
        let Fault { kind, step, operand, element, count, reason, result, is_meant, lines } = fault;
        let operand = Some(operand).filter(|&it| it < work.step(step).operands.len());
        let place = Place::of(work, step, operand);
        if is_meant || kind == Kind::Inf && self.findings.is_empty() && is_probe(work, step) {
            const START: &str =
                "some infinities in a result look intended, as in a mask or a test of the device";
            if !self.remarks.iter().any(|it| it.starts_with(START)) {
                self.remarks.push(format!("{START}: at {place}, {reason}"));
            }
            return;
        }
        let result = result
            .filter(|&it| work.step(it).launch().is_none())
            .map(|it| Place::of(work, it, Some(0)));
        let result = result.map(|it| Place { launch: None, kernel: None, ..it });
        let likeness = (
            place.program.clone(),
            place.kernel.clone(),
            place.arg,
            kind,
            lines.first().map(|it| it.line),
        );
        let new = Finding {
            place,
            kind,
            element,
            count,
            reason,
            result,
            lines,
            launches: 1,
            steps: [step; 2],
        };
        let Some(&index) = self.indices.get(&likeness) else {
            self.indices.insert(likeness, self.findings.len());
            return self.findings.push(new);
        };
        let old = &mut self.findings[index];
        let launches = old.launches + u64::from(!old.steps.contains(&step));
        if step < old.steps[0] {
            *old = new;
        }
        (old.launches, old.steps[1]) = (launches, step);
    }

    /// Gives the verdict. `doubt` says what was left unchecked.
    pub(super) fn conclude(&mut self, doubt: Option<String>, is_damaged: bool) {
        self.findings.sort_by_key(|it| (it.steps[0], it.kind));
        self.first = self.findings.first().cloned();
        self.reason = doubt.filter(|_| self.first.is_none() && !is_damaged);
        self.verdict = Verdict::of(self.first.is_some(), is_damaged, self.reason.is_some());
    }

    pub fn status(&self) -> u8 {
        self.verdict.map_or(FAILED, Verdict::status)
    }
}
