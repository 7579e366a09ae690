//! No command costs the user a file.

use crate::extremes::limited;
use crate::harness::{Lab, Run, TAPE, assert_contains, compile, number};
use std::fs;
use std::os::unix::fs::symlink;

fn read(lab: &Lab, name: &str) -> Vec<u8> {
    fs::read(lab.path(name)).unwrap()
}

fn gputape(lab: &Lab, line: &str) -> std::process::Command {
    lab.gputape(&Vec::from_iter(line.split(' ')))
}

#[test]
fn a_run_that_came_to_nothing_goes_beside_the_good_tape() {
    let lab = Lab::with_tape("simple");
    let good = read(&lab, TAPE);
    let mut no_device = lab.record(&[], &lab.program("simple"));
    no_device.env("OCL_ICD_VENDORS", "/dev/null");
    let no_launch = lab.record(&[], &lab.program("binary save"));
    let large = limited(&lab, "-S -f unlimited", &lab.program("odd_size 4000001"));
    let cut = limited(&lab, "-S -f 2000", &lab.record(&[], &large));
    for (mut record, why, aside) in [
        (no_device, "found no device", "run.new.tape"),
        (no_launch, "launched nothing", "run.new-2.tape"),
        (cut, "was cut short", "run.new-3.tape"),
    ] {
        assert_contains(&record.run().stderr, &["left as it was", why, aside]);
        assert!(read(&lab, TAPE) == good, "{why}");
        assert!(number(&lab.info_of(aside)["calls"]) > 0);
    }
    lab.record(&[], &lab.program("two_kernels")).run().ok();
    assert!(read(&lab, TAPE) != good);
}

#[test]
fn a_run_replaces_a_tape_that_got_no_further() {
    let lab = Lab::with_tape("binary save");
    let earlier = read(&lab, TAPE);
    lab.record(&[], &lab.program("binary save")).run().ok();
    assert!(read(&lab, TAPE) != earlier);
}

#[test]
fn an_export_replaces_only_its_own_files() {
    let lab = Lab::with_tape("simple");
    lab.record(&[], &lab.program("two_kernels")).run().ok();
    fs::rename(lab.path(TAPE), lab.path("other.tape")).unwrap();
    lab.record(&[], &lab.program("simple")).run().ok();
    for (to, out, own) in [
        ("c", "c", "c/Makefile"),
        ("c", "linked", "linked/kernels"),
        ("sources", "sources", "sources/program-1/source.cl"),
        ("perfetto", "notes.txt", "notes.txt"),
    ] {
        let export = |tape| gputape(&lab, &format!("export {tape} --to {to} -o {out}")).run();
        fs::create_dir_all(lab.path(own).parent().unwrap()).unwrap();
        fs::write(lab.path(own), "mine").unwrap();
        export(TAPE).refuses(2, &[own, "not from an earlier export"]);
        assert_eq!(read(&lab, own), b"mine");
        assert!(!lab.path(out).join("main.c").exists());
        fs::remove_file(lab.path(own)).unwrap();
        export(TAPE).ok();
        let again = export("other.tape").ok();
        assert!(!again.stderr.contains("kept as"), "{again}");
    }
    fs::create_dir(lab.path("repro")).unwrap();
    fs::write(lab.path("repro/report.txt"), "mine").unwrap();
    gputape(&lab, "diff run.tape --against-build-options -DFAULT=1 -o repro").run().exits(2);
    assert_eq!(read(&lab, "repro/report.txt"), b"mine");
}

