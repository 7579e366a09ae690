//! Runs a model, frame after frame. The command and the Rust, C and Python libraries are thin layers over it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use gputape_engine::Stop;
use gputape_engine::model::{Manifest, Passed, Port, Slot, Stepper};
use gputape_tape::{Tape, text};

use super::{BadManifest, backend, manifest_of};
use crate::{OpenError, ScratchError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("{} is a recording, not a model; make one of it with `gputape model`", text::path(.0))]
    NotAModel(PathBuf),
    #[error("cannot load {}: {cause}", text::path(.path))]
    Damaged { path: PathBuf, cause: String },
    #[error(transparent)]
    Scratch(#[from] ScratchError),
    #[error(transparent)]
    Device(#[from] Stop),
    #[error("the model has no {kind} {}; it has {known}", text::escape(.asked))]
    NoSuchPort { kind: &'static str, asked: String, known: String },
    #[error("input {name} takes {wanted} bytes, not {given}")]
    InputSize { name: String, wanted: u64, given: usize },
    #[error("input {0} has not been given")]
    NotGiven(String),
}

/// A model whose kernels are built and whose weights are on a device. A step allocates nothing.
pub struct Runtime {
    manifest: Manifest,
    stepper: Box<dyn Stepper>,
    is_given: Vec<bool>,
    /// The bytes of each input that is an argument.
    arguments: Vec<Vec<u8>>,
    /// Each upload that is state, and its bytes in the first step.
    first_state: Vec<(usize, Vec<u8>)>,
}

/// The manifest of the model that has been opened from `path`.
pub fn manifest(tape: &Tape, path: &Path) -> Result<Manifest, Error> {
    let found = manifest_of(tape);
    refuse_damaged(tape, path)?;
    found.map_err(|bad| damaged(path, bad))?.ok_or_else(|| Error::NotAModel(path.into()))
}

fn damaged(path: &Path, cause: impl ToString) -> Error {
    Error::Damaged { path: path.into(), cause: cause.to_string() }
}

/// A tape finds its problems as it is read.
fn refuse_damaged(tape: &Tape, path: &Path) -> Result<(), Error> {
    tape.problems().first().map_or(Ok(()), |problem| Err(damaged(path, problem)))
}

impl Runtime {
    /// `device` is an index from `gputape devices`, or part of a name.
    pub fn load(path: &Path, device: Option<&str>) -> Result<Runtime, Error> {
        Runtime::of(crate::open(path)?.into(), path, device)
    }

    /// The same for a tape that has been opened from `path`.
    pub fn of(tape: Rc<Tape>, path: &Path, device: Option<&str>) -> Result<Runtime, Error> {
        let manifest = manifest(&tape, path)?;
        let scratch = crate::has_headers(&tape).then(crate::scratch).transpose()?;
        let folder = scratch.as_ref().map_or("".as_ref(), |folder| folder.path());
        let stepper = backend::stepper(&tape, &manifest, device, folder);
        refuse_damaged(&tape, path)?;
        Runtime::connect(manifest, stepper?).ok_or_else(|| damaged(path, BadManifest))
    }

    /// `None` unless the step has all that the manifest names, with the sizes that it states.
    fn connect(manifest: Manifest, mut stepper: Box<dyn Stepper>) -> Option<Runtime> {
        let mut arguments = Vec::new();
        for Port { slot, bytes, .. } in &manifest.inputs {
            let fits = |found: Option<&mut [u8]>| found.is_some_and(|it| it.len() as u64 == *bytes);
            arguments.push(match slot {
                Slot::Upload(upload) => fits(stepper.upload(*upload)).then(Vec::new)?,
                Slot::Arguments(all) => {
                    let all_fit = all.iter().all(|&argument| fits(stepper.argument(argument)));
                    stepper.argument(*all.first()?).filter(|_| all_fit)?.to_vec()
                }
                Slot::Download(_) => return None,
            });
        }
        for Port { slot, bytes, .. } in &manifest.outputs {
            let Slot::Download(download) = slot else { return None };
            stepper.download(*download).filter(|it| it.len() as u64 == *bytes)?;
        }
        let mut first_state = Vec::new();
        for &Passed { download, offset, upload, is_state } in &manifest.passed {
            let room = stepper.download(download)?.len().checked_sub(offset)?;
            let first = stepper.upload(upload).filter(|it| it.len() <= room)?;
            first_state.extend(is_state.then(|| (upload, first.to_vec())));
        }
        let is_given = vec![false; manifest.inputs.len()];
        Some(Runtime { manifest, stepper, is_given, arguments, first_state })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// An input's bytes, to be filled in place. They stay at one address, and keep what they are given.
    pub fn input(&mut self, index: usize) -> Result<&mut [u8], Error> {
        let inputs = &self.manifest.inputs;
        let port = inputs.get(index).ok_or_else(|| none("input", index, inputs))?;
        self.is_given[index] = true;
        Ok(match port.slot {
            Slot::Upload(upload) => self.stepper.upload(upload).unwrap_or_default(),
            _ => &mut self.arguments[index],
        })
    }

    pub fn set_input(&mut self, index: usize, bytes: &[u8]) -> Result<(), Error> {
        match self.manifest.inputs.get(index).filter(|port| port.bytes != bytes.len() as u64) {
            Some(Port { name, bytes: wanted, .. }) => {
                Err(Error::InputSize { name: name.clone(), wanted: *wanted, given: bytes.len() })
            }
            None => self.input(index).map(|input| input.copy_from_slice(bytes)),
        }
    }

    /// What the last step left in an output. It stays at one address.
    pub fn output(&self, index: usize) -> Result<&[u8], Error> {
        let outputs = &self.manifest.outputs;
        match outputs.get(index).map(|port| &port.slot) {
            Some(&Slot::Download(download)) => {
                Ok(self.stepper.download(download).unwrap_or_default())
            }
            _ => Err(none("output", index, outputs)),
        }
    }

    /// Runs one frame, and waits for it.
    pub fn step(&mut self) -> Result<(), Error> {
        let Manifest { inputs, passed, .. } = &self.manifest;
        for ((port, bytes), is_given) in inputs.iter().zip(&self.arguments).zip(&self.is_given) {
            match &port.slot {
                _ if !is_given => return Err(Error::NotGiven(port.name.clone())),
                Slot::Arguments(all) => all.iter().for_each(|&argument| {
                    self.stepper.argument(argument).unwrap_or_default().copy_from_slice(bytes)
                }),
                _ => {}
            }
        }
        for within in passed.iter().filter(|passed| !passed.is_state) {
            self.stepper.run(Some(within.upload))?;
            self.stepper.pass(within);
        }
        self.stepper.run(None)?;
        passed.iter().filter(|passed| passed.is_state).for_each(|state| self.stepper.pass(state));
        Ok(())
    }

    /// Goes back to the state with which the recording's first step began. Inputs keep their bytes.
    pub fn reset(&mut self) -> Result<(), Error> {
        for (upload, first) in &self.first_state {
            self.stepper.upload(*upload).unwrap_or_default().copy_from_slice(first);
        }
        Ok(self.stepper.reset()?)
    }
}

/// The index of the port that has this name. `kind` is `input` or `output`.
pub fn find(ports: &[Port], kind: &'static str, name: &str) -> Result<usize, Error> {
    ports.iter().position(|port| port.name == name).ok_or_else(|| none(kind, name, ports))
}

fn none(kind: &'static str, asked: impl ToString, ports: &[Port]) -> Error {
    let names = Vec::from_iter(ports.iter().map(|port| &*port.name));
    let known = if names.is_empty() { "none".into() } else { names.join(", ") };
    Error::NoSuchPort { kind, asked: asked.to_string(), known }
}
