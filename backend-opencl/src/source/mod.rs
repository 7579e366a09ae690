//! Reading OpenCL C: which headers a program includes, and which kernels it declares.
//!
//! Both questions need a C preprocessor, and this is a small one. It runs inside the recorded
//! program, on text that the driver has not yet judged, so it keeps three promises:
//!
//! - Any bytes will do. What is malformed is passed over; reporting it is the compiler's job.
//! - Recursion is shallow. Includes nest on the heap; macro arguments and `#if` expressions have
//!   depth limits that fit a 64 KiB stack.
//! - Work is bounded. Macro expansion and reading a header again each draw on a budget far above
//!   what real sources need.
//!
//! Trigraphs, digraphs, `#include_next`, `__LINE__` and `__COUNTER__` are not understood, and
//! `__has_include(…)` and its kin are 0.
//!
//! Text flows through `lines`, `token`, `preprocessor` (with `options`, `macros`, `expand` and
//! `condition`), and ends in `includes` or in `kernels` (with `declarations` and `types`). On the
//! host, `atomics`, `casts`, `flatten`, `members`, `numbers`, `reach`, `used` and `variables` ask more questions of it.

#[cfg(feature = "host")]
mod atomics;
#[cfg(feature = "host")]
mod casts;
mod condition;
mod declarations;
mod expand;
#[cfg(feature = "host")]
mod flatten;
mod includes;
mod kernels;
mod lines;
mod loads;
mod macros;
#[cfg(feature = "host")]
mod members;
#[cfg(feature = "host")]
mod numbers;
mod options;
mod path;
mod preprocessor;
#[cfg(feature = "host")]
mod reach;
mod redirect;
mod stores;
mod token;
mod types;
#[cfg(feature = "host")]
mod used;
#[cfg(feature = "host")]
mod variables;

#[cfg(test)]
mod tests;

#[cfg(feature = "host")]
pub use atomics::{Atomics, OrderMatters};
#[cfg(feature = "host")]
pub use casts::{Cast, casts};
#[cfg(feature = "host")]
pub use flatten::{expanded, flattened};
pub use includes::{File, Include, Includes, find_includes};
pub use kernels::{Kernel, Parameter, kernels};
pub use loads::only_loads;
#[cfg(feature = "host")]
pub use members::members;
#[cfg(feature = "host")]
pub use numbers::{numbers, numbers_in_options};
#[cfg(feature = "host")]
pub use reach::names_reached;
pub use redirect::redirect_includes;
pub use stores::{Unwritten, unwritten_parameters};
pub use types::Space;
#[cfg(feature = "host")]
pub use used::{Compiler, used_includes};
#[cfg(feature = "host")]
pub use variables::has_variables;

/// Bytes to an index. Every look-up here uses this one type, so that one copy of the B-tree's code
/// ends up in the injected library.
type Table = gputape_runtime::map::Map<alloc::vec::Vec<u8>, usize>;
