//! A tape's inputs and outputs: how `info` lists them, and the files that `replay` takes for them.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gputape_backend_opencl::model::Element;
use gputape_backend_opencl::script::{self, Script};
use gputape_ioctl::host;
use gputape_tape::text;
use serde_json::{Value, json};

use crate::npy;
use crate::output::{Destination, Template, cannot_write};

/// An input or an output at either level.
pub struct Port {
    object: String,
    size: u64,
    element: Option<Element>,
    call: Option<u64>,
    kernel: Option<(String, String)>,
}

#[derive(Default)]
pub struct Ports {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

impl Ports {
    pub fn of_script(script: &Script) -> Ports {
        let port = |port: script::ports::Port| Port {
            object: script[port.place.memory].name.to_string(),
            size: port.place.size(),
            element: port.element,
            call: Some(script.steps[port.step].call),
            kernel: port.kernel.map(|(kernel, parameter)| (kernel.to_string(), parameter)),
        };
        let script::ports::Ports { inputs, outputs } = script::ports::Ports::of(script);
        Ports {
            inputs: inputs.into_iter().map(port).collect(),
            outputs: outputs.into_iter().map(port).collect(),
        }
    }

    pub fn of_objects(ports: &host::Ports) -> Ports {
        let port = |port: &host::Port| Port {
            object: port.name.clone(),
            size: port.size,
            element: None,
            call: None,
            kernel: None,
        };
        Ports {
            inputs: ports.inputs.iter().map(port).collect(),
            outputs: ports.outputs.iter().map(port).collect(),
        }
    }
}

impl Port {
    pub fn to_json(&self, index: usize) -> Value {
        let (kernel, parameter) = self.kernel.clone().unzip();
        json!({
            "index": index, "object": self.object, "bytes": self.size, "type": self.element.map(Element::name),
            "call": self.call, "kernel": kernel, "parameter": parameter.filter(|name| !name.is_empty()),
        })
    }

    /// `verb` joins it to its kernel.
    pub fn to_text(&self, index: usize, verb: &str) -> String {
        let size =
            match self.element.filter(|element| self.size.is_multiple_of(element.size as u64)) {
                Some(element) => format!("{}[{}]", element.name(), self.size / element.size as u64),
                None => text::count(self.size, "byte"),
            };
        let call = self.call.map_or(String::new(), |call| format!(" at call {call}"));
        let kernel = self.kernel.as_ref().map_or(String::new(), |(kernel, parameter)| {
            match parameter.as_str() {
                "" => format!(", {verb} {kernel}"),
                _ => format!(", {verb} {kernel} ({parameter})"),
            }
        });
        format!("{index:>4}  {size} in {}{call}{kernel}", self.object)
    }
}

/// `N=FILE`
#[derive(Clone)]
pub struct Binding {
    pub index: usize,
    file: PathBuf,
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

impl Binding {
    fn port<'a>(&self, ports: &'a [Port], noun: &str) -> Result<&'a Port, String> {
        ports.get(self.index).ok_or_else(|| {
            format!(
                "there is no {noun} {}: it has {}, which `gputape info` lists",
                self.index,
                text::count(ports.len() as u64, noun)
            )
        })
    }

    /// The bytes for this input.
    pub fn read(&self, ports: &Ports) -> Result<(usize, Vec<u8>), String> {
        let port = self.port(&ports.inputs, "input")?;
        let file = std::fs::read(&self.file).map_err(|error| text::cause(&error));
        // A kernel driver's object is rounded up to whole pages, so there the start of one will do.
        let fits = |size: u64| size == port.size || size < port.size && port.call.is_none();
        let bytes = file.and_then(|file| npy::unwrap(file, port.element)).and_then(|bytes| {
            match bytes.len() as u64 {
                size if fits(size) => Ok(bytes),
                size => Err(format!("that takes {} bytes, not {size}", port.size)),
            }
        });
        bytes.map(|bytes| (self.index, bytes)).map_err(|cause| {
            format!("cannot use {} for input {}: {cause}", text::path(&self.file), self.index)
        })
    }

    /// Checks all that can be checked before the tape is run.
    pub fn destination(&self, ports: &Ports, pid: u32) -> Result<Output, String> {
        let element = self.port(&ports.outputs, "output")?.element;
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
        let array = self
            .to
            .name
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
            .then(|| npy::wrap(bytes, self.element));
        let written = self.to.replace(|mut file| file.write_all(array.as_deref().unwrap_or(bytes)));
        written.map_err(|error| format!("{}: {}", cannot_write(&self.to.name), text::cause(&error)))
    }
}
