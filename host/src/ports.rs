//! A tape's inputs and outputs at either level, and the files that can stand for them.

use std::path::{Path, PathBuf};

use gputape_backend_opencl::model::Element;
use gputape_backend_opencl::script::{self, Script};
use gputape_tape::text;

use crate::npy::{self, Array, type_name};

pub struct Port {
    pub object: String,
    pub size: u64,
    pub element: Option<Element>,
    /// A kernel driver's port is a whole object, and has no call.
    pub call: Option<u64>,
    /// The first kernel to have an input, or the last to write an output, and its parameter's name.
    pub kernel: Option<(String, String)>,
}

#[derive(Default)]
pub struct Ports {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no {noun} {index}: it has {}, which `gputape info` lists", text::count(*.count as u64, .noun))]
    NoSuchPort { noun: &'static str, index: usize, count: usize },
    #[error("input {0} is given more than once; give each input one file")]
    Repeated(usize),
    #[error("cannot use {} for input {index}: {cause}", text::path(.file))]
    File { file: PathBuf, index: usize, cause: BadFile },
}

#[derive(Debug, thiserror::Error)]
pub enum BadFile {
    #[error("{}", text::cause(.0))]
    Unreadable(#[from] std::io::Error),
    #[error(transparent)]
    Array(#[from] npy::Error),
    #[error(
        "its array holds {}, and the input takes {}; convert it with astype, or keep its bytes with view('u1')",
        type_name(*.given), type_name(*.wanted)
    )]
    Type { given: Element, wanted: Element },
    #[error("that takes {wanted} bytes, not {given}")]
    Size { wanted: u64, given: u64 },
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
        let script::ports::Ports { inputs, outputs, .. } = script::ports::Ports::of(script);
        let [inputs, outputs] = [inputs, outputs].map(|all| all.into_iter().map(port).collect());
        Ports { inputs, outputs }
    }

    pub fn of_objects(ports: &gputape_ioctl::host::Ports) -> Ports {
        let port = |port: &gputape_ioctl::host::Port| Port {
            object: port.name.clone(),
            size: port.size,
            element: None,
            call: None,
            kernel: None,
        };
        let [inputs, outputs] =
            [&ports.inputs, &ports.outputs].map(|all| all.iter().map(port).collect());
        Ports { inputs, outputs }
    }

    pub fn output(&self, index: usize) -> Result<&Port, Error> {
        find(&self.outputs, index, "output")
    }

    /// The bytes for some inputs, from a file for each.
    pub fn read_inputs<'a>(
        &self,
        files: impl IntoIterator<Item = (usize, &'a Path)>,
    ) -> Result<Vec<(usize, Vec<u8>)>, Error> {
        let mut is_given = vec![false; self.inputs.len()];
        let read = |(index, file): (usize, &Path)| {
            let port = find(&self.inputs, index, "input")?;
            if std::mem::replace(&mut is_given[index], true) {
                return Err(Error::Repeated(index));
            }
            let bytes = port.read(file);
            Ok((index, bytes.map_err(|cause| Error::File { file: file.into(), index, cause })?))
        };
        files.into_iter().map(read).collect()
    }
}

fn find<'a>(ports: &'a [Port], index: usize, noun: &'static str) -> Result<&'a Port, Error> {
    ports.get(index).ok_or(Error::NoSuchPort { noun, index, count: ports.len() })
}

impl Port {
    fn read(&self, file: &Path) -> Result<Vec<u8>, BadFile> {
        let mut bytes = std::fs::read(file)?;
        if bytes.starts_with(npy::MAGIC) {
            let array = Array::read(&bytes[..])?;
            // Bytes can stand for anything.
            let given = array.header.element;
            if let Some(wanted) = self.element.filter(|&it| ![it, npy::BYTE].contains(&given)) {
                return Err(BadFile::Type { given, wanted });
            }
            bytes = array.bytes;
        }
        let given = bytes.len() as u64;
        // A kernel driver's object is rounded up to whole pages, so there the start of one will do.
        let fits = given == self.size || (1..self.size).contains(&given) && self.call.is_none();
        if fits { Ok(bytes) } else { Err(BadFile::Size { wanted: self.size, given }) }
    }
}

#[test]
fn only_bytes_stand_for_another_type() {
    let takes = |descr: &str, wanted: &str| {
        let header = npy::Header::of(descr, &[4]).unwrap();
        let (size, file) = (header.size(), tempfile::NamedTempFile::new().unwrap());
        Array { bytes: vec![0; size as usize], header }.write(&file).unwrap();
        let element = Element::parse(wanted).map(|it| it.0);
        let port = Port { object: String::new(), size, element, call: Some(0), kernel: None };
        port.read(file.path()).is_ok()
    };
    assert!(takes("|u1", "float") && takes("|i1", "char") && takes("<c8", "float"));
    for (descr, wanted) in [("<i4", "uint"), ("|b1", "uchar"), ("|i1", "float"), ("<f4", "uchar")] {
        assert!(!takes(descr, wanted), "{descr} for {wanted}");
    }
}
