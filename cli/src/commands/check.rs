//! `gputape check`: finds the faults of a program's own kernels.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use gputape_host::check::{Options, check};
use gputape_host::inspect::Type;
use gputape_host::level_of;
use gputape_host::trial::{Free, Job};
use gputape_tape::{Tape, text};

use crate::console::{self, Console};
use crate::reading;
use crate::replay::{self, edits};
use crate::terminal::{self, Paint};

/// Find the faults of the program's own kernels: NaN, Inf, overflows, unwritten memory and races
///
/// It names the launch that first made each NaN or Inf that reaches a result, each write past either
/// end of a buffer, and each result that races or rests on memory that nobody wrote. On Oclgrind it
/// gives all that Oclgrind reports, with source lines.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape check run.tape
  gputape check run.tape --device oclgrind
  gputape check run.tape --source blur=fixed.cl

Exit status: 0 no fault was found, 1 some were, 2 it could not be run, 3 inconclusive.")]
pub struct Args {
    /// A tape, or a recording that was cut short
    file: PathBuf,
    /// An index from `gputape devices`, part of a name, adb[:SERIAL] or ssh:HOST [default: the most like the recorded one]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// The type of memory that kernels take as bytes, or whose type the tape lacks: half, float or double
    #[arg(long = "type", value_name = "TYPE")]
    element: Option<Type>,
    /// Let the results of this call, or of this object, hold anything
    #[arg(long, value_name = "CALL|OBJECT", value_delimiter = ',')]
    free: Vec<Free>,
    /// Call it a hang once a launch has run for this long
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    edits: edits::Args,
}

pub fn run(args: Args) -> Result<u8> {
    let failed = || format!("cannot check {}", text::path(&args.file));
    let status = reading::with(&args.file, |tape| args.check(&tape).with_context(failed));
    console::interruption().map_or(status, Ok)
}

impl Args {
    fn check(&self, tape: &Rc<Tape>) -> Result<u8> {
        let scratch = replay::scratch()?;
        let job = Job {
            device: self.device.clone(),
            edits: self.edits.to_edits(),
            free: self.free.clone(),
            timeout: self.timeout,
            ..Job::new(&self.file, scratch.path(), level_of(tape))
        };
        let options = Options { element: self.element.map(Type::element), wants_points: false };
        let report = check(tape, &job, options, &mut Console::new(tape, "checking").court())?;
        reading::warn_of_problems(tape, &self.file);
        report.remarks.iter().for_each(terminal::warn);
        match self.json {
            true => replay::print_json(&report)?,
            false => terminal::report(crate::check::to_text(&report, &self.file, Paint::stdout()))?,
        }
        Ok(report.status())
    }
}
