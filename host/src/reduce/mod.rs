//! Shrinks a launch on which two sides disagree: its source, its grid and its data.

mod bench;
mod case;
mod edits;
mod guard;
mod oracle;
pub(crate) mod serve;
mod syntax;

use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use gputape_backend_opencl::script::{self, Action, Script, lower};
use gputape_engine::Work;
use gputape_tape::Tape;
use serde::Serialize;

use self::bench::Bench;
use self::case::Case;
use self::edits::PASSES;
use self::oracle::{Oracle, Scale};
use self::syntax::{Tidiness, tokenize};
use crate::diff::{self, Diff, Plan, Refusal};
use crate::trial::{Court, Error};

/// A test has hung once it has taken so many times as long as the first, and this much more.
const TIMES_SLOWER: u32 = 4;
const SLACK: Duration = Duration::from_secs(3);
/// A grid with more work-items is cut down before a guard has to run it.
const MAX_GUARDED_ITEMS: u64 = 1 << 14;

pub struct Options<'a> {
    /// How many tests run at once.
    pub jobs: usize,
    /// When to stop with the best so far.
    pub deadline: Instant,
    pub progress: &'a mut dyn FnMut(Progress),
}

pub struct Progress {
    pub pass: &'static str,
    pub lines: Option<usize>,
    pub tests: u64,
}

#[derive(Clone, Serialize)]
pub struct Size {
    /// `None` if the tape has only a binary.
    pub lines: Option<usize>,
    pub work_items: u64,
    pub input_bytes: u64,
}

#[derive(Serialize)]
pub struct Summary {
    pub before: Size,
    pub after: Size,
    pub tests: u64,
    /// What kept it from undefined behaviour.
    pub guard: String,
    /// Whether nothing more could be taken out, and it was not cut short.
    pub is_finished: bool,
}

pub struct Reduced {
    pub summary: Summary,
    pub source: Option<String>,
    /// A tape of the reduced launch, and a diff of that which has a reproducer.
    pub tape: Rc<Tape>,
    pub diff: Diff,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Trial(#[from] Error),
    #[error(transparent)]
    Refusal(#[from] Refusal),
    #[error(
        "the first finding is in a copy or a fill, which has no kernel; `gputape diff -o` writes it out"
    )]
    NoLaunch,
    #[error(
        "the launch does not fail every time that it runs alone; `gputape diff -o` writes it out as it is"
    )]
    Unsteady,
}

fn size(script: &Script) -> Size {
    let launch = script.launches().next();
    let uploads = script
        .steps
        .iter()
        .map(|it| if let Action::Write(place, _) = it.action { place.size() } else { 0 });
    Size {
        lines: launch
            .and_then(|it| script.source(it.kernel))
            .map(|it| String::from_utf8_lossy(&it).lines().count()),
        work_items: launch.map_or(0, |it| it.global[..it.dimensions].iter().product()),
        input_bytes: uploads.sum(),
    }
}

/// Writes a script as a tape in the reference's scratch folder, and makes the plans run that.
fn stage(script: &Script, name: &str, plans: &mut [Plan; 2]) -> Result<Rc<Tape>, Error> {
    let path = Path::new(&plans[0].job.scratch).join(name);
    script::tape::write(
        script,
        &script.device,
        File::options().read(true).write(true).create_new(true).open(&path)?,
    )?;
    for plan in plans {
        (plan.job.file, plan.job.free) = (path.clone().into(), Vec::new());
    }
    Ok(Rc::new(Tape::open(&path).map_err(|error| Error::Refused(error.to_string()))?))
}

/// Reduces the first finding of a diff that was asked for a reproducer. An interruption only ends the search.
pub fn reduce(found: &mut Diff, options: Options, court: &mut Court) -> Result<Reduced, Failure> {
    let (script, mut plans) = found.take_launch()?;
    let tape = stage(&script, "first.tape", &mut plans)?;
    let base = lower::lower(&tape).map_err(Error::from)?;
    let (variant, texts) = base.variant().ok_or(Failure::NoLaunch)?;
    let step = base
        .steps
        .iter()
        .position(|it| it.launch().is_some())
        .map(|it| base.step(it))
        .ok_or(Failure::NoLaunch)?;
    let kernel = base.kernel(step.launch().map_or(0, |it| it.1)).name;
    let uses = step.operands.iter().map(|it| (it.argument, it.element, it.is_padded)).collect();
    let (scale, limit) = (Scale { uses, tolerance: plans[0].job.tolerance }, plans[0].job.timeout);
    let mut bench = Bench {
        tape,
        plans: plans.iter().map(with_own_cache).collect(),
        court,
        oracle: Oracle {
            scale,
            failures: [None, None],
            least_gap: 0.0,
            limits: [limit.unwrap_or(Duration::MAX); 3],
            guard: None,
        },
        cases: vec![Case { variant, tokens: Rc::default(), tidiness: Tidiness::None, kernel }],
        deadline: options.deadline,
        tests: 0,
        progress: options.progress,
        lanes: (0..options.jobs.max(1)).map(|_| Default::default()).collect(),
        failed: Default::default(),
    };
    let hung = found.report.first.as_ref().filter(|it| matches!(it.kind, diff::Kind::Hang { .. }));
    bench.learn_symptom(hung.map(|it| usize::from(it.side == Some(diff::SIDES[1]))))?;
    let mut guard = String::from("It was stopped before a guard was chosen.");
    match bench.shrink(&texts, &mut guard) {
        Err(_) if bench.court.audience.is_interrupted() => {}
        ended => ended?,
    }
    let (is_finished, Bench { cases, tests, court, oracle, .. }) = (!bench.is_over(), bench);
    if hung.is_some() {
        // A slow build can pass for a hang in a test, so the proof waits longer.
        let limit = 3 * oracle.limits[0].max(oracle.limits[1]);
        plans.iter_mut().for_each(|plan| plan.job.timeout = plan.job.timeout.or(Some(limit)));
    }
    // A driver that is only sometimes wrong may have let a sound case through.
    let mut back = 0;
    while let Some(case) = cases.iter().rev().nth(back) {
        let script = base.with_variant(&case.variant).map_err(Error::from)?;
        let mut plans = plans.clone();
        let tape = stage(&script, &format!("reduced-{back}.tape"), &mut plans)?;
        let options = diff::Options {
            plans,
            is_against_tape: false,
            is_exhaustive: false,
            wants_reproducer: true,
            wants_errors: false,
        };
        let diff = diff::diff(&tape, options, &mut court.before(&mut ()))?;
        if diff.report.first.is_some() {
            if back != 0 {
                guard += " Smaller cases were found, but they did not fail in a new process.";
            }
            let summary =
                Summary { before: size(&base), after: size(&script), tests, guard, is_finished };
            return Ok(Reduced { summary, source: case.variant.source.clone(), tape, diff });
        }
        back = if back + 1 == cases.len() { back + 1 } else { (2 * back + 1).min(cases.len() - 1) };
    }
    Err(Failure::Unsteady)
}

