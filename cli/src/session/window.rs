//! Cuts the recording of a `record --launches` down to its window, once the program has ended.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use gputape_backend_opencl::script::{self, lower};
use gputape_host::backends;
use gputape_runtime::window::Window;
use gputape_tape::{Tape, text};

use crate::output::{Destination, cannot_write};
use crate::terminal;

/// What a window came to.
pub struct Outcome {
    launches: Range<u64>,
    total: u64,
    has_opencl: bool,
}

impl Outcome {
    pub fn of(window: &Window) -> Outcome {
        Outcome {
            launches: window.launches(),
            total: window.count(),
            has_opencl: window.has_opencl(),
        }
    }

    pub fn has_opened(&self) -> bool {
        self.launches.start < self.total
    }

    /// Writes the part of the finished recording in `parts` that is in the window.
    pub fn deliver(&self, parts: &Path, destination: &Destination, quiet: bool) -> Result<()> {
        let made = text::count(self.total, if self.has_opencl { "launch" } else { "submission" });
        match self.launches.start {
            Window::NEVER => bail!("its window was never opened"),
            start if !self.has_opened() => {
                bail!("the program made {made}, and the window starts at {start}")
            }
            _ => {}
        }
        let tape = Rc::new(Tape::open(parts)?);
        let draft = destination.draft().with_context(|| cannot_write(&destination.name))?;
        let (what, size) = match self.has_opencl {
            true => self.launches(&tape, draft.as_file().try_clone()?)?,
            false => {
                let trimmed =
                    backends::trim(&tape, self.launches.clone(), draft.as_file().try_clone()?)?;
                trimmed.remark().iter().for_each(terminal::warn);
                (text::count(trimmed.submissions, "submission"), trimmed.size)
            }
        };
        destination.accept(draft.path()).with_context(|| cannot_write(&destination.name))?;
        crate::reading::warn_of_problems(&tape, &destination.name);
        if !quiet {
            terminal::remark(format_args!(
                "recorded {what} of {} in {} ({})",
                self.total,
                text::path(&destination.name),
                text::size(size)
            ));
        }
        Ok(())
    }

    fn launches(&self, tape: &Rc<Tape>, file: File) -> Result<(String, u64)> {
        let script = lower::lower(tape)?;
        let (count, wanted) = (
            script.launches().count() as u64,
            self.launches.end.min(self.total) - self.launches.start,
        );
        if count == 0 {
            bail!("a user event was unset throughout the window, so memory could not be read");
        } else if count < wanted {
            terminal::warn(format_args!(
                "the window opened {} late, because memory cannot be read while a user event is unset",
                text::count(wanted - count, "launch")
            ));
        }
        Ok((text::count(count, "launch"), script::tape::write(&script, &script.device, file)?))
    }
}
