//! `gputape diff`: finds the launches at which two drivers, or two tapes, disagree.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use gputape_host::diff::{Options, Plan, Refusal, Report, diff_tapes};
use gputape_host::level_of;
use gputape_tape::{Tape, text};

use crate::console::{self, Console};
use crate::diff::sides;
use crate::output::{self, Template};
use crate::terminal::{self, Paint};
use crate::{reading, replay};

/// Find the first launch at which two devices, drivers, sets of build options or tapes disagree
///
/// Each side runs the tape in a process of its own. After every launch, all that it could write is
/// compared. So is what kernels print, and all that the program read back. It goes on past rounding
/// errors, and past bytes that vary on the reference. With no second side, the tape is the reference.
///
/// Given two tapes, it lines up their launches, and also lists what changed and each kernel's time.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape diff run.tape --device pocl --against nvidia --tolerance ulp=4 -o repro
  gputape diff run.tape --against adb
  gputape diff run.tape --against-env OCL_ICD_VENDORS=new-driver/ --all
  gputape diff run.tape --against-build-options -cl-opt-disable
  gputape diff run.tape --against-build-options -cl-fast-relaxed-math --errors
  gputape diff old.tape new.tape

Exit status: 0 they agree, 1 they do not or one of them crashed or hung, 2 it could not be run,
3 inconclusive, as when only rounding errors differ.")]
pub struct Args {
    /// A tape, or a recording that was cut short
    file: PathBuf,
    /// A second tape, which the other side runs
    second: Option<PathBuf>,
    #[command(flatten)]
    sides: sides::Args,
    /// Go on after a disagreement, and list every kernel that disagrees
    #[arg(long)]
    all: bool,
    /// Also give the error at every launch, with each side going on from its own results
    #[arg(long)]
    errors: bool,
    /// Write the first finding to this folder: a one-launch tape, a C program and a report
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let status = reading::with(&args.file, |tape| match &args.second {
        None => diff(&args, &tape),
        Some(file) => reading::with(file, |second| diff_two(&args, [&tape, &second], file)),
    });
    console::interruption().map_or(status, Ok)
}

impl Args {
    fn options(&self, plans: [Plan; 2]) -> Options {
        Options {
            plans,
            is_against_tape: self.sides.are_alike(),
            is_exhaustive: self.all,
            wants_reproducer: self.output.is_some(),
            wants_errors: self.errors,
        }
    }

    fn print(&self, report: &Report) -> Result<()> {
        report.remarks.iter().for_each(terminal::warn);
        match self.json {
            true => replay::print_json(report),
            false => terminal::report(crate::diff::to_text(report, Paint::stdout())),
        }
    }
}

fn diff_two(args: &Args, tapes: [&Rc<Tape>; 2], second: &Path) -> Result<u8> {
    if args.output.is_some() {
        bail!(
            "-o writes a reproducer for two drivers, and so takes one tape; `gputape trim` cuts a launch out of either"
        );
    }
    let files = [(&*args.file, level_of(tapes[0])), (second, level_of(tapes[1]))];
    let (plans, _scratches) = args.sides.plans(files)?;
    let report =
        diff_tapes(tapes, args.options(plans), &mut Console::new(tapes[0], "comparing").court());
    let failed = || format!("cannot diff {} and {}", text::path(&args.file), text::path(second));
    let report = report.with_context(failed)?;
    args.print(&report).map(|()| report.status())
}

fn diff(args: &Args, tape: &Rc<Tape>) -> Result<u8> {
    if args.errors && args.sides.are_alike() {
        bail!(
            "--errors needs two sides: give a second tape, --against, --against-env or --against-build-options"
        );
    }
    let folder =
        args.output.as_ref().map(|folder| Template::new(folder).expand(std::process::id()));
    // A folder that cannot be written should not cost the user the whole search.
    folder.as_deref().map(output::draft_folder).transpose()?;
    let (plans, _scratches) = args.sides.plans([(&args.file, level_of(tape)); 2])?;
    let options = args.options(plans.clone());
    let diff =
        gputape_host::diff::diff(tape, options, &mut Console::new(tape, "comparing").court());
    let mut diff = diff.with_context(|| format!("cannot diff {}", text::path(&args.file)))?;
    args.print(&diff.report)?;
    match folder {
        None => {}
        Some(_) if diff.report.first.is_none() => {
            terminal::remark("there is no finding, so no reproducer is written")
        }
        Some(folder) => {
            let written = output::fill_folder(&folder, |new| {
                diff.write_reproducer(tape, &Console::new(tape, "checking").court(), new)??;
                Ok(std::fs::write(
                    new.join("report.txt"),
                    crate::diff::for_vendor(&diff.report, &plans, diff.sides_for_vendor()),
                )?)
            });
            match written.map_err(anyhow::Error::downcast::<Refusal>) {
                Ok(()) => terminal::remark(format_args!(
                    "wrote the reproducer to {}",
                    text::path(&folder)
                )),
                Err(Ok(refusal)) => {
                    terminal::error(&format!("no reproducer is written: {refusal}"))
                }
                Err(Err(error)) => return Err(error),
            }
        }
    }
    Ok(diff.report.status())
}
