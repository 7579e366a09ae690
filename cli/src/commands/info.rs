//! `gputape info`: summarises a tape.

use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use gputape_host::info::Info;
use gputape_tape::text;

use crate::reading;
use crate::terminal::{self, Progress};

/// Summarise a tape: processes, devices, kernels, memory, errors, leaks and unfinished calls
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape info run.tape
  gputape info run.tape --json | jq .launches")]
pub struct Args {
    /// A tape, a recording that was cut short, a freedreno .rd file, or an IGT trace
    file: PathBuf,
    /// Print one JSON object, which also has the answer to every query
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let tape = Rc::new(reading::open(&args.file)?);
    let info = Info::gather(&tape, args.json, &mut Progress::new("reading").listener());
    let ports = info.ports(&tape);
    let mut out = terminal::stdout();
    let written = if args.json {
        writeln!(out, "{}", text::json(format!("{:#}", info.to_json(&tape, &ports))))
    } else {
        crate::info::write_text(&info, &ports, &mut out, &tape, &args.file)
    };
    written.and_then(|()| out.flush()).context("cannot write the summary")?;
    Ok(0)
}
