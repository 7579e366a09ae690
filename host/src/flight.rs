//! Makes an ordinary tape of the window of a flight recording.

use std::fs::File;
use std::io;
use std::rc::Rc;

use gputape_backend_opencl::script::{self, lower};
use gputape_ioctl::host::trim;
use gputape_tape::{Step, Tape, text};

use crate::backends;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Opencl(#[from] script::Error),
    #[error(transparent)]
    Kernel(#[from] trim::Error),
    #[error("cannot write the tape: {}", text::cause(.0))]
    Write(#[from] io::Error),
}

pub struct Written {
    /// Such as `12 launches`.
    pub work: String,
    pub size: u64,
    /// What the user should know of it.
    pub remark: Option<String>,
}

/// Writes a tape that has a [`Tape::flight`] as one that replays. It needs no device.
pub fn write(window: &Rc<Tape>, file: File) -> Result<Written, Error> {
    let error = match write_work(window, file.try_clone()?) {
        Ok(written) => return Ok(written),
        Err(error) if window.starts_late() && error.has_work() => return Err(error),
        Err(error) => error,
    };
    // Nothing has left the window yet, or there is nothing to replay. So the calls will do as they are.
    file.set_len(0)?;
    let calls = window.timeline().filter(|step| matches!(step, Step::Enter(_))).count();
    let remark = error.has_work().then(|| format!("a longer run would have left no tape: {error}"));
    Ok(Written { work: text::count(calls as u64, "call"), size: window.pack(file)?, remark })
}

impl Error {
    fn has_work(&self) -> bool {
        !matches!(self, Error::Kernel(trim::Error::OutOfRange { .. }))
    }
}

fn write_work(window: &Rc<Tape>, file: File) -> Result<Written, Error> {
    let is_command =
        |step| matches!(step, Step::Enter(call) if call.entry.kind.name.starts_with("clEnqueue"));
    if !window.timeline().any(is_command) {
        let trimmed = backends::trim(window, 0..u64::MAX, file)?;
        let work = text::count(trimmed.submissions, "submission");
        return Ok(Written { work, size: trimmed.size, remark: trimmed.remark() });
    }
    let script = lower::lower(window)?;
    let work = text::count(script.launches().count() as u64, "launch");
    Ok(Written { work, size: script::tape::write_window(script, file)?, remark: None })
}

/// The tape that every command sees when it is given a flight recording's folder.
pub(crate) fn convert(window: Tape) -> Result<Tape, gputape_tape::Error> {
    let (window, file) = (Rc::new(window), tempfile::tempfile()?);
    match write(&window, file.try_clone()?) {
        Ok(written) => {
            let mut tape = Tape::from_file(file)?;
            tape.remarks.extend(written.remark);
            Ok(tape)
        }
        // Its calls can still be read.
        Err(error) => {
            let mut window = Rc::into_inner(window).expect("the script has gone");
            window.remarks.push(format!("this window cannot be replayed: {error}"));
            Ok(window)
        }
    }
}
