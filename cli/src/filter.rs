//! The options that choose the calls that `dump` and `log` print.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use gputape_host::filter::{Filter, KernelChoice};
use wildmatch::WildMatch;

#[derive(clap::Args)]
#[group(id = "filters")]
#[command(next_help_heading = "Filters (a call must pass each; a repeated one widens)")]
pub struct Args {
    /// Calls with this name, in which * and ? are wildcards
    #[arg(long, value_name = "GLOB", value_parser = glob, value_delimiter = ',')]
    name: Vec<WildMatch>,
    /// Calls that create, set up, launch or release this kernel: a GLOB, program#N, program#N:GLOB or kernel#N
    #[arg(long, value_name = "KERNEL", value_delimiter = ',')]
    kernel: Vec<KernelChoice>,
    /// Calls of this thread
    #[arg(long, value_name = "TID", value_delimiter = ',')]
    thread: Vec<u32>,
    /// Calls A to B-1, counted from 0; either end may be left out
    #[arg(long, value_name = "A..B", value_parser = range)]
    range: Option<Range<u64>>,
    /// Calls that failed
    #[arg(long)]
    errors: bool,
}

impl From<Args> for Filter {
    fn from(Args { name, kernel, thread, range, errors }: Args) -> Filter {
        Filter { names: name, kernels: kernel, threads: thread, calls: range, errors_only: errors }
    }
}

fn glob(pattern: &str) -> Result<WildMatch> {
    Ok(WildMatch::new(pattern.trim()))
}

pub fn range(text: &str) -> Result<Range<u64>> {
    let (start, end) = text.split_once("..").context("write it as A..B, such as 100..200")?;
    let bound = |text: &str, default| match text.trim() {
        "" => Ok(default),
        text => text.parse().with_context(|| format!("`{text}` is not a number")),
    };
    let range = bound(start, 0)?..bound(end, u64::MAX)?;
    ensure!(range.start <= range.end, "it ends before it starts");
    Ok(range)
}
