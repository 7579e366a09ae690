//! Compares a script's reads with the tape, over any number of runs.

use std::collections::{BTreeMap, HashMap};

use gputape_core::content::{BLOCK_LEN, Hash};

use super::suspect::Suspect;
use crate::api::ask::number;
use crate::replay::{Cause, Difference, Mismatch, Outcome, Report, Tolerance, Writer};
use crate::script::compare::{element_of, unlike};
use crate::script::{Access, Action, Error, Read, Script};

/// A report lists no more differences than this.
const MAX_LISTED: usize = 1000;

/// No more wrong elements than this are followed one by one. Further results are followed by blocks.
const MAX_FOLLOWED: usize = 8 << 20;

pub struct Results<'a> {
    script: &'a Script,
    tolerance: Option<Tolerance>,
    /// The recorded hashes of each read that has been seen, by its step.
    expected: HashMap<usize, Vec<Hash>>,
    matched: u64,
    tolerated: u64,
    suspects: BTreeMap<usize, Suspect>,
    followed: usize,
}

impl<'a> Results<'a> {
    pub fn new(script: &'a Script, tolerance: Option<Tolerance>) -> Results<'a> {
        Results {
            script,
            tolerance,
            expected: HashMap::new(),
            matched: 0,
            tolerated: 0,
            suspects: BTreeMap::new(),
            followed: 0,
        }
    }

    /// Takes in what step `index` read, in a run whose new memory held zeros.
    pub fn see(&mut self, index: usize, bytes: &[u8]) -> Result<(), Error> {
        let Action::Read(read @ Read { expected: Some(expected), .. }) =
            &self.script.steps[index].action
        else {
            return Ok(());
        };
        let contents = self.script.tape.contents();
        let was_seen = self.expected.contains_key(&index);
        if !was_seen {
            self.expected.insert(index, expected.hashes(contents)?);
        }
        let blocks = bytes.chunks(BLOCK_LEN).zip(&self.expected[&index]).zip(0..);
        let mut wrong: Vec<u32> = blocks
            .filter(|((block, hash), _)| Hash::of(block) != **hash)
            .map(|block| block.1)
            .collect();
        let mut part_len = BLOCK_LEN;
        if !wrong.is_empty() && expected.has_bytes() {
            let (recorded, element) = (expected.read(contents)?, self.element(index, read));
            let elements = || unlike([&recorded, bytes], element, self.tolerance);
            wrong.clear();
            if elements().count() <= MAX_FOLLOWED - self.followed
                && bytes.len() <= u32::MAX as usize
            {
                part_len = element.size;
                wrong.extend(elements().map(|at| at as u32));
            } else {
                wrong.extend(elements().map(|at| (at * element.size / BLOCK_LEN) as u32));
                wrong.dedup();
            }
            self.tolerated += u64::from(wrong.is_empty() && !read.silent);
        }
        self.matched += u64::from(wrong.is_empty() && !read.silent);
        if !wrong.is_empty() {
            let suspect = self.suspects.entry(index).or_insert_with(|| {
                self.followed = MAX_FOLLOWED.min(self.followed + wrong.len());
                let mut suspect = Suspect::new(bytes, part_len, wrong.into_iter());
                // If it was right in an earlier run, it has changed.
                suspect.races = was_seen;
                suspect
            });
            suspect.times += 1;
        }
        self.see_again(index, bytes, 0);
        Ok(())
    }

    pub fn see_again(&mut self, index: usize, bytes: &[u8], fill: u8) {
        self.suspects.entry(index).and_modify(|suspect| suspect.see(bytes, fill));
    }

    /// An edit that leaves a result unwritten, or makes it race, is no excuse. `run` runs the script
    /// as it was recorded, once for each fill, to show which wrong parts were unstable already.
    pub fn hold_to_original(
        &mut self,
        run: impl FnOnce(&mut dyn FnMut(usize, &[u8], u8)) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut originals = BTreeMap::new();
        if self.suspects.values().any(Suspect::is_unstable) {
            run(&mut |index, bytes, fill| {
                if let Some(edited) =
                    self.suspects.get(&index).filter(|edited| edited.is_unstable())
                {
                    let parts = edited.parts.iter().map(|part| part.index);
                    originals
                        .entry(index)
                        .or_insert_with(|| Suspect::new(bytes, edited.part_len, parts))
                        .see(bytes, fill);
                }
            })?;
        }
        for (index, original) in originals {
            self.suspects.entry(index).and_modify(|edited| edited.hold_to(&original));
        }
        Ok(())
    }

    /// Whether another run could still show a result to be unstable.
    pub fn has_suspects(&self) -> bool {
        self.suspects.values().any(|suspect| !suspect.is_unstable())
    }

    /// The steps whose results were wrong, and whether each is unstable.
    pub fn wrong(&self) -> impl Iterator<Item = (usize, bool)> + '_ {
        self.suspects.iter().map(|(&index, suspect)| (index, suspect.is_unstable()))
    }

