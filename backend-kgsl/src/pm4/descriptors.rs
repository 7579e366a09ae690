//! State loads, and the constants and descriptors that they hold.

use super::walk::{Decoder, Span};
use super::{Generation, bits, hex, join};

/// What a state load can hold, in units.
#[derive(Clone, Copy, PartialEq)]
pub enum Descriptor {
    Shader,
    Constant,
    Texture,
    Sampler,
    Image,
    UniformBuffer,
    /// A unit of this many words, whose meaning is not decoded.
    Other(u32),
}

impl Descriptor {
    pub fn name(self) -> &'static str {
        match self {
            Descriptor::Shader => "shader",
            Descriptor::Constant => "constant",
            Descriptor::Texture => "texture",
            Descriptor::Sampler => "sampler",
            Descriptor::Image => "image",
            Descriptor::UniformBuffer => "uniform buffer",
            Descriptor::Other(_) => "unit",
        }
    }

    pub fn words(self, generation: Generation) -> u32 {
        let by_generation = |words: [u32; 4]| words[usize::from(generation.0.clamp(3, 6) - 3)];
        match self {
            Descriptor::Shader => by_generation([8, 32, 32, 32]),
            Descriptor::Constant => by_generation([2, 4, 4, 4]),
            Descriptor::Texture | Descriptor::Image => by_generation([4, 8, 12, 16]),
            Descriptor::Sampler => by_generation([2, 2, 4, 4]),
            Descriptor::UniformBuffer => 2,
            Descriptor::Other(words) => words,
        }
    }
}

/// The stage and contents of a state block.
fn classify(generation: Generation, block: u32, kind: u32) -> (&'static str, Descriptor) {
    use Descriptor::*;
    if generation.0 <= 3 {
        let stage = ["VS", "VS", "FS", "FS", "VS", "GS", "FS", "CS"][block as usize & 7];
        let descriptor = match (block, kind) {
            (0 | 2, 0) => Sampler,
            (0 | 2, _) => Texture,
            (1 | 3, _) => Other(1),
            (_, 0) => Shader,
            _ => Constant,
        };
        return (stage, descriptor);
    }
    let stage = ["VS", "HS", "DS", "GS", "FS", "CS", "shared", "CS"][block as usize & 7];
    let descriptor = match (block, kind, generation.0 >= 6) {
        (0..=5, 0, _) => Sampler,
        (0..=5, 1, _) => Texture,
        (0..=13, 2, _) => UniformBuffer,
        (8..=13, 0, _) => Shader,
        (8..=13, 1, _) => Constant,
        (8.., 0 | 3, true) => Image,
        (14.., 0, false) => Other(4),
        _ => Other(2),
    };
    (stage, descriptor)
}

