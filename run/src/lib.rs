//! Runs a recorded GPU program on new data, with no framework.
//!
//! Record a few frames with `gputape record`, and cut a model out of them with `gputape model`.
//!
//! ```no_run
//! # fn main() -> Result<(), gputape_run::Error> {
//! # let frames = [[0u8; 16]];
//! let mut model = gputape_run::Model::load("net.model")?;
//! let (input, output) = (model.find_input("in0")?, model.find_output("out0")?);
//! for frame in &frames {
//!     model.set_input(input, frame)?;
//!     model.run()?;
//!     let scores: &[u8] = model.output(output)?;
//! }
//! # Ok(())
//! # }
//! ```
//!
//! It also loads a whole recording, whose ports have the numbers that `gputape info` gives them. That
//! has no state: each run starts afresh.
//!
//! A tape runs its kernels, so load only tapes that you would run as programs.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use gputape_backend_opencl::script::{self, lower, play, runner};
use gputape_host::model::{self, Runtime};
use gputape_host::{BACKENDS, Level};
use gputape_ioctl::host::replay::{self, Stop};
use gputape_tape::{Tape, text};

/// The longest wait for one submission to a kernel driver.
const WAIT_LIMIT: Duration = Duration::from_secs(10);

/// A model or a recording whose kernels are built and whose memory is on the device.
///
/// From the second [`run`](Model::run) on, nothing is allocated, unless the recorded program used
/// shared virtual memory, or it is a whole recording that passes bytes through the host.
pub struct Model {
    engine: Engine,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
}

enum Engine {
    Model(Box<Runtime>),
    OpenCl(Box<play::Resident>),
    Kernel(Box<replay::Resident>),
}

/// An input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its name in a model. In a recording, that of the object that holds it.
    pub name: String,
    /// Its size in bytes.
    pub size: usize,
    /// The type of its elements as OpenCL C spells it, such as `float`, if the tape shows that.
    pub element: Option<&'static str>,
    /// Its shape in C order, if the model has one for it.
    pub shape: Option<Vec<usize>>,
}

