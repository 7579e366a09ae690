//! Nothing is lost when the program, the recorder or the disk gives out.

use crate::harness::{
    Case, Fault, Lab, Outcome, Run, Skip, TAPE, compile, line_with, number, settings, texts,
};
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::{fs, ptr};

cases! {
    replays_after_sigkill: Case::new("dies kill", 1).exits(128 + libc::SIGKILL);
    replays_after_sigsegv: Case::new("dies segv", 1).exits(128 + libc::SIGSEGV);
    replays_after_abort: Case::new("dies abort", 1).exits(128 + libc::SIGABRT);
    replays_after_underscore_exit: Case::new("dies _exit", 1).exits(7);
}

fn call_names(lab: &Lab) -> Vec<String> {
    texts(&lab.calls(&[]), "name").into_iter().map(String::from).collect()
}

#[test]
fn every_call_before_a_crash_is_on_the_tape() {
    let lab = Lab::with_tape("dies return");
    let all = call_names(&lab);
    assert_eq!(all.iter().filter(|name| *name == "clSetKernelArg").count(), 5002);
    assert_eq!(all.last().unwrap(), "clFlush");
    for (ending, status) in [("kill", 137), ("segv", 139), ("_exit", 7)] {
        lab.record(&[], &lab.program(&format!("dies {ending}"))).run().exits(status);
        assert!(call_names(&lab) == all, "calls were lost to {ending}");
        assert_eq!(lab.calls(&[]).last().unwrap()["result"], "CL_SUCCESS");
    }
}

/// A terminal sends SIGINT to the whole foreground group.
#[test]
fn ctrl_c_leaves_a_good_tape() {
    let lab = Lab::new();
    let mut running = lab.record(&[], &lab.program("pauses")).start();
    running.wait_for_pause();
    running.signal(-running.pid(), libc::SIGINT);
    assert_eq!(running.wait_for_exit(), 128 + libc::SIGINT);
    lab.assert_complete(1);
    lab.assert_replays(1);
}

#[test]
fn program_outlives_its_recorder_and_loses_nothing() {
    let whole = Lab::new();
    let expected = whole.record_faithfully(&mut whole.program("pauses")).stdout;

    let lab = Lab::new();
    let mut running = lab.record(&[], &lab.program("pauses")).start();
    running.wait_for_pause();
    running.signal(running.pid(), libc::SIGKILL);
    assert_eq!(running.wait_for_exit(), 128 + libc::SIGKILL);
    running.send("");
    running.wait_for_group();
    assert_eq!(running.stdout(), expected);

    assert_eq!(lab.info()["calls"], whole.info()["calls"]);
    assert!(call_names(&lab) == call_names(&whole), "the calls differ");
    lab.assert_replays(2);
    lab.assert_notices(Fault::Define, 2);
}

#[test]
fn recorder_and_program_killed_together_lose_nothing() {
    let refusing = compile::library("no-hard-links.so", "no_hard_links", &[]);
    for (preload, links) in [(Default::default(), 2), (refusing, 1)] {
        let lab = Lab::new();
        let mut running =
            lab.record(&[], &lab.program("pauses")).env("LD_PRELOAD", preload).start();
        running.wait_for_pause();
        running.signal(-running.pid(), libc::SIGKILL);
        running.wait_for_exit();
        running.wait_for_group();
        assert_eq!(
            std::os::unix::fs::MetadataExt::nlink(&lab.path(TAPE).metadata().unwrap()),
            links
        );
        assert_eq!(call_names(&lab).last().unwrap(), "clReleaseMemObject");
        lab.assert_replays(1);
    }
}

/// The program ran on unharmed, `record` told of the loss, and the tape is good up to the cut.
#[track_caller]
fn assert_cut_short(lab: &Lab, recorded: Outcome) {
    assert_eq!(recorded.stdout, lab.program("pauses").run().ok().stdout, "{recorded}");
    assert!(matches!(recorded.status, 0 | 125), "{recorded}");
    let said = recorded.stderr.replace(lab.path("").to_str().unwrap(), "").to_lowercase();
    assert!(["cut", "incomplete"].iter().any(|word| said.contains(word)), "{recorded}");
    let info = lab.info();
    assert_eq!(info["complete"], false);
    assert!(number(&info["calls"]) >= 14, "{info}");
    lab.assert_replays_with(3, 1);
}

fn limit_file_size(pid: i32, bytes: u64) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
    // SAFETY: `limit` outlives the call, and the old limit is not asked for.
    assert_eq!(unsafe { libc::prlimit(pid, libc::RLIMIT_FSIZE, &limit, ptr::null_mut()) }, 0);
}

