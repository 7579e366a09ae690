//! `cargo xtask deploy`, through a real adb and adbd.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use crate::rig::*;

#[test]
fn a_kgsl_client_is_recorded_there_read_here_and_replayed_by_the_static_build() {
    let rig = Rig::new();
    rig.kgsl_client();
    let record = format!(
        "deploy --quick --target static --push client --env {SIMULATOR} -- record -o run.tape -- ./client"
    );
    assert_eq!(rig.xtask(&record).gives(0, "Pulled run.tape").stdout, "the total is 138\n");
    let info = rig.info("run.tape");
    assert!(info["submissions"] == 12 && info["complete"] == true, "{info}");

    rig.deploy("--target static -- record -o run.tape -- true").gives(0, "Pulled run.new1.tape");
    assert_eq!(rig.info("run.tape")["submissions"], 12);

    let replay = |more| {
        rig.deploy(&format!("--target static {more} -- replay run.tape --json --junit report.xml"))
    };
    let report = replay("--env KGSL_SIM=1").gives(0, "nothing changed").json();
    assert!(
        report["submissions"] == 12 && report["checks"]["match"].as_u64() > Some(0),
        "{report}"
    );
    assert!(rig.path("report.xml").exists());
    replay("--env KGSL_SIM=1 --env KGSL_SIM_FAULTS=wrong@5").gives(1, "");
    replay("").gives(2, "");
    assert!(rig.leftovers().is_empty());
}

#[test]
fn only_what_changed_is_pushed_and_it_must_run() {
    let rig = Rig::new();
    rig.deploy("").gives(
        0,
        &format!("{HOST} runs in /data/local/tmp on {SERIAL}: pushed gputape, libgputape.so"),
    );
    rig.deploy("").gives(0, "nothing changed");
    fs::write(on_device("data/local/tmp/libgputape.so"), "other").unwrap();
    rig.deploy("").gives(0, "pushed libgputape.so\n");

    // It looks like a phone, and has no bionic.
    script(&on_device("system/bin/uname"), "echo aarch64");
    fs::write(on_device("system/bin/linker64"), "").unwrap();
    rig.deploy("").gives(2, &format!("the build for {ANDROID} does not run"));
}

#[test]
fn arguments_and_the_status_pass_unchanged() {
    let rig = Rig::new();
    let words: [&[u8]; 10] = [
        b"a  b",
        b"it's",
        b"\"q\"",
        b"$HOME `id` $(id)",
        b"",
        b"*",
        b"x\ny\\",
        b"-o",
        b"\xff;",
        "é".as_bytes(),
    ];
    let mut record = rig.deploy("--env");
    record.args(["V=a '$b", "--", "record", "-o", "it's $a.tape", "--", "sh", "-c"]);
    record.args([r#"printf '[%s]' "$V" "$@" | od -An -v -tx1; echo warning >&2; exit 255"#, "sh"]);
    let got = record.args(words.map(OsStr::from_bytes)).gives(255, "warning").stdout;
    let got = got.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap());
    assert!(got.eq([b"[a '$b][", &words.join(&b"]["[..])[..], b"]"].concat()));
    assert!(rig.path("it's $a.tape").is_file());
    rig.deploy("-- record -- ./absent").gives(125, "cannot run ./absent");
    assert!(rig.leftovers().is_empty());
    rig.deploy("-- info").arg("it's $a.tape").ok();
}

fn endless(rig: &Rig) -> Running {
    let mut record = rig.deploy("-- record -o run.tape -- sh -c");
    let mut running = record.arg("echo started; while [ ! -e stop ]; do sleep 0.1; done").start();
    assert_eq!(running.line(), "started", "the output is streamed");
    running
}

#[test]
fn ctrl_c_stops_the_program_and_the_tape_is_pulled() {
    let rig = Rig::new();
    let running = endless(&rig);
    running.ctrl_c();
    running.finish().has(130, "Pulled run.tape");
    assert_eq!(rig.info("run.tape")["complete"], true);
    assert!(rig.leftovers().is_empty());
}

#[test]
fn a_closed_pipe_stops_the_program() {
    let rig = Rig::new();
    let mut record = rig.deploy("-- record -o run.tape -- sh -c");
    record.arg("while :; do echo line; sleep 0.1; done");
    let mut child = record.stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 5]).unwrap();
    eventually(|| rig.path("run.tape").exists());
    assert_eq!(child.wait().unwrap().code(), Some(141));
}

#[test]
fn a_dropped_connection_or_a_failed_pull_leaves_the_tape_on_the_device() {
    let rig = Rig::new();
    let running = endless(&rig);
    rig.command("adb").args(["disconnect", SERIAL]).ok();
    let lost = running.finish().has(125, "was lost").has(125, "still on the device");
    rig.sh("adb connect $1 && adb -s $1 wait-for-device").arg(SERIAL).ok();
    rig.sh(lost.stderr.lines().find(|line| line.contains("kill -s")).unwrap()).ok();
    let kept = rig.leftovers()[0].join("out0");
    eventually(|| kept.read_dir().unwrap().count() == 1);
    assert_eq!(rig.info(kept.join("run.tape").to_str().unwrap())["complete"], true);

    let rig = Rig::new();
    fs::create_dir_all(rig.path("run.tape/in the way")).unwrap();
    let failed = rig.deploy("-- record -o run.tape -- true").gives(125, "the pull failed");
    rig.sh(failed.stderr.lines().last().unwrap()).ok();
    rig.sh("test -s gputape-run-*/out0/run.tape").ok();
}

#[test]
fn a_full_disk_is_named_and_the_old_files_stay() {
    let rig = Rig::new();
    let binary = on_device("data/local/tmp/gputape");
    fs::write(&binary, "old").unwrap();
    rig.command("mount").args(["-o", "remount,size=1m"]).arg(on_device("data/local/tmp")).ok();
    rig.deploy("").gives(2, "the disk is full");
    assert_eq!(fs::read(&binary).unwrap(), b"old");
    assert_eq!(on_device("data/local/tmp").read_dir().unwrap().count(), 1);
}

#[test]
fn the_device_is_found_or_the_reason_is_given() {
    let rig = Rig::new();
    let other = "localhost:6555";
    rig.command("adb").args(["connect", other]).ok();
    rig.deploy("").gives(2, "several devices");
    rig.deploy("").env("ANDROID_SERIAL", other).gives(0, other);
    rig.deploy(&format!("--serial {SERIAL}")).env("ANDROID_SERIAL", other).gives(0, SERIAL);
    rig.deploy("--serial absent").gives(2, "no device has the serial absent");
    rig.command("adb").arg("disconnect").ok();
    rig.deploy("-- record -- true").gives(125, "no device is connected");

    let with_path = || {
        let mut command = rig.command("env");
        command.args([
            "-i",
            &format!("PATH={}", rig.path("bin").display()),
            env!("CARGO_BIN_EXE_xtask"),
            "deploy",
        ]);
        command
    };
    with_path().gives(2, "apt-get install adb");
    // This adbd asks for no authorisation, so a script plays the adb of a phone that does.
    script(&rig.path("bin/adb"), r"printf 'List of devices attached\nabc\tunauthorized\n'");
    with_path().gives(2, "abc is unauthorised");
}