/// What went wrong, as a sentence for a person.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Open(#[from] gputape_host::OpenError),
    #[error(transparent)]
    Scratch(#[from] gputape_host::ScratchError),
    #[error("{} was recorded with --calls-only, so it has no data", text::path(.0))]
    NoData(PathBuf),
    #[error("{} is incomplete: {problem}", text::path(.path))]
    Incomplete { path: PathBuf, problem: String },
    #[error(transparent)]
    OpenCl(#[from] script::Error),
    #[error(transparent)]
    Kernel(#[from] Stop),
    #[error(transparent)]
    Port(#[from] replay::PortError),
    #[error(transparent)]
    Model(#[from] model::Error),
    #[error("a recording has no {0}; make a model of it with `gputape model`")]
    OnlyForModels(&'static str),
}

fn error(cause: impl Into<Cause>) -> Error {
    Error(cause.into())
}

impl Model {
    /// Loads a tape on the device that is most like the recorded one.
    ///
    /// It uses the tape's OpenCL calls if it launches a kernel with them, and else its KGSL or i915 ioctls.
    pub fn load(tape: impl AsRef<Path>) -> Result<Model, Error> {
        Model::open(tape.as_ref(), None)
    }

    /// Loads a tape on the device that has this index in `gputape devices`, or this in its name.
    pub fn load_on(tape: impl AsRef<Path>, device: &str) -> Result<Model, Error> {
        Model::open(tape.as_ref(), Some(device))
    }

    fn open(path: &Path, device: Option<&str>) -> Result<Model, Error> {
        let tape = Rc::new(gputape_host::open(path).map_err(error)?);
        if !tape.facts.has_contents() {
            return Err(Error(Cause::NoData(path.into())));
        }
        if !matches!(model::manifest_of(&tape), Ok(None)) {
            return Runtime::of(tape, path, device).map(Model::of).map_err(error);
        }
        let model = match gputape_host::level_of(&tape) {
            Level::Opencl => Model::opencl(&tape, device),
            Level::Kernel => Model::kernel(&tape, device),
        }?;
        match tape.problems().first() {
            Some(problem) => {
                Err(Error(Cause::Incomplete { path: path.into(), problem: problem.to_string() }))
            }
            None => Ok(model),
        }
    }

    fn of(runtime: Runtime) -> Model {
        let port = |port: &model::Port| Port {
            name: port.name.clone(),
            size: port.bytes as usize,
            element: port.element.map(|element| element.name()),
            shape: port.shape.as_ref().map(|all| all.iter().map(|&side| side as usize).collect()),
        };
        let model::Manifest { inputs, outputs, .. } = runtime.manifest();
        let [inputs, outputs] = [inputs, outputs].map(|ports| ports.iter().map(port).collect());
        Model { engine: Engine::Model(runtime.into()), inputs, outputs }
    }

    fn opencl(tape: &Rc<Tape>, device: Option<&str>) -> Result<Model, Error> {
        let script = Rc::new(lower::for_new_inputs(tape).map_err(error)?);
        let scratch = script.has_headers().then(gputape_host::scratch).transpose();
        let scratch = scratch.map_err(error)?;
        let scratch = scratch.as_ref().map_or("".as_ref(), |folder| folder.path());
        let setup = runner::Setup { device, scratch, profiling: false };
        let resident = runner::Runner::new(script.clone(), setup)
            .and_then(play::Resident::new)
            .map_err(error)?;
        let port = |port: &script::ports::Port| Port {
            name: script[port.place.memory].name.to_string(),
            size: port.place.size() as usize,
            element: port.element.map(|element| element.name()),
            shape: None,
        };
        let [inputs, outputs] = [&resident.ports.inputs, &resident.ports.outputs]
            .map(|ports| ports.iter().map(port).collect());
        Ok(Model { engine: Engine::OpenCl(resident.into()), inputs, outputs })
    }

    fn kernel(tape: &Rc<Tape>, device: Option<&str>) -> Result<Model, Error> {
        let resident = replay::Replay::open(
            tape.clone(),
            BACKENDS,
            replay::Options {
                device: device.map(Into::into),
                limit: WAIT_LIMIT,
                wait: replay::Wait::Each,
            },
        )
        .and_then(|replay| replay::Resident::load(&replay, &mut ()))
        .map_err(error)?;
        let port = |port: &gputape_ioctl::host::Port| Port {
            name: port.name.clone(),
            size: port.size as usize,
            element: None,
            shape: None,
        };
        let [inputs, outputs] = [&resident.ports.inputs, &resident.ports.outputs]
            .map(|ports| ports.iter().map(port).collect());
        Ok(Model { engine: Engine::Kernel(resident.into()), inputs, outputs })
    }

    /// A model's must all be given before its first run. A recording's are all that the program uploaded,
    /// weights included, and one that is never set keeps its recorded bytes.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What the program read back.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// The index of the model's input that has this name.
    pub fn find_input(&self, name: &str) -> Result<usize, Error> {
        model::find(&self.manifest()?.inputs, "input", name).map_err(error)
    }

    /// The index of the model's output that has this name.
    pub fn find_output(&self, name: &str) -> Result<usize, Error> {
        model::find(&self.manifest()?.outputs, "output", name).map_err(error)
    }

    fn manifest(&self) -> Result<&model::Manifest, Error> {
        match &self.engine {
            Engine::Model(runtime) => Ok(runtime.manifest()),
            _ => Err(error(Cause::OnlyForModels("named ports"))),
        }
    }

    /// A model's input, to be filled in place, which saves a copy. It keeps its bytes from run to run.
    pub fn input_mut(&mut self, index: usize) -> Result<&mut [u8], Error> {
        match &mut self.engine {
            Engine::Model(runtime) => runtime.input(index).map_err(error),
            _ => Err(error(Cause::OnlyForModels("inputs that can be filled in place"))),
        }
    }

    /// Gives an input new bytes for every later run. In a kernel driver's recording an input is a whole
    /// object, and they may fill only its start.
    pub fn set_input(&mut self, index: usize, bytes: &[u8]) -> Result<(), Error> {
        match &mut self.engine {
            Engine::Model(runtime) => runtime.set_input(index, bytes).map_err(error),
            Engine::OpenCl(resident) => resident.set_input(index, bytes).map_err(error),
            Engine::Kernel(resident) => resident.set_input(index, bytes).map_err(error),
        }
    }

    /// Runs a model's next frame, or a recording from its start, and waits for it.
    pub fn run(&mut self) -> Result<(), Error> {
        match &mut self.engine {
            Engine::Model(runtime) => runtime.step().map_err(error),
            Engine::OpenCl(resident) => resident.run().map_err(error),
            Engine::Kernel(resident) => resident.run().map_err(error),
        }
    }

    /// Gives a model the state with which the first recorded frame began. A recording needs no reset.
    pub fn reset(&mut self) -> Result<(), Error> {
        match &mut self.engine {
            Engine::Model(runtime) => runtime.reset().map_err(error),
            _ => Ok(()),
        }
    }

    /// What the last run left in an output.
    ///
    /// For a recording, it is an error if the output rests on something that the recorded program may have computed,
    /// on the host, from a result that the new inputs have changed. The error names that call.
    pub fn output(&self, index: usize) -> Result<&[u8], Error> {
        match &self.engine {
            Engine::Model(runtime) => runtime.output(index).map_err(error),
            Engine::OpenCl(resident) => resident.output(index).map_err(error),
            Engine::Kernel(resident) => resident.output(index).map_err(error),
        }
    }

    /// Takes your word that the program computed nothing in these calls from an earlier result, as
    /// `gputape replay --independent` does. They then run as they were recorded.
    pub fn assume_independent(&mut self, calls: Range<u64>) {
        match &mut self.engine {
            Engine::Model(_) => {}
            Engine::OpenCl(resident) => resident.assume_independent(calls),
            Engine::Kernel(resident) => resident.assume_independent(calls),
        }
    }
}
