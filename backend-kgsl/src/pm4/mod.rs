//! Decodes PM4, the command stream of Adreno 2xx to 7xx.

mod compute_registers;
mod descriptors;
mod header;
mod names;
mod payloads;
mod registers;
mod shaders;
mod state;
#[cfg(test)]
mod tests;
mod walk;
mod xml;

pub(crate) use header::{Action, Header};
pub use registers::Registers;
pub use shaders::listing;
pub use walk::Decoder;

/// 2 for Adreno 2xx, and so on up to 8, whose packets are decoded and whose names are not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(u8);

impl Generation {
    /// Those that have names.
    pub const ALL: [Generation; 6] = [Self(2), Self(3), Self(4), Self(5), Self(6), Self(7)];

    /// The nearest one that is known.
    pub fn new(number: u32) -> Self {
        Generation(number.clamp(2, 8) as u8)
    }

    pub fn number(self) -> u32 {
        self.0.into()
    }

    /// A guess from a stream's first word, for a file that does not name its GPU.
    pub fn of_header(word: u32) -> Self {
        Generation(if matches!(word >> 28, 4 | 7) { 6 } else { 3 })
    }

    /// Whether it has packets of types 4 and 7, and 64-bit addresses.
    fn is_wide(self) -> bool {
        self.0 >= 5
    }
}

/// Gives the bytes of GPU memory at an address: as many as are asked for, or as there are.
pub type Memory<'a> = dyn FnMut(u64, usize) -> Vec<u8> + 'a;

/// Bits `low` to `high` of a word.
pub(crate) fn bits(word: u32, low: u32, high: u32) -> u32 {
    word >> low & u32::MAX >> (31 - (high - low))
}

pub(crate) fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn hex(words: &[u32]) -> String {
    words.iter().map(|word| format!("{word:08x}")).collect::<Vec<_>>().join(" ")
}
