//! The worker's end of a session: it runs one step at a time, as it is asked.

use std::collections::HashMap;
use std::rc::Rc;

use gputape_core::content::Hash;
use gputape_engine::work::{Action, Operand};
use gputape_engine::{Observer, Resources, Stepper, Stop, Work};
use serde::{Deserialize, Serialize};

use crate::trial::service::Reply;

#[derive(Clone, Serialize, Deserialize)]
pub enum Question {
    /// Runs all that comes before a step, but for the steps that are compared.
    Prepare(usize),
    /// The same, with those too.
    Reach(usize),
    /// Runs that step.
    Run,
    /// Runs it again from the same memory. The first run's bytes are kept.
    Again,
    /// The same, with these bytes in one of its operands.
    Try(usize, #[serde(with = "serde_bytes")] Vec<u8>),
    /// The bytes of one of its operands.
    Fetch(usize, When),
    Store(usize, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Runs all that is left.
    Finish,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum When {
    Before,
    /// For a step that has not run, this is before it too.
    After,
    /// After the last [`Question::Again`].
    Again,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    /// Of each of the step's operands, unless the question was about one of them.
    pub hashes: Vec<[u64; 2]>,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    pub resources: Resources,
    /// The kernel and the nanoseconds of each launch that [`Question::Finish`] has timed.
    pub times: Vec<(usize, u64)>,
}

impl Answer {
    pub(crate) fn of(reply: Reply) -> Answer {
        if let Reply::Step(answer) = reply { answer } else { Answer::default() }
    }
}

pub struct Side<O> {
    stepper: Box<dyn Stepper>,
    work: Rc<dyn Work>,
    observer: O,
    /// The steps before this one have had their turn.
    next: usize,
    /// The step that has been prepared, its operands, and what they held before it ran.
    step: usize,
    is_read: bool,
    operands: Vec<Operand>,
    before: Vec<Shadow>,
    again: Vec<Shadow>,
    /// What that step has read, if it is a read.
    read: Option<Shadow>,
    /// What objects hold now, as far as that is known, by their block.
    shadows: HashMap<usize, Vec<(Operand, Shadow)>>,
}

#[derive(Clone)]
struct Shadow {
    bytes: Rc<Vec<u8>>,
    hash: Hash,
}

impl Shadow {
    fn of(bytes: Vec<u8>) -> Shadow {
        Shadow { hash: Hash::of(&bytes), bytes: bytes.into() }
    }
}

impl<O: Observer> Side<O> {
    pub fn new(stepper: Box<dyn Stepper>, observer: O) -> Self {
        let (next, step, is_read, operands, before, again, read, shadows) = Default::default();
        let work = stepper.work();
        Side {
            stepper,
            work,
            observer,
            next,
            step,
            is_read,
            operands,
            before,
            again,
            read,
            shadows,
        }
    }

    pub fn answer(&mut self, question: Question) -> Result<Answer, Stop> {
        let mut answer = Answer::default();
        let mut shadows = Vec::new();
        match question {
            Question::Prepare(step) | Question::Reach(step) => {
                answer.resources = self.prepare(step, matches!(question, Question::Reach(_)))?;
                shadows = self.look()?;
            }
            Question::Run => {
                self.before = self.look()?;
                shadows = self.run()?;
            }
            Question::Again => shadows = self.run_again(None)?,
            Question::Try(index, bytes) => shadows = self.run_again(Some((index, bytes)))?,
            Question::Fetch(index, when) => {
                let all = match when {
                    When::Before => self.before.clone(),
                    When::After => self.look()?,
                    When::Again => self.again.clone(),
                };
                answer.bytes = all.get(index).map(|it| it.bytes.to_vec()).unwrap_or_default();
            }
            Question::Store(index, bytes) => self.store(index, bytes)?,
            Question::Finish => answer.times = self.finish()?,
        }
        Ok(Answer { hashes: shadows.iter().map(|shadow| shadow.hash.0).collect(), ..answer })
    }

    fn prepare(&mut self, step: usize, runs_all: bool) -> Result<Resources, Stop> {
        for index in std::mem::replace(&mut self.next, step + 1)..step {
            let passed = self.work.step(index);
            match passed.action {
                Action::Read { is_forwarded: false, .. } => continue,
                Action::Launch { .. } | Action::Copy if !runs_all => continue,
                _ => self.forget_written(&passed.operands),
            }
            self.stepper.start(index, &mut self.observer)?;
            // So that a crash or a hang happens in the launch at fault.
            if passed.launch().is_some() {
                self.stepper.finish()?;
            }
        }
        let reached = self.work.step(step);
        (self.step, self.operands, self.read) = (step, reached.operands, None);
        self.is_read = matches!(reached.action, Action::Read { .. });
        self.stepper.prepare(step, &mut self.observer)
    }

    fn finish(&mut self) -> Result<Vec<(usize, u64)>, Stop> {
        let mut times = Vec::new();
        for index in self.next..self.work.step_count() {
            self.stepper.start(index, &mut self.observer)?;
            if let Some((_, kernel)) = self.work.step(index).launch() {
                times.extend(self.stepper.finish()?.map(|time| (kernel, time)));
            }
        }
        Ok(times)
    }

    /// Some of an operand's bytes are about to change.
    fn forget(&mut self, changed: &Operand) {
        if let Some(shadows) = self.shadows.get_mut(&changed.block) {
            shadows.retain(|(other, _)| !other.overlaps(changed));
        }
    }

    fn forget_written(&mut self, operands: &[Operand]) {
        operands.iter().filter(|it| it.may_be_written()).for_each(|it| self.forget(it));
    }

    /// What each operand holds now.
    fn look(&mut self) -> Result<Vec<Shadow>, Stop> {
        if self.is_read {
            return Ok(Vec::from_iter(self.read.clone()));
        }
        let look = |(index, operand): (usize, &Operand)| {
            let known = self.shadows.entry(operand.block).or_default();
            if let Some((_, shadow)) = known.iter().find(|(it, _)| it.object == operand.object) {
                return Ok(shadow.clone());
            }
            let shadow = Shadow::of(self.stepper.read(self.step, index)?);
            known.push((operand.clone(), shadow.clone()));
            Ok(shadow)
        };
        self.operands.iter().enumerate().map(look).collect()
    }

    fn run(&mut self) -> Result<Vec<Shadow>, Stop> {
        self.forget_written(&self.operands.clone());
        self.read = self.stepper.start(self.step, &mut self.observer)?.map(Shadow::of);
        self.stepper.finish()?;
        self.look()
    }

    fn run_again(&mut self, change: Option<(usize, Vec<u8>)>) -> Result<Vec<Shadow>, Stop> {
        let first = self.look()?;
        self.put(&self.before.clone())?;
        let changed =
            change.map(|(index, bytes)| self.store(index, bytes).map(|()| index)).transpose()?;
        self.again = self.run()?;
        changed.into_iter().try_for_each(|index| self.store(index, first[index].bytes.to_vec()))?;
        self.put(&first)?;
        Ok(self.again.clone())
    }

    fn store(&mut self, index: usize, bytes: Vec<u8>) -> Result<(), Stop> {
        self.forget(&self.operands[index].clone());
        self.stepper.write(self.step, index, bytes)
    }

    /// Makes each operand that the step can write hold these bytes.
    fn put(&mut self, shadows: &[Shadow]) -> Result<(), Stop> {
        for (index, shadow) in shadows.iter().enumerate() {
            if self.operands[index].may_be_written() {
                self.store(index, shadow.bytes.to_vec())?;
            }
        }
        Ok(())
    }
}
