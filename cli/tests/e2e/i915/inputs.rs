//! New inputs on a tape whose program goes on writing after its first result.

use super::rig::Rig;
use crate::harness::{Run, assert_contains};
use std::fs;

#[test]
fn a_write_after_a_changed_result_is_refused_until_it_is_declared_independent() {
    let rig = Rig::with_tape("cases presumed");
    let inputs = rig.lab.info()["inputs"].clone();
    let mut ports = inputs.as_array().unwrap().iter();
    let from = ports.position(|port| port["object"].as_str().unwrap().starts_with("object#1 "));
    fs::write(rig.lab.path("in"), [9, 0, 0, 0, 8, 0, 0, 0]).unwrap();
    let input = format!("{}=in", from.unwrap());
    let replay = |more: &[&str]| {
        rig.replay("", &[&["--input", &input, "--output", "0=out"], more].concat()).run()
    };
    assert_contains(&replay(&[]).exits(2).stderr, &["may have computed what it wrote to object#1"]);
    replay(&["--independent", "0.."]).ok();
    assert_eq!(fs::read(rig.lab.path("out")).unwrap()[..8], [3, 0, 0, 0, 8, 0, 0, 0]);
}
