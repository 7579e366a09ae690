//! Seeded property tests of records, chunks, schemas, contents and the ring.

use std::collections::{HashMap, VecDeque};

use gputape_core::chunk::{self, ChunkHeader, ChunkKind};
use gputape_core::content::{self, BLOCK_LEN, Builder, FANOUT, Hash};
use gputape_core::record::{self, Data, Phase, Records, Stamp, Value, Values, Words};
use gputape_core::ring::{self, PushError};
use gputape_core::schema::{Field, Format, Kind, Line};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn value(tag: u8, word: u64, bytes: &[u8]) -> Value<'_> {
    let (len, hash) = (word >> 8, Hash([word, !word]));
    match tag % 7 {
        0 => Value::Word(word),
        1 => Data::Null.into(),
        2 => bytes.into(),
        3 => Data::Stored(len, hash).into(),
        4 => Data::Digest(len, hash).into(),
        5 => Data::Omitted(len).into(),
        _ => Data::Unreadable(len).into(),
    }
}

fn chunk_of(payload: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut sink = |bytes: &[u8]| std::io::Write::write_all(&mut file, bytes);
    chunk::write(ChunkHeader::new(ChunkKind::FACTS), payload, &mut sink).unwrap();
    file
}

fn intact(file: &[u8]) -> bool {
    let payload = &file[size_of::<ChunkHeader>()..];
    ChunkHeader::parse(file).is_some_and(|header| header.matches(&payload[..header.stored_len()]))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn records_round_trip(
        kind in 1u16..,
        (ticket, time) in any::<(u64, u64)>(),
        fields in vec((any::<u8>(), any::<u64>(), vec(any::<u8>(), 0..40)), 0..12),
    ) {
        let values: Vec<_> = fields.iter().map(|(tag, word, bytes)| value(*tag, *word, bytes)).collect();
        let stamp = Stamp { ticket, time };
        let mut bytes = vec![0xee; record::encoded_len(&values[..])];
        record::encode(&mut bytes, kind, Phase::Exit, stamp, &values[..]);

        let records: Vec<_> = Records::new(&bytes).map(Result::unwrap).collect();
        prop_assert_eq!(records.len(), 1);
        prop_assert_eq!((records[0].kind, records[0].phase, records[0].stamp), (kind, Phase::Exit, stamp));
        let mut reader = Values::new(records[0].payload);
        for value in &values {
            let read = match value {
                Value::Word(_) => Value::Word(reader.word().unwrap()),
                Value::Data(_) => Value::Data(reader.data().unwrap()),
            };
            prop_assert_eq!(&read, value);
        }
        prop_assert!(reader.rest().is_empty());
    }

    #[test]
    fn short_data_is_inline_data(bytes in vec(any::<u8>(), 1..=8)) {
        let (mut as_words, mut as_value) = ([0xee; 40], [0xdd; 40]);
        record::encode(&mut as_words, 9, Phase::Note, Stamp::default(), &Words(record::short_data(&bytes).unwrap()));
        record::encode(&mut as_value, 9, Phase::Note, Stamp::default(), &[Value::from(&bytes[..])]);
        prop_assert_eq!(as_words, as_value);
    }

    #[test]
    fn any_bytes_give_records_within_them(bytes in vec(prop_oneof![Just(0u8), Just(32), any::<u8>()], 0..200)) {
        let mut covered = 0;
        for record in Records::new(&bytes).flatten() {
            covered += record::HEADER_LEN + record.payload.len();
            let mut values = Values::new(record.payload);
            while values.data().is_ok() {}
        }
        prop_assert!(covered <= bytes.len());
    }

    #[test]
    fn a_chunk_notices_any_flipped_bit(payload in vec(any::<u8>(), 0..100), bit in any::<usize>()) {
        let mut file = chunk_of(&payload);
        prop_assert!(intact(&file));
        prop_assert_eq!(ChunkHeader::parse(&file).unwrap().total_len(), file.len());
        let bit = bit % ((size_of::<ChunkHeader>() + payload.len()) * 8);
        file[bit / 8] ^= 1 << (bit % 8);
        prop_assert!(!intact(&file));
    }

    #[test]
    fn the_ring_is_a_queue(steps in vec(prop::option::weighted(0.7, vec(any::<u8>(), 0..260)), 0..80)) {
        let mut memory = [0u64; (ring::HEADER_LEN + 512) / 8];
        let (mut producer, mut consumer) = ring::split(&mut memory).unwrap();
        let mut queue = VecDeque::new();
        for step in steps.iter().chain([&None, &None]) {
            let Some(bytes) = step else {
                let span = consumer.read();
                for record in Records::new(span) {
                    let data = Values::new(record.unwrap().payload).data().unwrap();
                    prop_assert_eq!(Some(data), queue.pop_front());
                }
                consumer.release(span.len());
                continue;
            };
            match producer.push(9, Phase::Note, Stamp::default(), &[Value::from(&bytes[..])]) {
                Ok(()) => queue.push_back(Data::Inline(bytes)),
                Err(PushError::Full) => prop_assert!(consumer.waiting() > 0),
                Err(_) => prop_assert!(bytes.len() > 256 - 32),
            }
        }
        prop_assert!(queue.is_empty());
    }

    #[test]
    fn schemas_round_trip(id in any::<u16>(), name in "[a-zA-Z_.]{1,12}", size in 1u32.., pick in 0usize..11) {
        use Format::*;
        let of = name.as_str();
        let formats = [Unsigned, Signed, Hex, Float, Bool, Text, Bytes, Handle(of), Enum(of), Flags(of), Struct(of)];
        let (entry, exit) = (Field::word(of, formats[pick]), Field::array(of, size, formats[pick]));
        let text = Kind::call(id, of, &[entry], &[exit]).to_string();
        let lines: Vec<_> = text.lines().filter_map(Line::parse).collect();
        prop_assert_eq!(lines, [Line::Call(id, of), Line::In(entry), Line::Out(exit)]);
    }
}

/// Names each leaf after its place, so that trees of any size need no memory.
#[derive(Default)]
struct Tree {
    covered: u64,
    lists: HashMap<Hash, usize>,
}

impl Builder for Tree {
    fn leaf(&mut self, offset: u64, len: usize) -> Hash {
        assert_eq!((offset, offset % BLOCK_LEN as u64), (self.covered, 0));
        self.covered += len as u64;
        Hash([offset, len as u64])
    }

    fn list(&mut self, hash: Hash, block: &[u8]) {
        self.lists.insert(hash, block.len() / size_of::<Hash>());
    }
}

#[test]
fn a_tree_covers_its_contents_once_at_each_boundary() {
    let (block, list) = (BLOCK_LEN as u64, (BLOCK_LEN * FANOUT) as u64);
    for (len, parts) in
        [(0, 0), (block, 0), (block + 1, 2), (list, 256), (list + 1, 2), (5 << 30, 2)]
    {
        let mut tree = Tree::default();
        let root = content::build(len, &mut tree);
        assert_eq!(tree.covered, len);
        assert_eq!(tree.lists.get(&root).copied().unwrap_or(0), parts, "{len} bytes");
    }
}

#[test]
fn a_failed_drain_keeps_the_records() {
    let mut memory = [0u64; 64];
    let (mut producer, mut consumer) = ring::split(&mut memory).unwrap();
    producer.push(9, Phase::Note, Stamp::default(), &Words([])).unwrap();
    assert_eq!(chunk::drain(&mut consumer, 0, &mut |_| Err("full")), Err("full"));
    assert_eq!(consumer.waiting(), record::HEADER_LEN);
}
