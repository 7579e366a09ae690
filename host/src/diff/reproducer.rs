//! Cuts the step at fault out of a search, and writes it out only if it stands alone.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use gputape_backend_opencl::api::ask::Answers;
use gputape_backend_opencl::script::{
    self, Access, Action, Blob, Place, Read, Script, Step, lower,
};
use gputape_tape::Tape;

use super::Plan;
use super::sides::{AGAINST, Mishap, REFERENCE, Sides};
use crate::findings::Verdict;
use crate::inspect::side::Question;
use crate::inspect::{self, When};
use crate::trial::{self, Court, Job, Quiet, Trial};
use crate::trim::{Unproven, prove};

/// Why no reproducer is written.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("neither side could give that launch's inputs")]
    NoInputs,
    #[error(
        "only what the program read back differs, so a kernel wrote outside its arguments, and no one launch shows it"
    )]
    NoLaunch,
    #[error(
        "the reference contradicts the tape at call {0}, so its results are not known to be right; swap the sides, or record on the reference"
    )]
    Contradicts(u64),
    #[error(transparent)]
    Unproven(#[from] Unproven),
    #[error(transparent)]
    Script(#[from] script::Error),
}

pub struct Reproducer {
    pub(super) script: Result<Script, Refusal>,
    /// The side whose results it expects. If neither survives the step, it has only the inputs.
    pub(super) side: Option<usize>,
    pub(super) with_addresses: Option<String>,
}

/// `mishap` is the side that did not finish the step.
pub(super) fn cut(
    script: &Script,
    sides: &mut Sides,
    index: usize,
    mishap: Option<usize>,
    with_addresses: Option<String>,
) -> Reproducer {
    let (step, side) =
        (&script.steps[index], if mishap == Some(REFERENCE) { AGAINST } else { REFERENCE });
    let mut cutter = Cutter { script, sides, step };
    let (made, side) = match cutter.with_results(side) {
        _ if matches!(step.action, Action::Read(_)) => (Err(Refusal::NoLaunch), None),
        Ok(actions) => (Ok(actions), Some(side)),
        Err(_) => (cutter.inputs_alone(index).map_err(|_| Refusal::NoInputs), None),
    };
    let program = |launch: &script::Launch| script.kernels[launch.kernel].program;
    let earlier = step.launch().and_then(|own| {
        script.steps[..index].iter().filter_map(Step::launch).find(|it| program(it) == program(own))
    });
    let has_variables = cutter.sides.has_variables;
    let made = match earlier.filter(|_| has_variables) {
        Some(launch) => Err(script::Error::Variables {
            program: script.programs[program(launch)].name,
            launch: launch.number,
        }
        .into()),
        None => made,
    };
    let steps = |actions: Vec<_>| {
        actions.into_iter().map(|action| Step { action, subject: None, ..*step }).collect()
    };
    Reproducer {
        script: made.map(|actions| script.with_steps(steps(actions))),
        side,
        with_addresses,
    }
}

struct Cutter<'a, 'b, 'c> {
    script: &'a Script,
    sides: &'a mut Sides<'b, 'c>,
    step: &'a Step,
}

impl Cutter<'_, '_, '_> {
    /// Each object that the step uses with one of these accesses, and its bytes.
    fn objects(
        &mut self,
        side: usize,
        when: When,
        least: Access,
    ) -> Result<Vec<(Place, Blob)>, Mishap> {
        let (mut objects, mut seen) = (Vec::new(), HashSet::new());
        for (index, used) in self
            .step
            .uses()
            .iter()
            .enumerate()
            .filter(|(_, it)| it.access >= least && seen.insert(it.memory))
        {
            let bytes = self.sides.fetch(side, index, when)?;
            objects.push((
                Place::whole(used.memory, &self.script[used.memory]),
                Blob::Own(bytes.into()),
            ));
        }
        Ok(objects)
    }

    fn inputs(&mut self, side: usize, when: When) -> Result<Vec<Action>, Mishap> {
        let writes = self
            .objects(side, when, Access::Reads)?
            .into_iter()
            .map(|(place, bytes)| Action::Write(place, bytes));
        Ok(writes.chain([self.step.action.clone()]).collect())
    }

    fn with_results(&mut self, side: usize) -> Result<Vec<Action>, Mishap> {
        let (inputs, results) =
            (self.inputs(side, When::Before)?, self.objects(side, When::After, Access::Doubtful)?);
        let read = |(place, bytes)| {
            Action::Read(Read { place, expected: Some(bytes), slot: None, silent: false })
        };
        Ok(inputs.into_iter().chain(results.into_iter().map(read)).collect())
    }

    fn inputs_alone(&mut self, index: usize) -> Result<Vec<Action>, Mishap> {
        let fatal = |error| Mishap { side: REFERENCE, kind: inspect::Mishap::Fatal(error) };
        self.sides.start(REFERENCE).map_err(fatal)?;
        self.sides.ask(REFERENCE, Question::Reach(index))?;
        self.inputs(REFERENCE, When::After)
    }
}

