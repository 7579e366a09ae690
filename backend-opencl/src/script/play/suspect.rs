//! Follows a wrong result through more runs, to see which parts of it stay wrong.

use std::collections::HashMap;

use gputape_core::content::Hash;

use crate::api::ask::number;

#[derive(Clone)]
pub struct Suspect {
    pub times: u64,
    /// The size of its parts: that of an element if the tape has the bytes, and else of a block.
    pub part_len: usize,
    /// Those that were wrong when it was first seen.
    pub parts: Vec<Part>,
    by_fill: HashMap<u8, Hash>,
    /// Whether it has changed between two runs that were alike.
    pub races: bool,
}

#[derive(Clone, Copy)]
pub struct Part {
    pub index: u32,
    pub value: u64,
    /// Whether it has had that value every time.
    pub is_steady: bool,
}

fn value(bytes: &[u8], part_len: usize, index: u32) -> u64 {
    let part = bytes.chunks(part_len).nth(index as usize).unwrap_or_default();
    if part_len <= 8 { number(part) } else { Hash::of(part).0[0] }
}

impl Suspect {
    pub fn new(bytes: &[u8], part_len: usize, wrong: impl Iterator<Item = u32>) -> Suspect {
        let part = |index| Part { index, value: value(bytes, part_len, index), is_steady: true };
        Suspect {
            times: 0,
            part_len,
            parts: wrong.map(part).collect(),
            by_fill: HashMap::new(),
            races: false,
        }
    }

    /// Takes in a run whose new memory held `fill`.
    pub fn see(&mut self, bytes: &[u8], fill: u8) {
        for part in self.parts.iter_mut().filter(|part| part.is_steady) {
            part.is_steady = value(bytes, self.part_len, part.index) == part.value;
        }
        let hash = Hash::of(bytes);
        self.races |= self.by_fill.insert(fill, hash).is_some_and(|before| before != hash);
    }

    pub fn steady(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.is_steady && !self.races)
    }

    pub fn is_unstable(&self) -> bool {
        self.steady().next().is_none()
    }

    /// The parts that are steady in `original` have no excuse here.
    pub fn hold_to(&mut self, original: &Suspect) {
        if !original.is_unstable() {
            self.races = false;
            self.parts
                .iter_mut()
                .zip(&original.parts)
                .for_each(|(own, theirs)| own.is_steady = theirs.is_steady);
        }
    }
}
