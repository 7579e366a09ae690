//! Bad input gets one clear message, and nothing is lost.

use crate::harness::{Lab, Run, TAPE, assert_contains, compile};
use std::fs;

/// Every command that reads a tape refuses the file, with these words.
#[track_caller]
fn assert_unreadable(lab: &Lab, words: &[&str]) {
    let export = ["export", "--to", "sources", "-o", "out"];
    for command in [&["info"][..], &["info", "--json"], &["dump"], &["replay"], &export] {
        lab.gputape(command).arg("input.tape").run().refuses(2, &[&["input.tape"], words].concat());
    }
    assert!(!lab.path("out").exists());
}

#[test]
fn missing_file() {
    assert_unreadable(&Lab::new(), &["no such file"]);
}

#[test]
fn empty_file() {
    let lab = Lab::new();
    fs::write(lab.path("input.tape"), "").unwrap();
    assert_unreadable(&lab, &["empty"]);
}

#[test]
fn file_that_is_not_a_tape() {
    let lab = Lab::new();
    for contents in [b"plain words\n".repeat(100), fs::read(compile::program("simple")).unwrap()] {
        fs::write(lab.path("input.tape"), contents).unwrap();
        assert_unreadable(&lab, &["not a tape"]);
    }
}

#[test]
fn folder_in_place_of_a_tape() {
    let lab = Lab::new();
    fs::create_dir(lab.path("input.tape")).unwrap();
    assert_unreadable(&lab, &[]);
}

#[test]
fn content_decides_not_the_name() {
    let lab = Lab::with_tape("simple");
    fs::rename(lab.path(TAPE), lab.path("notes.rd")).unwrap();
    assert_eq!(lab.gputape(&["info", "notes.rd", "--json"]).run().ok().json()["launches"], 1);
}

/// A changed byte may be harmless, but it must never pass for a whole tape with other calls.
#[test]
fn damaged_tape_is_noticed() {
    let lab = Lab::with_tape("simple");
    let (whole, calls) = (fs::read(lab.path(TAPE)).unwrap(), lab.calls(&[]));
    let mut noticed = 0;
    for at in (0..whole.len()).step_by(whole.len() / 60 + 1) {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x55;
        fs::write(lab.path(TAPE), damaged).unwrap();
        let opened = lab.gputape(&["info", TAPE, "--json"]).run();
        if opened.status != 0 {
            opened.refuses(2, &[TAPE]);
        } else if opened.json()["complete"] == true {
            assert!(lab.calls(&[]) == calls, "byte {at} changed the calls");
            continue;
        }
        noticed += 1;
    }
    assert!(noticed > 0);
}

#[test]
fn program_that_cannot_be_run_leaves_the_old_output() {
    let lab = Lab::new();
    fs::write(lab.path(TAPE), "precious").unwrap();
    fs::write(lab.path("not-executable"), "").unwrap();
    for program in ["no-such-program", "./no/such/program", "./not-executable"] {
        lab.record(&[], &lab.command(program)).run().refuses(125, &[program]);
        lab.around(&["log"], &lab.command(program)).run().refuses(125, &[program]);
        assert_eq!(fs::read_to_string(lab.path(TAPE)).unwrap(), "precious");
        assert_eq!(fs::read_dir(lab.path("")).unwrap().count(), 2, "files were left behind");
    }
}

#[test]
fn output_that_cannot_be_written_stops_the_program_from_starting() {
    let lab = Lab::new();
    fs::write(lab.path("file"), "precious").unwrap();
    fs::create_dir(lab.path("folder")).unwrap();
    let mut program = lab.command("touch");
    program.arg("ran");
    for output in ["no/such/folder.tape", "file/inside.tape", "folder"] {
        for verb in ["record", "log"] {
            lab.around(&[verb, "-o", output], &program).run().refuses(125, &[output]);
        }
    }
    assert!(!lab.path("ran").exists());
    assert_eq!(fs::read_to_string(lab.path("file")).unwrap(), "precious");
}

#[test]
fn machine_with_no_driver() {
    let mut lab = Lab::with_tape("simple");
    lab.offer([]);
    lab.replay(&[]).run().refuses(2, &["OpenCL"]);
    let devices = lab.gputape(&["devices"]).run();
    assert!(matches!(devices.status, 0 | 2), "{devices}");
    assert_contains(&(devices.stdout + &devices.stderr), &["OpenCL", "driver"]);
    // Reading a tape needs none.
    assert_eq!(lab.info()["launches"], 1);

    // The program fails as it would have, and the tape shows why.
    fs::remove_file(lab.path(TAPE)).unwrap();
    let bare = lab.program("simple").run().exits(1);
    let recorded = lab.record(&[], &lab.program("simple")).run().exits(1);
    assert_contains(&recorded.stderr, &[&bare.stderr]);
    assert_eq!(lab.calls(&[])[0]["result"], "CL_PLATFORM_NOT_FOUND_KHR");
}

#[test]
fn device_that_is_not_there() {
    let lab = Lab::with_tape("simple");
    for device in ["no-such-device", "99"] {
        lab.replay(&["--device", device]).run().refuses(2, &[device]);
    }
}

#[test]
fn bad_usage() {
    let lab = Lab::with_tape("simple");
    for line in [
        "no-such-command",
        "info",
        "dump run.tape --range 5",
        "dump run.tape --range a..b",
        "dump run.tape --thread main",
        "replay run.tape --tolerance nearly=1",
        "replay run.tape --tolerance abs=x",
        "export run.tape --to nowhere -o out",
        "completions no-such-shell",
    ] {
        let refused = lab.gputape(&[]).args(line.split(' ')).run().exits(2);
        assert!(refused.stdout.is_empty() && !refused.stderr.is_empty(), "{refused}");
    }
}
