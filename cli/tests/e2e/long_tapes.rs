//! `dump --range` passes over the chunks that it does not need, and prints the same.

use crate::harness::{Lab, Run, TAPE};
use gputape_core::chunk::{ChunkHeader, ChunkKind, FileHeader};
use std::fs;

fn dump(lab: &Lab, options: &[&str]) -> (Vec<String>, String) {
    let done = lab.gputape(&[&["dump", TAPE], options].concat()).run().ok();
    (done.stdout.lines().map(String::from).collect(), done.stderr)
}

#[test]
fn a_late_range_has_the_lines_of_the_whole_dump() {
    for program in ["steady", "steady old-event"] {
        let lab = Lab::with_tape(program);
        let (whole, _) = dump(&lab, &[]);
        for start in [1, 2, 3, 4].map(|quarters| whole.len() * quarters / 4 - 200) {
            let (part, _) = dump(&lab, &["--range", &format!("{start}..{}", start + 200)]);
            assert_eq!(part, whole[start..start + 200], "{program}");
        }
    }
}

/// The first release wrote no counts, and nor does a recorder that is killed.
#[test]
fn launches_keep_their_numbers_in_a_packed_tape_and_in_one_with_no_counts() {
    let lab = Lab::with_tape("steady");
    let (whole, _) = dump(&lab, &[]);
    let (range, late) = (format!("{}..", whole.len() - 200), &whole[whole.len() - 200..]);
    assert!(late.iter().any(|line| line.ends_with("[launch 5999]")));
    let (recorded, mut at) = (fs::read(lab.path(TAPE)).unwrap(), size_of::<FileHeader>());
    lab.gputape(&["pack", TAPE, "-o", TAPE]).run().ok();
    assert_eq!(dump(&lab, &["--range", &range]).0, late);
    let header = |at| ChunkHeader::parse(&recorded[at..]).unwrap();
    while header(at).kind != ChunkKind::LAUNCHES {
        at += header(at).total_len();
    }
    fs::write(lab.path(TAPE), &recorded[..at]).unwrap();
    assert_eq!(dump(&lab, &["--range", &range]).0, late);
}

#[test]
fn a_late_range_does_not_read_every_chunk() {
    let lab = Lab::with_tape("steady");
    let (whole, _) = dump(&lab, &[]);
    let (good, range) = (fs::read(lab.path(TAPE)).unwrap(), format!("{}..", whole.len() - 50));
    let goes_unseen = |tenths: usize| {
        let mut bytes = good.clone();
        bytes[good.len() * tenths / 10] ^= 1;
        fs::write(lab.path(TAPE), bytes).unwrap();
        let (part, remarks) = dump(&lab, &["--range", &range]);
        remarks.is_empty()
            && part == whole[whole.len() - 50..]
            && dump(&lab, &[]).1.contains("damaged")
    };
    assert!((2..9).any(goes_unseen));
}
