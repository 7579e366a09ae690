//! `gputape replay`: replays tapes, and checks their results.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use gputape_host::findings::Findings;
use gputape_host::judge::Tolerance;
use gputape_host::trial::{self, Checking, Free, Job};
use gputape_host::{Level, level_of};
use gputape_ioctl::host::replay::Wait;
use gputape_tape::{Tape, text};
use serde_json::{Value, json};

use crate::console::{self, Console};
use crate::output::{Destination, Template, cannot_write};
use crate::ports::{self, Binding, Ports};
use crate::replay::junit::{self, Case};
use crate::replay::{self, edits, nop};
use crate::terminal::{self, Paint};
use crate::{filter, reading};

/// The statuses of a tape that passes, differs, cannot be replayed and is inconclusive. Of several tapes, the
/// status is the first of the last three that any has.
const STATUSES: [u8; 4] = [0, 1, 2, 3];

/// Run a tape again, without the program, and check its results
///
/// Everything that the program read back is compared, and so is each call's status. A result that
/// differs is tried again with fresh memory filled in other ways: one that then changes is
/// inconclusive, until `gputape baseline` has shown which of its bytes are free to vary.
///
/// A replay runs the kernels on the tape, so replay only tapes that you would run as programs.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape replay run.tape
  gputape replay run.tape --device nvidia --tolerance rel=1e-5,ulp=4
  gputape replay model.tape --input 0=image.npy --output 0=scores.npy
  gputape replay run.tape --loop 100 --source gemm=faster.cl
  gputape replay corpus/ --junit results.xml
  gputape replay run.tape --level kernel --loop 100

Exit status: 0 all was checked and is right, 1 something differs or the driver crashed or hung,
2 it could not be replayed, 3 inconclusive.")]
pub struct Args {
    /// A tape, a recording that was cut short, a freedreno .rd file, an IGT trace, or a folder of these
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// An index from `gputape devices`, part of a name, adb[:SERIAL] or ssh:HOST [default: the most like the recorded one]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Which calls to replay, on a tape that has both [default: opencl, if it enqueues anything]
    #[arg(long)]
    level: Option<Level>,
    /// Make this many runs, with memory restored between them, and time them
    #[arg(long = "loop", value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    runs: Option<u64>,
    /// In a loop of submissions, wait after each one, or only after the last
    #[arg(long, value_name = "WHEN", default_value = "each", value_parser = ["each", "last"], requires = "runs")]
    wait: String,
    /// Accept halves, floats and doubles within any of abs=X, rel=X, ulp=N; needs a baseline or --keep-results
    ///
    /// A result's type is that of the kernel argument or image that it came from. Add
    /// type=half|float|double to take every other result as that type.
    #[arg(long, value_name = "BOUNDS")]
    tolerance: Option<Tolerance>,
    /// Give up, with status 1, on a call that has run for this long [default: 30, plus 20 times the recording's length; 10 for ioctls]
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,
    /// Only run it: exit with 0 unless it crashes, hangs or is refused
    #[arg(long, conflicts_with_all = ["tolerance", "free"])]
    no_check: bool,

    /// Let the results of this call, or of this object, hold anything
    #[arg(long, value_name = "CALL|OBJECT", value_delimiter = ',')]
    free: Vec<Free>,

    /// Take the bytes of input N from a raw or .npy file; `gputape info` lists the inputs
    #[arg(long, value_name = "N=FILE", value_parser = OsStringValueParser::new().try_map(ports::binding))]
    input: Vec<Binding>,
    /// Write output N to a file, as an array if its name ends with .npy
    #[arg(long, value_name = "N=FILE", value_parser = OsStringValueParser::new().try_map(ports::binding))]
    output: Vec<Binding>,
    /// With --input, trust that the program computed nothing in these calls from a result
    #[arg(long, value_name = "CALL|A..B", value_parser = calls, value_delimiter = ',', requires = "input")]
    independent: Vec<Range<u64>>,

    /// Also write a JUnit report, with a test case for each tape
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Whether several files were given, or a folder.
    #[arg(skip)]
    are_many: bool,
    #[command(flatten)]
    edits: edits::Args,
    #[command(flatten)]
    nop: nop::Args,
}

