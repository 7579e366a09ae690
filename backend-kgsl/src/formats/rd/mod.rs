//! freedreno's `.rd` files: a run of sections, each an id, a length and a payload.

mod read;
mod write;

pub use read::{import, recognise};
pub use write::write;

const TEST: u32 = 1;
const CMD: u32 = 2;
const GPUADDR: u32 = 3;
const CMDSTREAM_ADDR: u32 = 6;
const VERT_SHADER: u32 = 10;
const FRAG_SHADER: u32 = 11;
const BUFFER_CONTENTS: u32 = 12;
const GPU_ID: u32 = 13;
const CHIP_ID: u32 = 14;
/// The highest id that Mesa 25 has.
const LAST: u32 = 17;

/// A header of two of these has no payload.
const MARKER: u32 = u32::MAX;
/// No payload is this long.
const TOO_LONG: u32 = 1 << 31;
