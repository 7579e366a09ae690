//! Makes inputs that are nearly right. The fuzz targets use this file too.

use fastrand::Rng;
use gputape_core::builtin;
use gputape_core::chunk::{self, ChunkHeader, ChunkKind, Codec, FileHeader};
use gputape_core::content::{self, BLOCK_LEN, FANOUT, Hash};
use gputape_core::record::{self, Phase, Records, Stamp, Value};
use gputape_tape::Schema;
use zerocopy::IntoBytes;

/// Some other way to change bytes, such as the fuzzer's own.
pub type Scramble<'a> = &'a mut dyn FnMut(&mut Rng, &mut Vec<u8>);

/// A tape with its checksums and compression taken off.
pub struct Chunks(pub Vec<(ChunkHeader, Vec<u8>)>);

impl Chunks {
    /// Those that are intact, up to the first that is not, less the index and the end.
    pub fn of(tape: &[u8]) -> Chunks {
        let (mut rest, mut chunks) = (tape.get(size_of::<FileHeader>()..), Vec::new());
        while let Some((bytes, mut header)) = rest.zip(rest.and_then(ChunkHeader::parse)) {
            let stored = bytes[size_of::<ChunkHeader>()..].get(..header.stored_len());
            let payload = stored.and_then(|it| gputape_tape::decompress(&header, it.to_vec()));
            let Some(payload) = payload else { break };
            rest = bytes.get(header.total_len()..);
            header.codec = Codec::NONE;
            if ![ChunkKind::INDEX, ChunkKind::END].contains(&header.kind) {
                chunks.push((header, payload));
            }
        }
        Chunks(chunks)
    }

    /// A finished tape whose checksums are all right.
    pub fn sealed(&self) -> Vec<u8> {
        let mut tape = FileHeader::new(0).as_bytes().to_vec();
        let end = (ChunkHeader::new(ChunkKind::END), Vec::new());
        for (header, payload) in self.0.iter().chain([&end]) {
            tape.extend(sealed(*header, payload));
        }
        tape
    }

    pub fn of_kind(&self, kind: ChunkKind) -> impl Iterator<Item = &(ChunkHeader, Vec<u8>)> {
        self.0.iter().filter(move |chunk| chunk.0.kind == kind)
    }

    /// The tape, with each record's [words](split) as `change` leaves them. That also gets its kind's name.
    pub fn edited(mut self, mut change: impl FnMut(&str, &mut Vec<u64>)) -> Vec<u8> {
        let schema = Schema::parse(&self.of_kind(ChunkKind::SCHEMA).next().unwrap().1);
        for (_, payload) in self.0.iter_mut().filter(|chunk| chunk.0.kind == ChunkKind::RECORDS) {
            let mut records = split(payload);
            records.iter_mut().for_each(|it| change(schema.kind((it[0] >> 32) as u16).name, it));
            *payload = join(records);
        }
        self.sealed()
    }

    /// Its blocks and records as a ring would hold them, behind that ring's head and tail.
    pub fn as_ring(&self) -> Vec<u8> {
        let mut records = Vec::new();
        for (header, block) in self.of_kind(ChunkKind::BLOCK) {
            let values: [Value; 2] = [header.key.as_bytes().into(), block[..].into()];
            let mut bytes = vec![0; record::encoded_len(&values)];
            record::encode(&mut bytes, builtin::BLOCK.id, Phase::Note, Stamp::default(), &values);
            records.extend(bytes);
        }
        records.extend(self.of_kind(ChunkKind::RECORDS).flat_map(|chunk| &chunk.1));
        [[records.len() as u32, 0].as_bytes(), &records].concat()
    }

    /// Adds the few blocks that stand for `len` bytes of `byte`, and returns the hash of those.
    pub fn repeat(&mut self, byte: u8, len: u64) -> Hash {
        let block = match content::part_len(len) {
            None => vec![byte; len as usize],
            Some(part) => {
                let mut hashes = vec![self.repeat(byte, part); (len / part) as usize];
                hashes.extend((!len.is_multiple_of(part)).then(|| self.repeat(byte, len % part)));
                hashes.as_bytes().to_vec()
            }
        };
        let mut header = ChunkHeader::new(ChunkKind::BLOCK);
        header.key = Hash::of(&block).0;
        if !self.of_kind(ChunkKind::BLOCK).any(|known| known.0.key == header.key) {
            self.0.push((header, block));
        }
        Hash(header.key)
    }
}

pub fn sealed(header: ChunkHeader, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let sink = &mut |piece: &[u8]| std::io::Write::write_all(&mut bytes, piece);
    chunk::write(header, payload, sink).expect("memory can be written");
    bytes
}

/// A number at which code tends to go wrong, or one near `old`.
fn edge(rng: &mut Rng, old: u64) -> u64 {
    match rng.u8(..7) {
        0 => 0,
        1 => rng.u64(..20),
        2 => u64::MAX - rng.u64(..4),
        3 => old.wrapping_add_signed(rng.i64(-16..=16)),
        4 => old ^ 1 << rng.u32(..64),
        5 => old << rng.u32(..40),
        _ => (1u64 << rng.u32(..64)).wrapping_add_signed(rng.i64(-1..=1)),
    }
}

/// Changes, cuts, removes or repeats a few bytes.
pub fn bytes(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let (at, len) = (rng.usize(..=bytes.len()), 1 << rng.u32(..4));
    let part = at / len * len..bytes.len().min(at / len * len + len);
    match rng.u8(..12) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(part)),
        2 => drop(bytes.splice(at..at, bytes[rng.usize(..=at)..at].to_vec())),
        3 => bytes[part].fill_with(|| *rng.choice(b"\0\n '\"()[],.=+-*/e9\xff").unwrap()),
        _ => {
            let mut old = 0u64;
            old.as_mut_bytes()[..part.len()].copy_from_slice(&bytes[part.clone()]);
            bytes[part.clone()].copy_from_slice(&edge(rng, old).as_bytes()[..part.len()]);
        }
    }
}

