//! The first word of a packet.

use super::{Generation, bits};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub action: Action,
    /// The words that follow.
    pub count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Types 0 and 4: writes registers from this one on, or this one again and again.
    Write { first: u32, repeats: bool },
    /// Types 3 and 7.
    Opcode(u32),
    /// Type 2.
    Filler,
}

impl Header {
    /// The error says what is wrong with the word.
    pub fn parse(word: u32, generation: Generation) -> Result<Header, &'static str> {
        let field = |low, high| bits(word, low, high);
        let guarded = |low, high, parity, error| {
            let ones = field(low, high).count_ones() + field(parity, parity);
            if ones % 2 == 1 { Ok(field(low, high)) } else { Err(error) }
        };
        let (action, count) = match (generation.is_wide(), word >> 28) {
            _ if word == 0x8000_0000 => (Action::Filler, 0),
            (false, 0..=3) => {
                let action = Action::Write { first: field(0, 14), repeats: field(15, 15) == 1 };
                (action, field(16, 29) + 1)
            }
            (false, 12..) if word & 0x80fe == 0 => {
                (Action::Opcode(field(8, 15)), field(16, 29) + 1)
            }
            (true, 4) => {
                let first = guarded(8, 26, 27, "wrong parity of the register")?;
                let count = guarded(0, 6, 7, "wrong parity of the count")?;
                (Action::Write { first, repeats: false }, count)
            }
            (true, 7) if field(24, 27) == 0 => {
                let opcode = guarded(16, 22, 23, "wrong parity of the opcode")?;
                (Action::Opcode(opcode), guarded(0, 13, 15, "wrong parity of the count")?)
            }
            _ => return Err("not a header"),
        };
        Ok(Header { action, count: count as usize })
    }
}
