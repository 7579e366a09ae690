//! Finds the launches at which two drivers disagree.
//!
//! Each driver runs the script in a process of its own, as a [`Worker`]. They go in step, and after each
//! launch, copy or fill they compare hashes of all that it could write. Bytes cross between them only
//! where those differ, so the search takes about as long as one run that reads everything back.

mod dispute;
mod worker;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use self::dispute::Dispute;
pub use self::worker::Worker;
use super::compare::{Gap, element_of};
use super::{Access, Action, Blob, Error, Place, Read, Script, Step, Use};
use crate::replay::Tolerance;

/// How often a launch is repeated at most to see whether it races, and for how long at most.
const REPEATS: usize = 16;
const REPEAT_TIME: Duration = Duration::from_secs(2);
/// No more findings than this are listed, but for the first of each kernel.
const MAX_LISTED: usize = 1000;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Runs all that comes before a step but for launches, copies and fills. Gives the hash of each of its uses.
    Prepare(usize),
    /// Runs that step, and gives the same.
    Run,
    /// Runs every step before this one, in a new worker.
    Reach(usize),
    /// Runs the prepared step again from the same memory, and gives the same. The first run's bytes are kept.
    Again,
    /// The bytes of one of its uses.
    Fetch(usize, When),
    Store(usize, Vec<u8>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum When {
    Before,
    Now,
    /// After the last [`Request::Again`].
    Again,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Hashes(Vec<[u64; 2]>),
    Bytes(Vec<u8>),
    /// The driver refused a call.
    Failed(String),
    /// The script cannot run there, whatever the driver does.
    Refused(String),
}

/// What went wrong on one side.
#[derive(Clone)]
pub enum Trouble {
    Failed(String),
    /// With how it ended.
    Crashed(String),
    Hung(Duration),
    Refused(String),
}

/// The two workers: the reference, and the one that is held against it.
pub trait Sides {
    fn send(&mut self, side: usize, request: &Request);
    /// `other` is how long the other side took to answer the same, if it has.
    fn receive(&mut self, side: usize, other: Option<Duration>) -> Result<Reply, Trouble>;
    /// Replaces a worker with a new one.
    fn restart(&mut self, side: usize) -> Result<(), Trouble>;
    /// The search has reached this step.
    fn progress(&mut self, step: usize);
}

pub struct Finding {
    /// An index into [`Script::steps`].
    pub step: usize,
    /// The memory that differs. A step that did not finish has none.
    pub used: Option<Use>,
    pub kind: Kind,
}

pub enum Kind {
    Differs(Gap),
    /// It also changes from one run to the next, on this side.
    Races(Gap, usize),
    Trouble(Trouble, usize),
}

#[derive(Default)]
pub struct Outcome {
    pub launches: u64,
    pub findings: Vec<Finding>,
    pub races: Vec<Finding>,
    /// How many steps had a finding, listed or not.
    pub differing: u64,
    /// The first finding's step alone, with the reference's inputs and results.
    pub reproducer: Option<Script>,
}

pub struct Search<'a> {
    pub script: &'a Script,
    pub sides: &'a mut dyn Sides,
    pub tolerance: Option<Tolerance>,
    /// Whether to go on after a finding, giving each step the reference's inputs.
    pub all: bool,
}

type Hashes = Vec<[u64; 2]>;
type Stop = (Trouble, usize);

