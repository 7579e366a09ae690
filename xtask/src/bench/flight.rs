//! The flight recorder: the pause at a window's edge, and disk and memory over a long run.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use xshell::cmd;

use super::measure::Rig;
use super::table::{MIB, target};
use crate::programs;

/// The long run's window in seconds, and the time between its steps in milliseconds.
const LAST: u64 = 5;
const PERIOD: u64 = 33;

/// The long run is shown in this many parts.
const PARTS: u64 = 5;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Bare,
    Recorder,
    Alone,
}

impl Way {
    fn name(self) -> &'static str {
        ["bare", "recorder", "no recorder"][self as usize]
    }
}

/// One run of `programs/bench_flight.c`.
struct Flight<'a> {
    rig: &'a Rig<'a>,
    program: &'a Path,
    way: Way,
    folder: TempDir,
}

pub fn run(rig: &Rig, seconds: u64) -> Result<()> {
    let [pause, long] = ["flight recorder: the pause at an edge", "flight recorder: a long run"];
    if !rig.wants(pause) && !rig.wants(long) {
        return Ok(());
    }
    let program = &programs::build(rig.sh, "bench_flight", rig.scratch)?;
    let flight = |way| Ok(Flight { rig, program, way, folder: TempDir::new_in(rig.scratch)? });
    if rig.wants(pause) {
        println!("\n{pause}, in ms: a usual step, and the longest step of each half second");
        pauses(&flight)?;
    }
    if rig.wants(long) {
        println!("\n{long}, --last {LAST}: the most MiB in each fifth of {seconds} s");
        long_run([flight(Way::Recorder)?, flight(Way::Alone)?], seconds)?;
    }
    Ok(())
}

fn pauses<'a>(flight: &dyn Fn(Way) -> Result<Flight<'a>>) -> Result<()> {
    const STRETCH_NS: u64 = 500_000_000;
    println!(
        "  {:>12}{:>10}  {:<12}{:>8}{:>10}{:>8}",
        "weights MiB", "state MiB", "", "step", "longest", "worst"
    );
    let mut longest = Vec::new();
    for [weights, state] in [[1, 1], [512, 1], [1, 64]] {
        for way in [Way::Bare, Way::Recorder, Way::Alone] {
            let flight = flight(way)?;
            let steps = (flight.rig.runs as u64 + 3) * STRETCH_NS / 10_000_000;
            ensure!(
                flight.command("0.5", [weights, state, 10, steps])?.status()?.success(),
                "it failed"
            );
            // The first step has the driver's compiler in it.
            let steps = flight.steps()?.split_off(1);
            let stretches =
                steps.chunk_by(|one, other| one[0] / STRETCH_NS == other[0] / STRETCH_NS);
            let peaks = sorted(
                stretches.skip(1).filter_map(|steps| steps.iter().map(|step| step[1]).max()),
            );
            let usual = sorted(steps.iter().map(|step| step[1]));
            let [usual, median, worst] =
                [usual[usual.len() / 2], peaks[peaks.len() / 2], peaks[peaks.len() - 1]]
                    .map(|ns| ns as f64 / 1e6);
            println!(
                "  {weights:>12}{state:>10}  {:<12}{usual:>8.2}{median:>10.2}{worst:>8.2}",
                way.name()
            );
            longest.extend((way == Way::Recorder).then_some(median));
        }
    }
    target("the pause with 512 MiB of weights, over that with 1", longest[1] / longest[0], 1.5);
    Ok(())
}

