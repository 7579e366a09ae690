//! Tapes whose checksums are right and whose calls are not. No driver may be given those as they are.

#[allow(dead_code)]
#[path = "../parsers/mutate.rs"]
mod mutate;

use crate::harness::{Lab, Run, TAPE};
use std::fs;

const INLINE: u64 = 1 << 56;

/// A program's tape, in which `change` has had the values of each entry, or each exit, of a function.
fn forged(program: &str, function: &str, exits: bool, change: impl Fn(&mut Vec<u64>)) -> Lab {
    let (lab, mut found) = (Lab::with_tape(program), false);
    let tape = mutate::Chunks::of(&fs::read(lab.path(TAPE)).unwrap()).edited(|name, record| {
        if name == function && (record[0] >> 48 == 2) == exits {
            let mut values = record.split_off(3);
            change(&mut values);
            record.extend(values);
            found = true;
        }
    });
    assert!(found, "the tape has no {function}");
    fs::write(lab.path(TAPE), tape).unwrap();
    lab
}

#[test]
fn a_migration_past_the_end_of_its_allocation() {
    // The queue, a count, two pointers and two sizes.
    let lab = forged("svm commands", "clEnqueueSVMMigrateMem", false, |values| {
        assert_eq!(values[5], INLINE | 16);
        values[7] = 1 << 30;
    });
    let refused = lab.replay(&[]).run().exits(2);
    assert!(refused.stderr.contains("past the end of its SVM allocation"), "{refused}");
}

#[test]
fn a_pattern_that_is_shorter_than_its_size() {
    let lab = forged("svm commands", "clEnqueueSVMMemFill", false, |values| {
        assert_eq!(values[2], INLINE | 4);
        values.splice(2..6, [INLINE | 128].into_iter().chain([0; 16]).chain([256, 256]));
    });
    lab.replay(&[]).run().exits(2);
    lab.gputape(&["export", TAPE, "--to", "c", "-o", "c"]).run().refuses(2, &["damaged"]);
}

/// Here it would succeed, and leave the replay with a view of memory that is gone.
#[test]
fn an_unmap_that_failed_on_the_tape_is_left_out() {
    let fail = |values: &mut Vec<u64>| values[0] = -30i64 as u64;
    let replayed = forged("maps write", "clEnqueueUnmapMemObject", true, fail).replay(&[]).run();
    assert!(replayed.status < 2 && !replayed.stdout.contains("CL_INVALID_VALUE"), "{replayed}");
}
