//! `gputape worker`: serves another gputape on standard input and output.

use anyhow::Result;
use gputape_host::worker::serve_stdio;
use gputape_host::{remote, trial};

/// Internal: serves another gputape on standard input and output
#[derive(clap::Args)]
pub struct Args {
    /// That gputape is on another machine, and says first what it wants
    #[arg(long)]
    remote: bool,
    /// It wants a pass of a profile
    #[arg(long)]
    measure: bool,
}

pub fn run(args: Args) -> Result<u8> {
    match args {
        Args { remote: true, .. } => remote::serve(),
        Args { measure: true, .. } => serve_stdio(gputape_profile::serve),
        _ => serve_stdio(|channel| trial::serve(None, channel)),
    }?;
    Ok(0)
}
