//! `cargo xtask piglit`: whatever passes in piglit must also pass recorded, and replay with no difference.

mod catalogue;
mod trial;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::Shell;

use crate::setup::{self, Tools};
use crate::workspace;
use catalogue::Test;
use trial::{Outcome, Replay, Runner, Stage};

const DEFAULT_TIME_LIMIT: u32 = 300;

#[derive(clap::Args)]
pub struct Options {
    /// Only the programs and a few kernel tests.
    #[arg(long, conflicts_with = "generated")]
    quick: bool,
    /// Also the generated kernel tests, which are slow to compile.
    #[arg(long)]
    generated: bool,
    /// Tests to run at once [default: one for each core].
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Seconds that each run of a test may take.
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIME_LIMIT)]
    time_limit: u32,
    /// Use this binary instead of building one.
    #[arg(long, value_name = "PATH")]
    gputape: Option<PathBuf>,
    /// Only tests whose name contains this.
    filter: Option<String>,
}

impl Options {
    pub fn quick(gputape: &Path) -> Self {
        Self {
            quick: true,
            generated: false,
            jobs: None,
            time_limit: DEFAULT_TIME_LIMIT,
            gputape: Some(gputape.into()),
            filter: None,
        }
    }
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let tools = Tools::open(sh)?;
    let vendors = setup::system_pocl(sh, &tools)?;
    let piglit = setup::piglit(sh, &tools)?;
    let mut tests = catalogue::all(&piglit, options.generated)?;
    if options.quick {
        tests = catalogue::quick(tests)?;
    }
    if let Some(filter) = &options.filter {
        tests.retain(|test| test.name.contains(filter));
        ensure!(!tests.is_empty(), "no test has {filter:?} in its name");
    }

    let runner = Runner {
        gputape: workspace::gputape(sh, options.gputape.as_deref())?,
        libraries: piglit.join("lib"),
        vendors,
        time_limit: options.time_limit,
    };
    let jobs = options.jobs.or(std::thread::available_parallelism().ok());
    let outcomes = run_all(&runner, &tests, jobs.map_or(1, NonZero::get))?;
    report(&runner, &tests, &outcomes, options)
}

/// The outcomes, in the order of `tests`.
fn run_all(runner: &Runner, tests: &[Test], jobs: usize) -> Result<Vec<Outcome>> {
    let (started, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let mut outcomes = Vec::new();
        loop {
            let index = started.fetch_add(1, Ordering::Relaxed);
            let Some(test) = tests.get(index) else {
                return outcomes;
            };
            let start = Instant::now();
            let outcome = runner.run(test);
            if let Ok(outcome) = &outcome {
                let count = finished.fetch_add(1, Ordering::Relaxed) + 1;
                let (total, seconds) = (tests.len(), start.elapsed().as_secs_f32());
                eprintln!("[{count}/{total}] {}: {outcome} ({seconds:.1} s)", test.name);
            }
            outcomes.push((index, outcome));
        }
    };
    let mut outcomes: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
        let joined = workers.into_iter().map(|worker| worker.join());
        joined.flat_map(|done| done.expect("a worker panicked")).collect()
    });
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn report(runner: &Runner, tests: &[Test], outcomes: &[Outcome], options: &Options) -> Result<()> {
    let mut failures = 0;
    for (test, outcome) in tests.iter().zip(outcomes) {
        match outcome {
            Outcome::Stopped { stage, output, .. } if *stage != Stage::Bare => {
                failures += 1;
                println!("\nFAILED {}: {outcome}", test.name);
                output.lines().for_each(|line| println!("  | {line}"));
                println!("  To reproduce: {}", runner.reproduction(test, *stage));
            }
            Outcome::Clean(replay) if replay.unstable > 0 => println!("\n{}: {outcome}", test.name),
            _ => {}
        }
    }

    let passed = |stage| outcomes.iter().filter(|outcome| outcome.passed(stage)).count();
    let sum = |field: fn(&Replay) -> u64| -> u64 {
        outcomes.iter().filter_map(Outcome::replay).map(field).sum()
    };
    let matched = sum(|replay| replay.matched);
    println!("\n{:>7} tests", tests.len());
    println!("{:>7} pass bare", passed(Stage::Bare));
    println!("{:>7} pass recorded", passed(Stage::Record));
    println!("{:>7} replay with no difference", passed(Stage::Replay));
    println!("{:>7} of them with results in doubt", sum(|replay| replay.unstable.min(1)));
    println!("{:>7} of them with no result", sum(|it| (it.matched + it.unstable == 0).into()));
    println!("{:>7} launches in them", sum(|replay| replay.launches));
    println!("{matched:>7} results matched");

    ensure!(failures == 0, "{failures} of piglit's tests failed");
    // Nine in ten pass on PoCL 3.1. A broken driver must not look like a run with no failure.
    let enough = match options.filter {
        Some(_) => 1,
        None => tests.len() * 2 / 3,
    };
    ensure!(
        passed(Stage::Bare) >= enough,
        "too few tests pass bare to say anything about recording"
    );
    ensure!(matched > 0 || options.filter.is_some(), "no replay checked any result");
    Ok(())
}
