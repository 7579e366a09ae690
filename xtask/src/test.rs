//! `cargo xtask test`: everything that CI checks, in parts that also run alone.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::num::NonZero;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use crate::setup::{self, Tools};
use crate::{cross, lint, piglit, workspace};

/// The test targets that drive the `gputape` binary.
const DRIVING: [&str; 2] = ["e2e", "parsers"];

/// What the names of the end-to-end tests of real programs start with.
const REAL: &str = "real_programs::";

/// In the order in which a run of several starts them. `cross` is long, and `e2e` goes last because
/// its many short tests keep every core busy to the end.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Part {
    /// Every target's build, under QEMU and through adb
    Cross,
    /// Formatters, linters and type checkers
    Lint,
    /// The tests of each library, and the documented examples
    Unit,
    /// Programs that nobody here wrote, and a part of piglit
    Real,
    /// The command as a user sees it
    E2e,
}

#[derive(clap::Args)]
pub struct Options {
    /// What to run [default: all]
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// Arguments for `cargo test --workspace`, which runs in place of the parts.
    #[arg(last = true, conflicts_with = "parts")]
    cargo_test_arguments: Vec<OsString>,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let arguments = &options.cargo_test_arguments;
    if !arguments.is_empty() {
        setup::for_parts(sh, &[Part::Unit, Part::Real, Part::E2e])?;
        return Ok(tests(sh).args(arguments).run()?);
    }
    let mut parts = Part::value_variants().to_vec();
    parts.retain(|part| options.parts.is_empty() || options.parts.contains(part));
    let start = Instant::now();
    let tools = prepare(sh, &parts)?;
    if let [part] = parts[..] {
        return part.run(sh, &tools);
    }
    let preparing = start.elapsed();
    let outcomes = side_by_side(&parts)?;
    eprintln!("\n{}  installing and building", minutes(preparing));
    for (part, passed, time) in &outcomes {
        eprintln!("{}  {}: {}", minutes(*time), part.name(), if *passed { "ok" } else { "FAILED" });
    }
    eprintln!("{}  in all", minutes(start.elapsed()));
    let failed = Vec::from_iter(outcomes.iter().filter(|it| !it.1).map(|it| it.0.name()));
    ensure!(
        failed.is_empty(),
        "some parts failed; repeat them with `cargo xtask test {}`",
        failed.join(" ")
    );
    Ok(())
}

/// Installs what the parts need. That mostly waits for downloads, so they are built meanwhile.
fn prepare(sh: &Shell, parts: &[Part]) -> Result<Tools> {
    let mut targets = BTreeSet::new();
    if parts.iter().any(|part| matches!(part, Part::Cross | Part::Real | Part::E2e)) {
        targets.extend(selecting(DRIVING));
    }
    if parts.contains(&Part::Unit) {
        targets.extend(unit_targets(sh)?);
    }
    let mut cargo = Command::from(tests(sh).args(&targets).args(["--quiet", "--no-run"]));
    thread::scope(|scope| {
        let building =
            scope.spawn(|| targets.is_empty() || cargo.status().is_ok_and(|it| it.success()));
        let tools = setup::for_parts(sh, parts)?;
        ensure!(building.join().expect("it does not panic"), "the tests do not build");
        Ok(tools)
    })
}

/// Runs two parts at a time, so that one uses the cores that the other leaves idle.
/// Returns whether each passed, and how long it took.
fn side_by_side(parts: &[Part]) -> io::Result<Vec<(Part, bool, Duration)>> {
    let (waiting, outcomes) = (Mutex::new(parts.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().expect("nothing panics").next();
    let work = || {
        while let Some(&part) = next() {
            let start = Instant::now();
            let outcome = part.run_in_child().map(|passed| (part, passed, start.elapsed()));
            outcomes.lock().expect("nothing panics").push(outcome);
        }
    };
    thread::scope(|scope| {
        scope.spawn(work);
        work();
    });
    outcomes.into_inner().expect("nothing panics").into_iter().collect()
}

impl Part {
    fn name(self) -> String {
        self.to_possible_value().expect("none is hidden").get_name().into()
    }

    fn run(self, sh: &Shell, tools: &Tools) -> Result<()> {
        let e2e = || tests(sh).args(["--test", "e2e"]);
        match self {
            Part::Cross => cross::run(sh, &cross::Options::default(), Some(&binary(sh)?)),
            Part::Lint => lint::run(sh, tools),
            Part::Unit => {
                let units = tests(sh).args(unit_targets(sh)?).run();
                Ok(units.and(tests(sh).arg("--doc").run())?)
            }
            Part::Real => {
                let programs = e2e().args(["--", REAL]).run();
                piglit::run(sh, &piglit::Options::quick(&binary(sh)?))?;
                Ok(programs?)
            }
            Part::E2e => {
                // Many of these tests wait for a timeout or a signal.
                let threads = thread::available_parallelism().map_or(1, NonZero::get) + 1;
                let threads = sh.var("RUST_TEST_THREADS").unwrap_or(threads.to_string());
                let driving = tests(sh).args(selecting(DRIVING)).args(["--", "--skip", REAL]);
                Ok(driving.env("RUST_TEST_THREADS", threads).run()?)
            }
        }
    }

    /// Puts the part's name before each line that it prints, and says whether it passed.
    fn run_in_child(self) -> io::Result<bool> {
        let ((output, writer), name) = (io::pipe()?, self.name());
        // Cargo may replace this program's file meanwhile.
        let mut child = Command::new("/proc/self/exe")
            .args(["test", &name])
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        for line in BufReader::new(output).split(b'\n') {
            println!("{name:>5} | {}", String::from_utf8_lossy(&line?));
        }
        Ok(child.wait()?.success())
    }
}

/// Every part has the same debug build of the whole workspace, so nothing is built twice. The injected library
/// in it is the one that users get.
fn tests(sh: &Shell) -> Cmd<'_> {
    cmd!(sh, "cargo test --workspace --no-fail-fast")
}

/// The binary that [`tests`] builds.
fn binary(sh: &Shell) -> Result<PathBuf> {
    Ok(workspace::target(sh)?.join("debug/gputape"))
}

fn selecting<'a>(tests: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = String> {
    tests.into_iter().map(|name| format!("--test={name}"))
}

/// Cargo's options for every target with tests that no other part runs.
fn unit_targets(sh: &Shell) -> Result<BTreeSet<String>> {
    let metadata = cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let targets = packages.filter_map(|package| package["targets"].as_array()).flatten();
    let option = |target: &Value| {
        let (kind, name) = (target["kind"][0].as_str()?, target["name"].as_str()?);
        let is_ours = target["test"] == true && !DRIVING.contains(&name);
        (is_ours && ["bin", "example", "test"].contains(&kind)).then(|| format!("--{kind}={name}"))
    };
    Ok(targets.filter_map(option).chain(["--lib".into()]).collect())
}

fn minutes(time: Duration) -> String {
    format!("{:>3}:{:02}", time.as_secs() / 60, time.as_secs() % 60)
}
