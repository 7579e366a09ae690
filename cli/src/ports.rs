//! The files that `replay` takes for a tape's inputs and outputs.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gputape_backend_opencl::model::Element;
use gputape_host::npy::Array;
pub use gputape_host::ports::Ports;
use gputape_tape::text;

use crate::output::{Destination, Template, cannot_write};

/// `N=FILE`
#[derive(Clone)]
pub struct Binding {
    pub index: usize,
    pub file: PathBuf,
}

pub fn binding(given: OsString) -> Result<Binding, &'static str> {
    let (index, file) =
        split_at_equals(&given).ok_or("write it as N=FILE, with a number from `gputape info`")?;
    let index = index.trim().parse().map_err(|_| "N must be a number from `gputape info`")?;
    Ok(Binding { index, file })
}

/// The text before the first `=`, and the path after it.
pub fn split_at_equals(given: &OsStr) -> Option<(String, PathBuf)> {
    let bytes = given.as_bytes();
    let at = bytes.iter().position(|&byte| byte == b'=')?;
    let (name, file) = (str::from_utf8(&bytes[..at]).ok()?, &bytes[at + 1..]);
    (!file.is_empty()).then(|| (name.into(), OsStr::from_bytes(file).into()))
}

/// The bytes for each `--input`.
pub fn read_inputs(
    inputs: &[Binding],
    ports: &Ports,
) -> Result<Vec<(usize, Vec<u8>)>, gputape_host::ports::Error> {
    ports.read_inputs(inputs.iter().map(|input| (input.index, &*input.file)))
}

impl Binding {
    /// Checks all that can be checked before the tape is run.
    pub fn destination(&self, ports: &Ports, pid: u32) -> Result<Output, String> {
        let element = ports.output(self.index).map_err(|error| error.to_string())?.element;
        if self.file != Path::new("/dev/null")
            && crate::output::standard_stream(&self.file).is_some()
        {
            return Err(format!(
                "{}: the report goes there; name a file",
                cannot_write(&self.file)
            ));
        }
        let destination = Destination::sparing_tapes(Template::new(&self.file).expand(pid));
        destination
            .map(|to| Output { to, element })
            .map_err(|error| crate::terminal::explain(&error))
    }
}

pub struct Output {
    to: Destination,
    element: Option<Element>,
}

impl Output {
    /// As an array if the name ends with `.npy`, and else raw.
    pub fn write(&self, bytes: &[u8]) -> Result<(), String> {
        let is_array = self.to.name.extension().is_some_and(|it| it.eq_ignore_ascii_case("npy"));
        let written = self.to.replace(|mut file| match is_array {
            true => Array::flat(bytes.into(), self.element).write(file),
            false => file.write_all(bytes),
        });
        written.map_err(|error| format!("{}: {}", cannot_write(&self.to.name), text::cause(&error)))
    }
}
