//! freedreno's `.rd` files, and thneed's dumps.

use super::{lab, recorded, recorded_log};
use crate::harness::{Lab, Run, Skip, TAPE, assert_contains, assert_printable};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The disassembly of each call that has one.
#[track_caller]
fn commands(lab: &Lab, file: &str) -> Vec<Vec<Value>> {
    let calls = lab.gputape(&["dump", file, "--json", "--disasm"]).run().ok().json_lines();
    calls.iter().filter_map(|call| Some(call.get("commands")?.as_array()?.clone())).collect()
}

pub fn section(id: u32, words: &[u32]) -> Vec<u8> {
    [id, 4 * words.len() as u32].iter().chain(words).flat_map(|word| word.to_le_bytes()).collect()
}

/// Has a marker, a section of a later version, and a buffer that is not aligned.
fn small_rd() -> Vec<u8> {
    let text = section(2, &[u32::from_le_bytes(*b"a\x1b[J"), 0x4141_4100]);
    let marker = vec![0xff; 8];
    let buffer = [section(3, &[0x1_0010, 8, 5]), section(12, &[0x48e3_8c01, 0x12])].concat();
    [marker, section(13, &[540]), section(99, &[1]), text, buffer, section(6, &[0x1_0010, 2, 5])]
        .concat()
}

#[test]
fn an_exported_rd_file_decodes_and_replays_as_its_tape_does() {
    let lab = recorded("like_opencl");
    for name in ["run.rd", "run.rd.gz"] {
        lab.gputape(&["export", TAPE, "--to", "rd", "-o", name]).run().ok();
        assert_eq!(commands(&lab, name).concat(), commands(&lab, TAPE).concat());
        assert_eq!(lab.gputape(&["info", name, "--json"]).run().ok().json()["submissions"], 24);
    }
    assert!(fs::read(lab.path("run.rd")).unwrap().starts_with(&section(13, &[630])));
    lab.gputape(&["replay", "run.rd.gz"]).env("KGSL_SIM_LOG", "rd.log").run().exits(3);
    lab.gputape(&["replay", "run.rd.gz", "--no-check"]).run().ok();
    let buffers = |log: &str| log.lines().filter(|line| line.starts_with("ib")).collect::<String>();
    let log = fs::read_to_string(lab.path("rd.log")).unwrap();
    assert_eq!(buffers(&log), buffers(&recorded_log(&lab)));
}

#[test]
fn a_thneed_dump_has_each_entry_of_each_submission() {
    let lab = recorded("like_opencl");
    lab.gputape(&["export", TAPE, "--to", "thneed-dump", "--per-run", "3", "-o", "dump"])
        .run()
        .ok();
    assert_eq!(fs::read_dir(lab.path("dump")).unwrap().count(), 12);
    let log = recorded_log(&lab);
    let mut buffers = log.lines().filter(|line| line.starts_with("ib"));
    for index in 0..12 {
        let mut expected = Vec::new();
        for line in buffers.by_ref().take(2) {
            let words = line.split(' ').skip(2).map(|word| u32::from_str_radix(word, 16).unwrap());
            let bytes: Vec<_> = words.flat_map(u32::to_le_bytes).collect();
            expected.extend((bytes.len() as u64).to_le_bytes().into_iter().chain(bytes));
        }
        expected.extend(40u64.to_le_bytes().into_iter().chain([0; 40]));
        assert_eq!(
            fs::read(lab.path(format!("dump/run_{}_{}", index / 3, index % 3))).unwrap(),
            expected
        );
    }
}

#[test]
fn a_tape_with_no_submissions_is_not_exported() {
    let lab = Lab::with_tape("simple");
    fs::write(lab.path("old.rd"), "kept").unwrap();
    lab.gputape(&["export", TAPE, "--to", "rd", "-o", "old.rd"]).run().refuses(2, &["no KGSL"]);
    assert_eq!(fs::read(lab.path("old.rd")).unwrap(), b"kept");
}

