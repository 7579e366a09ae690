//! Keeps some of a script's launches, with the memory that they had.
//!
//! It runs the script, because a tape does not have what the device computed. An object is stored just
//! before the first kept step that needs it, and again only if a step that was left out changed it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::Seek;

use gputape_tape::Ranges;

use super::play::{self, Progress, Results};
use super::runner::Runner;
use super::tape::TapeWriter;
use super::{Access, Action, Blob, Error, Kind, Launch, MemoryId, Place, Read, Script, Step};

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Trimmed {
    pub device: String,
    pub launches: u64,
    pub size: u64,
    /// The first call before or among those launches whose result this device got wrong.
    pub wrong: Option<u64>,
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

/// Writes the `kept` steps to `file` as a tape. With `spares_last`, the last is a launch that is not run,
/// and so is not checked.
pub fn trim(
    runner: &mut Runner,
    (kept, spares_last): (&[bool], bool),
    file: &File,
    progress: Progress,
) -> Result<Trimmed, Error> {
    let script = runner.script.clone();
    let mut results = Results::new(&script, None);
    let run_len = kept.len() - usize::from(spares_last);
    let mut trimmed =
        Trim::run(runner, (kept, run_len), &HashSet::new(), &mut results, file, progress)?;
    play::look_again(runner, run_len, &mut results, progress)?;
    // The tape's own word on an unstable result would make the trim differ for no reason.
    let unstable: HashSet<_> = results
        .wrong()
        .filter(|&(index, unstable)| unstable && kept[index])
        .map(|wrong| wrong.0)
        .collect();
    if !unstable.is_empty() {
        runner.release_all()?;
        trimmed = Trim::run(
            runner,
            (kept, run_len),
            &unstable,
            &mut Results::new(&script, None),
            file,
            progress,
        )?;
    }
    trimmed.wrong =
        results.wrong().find(|wrong| !wrong.1).map(|(index, _)| script.steps[index].call);
    Ok(trimmed)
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
}

impl Trim<'_> {
    fn run(
        runner: &mut Runner,
        (kept, run_len): (&[bool], usize),
        unstable: &HashSet<usize>,
        results: &mut Results,
        mut file: &File,
        progress: Progress,
    ) -> Result<Trimmed, Error> {
        let (script, device) = (runner.script.clone(), runner.device);
        let file = file.set_len(0).and_then(|()| file.rewind()).and_then(|()| file.try_clone());
        let writer =
            TapeWriter::new(file.map_err(super::tape::cannot_write)?, &script, &device.answers)?;
        let (fresh, unchecked, slots) = Default::default();
        let mut trim = Trim { script: &script, runner, writer, fresh, unchecked, slots };
        let steps = || script.steps.iter().zip(kept);
        let needed: HashSet<_> = steps()
            .filter(|step| *step.1)
            .flat_map(|step| step.0.uses())
            .map(|used| script[used.memory].root)
            .collect();
        for (index, (step, &is_kept)) in steps().enumerate() {
            progress(index);
            let is_kept = match &step.action {
                Action::Create { memory, .. } => {
                    needed.contains(memory) && matches!(script[*memory].kind, Kind::Svm { .. })
                }
                Action::Release(memory) => trim.check(script[*memory].root).map(|()| true)?,
                Action::Forward { slot, .. } => is_kept && trim.slots.contains(slot),
                _ => is_kept,
            };
            if index == run_len {
                trim.check_all()?;
                trim.before_kept(step)?;
                trim.unchecked.clear();
                trim.writer.add(&step.action)?;
                break;
            }
            if is_kept { trim.before_kept(step) } else { trim.before_left_out(step) }?;
            let before = trim.patched(step, is_kept)?;
            let bytes = trim.runner.step(index)?;
            bytes.as_ref().map(|bytes| results.see(index, bytes)).transpose()?;
            match (&step.action, before.zip(trim.patched(step, is_kept)?)) {
                _ if !is_kept => {}
                (Action::Patch { place, .. }, Some((before, after))) => trim
                    .writer
                    .add(&Action::Patch { place: *place, before, after, contested: false })?,
                (Action::Read(read), _) if unstable.contains(&index) => {
                    trim.writer.add(&Action::Read(Read {
                        expected: bytes.map(|bytes| Blob::Own(bytes.into())),
                        ..*read
                    }))?
                }
                (action, _) => trim.writer.add(action)?,
            }
        }
        trim.check_all()?;
        let launches =
            steps().filter(|(step, kept)| **kept && step.launch().is_some()).count() as u64;
        Ok(Trimmed { device: device.title(), launches, size: trim.writer.finish()?, wrong: None })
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
                self.writer.add(&Action::Write(place, self.snapshot(place)?))?;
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
