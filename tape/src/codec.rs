//! Compression of chunk payloads.

use gputape_core::chunk::{ChunkHeader, ChunkKind, Codec};

use crate::deltas;

/// LZ4 cannot expand a byte further than this.
const MAX_RATIO: usize = 256;

/// The most that a chunk may unpack to. A longer payload is written uncompressed.
pub fn max_raw_len(kind: ChunkKind) -> usize {
    if kind == ChunkKind::INDEX { crate::file::MAX_INDEX_LEN } else { 1 << 20 }
}

/// Compresses `raw` into `scratch`, which is kept between calls.
pub fn compress<'a>(raw: &[u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    let most = lz4_flex::block::get_maximum_output_size(raw.len());
    if scratch.len() < most {
        scratch.resize(most, 0);
    }
    let len = lz4_flex::block::compress_into(raw, scratch).expect("the buffer fits any output");
    &scratch[..len]
}

/// A chunk's payload as it was before compression, or `None` if it is not valid.
pub fn decompress(header: &ChunkHeader, stored: Vec<u8>) -> Option<Vec<u8>> {
    let lz4 = || {
        let most = max_raw_len(header.kind).min(stored.len() * MAX_RATIO);
        let len = Some(header.raw_len as usize).filter(|&len| len <= most)?;
        lz4_flex::block::decompress(&stored, len).ok().filter(|raw| raw.len() == len)
    };
    match header.codec {
        Codec::NONE => Some(stored),
        Codec::LZ4 => lz4(),
        Codec::DELTAS_LZ4 => deltas::decode(&lz4()?, deltas::MAX_LEN),
        _ => None,
    }
}
