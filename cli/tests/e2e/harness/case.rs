//! A tiny program that is run bare, recorded, replayed without its files, and replayed on a faulty
//! driver. Its tape is also trimmed, and exported as C.

use super::{Driver, Fault, Lab, Run, Skip, TAPE, compile, number, settings};
use std::fs;
use std::process::Command;

/// A program's exit status when the device lacks the feature that it is about.
const LACKS_FEATURE: i32 = 77;

#[must_use]
pub struct Case {
    line: &'static str,
    launches: u64,
    status: i32,
    driver: Driver,
    second_platform: Option<Driver>,
    environment: Vec<(&'static str, &'static str)>,
    recording_layer: Option<&'static str>,
    replay_layer: Option<&'static str>,
    is_on_phone: bool,
    first: Option<&'static str>,
    fault: Fault,
    spoilt: u64,
    /// The least number of results that are in doubt until the tape has a baseline.
    unstable: Option<u64>,
    free: Option<&'static str>,
    not_plain: Option<&'static str>,
    export_notices: bool,
}

impl Case {
    /// A program's name and arguments, and how many launches it makes.
    pub fn new(line: &'static str, launches: u64) -> Self {
        Self {
            line,
            launches,
            status: 0,
            driver: Driver::Default,
            second_platform: None,
            environment: Vec::new(),
            recording_layer: None,
            replay_layer: None,
            is_on_phone: false,
            first: None,
            fault: Fault::Define,
            spoilt: 1,
            unstable: None,
            free: None,
            not_plain: None,
            export_notices: true,
        }
    }

    pub fn exits(self, status: i32) -> Self {
        Self { status, ..self }
    }

    pub fn on(self, driver: Driver) -> Self {
        Self { driver, ..self }
    }

    pub fn beside(self, driver: Driver) -> Self {
        Self { second_platform: Some(driver), ..self }
    }

    pub fn env(mut self, name: &'static str, value: &'static str) -> Self {
        self.environment.push((name, value));
        self
    }

    /// A layer from `programs/layers` that is part of the driver throughout.
    pub fn layer(self, name: &'static str) -> Self {
        self.recorded_with(name).replayed_with(name)
    }

    pub fn recorded_with(self, layer: &'static str) -> Self {
        Self { recording_layer: Some(layer), ..self }
    }

    pub fn replayed_with(self, layer: &'static str) -> Self {
        Self { replay_layer: Some(layer), ..self }
    }

    /// It is recorded on `programs/phone_driver.c`.
    pub fn on_phone(self) -> Self {
        Self { is_on_phone: true, ..self }
    }

    /// Runs the program with this argument first, unrecorded.
    pub fn after(self, argument: &'static str) -> Self {
        Self { first: Some(argument), ..self }
    }

    /// The kernels are not compiled from source, so `-DFAULT=1` cannot reach them.
    pub fn without_source(self) -> Self {
        Self { fault: Fault::SkipLastItem, ..self }
    }

    /// The one wrong word must show in this many results.
    pub fn spoiling(self, results: u64) -> Self {
        Self { spoilt: results, ..self }
    }

    /// One result is no function of the inputs, though it may match by chance.
    pub fn may_be_unstable(self) -> Self {
        Self { unstable: Some(0), ..self }
    }

    /// One result is no function of the inputs, and cannot match.
    pub fn unstable(self) -> Self {
        Self { unstable: Some(u64::from(!self.driver.is_unknown())), ..self }
    }

    /// No baseline can sample every value that this object may hold.
    pub fn freeing(self, object: &'static str) -> Self {
        Self { free: Some(object), ..self }
    }

    /// The tape has no plain form, and the refusal has these words.
    pub fn not_plain(self, cause: &'static str) -> Self {
        Self { not_plain: Some(cause), ..self }
    }

    /// The plain form has no check of the result that the fault spoils.
    pub fn unchecked_when_plain(self) -> Self {
        Self { export_notices: false, ..self }
    }

    pub fn check(self) {
        let Some(mut lab) = self.record() else { return };
        lab.assert_complete(self.launches);
        if let Some(layer) = self.replay_layer {
            lab.set("OPENCL_LAYERS", compile::layer(layer));
        }
        if let Some(least) = self.unstable {
            let report = lab.replay(&["--json"]).run();
            let doubts = number(&report.json()["checks"]["unstable"]);
            assert!(doubts >= least, "{report}");
            report.exits(if doubts == 0 { 0 } else { 3 });
            lab.gputape(&["baseline", TAPE])
                .args(self.free.iter().flat_map(|it| ["--free", it]))
                .run()
                .ok();
        }
        lab.assert_replays(self.launches);
        lab.assert_notices(self.fault, self.spoilt);
        if let Some(cause) = self.not_plain {
            lab.gputape(&["export", TAPE, "--to", "c", "-o", "c"]).run().refuses(2, &[cause]);
        } else if self.launches != 0 {
            // A program's variants are much alike in the plain form, from which both start.
            let turns = if self.line.contains(' ') { 2 } else { 1 };
            if settings::has_turn(1, turns) {
                lab.assert_trims(self.launches);
            }
            if settings::has_turn(0, turns) {
                let is_tried = self.export_notices && settings::has_turn(0, 3);
                lab.assert_exports(is_tried.then_some(self.fault));
            }
        }
    }

    /// Leaves a lab with the tape and without the program's files, or none after an aloud skip.
    pub fn record(&self) -> Option<Lab> {
        let mut lab = self.set_up()?;
        let mut words = self.line.split(' ');
        let (folder, name) = (lab.path("program"), words.next().unwrap());
        fs::create_dir(&folder).unwrap();
        // A copy would be open for writing while another test forks, and could not be run.
        fs::hard_link(compile::program(name), folder.join(name)).unwrap();
        let command = || -> Command {
            let mut command = lab.command(folder.join(name));
            command.current_dir(&folder);
            command
        };
        if let Some(argument) = self.first {
            command().arg(argument).run().ok();
        }
        let mut program = command();
        let bare = program.args(words).run();
        if bare.status == LACKS_FEATURE && self.driver.is_unknown() {
            Skip::Hardware.because(&bare.stderr);
            return None;
        }
        let bare = bare.exits(self.status);
        let recorded = lab.record(&[], &program).run().exits(self.status);
        assert_eq!(recorded.stdout, bare.stdout, "recording changed the output");
        fs::remove_dir_all(&folder).unwrap();
        lab.keep_tape();
        lab.unset("OPENCL_LAYERS");
        if self.is_on_phone {
            lab.unset("LD_LIBRARY_PATH");
        }
        Some(lab)
    }

    fn set_up(&self) -> Option<Lab> {
        let drivers = [Some(self.driver), self.second_platform].into_iter().flatten();
        let layers = self.recording_layer.or(self.replay_layer).map(|_| "layers");
        if drivers.clone().map(Driver::name).chain(layers).any(Skip::if_listed) {
            return None;
        }
        let mut lab = Lab::on(self.driver);
        for (name, value) in &self.environment {
            lab.set(name, value);
        }
        if let Some(layer) = self.recording_layer {
            lab.set("OPENCL_LAYERS", compile::layer(layer));
        }
        if self.is_on_phone {
            lab.set("LD_LIBRARY_PATH", compile::phone_driver());
        }
        if self.second_platform.is_some() {
            lab.offer(drivers);
        }
        Some(lab)
    }
}
