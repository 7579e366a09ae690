use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gputape_backend_opencl::replay::Tolerance;
use gputape_kernel::host::replay::Wait;
use gputape_tape::text;

use crate::reading;
use crate::replay::{self, Level, Request, nop, supervisor};
use crate::terminal::{self, Paint};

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
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    nop: nop::Args,
}

fn seconds(text: &str) -> Result<Duration, String> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("write a number of seconds".into())
}

impl Args {
    fn request<'a>(&'a self, file: &'a Path, scratch: &'a Path) -> Request<'a> {
        Request {
            file,
            level: self.level,
            device: self.device.as_deref(),
            tolerance: self.tolerance,
            timeout: self.timeout,
            runs: self.runs,
            wait: if self.wait == "last" { Wait::Last } else { Wait::Each },
            scratch,
            paint: Paint::stdout(),
        }
    }
}

pub fn run(args: Args) -> Result<u8> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    if let Some((asked, file)) =
        variable(supervisor::PASS_VARIABLE).zip(variable(supervisor::TAPE_VARIABLE))
    {
        let request = args.request(&file, asked.parent().unwrap_or(&asked));
        return replay::later_pass(&reading::open(&file)?, &request, &asked);
    }
    if args.nop.is_wanted {
        return nop::run(&args.nop, &args.files, args.device.as_deref(), args.timeout, args.json);
    }
    let [file] = &args.files[..] else { bail!("only --nop takes several files") };
    let tape = reading::open(file)?;
    let scratch = tempfile::Builder::new()
        .prefix("gputape-")
        .tempdir()
        .or_else(|_| tempfile::tempdir_in("/dev/shm"));
    let scratch = scratch.context("cannot make a temporary folder; set TMPDIR")?;
    let mut verdict = replay::run(&tape, &args.request(file, scratch.path()))?;
    if let Some(signal) = supervisor::interruption() {
        return Ok(128 + signal);
    }
    if let Some(error) = verdict.error {
        bail!("cannot replay {}: {error}", text::path(file));
    }
    verdict.remarks.iter().for_each(terminal::warn);
    verdict.json["remarks"] = verdict.remarks.into();
    let out = if args.json { text::json(format!("{:#}", verdict.json)) } else { verdict.text };
    // A reader that has gone does not change whether the replay differed.
    match writeln!(std::io::stdout(), "{out}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the report")
        }
        _ => Ok(verdict.status),
    }
}