#[test]
fn no_command_replaces_its_input_under_any_name() {
    let lab = Lab::with_tape("simple");
    lab.command("sh")
        .args(["-c", "gzip <run.tape >input; head -c 256 /dev/urandom >data; mkdir sub"])
        .run()
        .ok();
    lab.alone(&mut lab.program("simple")).run().ok();
    for (input, lines) in [
        (TAPE, &["trim run.tape --launches 0..1 -o"][..]),
        ("recording/tape", &["pack recording -o", "baseline recording -o"]),
        (
            "input",
            &[
                "trim input --launches 0..1 -o",
                "baseline input -o",
                "pack input -o",
                "report input -o",
                "export input --to perfetto -o",
                "replay input --junit",
            ],
        ),
        (
            "data",
            &[
                "replay run.tape --input 0=data --junit",
                "replay run.tape --source advance=data --junit",
                "report run.tape --diff data -o",
            ],
        ),
    ] {
        let before = read(&lab, input);
        symlink(input, lab.path("soft")).unwrap();
        fs::hard_link(lab.path(input), lab.path("hard")).unwrap();
        for name in [input, "soft", "hard", &format!("sub/../{input}")] {
            for line in lines {
                gputape(&lab, line).arg(name).run().refuses(2, &["which this command reads"]);
            }
        }
        assert!(read(&lab, input) == before);
        ["soft", "hard"].iter().for_each(|name| fs::remove_file(lab.path(name)).unwrap());
    }
    gputape(&lab, "replay run.tape --input 0=data --output 0=./data").run().refuses(2, &["reads"]);
    for line in ["record -o data -- cat ./data", "log -o data -- dd if=data"] {
        gputape(&lab, line).run().refuses(125, &["an argument of the program"]);
    }
    gputape(&lab, "baseline run.tape -o ./run.tape").run().ok();
    let mut damaged = read(&lab, TAPE);
    let middle = damaged.len() * 9 / 10;
    damaged[middle] ^= 1;
    fs::write(lab.path(TAPE), &damaged).unwrap();
    gputape(&lab, "pack run.tape -o run.tape").run().refuses(2, &["damaged"]);
    assert!(read(&lab, TAPE) == damaged);
}

#[test]
fn a_full_disk_is_reported_as_one() {
    let lab = Lab::with_tape("encodings");
    let (full, library) = (lab.path("full"), compile::library("full_disk.so", "full_disk", &[]));
    fs::create_dir(&full).unwrap();
    let simple = compile::program("simple");
    let record = format!("record -o full/out -- {}", simple.display());
    for line in [
        &record,
        "library -o full/out",
        "pack run.tape -o full/out",
        "trim run.tape --launches 0..1 -o full/out",
        "baseline run.tape -o full/out",
        "report run.tape -o full/out",
        "export run.tape --to c -o full/out",
        "export run.tape --to sources -o full/out",
        "export run.tape --to perfetto -o full/out",
        "replay run.tape --junit full/out",
        "replay run.tape --output 0=full/out",
        "diff run.tape --against-build-options -DFAULT=1 -o full/out",
    ] {
        let ran = gputape(&lab, line).env("LD_PRELOAD", &library).env("TEST_FULL", &full).run();
        assert!(ran.status == 2 || ran.status == 125, "{ran}");
        assert_contains(&ran.stderr, &["No space left on device"]);
        assert_eq!(fs::read_dir(&full).unwrap().count(), 0, "{ran}");
    }
    lab.command("gzip").args(["-k", TAPE]).run().ok();
    for (variable, line) in [
        ("TMPDIR", "info run.tape.gz"),
        ("TMPDIR", "replay run.tape"),
        ("POCL_CACHE_DIR", "replay run.tape"),
        ("POCL_CACHE_DIR", "replay run.tape --loop 2"),
    ] {
        let mut command = gputape(&lab, line);
        command.env("LD_PRELOAD", &library).env("TEST_FULL", &full).env(variable, &full);
        command.run().refuses(2, &["No space left on device"]);
    }
    for line in ["info run.tape", "dump run.tape", "replay run.tape", "devices", "completions bash"]
    {
        let out = fs::File::create("/dev/full").unwrap();
        let ran = gputape(&lab, line).start_with(Some(out.into())).finish().exits(2);
        assert_contains(&ran.stderr, &["No space left on device"]);
    }
}
