//! Keeps some of a script's launches, with the memory that they had.
//!
//! It runs the script, because a tape does not have what the device computed. An object is stored just
//! before the first kept step that needs it, and again only if a step that was left out changed it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;

use gputape_core::content::Hash;
use gputape_engine::{Observer, Pass, Tally};
use gputape_tape::Ranges;

use super::play::{self, Player};
use super::runner::Runner;
use super::tape::TapeWriter;
use super::{Access, Action, Blob, Error, Kind, Launch, MemoryId, Place, Read, Script, Step};

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Trimmed {
    pub launches: u64,
    pub size: u64,
    /// The name and the hash of each object that it stores as an input.
    pub inputs: Vec<(String, [u64; 2])>,
}

/// Which steps to keep: the chosen launches, all that lies between two neighbours among them, and the
/// reads that follow the last of a run. The steps after the last that is kept are left out.
pub fn choose(script: &Script, is_chosen: impl Fn(&Launch) -> bool) -> Vec<bool> {
    let launches: Vec<_> = script
        .steps
        .iter()
        .enumerate()
        .filter_map(|(index, step)| Some((index, is_chosen(step.launch()?))))
        .collect();
    let mut kept = Vec::new();
    for (at, &(index, _)) in launches.iter().enumerate().filter(|(_, launch)| launch.1) {
        let is_passive = |step: &&Step| {
            matches!(step.action, Action::Read(_) | Action::Finish | Action::Release(_))
        };
        let end = match launches.get(at + 1) {
            Some(&(next, true)) => next,
            _ => index + 1 + script.steps[index + 1..].iter().take_while(is_passive).count(),
        };
        kept.resize(index, false);
        kept.resize(end, true);
    }
    kept
}

/// Makes a player's pass, and meanwhile writes the `kept` steps to `file` as a tape. If the player stops
/// short of the last of them, that is a launch which is written with no result.
pub fn trim(
    player: &mut Player,
    kept: &[bool],
    file: File,
    pass: &Pass,
    observer: &mut dyn Observer,
) -> Result<(Tally, Trimmed), Error> {
    let runner = &mut player.start(pass, observer)?;
    let script = runner.script.clone();
    refuse_variables(runner, kept)?;
    let writer = TapeWriter::new(file, &script, &runner.device.answers)?;
    let (fresh, unchecked, slots, inputs) = Default::default();
    let trim = Trim { script: &script, runner, writer, fresh, unchecked, slots, inputs };
    let trimmed = trim.run(kept, player.len, pass, observer)?;
    // A later result may be the first to show that the device got a kept launch wrong.
    (kept.len()..player.len)
        .try_for_each(|index| play::step(runner, index, pass, observer).map(drop))?;
    Ok((play::tally(runner, player.len, 1), trimmed))
}

/// Refuses a kept launch that may find program-scope variables as a left-out launch has changed them.
fn refuse_variables(runner: &mut Runner, kept: &[bool]) -> Result<(), Error> {
    let (script, mut left_out) = (runner.script.clone(), HashMap::new());
    for (launch, &is_kept) in
        script.steps.iter().zip(kept).filter_map(|(step, kept)| Some((step.launch()?, kept)))
    {
        let program = script.kernels[launch.kernel].program;
        match left_out.get(&program) {
            None if !is_kept => _ = left_out.insert(program, launch.number),
            Some(&launch) if is_kept && runner.has_variables(program)? => {
                return Err(Error::Variables { program: script.programs[program].name, launch });
            }
            _ => {}
        }
    }
    Ok(())
}

struct Trim<'a> {
    script: &'a Script,
    runner: &'a mut Runner,
    writer: TapeWriter<'a>,
    /// The bytes of each root that the new tape has as they are on the device now.
    fresh: HashMap<MemoryId, Ranges>,
    /// The objects of each root that kept steps may have written since their last check.
    unchecked: BTreeMap<MemoryId, BTreeSet<MemoryId>>,
    /// The slots whose reads were kept.
    slots: HashSet<usize>,
    inputs: Vec<(String, [u64; 2])>,
}

