//! `gputape report`: draws a tape as one HTML page.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use gputape_host::inspect::Type;
use gputape_host::level_of;
use gputape_host::report::{Differences, Inside, Measured, Page};
use gputape_host::trial::Job;
use gputape_tape::text;

use crate::console::{self, Console};
use crate::output::{Destination, Template, cannot_write, protect};
use crate::terminal::{self, Progress};
use crate::{reading, replay};

/// How many of a diff's launches get their arguments shown.
const MAX_DIFFERING: usize = 6;

/// Write one HTML page about a tape, which needs no network
///
/// It runs nothing from the tape, unless --check, --device or --launch asks for that. Then it leads
/// with what `check` finds, and shows values. Device times come from `record --device-times` or from --profile.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape report run.tape -o run.html
  gputape report run.tape --check --launch 8 -o run.html
  gputape profile run.tape --json > profile.json
  gputape diff run.tape --against oclgrind --errors --json > diff.json
  gputape report run.tape --profile profile.json --diff diff.json -o run.html")]
pub struct Args {
    /// A tape, a recording that was cut short, a freedreno .rd file, or an IGT trace
    file: PathBuf,
    /// The page to write
    #[arg(short, long, value_name = "PAGE.html")]
    output: PathBuf,
    /// Add the times and counters that `gputape profile --json` printed for this tape
    #[arg(long, value_name = "JSON")]
    profile: Option<PathBuf>,
    /// Add the differences that `gputape diff --json` printed for this tape
    #[arg(long, value_name = "JSON")]
    diff: Option<PathBuf>,
    /// Run the tape, and add what `check` finds, values by launch, and some launches' arguments
    #[arg(long)]
    check: bool,
    /// The device to do that on; it implies --check [default: the most like the recorded one]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Show the arguments of these launches too; it implies --check
    #[arg(long, value_name = "N", value_delimiter = ',', allow_hyphen_values = true, value_parser = super::show::launch_number)]
    launch: Vec<u64>,
    /// As for `check`: the type of memory that kernels take as bytes
    #[arg(long = "type", value_name = "TYPE")]
    element: Option<Type>,
    /// Call it a hang once a launch has run for this long
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,
}

pub fn run(args: Args) -> Result<u8> {
    let tape = Rc::new(reading::open(&args.file)?);
    let out = Template::new(&args.output).expand(std::process::id());
    args.profile.iter().chain(&args.diff).for_each(protect);
    let destination = Destination::sparing_tapes(out.clone())?;
    let measured = args.profile.as_deref().map(Measured::read).transpose()?;
    let differences = args.diff.as_deref().map(Differences::read).transpose()?;
    let differing = differences.iter().flat_map(Differences::launches).take(MAX_DIFFERING);
    let wanted = Vec::from_iter(args.launch.iter().copied().chain(differing));
    let mut page = Page::of(
        &tape,
        &args.file,
        measured,
        differences,
        &mut Progress::new("reading").listener(),
    )?;
    if args.check || args.device.is_some() || !args.launch.is_empty() {
        let (scratch, device, timeout) = (replay::scratch()?, args.device.clone(), args.timeout);
        let job = Job { device, timeout, ..Job::new(&args.file, scratch.path(), level_of(&tape)) };
        let inside = Inside::of(
            &tape,
            &job,
            args.element,
            &wanted,
            &mut Console::new(&tape, "checking").court(),
        );
        if let Some(status) = console::interruption() {
            return Ok(status);
        }
        page.inside =
            Some(inside.with_context(|| format!("cannot check {}", text::path(&args.file)))?);
    }
    page.remarks.iter().for_each(terminal::warn);
    let written = destination.replace(|file| {
        let mut file = BufWriter::new(file);
        page.write(&mut file).and_then(|()| file.flush())
    });
    written.with_context(|| cannot_write(&out))?;
    reading::warn_of_problems(&tape, &args.file);
    terminal::remark(format_args!("wrote {}", text::path(&out)));
    Ok(0)
}
