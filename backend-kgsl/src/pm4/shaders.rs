//! Disassembles the shaders that a draw or a launch runs, on Adreno 6xx and 7xx.

use super::walk::{Decoder, Span};

/// Each stage's name, the register with its shader's address, and the one with its length.
const STAGES: [(&str, u32, u32); 6] = [
    ("VS", 0xa81c, 0xa824),
    ("HS", 0xa834, 0xa83c),
    ("DS", 0xa85c, 0xa864),
    ("GS", 0xa88d, 0xa895),
    ("FS", 0xa983, 0xab05),
    ("CS", 0xa9b4, 0xa9bc),
];

/// The dwords in a unit of that length.
const UNIT: u32 = 32;

/// A shader's instructions, without the zeros that pad its end.
pub fn listing(code: &[u8], generation: u32) -> impl Iterator<Item = String> {
    let len =
        code.as_chunks::<8>().0.iter().rposition(|word| *word != [0; 8]).map_or(0, |last| last + 1);
    gputape_ir3::listing(code, generation).take(len).map(|line| line.to_string())
}

impl Decoder<'_> {
    /// Shows the shader of each stage that has been given one since the last call.
    pub(super) fn shaders(&mut self) {
        if !matches!(self.generation.0, 6 | 7) {
            return;
        }
        for (stage, base, length) in STAGES {
            let Some(address) = self.state.take_address(base).filter(|&address| address != 0)
            else {
                continue;
            };
            let span = Span { address, words: self.state.get(length).saturating_mul(UNIT) };
            let heading =
                format!("{stage} shader at {address:#x}, {} instructions", span.words / 2);
            if !self.state.shaders.insert(span) {
                self.detail(heading + ", as above");
                continue;
            }
            self.detail(heading);
            let code = Vec::from_iter(self.read(span).into_iter().flat_map(u32::to_le_bytes));
            let lines = listing(&code, self.generation.number());
            self.indented(|decoder| lines.for_each(|line| decoder.detail(line)));
        }
    }
}
