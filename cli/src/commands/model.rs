//! `gputape model`: cuts one step out of a recording.

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use gputape_host::findings::Verdict;
use gputape_host::judge::Tolerance;
use gputape_host::model::cut::{self, Outcome, Wish, Wishes};
use gputape_host::model::{self, manifest_of};
use gputape_host::trial::Job;
use gputape_host::{Level, level_of};
use gputape_tape::{Tape, text};

use crate::console::{self, Console};
use crate::output::{Destination, Template, cannot_write};
use crate::terminal::{self, Paint};
use crate::{filter, info, reading, replay};

/// Cut one step out of a recording of several frames, to run it with no framework
///
/// What changes from frame to frame becomes an input, and what is read back an output. Memory that one step
/// leaves for the next is state, and the rest is weights. Nothing is written unless the model gives the
/// recorded results for the recorded frames.
#[derive(clap::Args)]
#[command(after_help = "\
WHAT is WHERE[:TYPE][:SHAPE]. WHERE is a port that is found anyway (in0, out0), an object (buffer#3),
a kernel's parameter (conv.bias, launch#7.0), a transfer (call#36), or its number in `gputape info`.

Examples:
  gputape model run.tape -o net.model
  gputape model run.tape --input image=in0:1x3x224x224 --output scores=out0:1x1000 -o net.model
  gputape model run.tape --launches 40..60 --output hidden=buffer#9:float32 -o net.model")]
pub struct Args {
    /// A recording of two or more frames
    file: PathBuf,
    /// The model to write
    #[arg(short = 'o', value_name = "MODEL")]
    model: PathBuf,
    /// The launches of one step, A to B-1, counted from 0 [default: those that repeat]
    #[arg(long, value_name = "A..B", value_parser = filter::range, alias = "submissions")]
    launches: Option<Range<u64>>,
    /// Name an input and give its type or shape, or make one of any memory or argument
    #[arg(long, value_name = "NAME=WHAT")]
    input: Vec<Wish>,
    /// The same for an output
    #[arg(long, value_name = "NAME=WHAT")]
    output: Vec<Wish>,
    /// The device to prove it on, whose binaries it keeps: an index from `gputape devices`, or part of a name
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Which calls to make it of, on a tape that has both [default: opencl, if it enqueues anything]
    #[arg(long)]
    level: Option<Level>,
    /// Let the model's floats be this far from the recorded ones, as `replay` does
    #[arg(long, value_name = "BOUNDS")]
    tolerance: Option<Tolerance>,
    /// Trust that the program chose and computed nothing from the results of these calls
    #[arg(long, value_name = "CALL|A..B", value_parser = super::replay::calls, value_delimiter = ',')]
    independent: Vec<Range<u64>>,
    /// Give up on a launch that has run for this long
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let status = reading::with(&args.file.clone(), |tape| write(args, &tape));
    console::interruption().map_or(status, Ok)
}

fn write(args: Args, tape: &Rc<Tape>) -> Result<u8> {
    let Args { file, launches, input, output, device, tolerance, independent, timeout, .. } = args;
    let out = Destination::new(Template::new(&args.model).expand(std::process::id()))?;
    let (draft, scratch) =
        (out.draft().with_context(|| cannot_write(&out.name))?, replay::scratch()?);
    let job = Job::new(&file, scratch.path(), args.level.unwrap_or_else(|| level_of(tape)));
    let job = Job { device, tolerance, independent, timeout, ..job };
    let wishes = Wishes { launches, inputs: input, outputs: output };
    let failed = || format!("cannot make a model of {}", text::path(&file));
    let outcome =
        cut::cut(tape, &job, &mut Console::new(tape, "cutting").court(), &wishes, draft.path());
    let summary = match outcome.with_context(failed)? {
        Outcome::Written(summary) => summary,
        Outcome::Rejected(findings) => {
            terminal::to_stderr(replay::text::findings(&findings, false, Paint::stderr()));
            let cause = "this device is not shown to give the tape's results";
            // An inconclusive replay has said what would settle it.
            let advice = match findings.verdict {
                Some(Verdict::Inconclusive) => "",
                _ => "; choose one that does with --device",
            };
            terminal::error(&format!("{}: {cause}{advice}", failed()));
            return Ok(findings.status());
        }
    };
    let written = gputape_host::open(draft.path())?;
    let manifest = manifest_of(&written)?.context("the model has no manifest")?;
    out.accept(draft.path()).with_context(|| cannot_write(&out.name))?;
    reading::warn_of_problems(tape, &file);
    summary.remarks.iter().for_each(terminal::warn);
    let Range { start, end } = summary.launches;
    if args.json {
        let mut json = model::to_json(&manifest);
        (json["launches"], json["remarks"]) = (vec![start, end].into(), summary.remarks.into());
        replay::print_json(&json)?;
    } else {
        terminal::report(info::model_text(&manifest))?;
    }
    terminal::remark(format_args!(
        "wrote {} ({}): launches {start}..{end}, proved on {}",
        text::path(&out.name),
        text::size(written.size()),
        text::count(manifest.frames as u64, "frame")
    ));
    Ok(0)
}
