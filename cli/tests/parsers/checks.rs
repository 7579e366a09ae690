//! What must hold for any input to each parser, besides that it neither panics nor hangs. The fuzz
//! targets use this file too. Nothing here runs a driver.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gputape_backend_i915::batch::Walk;
use gputape_backend_kgsl::pm4;
use gputape_core::chunk::{ChunkHeader, ChunkKind};
use gputape_core::ring;
use gputape_host::npy;
use gputape_profile::Value;
use gputape_runtime::shared::{self, Folder, Heading, LaneFile};
use gputape_tape::Tape;

use super::mutate::{self, Chunks};

/// Runs a command line, which lacks the program's name, and returns its exit status.
pub type Run<'a> = &'a dyn Fn(&[OsString]) -> u8;

pub const OPENCL_TAPE: &[u8] = include_bytes!("../tapes/format-1.tape");

/// Each command does its job or refuses, and a tape that one writes opens. Returns how many did it.
fn commands(folder: &Path, lines: &[&str], run: Run) -> usize {
    let does_it = |(number, line): &(usize, &&str)| {
        let out = folder.join(format!("out{number}"));
        let word = |word| match word {
            "IN" => folder.join("in").into(),
            "OUT" => out.clone().into(),
            _ => OsString::from(word),
        };
        let status = run(&line.split(' ').map(word).collect::<Vec<_>>());
        assert!(status == 0 || status == 2 && !out.exists(), "`{line}` ended with {status}");
        if status == 0 && (line.starts_with("pack") || line.starts_with("trim")) {
            assert!(Tape::open(&out).is_ok(), "`{line}` wrote a tape that does not open");
        }
        status == 0
    };
    lines.iter().enumerate().filter(does_it).count()
}

/// Returns whether any command took the file.
fn file(bytes: &[u8], lines: &[&str], run: Run) -> bool {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in"), bytes).unwrap();
    commands(folder.path(), lines, run) != 0
}

pub fn tape(bytes: &[u8], run: Run) -> bool {
    let lines = [
        "info IN",
        "dump IN --disasm --notes",
        "dump IN --json --range 20..30",
        "export IN --to c -o OUT",
        "export IN --to sources -o OUT",
        "export IN --to rd -o OUT",
        "export IN --to igt -o OUT",
        "export IN --to perfetto -o OUT",
        "report IN -o OUT",
        "trim IN --level kernel --launches 1..3 -o OUT",
        "pack IN -o OUT",
    ];
    file(bytes, &lines, run)
}

pub fn rd(bytes: &[u8], run: Run) -> bool {
    file(bytes, &["info IN", "dump IN --disasm --notes", "export IN --to rd -o OUT"], run)
}

pub fn igt(bytes: &[u8], run: Run) -> bool {
    file(bytes, &["info IN", "dump IN --disasm --notes", "export IN --to igt -o OUT"], run)
}

/// The folder of a killed recording. `bytes` are a ring's head and tail, and then its data.
pub fn ring(bytes: &[u8], run: Run) -> bool {
    let Some((counters, data)) = bytes.split_first_chunk::<8>() else { return false };
    let folder = tempfile::tempdir().unwrap();
    let parts = folder.path().join("in");
    fs::create_dir(&parts).unwrap();
    let schema = Chunks::of(OPENCL_TAPE).of_kind(ChunkKind::SCHEMA).next().unwrap().1.clone();
    let heading =
        Heading { schema: str::from_utf8(&schema).unwrap(), options: 0, last: 0, command: b"" };
    Folder::new(parts.as_os_str().as_bytes()).start(&heading).unwrap();

    let mut lane = vec![0; LaneFile::size_for(0)];
    let head = lane.len() - ring::HEADER_LEN;
    lane[head..][..4].copy_from_slice(&counters[..4]);
    lane[head + ring::HEADER_LEN / 2..][..4].copy_from_slice(&counters[4..]);
    lane.extend(data);
    lane.resize(LaneFile::size_for(data.len().next_power_of_two()), 0);
    fs::write(parts.join(shared::lane_name(1, shared::LANE)), lane).unwrap();
    // What lies before the tail was spilled.
    let tail = u32::from_le_bytes(*counters.last_chunk().unwrap());
    if let Some(span) = data.get(..tail as usize) {
        let spill = mutate::sealed(ChunkHeader::for_span(1, 0, span), span);
        fs::write(parts.join(shared::lane_name(1, shared::SPILL)), spill).unwrap();
    }
    commands(folder.path(), &["info IN", "dump IN --notes", "pack IN -o OUT"], run) != 0
}

