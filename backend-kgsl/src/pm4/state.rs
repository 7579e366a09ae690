//! What draws and launches use: registers, and the draw-state groups that wait for them.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::descriptors::Descriptor;
use super::walk::{Decoder, Span};
use super::{Generation, bits, join};

/// The binning, tiled and direct render passes, one bit each.
const ALL_PASSES: u32 = 7;

#[derive(Default)]
pub struct State {
    pub launches: u64,
    registers: HashMap<u32, u32>,
    /// Those that have been written since they were last taken.
    fresh: HashSet<u32>,
    /// The shaders that have been shown.
    pub shaders: HashSet<Span>,
    pass: Option<u32>,
    groups: BTreeMap<u32, Group>,
    /// Which of the pointers to compute descriptors have changed since they were followed.
    changed: [bool; 3],
    /// Where state has been loaded from since the last launch, and how many units of it.
    pub loaded: HashMap<u64, u32>,
}

#[derive(Clone, Copy)]
struct Group {
    span: Span,
    passes: u32,
}

/// A register that points at compute descriptors, and the bits of the one that counts them.
struct Pointer(Descriptor, u32, (u32, u32, u32));

fn pointers(generation: Generation) -> &'static [Pointer] {
    match generation.0 {
        5 => &[
            Pointer(Descriptor::Texture, 0xe760, (0xe751, 0, 7)),
            Pointer(Descriptor::Sampler, 0xe75c, (0xe751, 0, 7)),
        ],
        6 | 7 => &[
            Pointer(Descriptor::Texture, 0xa9e6, (0xa9bb, 9, 16)),
            Pointer(Descriptor::Sampler, 0xa9e2, (0xa9bb, 17, 21)),
            Pointer(Descriptor::Image, 0xa9f2, (0xa9bb, 22, 28)),
        ],
        _ => &[],
    }
}

impl State {
    pub fn write(&mut self, generation: Generation, offset: u32, value: u32) {
        self.registers.insert(offset, value);
        self.fresh.insert(offset);
        for (changed, Pointer(_, register, _)) in self.changed.iter_mut().zip(pointers(generation))
        {
            *changed |= offset == *register;
        }
    }

    pub fn get(&self, offset: u32) -> u32 {
        self.registers.get(&offset).copied().unwrap_or(0)
    }

    pub fn address_in(&self, offset: u32) -> u64 {
        join(self.get(offset), self.get(offset + 1))
    }

    /// The address in a register, once for each time that it is set.
    pub fn take_address(&mut self, offset: u32) -> Option<u64> {
        self.fresh.remove(&offset).then(|| self.address_in(offset))
    }

    pub fn passes(&self) -> u32 {
        self.pass.unwrap_or(ALL_PASSES)
    }

    pub fn mark(&mut self, marker: u32) {
        self.pass = match marker & 0x10f {
            1 => Some(4),
            2 => Some(1),
            4 => Some(2),
            _ => self.pass,
        };
    }
}

