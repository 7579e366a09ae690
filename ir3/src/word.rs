//! The bits of one instruction.

#[derive(Clone, Copy)]
pub struct Word {
    pub bits: u64,
    pub generation: u32,
}

impl Word {
    /// Bits `low` to `high`, which are at most 32.
    pub fn field(self, low: u32, high: u32) -> u32 {
        (self.bits >> low & u64::MAX >> (63 - (high - low))) as u32
    }

    pub fn signed(self, low: u32, high: u32) -> i32 {
        ((self.bits << (63 - high)) as i64 >> (63 - (high - low))) as i32
    }

    pub fn bit(self, at: u32) -> bool {
        self.bits >> at & 1 == 1
    }

    /// The bits from `low` up, as a word of their own.
    pub fn from(self, low: u32) -> Word {
        Word { bits: self.bits >> low, ..self }
    }

    /// The texts whose bits are set, joined.
    pub fn texts(self, texts: &[(u32, &str)]) -> String {
        texts.iter().filter(|(at, _)| self.bit(*at)).map(|(_, text)| *text).collect()
    }
}
