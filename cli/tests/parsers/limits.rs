//! Small files that claim a great deal are refused, or read, within the caps of [`capped`].

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use gputape_core::chunk::{ChunkHeader, ChunkKind};
use gputape_core::content::Hash;
use gputape_core::record::Data;
use gputape_ioctl::kinds;
use gputape_tape::{Builder, Tape};
use zerocopy::IntoBytes;

use super::checks::OPENCL_TAPE;
use super::mutate::Chunks;
use super::{IGT_HEADER, ROOM, capped};

/// Runs a command on a file, and requires this status, and these words in what it prints.
#[track_caller]
fn assert_says(bytes: &[u8], line: &str, status: i32, words: &str) {
    assert_says_within(ROOM, bytes, line, status, words);
}

#[track_caller]
fn assert_says_within(room: u32, bytes: &[u8], line: &str, status: i32, words: &str) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("IN"), bytes).unwrap();
    let word =
        |word| if ["IN", "OUT"].contains(&word) { folder.path().join(word) } else { word.into() };
    let output = capped(&line.split(' ').map(|it| word(it).into()).collect::<Vec<_>>(), room);
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let end = &said[said.floor_char_boundary(said.len().saturating_sub(2000))..];
    assert!(
        output.status.code() == Some(status) && said.contains(words),
        "{}: {end}",
        output.status
    );
    assert!(status == 0 || fs::read_dir(&folder).unwrap().count() == 1, "it left files");
}

fn built(write: impl FnOnce(&mut Builder)) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let schema = kinds::schema();
    let mut builder = Builder::new(file.reopen().unwrap(), schema.as_bytes(), 0, "", b"").unwrap();
    write(&mut builder);
    builder.finish().unwrap();
    fs::read(file).unwrap()
}

fn opened(bytes: &[u8]) -> Tape {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    Tape::from_file(file).unwrap()
}

#[test]
fn a_list_of_half_a_gibibyte() {
    let mut chunks = Chunks::of(OPENCL_TAPE);
    let (Hash([low, high]), mut found) = (chunks.repeat(1, 1 << 29), false);
    let tape = chunks.edited(|name, record| {
        // The exit's list of platforms.
        if name == "clGetPlatformIDs" && record[0] >> 48 == 2 && record[4] == 1 << 56 | 8 {
            record.splice(4..6, [2 << 56 | 1 << 29, low, high]);
            found = true;
        }
    });
    assert!(found);
    assert_says(&tape, "info IN --json", 0, "\"calls\": 59");
}

/// A tape of one object that is filled with `byte`.
fn filled_object(byte: u8, len: u64) -> Vec<u8> {
    let mut blocks = Chunks(Vec::new());
    let data = Data::Stored(len, blocks.repeat(byte, len));
    let mut chunks = Chunks::of(&built(|builder| {
        let file = builder.note(kinds::FILE.id, &[0.into(), 3.into(), "kgsl".into(), "".into()]);
        let object = builder.note(kinds::OBJECT.id, &[file, 1, len, 0].map(Into::into));
        builder
            .note(kinds::MEMORY.id, &[file.into(), object.into(), 0.into(), 0.into(), data.into()]);
    }));
    chunks.0.extend(blocks.0);
    chunks.sealed()
}

#[test]
fn zeros_take_no_memory_and_other_contents_are_refused_if_they_would_not_fit() {
    assert_says(&filled_object(0, 64 << 30), "dump IN --disasm --notes", 0, "68719476736");
    for (byte, len) in [(1, 64 << 30), (0, 1 << 50)] {
        assert_says(&filled_object(byte, len), "dump IN --disasm", 0, "are too large");
    }
}

#[test]
fn a_tree_is_copied_by_its_blocks_and_not_by_its_length() {
    let from = opened(&filled_object(1, 1 << 40));
    let copy = built(|builder| {
        for step in from.timeline() {
            let gputape_tape::Step::Note(_, note) = step else { continue };
            builder.copy(&note, from.contents()).unwrap();
        }
    });
    assert_eq!(Chunks::of(&copy).of_kind(ChunkKind::BLOCK).count(), 4);
}

#[test]
fn a_record_too_long_to_compress_comes_back_whole() {
    let (id, long) = (kinds::FILE.id, vec![b'x'; 3 << 20]);
    let tape = built(|it| _ = it.note(id, &[0.into(), 3.into(), "".into(), long[..].into()]));
    let tape = opened(&tape);
    let Some(gputape_tape::Step::Note(_, note)) = tape.timeline().next() else { panic!() };
    assert!(note.data(3) == Data::Inline(&long) && tape.problems().is_empty());
}

#[test]
fn a_chunk_that_unpacks_too_far() {
    let mut chunks = Chunks::of(OPENCL_TAPE);
    // In LZ4: one line feed, a long run of it, and five more.
    let stored = [&[0x1f, b'\n', 1, 0][..], &[255; 8192], &[0, 0x50], b"\n\n\n\n\n"].concat();
    let mut header = ChunkHeader::new(ChunkKind::SCHEMA);
    (header.codec, header.raw_len) = (gputape_core::chunk::Codec::LZ4, 25 + 255 * 8192);
    chunks.0.push((header, stored));
    assert_says(&chunks.sealed(), "dump IN", 0, "are damaged");
}

#[test]
fn calls_that_never_return_take_time_in_proportion() {
    let tape = built(|builder| (0..40_000).for_each(|_| _ = builder.entry(kinds::OPEN.id, &[])));
    assert_says(&tape, "info IN --json", 0, "\"calls\": 40000");
}

/// `start`, then `piece` many times, in gzip members that are each made once.
fn gzipped(start: &[u8], piece: &[u8], times: usize) -> Vec<u8> {
    let member = |bytes: &[u8]| {
        let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::default());
        packer.write_all(bytes).unwrap();
        packer.finish().unwrap()
    };
    [member(start), member(&piece.repeat(1 << 16)).repeat(times >> 16)].concat()
}

#[test]
fn an_igt_trace_of_too_many_records() {
    let trace = gzipped(IGT_HEADER.as_bytes(), &[5; 5], 51_000_000);
    assert_says(&trace, "info IN", 2, "over 50000000 records");
}

#[test]
fn running_out_of_memory_is_an_error_like_any_other() {
    let rd = gzipped([13u32, 4, 630].as_bytes(), [3u32, 8, 4096, 16].as_bytes(), 5_000_000);
    assert_says_within(128, &rd, "export IN --to rd -o OUT", 2, "out of memory");
}

#[test]
fn a_newer_version_is_refused_by_number() {
    let mut tape = OPENCL_TAPE.to_vec();
    tape[8] = 7;
    for tape in [gzipped(&tape, b"", 0), tape] {
        for line in [
            "info IN",
            "dump IN",
            "replay IN",
            "diff IN",
            "profile IN",
            "report IN -o OUT",
            "pack IN -o OUT",
            "export IN --to c -o OUT",
            "trim IN --launches 0..1 -o OUT",
        ] {
            assert_says(&tape, line, 2, "format version 7, and this gputape reads version 1");
        }
    }
}
