//! `gputape baseline`: learns on a trusted device which bytes of a tape's results are free to vary.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gputape_host::baseline::{Learned, learn};
use gputape_host::findings::Verdict;
use gputape_host::judge::Tolerance;
use gputape_host::trial::{Free, Job};
use gputape_host::{Level, level_of};
use gputape_tape::{Tape, text};

use crate::console::{self, Console};
use crate::output::{Destination, Template, cannot_write, is_same_file, is_tape};
use crate::terminal::{self, Paint};
use crate::{reading, replay};

/// Learn on a trusted device which bytes of each result are free to vary, and add that to the tape
///
/// The tape is replayed several times, with other addresses and other bytes in fresh memory. From then on
/// a replay passes over padding, races and addresses, and fails a driver for any other wrong byte. The tape is
/// left alone if this device steadily contradicts it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape baseline run.tape
  gputape baseline run.tape --device pocl -o settled.tape
  gputape baseline run.tape --free buffer#3

Exit status: 0 the tape has its baseline, 1 the device contradicts the tape, 2 it could not be run,
3 inconclusive.")]
pub struct Args {
    /// A tape, or a recording that was cut short
    file: PathBuf,

    /// The trusted device: an index from `gputape devices`, part of a name, adb[:SERIAL] or ssh:HOST [default: the most like the recorded one]
    #[arg(long, value_name = "D")]
    device: Option<String>,

    /// Write the new tape here, and leave FILE as it is
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    /// Declare the results of this call, or of this object, free to hold anything
    #[arg(long, value_name = "CALL|OBJECT", value_delimiter = ',')]
    free: Vec<Free>,

    /// Let this device's floats be this far from the recorded ones, and keep that for every later replay
    #[arg(long, value_name = "BOUNDS")]
    tolerance: Option<Tolerance>,

    /// Which calls to replay, on a tape that has both [default: opencl, if it enqueues anything]
    #[arg(long)]
    level: Option<Level>,

    /// Give up on a call that has run for this long
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let status = reading::with(&args.file, |tape| baseline(&args, &tape));
    console::interruption().map_or(status, Ok)
}

fn baseline(args: &Args, tape: &Rc<Tape>) -> Result<u8> {
    let name = match &args.output {
        Some(name) => Template::new(name).expand(std::process::id()),
        None if is_tape(&args.file) => args.file.clone(),
        None => bail!(
            "{} is not a plain tape file, so it cannot take a baseline; name a new tape with -o",
            text::path(&args.file)
        ),
    };
    let is_in_place = is_tape(&args.file) && is_same_file(name.metadata(), args.file.metadata());
    let out = if is_in_place { Destination::in_place(name) } else { Destination::new(name) }?;
    let failed = || cannot_write(&out.name);
    let (draft, spool) = (out.draft().with_context(failed)?, out.draft().with_context(failed)?);
    let (level, scratch) = (args.level.unwrap_or_else(|| level_of(tape)), replay::scratch()?);
    let (device, free, tolerance, timeout) =
        (args.device.clone(), args.free.clone(), args.tolerance, args.timeout);
    let job =
        Job { device, free, tolerance, timeout, ..Job::new(&args.file, scratch.path(), level) };
    let files = [draft.as_file().try_clone()?, spool.as_file().try_clone()?];
    let Learned { findings, free, racing, .. } =
        learn(tape, &job, &mut Console::new(tape, "learning").court(), files)
            .with_context(|| format!("cannot learn a baseline for {}", text::path(&args.file)))?;
    if findings.verdict == Some(Verdict::Match) {
        if let Some(old) = out
            .file
            .as_ref()
            .and_then(|file| file.metadata().ok())
            .filter(|_| args.output.is_none())
        {
            draft.as_file().set_permissions(old.permissions()).with_context(failed)?;
        }
        draft.as_file().sync_all().and_then(|()| out.accept(draft.path())).with_context(failed)?;
    }
    findings.remarks.iter().for_each(terminal::warn);
    match args.json {
        true => replay::print_json(&findings)?,
        false => terminal::report(replay::text::findings(&findings, false, Paint::stdout()))?,
    }
    match findings.verdict {
        Some(Verdict::Match) => terminal::remark(format_args!(
            "wrote {} with a baseline from {}: {} had free bytes, and {racing} raced",
            text::path(&out.name),
            text::count(findings.passes as u64, "pass"),
            text::count(free, "result"),
        )),
        _ => terminal::warn(format_args!(
            "no baseline is written, and {} is left as it was",
            text::path(&args.file)
        )),
    }
    Ok(findings.status())
}
