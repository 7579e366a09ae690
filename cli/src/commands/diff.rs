//! `gputape diff`: finds the launches at which two drivers disagree.

use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::{OsStringValueParser, TypedValueParser};
use gputape_backend_opencl::script::Edits;
use gputape_host::Level;
use gputape_host::diff::{Options, Plan, Refusal};
use gputape_host::judge::Tolerance;
use gputape_host::trial::{Free, Job};
use gputape_tape::{Tape, text};

use crate::console::{self, Console};
use crate::output::{self, Template};
use crate::terminal::{self, Paint};
use crate::{reading, replay};

/// Find the first launch at which two devices, drivers or sets of build options disagree
///
/// Each side runs the tape in a process of its own. After every launch, all that it could write is
/// compared. So is what kernels print, and all that the program read back. It goes on past rounding
/// errors, and past bytes that vary on the reference. With no second side, the tape is the reference.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape diff run.tape --device pocl --against nvidia --tolerance ulp=4 -o repro
  gputape diff run.tape --against-env OCL_ICD_VENDORS=new-driver/ --all
  gputape diff run.tape --against-build-options -cl-opt-disable

Exit status: 0 they agree, 1 they do not or one of them crashed or hung, 2 it could not be run,
3 inconclusive, as when only rounding errors differ.")]
pub struct Args {
    /// A tape, or a recording that was cut short
    file: PathBuf,
    /// The reference's device: an index from `gputape devices`, or part of a name [default: the most like the recorded one]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Set a variable for the reference alone
    #[arg(long, value_name = "K=V", value_parser = OsStringValueParser::new().try_map(variable))]
    env: Vec<(OsString, OsString)>,
    /// Add these to the reference's build options, or with a leading =, use them alone
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    build_options: Option<String>,
    /// The other side's device [default: as for the reference]
    #[arg(long, value_name = "D")]
    against: Option<String>,
    /// Set a variable for the other side alone
    #[arg(long, value_name = "K=V", value_parser = OsStringValueParser::new().try_map(variable))]
    against_env: Vec<(OsString, OsString)>,
    /// As --build-options, for the other side
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    against_build_options: Option<String>,
    /// Accept halves, floats and doubles within any of abs=X, rel=X, ulp=N, as `replay` does
    #[arg(long, value_name = "BOUNDS")]
    tolerance: Option<Tolerance>,
    /// Let this object, or the result of this call, hold anything
    #[arg(long, value_name = "CALL|OBJECT", value_delimiter = ',')]
    free: Vec<Free>,

    /// Go on after a disagreement, and list every kernel that disagrees
    #[arg(long)]
    all: bool,
    /// Call it a hang once a side has taken this long over one launch [default: 30, plus 20 times the other side's time]
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,
    /// Write the first finding to this folder: a one-launch tape, a C program and a report
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn variable(given: OsString) -> Result<(OsString, OsString), &'static str> {
    let bytes = given.as_encoded_bytes();
    let at = bytes
        .iter()
        .position(|&byte| byte == b'=')
        .filter(|&at| at != 0)
        .ok_or("write it as NAME=VALUE")?;
    let part = |bytes: &[u8]| std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec());
    Ok((part(&bytes[..at]), part(&bytes[at + 1..])))
}

pub fn run(args: Args) -> Result<u8> {
    let status = reading::with(&args.file, |tape| diff(&args, &tape));
    console::interruption().map_or(status, Ok)
}

fn diff(args: &Args, tape: &Rc<Tape>) -> Result<u8> {
    let folder =
        args.output.as_ref().map(|folder| Template::new(folder).expand(std::process::id()));
    // A folder that cannot be written should not cost the user the whole search.
    folder.as_deref().map(output::draft_folder).transpose()?;
    let scratches = [replay::scratch()?, replay::scratch()?];
    let plan =
        |side: usize, device: &Option<String>, environment: &Vec<_>, options: &Option<String>| {
            let (edits, free) =
                (Edits { build_options: options.clone(), ..Edits::default() }, args.free.clone());
            let job = Job::new(&args.file, scratches[side].path(), Level::Opencl);
            let (tolerance, timeout) = (args.tolerance, args.timeout);
            let job = Job {
                device: device.clone().or(args.device.clone()),
                edits,
                free,
                tolerance,
                timeout,
                ..job
            };
            Plan { job, environment: environment.clone(), or_any: side == 1 && device.is_none() }
        };
    let plans = [
        plan(0, &args.device, &args.env, &args.build_options),
        plan(1, &args.against, &args.against_env, &args.against_build_options),
    ];
    let is_plain = |plan: &Plan| plan.environment.is_empty() && plan.job.edits.is_empty();
    let is_against_tape = args.against.is_none() && plans.iter().all(is_plain);
    let options = Options {
        plans: plans.clone(),
        is_against_tape,
        is_exhaustive: args.all,
        wants_reproducer: folder.is_some(),
    };
    let diff =
        gputape_host::diff::diff(tape, options, &mut Console::new(tape, "comparing").court());
    let mut diff = diff.with_context(|| format!("cannot diff {}", text::path(&args.file)))?;
    diff.report.remarks.iter().for_each(terminal::warn);
    match args.json {
        true => replay::print_json(&diff.report)?,
        false => terminal::report(crate::diff::to_text(&diff.report, Paint::stdout()))?,
    }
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
