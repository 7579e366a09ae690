//! What the probe knows of each block of memory.

use std::collections::HashMap;
use std::ops::Range;

use gputape_engine::work::Floats;
use gputape_engine::{Element, Stepper, Stop, Work};

use super::origins::{Label, NONE};

/// Labels are kept for each word of this many bytes.
pub const WORD: usize = 4;

pub struct Memory {
    sizes: HashMap<usize, u64>,
    /// A block that kernels only read has none, until something has to be traced through it.
    pub shadows: HashMap<usize, Shadow>,
    notes: HashMap<usize, Notes>,
}

/// A copy of a block, as it is between two steps.
pub struct Shadow {
    /// The main run's bytes, between two guard zones of this size.
    pub frame: Vec<u8>,
    pub guard: usize,
    /// The twin's, with no guard zones. It is empty if there is no twin.
    pub twin: Vec<u8>,
    /// Where each NaN and infinity was made, and each value that differs in the twin.
    pub bad: Labels,
    pub taint: Labels,
    /// Which launch copied each unwritten word here. It only counts while the word looks unwritten.
    pub copied: Labels,
}

/// A step, and one of its operands.
pub type Use = (usize, usize);

/// What steps have done with a block.
#[derive(Clone, Copy, Default)]
pub struct Notes {
    /// Its type when a kernel last gave it one, and whether that has padding.
    pub element: Option<(Element, bool)>,
    /// Its floats when a kernel last said where those are.
    pub numbers: Option<Floats>,
    /// The last step that changed it other than as floats, and the first launch to take it as floats since.
    pub giver: Option<Use>,
    pub taker: Option<Use>,
    /// The last launch that changed it.
    pub writer: Option<Use>,
    /// The last launch that had it as an output.
    pub user: Option<Use>,
    /// Whether a kernel with atomics may have appended to it, or to the memory of which it is a copy.
    pub is_list: bool,
}

/// It takes no memory until it has a label.
#[derive(Default)]
pub struct Labels(Vec<Label>);

impl Memory {
    pub fn of(work: &dyn Work) -> Memory {
        let mut sizes = HashMap::new();
        for operand in work.steps().flat_map(|(_, step)| step.operands) {
            let size = sizes.entry(operand.block).or_default();
            *size = operand.span.end.max(*size);
        }
        Memory { sizes, shadows: HashMap::new(), notes: HashMap::new() }
    }

    /// Gives a block a shadow, unless it has one.
    pub fn load(
        &mut self,
        block: usize,
        main: &mut dyn Stepper,
        twin: &mut Option<Box<dyn Stepper>>,
    ) -> Result<(), Stop> {
        if !self.shadows.contains_key(&block) {
            let (size, guard) = (self.sizes[&block], main.guard(block));
            let frame = main.read_block(block, 0..size + 2 * guard)?;
            let twin = twin.as_mut().map(|twin| twin.read_block(block, guard..guard + size));
            let (twin, (bad, taint, copied)) =
                (twin.transpose()?.unwrap_or_default(), Default::default());
            self.shadows
                .insert(block, Shadow { frame, guard: guard as usize, twin, bad, taint, copied });
        }
        Ok(())
    }

    pub fn shadow(&mut self, block: usize) -> &mut Shadow {
        self.shadows.get_mut(&block).expect("it has been loaded")
    }

    pub fn notes(&mut self, block: usize) -> &mut Notes {
        self.notes.entry(block).or_default()
    }

    pub fn forget(&mut self, block: usize) {
        self.shadows.remove(&block);
        self.notes.remove(&block);
    }
}

impl Shadow {
    /// The main run's bytes.
    pub fn main(&self) -> &[u8] {
        &self.frame[self.guard..self.frame.len() - self.guard]
    }
}

impl Notes {
    pub fn uploaded_by(&mut self, step: usize) {
        (self.giver, self.taker) = (Some((step, 0)), None);
    }
}

impl Labels {
    pub fn at(&self, byte: usize) -> Label {
        self.0.get(byte / WORD).copied().unwrap_or(NONE)
    }

    pub fn set(&mut self, byte: usize, label: Label) {
        if byte / WORD >= self.0.len() {
            self.0.resize(byte / WORD + 1, NONE);
        }
        self.0[byte / WORD] = label;
    }

    fn words(&self, bytes: Range<usize>) -> Range<usize> {
        (bytes.start / WORD).min(self.0.len())..bytes.end.div_ceil(WORD).min(self.0.len())
    }

    pub fn clear(&mut self, bytes: Range<usize>) {
        let words = self.words(bytes);
        self.0[words].fill(NONE);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each word that has a label, by its first byte.
    pub fn within(&self, bytes: Range<usize>) -> impl Iterator<Item = (usize, Label)> + '_ {
        let labels = self.words(bytes).map(|word| (word * WORD, self.0[word]));
        labels.filter(|(_, label)| *label != NONE)
    }
}

/// The pieces of `unit` bytes in which two slices of one length differ. `unit` divides 256.
pub fn unlike<'a>(
    one: &'a [u8],
    other: &'a [u8],
    unit: usize,
) -> impl Iterator<Item = Range<usize>> + 'a {
    const STRIDE: usize = 256;
    let pieces = |all: Range<usize>, size: usize| {
        all.clone().step_by(size).map(move |start| start..all.end.min(start + size))
    };
    let differs = move |at: &Range<usize>| one[at.clone()] != other[at.clone()];
    let len = if one == other { 0 } else { one.len() };
    pieces(0..len, STRIDE).filter(differs).flat_map(move |at| pieces(at, unit)).filter(differs)
}
