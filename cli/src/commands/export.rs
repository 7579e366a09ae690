//! `gputape export`: writes a tape in another form.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use gputape_backend_kgsl::formats::{Exported, rd, thneed};
use gputape_backend_opencl::export;
use gputape_backend_opencl::script::{self, lower};
use gputape_tape::{Tape, text};

use crate::output::{Destination, Template, cannot_write, fill_folder};
use crate::report::Measured;
use crate::{reading, terminal, trace};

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
    /// The file or folder to write; in a folder, files that the export has too are replaced, and all others are left alone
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
    /// The OpenCL work as a C99 program that checks its results, with a Makefile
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
    reading::with(&args.file, |tape| export(&args, tape))
}

fn export(args: &Args, tape: Rc<Tape>) -> Result<u8> {
    let out = Template::new(&args.output).expand(std::process::id());
    let written = match args.to {
        Format::C => c(&tape, &args.file, &out)?,
        Format::Perfetto => perfetto(&tape, args.profile.as_deref(), &out)?,
        Format::Sources => sources(&tape, &out)?,
        Format::Igt => igt(&tape, &args.file, &out)?,
        Format::Rd => submissions(rd(&tape, &out)?),
        Format::ThneedDump => submissions(fill_folder(&out, |new| {
            let create = |name: &str| File::create(new.join(name)).map(BufWriter::new);
            Ok(thneed::write(&tape, args.per_run, create)?)
        })?),
    };
    reading::warn_of_problems(&tape, &args.file);
    terminal::remark(format_args!("wrote {written} to {}", text::path(&out)));
    Ok(0)
}

fn c(tape: &Rc<Tape>, file: &Path, out: &Path) -> Result<String> {
    let script =
        lower::lower(tape).with_context(|| format!("cannot export {}", text::path(file)))?;
    fill_folder(out, |new| Ok(script::c::export(&script, &script.device, new)?))?;
    script.limits.iter().for_each(terminal::warn);
    if !tape.facts.has_contents() {
        terminal::warn(
            "the tape was recorded with --calls-only, so the program computes on zeros and checks nothing",
        );
    }
    Ok(format!("a C program of {}", text::count(script.launches().count() as u64, "launch")))
}

fn perfetto(tape: &Tape, profile: Option<&Path>, out: &Path) -> Result<String> {
    let measured = profile.map(Measured::read).transpose()?;
    let written = Destination::sparing_tapes(out.into())?.replace(|file| {
        let mut file = BufWriter::new(file);
        let written = trace::perfetto::write(tape, measured.as_ref(), &mut file);
        file.flush().and(written.map_err(std::io::Error::other))
    });
    let (calls, commands) = written.with_context(|| cannot_write(out))?;
    Ok(match commands {
        0 => format!(
            "{}, with no device times (see `record --device-times`),",
            text::count(calls, "call")
        ),
        _ => format!(
            "{} and {}",
            text::count(calls, "call"),
            text::count(commands, "device command")
        ),
    })
}

fn sources(tape: &Tape, out: &Path) -> Result<String> {
    let programs = fill_folder(out, |new| {
        export::sources(tape, |path, bytes| {
            let path = new.join(path);
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(path, bytes))
                .map_err(anyhow::Error::from)
        })
    })?;
    Ok(text::count(programs as u64, "program"))
}

fn igt(tape: &Tape, file: &Path, out: &Path) -> Result<String> {
    let converted = gputape_backend_i915::igt::convert(tape);
    let (trace, lost) =
        converted.map_err(|why| anyhow!("cannot export {}: {why}", text::path(file)))?;
    let written = Destination::sparing_tapes(out.into())?.replace(|file| {
        let mut file = BufWriter::new(file);
        trace.write(&mut file).and_then(|()| file.flush())
    });
    written.with_context(|| cannot_write(out))?;
    if !lost.is_empty() {
        terminal::remark(format_args!("an IGT trace cannot hold {}", lost.join("; ")));
    }
    if trace.is_empty() {
        terminal::warn("the trace has no records, which IGT's replayer takes for a failure");
    }
    Ok(text::count(trace.submissions(), "submission"))
}

fn rd(tape: &Tape, out: &Path) -> Result<Exported> {
    let written = Destination::sparing_tapes(out.into())?.replace(|file| {
        let mut file = BufWriter::with_capacity(1 << 20, file);
        let written = if out.extension().is_some_and(|extension| extension == "gz") {
            let mut packer = GzEncoder::new(&mut file, Compression::fast());
            rd::write(tape, &mut packer).and_then(|written| packer.finish().and(Ok(written)))
        } else {
            rd::write(tape, &mut file)
        };
        file.flush().and(written)
    });
    written.with_context(|| cannot_write(out))
}

fn submissions(Exported { submissions, buffers, missing }: Exported) -> String {
    let buffers = text::count(buffers, "command buffer");
    if missing != 0 {
        terminal::warn(format_args!("the contents of {missing} of the {buffers} are missing"));
    }
    format!("{} with {buffers}", text::count(submissions, "submission"))
}