/// Both run at once, since each is mostly asleep.
fn long_run(flights: [Flight; 2], seconds: u64) -> Result<()> {
    let arguments = [64, 1, PERIOD, seconds * 1000 / PERIOD];
    let mut children = Vec::new();
    for flight in &flights {
        children.push(flight.command(&LAST.to_string(), arguments)?.spawn()?);
    }
    let (start, mut peaks) = (Instant::now(), [[[0u64; PARTS as usize]; 3]; 2]);
    while let part @ ..PARTS = start.elapsed().as_millis() as u64 * PARTS / (seconds * 1000) {
        for ((flight, child), peaks) in flights.iter().zip(&children).zip(&mut peaks) {
            let first_child =
                fs::read_to_string(format!("/proc/{0}/task/{0}/children", child.id()));
            let is_program = |pid: &&str| {
                fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|exe| exe == flight.program)
            };
            let inner = first_child.unwrap_or_default().split(' ').find(is_program).map(own_memory);
            let outer = own_memory(&child.id().to_string());
            let now =
                [on_disk(flight.folder.path()), inner.unwrap_or(outer), inner.map_or(0, |_| outer)];
            peaks
                .iter_mut()
                .zip(now)
                .for_each(|(peak, now)| peak[part as usize] = now.max(peak[part as usize]));
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    for ((flight, mut child), peaks) in flights.iter().zip(children).zip(peaks) {
        ensure!(child.wait()?.success(), "the long run failed");
        for (what, peaks) in
            ["disk", "program", "recorder"].iter().zip(peaks).filter(|it| it.1[0] != 0)
        {
            let row: String =
                peaks.iter().map(|&bytes| format!("{:>8.1}", bytes as f64 / MIB)).collect();
            println!("  {:<12} {what:<9}{row}", flight.way.name());
            target("  the last fifth, over the second", peaks[4] as f64 / peaks[1] as f64, 1.1);
        }
        // A recorder that kept nothing would look flat too.
        let (Rig { sh, gputape, .. }, tape) = (flight.rig, flight.tape());
        let report: serde_json::Value = serde_json::from_str(
            &cmd!(sh, "{gputape} replay {tape} --json").ignore_stderr().read()?,
        )?;
        let launches = report["launches"].as_u64().unwrap_or(0);
        ensure!(
            launches >= LAST.min(seconds) * 1000 / PERIOD,
            "the window has only {launches} launches"
        );
        println!("  its last {launches} of {} launches replay", arguments[3]);
    }
    Ok(())
}

impl Flight<'_> {
    fn tape(&self) -> PathBuf {
        self.folder.path().join("run.tape")
    }

    fn printed(&self) -> PathBuf {
        self.folder.path().with_extension("steps")
    }

    fn command(&self, last: &str, arguments: [u64; 4]) -> Result<Command> {
        let (Rig { sh, gputape, .. }, program, tape) = (self.rig, self.program, self.tape());
        let mut command = Command::from(match self.way {
            Way::Bare => cmd!(sh, "{program}"),
            Way::Recorder => cmd!(sh, "{gputape} record -q --last {last} -o {tape} -- {program}"),
            Way::Alone => {
                let library = self.folder.path().with_extension("so");
                cmd!(sh, "{gputape} library -o {library}").quiet().ignore_stderr().run()?;
                cmd!(sh, "{program}")
                    .env("LD_PRELOAD", library)
                    .env("GPUTAPE_DIR", tape)
                    .env("GPUTAPE_LAST", last)
            }
        });
        command
            .args(arguments.map(|number| number.to_string()))
            .stdout(File::create(self.printed())?);
        Ok(command)
    }

    /// When each step began, and how long it took.
    fn steps(&self) -> Result<Vec<[u64; 2]>> {
        let parse = |line: &str| {
            let (began, took) = line.split_once(' ')?;
            Some([began.parse().ok()?, took.parse().ok()?])
        };
        fs::read_to_string(self.printed())?
            .lines()
            .map(parse)
            .collect::<Option<_>>()
            .context("it printed no times")
    }
}

fn sorted(values: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values
}

/// Files come and go meanwhile.
fn on_disk(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| on_disk(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

/// The bytes that a process has in memory, but for those of files.
fn own_memory(pid: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok());
    kib.unwrap_or(0u64) << 10
}