    /// The last launch that could have written what a read gets, and the type that it writes.
    fn writer(&self, index: usize, read: &Read) -> (Option<Writer>, Option<crate::model::Element>) {
        let (script, mut root) = (self.script, self.script[read.place.memory].root);
        let found = script.steps[..index].iter().rev().find_map(|step| {
            let uses = step.uses();
            let used = uses
                .iter()
                .find(|used| used.access == Access::Writes && script[used.memory].root == root)?;
            if let (Action::Command(_), Some(source)) =
                (&step.action, uses.iter().find(|used| used.access == Access::Reads))
            {
                root = script[source.memory].root;
            }
            let kernel =
                Some((script.kernels[step.launch()?.kernel].name.clone(), step.launch()?.number));
            Some((Writer { call: step.call, name: step.name, kernel }, used.element))
        });
        let (writer, element) = found.unzip();
        (writer, element_of(&script[read.place.memory], element.flatten()))
    }

    fn element(&self, index: usize, read: &Read) -> crate::model::Element {
        Tolerance::element(self.tolerance, self.writer(index, read).1)
    }

    /// Describes the first part that stayed wrong.
    fn mismatch(&self, index: usize, read: &Read, suspect: &Suspect) -> Option<Mismatch> {
        let (part, size, len) =
            (suspect.steady().next()?, read.place.size(), suspect.part_len as u64);
        let place = u64::from(part.index) * len..size.min((u64::from(part.index) + 1) * len);
        let expected = read.expected.as_ref().filter(|_| suspect.part_len != BLOCK_LEN);
        let recorded =
            expected.and_then(|all| all.part(place.clone()).read(self.script.tape.contents()).ok());
        let values = recorded.map(|recorded| {
            let element = self.element(index, read);
            (
                element.show(number(&recorded)),
                element.show(part.value),
                suspect.steady().count() as u64,
            )
        });
        Some(Mismatch { size, place, values })
    }

    pub fn add_to(&self, report: &mut Report) {
        (report.matched, report.within_tolerance) = (self.matched, self.tolerated);
        for (&index, suspect) in &self.suspects {
            let step = &self.script.steps[index];
            let Action::Read(read) = &step.action else { continue };
            let (outcome, count) = match self.mismatch(index, read, suspect) {
                Some(mismatch) => (Outcome::Differs(mismatch), &mut report.differed),
                None if read.silent => continue,
                None => (
                    Outcome::Unstable(if suspect.races {
                        Cause::Race
                    } else {
                        Cause::Uninitialised
                    }),
                    &mut report.unstable,
                ),
            };
            *count += suspect.times;
            if report.differences.len() < MAX_LISTED {
                let (object, writer) =
                    (Some(self.script[read.place.memory].name), self.writer(index, read).0);
                report.differences.push(Difference {
                    call: step.call,
                    name: step.name,
                    object,
                    writer,
                    outcome,
                });
            }
        }
    }
}
