//! Seeded property tests of the writer and the reader, on another tracer's records.

use std::fs::File;

use gputape_core::chunk::ChunkKind;
use gputape_core::record::{Phase, Stamp, Value};
use gputape_core::ring;
use gputape_core::schema::{Field, Format, Kind, Layout, Names};
use gputape_tape::{Step, Tape, Viewer, Writer};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const IOCTL: Kind = Kind::call(
    Kind::FIRST_USER_ID,
    "ioctl",
    &[Field::word("fd", Format::Unsigned), Field::array("arg", 8, Format::Struct("request"))],
    &[Field::word("result", Format::Enum("errno"))],
);
const REQUEST: Layout = Layout {
    name: "request",
    members: &[
        (0, Field::array("id", 4, Format::Unsigned)),
        (4, Field::array("at", 4, Format::Hex)),
    ],
};
const ERRNO: Names = Names { name: "errno", values: &[(-4, "EINTR")] };

/// Writes one call for each item, on the lane that it names, and returns the file's bytes.
fn write(calls: &[(usize, u64, u64)]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::create(file.reopen().unwrap(), 1).unwrap();
    writer.add(ChunkKind::SCHEMA, format!("{IOCTL}{REQUEST}{ERRNO}").as_bytes());
    let mut memory = [[0u64; 96]; 3];
    let mut rings = memory.each_mut().map(|memory| ring::split(memory).unwrap());
    for (ticket, &(lane, fd, time)) in (0..).zip(calls) {
        let (producer, consumer) = &mut rings[lane];
        let entry = [Value::Word(fd), [7, 0, 0, 0, 16, 0, 0, 0][..].into()];
        producer.push(IOCTL.id, Phase::Entry, Stamp { ticket, time }, &entry).unwrap();
        producer
            .push(
                IOCTL.id,
                Phase::Exit,
                Stamp { ticket: ticket + 1, time },
                &[Value::Word(-4i64 as u64)],
            )
            .unwrap();
        while let Some(len) =
            writer.span(lane as u32, consumer.position(), consumer.read(), |_, _| {
                gputape_tape::Weight::Lasting
            })
        {
            consumer.release(len);
        }
    }
    writer.finish().unwrap();
    std::fs::read(file.path()).unwrap()
}

fn open(bytes: &[u8]) -> Option<Tape> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    std::io::Write::write_all(&mut file, bytes).unwrap();
    Tape::open(file.path()).ok()
}

/// The argument and time of each call that finished.
fn calls(tape: &Tape) -> Vec<(u64, u64)> {
    let finished = |step| match step {
        Step::Exit(call) => Some((call.entry.word(0), call.entry.stamp.time)),
        _ => None,
    };
    tape.timeline().filter_map(finished).collect()
}

fn any_calls() -> impl Strategy<Value = Vec<(usize, u64, u64)>> {
    vec((0..3usize, any::<u64>(), any::<u64>()), 1..40)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(300)
    })]

    #[test]
    fn lanes_merge_into_the_order_written_and_survive_packing(written in any_calls()) {
        let expected: Vec<_> = written.iter().map(|call| (call.1, call.2)).collect();
        let tape = open(&write(&written)).unwrap();
        prop_assert_eq!(&calls(&tape), &expected);
        let packed = tempfile::NamedTempFile::new().unwrap();
        tape.pack(File::options().read(true).write(true).open(packed.path()).unwrap()).unwrap();
        let packed = Tape::open(packed.path()).unwrap();
        prop_assert_eq!(&calls(&packed), &expected);
        prop_assert!(tape.problems().is_empty() && packed.problems().is_empty());
    }

    #[test]
    fn damage_is_named_and_invents_nothing(written in any_calls(), at in any::<usize>(), cut in any::<bool>()) {
        let mut bytes = write(&written);
        let at = at % bytes.len();
        if cut { bytes.truncate(at) } else { bytes[at] ^= 0x10 }
        let Some(tape) = open(&bytes) else { return Ok(()) };
        let read = calls(&tape);
        let lost_schema = tape.schema.kind(IOCTL.id).name != IOCTL.name;
        prop_assert!(lost_schema || read.iter().all(|call| written.iter().any(|original| (original.1, original.2) == *call)));
        prop_assert!(read.len() == written.len() && !lost_schema || !tape.problems().is_empty());
    }
}

#[test]
fn records_print_from_their_schema_alone() {
    let tape = open(&write(&[(0, 3, 0)])).unwrap();
    let Some(Step::Enter(call)) = tape.timeline().next() else { panic!("no call") };
    let viewer = Viewer::plain(&tape.schema, tape.contents());
    let line = viewer.line(&call.entry, call.exit());
    let args: Vec<_> = line.args.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(args, ["fd=3", "arg=[{id=7, at=0x10}]"]);
    assert_eq!((line.result.unwrap().to_string(), line.failed), ("EINTR".into(), true));
}
