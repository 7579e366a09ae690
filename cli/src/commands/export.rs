//! `gputape export`: writes a tape in another form.

use std::fs::File;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use gputape_backend_opencl::script::lower;
use gputape_host::export::{self, Exported};
use gputape_host::model;
use gputape_host::report::Measured;
use gputape_tape::{Tape, text};

use crate::output::{Destination, Template, cannot_write, fill_folder, protect};
use crate::reading;
use crate::terminal::{self, Progress};

/// Write a tape in another form
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape export run.tape --to c -o program && make -C program && program/replay
  gputape export run.tape --to perfetto -o run.pftrace
  gputape export run.tape --to sources -o kernels
  gputape export run.tape --to rd -o run.rd.gz")]
pub struct Args {
    /// A tape, a recording that was cut short, a freedreno .rd file, or an IGT trace
    file: PathBuf,
    #[arg(long, value_name = "FORMAT")]
    to: Format,
    /// The file or folder to write; only the files of an earlier export are replaced
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// For thneed-dump: how many submissions make one run of the model [default: all]
    #[arg(long, value_name = "N")]
    per_run: Option<NonZeroU64>,
    /// For perfetto: add a track for each counter that `gputape profile --json` printed
    #[arg(long, value_name = "JSON")]
    profile: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// The OpenCL work as a C99 program that checks its results, with a Makefile; a model as
    /// init, step and reset
    C,
    /// A timeline for ui.perfetto.dev: calls, device times and counters
    Perfetto,
    /// Each OpenCL program's source, headers, options and binaries
    Sources,
    /// KGSL submissions as a freedreno .rd file, for Mesa's cffdump; gzipped if OUT ends with .gz
    Rd,
    /// A folder with a run_N_M file for each KGSL submission, as openpilot's thneed dumps them
    ThneedDump,
    /// i915 submissions as a trace for IGT's gem_exec_trace, with no contents or fences
    Igt,
}

pub fn run(args: Args) -> Result<u8> {
    if args.per_run.is_some() && !matches!(args.to, Format::ThneedDump) {
        bail!("--per-run is only for --to thneed-dump");
    }
    if args.profile.is_some() && !matches!(args.to, Format::Perfetto) {
        bail!("--profile is only for --to perfetto");
    }
    args.profile.iter().for_each(protect);
    reading::with(&args.file, |tape| export(&args, tape))
}

fn export(args: &Args, tape: Rc<Tape>) -> Result<u8> {
    let out = Template::new(&args.output).expand(std::process::id());
    let Exported { what: written, remarks } = match args.to {
        Format::C => Exported { what: c(&tape, &args.file, &out)?, remarks: Vec::new() },
        Format::Perfetto => {
            let profile = args.profile.as_deref().map(Measured::read).transpose()?;
            let progress = &mut Progress::new("reading").listener();
            to_file(args, &out, |file| export::perfetto(&tape, profile.as_ref(), file, progress))?
        }
        Format::Sources => fill_folder(&out, |new| Ok(export::sources(&tape, new)?))?,
        Format::Igt => to_file(args, &out, |file| export::igt(&tape, file))?,
        Format::Rd => {
            let is_gzipped = out.extension().is_some_and(|extension| extension == "gz");
            to_file(args, &out, |file| export::rd(&tape, file, is_gzipped))?
        }
        Format::ThneedDump => {
            fill_folder(&out, |new| Ok(export::thneed(&tape, args.per_run, new)?))?
        }
    };
    remarks.iter().for_each(terminal::warn);
    reading::warn_of_problems(&tape, &args.file);
    terminal::remark(format_args!("wrote {written} to {}", text::path(&out)));
    Ok(0)
}

fn c(tape: &Rc<Tape>, file: &Path, out: &Path) -> Result<String> {
    if !matches!(model::manifest_of(tape), Ok(None)) {
        let manifest = model::manifest(tape, file)?;
        fill_folder(out, |new| Ok(model::c::export(tape, &manifest, new)?))?;
        return Ok("the model in C".into());
    }
    let mut script =
        lower::lower(tape).with_context(|| format!("cannot export {}", text::path(file)))?;
    let (limits, device) = (script.limits.clone(), script.device.clone());
    let unused = script.keep_for_vendor(&[&device], &[]);
    fill_folder(out, |new| Ok(gputape_host::c_program::write(&script, &device, new)?))?;
    limits.iter().for_each(terminal::warn);
    if !unused.is_empty() {
        terminal::remark(format_args!(
            "left out {} that the build did not use: {}",
            text::count(unused.len() as u64, "header"),
            unused.join(", ")
        ));
    }
    if !tape.facts.has_contents() {
        terminal::warn(
            "the tape was recorded with --calls-only, so the program computes on zeros and checks nothing",
        );
    }
    Ok(format!("a C program of {}", text::count(script.launches().count() as u64, "launch")))
}

fn to_file(
    args: &Args,
    out: &Path,
    write: impl FnOnce(File) -> Result<Exported, export::Error>,
) -> Result<Exported> {
    let destination = Destination::sparing_tapes(out.into())?;
    let draft = destination.draft().with_context(|| cannot_write(out))?;
    let exported = write(draft.as_file().try_clone()?).map_err(|error| match error {
        export::Error::Io(_) => anyhow::Error::new(error).context(cannot_write(out)),
        _ => anyhow::Error::new(error).context(format!("cannot export {}", text::path(&args.file))),
    })?;
    destination.accept_export(draft.path()).with_context(|| cannot_write(out))?;
    Ok(exported)
}