/// Hundreds of builds should not fill the user's kernel cache.
fn with_own_cache(plan: &Plan) -> Plan {
    let mut plan = plan.clone();
    if plan.job.machine().is_none() {
        let cache = Path::new(&plan.job.scratch).join("cache");
        plan.environment.extend([
            ("POCL_CACHE_DIR".into(), cache.into()),
            ("CUDA_CACHE_DISABLE".into(), "1".into()),
        ]);
    }
    plan
}

impl Bench<'_, '_> {
    /// Runs the first case on both sides. `hung` is a side that is known not to finish it.
    fn learn_symptom(&mut self, hung: Option<usize>) -> Result<(), Failure> {
        let (case, first) = (self.best().clone(), usize::from(hung == Some(0)));
        if hung.is_some() {
            self.oracle.limits = self.oracle.limits.map(|limit| limit.min(crate::trial::PATIENCE));
        }
        let one = self.run(first, &case)?;
        let usual =
            if one.result.is_ok() { one.time * TIMES_SLOWER } else { Duration::ZERO } + 2 * SLACK;
        if hung.is_some() {
            self.oracle.limits = self.oracle.limits.map(|limit| limit.min(usual));
        }
        let other = self.run(1 - first, &case)?;
        let outcomes = if first == 0 { [one, other] } else { [other, one] };
        let Oracle { scale, failures, least_gap, limits, .. } = &mut self.oracle;
        *failures = outcomes.each_ref().map(|it| it.result.as_ref().err().cloned());
        for (limit, outcome) in limits.iter_mut().zip(&outcomes) {
            *limit = (*limit).min(outcome.time * TIMES_SLOWER + SLACK);
        }
        // A far smaller gap would be another matter, such as rounding in numbers that cancel.
        match scale.gap(&case.variant, &outcomes[0], &outcomes[1], scale.tolerance) {
            Some(gap) => *least_gap = gap.min(1.0) / 1000.0,
            None if *failures == [None, None] => return Err(Failure::Unsteady),
            None => {}
        }
        Ok(())
    }

    /// Starts from the plainest text that has the fault, with all that can be tidied away.
    fn choose_text(&mut self, texts: &[String]) -> Result<(), Error> {
        for tidiness in [Tidiness::All, Tidiness::Definitions, Tidiness::None] {
            for text in texts {
                let mut case = Case { tidiness, ..self.best().clone() };
                case.set_tokens(tokenize(text));
                if self.offer(case)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn shrink(&mut self, texts: &[String], guard: &mut String) -> Result<(), Error> {
        if self.best().variant.global.iter().product::<u64>() > MAX_GUARDED_ITEMS {
            self.pass("grid", &Case::groups)?;
        }
        self.choose_text(texts)?;
        *guard = self.choose_guard()?;
        self.pass("grid", &Case::groups)?;
        let [coarse @ .., (last, fine)] = PASSES;
        loop {
            let before = self.cases.len();
            for (name, pass) in coarse {
                self.pass(name, &|case| case.edits(pass))?;
            }
            self.pass("arguments", &Case::arguments)?;
            self.pass("grid", &Case::groups)?;
            self.pass("grid", &Case::group_sizes)?;
            self.pass("data", &Case::data)?;
            self.pass(last, &|case| case.edits(fine))?;
            if self.cases.len() == before || self.is_over() {
                return Ok(());
            }
            // Dead code that mattered may have stopped mattering.
            let mut tidied = Case { tidiness: Tidiness::All, ..self.best().clone() };
            if self.best().tidiness != Tidiness::All && tidied.lines().is_some() {
                tidied.set_tokens(tidied.tokens.to_vec());
                self.offer(tidied)?;
            }
        }
    }
}
