//! Runs a script one step at a time, as another process asks, so that two sides can be compared.

use std::collections::HashMap;
use std::rc::Rc;

use gputape_core::content::Hash;
use serde::{Deserialize, Serialize};

use super::runner::Runner;
use super::{Access, Action, Error, MemoryId, Place, Script, Step, Use};
use crate::api::geometry::overlap;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Runs all that comes before a step, but for the steps that [are compared](is_compared).
    Prepare(usize),
    /// The same, with those too.
    Reach(usize),
    /// Runs that step.
    Run,
    /// Runs it again from the same memory. The first run's bytes are kept.
    Again,
    /// The bytes of one of its uses.
    Fetch(usize, When),
    Store(usize, #[serde(with = "serde_bytes")] Vec<u8>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum When {
    Before,
    Now,
    /// After the last [`Request::Again`].
    Again,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    /// Of each of the step's uses, unless the request was about one of them.
    pub hashes: Vec<[u64; 2]>,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// Whether the step launches a kernel whose program has variables, so that it cannot run again.
    pub has_variables: bool,
}

/// Launches, copies and fills are, and so is all that the program read back.
pub fn is_compared(step: &Step) -> bool {
    match &step.action {
        Action::Read(read) => !read.silent,
        action => matches!(action, Action::Launch(_) | Action::Command(_)),
    }
}

/// The bytes that stand for one of a step's uses.
pub fn place_of(script: &Script, step: &Step, used: &Use) -> Place {
    match &step.action {
        Action::Read(read) => read.place,
        _ => Place::whole(used.memory, &script[used.memory]),
    }
}

pub struct Side {
    runner: Runner,
    /// The steps before this one have had their turn.
    next: usize,
    /// The step that has been prepared, its uses, and what they held before it ran.
    step: usize,
    uses: Vec<Use>,
    before: Vec<Shadow>,
    again: Vec<Shadow>,
    /// What that step has read, if it is a read.
    read: Option<Shadow>,
    /// What objects hold now, as far as that is known, by their root.
    shadows: HashMap<MemoryId, HashMap<MemoryId, Shadow>>,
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

impl Side {
    pub fn new(runner: Runner) -> Side {
        let (next, step, uses, before, again, read, shadows) = Default::default();
        Side { runner, next, step, uses, before, again, read, shadows }
    }

    pub fn serve(&mut self, request: Request) -> Result<Reply, Error> {
        let mut reply = Reply::default();
        let shadows = match request {
            Request::Prepare(step) | Request::Reach(step) => {
                reply.has_variables = self.prepare(step, matches!(request, Request::Reach(_)))?;
                self.look()?
            }
            Request::Run => {
                self.before = self.look()?;
                self.run()?
            }
            Request::Again => {
                let first = self.look()?;
                self.put(&self.before.clone())?;
                self.again = self.run()?;
                self.put(&first).map(|()| self.again.clone())?
            }
            Request::Fetch(index, when) => {
                let all = match when {
                    When::Before => self.before.clone(),
                    When::Now => self.look()?,
                    When::Again => self.again.clone(),
                };
                reply.bytes =
                    all.get(index).map(|shadow| shadow.bytes.to_vec()).unwrap_or_default();
                Vec::new()
            }
            Request::Store(index, bytes) => {
                self.store(self.uses[index], bytes).map(|()| Vec::new())?
            }
        };
        Ok(Reply { hashes: shadows.iter().map(|shadow| shadow.hash.0).collect(), ..reply })
    }

    /// Returns whether the step's program has variables.
    fn prepare(&mut self, step: usize, runs_all: bool) -> Result<bool, Error> {
        let script = self.runner.script.clone();
        for index in std::mem::replace(&mut self.next, step + 1)..step {
            let passed = &script.steps[index];
            match &passed.action {
                Action::Read(read) if read.slot.is_none() => continue,
                Action::Read(_) => {}
                Action::Release(memory) => self.forget(*memory),
                _ if is_compared(passed) && !runs_all => continue,
                _ => self.forget_written(&passed.uses()),
            }
            self.runner.step(index)?;
        }
        (self.step, self.uses, self.read) = (step, script.steps[step].uses(), None);
        let Some(launch) = script.steps[step].launch() else { return Ok(false) };
        self.runner.prepare(launch).map_err(|error| self.runner.explain(step, error))?;
        self.runner.has_variables(script.kernels[launch.kernel].program)
    }

    /// Some of an object's bytes are about to change.
    fn forget(&mut self, id: MemoryId) {
        let (script, changed) = (&self.runner.script, &self.runner.script[id]);
        if let Some(shadows) = self.shadows.get_mut(&changed.root) {
            shadows.retain(|&other, _| !overlap(&script[other].span, &changed.span));
        }
    }

    fn forget_written(&mut self, uses: &[Use]) {
        for used in uses.iter().filter(|used| used.access != Access::Reads) {
            self.forget(used.memory);
        }
    }

    /// What each use holds now.
    fn look(&mut self) -> Result<Vec<Shadow>, Error> {
        if let Action::Read(_) = self.runner.script.steps[self.step].action {
            return Ok(Vec::from_iter(self.read.clone()));
        }
        let look = |used: &Use| {
            let memory = &self.runner.script[used.memory];
            let known = self.shadows.entry(memory.root).or_default();
            if let Some(shadow) = known.get(&used.memory) {
                return Ok(shadow.clone());
            }
            let bytes = self
                .runner
                .read(Place::whole(used.memory, memory))
                .map_err(|error| self.runner.explain(self.step, error))?;

            Ok(known.entry(used.memory).or_insert(Shadow::of(bytes)).clone())
        };
        self.uses.iter().map(look).collect()
    }

    fn run(&mut self) -> Result<Vec<Shadow>, Error> {
        self.forget_written(&self.uses.clone());
        self.read = self.runner.step(self.step)?.map(Shadow::of);
        self.runner.finish().map_err(|error| self.runner.explain(self.step, error))?;
        self.look()
    }

    fn store(&mut self, used: Use, bytes: Vec<u8>) -> Result<(), Error> {
        self.forget(used.memory);
        let script = &self.runner.script;
        self.runner.write(place_of(script, &script.steps[self.step], &used), bytes)
    }

    /// Makes each use that the step can write hold these bytes.
    fn put(&mut self, shadows: &[Shadow]) -> Result<(), Error> {
        let mut written = self
            .uses
            .clone()
            .into_iter()
            .zip(shadows)
            .filter(|(used, _)| used.access != Access::Reads);
        written.try_for_each(|(used, shadow)| self.store(used, shadow.bytes.to_vec()))
    }
}
