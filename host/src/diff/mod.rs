//! Finds the first launch at which two drivers disagree, at which one disagrees with the tape, or at which
//! two tapes part.

mod dispute;
mod growth;
mod meeting;
mod padding;
mod pair;
mod prints;
mod report;
mod reproducer;
mod search;
mod sides;
mod two_tapes;

use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;

use gputape_backend_opencl::api::ask::Answers;
use gputape_backend_opencl::replay::title;
use gputape_backend_opencl::script::Script;
use gputape_tape::{Tape, text};

pub use self::growth::Drift;
use self::meeting::Meeting;
pub use self::pair::{Change, Time, What, diff_tapes};
pub use self::report::{Finding, Kind, Report, SIDES, Values};
pub use self::reproducer::Refusal;
use self::reproducer::Reproducer;
use self::search::Search;
use self::sides::{AGAINST, Party, REFERENCE, Sides};
use crate::baseline::Baseline;
use crate::findings::Findings;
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
    /// Whether to measure the error at every launch too. That needs two sides.
    pub wants_errors: bool,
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
        if self.job.level == crate::Level::Kernel {
            return crate::inspect::RECORDED_GPU.into();
        }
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
        let title =
            title(device) + &self.job.machine().map_or(String::new(), |it| format!(" on {it}"));
        if settings.is_empty() { title } else { format!("{title}, with {}", settings.join(", ")) }
    }
}

pub fn diff(tape: &Rc<Tape>, options: Options, court: &mut Court) -> Result<Diff, Error> {
    if !tape.facts.has_contents() {
        return Err(Error::CallsOnly);
    }
    if options.plans[REFERENCE].job.level == crate::Level::Kernel {
        return diff_ioctls(tape, options, court);
    }
    let Options { mut plans, is_against_tape, is_exhaustive, wants_reproducer, wants_errors } =
        options;
    plans.iter_mut().for_each(|plan| {
        plan.job = Job { form: Form::FromSource, ..plan.job.with_kept_tolerance(tape) }
    });
    let job = plans[REFERENCE].job.clone();
    let script = Rc::new(script_for(tape, &Job { edits: Default::default(), ..job.clone() })?);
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
    if wants_errors {
        let parties =
            diff.plans.clone().map(|plan| Party { tape: tape.clone(), work: script.clone(), plan });
        let errors =
            growth::measure(parties, Meeting::all_of(&*script), court, &mut diff.report.remarks);
        diff.report.errors = Some(errors?);
    }
    let mut is_damaged = tape.is_damaged();
    if let Some(replay) = replay.filter(|_| diff.report.findings.is_empty()) {
        is_damaged |= replay.is_failed;
        diff.report.add_replay(replay, job.tolerance);
        // The tape has the right results itself, though not the inputs of any one launch.
        diff.devices[REFERENCE] = script.device.clone();
        let script = Ok(Rc::unwrap_or_clone(script));
        diff.reproducer = Some(Reproducer { script, side: None, with_addresses: None });
    }
    diff.report.conclude(&job.file_word(), lost_records(tape, &tape.problems()), is_damaged);
    Ok(diff)
}

/// Submissions run only on the GPU that they were made for, so the tape is the only reference that they have.
fn diff_ioctls(tape: &Rc<Tape>, options: Options, court: &mut Court) -> Result<Diff, Error> {
    let Options { plans, is_against_tape, is_exhaustive, wants_reproducer, .. } = options;
    if !is_against_tape || wants_reproducer {
        return Err(Error::Refused(
            "it has a kernel driver's submissions, and only OpenCL launches can have a second side or a reproducer; with neither, `diff` holds the device against the tape, or compares two tapes".into(),
        ));
    }
    let (job, mut report) = (&plans[REFERENCE].job, Report { is_exhaustive, ..Report::default() });
    let replay = crate::trial::replay(tape, job, court)?;
    let is_damaged = tape.is_damaged() || replay.is_failed;
    report.add_replay(Findings { launches: replay.submissions, ..replay }, job.tolerance);
    report.conclude(&job.file_word(), lost_records(tape, &tape.problems()), is_damaged);
    Ok(Diff { report, plans, devices: Default::default(), reproducer: None })
}

impl Diff {
    fn search(
        &mut self,
        tape: &Rc<Tape>,
        script: &Rc<Script>,
        court: &mut Court,
        wants_reproducer: bool,
    ) -> Result<(), Error> {
        let baseline = Baseline::of(tape)
            .map_err(gputape_backend_opencl::script::Error::from)?
            .unwrap_or_default();
        let may_jitter = baseline.results.values().any(|entry| entry.allowance.races);
        let free = declared_free(&baseline, script, &self.plans[REFERENCE].job)?;
        let party = |plan| Party { tape: tape.clone(), work: script.clone(), plan };
        let mut sides = Sides::new(self.plans.clone().map(party), court)?;
        let mut search = Search::new(&mut sides, &mut self.report);
        (search.free, search.may_jitter) = (free, may_jitter);
        search.run(Meeting::all_of(&**script), |search, index, mishap| {
            let (sides, addresses) = (&mut *search.sides, search.with_addresses.clone());
            self.reproducer =
                wants_reproducer.then(|| reproducer::cut(script, sides, index, mishap, addresses));
        })?;
        let devices = sides.devices.clone();
        self.plans = sides.parties.map(|party| party.plan);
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

    /// The first finding's step with its inputs, and how each side was run.
    pub(crate) fn take_launch(&mut self) -> Result<(Script, [Plan; 2]), Refusal> {
        let script = self.reproducer.take().ok_or(Refusal::NoInputs)?.script?;
        Ok((script, self.plans.clone()))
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
