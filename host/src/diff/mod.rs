//! Finds the first launch at which two drivers disagree, or at which one disagrees with the tape.

mod dispute;
mod report;
mod reproducer;
mod search;
mod sides;

use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;

use gputape_backend_opencl::api::ask::Answers;
use gputape_backend_opencl::replay::title;
use gputape_backend_opencl::script::Script;
use gputape_tape::{Tape, text};

pub use self::report::{Finding, Kind, Place, Report, SIDES, Values};
pub use self::reproducer::Refusal;
use self::reproducer::Reproducer;
use self::search::Search;
use self::sides::{AGAINST, Mishap, MishapKind, REFERENCE, Sides};
use crate::baseline::Baseline;
use crate::trial::{Court, Error, Form, Free, Job, Trial, lost_records, script_for};

/// How one side is run.
#[derive(Clone)]
pub struct Plan {
    pub job: Job,
    pub environment: Vec<(OsString, OsString)>,
    /// Whether any device will do if there is none like the job's.
    pub or_any: bool,
}

pub struct Options {
    /// The reference, and the side that is held against it.
    pub plans: [Plan; 2],
    /// Whether the sides are alike, so that the tape is the reference.
    pub is_against_tape: bool,
    /// Whether to go on after a finding.
    pub is_exhaustive: bool,
    pub wants_reproducer: bool,
}

pub struct Diff {
    pub report: Report,
    plans: [Plan; 2],
    devices: [Answers; 2],
    reproducer: Option<Reproducer>,
}

impl Plan {
    /// Its device, and what else sets it apart.
    fn describe(&self, device: &Answers, shows_values: bool) -> String {
        let variable = |(name, value): &(OsString, OsString)| match shows_values {
            true => format!("{}={}", text::path(name.as_ref()), text::path(value.as_ref())),
            false => format!("{} set", text::path(name.as_ref())),
        };
        let options = self
            .job
            .edits
            .build_options
            .as_ref()
            .map(|options| format!("build options {}", text::escape(options)));
        let settings: Vec<_> = self.environment.iter().map(variable).chain(options).collect();
        if settings.is_empty() {
            title(device)
        } else {
            format!("{}, with {}", title(device), settings.join(", "))
        }
    }
}

pub fn diff(tape: &Rc<Tape>, options: Options, court: &mut Court) -> Result<Diff, Error> {
    if !tape.facts.has_contents() {
        return Err(Error::CallsOnly);
    }
    let Options { mut plans, is_against_tape, is_exhaustive, wants_reproducer } = options;
    plans.iter_mut().for_each(|plan| plan.job.form = Form::FromSource);
    let job = plans[REFERENCE].job.clone();
    let script = script_for(tape, &Job { edits: Default::default(), ..job.clone() })?;
    let mut diff = Diff {
        report: Report { is_exhaustive, ..Report::default() },
        plans,
        devices: Default::default(),
        reproducer: None,
    };
    let replay = is_against_tape
        .then(|| Trial::new(tape, &job, court).hear().map(|it| it.findings(tape, &job)))
        .transpose()?;
    // Only a search can give the inputs of a launch that the driver does not survive.
    if replay.as_ref().is_none_or(|replay| replay.stopped.is_some()) {
        diff.search(tape, &script, court, wants_reproducer)?;
    }
    let mut is_damaged = tape.is_damaged();
    if let Some(replay) = replay.filter(|_| diff.report.findings.is_empty()) {
        is_damaged |= replay.is_failed;
        diff.report.add_replay(replay, job.tolerance);
        // The tape has the right results itself, though not the inputs of any one launch.
        diff.devices[REFERENCE] = script.device.clone();
        diff.reproducer = Some(Reproducer { script: Ok(script), side: None, with_addresses: None });
    }
    diff.report.conclude(&job.file_word(), lost_records(tape, &tape.problems()), is_damaged);
    Ok(diff)
}

