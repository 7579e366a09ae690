//! Chooses the calls that `dump` and `log` print.

use std::ops::Range;

use gputape_tape::{Line, Origin, Record};
use wildmatch::WildMatch;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Filters (a call must pass each; a repeated one widens)")]
pub struct Filter {
    /// Calls with this name, in which * and ? are wildcards
    #[arg(long, value_name = "GLOB", value_parser = glob, value_delimiter = ',')]
    name: Vec<WildMatch>,
    /// Calls that create, set up, launch or release a kernel with this name
    #[arg(long, value_name = "GLOB", value_parser = glob, value_delimiter = ',')]
    kernel: Vec<WildMatch>,
    /// Calls of this thread
    #[arg(long, value_name = "TID", value_delimiter = ',')]
    thread: Vec<u32>,
    /// Calls A to B-1, counted from 0; either end may be left out
    #[arg(long, value_name = "A..B", value_parser = range)]
    pub range: Option<Range<u64>>,
    /// Calls that failed
    #[arg(long)]
    errors: bool,
}

fn glob(pattern: &str) -> Result<WildMatch, String> {
    Ok(WildMatch::new(pattern.trim()))
}

pub fn range(text: &str) -> Result<Range<u64>, String> {
    let (start, end) = text.split_once("..").ok_or("write it as A..B, such as 100..200")?;
    let bound = |text: &str, default| match text.trim() {
        "" => Ok(default),
        text => text.parse().map_err(|_| format!("`{text}` is not a number")),
    };
    let range = bound(start, 0)?..bound(end, u64::MAX)?;
    if range.start <= range.end { Ok(range) } else { Err("it ends before it starts".into()) }
}

impl Filter {
    /// The tests that need no decoding.
    pub fn admits(&self, index: u64, origin: Origin, record: &Record) -> bool {
        self.range.as_ref().is_none_or(|range| range.contains(&index))
            && (self.thread.is_empty() || self.thread.contains(&origin.tid))
            && (self.name.is_empty() || self.name.iter().any(|glob| glob.matches(record.kind.name)))
    }

    /// The other tests. A call that has not returned has not failed.
    pub fn admits_line(&self, line: &Line) -> bool {
        let names_kernel =
            |glob: &WildMatch| line.kernels.iter().any(|kernel| glob.matches(kernel));
        (line.failed || !self.errors)
            && (self.kernel.is_empty() || self.kernel.iter().any(names_kernel))
    }

    pub fn wants_errors_only(&self) -> bool {
        self.errors
    }

    /// Whether it admits nothing from this call on.
    pub fn is_past(&self, index: u64) -> bool {
        self.range.as_ref().is_some_and(|range| index >= range.end)
    }
}