impl Decoder<'_> {
    pub(super) fn load_state(&mut self, payload: &[u32]) -> Option<()> {
        let generation = self.generation;
        let (&control, rest) = payload.split_first()?;
        let (pointer, inline) = self.address(rest)?;
        let (first, source, block) = match generation.0 {
            ..=3 => (bits(control, 0, 15), bits(control, 16, 18) / 2, bits(control, 19, 21)),
            _ => (bits(control, 0, 13), bits(control, 16, 17), bits(control, 18, 21)),
        };
        let kind = if generation.0 >= 6 { bits(control, 14, 15) } else { pointer as u32 & 3 };
        let (stage, descriptor) = classify(generation, block, kind);
        let units = control >> 22;
        let words = units * descriptor.words(generation);
        let address = match (source, generation.0) {
            (0, _) | (1, ..=5) => None,
            (1, _) => {
                let bases = if generation.0 == 6 { [0xbb20, 0xb9c0] } else { [0xab0a, 0xa9e8] };
                let set = bases[usize::from(stage == "CS")] + (pointer as u32 >> 28) * 2;
                Some((self.state.address_in(set) & !3).wrapping_add((pointer & 0xff_ffff) * 4))
            }
            (3, 6..) => {
                self.detail(format!("{stage} {}s from a uniform buffer", descriptor.name()));
                return Some(());
            }
            _ => Some(pointer & !3),
        };
        let plural = if descriptor == Descriptor::Shader { "" } else { "s" };
        let place = address.map_or("inline".into(), |address| format!("at {address:#x}"));
        self.detail(format!("{stage} {}{plural}, {words} dwords {place}", descriptor.name()));
        let contents = match address {
            Some(address) => {
                self.state.loaded.insert(address, units);
                self.read(Span { address, words })
            }
            None => inline.to_vec(),
        };
        match descriptor {
            Descriptor::Shader if address.is_some() => {}
            Descriptor::Shader => inline.chunks(8).for_each(|row| self.detail(hex(row))),
            Descriptor::Constant => {
                self.constants(first * descriptor.words(generation) / 4, &contents);
            }
            _ => self.descriptors(descriptor, first, &contents),
        }
        Some(())
    }

    /// Shows vectors of four, as bits and as floats, and leaves out those that are zero.
    pub(super) fn constants(&mut self, first: u32, words: &[u32]) {
        let float = |&word: &u32| format!("{:?}", f32::from_bits(word));
        let mut zeros = 0;
        for (index, vector) in (first..).zip(words.chunks(4)) {
            if vector.iter().all(|&word| word == 0) {
                zeros += 1;
                continue;
            }
            let floats = vector.iter().map(float).collect::<Vec<_>>().join(", ");
            self.detail(format!("c{index}: {}  ({floats})", hex(vector)));
        }
        if zeros != 0 {
            self.detail(format!("{zeros} vectors are zero"));
        }
    }

    pub(super) fn descriptors(&mut self, descriptor: Descriptor, first: u32, words: &[u32]) {
        let generation = self.generation;
        let len = descriptor.words(generation) as usize;
        for (index, words) in (first..).zip(words.chunks(len)) {
            let meaning = match descriptor {
                _ if words.len() < len => None,
                Descriptor::Texture | Descriptor::Image => Some(texture(generation, words)),
                Descriptor::Sampler => Some(sampler(generation, words)),
                Descriptor::UniformBuffer => {
                    Some(format!("at {:#x}", join(words[0], bits(words[1], 0, 16))))
                }
                _ => None,
            };
            let meaning = meaning.map(|text| text + "  ").unwrap_or_default();
            self.detail(format!("{} {index}: {meaning}[{}]", descriptor.name(), hex(words)));
        }
    }
}

fn texture(generation: Generation, words: &[u32]) -> String {
    let field = |word: usize, low, high| bits(words[word], low, high);
    let (kind, format, width, height, pitch) = match generation.0 {
        ..=3 => (field(0, 30, 31), field(0, 22, 28), field(1, 14, 27), field(1, 0, 13), (12, 29)),
        4 => (field(0, 29, 31), field(0, 22, 28), field(1, 15, 29), field(1, 0, 14), (9, 29)),
        _ => (field(2, 29, 31), field(0, 22, 29), field(1, 0, 14), field(1, 15, 29), (7, 28)),
    };
    let kind = ["1D", "2D", "cube", "3D", "buffer"].get(kind as usize).unwrap_or(&"?");
    let swizzle: String = [4, 7, 10, 13]
        .map(|low| b"xyzw01??"[field(0, low, low + 2) as usize] as char)
        .iter()
        .collect();
    let pitch = field(2, pitch.0, pitch.1);
    let text = format!("{kind} {width}x{height}, format {format:#x} {swizzle}, pitch {pitch}");
    match generation.0 {
        ..=3 => text,
        4 => format!("{text}, at {:#x}", words[4] & !0x1f),
        _ => format!("{text}, at {:#x}", join(words[4] & !0x1f, field(5, 0, 16))),
    }
}

fn sampler(generation: Generation, words: &[u32]) -> String {
    let (modes, unnormalised) = match generation.0 {
        ..=3 => (words[0] >> 1, words[0] >> 31),
        _ => (words[0], bits(words[1], 5, 5)),
    };
    let filter =
        |low: u32| ["nearest", "linear", "anisotropic", "cubic"][(modes >> low & 3) as usize];
    let wraps = ["repeat", "clamp-to-edge", "mirror", "clamp-to-border", "mirror-clamp"];
    let wrap = |low: u32| *wraps.get((modes >> low & 7) as usize).unwrap_or(&"?");
    let coordinates = if unnormalised == 1 { "unnormalised" } else { "normalised" };
    let (filters, wraps) = ([1, 3].map(filter).join("/"), [5, 8, 11].map(wrap).join("/"));
    format!("filter {filters}, wrap {wraps}, {coordinates}")
}
