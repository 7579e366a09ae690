//! Holds what a release promises against `tests/interfaces.txt`, which has one item on each line.
//!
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

/// The public items of a file that rustfmt has laid out, each after the item that it is in.
fn rust_items(name: &str, source: &str) -> Vec<String> {
    let (mut items, mut owner, mut attributes) = (Vec::new(), String::new(), String::new());
    let mut lines =
        source.lines().filter(|line| !line.trim_start().starts_with("//") && !line.is_empty());
    while let Some(line) = lines.next() {
        let (mut text, depth) = (line.trim().to_owned(), line.len() - line.trim_start().len());
        if text.starts_with("#[") {
            attributes += &format!("{text} ");
            continue;
        }
        let attributes = std::mem::take(&mut attributes);
        let is_listed = ["pub enum", "pub trait", "pub unsafe trait"]
            .iter()
            .any(|kind| owner.starts_with(kind));
        let is_member = depth == 4
            && !owner.is_empty()
            && (text.starts_with("pub ") || is_listed && text != "}");
        let is_item = depth == 0
            && ["pub ", "impl", "unsafe impl"].iter().any(|start| text.starts_with(start));
        let is_open = |text: &str| text.matches('(').count() > text.matches(')').count();
        while (is_item || is_member) && is_open(text.split(" =").next().unwrap()) {
            text += lines.next().unwrap().trim();
        }
        let text =
            text.split(" = ").next().unwrap().trim_end_matches([' ', '{', '}', ';', ',', '=']);
        let is_shown = !attributes.contains("doc(hidden)");
        if depth == 0 {
            owner = if is_item && is_shown { text.into() } else { String::new() };
        }
        if is_shown && is_member {
            items.push(format!("{name}: {owner} / {text}"));
        } else if is_shown && is_item && (text.starts_with("pub ") || text.contains(" for ")) {
            items.push(format!("{name}: {text}"));
            let derived = attributes
                .split("#[derive(")
                .skip(1)
                .flat_map(|list| list.split(')').next().unwrap().split(", "));
            items.extend(derived.map(|derived| format!("{name}: {text} is {derived}")));
        }
    }
    items
}

fn rust() -> Vec<String> {
    let core = read("core/src/lib.rs");
    let modules = core.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';'));
    let others =
        ["run/src/lib.rs", "profile/src/lib.rs", "profile/src/results.rs"].map(String::from);
    let files = modules.map(|module| format!("core/src/{module}.rs")).chain(others);
    files
        .flat_map(|file| rust_items(&file.replace("/src/", "::").replace(".rs", ""), &read(&file)))
        .collect()
}

/// Each macro and each declaration. A struct is one item, because its layout is the promise.
fn c() -> Vec<String> {
    let header = read("capi/include/gputape.h").replace("\\\n", "");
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
    for line in ["info", "replay --loop 2", "diff --against-build-options -DFAULT=1", "profile"] {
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
    let offered: BTreeSet<_> =
        [rust(), c(), command_line(&lab), json(&lab)].concat().into_iter().collect();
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

#[test]
fn a_changed_signature_is_another_item_and_private_ones_are_none() {
    let items = |parameter| {
        let source = format!(
            "impl A {{\n    pub fn f(\n        x: {parameter},\n    ) {{\n    }}\n    fn g() {{}}\n}}\n#[doc(hidden)]\npub fn h() {{}}\n"
        );
        rust_items("m", &source)
    };
    assert_eq!(items("u8"), ["m: impl A / pub fn f(x: u8,)"]);
    assert_ne!(items("u8"), items("u16"));
}
