//! The OpenCL extensions of phones, against the stand-in in `programs/phone_driver.c`.

use std::process::Command;

use crate::harness::{Case, Driver, Lab, Run, TAPE, assert_contains, compile, list, number};

// Each is replayed, trimmed and exported on a device that has none of the extensions.
cases! {
    recordings_as_mnn_finds_them: Case::new("phone recordings dlsym", 6).on_phone();
    recording_with_svm: Case::new("phone svm-recording global", 1).on_phone();
    host_memory_as_acl_imports_it: Case::new("phone host dlsym", 2).on_phone().spoiling(2);
    dma_buf_as_litert_imports_it: Case::new("phone dma-buf pixel", 2).on_phone().spoiling(2);
}

fn phone() -> Lab {
    let mut lab = Lab::new();
    lab.set("LD_LIBRARY_PATH", compile::phone_driver());
    lab
}

fn client(lab: &Lab, work: &str, way: &str) -> Command {
    let program = match way {
        "linked" | "linked-now" => {
            let library = format!("-L{}", compile::phone_driver().display());
            let binding = if way == "linked" { "-Wl,-zlazy" } else { "-Wl,-znow,-zrelro" };
            let flags = [
                "-DLINKED",
                &library,
                "-l:libOpenCL.so.1",
                binding,
                "-Wl,--unresolved-symbols=ignore-all,-zundefs,--export-dynamic",
            ];
            compile::custom(&format!("phone-{way}"), "phone", &flags)
        }
        _ => compile::program("phone"),
    };
    let mut command = lab.command(program);
    command.args([work, way]);
    command
}

#[test]
fn the_same_device_gets_the_recordings_and_the_hints_and_another_gets_launches() {
    let mut lab = phone();
    lab.record(&["--device-times"], &client(&lab, "recordings", "linked")).run().ok();
    lab.assert_complete(6);
    let dump = lab.gputape(&["dump", TAPE]).run().ok().stdout;
    assert_contains(
        &dump,
        &["recording=commands#1", "{launch=1, data=buffer#2", "{launch=1, add=9}"],
    );

    lab.set("PHONE_LOG", "1");
    let hints = ["context hint 0x40c5", "context hint 0x40cc", "perf hint 0x40c3"];
    let log = lab.replay(&[]).run().ok().stderr;
    assert_contains(&log, &hints);
    assert_eq!(log.matches("recording of 2").count(), 3);
    assert_contains(&lab.replay(&["--loop", "2"]).run().ok().stderr, &["context hint 0x40c3"]);

    // This one cannot clone a kernel.
    lab.unset("LD_LIBRARY_PATH");
    lab.offer([Driver::Oclgrind]);
    assert_eq!(lab.replay(&["--json"]).run().ok().json()["launches"], 6);
}

#[test]
fn an_import_replays_on_the_device_that_refused_to_read_it() {
    let lab = phone();
    lab.record(&[], &client(&lab, "dma-buf", "look-up")).run().ok();
    lab.assert_replays(2);
}

#[test]
fn an_import_that_cannot_be_read_marks_the_tape() {
    let lab = phone();
    let recorded = lab.record(&[], &client(&lab, "hardware-buffer", "dlsym")).run().ok();
    assert_contains(&recorded.stderr, &["host memory cannot be read"]);
}

#[test]
fn an_unknown_function_marks_the_tape_when_it_is_called_however_it_was_found() {
    for way in ["dlsym", "pixel", "look-up", "global", "linked", "linked-now"] {
        let lab = phone();
        let recorded = lab.record(&[], &client(&lab, "unknown", way)).run().ok();
        assert_eq!(recorded.stdout, "sum: 45.5\n");
        let info = lab.info();
        assert!(
            info["complete"] == false && list(&info["unreplayable"]).len() == 1,
            "{way}: {info}"
        );
        assert_contains(&recorded.stderr, &["clAddUpACME"]);

        let lab = phone();
        lab.record(&[], &client(&lab, "host", way)).run().ok();
        lab.assert_complete(2);
    }
}

#[test]
fn it_does_so_before_any_other_call_and_in_a_plug_in_that_comes_late() {
    let lab = phone();
    let folder = format!("-L{}", compile::phone_driver().display());
    let flags = [&*folder, "-l:libOpenCL.so"];
    let mut host = client(&lab, "plug-in", "dlsym");
    host.arg(compile::library("phone-plug-in.so", "phone_plug_in", &flags));
    for program in [client(&lab, "unknown-first", "linked"), host] {
        let recorded = lab.record(&[], &program).run().ok();
        assert_eq!(recorded.stdout, "sum: 45.5\n");
        assert_contains(&recorded.stderr, &["clAddUpACME"]);
    }
}

#[test]
fn a_window_has_the_updates_from_before_it_and_counts_each_launch_of_a_recording() {
    let lab = phone();
    lab.record(&["--last", "0.05"], &client(&lab, "long-recording", "dlsym")).run().ok();
    let launches = number(&lab.info()["launches"]);
    assert!(launches < 59, "the window has the first frame");
    lab.assert_complete(launches);
    lab.assert_replays(launches);

    let lab = phone();
    lab.record(&["--launches", "4..6"], &client(&lab, "recordings", "dlsym")).run().ok();
    lab.assert_replays(2);
}
