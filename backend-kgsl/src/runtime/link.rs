//! Puts launches, with all that they point to, into one block of words that can go at any address.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use crate::launch::{Launch, Target};
use crate::opcode::*;

/// The memories that every model has. Its launches' own follow.
pub const COMMANDS: usize = 0;
pub const SCRATCH: usize = 1;
pub const FIRST_BUFFER: usize = 2;

/// The most words in one command buffer, less room for a launch.
const LONGEST: usize = 0xf_0000;
/// Shaders and border colours need the most alignment: this many words.
const ALIGNMENT: usize = 32;
/// Where in the scratch memory the stack starts. Events store before it.
const STACK: u64 = 4096;

/// Two words of the commands that are to hold an address.
#[derive(Clone, Copy)]
pub struct Link {
    pub word: usize,
    pub memory: usize,
    pub offset: u64,
}

impl Link {
    /// A descriptor keeps other fields above the address.
    pub fn apply(self, commands: &mut [u8], address: u64) {
        let bytes: &mut [u8; 8] =
            commands[self.word * 4..].first_chunk_mut().expect("it was checked");
        *bytes = (u64::from_le_bytes(*bytes) >> 49 << 49 | (address + self.offset)).to_le_bytes();
    }
}

/// The word of the commands that holds each value, by its launch and its index among that one's parameters.
pub type Values = BTreeMap<(usize, usize), usize>;

#[derive(Default)]
pub struct Linker {
    pub words: Vec<u32>,
    pub links: Vec<Link>,
    pub values: Values,
    launches: usize,
    stack: u64,
    /// The command buffer that is being written, and its links and values, counted from its start.
    packets: Vec<u32>,
    packet_links: Vec<Link>,
    packet_values: Values,
    /// Where each part is that has no link or value in it.
    shared: HashMap<Rc<[u32]>, usize>,
}

impl Linker {
    pub fn scratch_size(&self) -> u64 {
        STACK + self.stack
    }

    pub fn is_full(&self) -> bool {
        self.packets.len() > LONGEST
    }

    fn packet(&mut self, opcode: u32, payload: &[u32]) {
        let parity = |field: u32| !field.count_ones() & 1;
        let count = payload.len() as u32;
        self.packets
            .push(7 << 28 | parity(opcode) << 23 | opcode << 16 | parity(count) << 15 | count);
        self.packets.extend(payload);
    }

    /// Makes the two words that end `back` words before the end of the packets an address.
    fn address(&mut self, back: usize, memory: usize) {
        self.packet_links.push(Link { word: self.packets.len() - back - 2, memory, offset: 0 });
    }

    /// Lets all that follows see all that came before, from the CPU or from a shader.
    fn barrier(&mut self) {
        self.packet(WAIT_FOR_IDLE, &[]);
        self.packet(EVENT_WRITE, &[CACHE_FLUSH_TS, 0, 0, 0]);
        self.address(1, SCRATCH);
        self.packet(EVENT_WRITE, &[CACHE_INVALIDATE]);
        self.packet(WAIT_MEM_WRITES, &[]);
        self.packet(WAIT_FOR_IDLE, &[]);
    }

    pub fn copy(&mut self, from: usize, to: usize, bytes: u64) {
        self.barrier();
        self.packet(MEMCPY, &[(bytes / 4) as u32, 0, 0, 0, 0]);
        self.address(2, from);
        self.address(0, to);
    }

    fn add(&mut self, words: &[u32]) -> usize {
        self.words.resize(self.words.len().next_multiple_of(ALIGNMENT), 0);
        self.words.extend(words);
        self.words.len() - words.len()
    }

    /// `memories` has the memory of each of its buffers, and `values` each of its values.
    pub fn launch(&mut self, launch: &Launch, memories: &[usize], values: &[u32]) {
        if self.packets.is_empty() {
            self.barrier();
        }
        let mut starts = vec![self.packets.len()];
        self.packets.extend(&*launch.parts[0]);
        for (index, part) in launch.parts.iter().enumerate().skip(1) {
            let spots = launch.links.iter().map(|link| &link.at).chain(&launch.values);
            let is_plain = spots.into_iter().all(|spot| spot.part != index);
            let known = self.shared.get(part).copied().filter(|_| is_plain);
            starts.push(known.unwrap_or_else(|| self.add(part)));
            self.shared.extend(is_plain.then(|| (part.clone(), starts[index])));
        }
        for link in &launch.links {
            let (memory, offset) = match link.to {
                Target::Part(part) => (COMMANDS, starts[part] as u64 * 4),
                Target::Buffer(buffer) => (memories[buffer], launch.buffers[buffer].start),
                Target::Event => (SCRATCH, 0),
                Target::Stack(size) => {
                    self.stack = self.stack.max(size);
                    (SCRATCH, STACK)
                }
            };
            let links = if link.at.part == 0 { &mut self.packet_links } else { &mut self.links };
            links.push(Link { word: starts[link.at.part] + link.at.word, memory, offset });
        }
        for (index, (spot, &value)) in (memories.len()..).zip(launch.values.iter().zip(values)) {
            let (words, values) = match spot.part {
                0 => (&mut self.packets, &mut self.packet_values),
                _ => (&mut self.words, &mut self.values),
            };
            words[starts[spot.part] + spot.word] = value;
            values.insert((self.launches, index), starts[spot.part] + spot.word);
        }
        self.launches += 1;
    }

    /// Ends a command buffer, and gives its words.
    pub fn cut(&mut self) -> Range<usize> {
        self.barrier();
        let packets = std::mem::take(&mut self.packets);
        let start = self.add(&packets);
        self.links.extend(
            self.packet_links.drain(..).map(|link| Link { word: start + link.word, ..link }),
        );
        self.values.extend(
            std::mem::take(&mut self.packet_values).into_iter().map(|it| (it.0, start + it.1)),
        );
        start..start + packets.len()
    }
}