#[test]
fn file_size_limit_cuts_the_tape_and_spares_the_program() {
    let lab = Lab::new();
    let mut command = lab.record(&[], &lab.program("pauses"));
    // With SIGXFSZ ignored a write over the limit just fails, as it does on a full disk.
    let ignore = || {
        // SAFETY: `signal` takes plain values and is safe after a fork.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        Ok(())
    };
    // SAFETY: `ignore` neither allocates nor locks.
    let running = unsafe { command.pre_exec(ignore) }.start();
    for pid in [running.wait_for_pause(), running.pid()] {
        limit_file_size(pid, 4 << 20);
    }
    assert_cut_short(&lab, running.finish());
}

#[test]
fn full_disk_cuts_the_tape_and_spares_the_program() {
    let lab = Lab::new();
    fs::create_dir(lab.path("disk")).unwrap();
    let on_small_disk = |script: &str| {
        let mut command = lab.command("unshare");
        let script = format!("mount -t tmpfs -o size=256m tmpfs disk || exit; {script}");
        command.args(["--map-root-user", "--mount", "sh", "-c", &script]);
        command
    };
    if on_small_disk("true").run().status != 0 {
        return Skip::Component.because("cannot mount a tmpfs in a private namespace");
    }
    let script = r#""$0" record -o disk/run.tape -- "$1"; status=$?
                    rm disk/filler; cp -r disk/. .; exit $status"#;
    let running =
        on_small_disk(script).arg(settings::gputape()).arg(compile::program("pauses")).start();
    let program = running.wait_for_pause();

    let mut filler = File::create(format!("/proc/{program}/cwd/disk/filler")).unwrap();
    while filler.write_all(&[0; 1 << 16]).is_ok() {}
    filler.set_len(filler.metadata().unwrap().len() - (4 << 20)).unwrap();
    drop(filler);
    assert_cut_short(&lab, running.finish());
}

#[test]
fn tape_cut_anywhere_opens_or_is_refused() {
    let lab = Lab::with_tape("pauses");
    let (whole, calls) = (fs::read(lab.path(TAPE)).unwrap(), number(&lab.info()["calls"]));
    let mut most = 0;
    for length in [1, 7, 40, 300, whole.len() / 3, whole.len() / 2, whole.len() - 1] {
        fs::write(lab.path(TAPE), &whole[..length]).unwrap();
        let opened = lab.gputape(&["info", TAPE, "--json"]).run();
        if opened.status != 0 && length <= 300 {
            opened.refuses(2, &[TAPE]);
            continue;
        }
        let info = opened.ok().json();
        let found = number(&info["calls"]);
        assert!((most..=calls).contains(&found), "{found} calls in {length} bytes");
        assert!(found == calls || info["complete"] == false, "a cut at {length} went unnoticed");
        most = found;
    }
    assert_eq!(most, calls, "only the end marker was missing");
}

#[test]
fn truncated_tape_of_two_threads_replays_without_differences_even_when_packed() {
    let lab = Lab::with_tape("turns");
    let whole = fs::read(lab.path(TAPE)).unwrap();
    lab.gputape(&["pack", TAPE, "-o", "packed"]).run().ok();
    let packed = fs::read(lab.path("packed")).unwrap();
    assert!(packed.len() < whole.len() * 11 / 10, "packing made it larger");
    for tape in [whole, packed] {
        fs::write(lab.path(TAPE), &tape[..tape.len() * 8 / 10]).unwrap();
        let calls = lab.info()["calls"].clone();
        assert!(number(&calls) > 10_000, "intact records must stay readable");
        lab.assert_replays_with(3, 1);
        lab.gputape(&["pack", TAPE, "-o", TAPE]).run().ok();
        assert_eq!(lab.info()["calls"], calls);
        lab.assert_replays_with(3, 1);
    }
}

#[test]
fn pointer_that_was_readable_once_is_not_trusted() {
    let lab = Lab::new();
    lab.record_faithfully(&mut lab.program("mishaps unmapped"));
}

#[test]
fn call_that_the_program_died_in_is_named() {
    let lab = Lab::new();
    let said = lab.record(&["--log"], &lab.program("mishaps crash")).run().exits(139).stderr;
    line_with(&said, &["clGetPlatformInfo(", "= (never returned)"]);
    line_with(&said, &["killed by SIGSEGV inside clGetPlatformInfo"]);
}

#[test]
fn tape_survives_the_removal_of_its_folder() {
    let lab = Lab::new();
    let mut script = lab.command("sh");
    script.args(["-c", r#""$0"; rm -r run.tape*"#]).arg(compile::program("simple"));
    line_with(&lab.record(&[], &script).run().ok().stderr, &[".parts was removed"]);
    lab.assert_replays(1);
}