/// The bytes at any address, in a memory whose first 64 KiB recur.
fn at(memory: &[u8], address: u64) -> &[u8] {
    memory.get(usize::from(address as u16)..).unwrap_or_default()
}

/// A word that chooses the generation, and then a stream. Returns whether it has a command.
pub fn pm4(bytes: &[u8]) -> bool {
    let Some(([choice, ..], memory)) = bytes.split_first_chunk::<4>() else { return false };
    let generation = pm4::Generation::ALL[usize::from(*choice) % pm4::Generation::ALL.len()];
    let mut read = |address, len| at(memory, address).iter().copied().take(len).collect();
    let (registers, mut lines) = (pm4::Registers::default(), 0);
    let mut out = |_| lines += 1;
    let mut decoder = pm4::Decoder::new(generation, &registers, &mut read, &mut out);
    decoder.command_buffer(0, memory.len() as u32 / 4);
    decoder.finish();
    assert!(lines > 0);
    lines > 2
}

/// A shader, as an Adreno 6xx and a 7xx would read it. Returns whether it has a known instruction.
pub fn ir3(code: &[u8]) -> bool {
    let known = [6, 7].map(|generation| {
        gputape_backend_kgsl::launch::Uses::of(code, generation);
        let lines = Vec::from_iter(pm4::listing(code, generation));
        assert!(lines.len() <= code.len() / 8);
        lines.iter().any(|line| !line.ends_with("unknown"))
    });
    known.contains(&true)
}

/// The same as [`pm4`] for an i915 batch, which ends with its end or with a problem.
pub fn batch(bytes: &[u8]) -> bool {
    let Some(([choice, ..], memory)) = bytes.split_first_chunk::<4>() else { return false };
    let generation = [70, 75, 80, 90, 110, 120, 125, 127][usize::from(choice & 7)];
    let read = |address, out: &mut [u8]| {
        at(memory, address).get(..out.len()).map(|found| out.copy_from_slice(found)).is_some()
    };
    let generation = gputape_backend_i915::gpu::Generation(generation);
    let mut last = None;
    Walk { generation, is_video: choice & 8 != 0, read: &read }.run(0, &mut |it| last = Some(it));
    let last = last.unwrap();
    assert!(last.problem.is_some() || last.name == "MI_BATCH_BUFFER_END", "{}", last.name);
    last.problem.is_none()
}

/// An array has the size of its shape, and comes back from a file of ours.
pub fn npy(bytes: &[u8]) -> bool {
    let Ok(array) = npy::Array::read(bytes) else { return false };
    assert_eq!(array.bytes.len() as u64, array.header.size());
    let mut ours = Vec::new();
    array.write(&mut ours).unwrap();
    assert_eq!(npy::Array::read(&ours[..]).unwrap(), array);
    true
}

pub fn expression(bytes: &[u8]) -> bool {
    metrics(&[b"metric = '''", bytes, b"'''"].concat())
}

/// A metric is a finite number or has a reason not to be, and a mistake is safe to print.
pub fn metrics(bytes: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let values = gputape_profile::try_metrics(&[file.path().into()], 3.0);
    match &values {
        Ok(values) => assert!(values.iter().filter_map(Value::number).all(f64::is_finite)),
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
    values.is_ok()
}
