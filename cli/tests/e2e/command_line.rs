//! Help, completions, `devices`, and behaviour in a pipeline.

use crate::harness::{Lab, Run, TAPE, assert_contains, compile, settings};
use std::{fs, io};

const COMMANDS: [&str; 7] = ["record", "log", "info", "dump", "replay", "export", "devices"];

#[test]
fn help_lists_the_commands_and_each_has_an_example() {
    let lab = Lab::new();
    assert_contains(&lab.gputape(&["--help"]).run().ok().stdout, &COMMANDS);
    for command in COMMANDS {
        let help = lab.gputape(&[command, "--help"]).run().ok().stdout;
        let (_, examples) =
            help.split_once("Example").unwrap_or_else(|| panic!("no example in:\n{help}"));
        assert_contains(examples, &[&format!("gputape {command}")]);
    }
    assert_contains(&lab.gputape(&["--version"]).run().ok().stdout, &[env!("CARGO_PKG_VERSION")]);
}

#[test]
fn completions() {
    let lab = Lab::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = lab.gputape(&["completions", shell]).run().ok().stdout;
        assert_contains(&script, &COMMANDS);
        assert_contains(&script, &["keep-results"]);
        fs::write(lab.path(shell), script).unwrap();
    }
    lab.command("bash").args(["-c", ". ./bash && complete -p gputape"]).run().ok();
}

#[test]
fn devices_lists_what_a_program_finds() {
    let lab = Lab::new();
    let printed = lab.program("showcase").run().ok().stdout;
    let device = printed.lines().nth(1).unwrap();
    assert_contains(&lab.gputape(&["devices"]).run().ok().stdout, &[device]);
    assert_contains(&lab.gputape(&["devices", "--json"]).run().ok().json().to_string(), &[device]);
}

#[test]
fn closed_pipe_is_a_quiet_end() {
    let lab = Lab::with_tape("chatter");
    for arguments in
        [&["dump", TAPE][..], &["dump", TAPE, "--json"], &["info", TAPE], &["completions", "bash"]]
    {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let ended = lab.gputape(arguments).start_with(Some(writer.into())).finish();
        assert!(matches!(ended.status, 0 | 141) && ended.stderr.is_empty(), "{ended}");
    }
}

#[test]
fn no_colour_and_no_progress_bar_off_a_terminal() {
    let lab = Lab::with_tape("simple");
    for command in ["info", "dump", "replay"] {
        let ran = lab.gputape(&[command, TAPE]).run().ok();
        assert!(!format!("{}{}", ran.stdout, ran.stderr).contains(['\x1b', '\r']), "{ran}");
    }
}

#[test]
fn binary_works_alone_in_another_folder() {
    let lab = Lab::new();
    lab.command("cp").arg(settings::gputape()).arg("moved").run().ok();
    let mut moved = lab.command(lab.path("moved"));
    moved.env("XDG_CACHE_HOME", lab.path("cache")).env("HOME", lab.path("no-such-home"));
    moved.args(["record", "-o", TAPE, "--"]).arg(compile::program("simple")).run().ok();
    lab.assert_complete(1);
}