impl Diff {
    fn search(
        &mut self,
        tape: &Rc<Tape>,
        script: &Script,
        court: &mut Court,
        wants_reproducer: bool,
    ) -> Result<(), Error> {
        let baseline = Baseline::of(tape)
            .map_err(gputape_backend_opencl::script::Error::from)?
            .unwrap_or_default();
        let may_jitter = baseline.results.values().any(|entry| entry.allowance.races);
        let free = declared_free(&baseline, script, &self.plans[REFERENCE].job)?;
        let mut sides = Sides::new(tape, &self.plans, court);
        for side in [REFERENCE, AGAINST] {
            sides.start(side).map_err(|Mishap { kind, .. }| match kind {
                MishapKind::Fatal(Error::Interrupted) => Error::Interrupted,
                MishapKind::Fatal(error) => {
                    Error::Refused(format!("on the {} side, {error}", SIDES[side]))
                }
                MishapKind::Failed(cause) => {
                    Error::Refused(format!("on the {} side, {cause}", SIDES[side]))
                }
                MishapKind::Trouble(trouble) => Error::Refused(format!(
                    "on the {} side, the driver's start-up {trouble}",
                    SIDES[side]
                )),
            })?;
        }
        let (report, (needs_inputs, with_addresses, has_lost_witness)) =
            (&mut self.report, Default::default());
        let search = Search {
            script,
            sides: &mut sides,
            report,
            free,
            may_jitter,
            wants_reproducer,
            needs_inputs,
            with_addresses,
            has_lost_witness,
        };
        self.reproducer = search.run()?;
        let (devices, jobs) = (sides.devices.clone(), sides.jobs.clone());
        drop(sides);
        self.plans.iter_mut().zip(jobs).for_each(|(plan, job)| plan.job = job);
        [self.report.reference, self.report.against] =
            [REFERENCE, AGAINST].map(|side| self.plans[side].describe(&devices[side], true));
        self.devices = devices;
        let problems =
            tape.problems().into_iter().map(|problem| format!("the tape is incomplete: {problem}"));
        self.report.remarks =
            problems.chain(script.limits.iter().map(ToString::to_string)).collect();
        Ok(())
    }

    /// The two sides as the report has them, but without the values of environment variables.
    pub fn sides_for_vendor(&self) -> [String; 2] {
        let in_report = [&self.report.reference, &self.report.against];
        [REFERENCE, AGAINST].map(|side| match self.plans[side].environment.is_empty() {
            true => in_report[side].clone(),
            false => self.plans[side].describe(&self.devices[side], false),
        })
    }

    /// Writes the first finding into an empty folder, as `repro.tape` and as a C program.
    pub fn write_reproducer(
        &mut self,
        tape: &Rc<Tape>,
        court: &Court,
        folder: &Path,
    ) -> Result<Result<(), Refusal>, Error> {
        match self.reproducer.take() {
            Some(reproducer) => reproducer.write(tape, &self.plans, &self.devices, court, folder),
            None => Ok(Err(Refusal::NoInputs)),
        }
    }
}

/// The objects of the results that the job or the tape's baseline declares free.
fn declared_free(baseline: &Baseline, script: &Script, job: &Job) -> Result<Vec<Free>, Error> {
    let subjects = || script.steps.iter().filter_map(|step| step.subject.as_deref());
    let is_known = |free: &&Free| match free {
        Free::Call(call) => script.steps.iter().any(|step| step.call == *call),
        Free::Object(name) => script.memories.iter().any(|memory| memory.name.to_string() == *name),
    };
    if let Some(unknown) = job.free.iter().find(|free| !is_known(free)) {
        return Err(Error::NoSuchResult(unknown.clone()));
    }
    let declared = subjects().filter(|subject| {
        baseline.results.get(&subject.key).is_some_and(|entry| entry.is_free)
            || job.free.iter().any(|free| free.covers(subject))
    });
    let objects: std::collections::BTreeSet<_> =
        declared.filter_map(|subject| subject.object.clone()).collect();
    Ok(job.free.iter().cloned().chain(objects.into_iter().map(Free::Object)).collect())
}