pub fn run(mut args: Args) -> Result<u8> {
    let files = replay::folder::expand(&args.files)?;
    (args.are_many, args.files) = (files.len() > 1 || files != args.files, files);
    if args.nop.is_wanted {
        return nop::run(&args.nop, &args.files, args.device.as_deref(), args.timeout, args.json);
    }
    if args.files.len() > 1 && !args.output.is_empty() {
        bail!("--output takes one tape, because each would write over the last");
    }
    let inputs = args.input.iter().map(|input| &input.file);
    args.files.iter().chain(inputs).for_each(crate::output::protect);
    args.edits.protect_sources();
    let junit = args
        .junit
        .as_ref()
        .map(|name| Destination::sparing_tapes(Template::new(name).expand(std::process::id())))
        .transpose()?;
    let mut cases = Vec::new();
    for file in &args.files {
        let start = Instant::now();
        let outcome = args.replay(file).map_err(|error| terminal::explain(&error));
        if let Some(status) = console::interruption() {
            return Ok(status);
        }
        let case = Case { name: text::path(file), time: start.elapsed(), outcome };
        args.print(&case)?;
        cases.push(case);
    }
    if let Some(junit) = junit {
        let write = |file| junit::report(&cases).serialize(file).map_err(std::io::Error::other);
        junit.replace(write).with_context(|| cannot_write(&junit.name))?;
    }
    let [passed, differed, failed, unsure] =
        STATUSES.map(|status| cases.iter().filter(|case| case.status() == status).count());
    let status = STATUSES[1..]
        .iter()
        .copied()
        .find(|&status| cases.iter().any(|case| case.status() == status))
        .unwrap_or(0);
    if args.are_many && args.json {
        let tapes = cases.iter().map(case_json).collect::<Result<Vec<_>>>()?;
        let total =
            |path: &str| tapes.iter().filter_map(|tape| tape.pointer(path)?.as_u64()).sum::<u64>();
        let worst = cases
            .iter()
            .find(|case| case.status() == status)
            .and_then(|case| case.outcome.as_ref().ok()?.verdict);
        replay::print_json(&json!({
            "verdict": worst, "launches": total("/launches"), "submissions": total("/submissions"),
            "checks": { "match": total("/checks/match"), "differ": total("/checks/differ"), "unstable": total("/checks/unstable") },
            "passed": passed, "differed": differed, "failed": failed, "inconclusive": unsure, "tapes": tapes,
        }))?;
    } else if args.are_many {
        let count = text::count(cases.len() as u64, "tape");
        terminal::report(format!(
            "{count}: {passed} passed, {differed} differed, {failed} could not be replayed, {unsure} inconclusive."
        ))?;
    }
    Ok(status)
}

pub fn calls(text: &str) -> Result<Range<u64>, String> {
    text.trim()
        .parse()
        .map(|call: u64| call..call.saturating_add(1))
        .or_else(|_| filter::range(text).map_err(|error| error.to_string()))
}

fn case_json(case: &Case) -> Result<Value> {
    let mut tape = case.outcome.as_ref().map_or(Ok(json!({})), serde_json::to_value)?;
    (tape["file"], tape["status"]) = (case.name.as_str().into(), case.status().into());
    tape["error"] = case.outcome.as_ref().err().cloned().into();
    Ok(tape)
}

impl Args {
    fn replay(&self, file: &Path) -> Result<Findings> {
        let tape = Rc::new(reading::open(file)?);
        self.replay_tape(&tape, file).with_context(|| format!("cannot replay {}", text::path(file)))
    }

    fn replay_tape(&self, tape: &Rc<Tape>, file: &Path) -> Result<Findings> {
        let level = self.level.unwrap_or_else(|| level_of(tape));
        let needs_scratch = || !self.edits.to_edits().is_empty() || gputape_host::has_headers(tape);
        let scratch = (level == Level::Opencl).then(replay::scratch);
        let scratch = scratch.filter(|made| made.is_ok() || needs_scratch()).transpose()?;
        let mut job = Job {
            device: self.device.clone(),
            edits: self.edits.to_edits(),
            checking: if self.no_check { Checking::Off } else { Checking::On },
            tolerance: self.tolerance,
            free: self.free.clone(),
            timeout: self.timeout,
            runs: self.runs,
            wait: if self.wait == "last" { Wait::Last } else { Wait::Each },
            outputs: self.output.iter().map(|output| output.index).collect(),
            independent: self.independent.clone(),
            ..Job::new(file, scratch.as_ref().map_or("".as_ref(), |folder| folder.path()), level)
        };
        let mut files = Vec::new();
        if !self.input.is_empty() || !self.output.is_empty() {
            let ports = match level {
                Level::Opencl => Ports::of_script(&trial::script_for(tape, &job)?),
                Level::Kernel => Ports::of_objects(&gputape_ioctl::host::Ports::of(tape)),
            };
            job.inputs = ports::read_inputs(&self.input, &ports)?;
            let destination = |output: &Binding| output.destination(&ports, std::process::id());
            files = self
                .output
                .iter()
                .map(destination)
                .collect::<Result<_, _>>()
                .map_err(|cause| anyhow!(cause))?;
        }
        let findings = trial::replay(tape, &job, &mut Console::new(tape, "replaying").court())?;
        files
            .iter()
            .zip(&findings.outputs)
            .try_for_each(|(file, bytes)| file.write(bytes))
            .map_err(|cause| anyhow!(cause))?;
        for device in findings.devices.iter().filter(|_| level == Level::Kernel) {
            terminal::remark(format_args!("replayed on {device}"));
        }
        Ok(findings)
    }

    fn print(&self, Case { name, outcome, .. }: &Case) -> Result<()> {
        let is_alone = !self.are_many;
        let about = if is_alone { String::new() } else { format!("{name}: ") };
        let findings = match outcome {
            Ok(findings) => findings,
            Err(error) => {
                terminal::error(error);
                return Ok(());
            }
        };
        findings.remarks.iter().for_each(|remark| terminal::warn(format_args!("{about}{remark}")));
        if !self.json {
            let text = replay::text::findings(findings, self.runs.is_some(), Paint::stdout());
            return terminal::report(about.clone() + &text.replace('\n', &format!("\n{about}")));
        }
        findings
            .reason
            .iter()
            .for_each(|reason| terminal::warn(format_args!("{about}inconclusive: {reason}")));
        if is_alone { replay::print_json(findings) } else { Ok(()) }
    }
}