/// Changes a tape in a few places, and mostly in ways that no checksum shows.
pub fn tape(rng: &mut Rng, tape: &[u8], scramble: Scramble) -> Vec<u8> {
    let mut chunks = Chunks::of(tape);
    for _ in 0..1 << rng.u32(..3) {
        let kind = match rng.u8(..200) {
            0 => ChunkKind::SCHEMA,
            1..8 => ChunkKind::FACTS,
            8..32 => ChunkKind::BLOCK,
            _ => ChunkKind::RECORDS,
        };
        // Longer chunks have more to get wrong.
        let candidates = (0..chunks.0.len()).filter(|&at| chunks.0[at].0.kind == kind);
        let candidates: Vec<_> = candidates.collect();
        let some = [(); 3].map(|()| rng.choice(&candidates).copied());
        let Some(at) = some.into_iter().flatten().max_by_key(|&at| chunks.0[at].1.len()) else {
            continue;
        };
        let (mut header, mut payload) = chunks.0[at].clone();
        match rng.u8(..60) {
            0 => header.key = header.key.map(|word| edge(rng, word)),
            1 => header.ticket = edge(rng, header.ticket),
            2 => header.lane = rng.u32(..4),
            3 => chunks.0.push((header, payload.clone())),
            4 => header.kind = ChunkKind::LANE,
            5 => header.codec = [Codec::LZ4, Codec::DELTAS_LZ4][rng.usize(..2)],
            6..10 if kind == ChunkKind::RECORDS => as_differences(rng, &mut header, &mut payload),
            _ if [ChunkKind::SCHEMA, ChunkKind::BLOCK].contains(&kind) => {
                scramble(rng, &mut payload)
            }
            _ => payload = records(rng, &payload, &mut chunks, scramble),
        }
        chunks.0[at] = (header, payload);
    }
    let mut tape = chunks.sealed();
    if rng.u8(..30) == 0 {
        bytes(rng, &mut tape);
    }
    tape
}

/// Packs records as a recorder does, but damages them between its two steps.
fn as_differences(rng: &mut Rng, header: &mut ChunkHeader, payload: &mut Vec<u8>) {
    let records: Vec<_> = split(payload).into_iter().map(|record| join(vec![record])).collect();
    let mut encoder = gputape_tape::deltas::Encoder::default();
    records.iter().for_each(|record| encoder.push(record));
    let mut raw = encoder.finish();
    bytes(rng, &mut raw);
    (header.codec, header.raw_len) = (Codec::DELTAS_LZ4, raw.len() as u32);
    *payload = gputape_tape::compress(&raw, &mut Vec::new()).to_vec();
}

/// Each record as words: its length, kind and phase, its ticket, its time, and then its values.
fn split(payload: &[u8]) -> Vec<Vec<u64>> {
    let words = |record: record::Record| {
        let prefix = u64::from(record.kind) << 32 | (record.phase as u64) << 48;
        let values = record.payload.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        [prefix, record.stamp.ticket, record.stamp.time].into_iter().chain(values).collect()
    };
    Records::new(payload).flatten().map(words).collect()
}

fn join(mut records: Vec<Vec<u64>>) -> Vec<u8> {
    for record in &mut records {
        record[0] = record[0] >> 32 << 32 | size_of_val(&record[..]) as u64;
    }
    records.concat().as_bytes().to_vec()
}

fn records(rng: &mut Rng, payload: &[u8], chunks: &mut Chunks, scramble: Scramble) -> Vec<u8> {
    const LEN: u64 = (1 << 56) - 1;
    let mut all = split(payload);
    if all.is_empty() {
        return Vec::new();
    }
    let [at, other] = [(); 2].map(|()| rng.usize(..all.len()));
    let (other, len) = (all[other].clone(), all[at].len());
    let (record, index) = (&mut all[at], rng.usize(if len > 3 { 3..len } else { 1..len }));
    let data = (3..len).filter(|&index| (1..=5).contains(&(record[index] >> 56)));
    match (rng.u8(..24), rng.choice(data.collect::<Vec<_>>())) {
        (0, _) => drop(all.remove(at)),
        (1, _) => drop(all.drain(at..all.len().min(at + 2))),
        (2, _) => all.insert(at, other),
        (3, _) => record[0] = other[0],
        (4, _) => record[1] = edge(rng, record[1]),
        (5, _) => record[2] = edge(rng, record[2]),
        (6..10, _) => record[index] = other[rng.usize(1..other.len())],
        (10, Some(at)) => record[at] = record[at] & !LEN | edge(rng, record[at] & LEN) & LEN,
        // Other contents: few, many, or more than any limit.
        (11, Some(at)) => {
            let words = match record[at] >> 56 {
                1 => (record[at] & LEN).div_ceil(8) as usize,
                2 | 3 => 2,
                _ => 0,
            };
            let sizes = [8, 24, BLOCK_LEN + 8, BLOCK_LEN * FANOUT + 8, 1 << 40, 1 << 50];
            let size = sizes[rng.usize(..sizes.len())] as u64;
            let Hash([low, high]) = chunks.repeat(rng.u8(..2), size);
            record.splice(at..len.min(at + 1 + words), [rng.u64(2..4) << 56 | size, low, high]);
        }
        (12..16, _) => {
            let mut values = record[3..].as_bytes().to_vec();
            scramble(rng, &mut values);
            record.splice(3.., values.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
        }
        _ => record[index] = edge(rng, record[index]),
    }
    join(all)
}
