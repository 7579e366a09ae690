//! The live log, and calls that hang.

use crate::harness::{
    Lab, Run, Running, TAPE, assert_contains, assert_printable, compile, line_with, list, settings,
    texts,
};
use std::time::Duration;
use std::{fs, thread};

/// The function of each `clName(…) = result` line.
fn logged_calls(log: &str) -> Vec<&str> {
    let finished = log.lines().filter(|line| line.contains(") = "));
    finished
        .filter_map(|line| line.split_once('(')?.0.rsplit(' ').next())
        .filter(|name| name.starts_with("cl"))
        .collect()
}

fn log_of(lab: &Lab, options: &[&str], program: &str) -> String {
    lab.around(&[&["log"], options].concat(), &lab.program(program)).run().ok().stderr
}

#[test]
fn log_has_a_heading_and_then_every_call() {
    let lab = Lab::new();
    let logged = lab.around(&["log"], &lab.program("showcase")).run().ok();
    assert_eq!(fs::read_dir(lab.path("")).unwrap().count(), 0, "log leaves no file");
    assert_eq!(logged.stdout, lab.record_faithfully(&mut lab.program("showcase")).stdout);
    let log = &logged.stderr;
    let heading = log.split("clGetPlatformIDs(").next().unwrap();
    assert_contains(heading, &[logged.stdout.lines().next().unwrap()]);
    assert_eq!(logged_calls(log), texts(&lab.calls(&[]), "name"));
    line_with(log, &["clCreateBuffer(", "CL_MEM_ALLOC_HOST_PTR", "size=256", ") = buffer#"]);
    line_with(log, &["clSetKernelArg(", "gain", "float", "2.5", ") = CL_SUCCESS"]);
    assert_contains(log.split_once("CL_BUILD_PROGRAM_FAILURE").unwrap().1, &["no_such_name"]);
}

#[test]
fn long_strings_are_shortened_and_escaped() {
    let log = log_of(&Lab::new(), &[], "showcase");
    assert_printable(&log);
    let source = line_with(&log, &["clCreateProgramWithSource(", ") = program#"]);
    assert!(source.len() < 1000, "{source}");
    line_with(&log, &["clCreateKernel(", "bad\\nname", "CL_INVALID_KERNEL_NAME"]);
}

#[test]
fn lines_of_threads_never_mix() {
    let log = log_of(&Lab::new(), &[], "chatter");
    let whole = |line: &&str| {
        line.matches("clSetKernelArg(").count() == 1 && line.ends_with(") = CL_SUCCESS")
    };
    assert_eq!(log.lines().filter(whole).count(), 8000);
    assert_eq!(
        log.matches("clSetKernelArg(").count() - log.matches("Waiting for clSetKernelArg(").count(),
        8000
    );
}

#[test]
fn filters() {
    let lab = Lab::new();
    let names = |options: &[&str]| logged_calls(&log_of(&lab, options, "showcase")).join(" ");
    assert_eq!(names(&["--name", "cl*Read*"]), "clEnqueueReadBuffer");
    assert_eq!(names(&["--errors"]), "clCreateKernel clEnqueueNDRangeKernel clBuildProgram");
    assert_eq!(names(&["--range", "1..3"]), "clGetDeviceIDs clGetPlatformInfo");
    assert_eq!(names(&["--kernel", "wipe", "--name", "clSet*"]), "clSetKernelArg");
    assert_eq!(names(&["--thread", "1"]), "");
}

#[test]
fn log_goes_to_the_file_that_is_named() {
    let lab = Lab::new();
    assert_eq!(logged_calls(&log_of(&lab, &["-o", "calls.txt"], "simple")), [""; 0]);
    assert_eq!(logged_calls(&fs::read_to_string(lab.path("calls.txt")).unwrap()).len(), 14);
}

