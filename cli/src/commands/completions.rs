//! `gputape completions`: prints a completion script for a shell.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(gputape completions bash)
  gputape completions fish > ~/.config/fish/completions/gputape.fish")]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> Result<u8> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "gputape", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(0)
}
