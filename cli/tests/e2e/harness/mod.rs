//! What the tests share.

/// Leaves the test, aloud, if `GPUTAPE_SKIP` lists the component.
macro_rules! needs {
    ($component:expr) => {
        if $crate::harness::Skip::if_listed($component) {
            return;
        }
    };
}

mod case;
mod child;
pub mod compile;
mod driver;
mod lab;
mod plain;
pub mod settings;
mod skip;

pub use case::Case;
pub use child::{Outcome, Run, Running};
pub use driver::{Driver, Fault};
pub use lab::{Lab, TAPE};
pub use skip::Skip;

use serde_json::Value;

/// One test for each `name: case;`.
macro_rules! cases {
    ($($name:ident: $case:expr;)*) => {
        $(#[test]
        fn $name() {
            $case.check();
        })*
    };
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The first line that has all the parts.
#[track_caller]
pub fn line_with<'a>(text: &'a str, parts: &[&str]) -> &'a str {
    let found = text.lines().find(|line| parts.iter().all(|part| line.contains(part)));
    found.unwrap_or_else(|| panic!("no line has all of {parts:?} in:\n{text}"))
}

/// Text from a program must not reach a terminal as control codes.
#[track_caller]
pub fn assert_printable(text: &str) {
    let control = text.chars().find(|c| c.is_control() && !matches!(c, '\n' | '\t'));
    assert_eq!(control, None, "in:\n{}", text.escape_debug());
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a count"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

/// The string under `key` in each item.
#[track_caller]
pub fn texts<'a>(items: &'a [Value], key: &str) -> Vec<&'a str> {
    let text = |item: &'a Value| item[key].as_str().unwrap_or_else(|| panic!("no {key} in {item}"));
    items.iter().map(text).collect()
}