impl Reproducer {
    /// Writes `repro.tape` and a C program into an empty folder.
    pub(super) fn write(
        self,
        tape: &Rc<Tape>,
        plans: &[Plan; 2],
        devices: &[Answers; 2],
        court: &Court,
        folder: &Path,
    ) -> Result<Result<(), Refusal>, trial::Error> {
        let mut script = match self.script {
            Ok(script) => script,
            Err(refusal) => return Ok(Err(refusal)),
        };
        // A driver may take more options from its environment, as PoCL does.
        let more_options = plans.iter().flat_map(|plan| {
            let values = plan.environment.iter().filter_map(|(_, value)| value.to_str());
            let options = values.filter(|value| value.contains("-D")).map(String::from);
            options.chain(plan.job.edits.build_options.clone())
        });
        let known = Vec::from_iter(devices.iter().filter(|device| !device.0.is_empty()));
        script.keep_for_vendor(&known, &Vec::from_iter(more_options));
        let (path, side) = (folder.join("repro.tape"), self.side.unwrap_or(REFERENCE));
        script::tape::write(
            &script,
            &devices[side],
            File::options().read(true).write(true).create_new(true).open(&path)?,
        )?;
        let (mut quiet, job) = (Quiet(&*court.audience), &plans[side].job);
        let court =
            &mut Court { environment: plans[side].environment.clone(), ..court.before(&mut quiet) };
        let proof = match (self.side, self.with_addresses) {
            (None, Some(name)) => Err(Unproven::Input(name)),
            (None, None) => Ok(()),
            (Some(_), with_addresses) => match contradiction(tape, job, court)? {
                Some(call) => return Ok(Err(Refusal::Contradicts(call))),
                None => prove(&path, job, court, |_| Ok(with_addresses))?,
            },
        };
        if let Err(unproven) = proof {
            return Ok(Err(unproven.into()));
        }
        let written =
            Rc::new(Tape::open(&path).map_err(|error| trial::Error::Refused(error.to_string()))?);
        Ok(Ok(crate::c_program::write(&lower::lower(&written)?, &devices[side], folder)?))
    }
}

/// The first result that the reference gets wrong, where the tape is known to be right for it. A reference
/// of another kind may well be the side that is right.
fn contradiction(
    tape: &Rc<Tape>,
    job: &Job,
    court: &mut Court,
) -> Result<Option<u64>, trial::Error> {
    let has_bytes = tape.facts.keeps_results() || tape.has_baseline();
    if !job.edits.is_empty() {
        return Ok(None);
    }
    let job =
        Job { tolerance: job.tolerance.filter(|_| has_bytes), free: Vec::new(), ..job.clone() };
    let hearing = Trial::new(tape, &job, court).hear()?;
    let findings = hearing.findings(tape, &job);
    let is_bound = findings.verdict == Some(Verdict::Differ)
        && (hearing.devices.are_recorded || tape.has_baseline());
    let is_gross = |it: &&crate::findings::Finding| !matches!(&it.kind, crate::findings::Kind::Memory { gap, .. } if gap.rounding.is_some());
    Ok(findings.differences.iter().find(is_gross).filter(|_| is_bound).map(|first| first.call))
}
