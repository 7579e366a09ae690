use gputape_core::builtin;
use gputape_core::chunk::ChunkHeader;
use gputape_core::flight::FlightRecorder;
use gputape_core::record::{Data, Phase, Records, Stamp, Value, Values};
use proptest::prelude::*;

proptest! {
    /// Each record reaches the tape in order or is counted there, whatever the sizes, and whenever
    /// the ring is drained or the sink refuses.
    #[test]
    fn the_newest_are_kept_and_the_rest_are_counted(steps in prop::collection::vec((0..97usize, 0..12u8), 1..120)) {
        let mut memory = [0u64; 64];
        let mut ring = FlightRecorder::new(&mut memory).unwrap();
        let mut tape = Vec::new();
        let mut sink = |bytes: &[u8]| {
            tape.extend_from_slice(bytes);
            Ok::<_, ()>(())
        };
        for (ticket, &(len, then)) in (0..).zip(&steps) {
            let payload = [Value::from(&[7; 96][..len])];
            ring.push(0x8000, Phase::Note, Stamp { ticket, time: 0 }, &payload).unwrap();
            prop_assert_eq!(ring.records().last().unwrap().stamp.ticket, ticket);
            match then {
                0 => ring.drain(0, &mut sink).unwrap(),
                1 => ring.drain(0, &mut |_| Err(())).unwrap_err(),
                _ => {}
            }
        }
        ring.drain(0, &mut sink).unwrap();

        let (mut rest, mut position, mut next, mut counted) = (&tape[..], 0, 0, 0);
        while let Some(header) = ChunkHeader::parse(rest) {
            prop_assert_eq!(header.key[0], position);
            for record in Records::new(&rest[size_of::<ChunkHeader>()..header.total_len()]) {
                let record = record.unwrap();
                if record.kind == builtin::UNRECORDED.id {
                    let Ok(Data::Inline(text)) = Values::new(record.payload).data() else { panic!() };
                    let lost: u64 = str::from_utf8(text).unwrap().split(' ').next().unwrap().parse().unwrap();
                    (next, counted) = (next + lost, counted + lost);
                } else if record.kind == 0x8000 {
                    prop_assert_eq!(record.stamp.ticket, next);
                    next += 1;
                }
            }
            (rest, position) = (&rest[header.total_len()..], header.key[1]);
        }
        prop_assert_eq!((next, counted), (steps.len() as u64, ring.dropped()));
    }
}
