//! Holds what a release promises against `tests/interfaces.txt`, which has one item on each line.
//!
//! It covers C, the command line and JSON. For Rust, the manual's examples are tests: see `src/manual.rs`.
//! `GPUTAPE_TEST_PROMISE=1` adds new items to that file. Nothing removes one.

use crate::harness::{Lab, Run, TAPE};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

/// Each macro and each declaration. A struct is one item, because its layout is the promise.
fn c() -> Vec<String> {
    let headers = ["capi/include/gputape.h", "run/c/include/gputape_model.h"];
    let header = headers.map(read).concat().replace("\\\n", "");
    let code: String = header.split("/*").map(|piece| piece.rsplit("*/").next().unwrap()).collect();
    let (mut items, mut item) = (Vec::new(), String::new());
    let is_frame = |line: &str| {
        line.starts_with("extern")
            || line == "}"
            || line.starts_with('#') && !line.starts_with("#define")
    };
    for line in code.lines().filter(|line| !is_frame(line)) {
        item.extend(line.split_whitespace().map(|word| format!(" {word}")));
        if line.starts_with('#')
            || item.ends_with(';') && item.matches('{').count() == item.matches('}').count()
        {
            items.push(format!("C:{}", std::mem::take(&mut item)));
        }
    }
    items
}

fn command_line(lab: &Lab) -> Vec<String> {
    let help = lab.gputape(&["-h"]).run().ok().stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut items = Vec::new();
    for command in commands.filter(|command| !["", "help"].contains(command)) {
        let help = lab.gputape(&[command, "--help"]).run().ok().stdout;
        let options =
            help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        let flags = options
            .flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
        items.extend(
            flags.map(|flag| format!("gputape {command} {}", flag.trim_end_matches([',', '.']))),
        );
    }
    items
}

fn keys(path: &str, value: &Value, items: &mut Vec<String>) {
    match value {
        Value::Array(all) => all.iter().for_each(|one| keys(&format!("{path}[]"), one, items)),
        // These have keys that come from the tape or the device.
        _ if ["args", "answers", "info", "counters", "functions"]
            .iter()
            .any(|key| path.ends_with(key)) => {}
        Value::Object(all) => {
            for (key, inner) in
                all.iter().filter(|(key, _)| !key.starts_with("CL_") && !key.starts_with("cl"))
            {
                items.push(format!("{path}.{key}"));
                keys(&format!("{path}.{key}"), inner, items);
            }
        }
        _ => {}
    }
}

fn json(lab: &Lab) -> Vec<String> {
    let mut items = Vec::new();
    for line in [
        "info",
        "replay --loop 2",
        "diff --errors --against-build-options -DFAULT=1",
        "profile",
        "show --launch 0",
        "check",
    ] {
        let words: Vec<_> = line.split(' ').collect();
        keys(
            &format!("JSON of {}: ", words[0]),
            &lab.gputape(&words).args([TAPE, "--json"]).run().json(),
            &mut items,
        );
    }
    keys("JSON of dump: ", &lab.calls(&[])[0], &mut items);
    items
}

#[test]
fn every_promised_item_is_there_and_every_item_is_promised() {
    let lab = Lab::with_tape("simple");
    let offered: BTreeSet<_> = [c(), command_line(&lab), json(&lab)].concat().into_iter().collect();
    let promised: BTreeSet<_> =
        read("cli/tests/interfaces.txt").lines().map(String::from).collect();
    let gone: Vec<_> = promised.difference(&offered).collect();
    assert!(gone.is_empty(), "a release has offered these, so they must stay: {gone:#?}");
    let new: Vec<_> = offered.difference(&promised).collect();
    if env::var_os("GPUTAPE_TEST_PROMISE").is_some() {
        let lines: String = offered.iter().map(|item| format!("{item}\n")).collect();
        return fs::write(Path::new(ROOT).join("cli/tests/interfaces.txt"), lines).unwrap();
    }
    assert!(new.is_empty(), "hide these, or promise them with GPUTAPE_TEST_PROMISE=1: {new:#?}");
}
