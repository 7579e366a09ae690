//! gputape's OpenCL backend. Internal: it may change at any time.
//!
//! [`api`] describes OpenCL in one table. [`capture`] runs inside the program and needs no `std`.
//! [`source`] reads OpenCL C. The `host` feature adds what reads a tape: `model`, `kernels`,
//! `summary`, `export`, `replay` and `script`.

#![cfg_attr(not(any(feature = "host", test)), no_std)]

extern crate alloc;

pub mod api;
pub mod capture;
pub mod source;

#[cfg(feature = "host")]
pub mod export;
#[cfg(feature = "host")]
pub mod kernels;
#[cfg(feature = "host")]
pub mod model;
#[cfg(feature = "host")]
pub mod replay;
#[cfg(feature = "host")]
pub mod script;
#[cfg(feature = "host")]
pub mod summary;
