//! Programs and surroundings that are out of the ordinary, and commands that are interrupted.

use crate::harness::{Case, Lab, Run, TAPE, compile, number, settings};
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

fn limited(lab: &Lab, limit: &str, command: &Command) -> Command {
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
fn a_buffer_of_more_than_4_gib() {
    let lab = Lab::new();
    let recorded = lab.record(&[], &lab.program("huge")).run();
    if recorded.status == 77 {
        return settings::say_skipped(&recorded.stderr);
    }
    recorded.ok();
    assert!(number(&lab.info()["bytes"]) < 1 << 20);
    lab.assert_replays(1);
}

#[test]
fn two_recordings_at_once_in_one_folder_and_to_one_name() {
    let lab = Lab::new();
    let runs = [TAPE, TAPE, "other.tape"]
        .map(|name| lab.around(&["record", "-o", name], &lab.program("pauses")).start());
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
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // Launch 257 never ends.
        let mut running =
            lab.gputape(&["trim", TAPE, "--launches", "300..301", "-o", "old"]).start();
        running.wait_until("the draft and the scratch folder", |_| {
            count("") == 4 && count("tmp") != 0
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