impl Trim<'_> {
    fn run(
        mut self,
        kept: &[bool],
        run_len: usize,
        pass: &Pass,
        observer: &mut dyn Observer,
    ) -> Result<Trimmed, Error> {
        let script = self.script;
        let steps = || script.steps.iter().zip(kept);
        let needed: HashSet<_> = steps()
            .filter(|step| *step.1)
            .flat_map(|step| step.0.uses())
            .map(|used| script[used.memory].root)
            .collect();
        for (index, (step, &is_kept)) in steps().enumerate() {
            let is_kept = match &step.action {
                Action::Create { memory, .. } => {
                    needed.contains(memory) && matches!(script[*memory].kind, Kind::Svm { .. })
                }
                Action::Release(memory) => self.check(script[*memory].root).map(|()| true)?,
                Action::Forward { slot, .. } => is_kept && self.slots.contains(slot),
                _ => is_kept,
            };
            if index == run_len {
                self.check_all()?;
                self.before_kept(step)?;
                self.unchecked.clear();
                self.writer.add(&step.action)?;
                break;
            }
            if is_kept { self.before_kept(step) } else { self.before_left_out(step) }?;
            let before = self.patched(step, is_kept)?;
            let bytes = play::step(self.runner, index, pass, observer)?;
            match (&step.action, before.zip(self.patched(step, is_kept)?)) {
                _ if !is_kept => {}
                (Action::Patch { place, .. }, Some((before, after))) => self
                    .writer
                    .add(&Action::Patch { place: *place, before, after, contested: false })?,
                // The judge sees to it that these bytes are as right as the tape's, which may be only a hash.
                (Action::Read(read), _) if read.expected.is_some() => {
                    self.writer.add(&Action::Read(Read {
                        expected: bytes.map(|bytes| Blob::Own(bytes.into())),
                        ..*read
                    }))?
                }
                (action, _) => self.writer.add(action)?,
            }
        }
        self.check_all()?;
        let launches =
            steps().filter(|(step, kept)| **kept && step.launch().is_some()).count() as u64;
        Ok(Trimmed { launches, size: self.writer.finish()?, inputs: self.inputs })
    }

    fn snapshot(&self, place: Place) -> Result<Blob, Error> {
        Ok(Blob::Own(self.runner.read(place)?.into()))
    }

    /// The bytes now of a kept patch that depends on what the device has written.
    fn patched(&self, step: &Step, is_kept: bool) -> Result<Option<Blob>, Error> {
        match step.action {
            Action::Patch { place, contested: true, .. } if is_kept => {
                self.snapshot(place).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The object to store for one that a step uses. An image's pixels are not all of its buffer.
    fn unit(&self, id: MemoryId) -> MemoryId {
        self.script
            .lineage(id)
            .find(|&id| !matches!(self.script[id].kind, Kind::Image(..)))
            .unwrap_or(self.script[id].root)
    }

    fn before_kept(&mut self, step: &Step) -> Result<(), Error> {
        if let Action::Read(Read { slot: Some(slot), .. }) = step.action {
            self.slots.insert(slot);
        }
        for used in step.uses() {
            let (unit, memory) = (self.unit(used.memory), &self.script[used.memory]);
            let fresh = self.fresh.entry(memory.root).or_default();
            if let Action::Write(place, _) = step.action
                && let (span, true) = place.span(memory)
            {
                fresh.add(span);
            } else if !fresh.gaps(self.script[unit].span.clone()).is_empty() {
                fresh.add(self.script[unit].span.clone());
                // What is about to be stored over would otherwise never be checked.
                self.check(memory.root)?;
                let place = Place::whole(unit, &self.script[unit]);
                let bytes = self.runner.read(place)?;
                self.inputs.push((self.script[unit].name.to_string(), Hash::of(&bytes).0));
                self.writer.add(&Action::Write(place, Blob::Own(bytes.into())))?;
            }
            if used.access != Access::Reads
                && matches!(step.action, Action::Launch(_) | Action::Command(_))
            {
                self.unchecked.entry(memory.root).or_default().insert(used.memory);
            }
        }
        Ok(())
    }

    fn before_left_out(&mut self, step: &Step) -> Result<(), Error> {
        for used in step.uses().iter().filter(|used| used.access != Access::Reads) {
            let root = self.script[used.memory].root;
            self.check(root)?;
            self.fresh.remove(&root);
        }
        Ok(())
    }

    fn check_all(&mut self) -> Result<(), Error> {
        self.unchecked
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|root| self.check(root))
    }

    /// Adds a check of all that kept steps may have written in a root.
    fn check(&mut self, root: MemoryId) -> Result<(), Error> {
        for id in self.unchecked.remove(&root).unwrap_or_default() {
            let place = Place::whole(id, &self.script[id]);
            self.writer.add(&Action::Read(Read {
                place,
                expected: Some(self.snapshot(place)?),
                slot: None,
                silent: false,
            }))?;
        }
        Ok(())
    }
}
