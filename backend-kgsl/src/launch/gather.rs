//! Makes a [`Launch`] of the state that the packets have set up.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use gputape_core::schema::Format;
use gputape_engine::Element;

use super::uses::Uses;
use super::walk::{Walk, Written};
use super::{Buffer, Image, Launch, Link, Spot, Target};
use crate::pm4::{bits, join};

const CODE: u32 = 0xa9b4;
const STACK: u32 = 0xa9b7;
const CONFIG: u32 = 0xa9bb;
const CODE_SIZE: u32 = 0xa9bc;
const SAMPLERS: u32 = 0xa9e2;
const TEXTURES: u32 = 0xa9e6;
const IMAGES: u32 = 0xa9f2;
const MODE: u32 = 0xab00;
const BORDER_COLOURS: u32 = 0xb180;

/// Sizes in words.
const CODE_UNIT: usize = 32;
const DESCRIPTOR: usize = 16;
const SAMPLER: usize = 4;
const BORDER_COLOUR: usize = 32;

/// A launch whose packets are still coming.
#[derive(Default)]
pub(super) struct Draft {
    pub packets: Vec<u32>,
    pub written: Written,
    pub loads: Vec<Load>,
    pub links: Vec<Link>,
}

/// A `CP_LOAD_STATE6`, and its place and length in the packets.
pub(super) struct Load {
    pub how: u32,
    pub address: u64,
    pub word: usize,
    pub len: usize,
}

impl Load {
    fn has_constants(&self) -> bool {
        (bits(self.how, 14, 15), bits(self.how, 18, 21)) == (1, 13)
    }

    fn words(&self) -> usize {
        let unit = match (bits(self.how, 14, 15), bits(self.how, 18, 21)) {
            (0, ..8) => SAMPLER,
            (0, 8..14) => CODE_UNIT,
            (1, 8..14) => 4,
            (2, _) => 2,
            _ => DESCRIPTOR,
        };
        (self.how >> 22) as usize * unit
    }
}

/// A launch, as its buffers are found.
struct Gathering {
    launch: Launch,
    parts: Vec<Vec<u32>>,
    /// The part that was copied from each address.
    copies: HashMap<u64, usize>,
}

impl Gathering {
    fn word(&self, Spot { part, word }: Spot) -> Option<u32> {
        self.parts[part].get(word).copied()
    }

    fn add(&mut self, at: Spot, buffer: Buffer) {
        self.launch.links.push(Link { at, to: Target::Buffer(self.launch.buffers.len()) });
        self.launch.buffers.push(buffer);
    }
}

fn float(size: u32) -> Option<Element> {
    matches!(size, 2 | 4).then_some(Element { format: Format::Float, size: size as usize })
}

