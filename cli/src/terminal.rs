//! Colour, remarks and progress bars.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::{Duration, Instant};

pub use gputape_host::paint::*;
use indicatif::{ProgressBar, ProgressStyle};

/// Quick work shows no bar.
const BAR_AFTER: Duration = Duration::from_millis(500);

pub fn stdout() -> impl Write {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

/// One write, so that the line does not mix with the program's. A closed stream is no reason to stop.
pub fn to_stderr(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn remark(text: impl Display) {
    to_stderr(format_args!("{} {text}", Paint::stderr().with(BOLD, "gputape:")));
}

pub fn warn(text: impl Display) {
    remark(Paint::stderr().with(WARNING, text));
}

/// Prints a verdict. A reader that has gone does not change it, so that is no error.
pub fn report(text: impl Display) -> anyhow::Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write the report"))
        }
        _ => Ok(()),
    }
}

/// An error and its causes, on one line.
pub fn explain(error: &anyhow::Error) -> String {
    let cause = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref().map_or(cause.to_string(), gputape_tape::text::cause)
    };
    error.chain().map(cause).collect::<Vec<_>>().join(": ")
}

pub fn error(text: &str) {
    to_stderr(format_args!("{} {text}", Paint::stderr().with(BAD, "gputape:")));
}

/// A bar on standard error, if that is a terminal. It clears itself.
pub struct Progress {
    label: String,
    start: Instant,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(label: impl Into<String>) -> Progress {
        Progress { label: label.into(), start: Instant::now(), bar: None }
    }

    /// Whether a bar would be seen.
    pub fn is_due(&self) -> bool {
        self.start.elapsed() >= BAR_AFTER && io::stderr().is_terminal()
    }

    pub fn set(&mut self, done: u64, total: u64) {
        if self.start.elapsed() < BAR_AFTER {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} [{wide_bar}] {percent:>3}%")
                .expect("the template is valid");
            ProgressBar::new(total)
                .with_style(style.progress_chars("=> "))
                .with_message(self.label.clone())
        });
        bar.set_length(total);
        bar.set_position(done);
    }

    /// For a library to report to.
    pub fn listener(mut self) -> impl FnMut(u64, u64) {
        move |done, total| self.set(done, total)
    }

    /// Takes the bar away until the next [`Progress::set`], so that a line can be printed.
    pub fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
