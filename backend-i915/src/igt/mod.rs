//! The traces of IGT's `gem_exec_tracer`, and the benchmark that `gem_exec_trace` runs on them.

mod export;
mod import;
pub mod nop;
mod trace;

pub use self::export::{ConvertError, convert};
pub(crate) use self::import::recognise;
pub use self::trace::Trace;
