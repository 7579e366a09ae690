//! `gputape trim`: cuts a tape down to some of its launches or submissions.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use gputape_backend_opencl::script::{KernelChoice, Launch, lower, trim};
use gputape_tape::{Tape, text};

use crate::output::{Destination, Template, cannot_write};
use crate::replay::{self, Level, Request, plain, supervisor};
use crate::{backends, filter, reading, terminal};

/// Cut a tape down to some of its launches, or submissions
///
/// The new tape stands alone. It has the memory as those launches found it, and checks of all that they
/// could write. To learn both, the old tape's OpenCL work is run on a device, up to the last of them.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape trim run.tape --launches 1200..1201 -o one.tape
  gputape trim run.tape --kernel 'gemm*' -o gemm.tape")]
#[group(id = "choice", required = true, args = ["launches", "kernel"])]
pub struct Args {
    /// A tape, a recording that was cut short, a freedreno .rd file, or an IGT trace
    file: PathBuf,
    /// Launches, or submissions, A to B-1, counted from 0; either end may be left out
    #[arg(long, value_name = "A..B", value_parser = filter::range, alias = "submissions")]
    launches: Option<Range<u64>>,
    /// Only the launches of kernels with this name, in which * and ? are wildcards; or of
    /// kernel#N, program#N or program#N:NAME
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    kernel: Vec<KernelChoice>,
    /// The tape to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The device to run it on: an index from `gputape devices`, or part of a name
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Which calls to keep, on a tape that has both [default: opencl, if it enqueues anything]
    #[arg(long)]
    level: Option<Level>,
    /// Give up on a launch that has run for this long
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,
}

pub fn run(args: Args) -> Result<u8> {
    reading::with(&args.file, |tape| trim(&args, tape))
}

fn trim(args: &Args, tape: Rc<Tape>) -> Result<u8> {
    let out = Destination::new(Template::new(&args.output).expand(std::process::id()))?;
    let draft = out.draft().with_context(|| cannot_write(&out.name))?;
    let range = args.launches.clone().unwrap_or(0..u64::MAX);
    let written = match args.level.unwrap_or_else(|| replay::level_of(&tape)) {
        Level::Opencl => launches(args, &tape, range, draft.as_file()),
        Level::Kernel if args.kernel.is_empty() => {
            backends::trim::submissions(&tape, range, draft.as_file())
        }
        Level::Kernel => {
            Err(anyhow!("submissions have no kernel names; choose them with --launches"))
        }
    };
    if let Some(signal) = supervisor::interruption() {
        return Ok(128 + signal);
    }
    let (what, size) =
        written.with_context(|| format!("cannot trim {}", text::path(&args.file)))?;
    out.accept(draft.path()).with_context(|| cannot_write(&out.name))?;
    reading::warn_of_problems(&tape, &args.file);
    terminal::remark(format_args!(
        "wrote {what} to {} ({})",
        text::path(&out.name),
        text::size(size)
    ));
    Ok(0)
}

fn launches(args: &Args, tape: &Rc<Tape>, range: Range<u64>, file: &File) -> Result<(String, u64)> {
    if !tape.facts.has_contents() {
        bail!(
            "it was recorded with --calls-only, so its launches have no data; record it again without that"
        );
    }
    let script = lower::lower(tape)?;
    let kernels = script.kernels_chosen(&args.kernel)?;
    let is_named = |launch: &Launch| kernels.contains(&launch.kernel);
    let kept = trim::choose(&script, |launch| range.contains(&launch.number) && is_named(launch));
    match script.launches().count() as u64 {
        _ if !kept.is_empty() => {}
        count => bail!(
            "it has {}, counted from 0, and none of them is among those chosen",
            text::count(count, "launch")
        ),
    }
    let scratch = replay::scratch()?;
    let request = Request {
        device: args.device.as_deref(),
        timeout: args.timeout,
        ..Request::new(&args.file, scratch.path())
    };
    let attempt = |kept: &[bool], spares_last| {
        supervisor::run(&request, &tape.schema, |reporter| {
            let trimmed = plain::open(script.clone(), &request, false).and_then(|mut runner| {
                trim::trim(&mut runner, (kept, spares_last), file, &mut reporter.follow(&script))
            });
            trimmed.map_err(|error| error.to_string())
        })
    };
    let mut outcome = attempt(&kept, false)?;
    if let (Err(stopped), None) = (&outcome, supervisor::interruption()) {
        let last = script.steps[..kept.len()].iter().rposition(|step| step.launch().is_some());
        if let spared @ Ok(Ok(_)) = attempt(&kept[..=last.unwrap_or(0)], true)? {
            terminal::warn(format_args!(
                "the replay {} with the last launch, so the new tape has its inputs and no result",
                stopped.reason
            ));
            outcome = spared;
        }
    }
    let trimmed = outcome.map_err(|stopped| {
        anyhow!(
            "the replay {} in {}; use a driver that can run it, with --device",
            stopped.reason,
            stopped.position
        )
    })?;
    let trimmed = trimmed.map_err(|cause| anyhow!(cause))?;
    if let Some(call) = trimmed.wrong {
        terminal::warn(format_args!(
            "this device gets another result than the tape at call {call}, and the new tape has this device's memory; if `gputape replay` finds that it differs, use --device for one that agrees"
        ));
    }
    Ok((text::count(trimmed.launches, "launch"), trimmed.size))
}