#[test]
fn cl_trace_output_is_honoured_with_the_programs_pid() {
    let mut lab = Lab::new();
    lab.set("CL_TRACE_OUTPUT", "trace-%pid%.txt");
    let running = lab.around(&["log"], &lab.program("hangs")).start();
    let pid = running.wait_for_pause();
    assert_eq!(logged_calls(&running.finish().ok().stderr), [""; 0]);
    let log = fs::read_to_string(lab.path(format!("trace-{pid}.txt"))).unwrap();
    assert!(logged_calls(&log).contains(&"clFinish"), "{log}");
}

#[test]
fn log_passes_the_status_on_and_keeps_the_last_call() {
    let lab = Lab::new();
    let logged = lab.around(&["log"], &lab.program("dies kill")).run().exits(137);
    assert_eq!(logged_calls(&logged.stderr).last(), Some(&"clFlush"));
}

#[test]
fn record_can_log_too() {
    let lab = Lab::new();
    let recorded = lab.record(&["--log"], &lab.program("simple")).run().ok();
    assert_eq!(logged_calls(&recorded.stderr), texts(&lab.calls(&[]), "name"));
    lab.assert_replays(1);
}

const WAITING: &str = "Waiting for clFinish(";

#[track_caller]
fn wait_for_warning(running: &Running) {
    running.wait_until("the warning", |run| run.stderr().contains(WAITING));
}

/// Returns everything that was printed, once the program has been let go.
#[track_caller]
fn assert_warns_once(running: Running) -> String {
    wait_for_warning(&running);
    thread::sleep(Duration::from_millis(700));
    let said = running.finish().ok().stderr;
    assert_eq!(said.matches(WAITING).count(), 1, "{said}");
    // `carry` finished long before.
    let warning = line_with(&said, &[WAITING, "advance"]);
    assert!(!warning.contains("carry"), "{warning}");
    said
}

#[test]
fn log_shows_a_hanging_call_once_with_its_kernels() {
    let lab = Lab::new();
    let log = assert_warns_once(lab.around(&["log"], &lab.program("hangs")).start());
    let (before, after) = log.split_once(WAITING).unwrap();
    assert!(logged_calls(before).contains(&"clCreateUserEvent"), "the log is not live:\n{log}");
    assert!(logged_calls(after).contains(&"clFinish"), "{log}");
}

#[test]
fn log_waits_as_long_as_it_is_told() {
    let lab = Lab::new();
    let running = lab.around(&["log", "--wait-ms", "600000"], &lab.program("hangs")).start();
    running.wait_for_pause();
    thread::sleep(Duration::from_millis(700));
    let logged = running.finish().ok();
    assert!(!logged.stderr.contains("Waiting for"), "{logged}");
}

#[test]
fn record_warns_of_a_hanging_call() {
    let lab = Lab::new();
    assert_warns_once(lab.record(&["--wait-ms", "100"], &lab.program("hangs")).start());
    assert!(list(&lab.info()["unfinished"]).is_empty());
    lab.assert_replays(2);
}

#[test]
fn call_that_never_returned_is_listed_as_unfinished() {
    let lab = Lab::new();
    let mut running = lab.record(&["--wait-ms", "100"], &lab.program("hangs")).start();
    let program = running.wait_for_pause();
    wait_for_warning(&running);
    running.signal(program, libc::SIGKILL);
    assert_eq!(running.wait_for_exit(), 137);

    assert_eq!(texts(list(&lab.info()["unfinished"]), "name"), ["clFinish"]);
    assert_contains(&lab.gputape(&["info", TAPE]).run().ok().stdout, &["clFinish"]);
    let last = lab.calls(&[]).pop().unwrap();
    assert!(last["name"] == "clFinish" && last["result"].is_null(), "{last}");
    // The replay does not wait for a user event that nobody will set.
    lab.assert_replays(2);
}

#[test]
fn log_to_a_standard_stream_writes_over_nothing() {
    let lab = Lab::new();
    let mut shell = lab.command("sh");
    shell.args(["-c", r#"echo before >&2; "$0" log -o /dev/stderr -- "$1""#]);
    shell.arg(settings::gputape()).arg(compile::program("simple"));
    assert_contains(&shell.run().ok().stderr, &["before\n", "clCreateBuffer("]);
}
