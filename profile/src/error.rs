//! Why there is no profile.

use gputape_backend_opencl::script;
use gputape_host::{OpenError, ScratchError, trial};
use gputape_tape::text;

use crate::metrics;
use crate::sources::{NoSuchParameter, rocprof};

/// Why there is no profile. It is safe to print.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Cause);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Scratch(#[from] ScratchError),
    #[error(transparent)]
    Metrics(#[from] metrics::Error),
    #[error(transparent)]
    Parameter(#[from] NoSuchParameter),
    #[error("there is no counter or metric called {}; `gputape profile FILE --list` shows them", text::quote(.0.as_bytes(), 100))]
    NoSuchCounter(String),
    #[error("the tape has no submissions to KGSL or i915")]
    NoSubmissions,
    #[error(transparent)]
    Script(#[from] script::Error),
    #[error(transparent)]
    Engine(#[from] gputape_engine::Stop),
    #[error(transparent)]
    Trial(#[from] trial::Error),
    #[error("in pass {}, {}", .0 + 1, .1)]
    Pass(usize, trial::Error),
    #[error("in pass {}, {}", .0 + 1, .1)]
    Rocprof(usize, rocprof::Error),
    #[error("{0}")]
    Stopped(String),
    #[error("cannot exchange a pass with rocprofv3: {}", text::cause(.0))]
    Exchange(#[from] std::io::Error),
}
