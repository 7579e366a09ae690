//! What a `gputape_model` is: a runtime, its ports as C sees them, and its last error.

use std::ffi::{CStr, CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use gputape_engine::Stop;
use gputape_host::model::{self, Error, Runtime, describe, header};
use gputape_host::npy::type_name;

const OK: c_int = 0;
pub const MISUSED: c_int = 1;
const BAD_FILE: c_int = 2;
const NO_DEVICE: c_int = 3;
const FAILED: c_int = 4;

#[derive(Default)]
pub struct Handle {
    /// `None` if it could not be opened.
    runtime: Option<Runtime>,
    pub inputs: Vec<Described>,
    pub outputs: Vec<Described>,
    error: CString,
}

/// `gputape_port`
#[repr(C)]
pub struct Port {
    name: *const c_char,
    type_name: *const c_char,
    size: usize,
    rank: usize,
    shape: *const u64,
}

pub struct Described {
    pub port: Port,
    /// What that points to.
    _kept: (CString, CString, Vec<u64>),
}

pub enum Failure {
    Model(Error),
    /// The name of a parameter.
    Null(&'static str),
    Size(String),
    Panic,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Model(error)
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

fn described(port: &model::Port) -> Described {
    let frame = header(port);
    let kept = (c_string(&port.name), c_string(&type_name(frame.element)), frame.shape);
    let (name, type_name, shape) = (kept.0.as_ptr(), kept.1.as_ptr(), kept.2.as_ptr());
    let port = Port { name, type_name, size: port.bytes as usize, rank: kept.2.len(), shape };
    Described { port, _kept: kept }
}

/// The index of the port that has this name, if it has this size.
pub fn find(
    ports: &[model::Port],
    kind: &'static str,
    name: Option<&CStr>,
    size: usize,
) -> Result<usize, Failure> {
    let index = model::find(ports, kind, &name.ok_or(Failure::Null("name"))?.to_string_lossy())?;
    let port @ model::Port { name, bytes, .. } = &ports[index];
    if *bytes != size as u64 {
        let wanted = describe(port);
        return Err(Failure::Size(format!("{kind} {name} is {wanted}: {bytes} bytes, not {size}")));
    }
    Ok(index)
}

/// A panic must not cross into C.
fn guarded<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Failure::Panic))
}

impl Handle {
    pub fn open(load: impl FnOnce() -> Result<Runtime, Failure>) -> (Handle, c_int) {
        let mut handle = Handle::default();
        let loaded = guarded(load).map(|runtime| {
            handle.inputs = runtime.manifest().inputs.iter().map(described).collect();
            handle.outputs = runtime.manifest().outputs.iter().map(described).collect();
            handle.runtime = Some(runtime);
        });
        let status = handle.status(loaded);
        (handle, status)
    }

    /// A handle that could not be opened keeps the message of that.
    pub fn with(
        handle: Option<&mut Handle>,
        work: impl FnOnce(&mut Runtime) -> Result<(), Failure>,
    ) -> c_int {
        let Some(handle) = handle else { return MISUSED };
        let Some(runtime) = &mut handle.runtime else { return MISUSED };
        let outcome = guarded(|| work(runtime));
        handle.status(outcome)
    }

    pub fn error(&self) -> &CStr {
        &self.error
    }

    fn status(&mut self, outcome: Result<(), Failure>) -> c_int {
        let (status, message) = match outcome {
            Ok(()) => return OK,
            Err(Failure::Null(parameter)) => (MISUSED, format!("`{parameter}` is NULL")),
            Err(Failure::Size(message)) => (MISUSED, message),
            Err(Failure::Panic) => (FAILED, "gputape has a bug; please report it".into()),
            Err(Failure::Model(error)) => (code(&error), error.to_string()),
        };
        self.error = c_string(&message);
        status
    }
}

fn code(error: &Error) -> c_int {
    match error {
        Error::Open(_) | Error::NotAModel(_) | Error::Damaged { .. } => BAD_FILE,
        Error::Device(Stop::Refused(_) | Stop::Crowded(_)) => NO_DEVICE,
        Error::Device(Stop::Failed(_)) | Error::Scratch(_) => FAILED,
        Error::NoSuchPort { .. } | Error::InputSize { .. } | Error::NotGiven(_) => MISUSED,
    }
}
