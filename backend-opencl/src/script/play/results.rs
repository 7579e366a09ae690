//! Compares a script's reads with the tape, over any number of runs.

use std::collections::{BTreeMap, HashMap};

use gputape_core::content::{BLOCK_LEN, Hash};

use crate::replay::{Cause, Difference, Mismatch, Outcome, Report, Tolerance, Writer};
use crate::script::compare::{Gap, element_of};
use crate::script::{Access, Action, Error, Read, Script};

/// A report lists no more differences than this.
const MAX_LISTED: usize = 1000;

pub struct Results<'a> {
    script: &'a Script,
    tolerance: Option<Tolerance>,
    /// The recorded hashes of each read that has been seen, by its step.
    expected: HashMap<usize, Vec<Hash>>,
    matched: u64,
    tolerated: u64,
    suspects: BTreeMap<usize, Suspect>,
}

/// A read that has been wrong.
struct Suspect {
    times: u64,
    mismatch: Mismatch,
    /// The blocks that have been wrong in the same way every time, with their hashes.
    steady: Vec<(usize, Hash)>,
    by_fill: HashMap<u8, Vec<Hash>>,
    /// Whether it has changed between two runs that were alike.
    races: bool,
}

impl Suspect {
    fn see(&mut self, hashes: Vec<Hash>, fill: u8) {
        self.steady.retain(|&(block, hash)| hashes.get(block) == Some(&hash));
        self.races |=
            self.by_fill.insert(fill, hashes.clone()).is_some_and(|before| before != hashes);
    }

    fn is_unstable(&self) -> bool {
        self.races || self.steady.is_empty()
    }
}

fn hashes(bytes: &[u8]) -> Vec<Hash> {
    bytes.chunks(BLOCK_LEN).map(Hash::of).collect()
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
        }
    }

    /// Takes in what step `index` read, in a run whose new memory held zeros.
    pub fn see(&mut self, index: usize, bytes: &[u8]) -> Result<(), Error> {
        let Action::Read(read @ Read { expected: Some(expected), .. }) =
            &self.script.steps[index].action
        else {
            return Ok(());
        };
        let (contents, ours) = (self.script.tape.contents(), hashes(bytes));
        let was_seen = self.expected.contains_key(&index);
        if !was_seen {
            self.expected.insert(index, expected.hashes(contents)?);
        }
        let wrong = ours
            .iter()
            .copied()
            .enumerate()
            .filter(|(block, hash)| self.expected[&index].get(*block) != Some(hash));
        let mut steady: Vec<_> = wrong.collect();
        let mut mismatch = steady.first().map(|&(block, _)| {
            let start = (block * BLOCK_LEN) as u64;
            Mismatch {
                size: bytes.len() as u64,
                place: start..(bytes.len() as u64).min(start + BLOCK_LEN as u64),
                values: None,
            }
        });
        if mismatch.is_some() && expected.has_bytes() {
            let (recorded, element) = (expected.read(contents)?, self.writer(index, read).1);
            let gap = |range: std::ops::Range<usize>| {
                Gap::between([&recorded[range.clone()], &bytes[range]], element, self.tolerance)
            };
            steady.retain(|(block, _)| {
                gap(block * BLOCK_LEN..bytes.len().min((block + 1) * BLOCK_LEN)).is_some()
            });
            mismatch = gap(0..bytes.len()).and_then(|gap| {
                let ((at, recorded, replayed), size) =
                    (gap.first.into_iter().next()?, gap.element.size as u64);
                Some(Mismatch {
                    size: bytes.len() as u64,
                    place: at * size..(at + 1) * size,
                    values: Some((recorded, replayed, gap.count)),
                })
            });
            self.tolerated += u64::from(mismatch.is_none() && !read.silent);
        }
        self.matched += u64::from(mismatch.is_none() && !read.silent);
        if let Some(mismatch) = mismatch {
            // If it was right in an earlier run, it has changed.
            let suspect =
                Suspect { times: 0, mismatch, steady, by_fill: HashMap::new(), races: was_seen };
            self.suspects.entry(index).or_insert(suspect).times += 1;
        }
        self.see_again(index, bytes, 0);
        Ok(())
    }

    pub fn see_again(&mut self, index: usize, bytes: &[u8], fill: u8) {
        self.suspects.entry(index).and_modify(|suspect| suspect.see(hashes(bytes), fill));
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

    pub fn add_to(&self, report: &mut Report) {
        (report.matched, report.within_tolerance) = (self.matched, self.tolerated);
        for (&index, suspect) in &self.suspects {
            let step = &self.script.steps[index];
            let Action::Read(read) = &step.action else { continue };
            let (outcome, count) = match suspect.is_unstable() {
                false => (Outcome::Differs(suspect.mismatch.clone()), &mut report.differed),
                true if read.silent => continue,
                true => (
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
