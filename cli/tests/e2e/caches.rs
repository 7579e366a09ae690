//! A program's kernel cache does not keep its sources off the tape.

use crate::harness::{Lab, Run, TAPE, assert_contains, compile, list, settings};
use std::process::Command;

fn python(lab: &Lab) -> Command {
    let mut command = lab.command(settings::tool("venv/bin/python"));
    command.arg("-B").env("XDG_CACHE_HOME", lab.path("cache"));
    command
}

#[test]
fn tinygrad_with_a_warm_cache_is_recorded_with_its_sources() {
    let lab = Lab::new();
    let mut program = python(&lab);
    program.args(["-c", "from tinygrad import Tensor; print((Tensor([1, 2]) + 1).tolist())"]);
    lab.record(&["--keep-caches"], program.env("DEV", "CL")).run().ok();
    let kept = lab.record(&["--keep-caches"], &program).run().ok();
    assert_contains(&kept.stderr, &["only a binary", "without --keep-caches"]);
    let whole = lab.record(&[], &program).run().ok();
    assert_eq!(whole.stdout, kept.stdout);
    assert!(
        list(&lab.info()["binary_only"]).is_empty() && !whole.stderr.contains("binary"),
        "{whole}"
    );
}

#[test]
fn a_switch_is_set_unless_the_user_has_spoken() {
    let lab = Lab::new();
    let seen =
        |options: &[&str], program: &mut Command| lab.record(options, program).run().ok().stdout;
    let switches =
        ["OPENCV_OPENCL_CACHE_ENABLE=0", "PYOPENCL_NO_CACHE=1", "CLESPERANTO_NO_CACHE=1"];
    assert_contains(&seen(&[], lab.command("env").args(["-i", "/usr/bin/env"])), &switches);
    let own = seen(&[], lab.command("env").env("PYOPENCL_NO_CACHE", "0"));
    assert_contains(&own, &["PYOPENCL_NO_CACHE=0", switches[0]]);
    let logged = lab.around(&["log"], &lab.command("env")).run().ok().stdout;
    for text in [seen(&["--keep-caches"], &mut lab.command("env")), logged] {
        assert!(switches.iter().all(|switch| !text.contains(switch)), "{text}");
    }
    // A makefile would take this one for a program.
    let script = "import os; print(os.environ['CCACHE'], flush=True); os.system('echo [$CCACHE]')";
    assert_eq!(seen(&[], python(&lab).args(["-c", script])), "0\n[]\n");
    assert_eq!(seen(&[], python(&lab).args(["-c", script]).env("CCACHE", "1")), "1\n[1]\n");
}

#[test]
fn with_no_recorder_a_switch_is_set_before_any_library_reads_it() {
    let library = compile::library("libearly.so", "early_switch", &[]);
    let program =
        compile::custom("early", "nothing", &["-Wl,--no-as-needed", library.to_str().unwrap()]);
    for (keep, said) in [("", "switch: 0\n"), ("1", "switch: unset\n")] {
        let lab = Lab::new();
        let ran = lab.alone(&mut lab.command(&program)).env("GPUTAPE_KEEP_CACHES", keep).run();
        assert_eq!(ran.ok().stdout, said);
    }
}

#[test]
fn a_program_that_is_only_a_binary_is_named_with_what_that_costs() {
    let lab = Lab::new();
    let both = lab.record(&[], &lab.program("binary both")).run().ok();
    assert!(!both.stderr.contains("only a binary"), "{both}");
    let recorded = lab.record(&[], &lab.program("binary load")).run().ok();
    for text in [recorded.stderr, lab.gputape(&["info", TAPE]).run().ok().stdout] {
        assert_contains(&text, &["only a binary", "program#1", "`diff`"]);
    }
    assert_eq!(lab.info()["binary_only"], serde_json::json!(["program#1"]));
    assert_eq!(lab.calls(&["--name", "clSetKernelArg"])[1]["args"]["arg_value"]["name"], "add");
}
