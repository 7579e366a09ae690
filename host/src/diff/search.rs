//! Steps both sides through their work, and compares all that each step could write.
//!
//! Only hashes cross until they differ, so the search takes about as long as one run that reads everything
//! back. After any difference the other side goes on from the reference's bytes, so that no later step is
//! blamed for it.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use gputape_backend_opencl::replay::title;
use gputape_engine::work::{Access, Action};
use gputape_engine::{Subject, Work};

use super::dispute::Dispute;
use super::meeting::{Meeting, Overlap};
use super::padding::Padding;
use super::prints::{self, lines};
use super::report::{Finding, Kind, Report, Values};
use super::sides::{AGAINST, BOTH, Mishap, REFERENCE, Sides, WITNESS, agree};
use crate::inspect::side::{Answer, Question};
use crate::inspect::{self, Place, When};
use crate::judge::Ruling;
use crate::trial::{Error, Free};

/// How often a step is repeated to see whether it races: at most, and at least once it does.
const MOST_REPEATS: usize = 16;
const LEAST_RACING_REPEATS: usize = 8;
const REPEAT_TIME: Duration = Duration::from_secs(2);

pub struct Search<'a, 'b, 'c> {
    pub sides: &'a mut Sides<'b, 'c>,
    report: &'a mut Report,
    /// The reference's.
    work: Rc<dyn Work>,
    /// The objects that the user has declared free.
    pub free: Vec<Free>,
    pub may_jitter: bool,
    /// The first object that has been seen to hold addresses.
    pub with_addresses: Option<String>,
    /// The other side has been started again, and needs the reference's inputs.
    needs_inputs: bool,
    has_lost_witness: bool,
    padding: Padding,
    /// The reads in which only padding has differed.
    pub padded_reads: HashSet<usize>,
    /// Whether the other side has gone on from values that it did not compute, and whether it never may.
    pub has_borrowed: bool,
    pub keeps_own: bool,
}

/// An operand on which the sides disagree.
struct Case {
    /// Its index on each side.
    operand: [usize; 2],
    overlap: Overlap,
    dispute: Dispute,
}

impl<'a, 'b, 'c> Search<'a, 'b, 'c> {
    pub fn new(sides: &'a mut Sides<'b, 'c>, report: &'a mut Report) -> Self {
        let work = sides.parties[REFERENCE].work.clone();
        let (free, may_jitter, with_addresses, needs_inputs, has_lost_witness) = Default::default();
        Search {
            sides,
            report,
            work,
            free,
            may_jitter,
            with_addresses,
            needs_inputs,
            has_lost_witness,
            padding: Padding::default(),
            padded_reads: HashSet::new(),
            keeps_own: false,
            has_borrowed: false,
        }
    }

    /// `at_first_fault` gets the step while the sides stand there, and the side that did not finish it.
    pub fn run(
        &mut self,
        meetings: impl Iterator<Item = Meeting>,
        mut at_first_fault: impl FnMut(&mut Self, usize, Option<usize>),
    ) -> Result<(), Error> {
        // The kernels that the other side cannot run, and those that it is known to get wrong.
        let (mut broken, mut wrong) = (HashSet::new(), HashSet::new());
        for meeting in meetings {
            let (index, kernel) = (meeting.steps[REFERENCE], meeting.step.launch().map(|it| it.1));
            self.report.launches += u64::from(kernel.is_some());
            let compared = match broken.contains(&kernel) {
                true => self.run_alone(REFERENCE, index).map(|()| Vec::new()),
                false => self.compare(&meeting, wrong.contains(&kernel)),
            };
            let (findings, mishap) = match compared {
                Ok(findings) => (findings, None),
                Err(Mishap { kind: inspect::Mishap::Fatal(error), .. }) => return Err(error),
                Err(Mishap { side, kind }) => (
                    vec![self.finding(&meeting, None, Kind::of_mishap(kind), Some(side))],
                    Some(side),
                ),
            };
            self.report.compared += 1;
            if !self.report.add(findings, !wrong.contains(&kernel)) {
                continue;
            }
            if wrong.is_empty() {
                at_first_fault(self, index, mishap);
            }
            wrong.insert(kernel);
            let is_over =
                mishap == Some(REFERENCE) || mishap.is_some() && self.sides.has_two_tapes();
            if !self.report.is_exhaustive
                || is_over
                || mishap.is_some() && self.sides.start(AGAINST).is_err()
            {
                break;
            }
            broken.extend(mishap.map(|_| kernel));
            self.needs_inputs |= mishap.is_some();
        }
        Ok(())
    }

