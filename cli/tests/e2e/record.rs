//! `record` as a wrapper: children, streams, signals, statuses and output names.

use crate::harness::{Lab, Run, TAPE, assert_contains, compile, list, number, settings, texts};
use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

/// A shell script in which `$0` is the program `simple`.
fn script(lab: &Lab, text: &str) -> Command {
    let mut command = lab.command("sh");
    command.args(["-c", text]).arg(compile::program("simple"));
    command
}

fn files_in(lab: &Lab) -> Vec<String> {
    let entries = fs::read_dir(lab.path("")).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[track_caller]
fn assert_children_recorded(lab: &Lab, program: &mut Command, children: u64) {
    lab.record_faithfully(program);
    let launches = lab.calls(&["--name", "clEnqueueNDRangeKernel"]);
    let pids: BTreeSet<_> = launches.iter().map(|call| number(&call["pid"])).collect();
    assert_eq!(pids.len() as u64, children);
    assert!(list(&lab.info()["processes"]).len() as u64 >= children);
    lab.assert_complete(children);
    lab.assert_replays(children);
}

#[test]
fn child_of_env() {
    let lab = Lab::new();
    assert_children_recorded(
        &lab,
        lab.command("env").arg("A=1").arg(compile::program("simple")),
        1,
    );
}

#[test]
fn children_of_a_shell_in_turn_and_at_once() {
    let lab = Lab::new();
    assert_children_recorded(&lab, &mut script(&lab, r#""$0"; cd /; "$0" & "$0"; wait"#), 3);
}

#[test]
fn children_of_python() {
    let lab = Lab::new();
    let mut python = lab.command(settings::tool("venv/bin/python"));
    python.args([
        "-c",
        "import subprocess, sys\nfor _ in range(2): subprocess.run(sys.argv[1], check=True)",
    ]);
    assert_children_recorded(&lab, python.arg(compile::program("simple")), 2);
}

#[test]
fn standard_streams_pass_through() {
    let lab = Lab::new();
    let program = script(&lab, r#""$0" >/dev/null; tr a-z A-Z; echo to-stderr >&2"#);
    let mut running = lab.record(&[], &program).start();
    running.send("from stdin");
    let recorded = running.finish().ok();
    assert_eq!(recorded.stdout, "FROM STDIN");
    assert_contains(&recorded.stderr, &["to-stderr\n"]);
}

#[test]
fn arguments_pass_through_as_they_are() {
    let lab = Lab::new();
    let mut program = lab.command("printf");
    program.args(["[%s]", "-o", "--", "two words", "", "$HOME", "%pid%"]);
    assert_eq!(lab.record_faithfully(&mut program).stdout, "[-o][--][two words][][$HOME][%pid%]");
}

#[test]
fn exit_status_passes_through() {
    for status in [1, 2, 42] {
        let lab = Lab::new();
        lab.record(&[], &script(&lab, &format!(r#""$0"; exit {status}"#))).run().exits(status);
        lab.assert_complete(1);
    }
}

/// The Rust runtime ignores SIGPIPE, and a recorder may well block or ignore others.
#[test]
fn program_inherits_no_signal_settings_and_no_descriptors() {
    let lab = Lab::new();
    lab.record_faithfully(lab.command("grep").args(["^Sig[BI]", "/proc/self/status"]));
    lab.record_faithfully(&mut script(&lab, "exec ls /proc/self/fd"));
}

#[test]
fn signal_sent_to_record_reaches_the_program() {
    let lab = Lab::new();
    let text = r#""$0"; trap 'echo caught; exit 9' TERM; echo "paused $$." >&2; while :; do sleep 0.05; done"#;
    let running = lab.record(&[], &script(&lab, text)).start();
    running.wait_for_pause();
    running.signal(running.pid(), libc::SIGTERM);
    assert_contains(&running.finish().exits(9).stdout, &["caught"]);
    lab.assert_complete(1);
}

#[test]
fn program_with_no_gpu_call_gets_a_remark() {
    let lab = Lab::new();
    let remark = |stderr: &str| stderr.to_lowercase().contains("no gpu call");
    let idle = lab.record(&[], &lab.command("true")).run().ok();
    assert!(idle.stdout.is_empty() && remark(&idle.stderr), "{idle}");
    let busy = lab.record(&[], &lab.program("simple")).run().ok();
    assert!(!remark(&busy.stderr), "{busy}");
}

#[test]
fn tape_is_the_only_file_left_and_replaces_an_old_one() {
    let lab = Lab::new();
    fs::write(lab.path(TAPE), vec![b'x'; 1 << 20]).unwrap();
    lab.record(&[], &lab.program("simple")).run().ok();
    assert_eq!(files_in(&lab), [TAPE]);
    lab.assert_complete(1);
}

#[test]
fn output_has_a_default_name() {
    let lab = Lab::new();
    let recorded = lab.around(&["record"], &lab.program("simple")).run().ok();
    let files = files_in(&lab);
    assert!(matches!(&files[..], [name] if name.ends_with(".tape")), "{files:?}");
    assert_contains(&recorded.stderr, &[&files[0]]);
}

#[test]
fn output_name_expands_pid_and_host() {
    let lab = Lab::new();
    lab.around(&["record", "-o", "%host%+%pid%.tape"], &lab.program("simple")).run().ok();
    let files = files_in(&lab);
    let (host, pid) = files[0].strip_suffix(".tape").unwrap().split_once('+').unwrap();
    assert_eq!(host, fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim());
    assert!(pid.parse::<u32>().is_ok(), "{files:?}");
}

#[test]
fn each_mpi_rank_gets_its_own_tape() {
    let lab = Lab::new();
    let mut mpirun = lab.command(settings::installed("mpirun"));
    mpirun.args(
        "--allow-run-as-root --oversubscribe --bind-to none --host localhost:2 -n 2".split(' '),
    );
    // Nothing leaves this machine, and no remote shell is looked for.
    mpirun.args("--mca btl self,vader --mca oob_tcp_if_include lo --mca plm isolated".split(' '));
    mpirun.arg(settings::gputape()).args(["record", "-o", "r-%rank%.tape", "--"]);
    mpirun.arg(compile::program("rank")).run().ok();
    assert_eq!(files_in(&lab), ["r-0.tape", "r-1.tape"]);
    for rank in 0..2 {
        fs::rename(lab.path(format!("r-{rank}.tape")), lab.path(TAPE)).unwrap();
        lab.assert_complete(rank + 1);
        lab.assert_replays(rank + 1);
    }
}

#[test]
fn calls_only_keeps_every_call_and_no_contents() {
    let lab = Lab::with_tape("odd_size 4000001");
    let size = || fs::metadata(lab.path(TAPE)).unwrap().len();
    let whole = lab.calls(&[]);
    assert!(size() > 4_000_000);
    lab.record(&["--calls-only"], &lab.program("odd_size 4000001")).run().ok();
    assert_eq!(texts(&lab.calls(&[]), "name"), texts(&whole, "name"));
    assert!(size() < 1_000_000, "{} bytes", size());
}

/// The program uploads the same bytes three times, and reads them back.
#[test]
fn contents_are_stored_once() {
    let lab = Lab::with_tape("odd_size 4000001");
    let size = fs::metadata(lab.path(TAPE)).unwrap().len();
    assert!((4_000_000..6_000_000).contains(&size), "{size} bytes");
    lab.assert_replays(1);
}

#[test]
fn sync_makes_the_same_tape() {
    let lab = Lab::new();
    lab.record(&["--sync"], &lab.program("simple")).run().ok();
    lab.assert_complete(1);
    lab.assert_replays(1);
}

#[test]
fn child_that_the_recorder_inherited_is_not_waited_for() {
    let lab = Lab::new();
    let mut shell = script(&lab, r#"sleep 60 & exec "$1" record -o run.tape -- "$0""#);
    shell.arg(settings::gputape()).run().ok();
    lab.assert_complete(1);
}

#[test]
fn signal_sent_to_the_group_reaches_the_program_once() {
    let lab = Lab::new();
    let running = lab.record(&[], &lab.program("mishaps signals")).start();
    running.wait_for_pause();
    for target in [-running.pid(), running.pid(), -running.pid()] {
        running.signal(target, libc::SIGTERM);
        // Signals that are pending together count as one.
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    assert_contains(&running.finish().ok().stdout, &["signals: 3"]);
}

#[test]
fn outputs_that_would_do_harm_are_refused() {
    let lab = Lab::new();
    fs::copy(compile::program("simple"), lab.path("simple")).unwrap();
    for (output, cause) in [("-", "standard"), ("/dev/stdout", "standard"), ("simple", "itself")] {
        lab.gputape(&["record", "-o", output, "--", "./simple"]).run().refuses(125, &[cause]);
    }
}

#[test]
fn run_with_no_call_spares_an_earlier_tape() {
    let lab = Lab::with_tape("simple");
    assert_contains(&lab.record(&[], &lab.command("true")).run().ok().stderr, &["left as it was"]);
    lab.assert_complete(1);
}

#[test]
fn signal_ends_the_wait_for_a_reader() {
    let lab = Lab::new();
    lab.command("mkfifo").arg(TAPE).run().ok();
    let mut command = lab.record(&[], &lab.program("simple"));
    let running = command.env("TMPDIR", lab.path("")).start();
    running.wait_until("the wait", |run| run.stderr().contains("waiting for a reader"));
    running.signal(running.pid(), libc::SIGTERM);
    assert_contains(&running.finish().exits(125).stderr, &["kept as"]);
}
