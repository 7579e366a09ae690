//! One test's folder, and the commands that it runs there.

use super::{Driver, Fault, Outcome, Run, compile, number, settings};
use serde_json::Value;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};
use tempfile::TempDir;

/// The tape that a lab's commands write and read.
pub const TAPE: &str = "run.tape";

/// The folder is kept if the test fails.
pub struct Lab {
    folder: TempDir,
    pub driver: Driver,
    environment: Vec<(&'static str, OsString)>,
}

impl Lab {
    pub fn new() -> Self {
        Self::on(Driver::Default)
    }

    pub fn on(driver: Driver) -> Self {
        let folder =
            TempDir::with_prefix_in(settings::test_name() + "-", settings::shared_folder("labs"));
        Self { folder: folder.unwrap(), driver, environment: Vec::new() }
    }

    /// A lab with a tape of a program, given as its name and arguments.
    #[track_caller]
    pub fn with_tape(program: &str) -> Self {
        let lab = Self::new();
        lab.record(&[], &lab.program(program)).run().ok();
        lab
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Sets a variable for every later command.
    pub fn set(&mut self, name: &'static str, value: impl AsRef<OsStr>) {
        self.environment.push((name, value.as_ref().into()));
    }

    pub fn unset(&mut self, name: &str) {
        self.environment.retain(|(known, _)| *known != name);
    }

    /// Makes these drivers, and no others, the machine's.
    pub fn offer(&mut self, drivers: impl IntoIterator<Item = Driver>) {
        let vendors = self.path("vendors/");
        fs::create_dir(&vendors).unwrap();
        for driver in drivers {
            for file in fs::read_dir(driver.icd_folder()).unwrap().flatten() {
                fs::copy(file.path(), vendors.join(file.file_name())).unwrap();
            }
        }
        self.set("OCL_ICD_VENDORS", vendors);
    }

    pub fn command(&self, executable: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(executable);
        command.current_dir(self.folder.path());
        for name in ["OPENCL_LAYERS", "OCL_ICD_FILENAMES", "CL_TRACE_OUTPUT", "CLICOLOR_FORCE"] {
            command.env_remove(name);
        }
        self.driver.select(&mut command);
        command.envs(self.environment.iter().cloned());
        command
    }

    /// A program from `tests/programs`, given as its name and arguments.
    pub fn program(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = self.command(compile::program(words.next().unwrap()));
        command.args(words);
        command
    }

    pub fn gputape(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(settings::gputape());
        command.args(arguments);
        command
    }

    /// `gputape ARGUMENTS -- PROGRAM`, in the program's folder and environment.
    pub fn around(&self, arguments: &[&str], program: &Command) -> Command {
        let mut command = self.gputape(arguments);
        command.arg("--").arg(program.get_program()).args(program.get_args());
        command.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(program.get_current_dir().unwrap());
        command
    }

    pub fn record(&self, options: &[&str], program: &Command) -> Command {
        let tape = self.path(TAPE);
        self.around(&[&["record", "-o", tape.to_str().unwrap()], options].concat(), program)
    }

    /// Makes a program record itself into the folder `recording`, with no recorder. Both paths are relative.
    pub fn alone<'a>(&self, program: &'a mut Command) -> &'a mut Command {
        self.gputape(&["library", "-o", "lib.so"]).run().ok();
        let others = self.environment.iter().filter(|(name, _)| *name == "LD_PRELOAD");
        let mut preload = OsString::from("./lib.so");
        preload.extend(others.flat_map(|(_, path)| [OsStr::new(":"), path]));
        program.env("LD_PRELOAD", preload).env("GPUTAPE_DIR", "recording")
    }

    /// Runs a program bare and then recorded, and holds the two against each other.
    #[track_caller]
    pub fn record_faithfully(&self, program: &mut Command) -> Outcome {
        let bare = program.run().ok();
        let recorded = self.record(&[], program).run().ok();
        assert_eq!(recorded.stdout, bare.stdout, "recording changed the output");
        recorded
    }

    #[track_caller]
    pub fn info(&self) -> Value {
        self.info_of(TAPE)
    }

    #[track_caller]
    pub fn info_of(&self, file: &str) -> Value {
        self.gputape(&["info", file, "--json"]).run().ok().json()
    }

    #[track_caller]
    pub fn calls(&self, filters: &[&str]) -> Vec<Value> {
        self.gputape(&["dump", TAPE, "--json"]).args(filters).run().ok().json_lines()
    }

    pub fn replay(&self, options: &[&str]) -> Command {
        self.gputape(&[&["replay", TAPE], options].concat())
    }

    pub fn faulty_replay(&self, fault: Fault, options: &[&str]) -> Command {
        let mut command = self.replay(options);
        fault.inject(self.driver, &mut command);
        command
    }

    /// The tape is complete and has this many launches.
    #[track_caller]
    pub fn assert_complete(&self, launches: u64) {
        let info = self.info();
        assert_eq!(info["complete"], true, "unreplayable: {}", info["unreplayable"]);
        assert_eq!(info["launches"], launches, "launches on the tape");
    }

    /// The tape replays with this status and this many launches, with some results that match and no others.
    #[track_caller]
    pub fn assert_replays_with(&self, status: i32, launches: u64) {
        let report = self.replay(&["--json"]).run().exits(status).json();
        let checks = &report["checks"];
        assert_eq!(report["launches"], launches, "{report}");
        assert_eq!((&checks["differ"], &checks["unstable"]), (&0.into(), &0.into()), "{report}");
        assert!(number(&checks["match"]) > 0, "nothing was checked: {report}");
    }

    #[track_caller]
    pub fn assert_replays(&self, launches: u64) {
        self.assert_replays_with(0, launches);
    }

    /// A replay on a faulty driver fails, with at least this many results that differ.
    #[track_caller]
    pub fn assert_notices(&self, fault: Fault, results: u64) {
        let report = self.faulty_replay(fault, &["--json"]).run().exits(1).json();
        let differ = number(&report["checks"]["differ"]);
        assert!(differ >= results, "the fault should spoil {results} results: {report}");
    }

    pub fn keep_tape(&self) {
        if let Some(folder) = settings::keep_folder() {
            fs::create_dir_all(&folder).unwrap();
            fs::copy(self.path(TAPE), folder.join(settings::test_name() + ".tape")).unwrap();
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("the test's files are in {}", self.folder.path().display());
        }
    }
}