    fn finding(
        &self,
        meeting: &Meeting,
        operand: Option<usize>,
        kind: Kind,
        side: Option<usize>,
    ) -> Finding {
        let mut finding =
            Finding::new(Place::of(&*self.work, meeting.steps[REFERENCE], operand), kind, side);
        if self.sides.has_two_tapes() {
            let other = &*self.sides.parties[AGAINST].work;
            finding.against_launch = Place::of(other, meeting.steps[AGAINST], None).launch;
        }
        finding
    }

    /// A side leaves out the steps that it is not asked to run, unless some of them meet no other.
    fn advance(&self, side: usize, index: usize) -> Question {
        match side == WITNESS || self.sides.has_two_tapes() {
            true => Question::Reach(index),
            false => Question::Prepare(index),
        }
    }

    fn run_alone(&mut self, side: usize, index: usize) -> Result<(), Mishap> {
        self.sides.ask(side, self.advance(side, index))?;
        self.sides.ask(side, Question::Run).map(drop)
    }

    /// `is_known` says that the kernel has been wrong before, so that one repeat is enough.
    fn compare(&mut self, meeting: &Meeting, is_known: bool) -> Result<Vec<Finding>, Mishap> {
        let (index, is_read) =
            (meeting.steps[REFERENCE], matches!(meeting.step.action, Action::Read { .. }));
        if is_read && self.needs_inputs {
            // The other side lacks what its broken kernels would have written.
            return self.run_alone(REFERENCE, index).map(|()| Vec::new());
        }
        let inputs = self.prepare(meeting)?;
        let outputs = agree(self.sides.ask_both(|_| Question::Run))?;
        let printed = BOTH.map(|side| self.sides.printed(side));
        let mut cases = self.cases(meeting, &inputs, &outputs)?;
        if meeting.is_accounted
            && cases.iter().all(|case| self.padding.explains(&*self.work, index, &case.dispute))
            && !std::mem::take(&mut cases).is_empty()
            && self.padded_reads.insert(index)
            && self.padded_reads.len() == 1
        {
            let place = Place::of(&*self.work, index, Some(0));
            self.report.remarks.push(format!("the programs uploaded different bytes that look like padding, and read them back untouched, first at {place}"));
        }

        let (prints_differ, mut prints_vary) = (lines(&printed[0]) != lines(&printed[1]), false);
        if prints_differ || cases.iter().any(|case| case.dispute.needs_evidence()) {
            // A second run of a program with variables would not start from the same state.
            if !is_read && !self.sides.has_variables {
                prints_vary = self.repeat(&mut cases, &outputs, &printed[0], is_known)?;
            }
            let seen = self.hear_witness(index, &mut cases);
            prints_vary |= seen.is_some_and(|seen| lines(&seen) != lines(&printed[0]));
        }
        let has_same_inputs = !is_read
            && !self.sides.has_variables
            && meeting.operands.iter().all(|at| !are_unlike(&inputs, *at));
        let (is_same, mut findings) =
            (meeting.is_same || meeting.is_alike && has_same_inputs, Vec::new());
        for case in &cases {
            findings.extend(self.rule(&case.dispute, is_same).map(|kind| {
                let side = case.dispute.racing_side().filter(|_| !matches!(kind, Kind::Differs(_)));
                self.finding(meeting, Some(case.operand[REFERENCE]), kind, side)
            }));
        }
        if self.sides.has_two_tapes() && is_read && findings.is_empty() {
            let unlike = self.sides.hold_to_recordings(meeting, &outputs, self.has_borrowed)?;
            findings.extend(
                unlike.map(|(kind, side)| self.finding(meeting, Some(0), kind, Some(side))),
            );
        } else if self.sides.has_two_tapes()
            && !is_read
            && findings.iter().any(|it| matches!(it.kind, Kind::Differs(_)))
        {
            let parted = self.sides.parted_inputs(meeting, [&inputs, &outputs])?;
            findings
                .iter_mut()
                .filter(|it| matches!(it.kind, Kind::Differs(_)))
                .for_each(|it| it.had_parted(&parted));
        } else if self.sides.has_two_tapes()
            && !self.sides.has_variables
            && meeting.step.launch().is_some_and(|(_, it)| !self.work.kernel(it).order_matters)
            && findings.iter().all(|it| matches!(it.kind, Kind::Rounding(_)))
        {
            let unwritten = self.sides.unwritten_input(meeting, [&inputs, &outputs])?;
            findings.extend(
                unwritten.map(|(at, kind, side)| self.finding(meeting, Some(at), kind, Some(side))),
            );
        }
        if !self.keeps_own {
            cases.iter().try_for_each(|case| self.settle(meeting, case))?;
        }
        if prints_differ && !is_same {
            let kind = prints::rule(&*self.work, index, &printed, prints_vary);
            findings.push(self.finding(meeting, None, kind, None));
        }
        Ok(findings)
    }