impl Walk<'_> {
    pub fn launch(&mut self, groups: [u32; 3]) {
        let Draft { packets, written, loads, links } = std::mem::take(&mut self.draft);
        let range = self.register(if self.generation.number() == 6 { 0xb990 } else { 0xa9d4 });
        let local = [2, 12, 22].map(|low| bits(range, low, low + 9) + 1);
        let launch = Launch { groups, local, links, ..Launch::default() };
        let mut it = Gathering { launch, parts: vec![packets], copies: HashMap::new() };
        self.copy_state(&mut it, &written, &loads);
        let code = it.copies.get(&self.address_in(CODE)).map_or(&[][..], |&part| &it.parts[part]);
        let code = &code[..code.len().min(self.register(CODE_SIZE) as usize * CODE_UNIT)];
        let code = Rc::from_iter(code.iter().flat_map(|word| word.to_le_bytes()));
        let generation = self.generation.number();
        let known = self.finder.shaders.entry(code);
        it.launch.code = known.key().clone();
        let uses = known.or_insert_with_key(|code| Uses::of(code, generation).into()).clone();
        if it.launch.code.is_empty() || uses.is_opaque || generation != 6 {
            self.hinder("it has a shader whose memory cannot be told");
        } else if self.pointers(&mut it, &uses, &loads).and(self.images(&mut it, &uses)).is_none() {
            self.hinder("it has a shader that is given memory which cannot be found");
        }
        self.commands
            .launches
            .push(Launch { parts: it.parts.into_iter().map(Into::into).collect(), ..it.launch });
    }

    /// Copies all that the packets point to, and links them to the copies.
    fn copy_state(&mut self, it: &mut Gathering, written: &Written, loads: &[Load]) {
        let config = self.register(CONFIG);
        let count = |low, high| bits(config, low, high) as usize;
        let tables = [
            (CODE, self.register(CODE_SIZE) as usize * CODE_UNIT),
            (TEXTURES, count(9, 16) * DESCRIPTOR),
            (SAMPLERS, count(17, 21) * SAMPLER),
            (BORDER_COLOURS, count(17, 21) * BORDER_COLOUR),
            (IMAGES, count(22, 28) * DESCRIPTOR),
        ];
        let mut pointers = Vec::new();
        for (register, words) in tables.into_iter().filter(|table| table.1 != 0) {
            pointers.push((written.get(&register).copied(), self.address_in(register), words));
        }
        for load in loads {
            match bits(load.how, 16, 17) {
                0 => {}
                2 => pointers.push((Some(load.word + 2), load.address, load.words())),
                _ => self.hinder("it loads state from a set of descriptors"),
            }
        }
        for (word, address, count) in pointers {
            let part = *it.copies.entry(address).or_insert(it.parts.len());
            it.parts.resize(it.parts.len().max(part + 1), Vec::new());
            if it.parts[part].len() < count {
                it.parts[part] = self.words(address, count);
            }
            match word {
                Some(word) => it
                    .launch
                    .links
                    .push(Link { at: Spot { part: 0, word }, to: Target::Part(part) }),
                None => it.launch.tie = Some("it relies on what an earlier launch set"),
            }
        }
        for (&register, &word) in written {
            let at = Spot { part: 0, word };
            let Some((found, offset)) = self.space.find(self.address_in(register)) else {
                continue;
            };
            if register == STACK {
                it.launch.links.push(Link { at, to: Target::Stack(found.object.size - offset) });
            } else if self.register(register + 1) != 0
                && it.launch.links.iter().all(|link| link.at != at)
            {
                it.launch.tie = Some("it puts an address in a register whose use is not known");
            }
        }
        if [CODE, CONFIG, MODE].iter().any(|register| !written.contains_key(register)) {
            it.launch.tie = Some("it relies on what an earlier launch set");
        }
    }

    /// Finds the buffers whose addresses are in constants.
    fn pointers(&mut self, it: &mut Gathering, uses: &Uses, loads: &[Load]) -> Option<()> {
        let mut spots = BTreeMap::new();
        for load in loads.iter().filter(|load| load.has_constants()) {
            let (part, start, len) = match bits(load.how, 16, 17) {
                0 => (0, load.word + 4, load.len - 4),
                _ => (*it.copies.get(&load.address)?, 0, load.words()),
            };
            let first = bits(load.how, 0, 13) * 4;
            let read = uses
                .constants
                .range(first..first + len as u32)
                .flat_map(|index| [index & !1, index | 1]);
            spots.extend(
                read.map(|index| (index, Spot { part, word: start + (index - first) as usize })),
            );
            if part != 0 {
                // tinygrad loads more than it has set. What follows is another launch's.
                it.parts[part].resize(len, 0);
                for (index, word) in
                    (first..).zip(&mut it.parts[part]).filter(|_| !uses.indexes_constants)
                {
                    *word = if spots.contains_key(&index) { *word } else { 0 };
                }
            }
        }
        let (mut found_pairs, mut addresses) = (0, Vec::new());
        for (first, pair) in uses.pairs() {
            let accesses = || uses.accesses.iter().filter(|access| access.pairs & pair != 0);
            let (low, high) = (*spots.get(&first)?, *spots.get(&(first + 1))?);
            let found = self.space.find(join(it.word(low)?, it.word(high)?));
            let (Some((found, start)), Some(access)) = (found, accesses().next()) else { continue };
            let buffer = Buffer {
                object: found.object.id,
                start,
                is_read: accesses().any(|access| !access.is_store),
                is_written: accesses().any(|access| access.is_store),
                unit: access.bytes.into(),
                element: float(access.bytes).filter(|_| uses.floats & pair != 0),
                image: None,
            };
            it.add(low, buffer);
            found_pairs |= pair;
            addresses.push(first);
        }
        let values = uses.constants.iter().filter(|index| !addresses.contains(&(*index & !1)));
        it.launch.values = values.map(|index| spots.get(index).copied()).collect::<Option<_>>()?;
        uses.accesses.iter().all(|access| access.pairs & found_pairs != 0).then_some(())
    }

    /// Finds the buffers whose addresses are in descriptors.
    fn images(&mut self, it: &mut Gathering, uses: &Uses) -> Option<()> {
        let all = (0..bits(self.register(CONFIG), 9, 16)).filter(|_| uses.indexes_textures);
        let textures =
            BTreeMap::from_iter(all.chain(uses.textures.clone()).map(|slot| (slot, [true, false])));
        for (table, slots) in [(IMAGES, &uses.images), (TEXTURES, &textures)] {
            for (&slot, &[is_read, is_written]) in slots {
                let (part, first) =
                    (*it.copies.get(&self.address_in(table))?, slot as usize * DESCRIPTOR);
                let words = it.parts[part].get(first..first + DESCRIPTOR)?;
                let (found, start) = self.space.find(join(words[4], bits(words[5], 0, 16)))?;
                let element = match bits(words[0], 22, 29) {
                    0x62 => float(2),
                    0x82 => float(4),
                    _ => None,
                };
                let [width, height, pitch] =
                    [bits(words[1], 0, 14), bits(words[1], 15, 29), bits(words[2], 7, 28)]
                        .map(u64::from);
                let image = element.map(|_| Image { width, height, pitch });
                let (object, unit) = (found.object.id, element.map_or(1, |it| it.size as u64));
                let buffer = Buffer { object, start, is_read, is_written, unit, element, image };
                it.add(Spot { part, word: first + 4 }, buffer);
            }
        }
        Some(())
    }
}
