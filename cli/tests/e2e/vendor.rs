//! What is made for a driver's vendor has nothing that the vendor does not need.

use crate::harness::{Lab, Run, TAPE, assert_contains};

/// The text of every file in a folder, and all that its tape says.
fn all_text(lab: &Lab, folder: &str) -> String {
    let script = r#"find "$1" -type f -exec cat {} +
        test ! -e "$1/repro.tape" || { "$0" info "$1/repro.tape" --json && "$0" dump "$1/repro.tape" --notes --json; }"#;
    let gputape = crate::harness::settings::gputape();
    lab.command("sh").args(["-c", script]).arg(gputape).arg(folder).run().ok().stdout
}

#[test]
fn it_has_no_command_line_environment_value_or_unused_header() {
    let lab = Lab::new();
    lab.record(&[], &lab.program("dead_includes --token=hunter2")).run().ok();
    assert_contains(
        &lab.gputape(&["dump", TAPE, "--notes"]).run().ok().stdout,
        &["text of dead-zero"],
    );

    let exported = lab.gputape(&["export", TAPE, "--to", "c", "-o", "c"]).run().ok();
    assert_contains(&exported.stderr, &["left out 7 headers", "dead-nested.h"]);
    let sides = ["--env", "LICENCE=hunter3", "--against-build-options", "-DFAULT=1"];
    lab.gputape(&["diff", TAPE, "-o", "repro"]).args(sides).run().exits(1);

    for folder in ["c", "repro"] {
        let text = all_text(&lab, folder);
        assert_contains(
            &text,
            &["text of used-plain", "text of used-else", "text of used-compiler"],
        );
        assert_eq!(text.contains("text of other-side"), folder == "repro");
        for secret in ["hunter", "text of dead", "dead_includes", lab.path("").to_str().unwrap()] {
            assert!(!text.contains(secret), "{folder} has {secret}");
        }
    }
    assert_contains(&all_text(&lab, "repro"), &["LICENCE set"]);
    let mut reproducer = lab.make("repro");
    reproducer.run().ok();
    reproducer.args(["--options", "-DFAULT=1"]).run().exits(1);
}
