//! `dump --range` passes over the chunks that it does not need, and prints the same.

use crate::harness::{Lab, Run, TAPE};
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