    /// Brings both sides to just before their steps.
    fn prepare(&mut self, meeting: &Meeting) -> Result<[Answer; 2], Mishap> {
        let questions = BOTH.map(|side| self.advance(side, meeting.steps[side]));
        let inputs = match self.sides.ask_both(|side| questions[side].clone()) {
            // The side that can run it still must, for the reproducer and for the steps after it.
            [Ok(_), Err(mishap)] => {
                return self.sides.ask(REFERENCE, Question::Run).and(Err(mishap));
            }
            [Err(mishap), Ok(_)] => return self.sides.ask(AGAINST, Question::Run).and(Err(mishap)),
            answers => agree(answers)?,
        };
        for &operand in meeting.operands.iter().filter(|_| self.needs_inputs) {
            if are_unlike(&inputs, operand) {
                let bytes = self.sides.fetch(REFERENCE, operand[REFERENCE], When::After)?;
                self.sides.ask(AGAINST, Question::Store(operand[AGAINST], bytes))?;
            }
        }
        Ok(inputs)
    }

    /// The operands that the step has left with other bytes on the two sides.
    fn cases(
        &mut self,
        meeting: &Meeting,
        inputs: &[Answer; 2],
        outputs: &[Answer; 2],
    ) -> Result<Vec<Case>, Mishap> {
        let (Meeting { step, .. }, mut cases, mut seen) = (meeting, Vec::new(), HashSet::new());
        let is_read = matches!(step.action, Action::Read { .. });
        // Memory that a step left as it was on both sides has been judged before.
        let is_touched = |at: &[usize; 2]| {
            BOTH.iter().any(|&side| inputs[side].hashes[at[side]] != outputs[side].hashes[at[side]])
        };
        let mut changed = meeting.operands.clone();
        changed.retain(|at| are_unlike(outputs, *at) && (is_read || is_touched(at)));
        // Where one object is both an input and an output, the output is the one to name.
        changed.sort_by_key(|at| step.operands[at[REFERENCE]].access != Access::Writes);
        changed.retain(|at| seen.insert(step.operands[at[REFERENCE]].object));
        for operand in changed {
            let subject = self.work.subject(meeting.steps[REFERENCE], operand[REFERENCE]);
            let had_parted = self.sides.has_two_tapes() && !is_read && are_unlike(inputs, operand);
            let overlap = self.sides.overlap(operand, had_parted, &subject)?;
            if had_parted {
                let own = &step.operands[operand[REFERENCE]];
                self.padding.see(&*self.work, meeting.steps[REFERENCE], own, &overlap);
            }
            let first = overlap.first_runs();
            let subject = Subject { size: first[REFERENCE].len() as u64, ..subject };
            let mut dispute = Dispute::new(subject, self.sides.job().tolerance, first);
            dispute.may_jitter = self.may_jitter;
            let name = self.work.object_name(step.operands[operand[REFERENCE]].object);
            if self.free.contains(&Free::Object(name)) || self.free.contains(&Free::Call(step.call))
            {
                dispute.gap.count = 0;
            }
            cases.push(Case { operand, overlap, dispute });
        }
        Ok(cases)
    }

    /// `is_same` says that only chance can make the sides differ.
    fn rule(&self, dispute: &Dispute, is_same: bool) -> Option<Kind> {
        // One device under one driver orders atomics alike on both sides, unless it is seen to race.
        let [reference, against] = self.sides.devices.each_ref().map(title);
        let knows_order = self.sides.parties[REFERENCE].tape.has_baseline() || reference == against;
        let (size, tolerance) = (dispute.runs[0][0].len() as u64, self.sides.job().tolerance);
        let ruling = match dispute.gap.count {
            0 => return None,
            _ if is_same => Ruling::Matches,
            _ if dispute.needs_evidence() => dispute.rule(knows_order),
            _ => Ruling::Differs(dispute.gap.clone()),
        };
        Some(match ruling {
            Ruling::Differs(gap) => Kind::of_gap(gap, size, tolerance),
            Ruling::Doubt(doubt) => match Kind::of_gap(dispute.gap.clone(), size, tolerance) {
                rounding @ Kind::Rounding(_) => rounding,
                _ => Kind::doubt(doubt),
            },
            _ => Kind::Race(Values::new(dispute.gap.clone(), size)),
        })
    }

