//! One side of a search.

use std::collections::HashMap;
use std::rc::Rc;

use gputape_core::content::Hash;

use super::{Reply, Request, When, is_compared};
use crate::api::geometry::overlap;
use crate::script::runner::Runner;
use crate::script::{Access, Action, Error, MemoryId, Place, Use};

pub struct Worker {
    runner: Runner,
    /// The steps before this one have had their turn.
    next: usize,
    /// The step that has been prepared, its uses, and what they held before it ran.
    step: usize,
    uses: Vec<Use>,
    before: Vec<Shadow>,
    again: Vec<Shadow>,
    /// What objects hold now, as far as that is known, by their root.
    shadows: HashMap<MemoryId, HashMap<MemoryId, Shadow>>,
}

#[derive(Clone)]
struct Shadow {
    bytes: Rc<Vec<u8>>,
    hash: Hash,
}

impl Worker {
    pub fn new(runner: Runner) -> Worker {
        Worker {
            runner,
            next: 0,
            step: 0,
            uses: Vec::new(),
            before: Vec::new(),
            again: Vec::new(),
            shadows: HashMap::new(),
        }
    }

    pub fn serve(&mut self, request: Request) -> Reply {
        self.try_serve(request).unwrap_or_else(|error| match error {
            Error::Status { .. } => Reply::Failed(error.to_string()),
            _ => Reply::Refused(error.to_string()),
        })
    }

    fn try_serve(&mut self, request: Request) -> Result<Reply, Error> {
        let hashes = |shadows: &[Shadow]| {
            Reply::Hashes(shadows.iter().map(|shadow| shadow.hash.0).collect())
        };
        Ok(match request {
            Request::Prepare(step) => {
                self.prepare(step).and_then(|()| self.look()).map(|now| hashes(&now))?
            }
            Request::Run => {
                self.before = self.look()?;
                hashes(&self.run()?)
            }
            Request::Again => {
                let first = self.look()?;
                self.put(&self.before.clone())?;
                self.again = self.run()?;
                self.put(&first).map(|()| hashes(&self.again))?
            }
            Request::Reach(step) => {
                (0..step).try_for_each(|index| self.runner.step(index).map(drop))?;
                (self.step, self.uses) = (step, self.runner.script.steps[step].uses());
                hashes(&[])
            }
            Request::Fetch(index, when) => {
                let all = match when {
                    When::Before => self.before.clone(),
                    When::Now => self.look()?,
                    When::Again => self.again.clone(),
                };
                Reply::Bytes(all.get(index).map(|shadow| shadow.bytes.to_vec()).unwrap_or_default())
            }
            Request::Store(index, bytes) => {
                if let Some(used) = self.uses.get(index).copied() {
                    self.store(used.memory, bytes)?;
                }
                hashes(&[])
            }
        })
    }

    fn prepare(&mut self, step: usize) -> Result<(), Error> {
        let script = self.runner.script.clone();
        for index in std::mem::replace(&mut self.next, step + 1)..step {
            let passed = &script.steps[index];
            match &passed.action {
                Action::Read(read) if read.slot.is_none() => continue,
                Action::Release(memory) => self.forget(*memory),
                _ if is_compared(passed) => continue,
                _ => self.forget_written(&passed.uses()),
            }
            self.runner.step(index)?;
        }
        (self.step, self.uses) = (step, script.steps[step].uses());
        if let Some(launch) = script.steps[step].launch() {
            self.runner.prepare(launch).map_err(|error| self.runner.explain(step, error))?;
        }
        Ok(())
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
            let hash = Hash::of(&bytes);
            Ok(known.entry(used.memory).or_insert(Shadow { bytes: bytes.into(), hash }).clone())
        };
        self.uses.iter().map(look).collect()
    }

    fn run(&mut self) -> Result<Vec<Shadow>, Error> {
        self.forget_written(&self.uses.clone());
        self.runner.step(self.step)?;
        self.runner.finish().map_err(|error| self.runner.explain(self.step, error))?;
        self.look()
    }

    fn store(&mut self, id: MemoryId, bytes: Vec<u8>) -> Result<(), Error> {
        self.forget(id);
        self.runner.write(Place::whole(id, &self.runner.script[id]), bytes)
    }

    /// Makes each use that the step can write hold these bytes.
    fn put(&mut self, shadows: &[Shadow]) -> Result<(), Error> {
        let mut written = self
            .uses
            .clone()
            .into_iter()
            .zip(shadows)
            .filter(|(used, _)| used.access != Access::Reads);
        written.try_for_each(|(used, shadow)| self.store(used.memory, shadow.bytes.to_vec()))
    }
}
