//! `gputape report`: draws a tape as one HTML page.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use gputape_host::report::{Differences, Measured, Page};
use gputape_tape::text;

use crate::output::{Destination, Template, cannot_write, protect};
use crate::reading;
use crate::terminal::{self, Progress};

/// Write one HTML page about a tape, which needs no network
///
/// It runs nothing from the tape. Device times come from `record --device-times` or from --profile.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape report run.tape -o run.html
  gputape profile run.tape --json > profile.json
  gputape diff run.tape --against oclgrind --json > diff.json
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
}

pub fn run(args: Args) -> Result<u8> {
    let tape = Rc::new(reading::open(&args.file)?);
    let out = Template::new(&args.output).expand(std::process::id());
    args.profile.iter().chain(&args.diff).for_each(protect);
    let destination = Destination::sparing_tapes(out.clone())?;
    let measured = args.profile.as_deref().map(Measured::read).transpose()?;
    let differences = args.diff.as_deref().map(Differences::read).transpose()?;
    let page = Page::of(
        &tape,
        &args.file,
        measured,
        differences,
        &mut Progress::new("reading").listener(),
    )?;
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
