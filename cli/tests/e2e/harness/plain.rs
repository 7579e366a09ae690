//! What every tape must survive in its plain form: a trim, and an export as C.

use super::{Fault, Lab, Run, TAPE, number, settings};
use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

fn files_in(folder: &Path, extensions: &[&str]) -> BTreeSet<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    all.filter(|path| extensions.iter().any(|it| path.extension() == Some(it.as_ref()))).collect()
}

impl Lab {
    /// Replays another tape in the lab, which must have this many launches and a result that matches.
    #[track_caller]
    pub fn assert_part_replays(&self, tape: &str, launches: u64) {
        let report = self.gputape(&["replay", tape, "--json"]).run().ok().json();
        assert_eq!(report["launches"], launches, "{report}");
        let checks = &report["checks"];
        assert!(number(&checks["match"]) > 0, "nothing was checked: {report}");
    }

    /// Puts a trim of the lab's tape in its place.
    #[track_caller]
    pub fn trim_tape(&self, options: &[&str]) {
        self.gputape(&["trim", TAPE, "-o", "trim.tape"]).args(options).run().ok();
        std::fs::rename(self.path("trim.tape"), self.path(TAPE)).unwrap();
    }

    /// Up to three launches from the middle make a tape that replays.
    #[track_caller]
    pub fn assert_trims(&self, launches: u64) {
        let (start, end) = (launches / 2, launches.min(launches / 2 + 3));
        self.gputape(&["trim", TAPE, "--launches", &format!("{start}..{end}"), "-o", "trim.tape"])
            .run()
            .ok();
        self.assert_part_replays("trim.tape", end - start);
    }

    /// Builds the C program in a folder, with every warning an error, and returns the command that runs it.
    #[track_caller]
    pub fn make(&self, folder: &str) -> Command {
        let flags = format!(
            "CFLAGS=-O0 -pedantic -Wall -Wextra -Werror {}",
            std::env::var("CFLAGS").unwrap_or_default()
        );
        // Most exports have the same support code, and compiling that would be most of a test's time.
        let (support, mut hasher) = (self.path(folder).join("support"), DefaultHasher::new());
        let sources = files_in(&support, &["c", "h"]).into_iter();
        let sources = sources.chain([self.path(folder).join("needs.h")]);
        (&flags, Vec::from_iter(sources.map(|path| fs::read(path).unwrap()))).hash(&mut hasher);
        let kept = settings::shared_folder("exports").join(hasher.finish().to_string());
        for object in files_in(&kept, &["o"]) {
            fs::copy(&object, support.join(object.file_name().unwrap())).unwrap();
        }
        let made = self.command("make").args(["-s", "-C", folder, &flags]).run().ok();
        assert_eq!(made.stderr, "");
        if !kept.exists() {
            let draft = tempfile::tempdir_in(kept.parent().unwrap()).unwrap();
            for object in files_in(&support, &["o"]) {
                fs::copy(&object, draft.path().join(object.file_name().unwrap())).unwrap();
            }
            // Another test may have been quicker.
            let _ = fs::rename(draft.path(), kept);
        }
        self.command(self.path(folder).join("replay"))
    }

    /// The C export passes, and with a fault, fails.
    #[track_caller]
    pub fn assert_exports(&self, fault: Option<Fault>) {
        self.gputape(&["export", TAPE, "--to", "c", "-o", "c"]).run().ok();
        let mut program = self.make("c");
        let passed = program.run().ok();
        assert!(!passed.stdout.contains("Results: 0 matched"), "{passed}");
        if let Some(fault) = fault {
            match fault {
                Fault::Define => _ = program.args(["--options", "-DFAULT=1"]),
                _ => fault.inject(self.driver, &mut program),
            }
            assert!(program.run().exits(1).stdout.contains("DIFFERS"));
        }
    }
}
