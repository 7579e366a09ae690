//! Seeded property tests of each parser, and tests of the limits. They need no driver.

mod checks;
mod limits;
mod mutate;

use std::ffi::OsString;
use std::fs;
use std::process::{Command, Output};

use fastrand::Rng;
use zerocopy::IntoBytes;

use self::mutate::Chunks;

/// The MiB of address space that any input must do with.
const ROOM: u32 = 1024;

/// Runs gputape with that many MiB of address space. The cap on processor time only ends an endless loop.
fn capped(line: &[OsString], room: u32) -> Output {
    let limits = format!(r#"ulimit -v {} && ulimit -t 120 && exec "$0" "$@""#, room << 10);
    let mut shell = Command::new("sh");
    shell.args(["-c", &limits, env!("CARGO_BIN_EXE_gputape")]).args(line).output().unwrap()
}

/// Small inputs need little memory, and put no control codes on a terminal.
fn run(line: &[OsString]) -> u8 {
    let Output { status, stdout, stderr } = capped(line, ROOM);
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!stderr.contains("out of memory"), "{line:?}: {stderr}");
    let is_code = |c: char| c.is_control() && !"\n\t".contains(c);
    assert!(!stdout.contains(is_code) && !stderr.contains(is_code), "{line:?} printed a code");
    let status = status.code().filter(|&status| status != 101);
    status.unwrap_or_else(|| panic!("{line:?} crashed: {stderr}")) as u8
}

/// Gives `check` each seed, which it must accept, and then `rounds` changed ones.
fn try_changes(
    seeds: &[impl AsRef<[u8]>],
    rounds: u64,
    change: fn(&mut Rng, &[u8]) -> Vec<u8>,
    check: impl Fn(&[u8]) -> bool + std::panic::RefUnwindSafe,
) {
    assert!(seeds.iter().all(|seed| check(seed.as_ref())), "a seed is refused");
    let mut accepted = 0;
    for round in 0..rounds {
        let input =
            change(&mut Rng::with_seed(round), seeds[round as usize % seeds.len()].as_ref());
        accepted += u64::from(std::panic::catch_unwind(|| check(&input)).unwrap_or_else(|_| {
            let kept = tempfile::NamedTempFile::new().unwrap().keep().unwrap().1;
            fs::write(&kept, &input).unwrap();
            panic!("round {round} failed; its input is in {}", kept.display())
        }));
    }
    assert!(accepted > rounds / 100, "only {accepted} inputs got past the first checks");
}

fn change_bytes(rng: &mut Rng, seed: &[u8]) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    (0..rng.u8(1..5)).for_each(|_| mutate::bytes(rng, &mut bytes));
    bytes
}

#[test]
fn tape() {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tapes")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension() == Some("tape".as_ref()));
    paths.sort();
    paths.push(concat!(env!("CARGO_MANIFEST_DIR"), "/../run/tests/recurrent.model").into());
    let seeds: Vec<_> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
    let change = |rng: &mut Rng, seed: &[u8]| mutate::tape(rng, seed, &mut mutate::bytes);
    try_changes(&seeds, 60, change, |bytes| checks::tape(bytes, &run));
}

#[test]
fn ring() {
    let seed = Chunks::of(checks::OPENCL_TAPE).as_ring();
    let change = |rng: &mut Rng, seed: &[u8]| {
        let (mut counters, mut data) = (seed[..8].to_vec(), seed[8..].to_vec());
        mutate::bytes(rng, &mut data);
        if rng.bool() {
            mutate::bytes(rng, &mut counters);
        }
        [counters, data].concat()
    };
    try_changes(&[seed], 100, change, |bytes| checks::ring(bytes, &run));
}

/// For an Adreno 6xx: a wait, a register, a call of the wait, and a launch.
const PM4: [u32; 12] =
    [0x7026_8000, 0x40bb_0801, 15, 0x70bf_8003, 0, 5, 1, 0x70b3_0004, 0, 4, 3, 1];

#[test]
fn rd() {
    let (gpu, buffer, commands) = ([13, 4, 630], [3, 12, 0, 48, 5, 12, 48], [6, 12, 0, 12, 5]);
    let seed = [&gpu[..], &buffer, &PM4, &commands, &buffer, &PM4, &commands].concat();
    try_changes(&[seed.as_bytes()], 100, change_bytes, |bytes| checks::rd(bytes, &run));
}

const IGT_HEADER: [u32; 2] = [0xdead_beef, 1];

#[test]
fn igt() {
    let (object, relocation) =
        ([7u32, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [7u32, 0, 8, 0, 0, 0, 2, 0]);
    let submission = [&[1, 0, 0, 3][..], &object, &relocation].concat();
    let records: [(u8, &[u32]); 6] =
        [(0, &[7, 4096, 0]), (2, &[3]), (4, &submission), (5, &[7]), (1, &[7]), (3, &[3])];
    let records = records.map(|(kind, words)| [&[kind], words.as_bytes()].concat());
    let seed = [IGT_HEADER.as_bytes(), &records.concat()].concat();
    try_changes(&[seed], 100, change_bytes, |bytes| checks::igt(bytes, &run));
}

#[test]
fn pm4() {
    let narrow = [0x0001_22d6, 1, 2, 0xc001_3700, 0, 3];
    let seeds =
        (0..6).map(|choice| [&[choice][..], if choice < 3 { &narrow[..] } else { &PM4 }].concat());
    let seeds: Vec<_> = seeds.map(|words| words.as_bytes().to_vec()).collect();
    try_changes(&seeds, 20_000, change_bytes, checks::pm4);
}

#[test]
fn ir3() {
    // A move, a sum, a load, a branch back, a store, a texel and the end.
    let shader: [u64; 7] = [
        0x202c_c000_0000_0000,
        0x4210_0001_1001_0000,
        0xc006_0002_0180_0001,
        0x0080_0000_ffff_fffe,
        0xc0c6_0100_0180_0004,
        0xa000_1f0a_0000_0011,
        0x0300_0000_0000_0000,
    ];
    try_changes(&[shader.as_bytes().to_vec()], 5_000, change_bytes, checks::ir3);
}

#[test]
fn batch() {
    // A store, a register, a call of the end, a flush and the end.
    let batch = [0x1000_0002, 16, 0, 7, 0x1100_0001, 0x2600, 1, 0x18c0_0101, 64, 0, 0x7a00_0004];
    let seed = |choice: u32| [&[choice], &batch[..], &[0; 5], &[0x0500_0000]].concat();
    let seeds: Vec<_> = (1..8).map(|choice| seed(choice).as_bytes().to_vec()).collect();
    try_changes(&seeds, 20_000, change_bytes, checks::batch);
}

#[test]
fn npy() {
    let mut file = Vec::new();
    gputape_host::npy::Array::flat(vec![7; 24], None).write(&mut file).unwrap();
    try_changes(&[file], 20_000, change_bytes, checks::npy);
}

#[test]
fn expression() {
    let seed = "max(a.b, 1_000) / min(c, 4) - 2 * -(1 + 5e-1)";
    try_changes(&[seed], 5000, change_bytes, checks::expression);
}

#[test]
fn metrics() {
    let seed = "\u{feff}a = 'b / 2'\r\n[b]\r\nexpression = \"c * 1e300\" # é\nunit = 'x'\n";
    try_changes(&[seed], 5000, change_bytes, checks::metrics);
}
