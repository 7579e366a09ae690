//! `gputape trim`: cuts a tape down to some of its launches or submissions.

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gputape_backend_opencl::script::KernelChoice;
use gputape_host::backends;
use gputape_host::judge::Tolerance;
use gputape_host::trial::{Checking, Free, Job};
use gputape_host::trim::{self, Outcome};
use gputape_host::{Level, level_of};
use gputape_tape::{Tape, text};

use crate::console::{self, Console};
use crate::output::{Destination, Template, cannot_write};
use crate::terminal::{self, Paint};
use crate::{filter, reading, replay};

/// Cut a tape down to some of its launches, or submissions
///
/// The new tape stands alone. It has the memory as those launches found it, and checks of all that they
/// could write. To learn both, the old tape's OpenCL work is run on a device. Nothing is written
/// unless that device gives the tape's results.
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
    /// The device to run it on: an index from `gputape devices`, part of a name, adb[:SERIAL] or ssh:HOST
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Which calls to keep, on a tape that has both [default: opencl, if it enqueues anything]
    #[arg(long)]
    level: Option<Level>,
    /// Let the device's floats be this far from the tape's, as `replay` does
    #[arg(long, value_name = "BOUNDS")]
    tolerance: Option<Tolerance>,

    /// Let the results of this call, or of this object, hold anything
    #[arg(long, value_name = "CALL|OBJECT", value_delimiter = ',')]
    free: Vec<Free>,

    /// Keep this device's memory and results, whatever the tape has
    #[arg(long, conflicts_with_all = ["tolerance", "free"])]
    no_check: bool,

    /// Give up on a launch that has run for this long
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,
}

pub fn run(args: Args) -> Result<u8> {
    let status = reading::with(&args.file, |tape| trim(&args, &tape));
    console::interruption().map_or(status, Ok)
}

fn trim(args: &Args, tape: &Rc<Tape>) -> Result<u8> {
    let out = Destination::new(Template::new(&args.output).expand(std::process::id()))?;
    let draft = out.draft().with_context(|| cannot_write(&out.name))?;
    let range = args.launches.clone().unwrap_or(0..u64::MAX);
    let failed = || format!("cannot trim {}", text::path(&args.file));
    let (what, size) = match args.level.unwrap_or_else(|| level_of(tape)) {
        Level::Kernel if !args.kernel.is_empty() => {
            bail!("{}: submissions have no kernel names; choose them with --launches", failed())
        }
        Level::Kernel => {
            let trimmed =
                backends::trim(tape, range, draft.as_file().try_clone()?).with_context(failed)?;
            trimmed.remark().iter().for_each(terminal::warn);
            reading::warn_of_problems(tape, &args.file);
            (text::count(trimmed.submissions, "submission"), trimmed.size)
        }
        Level::Opencl => {
            let scratch = replay::scratch()?;
            let (device, free, tolerance, timeout) =
                (args.device.clone(), args.free.clone(), args.tolerance, args.timeout);
            let checking = if args.no_check { Checking::Off } else { Checking::On };
            let job = Job {
                device,
                free,
                tolerance,
                timeout,
                checking,
                ..Job::new(&args.file, scratch.path(), Level::Opencl)
            };
            let outcome = trim::launches(
                tape,
                &job,
                &mut Console::new(tape, "trimming").court(),
                (range, &args.kernel),
                draft.path(),
            );
            match outcome.with_context(failed)? {
                Outcome::Written(trimmed, remarks) => {
                    remarks.iter().for_each(terminal::warn);
                    (text::count(trimmed.launches, "launch"), trimmed.size)
                }
                Outcome::Rejected(findings) => {
                    terminal::to_stderr(replay::text::findings(&findings, false, Paint::stderr()));
                    terminal::error(&format!(
                        "{}: this device is not shown to give the tape's results, so no tape is written; choose one that does with --device",
                        failed()
                    ));
                    return Ok(findings.status());
                }
            }
        }
    };
    out.accept(draft.path()).with_context(|| cannot_write(&out.name))?;
    terminal::remark(format_args!(
        "wrote {what} to {} ({})",
        text::path(&out.name),
        text::size(size)
    ));
    Ok(0)
}
