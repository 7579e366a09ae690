//! New inputs on a tape whose program passes results through the host.

use crate::harness::{Lab, Outcome, Run, assert_contains, list};
use std::fs;

struct Stages {
    lab: Lab,
    outputs: usize,
}

impl Stages {
    /// Records the program, and has it compute `expected.bin` from a new input.
    fn new(variant: &str) -> Stages {
        let lab = Lab::with_tape(&format!("feedback {variant}"));
        let input = (0..64u32).flat_map(|index| (index * index * 77_773 + 12).to_le_bytes());
        fs::write(lab.path("in.bin"), input.collect::<Vec<_>>()).unwrap();
        lab.program(&format!("feedback {variant} in.bin")).run().ok();
        Stages { outputs: list(&lab.info()["outputs"]).len(), lab }
    }

    /// Asks for the last output, or for one of those before it.
    fn replay(&self, back: usize, options: &[&str]) -> Outcome {
        let output = format!("{}=out.bin", self.outputs - 1 - back);
        self.lab.replay(&["--input", "0=in.bin", "--output", &output]).args(options).run()
    }

    fn file(&self, name: &str) -> Vec<u8> {
        fs::read(self.lab.path(name)).unwrap()
    }
}

#[test]
fn a_result_that_was_uploaded_unchanged_is_passed_on() {
    for variant in ["nothing", "copy", "write", "slice", "join", "map", "map-part", "host-pointer"]
    {
        let stages = Stages::new(variant);
        stages.replay(0, &["--loop", "2"]).ok();
        assert_eq!(stages.file("out.bin"), stages.file("expected.bin"), "{variant}");
    }
}

#[test]
fn an_output_that_rests_on_the_hosts_work_is_refused() {
    let cases = [
        ("change", "(clCreateBuffer)"),
        ("sort", "(clCreateBuffer)"),
        ("map-change", "(clEnqueueMapBuffer)"),
        ("scalar", "argument 2 (add) of kernel twice"),
        ("size", "launch size"),
        ("option", "options of program#2"),
        ("source", "options of program#2"),
        ("count", "the size or offset"),
        ("loop", "rounds of the loop"),
    ];
    for (variant, cause) in cases {
        let stages = Stages::new(variant);
        assert_contains(&stages.replay(0, &[]).exits(2).stderr, &["cannot be computed", cause]);
        assert!(!stages.lab.path("out.bin").exists(), "{variant}");
        if !["option", "source"].contains(&variant) {
            stages.replay(1, &[]).ok();
            assert_eq!(stages.file("out.bin")[..4], 24u32.to_le_bytes(), "{variant}");
        }
    }
}

#[test]
fn so_is_one_whose_rounds_size_or_fill_came_from_a_result() {
    for (variant, cause) in [
        ("last-loop", "rounds of the loop"),
        ("array-loop", "rounds of the loop"),
        ("allocation", "the size of buffer#4"),
        ("fill", "(clEnqueueFillBuffer)"),
    ] {
        assert_contains(&Stages::new(variant).replay(0, &[]).exits(2).stderr, &[cause]);
    }
}

#[test]
fn a_map_that_changed_nothing_when_it_was_recorded_still_writes() {
    let stages = Stages::new("map-clear");
    stages.replay(0, &[]).ok();
    assert_eq!(stages.file("out.bin"), stages.file("expected.bin"));
    // A program that may read the map may also have left it alone.
    let stages = Stages::new("map-clear-seen");
    let said = stages.replay(0, &[]).exits(2).stderr;
    assert_contains(&said, &["(clEnqueueMapBuffer)"]);
    stages.replay(0, &["--independent", said.trim().rsplit(' ').next().unwrap()]).ok();
    assert_eq!(stages.file("out.bin"), stages.file("expected.bin"));
}

#[test]
fn the_hosts_work_can_be_given_as_another_input() {
    let stages = Stages::new("change");
    assert_contains(&stages.replay(0, &[]).exits(2).stderr, &["as input 1"]);
    stages.replay(2, &[]).ok();
    let mut between = stages.file("out.bin");
    between[28] ^= 1;
    fs::write(stages.lab.path("between.bin"), between).unwrap();
    stages.replay(0, &["--input", "1=between.bin"]).ok();
    assert_eq!(stages.file("out.bin"), stages.file("expected.bin"));
    stages.replay(0, &["--input", "0=between.bin"]).refuses(2, &["input 0", "more than once"]);
}