impl Search<'_> {
    pub fn run(mut self) -> Result<Outcome, Error> {
        let (mut outcome, mut follows) = (Outcome::default(), self.all);
        // The kernels that the second side cannot run, and those that it is known to get wrong.
        let (mut broken, mut wrong) = (HashSet::new(), HashSet::new());
        for (index, step) in
            self.script.steps.iter().enumerate().filter(|(_, step)| is_compared(step))
        {
            self.sides.progress(index);
            let kernel = step.launch().map(|launch| launch.kernel);
            outcome.launches += u64::from(kernel.is_some());
            let compared = match broken.contains(&kernel) {
                true => self
                    .ask(0, &Request::Prepare(index))
                    .and_then(|_| self.ask(0, &Request::Run))
                    .map(|_| Vec::new()),
                false => self.compare(index, &mut follows, wrong.contains(&kernel)),
            };
            let findings = match compared {
                Err((Trouble::Refused(cause), _)) => return Err(Error::Other(cause)),
                Err((trouble, side)) => {
                    vec![Finding { step: index, used: None, kind: Kind::Trouble(trouble, side) }]
                }
                Ok(findings) => findings,
            };
            let (races, findings): (Vec<_>, Vec<_>) =
                findings.into_iter().partition(|finding| matches!(finding.kind, Kind::Races(..)));
            outcome
                .races
                .extend(races.into_iter().take(MAX_LISTED.saturating_sub(outcome.races.len())));
            let Some(first) = findings.first() else { continue };
            let troubled = if let Kind::Trouble(_, side) = first.kind { Some(side) } else { None };
            if outcome.findings.is_empty() {
                let made = self.reproducer(step, usize::from(troubled == Some(0)));
                outcome.reproducer = made.or_else(|_| self.inputs_alone(index)).ok();
            }
            outcome.differing += 1;
            let is_new = wrong.insert(kernel);
            outcome.findings.extend(
                findings.into_iter().filter(|_| is_new || outcome.differing <= MAX_LISTED as u64),
            );
            if !self.all
                || troubled == Some(0)
                || troubled.is_some() && self.sides.restart(1).is_err()
            {
                break;
            }
            broken.extend(troubled.map(|_| kernel));
        }
        Ok(outcome)
    }

    fn ask(&mut self, side: usize, request: &Request) -> Result<Reply, Stop> {
        self.sides.send(side, request);
        self.answer(side, None)
    }

    fn answer(&mut self, side: usize, other: Option<Duration>) -> Result<Reply, Stop> {
        match self.sides.receive(side, other) {
            Ok(Reply::Failed(cause)) => Err((Trouble::Failed(cause), side)),
            Ok(Reply::Refused(cause)) => Err((Trouble::Refused(cause), side)),
            reply => reply.map_err(|trouble| (trouble, side)),
        }
    }

    /// Has both sides work at once.
    fn both(&mut self, request: &Request) -> [Result<Hashes, Stop>; 2] {
        let start = Instant::now();
        (0..2).for_each(|side| self.sides.send(side, request));
        let first = self.answer(0, None);
        let second = self.answer(1, first.is_ok().then(|| start.elapsed()));
        [first, second].map(|reply| {
            reply.map(|reply| if let Reply::Hashes(hashes) = reply { hashes } else { Vec::new() })
        })
    }

    fn bytes(&mut self, side: usize, index: usize, when: When) -> Result<Vec<u8>, Stop> {
        self.ask(side, &Request::Fetch(index, when))
            .map(|reply| if let Reply::Bytes(bytes) = reply { bytes } else { Vec::new() })
    }

    /// With `follows`, the second side first gets the reference's inputs. Any difference sets it, so
    /// that one which is tolerated here is not blamed on a later step.
    fn compare(
        &mut self,
        step: usize,
        follows: &mut bool,
        is_known: bool,
    ) -> Result<Vec<Finding>, Stop> {
        let uses = self.script.steps[step].uses();
        let unlike = |[one, other]: &[Hashes; 2]| -> Vec<usize> {
            (0..uses.len()).filter(|&index| one.get(index) != other.get(index)).collect()
        };
        let inputs = match self.both(&Request::Prepare(step)) {
            // The side that can run it still must, for the reproducer and for the steps after it.
            [Ok(_), Err(stop)] => return self.ask(0, &Request::Run).and(Err(stop)),
            [Err(stop), Ok(_)] => return self.ask(1, &Request::Run).and(Err(stop)),
            replies => agree(replies)?,
        };
        for index in unlike(&inputs).into_iter().filter(|_| *follows) {
            let bytes = self.bytes(0, index, When::Now)?;
            self.ask(1, &Request::Store(index, bytes))?;
        }
        let outputs = agree(self.both(&Request::Run))?;
        let mut changed = unlike(&outputs);
        changed.retain(|&index| uses[index].access != Access::Reads);
        // Where one object is both an input and an output, the output is the one to name.
        changed.sort_by_key(|&index| uses[index].access != Access::Writes);
        *follows |= !changed.is_empty();
        let (mut disputes, mut seen) = (Vec::new(), HashSet::new());
        for index in changed.into_iter().filter(|&index| seen.insert(uses[index].memory)) {
            let first = [self.bytes(0, index, When::Now)?, self.bytes(1, index, When::Now)?];
            let element = element_of(&self.script[uses[index].memory], uses[index].element);
            disputes.extend(Dispute::new(index, first, element, self.tolerance));
        }
        // A second run of a program with variables of its own would not start from the same state.
        let program = self.script.steps[step]
            .launch()
            .map(|launch| self.script.kernels[launch.kernel].program);
        let can_repeat =
            program.is_none_or(|program| !self.script.programs[program].recipe.has_variables());
        let repeats = if can_repeat { self.repeat(&mut disputes, &outputs, is_known)? } else { 0 };
        let finding = |dispute: Dispute| {
            // In a few runs, some elements of a race stay the same by chance.
            let kind = match dispute.racing.filter(|_| !dispute.stands() || repeats < REPEATS / 2) {
                Some(side) => Kind::Races(dispute.gap(false)?, side),
                None => Kind::Differs(dispute.gap(true)?),
            };
            Some(Finding { step, used: Some(uses[dispute.used]), kind })
        };
        Ok(disputes.into_iter().filter_map(finding).collect())
    }

    /// Returns how often it ran the step. Once is enough for a kernel that `is_known` to be wrong.
    fn repeat(
        &mut self,
        disputes: &mut [Dispute],
        first: &[Hashes; 2],
        is_known: bool,
    ) -> Result<usize, Stop> {
        let start = Instant::now();
        for done in 0..REPEATS {
            let is_racing = disputes.iter().any(|dispute| dispute.racing.is_some());
            let has_enough = if is_racing { done >= REPEATS / 2 } else { done >= 1 };
            let is_late = start.elapsed() > REPEAT_TIME || is_known && !is_racing;
            if !disputes.iter().any(Dispute::stands) || has_enough && is_late {
                return Ok(done);
            }
            let again = agree(self.both(&Request::Again))?;
            for dispute in disputes.iter_mut() {
                let index = dispute.used;
                for side in (0..2).filter(|&side| again[side].get(index) != first[side].get(index))
                {
                    dispute.see(side, &self.bytes(side, index, When::Again)?);
                }
            }
        }
        Ok(REPEATS)
    }

    /// A step with one side's inputs and results.
    fn reproducer(&mut self, step: &Step, side: usize) -> Result<Script, Stop> {
        let mut actions = self.inputs(step, side, When::Before)?;
        let mut checked = HashSet::new();
        for (index, used) in step.uses().iter().enumerate() {
            if used.access != Access::Reads && checked.insert(used.memory) {
                let place = Place::whole(used.memory, &self.script[used.memory]);
                let expected = Some(Blob::Own(self.bytes(side, index, When::Now)?.into()));
                actions.push(Action::Read(Read { place, expected, slot: None, silent: false }));
            }
        }
        Ok(self.script_of(step, actions))
    }

    /// A step that neither side survives, with its inputs.
    fn inputs_alone(&mut self, index: usize) -> Result<Script, Stop> {
        self.sides.restart(0).map_err(|trouble| (trouble, 0))?;
        self.ask(0, &Request::Reach(index))?;
        let step = &self.script.steps[index];
        self.inputs(step, 0, When::Now).map(|actions| self.script_of(step, actions))
    }

    /// The writes that a step needs, and then the step.
    fn inputs(&mut self, step: &Step, side: usize, when: When) -> Result<Vec<Action>, Stop> {
        let (mut actions, mut stored) = (Vec::new(), HashSet::new());
        for (index, used) in
            step.uses().iter().enumerate().filter(|(_, used)| stored.insert(used.memory))
        {
            let place = Place::whole(used.memory, &self.script[used.memory]);
            actions.push(Action::Write(place, Blob::Own(self.bytes(side, index, when)?.into())));
        }
        actions.push(step.action.clone());
        Ok(actions)
    }

    fn script_of(&self, step: &Step, actions: Vec<Action>) -> Script {
        self.script.with_steps(actions.into_iter().map(|action| Step { action, ..*step }).collect())
    }
}

fn is_compared(step: &Step) -> bool {
    matches!(step.action, Action::Launch(_) | Action::Command(_))
}

/// Both sides' hashes. What fails on both is no disagreement, and stops the search.
fn agree(replies: [Result<Hashes, Stop>; 2]) -> Result<[Hashes; 2], Stop> {
    match replies {
        [Err((Trouble::Failed(cause), _)), Err((Trouble::Failed(_), _))] => {
            Err((Trouble::Refused(format!("on both sides, {cause}")), 0))
        }
        [_, Err(stop @ (Trouble::Refused(_), _))] => Err(stop),
        [first, second] => Ok([first?, second?]),
    }
}