#[test]
fn registers_are_named_from_a_folder() {
    let lab = lab();
    fs::write(lab.path("small"), small_rd()).unwrap();
    fs::create_dir_all(lab.path("xml/adreno")).unwrap();
    let dump = || lab.gputape(&["dump", "small", "--disasm", "--registers", "xml"]).run();
    dump().refuses(2, &["xml", "a6xx.xml"]);
    let xml = r#"<database xmlns="http://nouveau.freedesktop.org/"><domain name="A5XX">
        <reg32 offset="0xe38c" name="LATER" variants="A6XX-"/>
        <array offset="0xe388" name="OUTER" stride="2" length="4">
            <reg32 offset="0" name="INNER"><bitfield name="HIGH" low="4" high="7"/></reg32>
        </array></domain></database>"#;
    fs::write(lab.path("xml/adreno/a5xx.xml"), xml).unwrap();
    let text = dump().ok().stdout;
    assert_contains(&text, &["OUTER[2].INNER", "HIGH=1"]);
    assert_printable(&text);
    fs::write(lab.path("xml/adreno/a5xx.xml"), &xml[..90]).unwrap();
    dump().refuses(2, &["a5xx.xml"]);
}

#[test]
fn a_damaged_rd_file_is_read_as_far_as_it_goes() {
    let (lab, good) = (lab(), small_rd());
    let submissions = |bytes: &[u8]| {
        fs::write(lab.path("file"), bytes).unwrap();
        let info = lab.gputape(&["info", "file", "--json"]).run().json();
        (info["submissions"].as_u64().unwrap(), info["complete"] == true)
    };
    assert_eq!(submissions(&good), (1, true));
    assert_eq!(submissions(&[&good[..], &good[..good.len() - 1]].concat()), (1, false));
    assert_eq!(submissions(&[&good[..], &[12, 0, 0, 0, 0, 0, 0, 0x7f]].concat()), (1, false));
    for at in (8..good.len()).step_by(4) {
        let mut bytes = good.clone();
        bytes[at..at + 4].fill(0xff);
        fs::write(lab.path("file"), bytes).unwrap();
        for command in [
            &["dump", "file", "--disasm"][..],
            &["replay", "file"],
            &["export", "file", "--to", "rd", "-o", "out"],
        ] {
            let run = lab.gputape(command).env("KGSL_SIM_CHIP", "0x05040001").run();
            assert!(run.status <= 3 && !run.stderr.contains("panicked"), "byte {at}: {run}");
        }
    }
}

/// The folder of Mesa's captures and of what its cffdump prints for them, if this machine has it.
pub fn captures() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/adreno");
    if !folder.is_dir() {
        Skip::OutsideFiles.because("there is no ../shared/data/adreno");
    }
    folder.is_dir().then_some(folder)
}

#[test]
fn real_captures_decode_as_cffdump_does_and_survive_export() {
    let Some(folder) = captures() else { return };
    let lab = lab();
    for (name, buffers) in
        [("deqp-a201", 19), ("es2gears-a320", 64), ("compute-a540", 3), ("fd-clouds", 6)]
    {
        let file = folder.join(format!("{name}.rd.gz")).display().to_string();
        let decoded = commands(&lab, &file);
        assert_eq!(decoded.len(), buffers);

        let log = fs::File::open(folder.join(format!("{name}.cffdump.gz"))).unwrap();
        let log = io::read_to_string(flate2::read::GzDecoder::new(log)).unwrap();
        let theirs =
            log.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["opcode:", "(null)", code, ..] => {
                    Some(format!("UNKNOWN_{}", code[1..3].to_uppercase()))
                }
                ["opcode:", name, ..] => Some(name.to_owned()),
                ["write", _, offset] => Some(format!("0x{}", offset.trim_matches(['(', ')']))),
                _ => None,
            });
        let logged = decoded[..log.matches("\ncmdstream[").count()].concat();
        let ours = logged.iter().filter_map(|line| match line["name"].as_str()? {
            "write" => line["fields"]["offset"].as_str(),
            name => line["fields"].get("opcode").and(Some(name)),
        });
        assert_eq!(ours.collect::<Vec<_>>(), theirs.collect::<Vec<_>>(), "{name}");

        lab.gputape(&["export", &file, "--to", "rd", "-o", "again.rd"]).run().ok();
        assert!(commands(&lab, "again.rd") == decoded, "{name} changed in export");
    }
}
