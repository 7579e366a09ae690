//! Shaders: their disassembly beside Mesa's, and the simulator's running of them.

use std::collections::BTreeSet;
use std::fs;

use super::formats::{captures, section};
use super::{client, lab, python};
use crate::harness::{Lab, Run, assert_contains};

/// Returns how many instructions agree with Mesa's, and how many more only Mesa has a name for.
#[track_caller]
pub fn compare_with_mesa(lab: &Lab, file: &str, gpu: &str) -> (u64, u64) {
    fs::write(lab.path("dump.txt"), lab.gputape(&["dump", file, "--disasm"]).run().ok().stdout)
        .unwrap();
    let said = python(lab, "against_mesa.py").args([gpu, "dump.txt"]).run().ok().stdout;
    let [agreed, unknown] = Vec::from_iter(said.lines())[..] else { panic!("some differ: {said}") };
    (agreed.parse().unwrap(), unknown.parse().unwrap())
}

/// An `.rd` file that launches this code.
pub fn launching(gpu: u32, code: &[u32]) -> Vec<u8> {
    let commands =
        [0x48a9_b402, 0x2000, 5, 0x40a9_bc01, code.len() as u32 / 32, 0x70b3_0004, 0, 1, 1, 1];
    let buffer =
        |at, words: &[u32]| [section(3, &[at, 4 * words.len() as u32, 5]), section(12, words)];
    let buffers = [buffer(0x1000, &commands), buffer(0x2000, code)].concat().concat();
    [section(13, &[gpu]), buffers, section(6, &[0x1000, commands.len() as u32, 5])].concat()
}

#[test]
fn seeded_words_are_printed_as_mesa_prints_them_or_as_unknown() {
    let mut state = 1u64;
    let mut random = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 32) as u32
    };
    // Most encodings want most of their bits clear. The category and the opcode are left even.
    let mut sparse = || random() & random() & random();
    let mut word =
        || [sparse(), sparse() | (sparse() | sparse() | sparse() | sparse()) & 0xe7f0_0000];
    let code = Vec::from_iter((0..16_000).flat_map(|_| word()));
    let lab = lab();
    for gpu in [630, 730] {
        fs::write(lab.path("words.rd"), launching(gpu, &code)).unwrap();
        let (agreed, _) = compare_with_mesa(&lab, "words.rd", &gpu.to_string());
        assert!(agreed > 4000, "only {agreed} agree");
        assert_contains(&fs::read_to_string(lab.path("dump.txt")).unwrap(), &["] unknown\n"]);
    }
}

#[test]
fn a_real_capture_has_the_shaders_that_cffdump_finds() {
    let Some(folder) = captures() else { return };
    let lab = lab();
    let (agreed, unknown) =
        compare_with_mesa(&lab, folder.join("fd-clouds.rd.gz").to_str().unwrap(), "630");
    assert!(agreed > 1000 && unknown == 0, "{agreed} agree, and {unknown} are unknown");
    let words = |text: &str| {
        let bracketed =
            text.split('[').filter_map(|rest| Some(rest.split_once(']')?.0.replace('x', "")));
        BTreeSet::from_iter(bracketed.filter(|it| it.len() == 17 && it.as_bytes()[8] == b'_'))
    };
    let theirs = lab.command("zcat").arg(folder.join("fd-clouds.cffdump.gz")).run().ok().stdout;
    assert_eq!(words(&fs::read_to_string(lab.path("dump.txt")).unwrap()), words(&theirs));
}

#[test]
fn a_flawed_shader_is_a_named_fault() {
    let lab = lab();
    let run = |flaw: &str| client(&lab, &format!("shader {flaw}")).run().ok();
    assert_eq!(run("none").stdout, "finished, 70000\n");
    for (flaw, cause) in [
        ("unmapped", "stg.u32 g[r0.x], r0.z, 1: it writes 0x4000003000, which is not mapped"),
        ("read_only", "which is read-only"),
        ("local", "offset 70000 is outside 32768 bytes of local memory"),
        ("unknown", "instruction 0002 [45000000_00000000] unknown: this is not simulated"),
        ("unsimulated", "shb r0.z, r0.x, r0.x: this is not simulated"),
        ("endless", "past the end of the shader"),
    ] {
        let said = run(flaw);
        assert_contains(&said.stderr, &["GPU fault", cause]);
        assert_contains(&said.stdout, &["faulted"]);
    }
    let off = client(&lab, "shader unknown").env("KGSL_SIM_SHADERS", "0").run().ok();
    assert_eq!(off.stdout, "finished, 0\n");
    let newer = client(&lab, "shader none").env("KGSL_SIM_CHIP", "0x43050a01").run().ok();
    assert_contains(&newer.stderr, &["only the shaders of Adreno 6xx", "KGSL_SIM_SHADERS=0"]);
}
