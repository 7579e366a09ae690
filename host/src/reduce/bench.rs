//! Tries proposals on all cores at once, and keeps each that leaves the fault in place.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use gputape_tape::Tape;

use super::Progress;
use super::case::{Case, Proposal};
use super::oracle::{Cancel, GUARD, Lane, Oracle, Outcome};
use crate::diff::Plan;
use crate::trial::{Court, Error};

pub struct Bench<'a, 'b> {
    /// It has the first case, and the plans are those of the two sides and of any guard.
    pub tape: Rc<Tape>,
    pub plans: Vec<Plan>,
    pub court: &'a mut Court<'b>,
    pub oracle: Oracle,
    /// Each that has been kept. The last is the best.
    pub cases: Vec<Case>,
    pub deadline: Instant,
    pub tests: u64,
    pub progress: &'a mut dyn FnMut(Progress),
    /// Those that are idle.
    pub lanes: Vec<Lane>,
    pub failed: (HashSet<u64>, RandomState),
}

/// A proposal that is being tested, what it made, and how many cases there were then.
type Running = (Proposal, Case, usize);

impl Bench<'_, '_> {
    pub fn best(&self) -> &Case {
        self.cases.last().expect("there is always the first")
    }

    pub fn is_over(&self) -> bool {
        Instant::now() > self.deadline || self.court.audience.is_interrupted()
    }

    /// An idle lane, with all its workers.
    fn lane(&mut self) -> Result<Lane, Error> {
        let mut lane = self.lanes.pop().expect("one is idle");
        for (plan, session) in self.plans.iter_mut().zip(&mut lane).filter(|(_, it)| it.is_none()) {
            match plan.open(&self.tape, self.court) {
                Ok(opened) => *session = Some(opened),
                Err(error) => {
                    self.lanes.push(lane);
                    return Err(error);
                }
            }
        }
        Ok(lane)
    }

    /// Gives the guard another plan, or none.
    pub fn set_guard(&mut self, plan: Option<Plan>) {
        self.plans.truncate(GUARD);
        self.plans.extend(plan);
        self.lanes.iter_mut().for_each(|lane| lane[GUARD] = None);
    }

    pub fn run(&mut self, side: usize, case: &Case) -> Result<Outcome, Error> {
        let mut lane = self.lane()?;
        let outcome = self.oracle.run(&mut lane, side, &case.variant, self.court.audience);
        self.lanes.push(lane);
        if self.court.audience.is_interrupted() { Err(Error::Interrupted) } else { Ok(outcome) }
    }

    /// Keeps a case if it has the fault.
    pub fn offer(&mut self, case: Case) -> Result<bool, Error> {
        let mut lane = self.lane()?;
        let holds = self.oracle.holds(&mut lane, &case.variant, self.court.audience);
        self.lanes.push(lane);
        if self.court.audience.is_interrupted() {
            return Err(Error::Interrupted);
        }
        self.tests += 1;
        self.cases.extend(holds.then_some(case));
        Ok(holds)
    }

    /// Tries all that `propose` gives, in order, and asks it again after each that is kept.
    ///
    /// Tests overlap, so one may pass for a case that is no longer the best. Its proposal is then tried again.
    pub fn pass(
        &mut self,
        name: &'static str,
        propose: &dyn Fn(&Case) -> Vec<Proposal>,
    ) -> Result<(), Error> {
        let (oracle, cancel, (sender, results)) =
            (self.oracle.clone(), AtomicBool::new(false), mpsc::channel());
        let (mut running, mut again) = (Vec::<Option<Running>>::new(), Vec::new());
        let (mut queue, mut queued_for, mut last) = (Vec::<Proposal>::new(), 0, None);
        std::thread::scope(|scope| {
            let mut work = || loop {
                let progress =
                    Progress { pass: name, lines: self.best().lines(), tests: self.tests };
                (self.progress)(progress);
                cancel.store(self.is_over(), Relaxed);
                if std::mem::replace(&mut queued_for, self.cases.len()) != queued_for {
                    queue = propose(self.best());
                    queue.retain(|it| Some(it.order) > last);
                    queue.sort_by_key(|it| std::cmp::Reverse(it.order));
                }
                let can_start = !self.lanes.is_empty() && !cancel.load(Relaxed);
                if let Some(proposal) =
                    can_start.then(|| again.pop().or_else(|| queue.pop())).flatten()
                {
                    last = last.max(Some(proposal.order));
                    let mut case = self.best().clone();
                    (proposal.change)(&mut case);
                    let hash = self.failed.1.hash_one(&case.variant);
                    if hash != self.failed.1.hash_one(&self.best().variant)
                        && self.failed.0.insert(hash)
                    {
                        let (mut lane, variant, index) =
                            (self.lane()?, case.variant.clone(), running.len());
                        let (oracle, cancel, sender) = (&oracle, &cancel, sender.clone());
                        running.push(Some((proposal, case, self.cases.len())));
                        scope.spawn(move || {
                            let holds = oracle.holds(&mut lane, &variant, &mut Cancel(cancel));
                            let _ = sender.send((index, lane, holds));
                        });
                    }
                } else if running.iter().all(Option::is_none) {
                    return Ok(());
                } else if let Ok((index, lane, holds)) =
                    results.recv_timeout(Duration::from_millis(100))
                {
                    let (proposal, case, age) = running[index].take().expect("each ends once");
                    self.lanes.push(lane);
                    self.tests += 1;
                    // A Ctrl-C also ends the workers, which looks like a crash.
                    match holds && !self.court.audience.is_interrupted() {
                        true if age == self.cases.len() => self.cases.push(case),
                        true => {
                            self.failed.0.remove(&self.failed.1.hash_one(&case.variant));
                            again.push(proposal)
                        }
                        false => {}
                    }
                }
            };
            work().inspect_err(|_: &Error| cancel.store(true, Relaxed))
        })
    }
}
