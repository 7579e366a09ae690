//! Why a counter has no value. Each message is about that counter.

use std::ffi::CStr;
use std::io;
use std::rc::Rc;

use gputape_backend_i915::OaError;
use gputape_backend_kgsl::replay::counters::CounterError;
use gputape_backend_opencl::script::status_name;
use gputape_tape::text;

use crate::Value;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    /// The counter is for another kind of device or replay, or for more rights.
    #[error("it needs {0}")]
    Needs(&'static str),
    #[error("this machine has no such event")]
    NoSuchEvent,
    #[error("the driver has no {}", .0.to_string_lossy())]
    NoFunction(&'static CStr),
    #[error("{} gave {}", .0.to_string_lossy(), status_name((*.1).into()))]
    Status(&'static CStr, i32),
    #[error("cannot make a buffer of that buffer_size")]
    NoTraceBuffer,
    #[error("the driver traced nothing, as on ROCr; use rocprof.thread_trace")]
    NothingTraced,
    #[error("Oclgrind printed no counts")]
    NothingPrinted,
    #[error("cannot {}: {}", .0, text::cause(.1))]
    Io(&'static str, Rc<io::Error>),
    #[error(transparent)]
    Scratch(Rc<gputape_host::ScratchError>),
    #[error(transparent)]
    Kgsl(#[from] CounterError),
    #[error(transparent)]
    Oa(#[from] OaError),
}

pub type Result<T> = std::result::Result<T, Unavailable>;

/// For `map_err`. `what` follows "cannot".
pub fn cannot(what: &'static str) -> impl Fn(io::Error) -> Unavailable {
    move |error| Unavailable::Io(what, error.into())
}

impl Unavailable {
    pub fn into_value(self) -> Value {
        Value::Unavailable(self.to_string())
    }
}
