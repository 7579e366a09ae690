//! Children are followed however they are started, and one that cannot be makes the tape incomplete.

use crate::extremes::is_root;
use crate::harness::{Lab, Run, TAPE, assert_contains, compile, list, settings};
use serde_json::Value;
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

#[track_caller]
fn assert_every_way_followed(info: &Value) {
    let processes = list(&info["processes"]).iter();
    let ways = Vec::from_iter(processes.filter_map(|process| process["command"][2].as_str()));
    assert_eq!((ways.len(), &info["complete"]), (16, &true.into()), "{ways:?} {info}");
}

#[test]
fn every_way_of_the_c_library_is_followed_in_any_environment() {
    for environment in ["kept", "cleared", "unset", "vast"] {
        let lab = Lab::new();
        lab.record(&[], &lab.program(&format!("children {environment}"))).run().ok();
        assert_every_way_followed(&lab.info());
    }
}

#[test]
fn they_are_followed_with_no_recorder_too() {
    for environment in ["kept", "cleared"] {
        let lab = Lab::new();
        lab.alone(&mut lab.program(&format!("children {environment}"))).run().ok();
        assert_every_way_followed(&lab.info_of("recording"));
    }
}

#[test]
fn a_copy_that_runs_no_fork_handlers_is_a_process_of_its_own() {
    let lab = Lab::new();
    lab.record(&[], &lab.program("children copies")).run().ok();
    let info = lab.info();
    assert_eq!(Vec::from_iter(list(&info["processes"]).iter().map(|it| &it["calls"])), [4, 2, 3]);
}

/// It has a `getenv` and a `setenv` of its own.
#[test]
fn bash_hands_the_recording_on() {
    let lab = Lab::new();
    let line = r#"echo $PYOPENCL_NO_CACHE $CLESPERANTO_NO_CACHE; exec -c "$0" cleared"#;
    let mut bash = lab.command("bash");
    bash.args(["-c", line]).arg(compile::program("children")).env("PYOPENCL_NO_CACHE", "no");
    assert_eq!(lab.record(&[], &bash).run().ok().stdout, "no 1\n");
    assert_every_way_followed(&lab.info());
}

#[test]
fn pythons_ways_are_followed() {
    let lab = Lab::new();
    let script = "
import ctypes.util, os, subprocess, sys
assert ctypes.util.find_library('c')
kept = {name: os.environ[name] for name in ('PATH', 'OCL_ICD_VENDORS', 'POCL_CACHE_DIR')}
subprocess.run(['env', '-i', *(f'{k}={v}' for k, v in kept.items()), sys.argv[1]], check=True)
subprocess.run(sys.argv[1], env={**kept, 'LD_PRELOAD': 'libm.so.6'}, check=True)
os.waitpid(os.posix_spawn(sys.argv[1], sys.argv[1:], kept), 0)
";
    let mut python = lab.command(settings::tool("venv/bin/python"));
    python.args(["-c", script]).arg(compile::program("simple"));
    lab.record(&[], &python).run().ok();
    // `find_library` has run ldconfig, which is static.
    lab.assert_complete(3);
    lab.assert_replays(3);
}

fn static_program() -> PathBuf {
    compile::custom("nothing-static", "nothing", &["-static"])
}

/// Records a shell that runs `line`, in which `$0` is `child`, and returns what the tape lacks.
#[track_caller]
fn lacks(lab: &Lab, line: &str, child: &Path) -> String {
    let _ = fs::remove_file(lab.path(TAPE));
    lab.record(&[], lab.command("sh").args(["-c", line]).arg(child)).run();
    let info = lab.info();
    assert_eq!(info["complete"], list(&info["unreplayable"]).is_empty());
    info["unreplayable"].to_string()
}

#[test]
fn a_child_that_cannot_take_the_library_makes_the_tape_incomplete() {
    let (lab, fixed) = (Lab::new(), static_program());
    assert_contains(
        &lacks(&lab, r#""$0""#, &fixed),
        &["nothing-static, which is linked statically"],
    );

    fs::write(lab.path("script"), format!("#!{}\n", fixed.display())).unwrap();
    assert_contains(&lacks(&lab, "chmod +x script; ./script", &fixed), &["linked statically"]);

    // Any dynamic linker can stand in for musl's, under its name.
    let own = fs::read_to_string("/proc/self/maps").unwrap();
    let linker = own.split_whitespace().find(|word| word.contains("/ld-linux")).unwrap();
    std::os::unix::fs::symlink(linker, lab.path("ld-musl.so.1")).unwrap();
    let musl = compile::custom("nothing-musl", "nothing", &["-Wl,--dynamic-linker=./ld-musl.so.1"]);
    assert_contains(&lacks(&lab, r#""$0""#, &musl), &["nothing-musl", "another C library"]);

    lab.record(&[], lab.program("children cleared").arg(&fixed)).run().ok();
    assert_eq!(list(&lab.info()["unreplayable"]).len(), 1);

    fs::remove_file(lab.path(TAPE)).unwrap();
    lab.record(&[], &lab.command(&fixed)).run().ok();
    assert_eq!(lab.info()["complete"], false);

    lab.alone(lab.command("env").arg(&fixed)).run().ok();
    lab.gputape(&["pack", "recording", "-o", "packed.tape"]).run().ok();
    for file in ["recording", "packed.tape"] {
        assert_contains(&lab.info_of(file)["unreplayable"].to_string(), &["linked statically"]);
    }
}

#[test]
fn a_child_that_never_started_is_not_missed() {
    let lab = Lab::new();
    let mut bytes = fs::read(static_program()).unwrap();
    // No kernel runs a program for this processor.
    bytes[18] = 0xfe;
    fs::write(lab.path("foreign"), bytes).unwrap();
    fs::copy(static_program(), lab.path("locked")).unwrap();
    let line = "chmod +x foreign; chmod -x locked; ./foreign; ./locked; ./missing";
    assert_eq!(lacks(&lab, line, "sh".as_ref()), "[]");
}

#[test]
fn a_child_with_other_rights_makes_the_tape_incomplete() {
    if !is_root() {
        return;
    }
    let (lab, child) = (Lab::new(), compile::program("nothing"));
    let copy = lab.path("setuid");
    fs::copy(&child, &copy).unwrap();
    for (owner, is_missed) in [(0, false), (65534, true)] {
        chown(&copy, Some(owner), None).unwrap();
        fs::set_permissions(&copy, fs::Permissions::from_mode(0o4755)).unwrap();
        // Some sandboxes ignore the bit, and then the child is recorded.
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let is_missed = is_missed && !status.contains("NoNewPrivs:\t1");
        assert_eq!(lacks(&lab, r#""$0""#, &copy).contains("is setuid"), is_missed);
    }
    let line = "setpriv --reuid=65534 true";
    assert_contains(&lacks(&lab, line, &child), &["true, which ran as another user"]);
}
