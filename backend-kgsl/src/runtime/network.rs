//! A model: its memories, and the submissions of one step.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use gputape_engine::model::{Argument, Part, Plan, Site, Upload};
use gputape_ioctl::host::Image;
use zerocopy::IntoBytes;

use super::Region;
use super::link::{COMMANDS, FIRST_BUFFER, Link, Linker, SCRATCH, Values};
use super::recording::Frames;
use super::transfers::Step;
use crate::model::Gpu;

#[derive(Default)]
pub struct Network {
    pub gpu: Gpu,
    pub memories: Vec<Memory>,
    pub links: Vec<Link>,
    pub values: Values,
    pub batches: Vec<Batch>,
    /// Each with the bytes of the first recorded frame.
    pub uploads: Vec<(Region, Vec<u8>)>,
    pub downloads: Vec<Region>,
}

#[derive(Default)]
pub struct Memory {
    pub size: u64,
    /// What it holds before the first step.
    pub first: Image,
    /// Whether a step writes it, so that a reset must too.
    pub changes: bool,
}

/// Some uploads, then one submission, then some downloads.
#[derive(Clone, Default)]
pub struct Batch {
    pub uploads: Range<usize>,
    pub words: Range<usize>,
    pub downloads: Range<usize>,
}

struct Builder<'a> {
    frames: &'a Frames,
    network: Network,
    linker: Linker,
    /// The model's number for each of the recording's memories that it has.
    numbers: HashMap<usize, usize>,
    /// The memories that the open batch launches with, and those that it downloads.
    used: HashSet<usize>,
    downloaded: HashSet<usize>,
}

impl Network {
    pub fn of(plan: Plan, frames: &Frames) -> Network {
        let memories = (0..FIRST_BUFFER).map(|_| Memory::default()).collect();
        let network = Network { gpu: frames.history.gpu, memories, ..Network::default() };
        let (linker, numbers, used, downloaded) = Default::default();
        let mut builder = Builder { frames, network, linker, numbers, used, downloaded };
        for (memory, bytes) in plan.contents {
            let memory = builder.number(memory);
            builder.fill(memory, 0, &bytes);
        }
        for upload in plan.once {
            let (region, bytes) = builder.upload(upload);
            builder.fill(region.memory, region.start, &bytes);
        }
        plan.step.into_iter().for_each(|part| builder.part(part));
        builder.moves(&plan.moves);
        builder.end_batch();
        let Builder { mut network, linker, .. } = builder;
        network.memories[SCRATCH].size = linker.scratch_size();
        network.memories[COMMANDS].size = linker.words.as_bytes().len() as u64;
        network.memories[COMMANDS].first.write(0, linker.words.as_bytes(), |_, _, _| ());
        Network { links: linker.links, values: linker.values, ..network }
    }

    /// The word of the commands that holds an argument.
    pub fn value(&self, Argument { launch, index }: Argument) -> Option<usize> {
        self.values.get(&(launch, index)).copied()
    }
}

impl Builder<'_> {
    fn number(&mut self, memory: usize) -> usize {
        *self.numbers.entry(memory).or_insert_with(|| {
            let size = self.frames.history.memories[memory].size;
            self.network.memories.push(Memory { size, ..Memory::default() });
            self.network.memories.len() - 1
        })
    }

    fn fill(&mut self, memory: usize, start: u64, bytes: &[u8]) {
        let Memory { size, first, .. } = &mut self.network.memories[memory];
        first.write(start, &bytes[..bytes.len().min((*size - start) as usize)], |_, _, _| ());
    }

    fn region(&mut self, site: Site) -> Region {
        let region = self.frames.regions(site.op)[site.operand];
        Region { memory: self.number(region.memory), ..region }
    }

    fn upload(&mut self, Upload { site, range, mut bytes }: Upload) -> (Region, Vec<u8>) {
        let (whole, len) = (self.region(site), range.end - range.start);
        bytes.resize(len as usize, 0);
        (Region { start: whole.start + range.start, len, ..whole }, bytes)
    }

    fn end_batch(&mut self) {
        let Network { batches, uploads, downloads, .. } = &mut self.network;
        let last = batches.last().cloned().unwrap_or_default();
        batches.push(Batch {
            uploads: last.uploads.end..uploads.len(),
            words: self.linker.cut(),
            downloads: last.downloads.end..downloads.len(),
        });
        (self.used, self.downloaded) = Default::default();
    }

    /// A batch makes its uploads first and its downloads last, so it ends where that would show.
    fn part(&mut self, part: Part) {
        match part {
            Part::Upload(upload) => {
                let (region, bytes) = self.upload(upload);
                if !self.downloaded.is_empty() || self.used.contains(&region.memory) {
                    self.end_batch();
                }
                self.network.memories[region.memory].changes = true;
                self.network.uploads.push((region, bytes));
            }
            Part::Download(site, len) => {
                let region = Region { len, ..self.region(site) };
                self.downloaded.insert(region.memory);
                self.network.downloads.push(region);
            }
            Part::Work(op, values) => {
                let Step::Launch(launch) = self.frames.transfers.steps[op] else { return };
                let launched = &self.frames.history.launches[launch];
                let memories =
                    Vec::from_iter(launched.operands.iter().map(|it| self.number(it.memory)));
                let written =
                    launched.operands.iter().zip(&memories).filter(|it| it.0.buffer.is_written);
                self.before_writing(&Vec::from_iter(written.map(|it| *it.1)));
                let word = |bytes: &[u8]| u32::from_le_bytes(bytes.try_into().unwrap_or_default());
                self.linker.launch(
                    &launched.launch,
                    &memories,
                    &Vec::from_iter(values.iter().map(|it| word(it))),
                );
                self.used.extend(memories);
            }
        }
    }

    fn before_writing(&mut self, memories: &[usize]) {
        if self.linker.is_full() || memories.iter().any(|memory| self.downloaded.contains(memory)) {
            self.end_batch();
        }
        memories.iter().for_each(|&memory| self.network.memories[memory].changes = true);
    }

    /// Copies that act as if all at once. A source that is also a target is first put aside.
    fn moves(&mut self, moves: &[(usize, usize)]) {
        let mut moves =
            Vec::from_iter(moves.iter().map(|&(from, to)| (self.number(from), self.number(to))));
        let targets = Vec::from_iter(moves.iter().map(|it| it.1));
        self.before_writing(&targets);
        let memories = &mut self.network.memories;
        for (from, _) in moves.iter_mut().filter(|it| targets.contains(&it.0)) {
            memories.push(Memory {
                size: memories[*from].size,
                changes: true,
                ..Memory::default()
            });
            self.linker.copy(*from, memories.len() - 1, memories[*from].size);
            *from = memories.len() - 1;
        }
        for (from, to) in moves {
            self.linker.copy(from, to, memories[from].size.min(memories[to].size));
        }
    }
}
