//! Programs and surroundings that are out of the ordinary, and commands that are interrupted.

use crate::harness::{Case, Lab, Run, Skip, TAPE, assert_contains, compile, number, settings};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// The tape has each call that the program counted, and replays.
#[track_caller]
fn assert_keeps_every_call(lab: &Lab, mut record: Command) {
    let said = record.run().ok().stdout;
    let asked: usize = said.trim().rsplit_once("asked ").unwrap().1.parse().unwrap();
    assert_eq!(lab.calls(&["--name", "clGetPlatformInfo"]).len(), asked);
    lab.assert_complete(1);
    lab.assert_replays(1);
}

#[test]
fn crowds_of_threads_and_processes_and_calls_from_a_signal_handler() {
    for variant in ["threads", "short-threads", "children", "orphan", "signals"] {
        let lab = Lab::new();
        assert_keeps_every_call(&lab, lab.record(&[], &lab.program(&format!("crowds {variant}"))));
    }
}

pub fn limited(lab: &Lab, limit: &str, command: &Command) -> Command {
    let mut shell = lab.command("sh");
    shell.args(["-c", &format!(r#"ulimit {limit}; exec "$@""#), "sh"]);
    shell.arg(command.get_program()).args(command.get_args());
    shell
}

#[test]
fn few_descriptors() {
    let lab = Lab::new();
    let record = lab.record(&[], &lab.program("crowds threads"));
    assert_keeps_every_call(&lab, limited(&lab, "-n 16", &record));
    assert_keeps_every_call(&lab, lab.record(&[], &lab.program("crowds no-descriptors")));
}

pub fn is_root() -> bool {
    // SAFETY: no arguments.
    let is_root = unsafe { libc::geteuid() } == 0;
    if !is_root {
        Skip::Component.because("only root can act as another user");
    }
    is_root
}

#[test]
fn a_child_that_becomes_another_user_does_not_end_the_recording() {
    if is_root() {
        let lab = Lab::new();
        let recorded = lab.record(&[], &lab.program("crowds other-user")).run().ok();
        assert_contains(&recorded.stderr, &["is not recorded"]);
        assert_eq!(lab.calls(&["--name", "clGetPlatformInfo"]).len(), 1);
        assert_eq!(lab.info()["complete"], false);
        lab.assert_replays(1);
    }
}

#[test]
fn another_users_link_in_a_shared_folder_is_not_followed() {
    if !is_root() {
        return;
    }
    let lab = Lab::with_tape("crowds children");
    let script = "mkdir victim; mkdir -m 1777 shared; ln -s ../victim shared/link;
                  chown -h 65534 shared/link; ln -s shared/link own";
    lab.command("sh").args(["-ec", script]).run().ok();
    for out in ["shared/link", "shared/link/out", "own/out"] {
        for command in [&["pack"][..], &["export", "--to", "sources"]] {
            lab.gputape(command).args([TAPE, "-o", out]).run().refuses(2, &["another user"]);
        }
    }
    lab.gputape(&["library", "-o", "lib.so"]).run().ok();
    for folder in ["shared/link", "shared/link/", "shared/link/new"] {
        let mut program = lab.program("crowds children");
        let alone = program.env("LD_PRELOAD", "./lib.so").env("GPUTAPE_DIR", folder).run().ok();
        assert_contains(&alone.stderr, &["is not recorded"]);
    }
    assert_eq!(fs::read_dir(lab.path("victim")).unwrap().count(), 0);
}

#[test]
fn a_quiet_thread_does_not_cost_a_cut_tape_its_calls() {
    let lab = Lab::new();
    let program = limited(&lab, "-S -f unlimited", &lab.program("crowds one-busy"));
    limited(&lab, "-S -f 1000", &lab.record(&[], &program)).run().ok();
    let info = lab.info();
    assert!(info["complete"] == false && number(&info["calls"]) > 50_000, "{info}");
}

#[test]
fn an_output_that_is_a_descriptor_is_written_to_and_not_replaced() {
    let lab = Lab::with_tape("crowds children");
    for name in ["/dev/stdout", "/dev/fd/3"] {
        let script = format!(r#"exec >log 3>log2; echo first; echo first >&3; "$@" -o {name}"#);
        let mut shell = lab.command("sh");
        shell
            .args(["-c", &script, "sh"])
            .arg(settings::gputape())
            .args(["report", TAPE])
            .run()
            .ok();
        let log = fs::read(lab.path(if name == "/dev/stdout" { "log" } else { "log2" })).unwrap();
        assert!(log.to_ascii_lowercase().starts_with(b"first\n<!doctype"), "{name}");
    }
}

#[test]
fn only_work_that_needs_a_temporary_folder_fails_without_one_and_names_it() {
    let mut lab = crate::kgsl::recorded("like_opencl");
    lab.gputape(&["export", TAPE, "--to", "rd", "-o", "run.rd"]).run().ok();
    lab.set("TMPDIR", "/dev/null/missing");
    lab.replay(&[]).run().ok();
    lab.gputape(&["report", TAPE, "-o", "page.html"]).run().ok();
    for (line, status) in [
        (&["info", "run.rd"][..], 2),
        (&["report", TAPE, "-o", "/dev/stdout"], 2),
        (&["log", "--", "true"], 125),
    ] {
        lab.gputape(line).run().refuses(status, &["/dev/null/missing", "TMPDIR"]);
    }
    for (program, status) in [("simple", 0), ("encodings", 2)] {
        let lab = Lab::with_tape(program);
        let replay = lab.replay(&[]).env("TMPDIR", "/dev/null/missing").run();
        assert_eq!(replay.exits(status).stderr.contains("/dev/null/missing"), status != 0);
    }
}

#[test]
fn an_export_that_cannot_finish_changes_nothing() {
    let lab = Lab::with_tape("crowds children");
    fs::create_dir_all(lab.path("out/objects.h")).unwrap();
    lab.gputape(&["export", TAPE, "--to", "c", "-o", "out"]).run().refuses(2, &["out/objects.h"]);
    assert_eq!(fs::read_dir(lab.path("out")).unwrap().count(), 1);
}

#[test]
fn a_small_file_size_limit_from_the_start_spares_the_program() {
    let lab = Lab::new();
    let mut program = lab.command(settings::installed("clinfo"));
    program.arg("-l");
    let bare = program.run().ok();
    // That is too small for any lane, and the program leaves SIGXFSZ as it is.
    let recorded = lab.record(&[], &limited(&lab, "-f 400", &program)).run().ok();
    assert_eq!(recorded.stdout, bare.stdout);
    assert!(recorded.stderr.contains("incomplete"), "{recorded}");
    assert_eq!(lab.info()["complete"], false);
}

#[test]
#[ignore = "it goes through 4 GiB several times, which takes a minute"]
fn a_buffer_of_more_than_4_gib() {
    let lab = Lab::new();
    let recorded = lab.record(&[], &lab.program("huge")).run();
    if recorded.status == 77 {
        return Skip::Hardware.because(&recorded.stderr);
    }
    recorded.ok();
    assert!(number(&lab.info()["bytes"]) < 1 << 20);
    lab.assert_replays(1);
}

#[test]
fn two_recordings_at_once_in_one_folder_and_to_one_name() {
    let lab = Lab::new();
    let runs = [TAPE, TAPE, "other.tape"]
        .map(|name| lab.around(&["record", "-o", name], &lab.program("pauses few")).start());
    runs.iter().for_each(|running| _ = running.wait_for_pause());
    for running in runs {
        running.finish().ok();
    }
    lab.assert_complete(2);
    lab.assert_replays(2);
    lab.assert_part_replays("other.tape", 2);
    assert_eq!(fs::read_dir(lab.path("")).unwrap().count(), 2);
}

#[test]
fn a_recording_of_a_replay() {
    let Some(lab) = Case::new("maps write", 2).record() else { return };
    fs::rename(lab.path(TAPE), lab.path("first.tape")).unwrap();
    lab.record(&[], &lab.gputape(&["replay", "first.tape"])).run().ok();
    lab.assert_complete(2);
    lab.assert_replays(2);
}

#[test]
fn an_interrupted_command_leaves_the_old_output_and_no_litter() {
    let mut lab = Lab::with_tape("long_run");
    fs::create_dir(lab.path("tmp")).unwrap();
    lab.set("TMPDIR", lab.path("tmp"));
    lab.set("POCL_EXTRA_BUILD_FLAGS", "-DFAULT=4");
    fs::write(lab.path("old"), "old").unwrap();
    let count = |folder| fs::read_dir(lab.path(folder)).unwrap().count();
    // Launch 257 never ends.
    let trim = &["trim", TAPE, "--launches", "300..301", "-o", "old"][..];
    for (signal, line) in
        [(libc::SIGINT, trim), (libc::SIGTERM, trim), (libc::SIGINT, &["profile", TAPE])]
    {
        let mut running = lab.gputape(line).start();
        running.wait_until("the draft and the scratch folder", |running| {
            (count("") == 4 || running.stderr().contains("profiling on")) && count("tmp") != 0
        });
        running.signal(running.pid(), signal);
        assert_eq!(running.wait_for_exit(), 128 + signal);
        running.wait_for_group();
        assert_eq!((count(""), count("tmp")), (3, 0));
        assert_eq!(fs::read(lab.path("old")).unwrap(), b"old");
    }
}

#[test]
fn tapes_and_working_files_are_their_owners_alone_and_have_no_environment() {
    let lab = Lab::new();
    let mut record = lab.record(&[], &lab.command(compile::program("pauses")));
    let running = record.env("A_SECRET", "not-for-the-tape").start();
    running.wait_for_pause();
    let assert_private = |path: &std::path::Path| {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    };
    for entry in fs::read_dir(lab.path("")).unwrap().map(|entry| entry.unwrap().path()) {
        assert_private(&entry);
        fs::read_dir(&entry)
            .into_iter()
            .flatten()
            .for_each(|inner| assert_private(&inner.unwrap().path()));
    }
    running.finish().ok();
    assert_private(&lab.path(TAPE));
    for command in [&["dump", TAPE, "--notes", "--json"][..], &["info", TAPE, "--json"]] {
        assert!(!lab.gputape(command).run().ok().stdout.contains("not-for-the-tape"));
    }
}
