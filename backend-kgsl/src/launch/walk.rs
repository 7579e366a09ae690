//! Follows a submission's packets, and gathers each launch as it comes.

use std::collections::{BTreeMap, HashMap};

use super::gather::{Draft, Load};
use super::{Commands, Finder, Link, Spot, Target};
use crate::model::{Space, Submission};
use crate::opcode::*;
use crate::pm4::{Action, Generation, Header, bits, join};
use crate::uapi::ProfilingBuffer;

const DEEPEST: usize = 4;
/// The most words of commands that are followed.
const BUDGET: usize = 1 << 23;
/// Those that only flush or invalidate a cache, or store the value that they are given.
const PLAIN_EVENTS: [u32; 8] =
    [CACHE_FLUSH_TS, 0x06, 0x16, 0x18, 0x19, CACHE_INVALIDATE, 0x32, 0x33];

pub(super) struct Walk<'a> {
    pub finder: &'a mut Finder,
    pub space: Space<'a>,
    pub generation: Generation,
    pub registers: HashMap<u32, u32>,
    /// The launch that the packets so far are leading up to.
    pub draft: Draft,
    pub commands: Commands,
    budget: usize,
}

impl Finder {
    pub fn commands(
        &mut self,
        submission: &Submission,
        space: Space,
        generation: Generation,
    ) -> Commands {
        let (registers, draft, commands) = Default::default();
        let mut walk =
            Walk { finder: self, space, generation, registers, draft, commands, budget: BUDGET };
        if !matches!(generation.number(), 6 | 7) {
            walk.hinder("only the commands of Adreno 6xx and 7xx are understood");
            return walk.commands;
        }
        submission.buffers().for_each(|it| walk.buffer(it.gpuaddr, it.dwords(), 0));
        match submission.profile() {
            Some(it) if it.id == 0 => walk.time(it.gpuaddr, size_of::<ProfilingBuffer>() as u64),
            Some(it) => {
                let object = space.objects().find(|found| found.object.handle == u64::from(it.id));
                let address = object.map_or(0, |found| found.place.address.wrapping_add(it.offset));
                walk.time(address, size_of::<ProfilingBuffer>() as u64);
            }
            None => {}
        }
        walk.commands
    }
}

impl Walk<'_> {
    pub fn hinder(&mut self, why: impl Into<String>) {
        self.commands.obstacle.get_or_insert_with(|| why.into());
    }

    /// As many of the words as the tape has.
    pub fn words(&mut self, address: u64, count: usize) -> Vec<u32> {
        let bytes = self.space.read(address, count.min(self.budget) * 4);
        self.budget = self.budget.saturating_sub(bytes.len() / 64 + 1);
        bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
    }

    fn store(&mut self, address: u64, len: u64) {
        match self.space.find(address) {
            Some((found, at)) => self.commands.stores.push((found.object.id, at..at + len)),
            None => self.hinder(format!("a packet stores to {address:#x}, where no object is")),
        }
    }

    /// The same for a store of a time, or of some other counter.
    fn time(&mut self, address: u64, len: u64) {
        let known = self.commands.stores.len();
        self.store(address, len);
        self.commands.times.extend_from_slice(&self.commands.stores[known..]);
    }

    fn buffer(&mut self, address: u64, count: u32, depth: usize) {
        let words = self.words(address, count as usize);
        self.budget = self.budget.saturating_sub(words.len());
        if words.len() < count as usize || depth > DEEPEST {
            return self.hinder(format!("the commands at {address:#x} cannot be followed"));
        }
        let mut rest = &words[..];
        while let Some(&first) = rest.first() {
            let header = Header::parse(first, self.generation).ok();
            let Some((header, packet)) = header.and_then(|it| Some((it, rest.get(..=it.count)?)))
            else {
                return self.hinder(format!("the commands at {address:#x} have a bad packet"));
            };
            rest = &rest[packet.len()..];
            match header.action {
                Action::Filler => {}
                Action::Write { first, .. } => {
                    self.registers.extend((first..).zip(packet[1..].iter().copied()));
                    let words = self.draft.packets.len() + 1..;
                    self.draft.written.extend((first..).zip(words).take(header.count));
                    self.draft.packets.extend(packet);
                }
                Action::Opcode(opcode) => self.opcode(opcode, packet, depth),
            }
        }
    }

    fn opcode(&mut self, opcode: u32, packet: &[u32], depth: usize) {
        let word = self.draft.packets.len();
        match (opcode, &packet[1..]) {
            (NOP | WAIT_REG_MEM, _) => {}
            (WAIT_MEM_WRITES | WAIT_FOR_ME | WAIT_FOR_IDLE | SET_MARKER, _) => {
                self.draft.packets.extend(packet);
            }
            (EVENT_WRITE, [event, rest @ ..]) if PLAIN_EVENTS.contains(&(event & 0xff)) => {
                self.draft.packets.extend(packet);
                if let [low, high, ..] = rest {
                    match event >> 30 & 1 {
                        0 => self.store(join(*low, *high), 4),
                        _ => self.time(join(*low, *high), 8),
                    }
                    let at = Spot { part: 0, word: word + 2 };
                    self.draft.links.push(Link { at, to: Target::Event });
                }
            }
            (MEM_WRITE, [low, high, data @ ..]) => {
                self.store(join(*low, *high), data.len() as u64 * 4)
            }
            (MEMCPY, &[count, _, _, low, high]) => {
                self.store(join(low, high), u64::from(count) * 4)
            }
            (MEM_TO_MEM, &[how, low, high, ..]) => {
                self.store(join(low, high), 4 << bits(how, 29, 29))
            }
            (REG_TO_MEM, &[how, low, high]) => {
                self.time(join(low, high), u64::from(bits(how, 18, 29).max(1)) * 4);
            }
            (INDIRECT_BUFFER, &[low, high, count]) => {
                self.buffer(join(low, high), bits(count, 0, 19), depth + 1)
            }
            (SET_DRAW_STATE, groups) => {
                self.hinder("it has draw states");
                for &[how, low, high] in
                    groups.as_chunks().0.iter().filter(|it| bits(it[0], 17, 18) == 0)
                {
                    self.buffer(join(low, high), bits(how, 0, 15), depth + 1);
                }
            }
            (LOAD_STATE6_GEOM | LOAD_STATE6_FRAG | LOAD_STATE6, &[how, low, high, ..]) => {
                self.draft.packets.extend(packet);
                self.draft.loads.push(Load {
                    how,
                    address: join(low, high),
                    word,
                    len: packet.len(),
                });
            }
            (EXEC_CS, &[_, x, y, z]) => {
                self.draft.packets.extend(packet);
                self.launch([x, y, z]);
            }
            (RUN_OPENCL, _) => {
                self.draft.packets.extend(packet);
                let first = if self.generation.number() == 6 { 0xb999 } else { 0xa9dc };
                self.launch([0, 1, 2].map(|axis| self.register(first + axis)));
            }
            _ => self.hinder(format!("it has a packet of opcode {opcode:#x}")),
        }
    }

    pub fn register(&self, offset: u32) -> u32 {
        self.registers.get(&offset).copied().unwrap_or(0)
    }

    pub fn address_in(&self, offset: u32) -> u64 {
        join(self.register(offset), self.register(offset + 1))
    }
}

/// Where in a draft's packets each register was last written.
pub(super) type Written = BTreeMap<u32, usize>;
