//! Files as people have them: cut, damaged, gzipped, oddly named, and in any encoding.

use crate::harness::{Fault, Lab, Outcome, Run, TAPE, assert_contains};
use gputape_core::chunk::{ChunkHeader, ChunkKind, FileHeader};
use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Each command that reads a tape.
const COMMANDS: [&str; 11] = [
    "info IN",
    "dump IN",
    "replay IN --junit OUT",
    "diff IN --against 0",
    "profile IN",
    "report IN -o OUT",
    "pack IN -o OUT",
    "trim IN --launches 0..1 -o OUT",
    "export IN --to c -o OUT",
    "export IN --to sources -o OUT",
    "export IN --to perfetto -o OUT",
];

/// Runs them all on a file, with outputs beside it.
fn run_all(lab: &Lab, file: &Path) -> impl Iterator<Item = Outcome> {
    COMMANDS.iter().enumerate().map(move |(number, line)| {
        let word = |word| match word {
            "IN" => file.into(),
            "OUT" => file.with_added_extension(number.to_string()),
            _ => std::path::PathBuf::from(word),
        };
        lab.gputape(&[]).args(line.split(' ').map(word)).run()
    })
}

/// Where the payloads of one kind of chunk are.
fn payloads(tape: &[u8], kind: ChunkKind) -> Vec<Range<usize>> {
    let (mut at, mut found) = (size_of::<FileHeader>(), Vec::new());
    while let Some(header) = ChunkHeader::parse(&tape[at..]) {
        let start = at + size_of::<ChunkHeader>();
        found.extend((header.kind == kind).then(|| start..start + header.stored_len()));
        at += header.total_len();
    }
    found
}

#[test]
fn every_command_uses_what_is_intact_and_names_what_is_not() {
    let lab = Lab::new();
    // The pause makes the recorder write what has come so far as a chunk of its own.
    let running = lab.record(&[], &lab.program("pauses few")).start();
    running.wait_for_pause();
    running.wait_until("the first chunk", |_| {
        let mut beside = fs::read_dir(lab.path("")).unwrap().map(|entry| entry.unwrap().path());
        let parts = beside.find(|path| path.is_dir()).unwrap();
        let so_far =
            lab.gputape(&["info", "--json"]).arg(&parts).run().ok().json()["calls"].clone();
        fs::copy(parts.join("tape"), parts.join("copy")).unwrap();
        lab.gputape(&["info", "--json"]).arg(parts.join("copy")).run().json()["calls"] == so_far
    });
    running.finish().ok();
    let whole = fs::read(lab.path(TAPE)).unwrap();
    let (calls, chunks) = (lab.calls(&[]), payloads(&whole, ChunkKind::RECORDS));
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    let last = chunks.last().unwrap().start + 1;
    for (bytes, words, has_work) in [
        (whole[..last].to_vec(), "has no end", true),
        (flipped(last), "are damaged", true),
        (whole[..chunks[0].start + 1].to_vec(), "has no end", false),
    ] {
        fs::write(lab.path(TAPE), bytes).unwrap();
        let names =
            |calls: &[serde_json::Value]| Vec::from_iter(calls.iter().map(|it| it["name"].clone()));
        assert!(names(&calls).starts_with(&names(&lab.calls(&[]))));
        assert_eq!(lab.info()["launches"] != 0, has_work);
        for (outcome, line) in run_all(&lab, &lab.path(TAPE)).zip(COMMANDS) {
            assert!(outcome.stdout.contains(words) || outcome.stderr.contains(words), "{outcome}");
            // A check of a tape that is not whole cannot pass.
            let is_check = ["replay", "diff", "profile"].iter().any(|verb| line.starts_with(verb));
            if has_work {
                outcome.exits(if !is_check {
                    0
                } else if words == "are damaged" {
                    2
                } else {
                    3
                });
            }
        }
    }
}

#[test]
fn any_name_works_in_every_command_even_gzipped() {
    let mut lab = Lab::new();
    let folder = lab.path(OsStr::from_bytes(b"a b \"\xc3\xa9\" \xff$%"));
    fs::create_dir(&folder).unwrap();
    lab.set("TMPDIR", &folder);
    let tape = folder.join(OsStr::from_bytes(b"c d \xe9.rd"));
    let program = crate::harness::compile::program("encodings");
    lab.gputape(&["record", "-o"]).arg(&tape).arg("--").arg(program).run().ok();
    // Only the tape has the header now.
    fs::remove_file(lab.path("step.h")).unwrap();
    lab.command("gzip").arg(&tape).run().ok();
    let renamed = folder.join(OsStr::from_bytes(b"-\xff e"));
    fs::rename(tape.with_added_extension("gz"), &renamed).unwrap();
    for (number, outcome) in run_all(&lab, &renamed).enumerate() {
        outcome.ok();
        let out = renamed.with_added_extension(number.to_string());
        assert_eq!(out.exists(), COMMANDS[number].contains("OUT"));
    }
    let c = renamed.with_added_extension("8");
    lab.command("make").args(["-s", "CFLAGS=-O0", "-C"]).arg(&c).run().ok();
    assert_contains(&lab.command(c.join("replay")).run().ok().stdout, &["1 matched"]);
}

#[test]
fn sources_in_other_encodings_keep_their_bytes() {
    for (variant, words) in [("latin-1", &b"caf\xe9 \xb5m"[..]), ("shift-jis", b"\x95\x5c\x8e\xa6")]
    {
        let lab = Lab::with_tape(&format!("encodings {variant}"));
        fs::remove_file(lab.path("step.h")).unwrap();
        let read = |name| fs::read(lab.path(name)).unwrap();
        for json in [&[][..], &["--json"]] {
            let dump = lab.gputape(&["dump", TAPE, "--notes"]).args(json).run().ok();
            assert_contains(&dump.stdout, &["foreign", "add"]);
        }
        lab.gputape(&["report", TAPE, "-o", "page.html"]).run().ok();
        assert_contains(&String::from_utf8(read("page.html")).unwrap(), &["kernel void foreign"]);
        lab.assert_replays(1);
        lab.assert_exports(Some(Fault::Define));
        assert!(read("c/kernels/program_2.cl").windows(words.len()).any(|it| it == words));
    }
}