    /// Makes the other side and the witness go on from the reference's bytes.
    fn settle(&mut self, meeting: &Meeting, case: &Case) -> Result<(), Mishap> {
        let Case { operand, overlap, dispute } = case;
        if dispute.has_addresses() {
            let object = meeting.step.operands[operand[REFERENCE]].object;
            self.with_addresses.get_or_insert_with(|| self.work.object_name(object));
        }
        self.has_borrowed |= dispute.runs[REFERENCE][0] != dispute.runs[AGAINST][0];
        let bytes = overlap.widen(dispute.settled(&dispute.runs[AGAINST][0], false));
        self.sides.ask(AGAINST, Question::Store(operand[AGAINST], bytes))?;
        if let Some(own) = dispute.witness.as_ref().filter(|_| overlap.is_all_of_reference()) {
            let store = Question::Store(operand[REFERENCE], dispute.settled(own, true));
            self.has_lost_witness |= self.sides.ask(WITNESS, store).is_err();
        }
        Ok(())
    }

    /// Runs the step again on both sides. Returns whether the reference then printed something else.
    fn repeat(
        &mut self,
        cases: &mut [Case],
        first: &[Answer; 2],
        printed: &[u8],
        is_known: bool,
    ) -> Result<bool, Mishap> {
        let (start, mut prints_vary) = (Instant::now(), false);
        for done in 0..MOST_REPEATS {
            let is_racing = cases.iter().any(|case| case.dispute.racing_side().is_some());
            let has_enough = done >= if is_racing { LEAST_RACING_REPEATS } else { 1 };
            if has_enough && (start.elapsed() > REPEAT_TIME || is_known && !is_racing) {
                break;
            }
            let again = agree(self.sides.ask_both(|_| Question::Again))?;
            prints_vary |= lines(&self.sides.printed(REFERENCE)) != lines(printed);
            for Case { operand, overlap, dispute } in cases.iter_mut() {
                for side in
                    BOTH.into_iter().filter(|_| dispute.needs_evidence()).collect::<Vec<_>>()
                {
                    let at = operand[side];
                    let bytes = match again[side].hashes[at] == first[side].hashes[at] {
                        true if dispute.runs[side].len() > 1 && done > 1 => continue,
                        true => dispute.runs[side][0].clone(),
                        false => overlap.narrow(self.sides.fetch(side, at, When::Again)?).into(),
                    };
                    dispute.runs[side].push(bytes);
                }
            }
        }
        Ok(prints_vary)
    }

    /// Brings the witness through the step, and returns what it printed there. One that fails shows nothing.
    fn hear_witness(&mut self, index: usize, cases: &mut [Case]) -> Option<Vec<u8>> {
        if self.has_lost_witness {
            return None;
        }
        let mut hear = || {
            if !self.sides.has(WITNESS) {
                self.sides.start(WITNESS).ok()?;
            }
            self.run_alone(WITNESS, index).ok()?;
            let printed = self.sides.printed(WITNESS);
            for Case { operand, overlap, dispute } in cases.iter_mut() {
                let bytes = self.sides.fetch(WITNESS, operand[REFERENCE], When::After).ok()?;
                dispute.witness = Some(overlap.narrow(bytes));
            }
            Some(printed)
        };
        let printed = hear();
        self.has_lost_witness = printed.is_none();
        printed
    }
}

/// Whether the two sides' answers have different hashes for an operand.
pub fn are_unlike(answers: &[Answer; 2], operand: [usize; 2]) -> bool {
    answers[0].hashes.get(operand[0]) != answers[1].hashes.get(operand[1])
}

impl Sides<'_, '_> {
    pub fn fetch(&mut self, side: usize, operand: usize, when: When) -> Result<Vec<u8>, Mishap> {
        self.ask(side, Question::Fetch(operand, when)).map(|answer| answer.bytes)
    }

    /// What a step has left in an operand. `had_parted` says that the sides had other bytes there before it.
    pub fn overlap(
        &mut self,
        operand: [usize; 2],
        had_parted: bool,
        subject: &Subject,
    ) -> Result<Overlap, Mishap> {
        let mut fetch = |when| {
            let answers = agree(self.ask_both(|side| Question::Fetch(operand[side], when)))?;
            Ok(answers.map(|answer| answer.bytes))
        };
        let (after, before) = (fetch(When::After)?, had_parted.then(|| fetch(When::Before)));
        Ok(Overlap::new(
            after,
            before.transpose()?,
            subject.history.element.map_or(4, |it| it.size),
        ))
    }
}