impl Decoder<'_> {
    /// The GPU runs the groups just before a draw or a launch, so that is where they are shown.
    pub(super) fn before(&mut self, opcode: &str) {
        if ["CP_DRAW_IND", "CP_DRAW_AUTO", "CP_EXEC_CS"].iter().any(|s| opcode.starts_with(s)) {
            for (id, group) in std::mem::take(&mut self.state.groups) {
                match group.passes & self.state.passes() {
                    0 => self.group_heading(id, group, ", not used in this pass"),
                    _ => self.group(id, group, ""),
                }
            }
            if opcode.starts_with("CP_DRAW") {
                self.shaders();
            }
        }
    }

    pub(super) fn unused_state(&mut self) {
        for (id, group) in std::mem::take(&mut self.state.groups) {
            self.group(id, group, ", left for a later submission");
        }
        self.shaders();
        self.compute_descriptors();
    }

    pub(super) fn set_draw_state(&mut self, mut payload: &[u32]) -> Option<()> {
        while let Some((&control, rest)) = payload.split_first() {
            let address;
            (address, payload) = self.address(rest)?;
            let id = bits(control, 24, 28);
            let passes = Some(bits(control, 20, 22)).filter(|&p| p != 0 && self.generation.0 >= 6);
            let span = Span { address, words: control & 0xffff };
            let group = Group { span, passes: passes.unwrap_or(ALL_PASSES) };
            let [disabled, all_disabled, at_once] = [17, 18, 19].map(|bit| control >> bit & 1 == 1);
            let dropped = self.state.groups.extract_if(.., |&known, _| all_disabled || known == id);
            for (id, group) in dropped.collect::<Vec<_>>() {
                self.group(id, group, ", dropped before any draw");
            }
            if disabled || all_disabled || span.words == 0 {
                continue;
            } else if at_once {
                self.group(id, group, "");
            } else {
                self.state.groups.insert(id, group);
            }
        }
        Some(())
    }

    fn group_heading(&mut self, id: u32, group: Group, remark: &str) {
        let Span { address, words } = group.span;
        self.detail(format!("draw-state group {id} at {address:#x}, {words} dwords{remark}"));
    }

    fn group(&mut self, id: u32, group: Group, remark: &str) {
        self.group_heading(id, group, remark);
        self.indented(|decoder| decoder.buffer(group.span));
    }

    /// `groups` is the number of work groups, where the packet gives it.
    pub(super) fn launch(&mut self, groups: Option<&[u32]>) {
        self.state.launches += 1;
        let (range, counts) = match self.generation.0 {
            ..=3 => (0x220a, 0x2215),
            4 => (0x23cd, 0x23d7),
            5 => (0xe7b0, 0xe7b9),
            6 => (0xb990, 0xb999),
            7 => (0xa9d4, 0xa9dc),
            _ => return self.detail("launch: the registers of 8xx are not known".into()),
        };
        let get = |offset| self.state.registers.get(&offset).copied();
        let three = |offsets: [u32; 3]| offsets.into_iter().map(get).collect::<Option<Vec<_>>>();
        let local = get(range).map(|word| [2, 12, 22].map(|low| bits(word, low, low + 9) + 1));
        let offsets = three([range + 2, range + 4, range + 6]).filter(|all| all != &[0; 3]);
        let groups = groups.map(Vec::from).or_else(|| three([counts, counts + 1, counts + 2]));
        let sizes = [
            ("groups", groups),
            ("local size", local.map(Vec::from)),
            ("global size", three([range + 1, range + 3, range + 5])),
            ("offset", offsets),
        ];
        let show = |(name, size): (_, Option<Vec<_>>)| {
            size.map(|size| format!("{name} {}x{}x{}", size[0], size[1], size[2]))
        };
        let sizes: Vec<_> = sizes.into_iter().filter_map(show).collect();
        match sizes.is_empty() {
            true => self.detail("launch: its size was set in an earlier submission".into()),
            false => self.detail(format!("launch: {}", sizes.join(", "))),
        }
        self.compute_descriptors();
        self.shaders();
        self.state.loaded.clear();
    }

    fn compute_descriptors(&mut self) {
        let changed = std::mem::take(&mut self.state.changed);
        for (pointer, _) in pointers(self.generation).iter().zip(changed).filter(|pair| pair.1) {
            let &Pointer(descriptor, register, (counter, low, high)) = pointer;
            let address = self.state.address_in(register);
            let count = self.state.registers.get(&counter).map_or(1, |&n| bits(n, low, high));
            if address != 0 && count > self.state.loaded.get(&address).map_or(0, |units| *units) {
                self.detail(format!("compute {}s at {address:#x}", descriptor.name()));
                let words = count * descriptor.words(self.generation);
                let words = self.read(Span { address, words });
                self.descriptors(descriptor, 0, &words);
            }
        }
    }
}
