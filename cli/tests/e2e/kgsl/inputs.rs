//! New inputs on a tape whose program passes results through the CPU.

use super::recorded;
use crate::harness::{Lab, Outcome, Run, assert_contains, list, number};
use std::fs;

const FIRST: u64 = 12288;
const SECOND: u64 = 16384;

/// Gives the first submission four sevens, and asks for the output of this size.
fn replay(lab: &Lab, output: u64, options: &[&str]) -> Outcome {
    let info = lab.info();
    let port = |key: &str, bytes: u64| {
        number(&list(&info[key]).iter().find(|port| port["bytes"] == bytes).unwrap()["index"])
    };
    fs::write(lab.path("in"), 7u32.to_le_bytes().repeat(4)).unwrap();
    let [input, output] =
        [format!("{}=in", port("inputs", 8192)), format!("{}=out", port("outputs", output))];
    lab.replay(&["--input", &input, "--output", &output]).args(options).run()
}

fn last_word(lab: &Lab) -> u32 {
    u32::from_le_bytes(fs::read(lab.path("out")).unwrap()[12..16].try_into().unwrap())
}

#[test]
fn a_copy_of_a_result_is_passed_on() {
    let lab = recorded("feedback copy");
    replay(&lab, SECOND, &[]).ok();
    assert_eq!(last_word(&lab), 28);
}

#[test]
fn what_rests_on_other_writes_is_refused() {
    for variant in ["change", "command"] {
        let lab = recorded(&format!("feedback {variant}"));
        assert_contains(
            &replay(&lab, SECOND, &[]).exits(2).stderr,
            &["may have computed", "before call"],
        );
        replay(&lab, FIRST, &[]).ok();
        assert_eq!(last_word(&lab), 14);
        replay(&lab, SECOND, &["--independent", "0.."]).ok();
        assert!(last_word(&lab) > 4000);
    }
}
