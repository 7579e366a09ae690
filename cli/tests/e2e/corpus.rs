//! `replay` on a folder, in which each tape keeps its own tolerance.

use crate::harness::{Lab, Run, TAPE, list, texts};
use serde_json::json;
use std::fs;

#[test]
fn each_tape_of_a_folder_is_held_to_its_own_tolerance() {
    let lab = Lab::with_tape("inside layers");
    fs::create_dir_all(lab.path("corpus/more")).unwrap();
    lab.gputape(&["replay", "corpus"]).run().refuses(2, &["corpus has no tape"]);
    fs::write(lab.path("corpus/notes.txt"), "no tape").unwrap();
    lab.gputape(&["baseline", TAPE, "-o", "corpus/more/exact"]).run().ok();
    lab.gputape(&["baseline", TAPE, "-o", "corpus/loose.tape", "--tolerance", "rel=0.2"])
        .run()
        .ok();
    lab.gputape(&["baseline", "corpus/loose.tape"]).run().ok();

    let twisted = |more: &[&str]| {
        let line = ["replay", "corpus/", "--json", "--build-options", "-DTWIST=0.21f"];
        lab.gputape(&line).args(more).run().exits(1).json()
    };
    let report = twisted(&[]);
    assert_eq!(texts(list(&report["tapes"]), "file"), ["corpus/loose.tape", "corpus/more/exact"]);
    assert_eq!(json!([report["tapes"][0]["status"], report["tapes"][1]["status"]]), json!([0, 1]));
    assert_eq!(twisted(&["--tolerance", "ulp=0"])["differed"], 2);

    lab.gputape(&["export", "corpus/loose.tape", "--to", "c", "-o", "c"]).run().ok();
    lab.make("c").args(["--options", "-DTWIST=0.21f"]).run().ok();
    fs::write(lab.path("corpus/broken.tape"), "").unwrap();
    assert_eq!(lab.gputape(&["replay", "corpus", "--json"]).run().exits(2).json()["failed"], 1);
}
