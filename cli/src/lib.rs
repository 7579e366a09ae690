//! The `gputape` command. It is the only code that prints.
//!
//! It is a library for the sake of the fuzz targets. Internal: it may change at any time.

#![deny(unsafe_code)]

mod check;
mod commands;
mod console;
mod diff;
mod filter;
mod info;
mod injected;
#[cfg(doctest)]
mod manual;
pub mod memory;
mod output;
mod ports;
mod profile;
mod reading;
mod replay;
mod session;
mod show;
#[cfg(target_env = "musl")]
mod simulator;
mod terminal;

use std::ffi::OsString;
use std::io;

use clap::{Parser, Subcommand};
use gputape_host::findings::FAILED;

use crate::commands::*;

/// The status of a `record` or a `log` that could not do its job. Their other statuses are the program's.
const RECORDER_FAILED: u8 = 125;

/// Records what a program asks of its GPU, and plays it back without the program.
#[derive(Parser)]
#[command(
    name = "gputape",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  gputape record -o run.tape -- ./program --its-option
  gputape info run.tape
  gputape dump run.tape --errors
  gputape replay run.tape

Exit status: 0 done, 1 a difference was found, 2 the job could not be done, 3 inconclusive.
`record` and `log` pass on the program's status, and use 125 for a failure of their own."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Args),
    Log(log::Args),
    Info(commands::info::Args),
    Dump(dump::Args),
    Replay(commands::replay::Args),
    Show(commands::show::Args),
    Check(commands::check::Args),
    Baseline(baseline::Args),
    Trim(trim::Args),
    Diff(commands::diff::Args),
    Reduce(reduce::Args),
    Profile(commands::profile::Args),
    Report(commands::report::Args),
    Model(model::Args),
    Run(run::Args),
    Export(export::Args),
    Devices(devices::Args),
    Window(window::Args),
    Pack(pack::Args),
    Library(library::Args),
    Completions(completions::Args),
    #[command(hide = true)]
    Worker(worker::Args),
}

/// Runs a command line, which starts with the program's name, and returns its exit status.
pub fn run(line: &[OsString]) -> u8 {
    let runs_program = line.get(1).is_some_and(|verb| verb == "record" || verb == "log");
    let failed = if runs_program { RECORDER_FAILED } else { FAILED };
    let cli = match Cli::try_parse_from(line) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { failed } else { 0 };
        }
    };
    #[cfg(target_env = "musl")]
    simulator::install_if_asked();
    output::forget_inputs();
    session::signals::survive_size_limit();
    if !runs_program {
        memory::fail_cleanly();
    }
    let outcome = match cli.command {
        Command::Record(args) => record::run(args),
        Command::Log(args) => log::run(args),
        Command::Info(args) => commands::info::run(args),
        Command::Dump(args) => dump::run(args),
        Command::Replay(args) => commands::replay::run(args),
        Command::Show(args) => commands::show::run(args),
        Command::Check(args) => commands::check::run(args),
        Command::Trim(args) => trim::run(args),
        Command::Diff(args) => commands::diff::run(args),
        Command::Reduce(args) => reduce::run(args),
        Command::Baseline(args) => baseline::run(args),
        Command::Worker(args) => worker::run(args),
        Command::Window(args) => window::run(args),
        Command::Profile(args) => commands::profile::run(args),
        Command::Report(args) => commands::report::run(args),
        Command::Model(args) => model::run(args),
        Command::Run(args) => run::run(args),
        Command::Export(args) => export::run(args),
        Command::Devices(args) => devices::run(args),
        Command::Pack(args) => pack::run(args),
        Command::Library(args) => library::run(args),
        Command::Completions(args) => completions::run(args),
    };
    gputape_host::remote::hang_up();
    outcome.unwrap_or_else(|error| {
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
            && !runs_program
        {
            return 0;
        }
        terminal::error(&terminal::explain(&error));
        failed
    })
}
