//! The project's chores, run as `cargo xtask COMMAND`. One module per command.
//! Internal: it may change at any time.

#![deny(unsafe_code)]

mod apt;
mod bench;
mod cross;
mod demo;
mod deploy;
mod dist;
mod i915;
mod kgsl;
mod lint;
mod piglit;
mod programs;
mod setup;
mod test;
mod workspace;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use xshell::Shell;

/// Set-up, tests, demo and benchmarks for gputape.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Record a small program and replay it.
    Demo {
        #[arg(value_enum, default_value = "opencl")]
        what: demo::Demo,
    },
    /// Build gputape for Android, for aarch64 Linux and for this machine, in target/dist.
    Dist(dist::Options),
    /// Put gputape on a device through adb, and run it there.
    Deploy(deploy::Options),
    /// Build every target, and test them under QEMU and through adb. `test` does this too.
    Cross(cross::Options),
    /// Run the lints and the tests, or some parts of them, after installing what they need.
    Test(test::Options),
    /// Only install what the tests need.
    Setup {
        /// Build Mesa's Turnip in place of that, for a test that is too slow for CI.
        #[arg(long)]
        turnip: bool,
    },
    /// Record and replay piglit's OpenCL tests on PoCL.
    Piglit(piglit::Options),
    /// Measure what recording costs.
    Bench(bench::Options),
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(workspace::root());
    match command {
        Command::Demo { what } => demo::run(&sh, what),
        Command::Dist(options) => dist::run(&sh, &options),
        Command::Deploy(options) => std::process::exit(deploy::run(&sh, &options).into()),
        Command::Cross(options) => cross::run(&sh, &options, None),
        Command::Test(options) => test::run(&sh, &options),
        Command::Setup { turnip: true } => setup::turnip(&sh, &setup::Tools::open(&sh)?),
        Command::Setup { .. } => setup::for_parts(&sh, test::Part::value_variants()).map(drop),
        Command::Piglit(options) => piglit::run(&sh, &options),
        Command::Bench(options) => bench::run(&sh, &options),
    }
}
