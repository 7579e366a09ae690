//! Leaving out a test: always aloud, and under `CI=true` only for what no registry can supply.

use std::env;
use std::io::{self, Write};

/// Why a test cannot run.
#[derive(Clone, Copy, PartialEq)]
pub enum Skip {
    /// The device or the machine cannot do it, or a real GPU stands where it needs a simulated one.
    Hardware,
    /// It reads files that are in neither the project nor any registry.
    OutsideFiles,
    /// Something that can be installed or permitted is missing.
    Component,
}

impl Skip {
    /// The caller then returns.
    #[track_caller]
    pub fn because(self, reason: &str) {
        let (name, reason) = (super::settings::test_name(), reason.trim());
        let in_ci = env::var("CI").is_ok_and(|value| value == "true");
        assert!(!in_ci || self != Skip::Component, "CI may not skip {name}: {reason}");
        // The test runner would hide `eprintln!` in a test that passes.
        io::stderr().write_all(format!("SKIPPED {name}: {reason}\n").as_bytes()).unwrap();
    }

    /// Whether `GPUTAPE_SKIP` lists the component. If so, the test is skipped.
    pub fn if_listed(component: &str) -> bool {
        let listed = env::var("GPUTAPE_SKIP").unwrap_or_default();
        let is_listed = listed.split([',', ' ']).any(|item| item == component);
        if is_listed {
            Skip::Component.because(&format!("GPUTAPE_SKIP lists {component}"));
        }
        is_listed
    }
}

/// Runs itself again, to be skipped for the reason that a variable gives.
#[test]
fn ci_fails_a_skip_for_want_of_a_component_and_no_other() {
    use super::{Run, assert_contains};
    needs!("a-component");
    match env::var("TEST_LACKS").as_deref() {
        Ok("hardware") => return Skip::Hardware.because("no GPU"),
        Ok("files") => return Skip::OutsideFiles.because("no captures"),
        _ => {}
    }
    let again = |ci, name, value| {
        let mut command = std::process::Command::new(env::current_exe().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]);
        command.env("CI", ci).env(name, value).run()
    };
    for (ci, name, value) in [
        ("", "GPUTAPE_SKIP", "a-component"),
        ("true", "TEST_LACKS", "hardware"),
        ("true", "TEST_LACKS", "files"),
    ] {
        assert_contains(&again(ci, name, value).ok().stderr, &["SKIPPED"]);
    }
    let failed = again("true", "GPUTAPE_SKIP", "a-component").exits(101);
    assert_contains(&failed.stdout, &["CI may not skip", "a-component"]);
}
