//! `gputape log`: prints a program's calls as it runs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ValueHint;
use gputape_core::builtin;

use crate::filter;
use crate::session::Session;
use crate::session::live::Live;

pub const WAIT_MS: u64 = 200;

/// Print a program's calls as they finish, and those that hang
///
/// No tape is kept. The program's standard streams, signals and exit status pass through.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape log -- clinfo
  gputape log --errors -- ./program
  CL_TRACE_OUTPUT=trace-%pid%.txt gputape log --name 'clEnqueue*' -- ./program")]
pub struct Args {
    /// Write here; with %pid%, each process gets its own file [default: $CL_TRACE_OUTPUT, or standard error]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print a call that has run for this long; 0 never does
    #[arg(long, value_name = "MS", default_value_t = WAIT_MS)]
    wait_ms: u64,
    /// Start each line with the ids of its process and thread
    #[arg(long)]
    ids: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    filter: filter::Args,
}

pub fn run(args: Args) -> Result<u8> {
    Session {
        command: args.command,
        options: builtin::CALLS_ONLY | builtin::LEVEL_ALL | builtin::KEEP_CACHES,
        tape: None,
        live: Some(Live::new(args.output, args.filter.into(), args.ids)?),
        patience: (args.wait_ms != 0).then(|| Duration::from_millis(args.wait_ms)),
        window: None,
        last: None,
        baseline: false,
        quiet: true,
    }
    .run()
}
