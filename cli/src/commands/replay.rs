//! `gputape replay`: replays tapes, and checks their results.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use gputape_backend_opencl::replay::Tolerance;
use gputape_backend_opencl::script::Edits;
use gputape_ioctl::host::replay::Wait;
use gputape_tape::text;
use serde_json::{Value, json};

use crate::output::{Destination, Template, cannot_write};
use crate::ports::{self, Binding};
use crate::replay::junit::{self, Case};
use crate::replay::verdict::DIFFERS;
use crate::replay::{self, Level, Request, Verdict, edits, nop, supervisor};
use crate::{FAILED, reading, terminal};

/// Run a tape again, without the program, and check its results
///
/// Everything that the program read back is compared, and so is each call's status. A result that
/// differs is tried again with fresh memory filled in other ways: one that then changes is reported
/// as unstable, and does not fail the run.
///
/// A replay runs the kernels on the tape, so replay only tapes that you would run as programs.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape replay run.tape
  gputape replay run.tape --device nvidia --tolerance rel=1e-5,ulp=4
  gputape replay model.tape --input 0=image.npy --output 0=scores.npy
  gputape replay run.tape --loop 100 --source gemm=faster.cl
  gputape replay corpus/*.tape --junit results.xml
  gputape replay run.tape --level kernel --loop 100

Exit status: 0 nothing differs, 1 something does or the driver crashed, 2 it could not be replayed.")]
pub struct Args {
    /// A tape, a recording that was cut short, a freedreno .rd file, or an IGT trace
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// An index from `gputape devices`, or part of a name [default: the most like the recorded one]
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
    /// Accept halves, floats and doubles within any of abs=X, rel=X, ulp=N; needs a --keep-results tape
    ///
    /// A result's type is that of the kernel argument or image that it came from. Add
    /// type=half|float|double to take every other result as that type.
    #[arg(long, value_name = "BOUNDS")]
    tolerance: Option<Tolerance>,
    /// Give up, with status 1, on a call that has run for this long [default: none; 10 for ioctls]
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,
    /// Take the bytes of input N from a raw or .npy file; `gputape info` lists the inputs
    #[arg(long, value_name = "N=FILE", value_parser = OsStringValueParser::new().try_map(ports::binding))]
    input: Vec<Binding>,
    /// Write output N to a file, as an array if its name ends with .npy
    #[arg(long, value_name = "N=FILE", value_parser = OsStringValueParser::new().try_map(ports::binding))]
    output: Vec<Binding>,
    /// Also write a JUnit report, with a test case for each tape
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    edits: edits::Args,
    #[command(flatten)]
    nop: nop::Args,
}

pub fn run(args: Args) -> Result<u8> {
    if args.nop.is_wanted {
        return nop::run(&args.nop, &args.files, args.device.as_deref(), args.timeout, args.json);
    }
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    if let Some((asked, file)) =
        variable(supervisor::PASS_VARIABLE).zip(variable(supervisor::TAPE_VARIABLE))
    {
        let edits = args.edits.to_edits();
        let request = args.request(&file, asked.parent().unwrap_or(&asked), &edits);
        return replay::later_pass(&reading::open(&file)?, &request, &asked);
    }
    if args.files.len() > 1 && !args.output.is_empty() {
        bail!("--output takes one tape, because each would write over the last");
    }
    let junit = args
        .junit
        .as_ref()
        .map(|name| Destination::sparing_tapes(Template::new(name).expand(std::process::id())))
        .transpose()?;
    let mut cases = Vec::new();
    for file in &args.files {
        let start = Instant::now();
        let verdict =
            args.replay(file).unwrap_or_else(|error| Verdict::failed(terminal::explain(&error)));
        if let Some(signal) = supervisor::interruption() {
            return Ok(128 + signal);
        }
        let case = Case { name: text::path(file), time: start.elapsed(), verdict };
        args.print(&case)?;
        cases.push(case);
    }
    if let Some(junit) = junit {
        junit
            .replace(|mut file| file.write_all(junit::report(&cases).as_bytes()))
            .with_context(|| cannot_write(&junit.name))?;
    }
    if cases.len() > 1 {
        terminal::report(if args.json {
            text::json(format!("{:#}", summary_json(&cases)))
        } else {
            summary(&cases)
        })?;
    }
    // A difference is the news, whatever else could not be replayed.
    let statuses = cases.iter().map(|case| case.verdict.status);
    Ok(statuses.clone().find(|&status| status == DIFFERS).or(statuses.max()).unwrap_or(0))
}

impl Args {
    fn request<'a>(&'a self, file: &'a Path, scratch: &'a Path, edits: &'a Edits) -> Request<'a> {
        Request {
            level: self.level,
            device: self.device.as_deref(),
            tolerance: self.tolerance,
            timeout: self.timeout,
            runs: self.runs,
            wait: if self.wait == "last" { Wait::Last } else { Wait::Each },
            edits,
            inputs: &self.input,
            outputs: &self.output,
            ..Request::new(file, scratch)
        }
    }

    fn replay(&self, file: &Path) -> Result<Verdict> {
        let (tape, edits) = (Rc::new(reading::open(file)?), self.edits.to_edits());
        let scratch = match replay::scratch() {
            Err(_) if self.level.unwrap_or_else(|| replay::level_of(&tape)) == Level::Kernel => {
                None
            }
            made => Some(made?),
        };
        let scratch = scratch.as_ref().map_or("/dev/null".as_ref(), |folder| folder.path());
        let mut verdict = replay::run(&tape, &self.request(file, scratch, &edits))?;
        if let Some(error) = verdict.error {
            bail!("cannot replay {}: {error}", text::path(file));
        }
        verdict.json["remarks"] = verdict.remarks.clone().into();
        Ok(verdict)
    }

    fn print(&self, Case { name, verdict, .. }: &Case) -> Result<()> {
        let is_alone = self.files.len() == 1;
        let about = if is_alone { String::new() } else { format!("{name}: ") };
        verdict.remarks.iter().for_each(|remark| terminal::warn(format_args!("{about}{remark}")));
        match &verdict.error {
            Some(error) => terminal::error(error),
            None if !self.json => terminal::report(
                about.clone() + &verdict.text.replace('\n', &format!("\n{about}")),
            )?,
            None if is_alone => terminal::report(text::json(format!("{:#}", verdict.json)))?,
            None => {}
        }
        Ok(())
    }
}

/// How many tapes passed, differed, and could not be replayed.
fn counts(cases: &[Case]) -> [usize; 3] {
    [0, DIFFERS, FAILED]
        .map(|status| cases.iter().filter(|case| case.verdict.status == status).count())
}

fn summary(cases: &[Case]) -> String {
    let [passed, differed, failed] = counts(cases);
    format!(
        "{} tapes: {passed} passed, {differed} differed, {failed} could not be replayed.",
        cases.len()
    )
}

fn summary_json(cases: &[Case]) -> Value {
    let total = |path: &str| {
        cases.iter().filter_map(|case| case.verdict.json.pointer(path)?.as_u64()).sum::<u64>()
    };
    let tape = |Case { name, verdict, .. }: &Case| {
        let mut tape = verdict.json.clone();
        (tape["file"], tape["status"], tape["error"]) =
            (name.as_str().into(), verdict.status.into(), verdict.error.clone().into());
        tape
    };
    let [passed, differed, failed] = counts(cases);
    json!({
        "launches": total("/launches"),
        "submissions": total("/submissions"),
        "checks": { "match": total("/checks/match"), "differ": total("/checks/differ"), "unstable": total("/checks/unstable") },
        "passed": passed, "differed": differed, "failed": failed,
        "tapes": cases.iter().map(tape).collect::<Value>(),
    })
}
