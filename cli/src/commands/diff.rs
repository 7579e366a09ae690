//! `gputape diff`: finds the launches at which two drivers disagree.

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use gputape_backend_opencl::replay::Tolerance;
use gputape_backend_opencl::script;
use gputape_backend_opencl::script::diff::{Kind, Search};
use gputape_tape::{Tape, text};

use crate::diff::report::Report;
use crate::diff::{Plan, Workers, worker};
use crate::output::{self, Template};
use crate::reading;
use crate::replay::verdict::DIFFERS;
use crate::replay::{self, Verdict};
use crate::terminal::{self, Paint};

/// Find the first launch at which two devices, drivers or sets of build options disagree
///
/// Each side runs the tape in a process of its own. After every launch, all that it could write is
/// compared. A difference that also shows between two runs of one side is a race, and is no finding.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape diff run.tape --device pocl --against nvidia --tolerance ulp=4 -o repro
  gputape diff run.tape --against-env OCL_ICD_VENDORS=new-driver/ --all
  gputape diff run.tape --against-build-options -cl-opt-disable

Exit status: 0 they agree, 1 they do not or one of them crashed or hung, 2 it could not be run.")]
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
    /// Give each launch the reference's inputs, and list every kernel that disagrees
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
    reading::with(&args.file, |tape| diff(&args, tape))
}

fn diff(args: &Args, tape: Rc<Tape>) -> Result<u8> {
    let failed = || format!("cannot diff {}", text::path(&args.file));
    if !tape.facts.has_contents() {
        bail!("{}: it was recorded with --calls-only, so its launches have no data", failed());
    }
    let folder =
        args.output.as_ref().map(|folder| Template::new(folder).expand(std::process::id()));
    // A folder that cannot be written should not cost the user the whole search.
    folder.as_deref().map(output::draft_folder).transpose()?;
    let script = worker::script(&tape, None).with_context(failed)?;
    let plans = [
        Plan {
            device: args.device.as_ref(),
            or_any: false,
            environment: &args.env,
            build_options: args.build_options.as_ref(),
        },
        Plan {
            device: args.against.as_ref().or(args.device.as_ref()),
            or_any: args.against.is_none(),
            environment: &args.against_env,
            build_options: args.against_build_options.as_ref(),
        },
    ];
    let scratch = replay::scratch()?;
    let mut workers =
        Workers::start(&args.file, scratch.path(), &plans, args.timeout, script.steps.len() as u64)
            .with_context(failed)?;
    let outcome =
        Search { script: &script, sides: &mut workers, tolerance: args.tolerance, all: args.all }
            .run()
            .with_context(failed)?;
    let devices = workers.devices.clone();
    drop(workers);

    let report = Report {
        script: &script,
        outcome: &outcome,
        devices: &devices,
        plans: &plans,
        all: args.all,
    };
    Verdict::remarks_on(&tape, &script.limits).iter().for_each(terminal::warn);
    terminal::report(if args.json {
        text::json(format!("{:#}", report.to_json()))
    } else {
        report.to_text(Paint::stdout())
    })?;
    match (folder, &outcome.reproducer) {
        (None, _) => {}
        (Some(folder), Some(reproducer)) => {
            let device =
                &devices[usize::from(matches!(outcome.findings[0].kind, Kind::Trouble(_, 0)))];
            output::fill_folder(&folder, |new| {
                script::c::export(reproducer, device, new)?;
                script::tape::write(
                    reproducer,
                    device,
                    File::options()
                        .read(true)
                        .write(true)
                        .create_new(true)
                        .open(new.join("repro.tape"))?,
                )?;
                Ok(std::fs::write(new.join("report.txt"), report.for_vendor())?)
            })?;
            terminal::remark(format_args!("wrote the reproducer to {}", text::path(&folder)));
        }
        (Some(_), None) if outcome.findings.is_empty() => {
            terminal::remark("there is no finding, so no reproducer is written")
        }
        (Some(_), None) => terminal::warn(
            "neither side could give that launch's inputs, so no reproducer is written",
        ),
    }
    Ok(match () {
        _ if !outcome.findings.is_empty() => DIFFERS,
        _ if tape.is_damaged() => crate::FAILED,
        _ => 0,
    })
}
