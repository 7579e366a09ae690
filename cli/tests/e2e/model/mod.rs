//! Models: cut out of a recording, and run from the command, C, Python and an export.

mod cutting;
mod files;
mod libraries;
pub mod ways;

use std::fs;
use std::process::Command;

use self::ways::MODEL;
use crate::harness::{Lab, Outcome, Run, TAPE};

/// How many frames `frames.c` makes for a model to be tried on.
const NEW_FRAMES: usize = 9;

/// A lab with a tape of one of the variants of `frames.c`, and the files of a run on other frames.
fn recorded(variant: &str) -> Lab {
    let lab = Lab::with_tape(&format!("frames {variant} 1 6"));
    lab.program(&format!("frames {variant} 2 {NEW_FRAMES}")).run().ok();
    lab
}

fn cut(lab: &Lab, options: &[&str]) -> Command {
    lab.gputape(&[&["model", TAPE, "-o", MODEL], options].concat())
}

/// `line` has its options, with spaces between them.
fn run(lab: &Lab, line: &str) -> Outcome {
    lab.gputape(&["run", MODEL]).args(line.split(' ')).run()
}

fn read(lab: &Lab, name: &str) -> Vec<u8> {
    fs::read(lab.path(name)).unwrap()
}
